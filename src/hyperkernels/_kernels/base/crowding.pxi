# Notices when other work holds the cores. A team cannot end until each of its threads has had a
# turn, which then takes milliseconds: beside a BLAS's spinning pool, 50 times a short job's time.
# Short jobs run alone for a while after that. Results never depend on the number of threads.
#
# Uses:
#   nothing

cimport openmp


cdef struct Crowding:
    double until
    double factor  # of the last rest over the time that was lost
    bint ignored


cdef Crowding crowding = Crowding(0, 0, False)  # a race between callers can only misjudge a rest


def ignore_crowding(bint ignored):
    """Lets tests run short jobs on several threads, however busy the machine is."""
    crowding.ignored = ignored


cdef inline bint is_crowded(double now) noexcept nogil:
    return now < crowding.until and not crowding.ignored


cdef inline void judge_team(double start, double worked) noexcept nogil:
    """`worked` is the threads' summed time. Rests grow while trouble comes straight back."""
    cdef double now = openmp.omp_get_wtime(), lost = min(now - start - worked, 0.02)
    if lost > 0.001:
        if start - crowding.until > 4 * lost:
            crowding.factor = 0
        crowding.factor = min(4 * crowding.factor + 2, 100)
        crowding.until = now + crowding.factor * lost
