# Small symmetric matrices in double precision, by rows: the inverse root and its derivative.
#
# Uses:
#   nothing beyond base/

cdef enum:
    MOST_ENTRIES = MAX_DIM * MAX_DIM
    MOST_SWEEPS = 30  # of Jacobi's method, which converges quadratically long before


cdef struct Root:
    # (covariance + eps I) = axes diag(sizes²) axesᵀ.
    double* axes
    double* sizes


cdef void multiply_small(
    const double* a, const double* b, double* out, int n, bint a_transposed, bint b_transposed
) noexcept nogil:
    cdef int i, j, k
    cdef double total
    for i in range(n):
        for j in range(n):
            total = 0
            for k in range(n):
                total += (
                    a[k * n + i if a_transposed else i * n + k]
                    * b[j * n + k if b_transposed else k * n + j]
                )
            out[i * n + j] = total


cdef inline void rotate_pairs(
    double* x, double* y, int step, int n, double cosine, double sine
) noexcept nogil:
    cdef int k
    for k in range(n):
        x[k * step], y[k * step] = (
            cosine * x[k * step] - sine * y[k * step], sine * x[k * step] + cosine * y[k * step]
        )


cdef void find_root(const double* covariance, double eps, int n, Root root) noexcept nogil:
    """By Jacobi's rotations. Rounding can leave a variance below 0, which then counts as 0."""
    cdef double a[MOST_ENTRIES]
    cdef double ratio, tangent, cosine
    cdef int _sweep, p, q
    cdef bint is_diagonal = False
    for p in range(n * n):
        a[p], root.axes[p] = covariance[p], p % (n + 1) == 0
    for _sweep in range(MOST_SWEEPS):
        if is_diagonal:
            break
        is_diagonal = True
        for p in range(n):
            for q in range(p + 1, n):
                if not math.fabs(a[p * n + q]) > 1e-17 * (
                    math.fabs(a[p * n + p]) + math.fabs(a[q * n + q])
                ):
                    continue
                is_diagonal = False
                ratio = (a[q * n + q] - a[p * n + p]) / (2 * a[p * n + q])
                tangent = math.copysign(1, ratio) / (math.fabs(ratio) + math.hypot(ratio, 1))
                cosine = 1 / math.hypot(tangent, 1)
                rotate_pairs(a + p, a + q, n, n, cosine, tangent * cosine)
                rotate_pairs(a + p * n, a + q * n, 1, n, cosine, tangent * cosine)
                rotate_pairs(root.axes + p, root.axes + q, n, n, cosine, tangent * cosine)
                a[p * n + q] = a[q * n + p] = 0
    for p in range(n):
        root.sizes[p] = math.sqrt((0 if a[p * n + p] < 0 else a[p * n + p]) + eps)


cdef void inverse_root(Root root, int n, double* out) noexcept nogil:
    cdef double scaled[MOST_ENTRIES]
    cdef int k
    for k in range(n * n):
        scaled[k] = root.axes[k] / root.sizes[k % n]
    multiply_small(scaled, root.axes, out, n, False, True)


cdef void pull_root(Root root, int n, double* gradient) noexcept nogil:
    """From the gradient at the inverse root to that at the covariance, in place.

    Along the axes, entry (i, j) is scaled by the divided difference of x^(-1/2) between the two
    variances: -1 / (s_i s_j (s_i + s_j)), which holds for equal ones too.
    """
    cdef double first[MOST_ENTRIES]
    cdef double second[MOST_ENTRIES]
    cdef double a, b
    cdef int i, j
    multiply_small(root.axes, gradient, first, n, True, False)
    multiply_small(first, root.axes, second, n, False, False)
    for i in range(n):
        for j in range(n):
            a, b = root.sizes[i], root.sizes[j]
            first[i * n + j] = -0.5 * (second[i * n + j] + second[j * n + i]) / a / b / (a + b)
    multiply_small(root.axes, first, second, n, False, False)
    multiply_small(second, root.axes, gradient, n, False, True)
