"""What every kernel module shares: the CPU's abilities, the thread count and cheap array views."""

cimport numpy as cnp
cimport openmp
from cpython.ref cimport Py_INCREF
from libc.stdlib cimport getenv
from posix.dlfcn cimport RTLD_LAZY, dlopen, dlsym

from hyperkernels._limits import cpu_quota, requested_threads

cnp.import_array()

cdef extern from *:
    """
    #ifndef HK_RUNS_AVX2  // setup.py defines both on x86-64
    #define HK_RUNS_AVX2 0
    #define HK_RUNS_AVX512 0
    #endif
    """
    bint HK_RUNS_AVX2
    bint HK_RUNS_AVX512

cdef extern from "<dlfcn.h>":
    ctypedef struct Dl_info:
        const char* dli_fname
    int dladdr(const void* address, Dl_info* library)

cdef extern from "<omp.h>" nogil:
    ctypedef enum omp_pause_resource_t:
        omp_pause_soft

cdef extern from "<pthread.h>" nogil:
    ctypedef void (*ForkHandler)() noexcept nogil
    int pthread_atfork(ForkHandler prepare, ForkHandler parent, ForkHandler child)

cdef extern from "numpy/arrayobject.h":
    object PyArray_NewFromDescr(
        type kind, cnp.dtype dtype, int ndim, cnp.npy_intp* shape, cnp.npy_intp* strides,
        void* data, int flags, void* source
    )


ctypedef int (*Pause)(omp_pause_resource_t) noexcept nogil


cdef void* find_in_openmp(const char* name) noexcept:
    """A function, or NULL, from the very library that runs our threads.

    That is the first one loaded, which may be an old one that came with PyTorch.
    """
    cdef Dl_info library
    if not dladdr(<void*>openmp.omp_get_max_threads, &library):
        return NULL
    return dlsym(dlopen(library.dli_fname, RTLD_LAZY), name)


cdef Pause pause_threads = <Pause>find_in_openmp("omp_pause_resource_all")  # from OpenMP 5
cdef bint is_llvms_openmp = find_in_openmp("kmp_get_blocktime") != NULL
cdef bint has_lost_threads = False
cdef int requested = requested_threads()  # now, since OpenMP ignores later changes
cdef int usable_cores = 0


cdef void before_fork() noexcept nogil:
    # A forked child would wait for ever on the parent's idle OpenMP threads.
    if pause_threads:
        pause_threads(omp_pause_soft)


cdef void in_forked_child() noexcept nogil:
    global has_lost_threads
    # LLVM's pause only puts threads to sleep. It starts afresh in a child unless this variable
    # forbids that, and importing scikit-learn sets it.
    cdef bint keeps_old_threads = is_llvms_openmp and getenv("KMP_INIT_AT_FORK") != NULL
    has_lost_threads = pause_threads == NULL or keeps_old_threads


pthread_atfork(before_fork, NULL, in_forked_child)


def instruction_sets():
    """The instruction sets that this CPU runs, slowest first."""
    return ["baseline"] + ["avx2"] * HK_RUNS_AVX2 + ["avx512"] * HK_RUNS_AVX512


def thread_count():
    """OpenMP's limit, held to the CPU quota unless OMP_NUM_THREADS asked for more."""
    global usable_cores
    cdef int limit = 1 if has_lost_threads else openmp.omp_get_max_threads()
    if limit <= requested:
        return max(limit, 1)  # LLVM 14 gives any number for a malformed OMP_NUM_THREADS
    if not usable_cores:
        usable_cores = cpu_quota(openmp.omp_get_num_procs())
    return min(limit, max(usable_cores, requested))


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
