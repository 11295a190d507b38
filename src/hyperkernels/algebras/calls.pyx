"""The part of the gate that every call passes, compiled so that a small call stays small."""

cimport cython
cimport numpy as cnp

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin

from hyperkernels._checks import require_memory
from hyperkernels._kernels import FLOAT32, FLOAT64, modules
from hyperkernels._kernels.runtime import as_complex, clean_parts
from hyperkernels.algebras import plain
from hyperkernels.algebras.algebra import COMPLEX, REAL, MixedAlgebrasError

cnp.import_array()

cdef enum:
    MAX_AXES = 65
    UNCHECKED_REALS = 1 << 18  # fewer than any limit on memory that Python could start under

# Module globals are looked up by name at each use, and these are not.
cdef object real = REAL, complex_ = COMPLEX, float32 = FLOAT32, float64 = FLOAT64
cdef object view_parts = clean_parts, view_complex = as_complex
cdef object add = np.add, subtract = np.subtract, divide = np.divide, absolute = np.absolute
cdef dict kernel_modules = modules
cdef object hyper_array = None
cdef dict handlers = None


def wrap_as(kind, dict ufunc_handlers):
    global hyper_array, handlers
    hyper_array, handlers = kind, ufunc_handlers


cdef class Components:
    """The base of HyperArray: its fields, and the operators that NumPy's dispatch would slow."""

    cdef public object _algebra
    cdef public cnp.ndarray _parts

    def __add__(self, other):
        if is_usual(other):
            return pair(self, other).combined(add)
        return NDArrayOperatorsMixin.__add__(self, other)

    def __sub__(self, other):
        if is_usual(other):
            return pair(self, other).combined(subtract)
        return NDArrayOperatorsMixin.__sub__(self, other)

    def __mul__(self, other):
        if is_usual(other):
            return pair(self, other).multiply(None)
        return NDArrayOperatorsMixin.__mul__(self, other)

    def __matmul__(self, other):
        if is_usual(other):
            return pair(self, other).matmul(None)
        return NDArrayOperatorsMixin.__matmul__(self, other)

    def __truediv__(self, other):
        if is_usual(other):
            return handlers[divide](self, other)
        return NDArrayOperatorsMixin.__truediv__(self, other)

    def __abs__(self):
        return handlers[absolute](self)

    def __radd__(self, other):
        return NDArrayOperatorsMixin.__radd__(self, other)

    def __rsub__(self, other):
        return NDArrayOperatorsMixin.__rsub__(self, other)

    def __rtruediv__(self, other):
        return NDArrayOperatorsMixin.__rtruediv__(self, other)

    def __rmul__(self, other):
        if is_usual(other):
            return pair(other, self).multiply(None)
        return NDArrayOperatorsMixin.__rmul__(self, other)

    def __rmatmul__(self, other):
        return NDArrayOperatorsMixin.__rmatmul__(self, other)


cdef inline bint is_python_scalar(value) noexcept:
    kind = type(value)
    return kind is float or kind is int or kind is complex or kind is bool


cdef inline bint is_usual(value) noexcept:
    """Whether it surely has no ufuncs of its own."""
    return type(value) is hyper_array or type(value) is cnp.ndarray or is_python_scalar(value)


cdef inline int dim_of(cnp.ndarray parts) noexcept:
    return cnp.PyArray_DIM(parts, cnp.PyArray_NDIM(parts) - 1)


cdef cnp.ndarray single(double value):
    cdef cnp.npy_intp one = 1
    cdef cnp.ndarray parts = cnp.PyArray_SimpleNew(1, &one, cnp.NPY_DOUBLE)
    (<double*>cnp.PyArray_DATA(parts))[0] = value
    return parts


cpdef tuple read(value, name="the input"):
    if isinstance(value, Components):
        return (<Components>value)._algebra, (<Components>value)._parts
    found = view_parts(value)
    if found is None:
        if type(value) is float:
            return real, single(value)
        if plain.holds(value, (Components, np.ma.MaskedArray)):  # which np.asarray would lose
            call = Call(*value)
            return call.algebra, np.stack([embedded(piece, call.algebra) for piece in call.parts])
        found = plain.parts(value, name)
    return (complex_ if dim_of(found) == 2 else real), found


cpdef common_algebra(first, second):
    if first is second or second is real or first == second:
        return first
    if first is real:
        return second
    other = "another " if first.name == second.name else ""
    raise MixedAlgebrasError(
        f"cannot mix the {first.name} algebra with {other}{second.name}: "
        "operands must share one algebra, or be real"
    )


