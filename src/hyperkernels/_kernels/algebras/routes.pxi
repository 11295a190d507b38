# Chooses the route to a matrix product from its shapes and layouts.

cdef inline bint is_real_matrix(View v, Size columns) noexcept:
    """Whether its rows can be read in place as reals of this precision."""
    if columns == 1:
        v.column_step = v.dim * v.itemsize
    return v.itemsize == sizeof(real) and has_packed_rows(v)


cdef MatmulJob thin_route(
    const Scheme* fast, const Scheme* direct, View a, View b, Size m, Size n, Size k
):
    cdef NarrowProduct narrow
    cdef int terms = term_count(direct)
    cdef Size length = n * direct.dim
    # A zero in the expanded matrix would turn an infinity into a NaN.
    cdef bint expandable = direct.is_full and b.itemsize == sizeof(real)
    # Real products beyond the fast scheme's, for each number that need not be packed.
    cdef double extra = <double>(terms - fast.products) / direct.dim
    cdef bint by_dots = length < WIDTH or (length <= 2 * WIDTH and k * a.dim >= 32 * WIDTH)
    if m * a.dim <= 8 and m <= n and n * b.dim >= 2 * WIDTH and is_real_matrix(b, n):
        return ShortProduct.__new__(ShortProduct)
    if not (expandable and is_real_matrix(a, k) and (n <= m or m * n <= 256)):
        return None
    cdef bint is_shallow = k <= 32 and k * extra <= 10 and n * k * terms <= 32768
    if n <= 4 or (n <= 32 and n * extra <= 32) or is_shallow:
        narrow = NarrowProduct.__new__(NarrowProduct)
        narrow.by_dots = by_dots and k * a.dim >= 2 * WIDTH
        return narrow
    return None


def matmul(Bilinear fast, Bilinear direct, a, b, cnp.ndarray out, bias=None, Activator f=None):
    """out = f(a @ b + bias), for (..., m, k, dim) by (..., k, n, dim) with no empty axis."""
    cdef Walk stack
    cdef int last = cnp.PyArray_NDIM(out) - 1
    cdef Size m = cnp.PyArray_DIM(out, last - 2), n = cnp.PyArray_DIM(out, last - 1)
    cdef Size k = cnp.PyArray_DIM(a, cnp.PyArray_NDIM(a) - 2)
    cdef MatmulJob job = None
    plan_walk(&stack, (out, a, b), 3)
    cdef View left = stack.views[1], right = stack.views[2]
    if stack.shape[0] >= WIDTH and m * n * k <= 256 and bias is None and f is None:
        job = StackedProduct.__new__(StackedProduct)
    if job is None:
        job = thin_route(&fast.scheme, &direct.scheme, left, right, m, n, k)
    if job is None:
        job = thin_route(&fast.scheme, &direct.scheme, transposed(right), transposed(left), n, m, k)
        if job is not None:
            job.flipped = True
            m, n = n, m
    if job is None:
        job = BlockedProduct.__new__(BlockedProduct)
    job.stack = stack
    job.fast = &fast.scheme
    job.direct = &direct.scheme
    job.m, job.n, job.k = m, n, k
    job.has_bias = bias is not None
    if job.has_bias:
        job.bias = matrix_view(bias)
    if f is not None:
        job.activation = &f.f
    job.plan()
