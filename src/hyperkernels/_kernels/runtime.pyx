"""What every kernel module shares: the CPU's abilities, the thread count and cheap array views."""

import os

cimport numpy as cnp
cimport openmp
from cpython.ref cimport Py_INCREF

cnp.import_array()

cdef extern from "lanes.hpp":
    bint HAS_AVX2 "xsimd::available_architectures().fma3_avx2"
    bint HAS_AVX512 "xsimd::available_architectures().avx512bw"

cdef extern from "<omp.h>" nogil:
    ctypedef enum omp_pause_resource_t:
        omp_pause_soft
    int omp_pause_resource_all(omp_pause_resource_t)

cdef extern from "<pthread.h>" nogil:
    ctypedef void (*ForkHandler)() noexcept nogil
    int pthread_atfork(ForkHandler prepare, ForkHandler parent, ForkHandler child)

cdef extern from "numpy/arrayobject.h":
    object PyArray_NewFromDescr(
        type kind, cnp.dtype dtype, int ndim, cnp.npy_intp* shape, cnp.npy_intp* strides,
        void* data, int flags, void* source
    )


cdef void release_threads() noexcept nogil:
    # A forked child would wait for ever on the parent's idle OpenMP threads.
    omp_pause_resource_all(omp_pause_soft)


pthread_atfork(release_threads, NULL, NULL)

cdef int usable_cores = 0


def instruction_sets():
    """The instruction sets that this CPU runs, slowest first."""
    return ["baseline"] + ["avx2"] * HAS_AVX2 + ["avx512"] * HAS_AVX512


def thread_count():
    """OpenMP's limit, held to the CPU quota unless OMP_NUM_THREADS overrules that."""
    global usable_cores
    if not usable_cores:
        import joblib
        usable_cores = 1 << 16 if os.environ.get("OMP_NUM_THREADS") else joblib.cpu_count()
    return max(1, min(openmp.omp_get_max_threads(), usable_cores))


cdef object view(cnp.ndarray base, int kind, int ndim, cnp.npy_intp* shape, cnp.npy_intp* strides):
    cdef cnp.dtype dtype = cnp.PyArray_DescrFromType(kind)
    cdef int flags = cnp.NPY_ARRAY_WRITEABLE if cnp.PyArray_ISWRITEABLE(base) else 0
    Py_INCREF(dtype)
    result = PyArray_NewFromDescr(
        cnp.ndarray, dtype, ndim, shape, strides, cnp.PyArray_DATA(base), flags, NULL
    )
    cnp.set_array_base(result, base)
    return result


def clean_parts(value):
    """A (..., 1) or (..., 2) view of a real or complex array that kernels can read, else None."""
    if type(value) is not cnp.ndarray:
        return None
    cdef cnp.ndarray array = <cnp.ndarray>value
    cdef cnp.npy_intp shape[65]
    cdef cnp.npy_intp strides[65]
    cdef int axis, ndim = cnp.PyArray_NDIM(array), kind = cnp.PyArray_TYPE(array)
    cdef bint single = kind == cnp.NPY_FLOAT or kind == cnp.NPY_CFLOAT
    if not (single or kind == cnp.NPY_DOUBLE or kind == cnp.NPY_CDOUBLE):
        return None
    if not cnp.PyArray_ISBEHAVED_RO(array):
        return None
    for axis in range(ndim):
        shape[axis] = cnp.PyArray_DIM(array, axis)
        strides[axis] = cnp.PyArray_STRIDE(array, axis)
    shape[ndim] = 2 if cnp.PyArray_ISCOMPLEX(array) else 1
    strides[ndim] = 4 if single else 8
    return view(array, cnp.NPY_FLOAT if single else cnp.NPY_DOUBLE, ndim + 1, shape, strides)


def as_complex(cnp.ndarray parts not None):
    """The complex array of clean (..., 2) parts: a view if they are adjacent, else a copy."""
    cdef int ndim = cnp.PyArray_NDIM(parts) - 1
    if cnp.PyArray_STRIDE(parts, ndim) != cnp.PyArray_ITEMSIZE(parts):
        parts = parts.copy()
    cdef int kind = cnp.NPY_CFLOAT if cnp.PyArray_TYPE(parts) == cnp.NPY_FLOAT else cnp.NPY_CDOUBLE
    return view(parts, kind, ndim, cnp.PyArray_DIMS(parts), cnp.PyArray_STRIDES(parts))