cpdef cnp.ndarray embedded(cnp.ndarray parts, algebra):
    if dim_of(parts) == algebra.dim:
        return parts
    algebra.require_unit("real numbers")
    full = np.zeros((*number_shape(parts), algebra.dim), parts.dtype)
    full[..., :1] = parts
    return full


cpdef wrap(algebra, parts):
    if algebra is complex_:
        return view_complex(parts)
    if algebra is real:
        return parts[..., 0]
    cdef Components made = Components.__new__(hyper_array)
    made._algebra, made._parts = algebra, parts
    return made


cdef struct Shape:
    int axes
    cnp.npy_intp sizes[MAX_AXES]


cdef bint broadcast_into(Shape* shape, cnp.ndarray parts, int trailing) noexcept:
    """With all but the array's last axes. False if they do not broadcast."""
    cdef int k, axes = max(0, cnp.PyArray_NDIM(parts) - trailing), missing = axes - shape.axes
    cdef cnp.npy_intp size
    if missing > 0:
        for k in range(axes - 1, -1, -1):
            shape.sizes[k] = shape.sizes[k - missing] if k >= missing else 1
        shape.axes = axes
    for k in range(axes):
        size = cnp.PyArray_DIM(parts, k)
        if shape.sizes[shape.axes - axes + k] == 1:
            shape.sizes[shape.axes - axes + k] = size
        elif size != 1 and size != shape.sizes[shape.axes - axes + k]:
            return False
    return True


cdef inline void append(Shape* shape, cnp.npy_intp size) noexcept:
    shape.sizes[shape.axes] = size
    shape.axes += 1


cdef tuple as_tuple(const Shape* shape):
    return tuple([shape.sizes[k] for k in range(shape.axes)])


cdef tuple number_shape(cnp.ndarray parts):
    return (<object>parts).shape[:cnp.PyArray_NDIM(parts) - 1]


cdef cnp.ndarray allocated(Shape* shape, dtype):
    cdef double reals = 1
    cdef int k
    for k in range(shape.axes):
        reals *= shape.sizes[k]
    if reals > UNCHECKED_REALS:
        require_memory(as_tuple(shape), dtype.itemsize)
    return cnp.PyArray_SimpleNew(shape.axes, shape.sizes, (<cnp.dtype>dtype).type_num)


cpdef cnp.ndarray allocate_like(cnp.ndarray parts, dtype, int dim=0):
    cdef Shape shape
    cdef int k, last = cnp.PyArray_NDIM(parts) - 1
    shape.axes = 0
    if last < 2 or cnp.PyArray_IS_C_CONTIGUOUS(parts) or 0 in (<object>parts).strides[:last]:
        broadcast_into(&shape, parts, 1)
        append(&shape, dim or dim_of(parts))
        return allocated(&shape, dtype)
    order = [*np.argsort(-np.abs((<object>parts).strides[:last]), kind="stable")]
    for k in order:
        append(&shape, cnp.PyArray_DIM(parts, k))
    append(&shape, dim or dim_of(parts))
    return allocated(&shape, dtype).transpose(*np.argsort(order), last)


def apply(str function, cnp.ndarray parts, tuple signs=(), dtype=None):
    dtype = (<object>parts).dtype if dtype is None else dtype
    result = allocate_like(parts, dtype, 1 if function == "norm" else 0)
    return result, kernel_modules[dtype].apply(function, parts, result, signs)


cdef inline compiled(scheme, kernels):
    return (<dict>scheme._compiled).get(kernels) or scheme.compiled(kernels)


