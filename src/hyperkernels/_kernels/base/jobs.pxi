# A job is a set of independent tasks: it owns their memory, threads them and answers Ctrl-C.
#
# Uses:
#   base/crowding: is_crowded judge_team
#   base/lanes: round_up
#   base/memory: Arena

from cpython.exc cimport PyErr_CheckSignals
from cython.parallel cimport parallel, threadid
from posix.unistd cimport usleep

from hyperkernels._kernels.runtime import thread_count

cdef extern from * nogil:
    Size add_atomically "__atomic_fetch_add"(Size*, Size, int)
    bint is_python_running "Py_IsInitialized"()
    const int RELAXED "__ATOMIC_RELAXED"

cdef extern from "<pthread.h>" nogil:
    ctypedef void (*Cleanup)(void*) noexcept nogil
    void pthread_cleanup_push(Cleanup, void*)
    void pthread_cleanup_pop(bint execute)

cdef enum:
    CYCLES_PER_THREAD = 12000  # less work than this does not pay for waking a thread


cdef Size helped = 0  # tasks that threads other than the caller's have taken


def helped_tasks():
    """Lets tests see whether a call really ran on several threads."""
    return helped


cdef void sleep_for_ever(void* _unused) noexcept nogil:
    while True:
        usleep(999999)


cdef class Job(Arena):
    cdef int threads
    cdef Lanes* scratch
    cdef Size scratch_size  # from one thread's scratch to the next
    cdef Size usable_size  # of that, before the guard
    cdef bint repeats  # so each task stays with one thread, whose cache holds its data
    cdef Size claimed  # tasks
    cdef Size idle  # threads
    cdef Size nanoseconds  # of work, over all threads
    cdef bint is_long
    cdef bint stopped
    cdef double next_poll
    cdef Size reached
    cdef object error
    cdef object progress  # called now and then with the share of the work that is done

    cdef void task(self, Size index, Lanes* scratch) noexcept nogil:
        pass

    cdef double share_done(self, Size count) noexcept nogil:
        return <double>self.reached / count

    cdef int prepare(self, Size tasks, double cycles, Size scratch_size) except -1:
        """Choose the threads for about this much work, and give each its scratch vectors."""
        self.threads = 1
        if tasks > 1 and cycles >= 2 * CYCLES_PER_THREAD:
            self.threads = <int>min(<double>thread_count(), tasks, cycles / CYCLES_PER_THREAD)
            self.is_long = cycles > 1e8
        self.usable_size = scratch_size
        self.scratch_size = round_up(scratch_size + GUARD, 8)
        self.scratch = <Lanes*>self.allocate(self.scratch_size, self.threads * sizeof(Lanes))
        cdef int thread
        for thread in range(self.threads):
            forbid_bytes(
                self.scratch + thread * self.scratch_size + scratch_size,
                (self.scratch_size - scratch_size) * sizeof(Lanes),
            )
        return 0

    cdef void poll(self, Size count) noexcept nogil:
        # As it exits, Python ends any daemon thread that asks for the GIL, and to end inside a
        # parallel region aborts the process. Such a thread sleeps instead, as from Python 3.14.
        if is_python_running():
            pthread_cleanup_push(sleep_for_ever, NULL)
            self.answer_python(count)
            pthread_cleanup_pop(False)

    cdef void answer_python(self, Size count) noexcept with gil:
        try:
            PyErr_CheckSignals()
            if self.progress is not None:
                self.progress(self.share_done(count))
        except BaseException as error:
            self.error = error
            self.stopped = True

    cdef bint should_stop(self, Lanes* scratch, Size count) noexcept nogil:
        """The calling thread, which owns the first scratch, checks on Python every 50 ms."""
        cdef double now
        if scratch == self.scratch and not self.stopped and self.next_poll < math.INFINITY:
            now = openmp.omp_get_wtime()
            if now > self.next_poll:
                if self.next_poll:
                    self.poll(count)
                self.next_poll = now + 0.05
        return self.stopped

    cdef void attempt(self, Size index, Size count, int thread) noexcept nogil:
        cdef Lanes* scratch = self.scratch + thread * self.scratch_size
        if thread == 0:
            self.reached = index
        if not (self.should_stop(scratch, count) if count > 2 else self.stopped):
            permit_bytes(scratch, self.usable_size * sizeof(Lanes))  # each task carves it anew
            self.task(index, scratch)

    cdef void work(self, Size count, int thread, int team) noexcept nogil:
        # Runs of tasks keep threads off each other's fresh pages, which are up to 2 MB each.
        cdef Size index, first = thread, run = 1 if self.repeats else 1 + count // (16 * team)
        cdef Size taken = 0
        while True:
            if not self.repeats:
                first = add_atomically(&self.claimed, run, RELAXED)
            if first >= count:
                break
            for index in range(first, min(first + run, count)):
                self.attempt(index, count, thread)
                taken += 1
            first += team
        if thread:
            add_atomically(&helped, taken, RELAXED)
        if self.is_long:  # out of tasks, the calling thread must still answer Ctrl-C
            add_atomically(&self.idle, 1, RELAXED)
            while thread == 0 and add_atomically(&self.idle, 0, RELAXED) < team:
                self.should_stop(self.scratch, count)
                usleep(50)

    cdef void join(self, Size count, int thread) noexcept nogil:
        cdef double start = openmp.omp_get_wtime()
        self.work(count, thread, openmp.omp_get_num_threads())
        add_atomically(&self.nanoseconds, <Size>(1e9 * (openmp.omp_get_wtime() - start)), RELAXED)

    cdef void spread(self, Size count) noexcept nogil:
        # Once Python 3.11 has ended, Cython's way into a parallel region aborts the process.
        cdef bint alone = self.threads == 1 or count == 1 or not is_python_running()
        cdef double start = 0 if alone else openmp.omp_get_wtime()
        self.claimed = self.idle = self.nanoseconds = 0
        if alone or (is_crowded(start) and not self.is_long):
            self.work(count, 0, 1)
            return
        with parallel(num_threads=self.threads):
            self.join(count, threadid())
        judge_team(start, 1e-9 * self.nanoseconds)

    cdef int run(self, Size count) except -1:
        with nogil:
            self.spread(count)
        return self.raise_if_stopped()

    cdef int raise_if_stopped(self) except -1:
        if self.error is not None:
            error, self.error = self.error, None
            raise error
        return 0
