# A batch's outputs on their way to a loss in Python, and its gradient on the way back.
#
# Uses:
#   networks/model: Model output_form
#   networks/passes: load_samples read_values store_samples

cdef class Exchange:
    """`call(count)` reads that many rows of `values` and `order`, and returns their loss. It writes
    the gradient over the values.
    """

    cdef object call
    cdef object arrays
    cdef Size capacity
    cdef View outputs
    cdef Stack gradient
    cdef int64_t* order

    def __init__(self, Model model not None, call, cnp.ndarray values, cnp.ndarray order):
        self.call, self.arrays, self.capacity = call, (values, order), len(order)
        self.outputs, self.order = matrix_view(values), <int64_t*>cnp.PyArray_DATA(order)
        read_values(&self.gradient, values, output_form(&model.net))

    cdef void send(
        self, Size start, Size count, const int64_t* order, const Tile* y
    ) noexcept nogil:
        store_samples(self.outputs, start, count, y)
        memcpy(self.order + start, order, count * sizeof(int64_t))

    cdef double ask(self, Size count, Job job) noexcept with gil:
        """An exception stops the job, and comes out of it."""
        try:
            return self.call(count)
        except BaseException as error:
            job.error, job.stopped = error, True
            return 0

    cdef void receive(self, Size start, Size count, const Tile* dy) noexcept nogil:
        load_samples(&self.gradient, start, count, NULL, dy)