@cython.final
@cython.freelist(4)
cdef class Call:
    cdef readonly object algebra
    cdef readonly object dtype
    cdef readonly list parts
    cdef int dim

    def __init__(self, *values):
        self.take(values)

    cdef int take(self, tuple values) except -1:
        cdef bint has_array = False, has_scalar = False, is_double = False
        self.algebra, self.parts = real, []
        for value in values:
            algebra, parts = read(value)
            if self.algebra is not real:
                algebra = common_algebra(self.algebra, algebra)
            self.algebra = algebra
            self.dim = max(self.dim, dim_of(<cnp.ndarray>parts))
            self.parts.append(parts)
            if is_python_scalar(value):
                has_scalar = True
            else:
                has_array = True
                is_double |= cnp.PyArray_ITEMSIZE(<cnp.ndarray>parts) == 8
        self.dtype = float32 if has_array and not is_double else float64
        if has_scalar and self.dtype is float32:
            for index, value in enumerate(values):
                if is_python_scalar(value):
                    self.parts[index] = self.parts[index].astype(float32)
        return 0

    cdef inline cnp.ndarray whole(self, int index):
        cdef cnp.ndarray parts = <cnp.ndarray>self.parts[index]
        return parts if dim_of(parts) == self.dim else embedded(parts, self.algebra)

    cdef int broadcast(self, Shape* shape) except -1:
        shape.axes = 0
        for parts in self.parts:
            if not broadcast_into(shape, <cnp.ndarray>parts, 1):
                shapes = " and ".join([str(number_shape(each)) for each in self.parts])
                raise ValueError(f"shapes {shapes} do not broadcast")
        return 0

    cpdef componentwise(self, ufunc):
        cdef Shape shape
        self.broadcast(&shape)
        return ufunc(self.whole(0), self.whole(1))

    cpdef combined(self, ufunc):
        return wrap(self.algebra, self.componentwise(ufunc))

    cdef cnp.ndarray elementwise_result(self):
        cdef cnp.ndarray first = <cnp.ndarray>self.parts[0]
        cdef Shape shape
        cdef int k
        self.broadcast(&shape)
        append(&shape, self.dim)
        cdef bint is_alike = shape.axes == cnp.PyArray_NDIM(first)
        for k in range(shape.axes):
            is_alike = is_alike and shape.sizes[k] == cnp.PyArray_DIM(first, k)
        return allocate_like(first, self.dtype) if is_alike else allocated(&shape, self.dtype)

    cdef inline scheme(self, cnp.ndarray left, cnp.ndarray right, bint is_fast):
        if dim_of(left) == dim_of(right):
            return self.algebra.scheme if is_fast else self.algebra.direct
        return self.algebra.real_times if dim_of(left) == 1 else self.algebra.times_real

    cpdef multiply(self, cnp.ndarray result):
        cdef cnp.ndarray left = <cnp.ndarray>self.parts[0], right = <cnp.ndarray>self.parts[1]
        kernels, addend = kernel_modules[self.dtype], self.whole(2) if len(self.parts) > 2 else None
        if dim_of(left) == dim_of(right):  # both may be real, and the addend not
            right = self.whole(1)
        if result is None:
            result = self.elementwise_result()
        table = compiled(self.scheme(left, right, False), kernels)
        kernels.multiply_add(table, left, right, addend, result)
        return wrap(self.algebra, result)

    cdef int plan_product(self, Shape* shape) except -1:
        cdef cnp.ndarray left = self.parts[0], right = self.parts[1]
        cdef int left_axes = cnp.PyArray_NDIM(left) - 1, right_axes = cnp.PyArray_NDIM(right) - 1
        shape.axes = 0
        if not (left_axes and right_axes) or (
            cnp.PyArray_DIM(left, left_axes - 1) != cnp.PyArray_DIM(right, max(0, right_axes - 2))
        ):
            raise ValueError(
                "matmul needs shapes (..., m, k) and (..., k, n), or vectors of length k, "
                f"got {number_shape(left)} and {number_shape(right)}"
            )
        if not (broadcast_into(shape, left, 3) and broadcast_into(shape, right, 3)):
            raise ValueError(
                f"shapes {number_shape(left)[:left_axes - 2]} and "
                f"{number_shape(right)[:right_axes - 2]} do not broadcast"
            )
        if left_axes > 1:
            append(shape, cnp.PyArray_DIM(left, left_axes - 2))
        if right_axes > 1:
            append(shape, cnp.PyArray_DIM(right, right_axes - 1))
        return 0

    def product_shape(self):
        cdef Shape shape
        self.plan_product(&shape)
        return as_tuple(&shape)

    cpdef matmul(self, cnp.ndarray result):
        cdef cnp.ndarray left = <cnp.ndarray>self.parts[0], right = <cnp.ndarray>self.parts[1]
        cdef Shape shape
        if result is None:
            self.plan_product(&shape)
            append(&shape, self.dim)
            result = allocated(&shape, self.dtype)
        kernels, matrices = kernel_modules[self.dtype], result
        if cnp.PyArray_NDIM(right) == 2:
            right, matrices = right[:, None], matrices[..., None, :]
        if cnp.PyArray_NDIM(left) == 2:
            left, matrices = left[None], matrices[..., None, :, :]
        if cnp.PyArray_SIZE(left) and cnp.PyArray_SIZE(right):
            fast = compiled(self.scheme(left, right, True), kernels)
            direct = compiled(self.scheme(left, right, False), kernels)
            kernels.matmul(fast, direct, left, right, matrices)
        else:
            result.fill(0)
        return wrap(self.algebra, result)


cpdef Call pair(a, b):
    cdef Call call = Call.__new__(Call)
    call.take((a, b))
    return call
