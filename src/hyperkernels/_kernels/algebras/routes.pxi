# Chooses the route to a matrix product from its shapes and layouts.
#
# Uses:
#   algebras/blocked: BlockedProduct
#   algebras/dots: DotProduct MOST_DOT_DIM
#   algebras/matmul: MatmulJob
#   algebras/schemes: Bilinear Scheme
#   algebras/stacked: StackedProduct
#   algebras/thin: NarrowProduct ShortProduct

cdef enum:
    # Where each route stops paying.
    SHORT_REALS = 8  # in a column of a, for streaming b past it
    ALWAYS_NARROW = 4  # columns of b
    MOST_NARROW = 32  # columns of b, and extra real products in a row
    SHALLOW_DEPTH = 32
    SHALLOW_EXTRA = 10  # extra real products in a dot product
    SHALLOW_TERMS = 32768  # reals of the expanded b
    TINY_RESULT = 256  # numbers, where the shape no longer matters
    LONG_DOT = 32  # vectors
    TINY_PRODUCT = 256  # terms, for running the lanes across a stack


cdef inline bint is_real_matrix(View v, Size columns) noexcept:
    """Whether its rows can be read in place as reals of this precision."""
    if columns == 1:
        v.column_step = v.dim * v.itemsize
    return v.itemsize == sizeof(real) and has_packed_rows(v)


cdef inline bint is_long_dot(View a, View b, Size k) noexcept:
    if k < LONG_DOT * WIDTH or a.dim != b.dim or a.dim not in (1, 2, MOST_DOT_DIM):
        return False
    return is_real_matrix(a, k) and is_real_matrix(transposed(b), k)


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
    cdef bint by_dots = length < WIDTH or (length <= 2 * WIDTH and k * a.dim >= LONG_DOT * WIDTH)
    if m * a.dim <= SHORT_REALS and m <= n and n * b.dim >= 2 * WIDTH and is_real_matrix(b, n):
        return ShortProduct.__new__(ShortProduct)
    if not (expandable and is_real_matrix(a, k) and (n <= m or m * n <= TINY_RESULT)):
        return None
    cdef bint is_shallow = (
        k <= SHALLOW_DEPTH and k * extra <= SHALLOW_EXTRA and n * k * terms <= SHALLOW_TERMS
    )
    if n <= ALWAYS_NARROW or (n <= MOST_NARROW and n * extra <= MOST_NARROW) or is_shallow:
        narrow = NarrowProduct.__new__(NarrowProduct)
        narrow.by_dots = by_dots and k * a.dim >= 2 * WIDTH
        return narrow
    return None


cdef MatmulJob route(
    const Scheme* fast, const Scheme* direct, const Walk* stack, Size m, Size n, Size k,
    bint is_plain
):
    """`is_plain` says that there is neither a bias nor an activation."""
    cdef View left = stack.views[1], right = stack.views[2]
    cdef MatmulJob job = None
    if stack.shape[0] >= WIDTH and m * n * k <= TINY_PRODUCT and is_plain:
        job = StackedProduct.__new__(StackedProduct)
    if stack.count == m == n == 1 and is_long_dot(left, right, k) and left.dim == direct.dim:
        job = DotProduct.__new__(DotProduct)
    if job is None:
        job = thin_route(fast, direct, left, right, m, n, k)
    if job is None:
        job = thin_route(fast, direct, transposed(right), transposed(left), n, m, k)
        if job is not None:
            job.flipped = True
            m, n = n, m
    if job is None:
        job = BlockedProduct.__new__(BlockedProduct)
    job.stack, job.fast, job.direct = stack[0], fast, direct
    job.m, job.n, job.k = m, n, k
    return job


cdef int multiply_views(
    const Scheme* fast, const Scheme* direct, View a, View b, View out, Size m, Size n, Size k
) except -1:
    cdef Walk single
    single.axes = single.count = single.shape[0] = 1
    memset(single.steps[0], 0, sizeof(single.steps[0]))
    single.views[0], single.views[1], single.views[2] = out, a, b
    return route(fast, direct, &single, m, n, k, True).plan()


def matmul(Bilinear fast, Bilinear direct, a, b, cnp.ndarray out, bias=None, TileMap f=None):
    """out = f(a @ b + bias), for (..., m, k, dim) by (..., k, n, dim) with no empty axis."""
    cdef Walk stack
    cdef int last = cnp.PyArray_NDIM(out) - 1
    cdef Size m = cnp.PyArray_DIM(out, last - 2), n = cnp.PyArray_DIM(out, last - 1)
    cdef Size k = cnp.PyArray_DIM(a, cnp.PyArray_NDIM(a) - 2)
    plan_walk(&stack, (out, a, b), 3)
    cdef MatmulJob job = route(
        &fast.scheme, &direct.scheme, &stack, m, n, k, bias is None and f is None
    )
    job.activation, job.has_bias = f, bias is not None
    if job.has_bias:
        job.bias = matrix_view(bias)
    job.plan()
