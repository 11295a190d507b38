# Batch normalisation: weight R (x - mean) + bias for each channel, with R the inverse root of its
# components' covariance. The statistics are the batch's in training, and otherwise running ones.
#
# Uses:
#   activations/margins: SUM_MARGIN length_floor
#   operations/channels: map_any_channel sum_products
#   operations/enclosures: Enclosure STEP_ROUNDING
#   operations/gains: enclose_affine
#   operations/operation: CHANNELWISE Operation Parameter Span Statistics Strip Visit in_planes
#     share_of units_of
#   operations/roots: MOST_ENTRIES Root find_root inverse_root multiply_small pull_root

cdef enum:
    MIXER = 0  # the parameters
    OFFSET = 1
    RUNNING_MEAN = 2
    RUNNING_COVARIANCE = 3
    FLOOR = 4  # eps


cdef struct Whitener:
    # What one channel does at present. Matrices are dim × dim, by rows.
    double* mean
    double* matrix  # weight R
    double* whitening  # R
    Root root
    double* mean_gradient  # in a batch, matrixᵀ times the mean gradient at the result
    double* feedback  # and what x - mean adds to the gradient at x, through the covariance


cdef class WhiteningOperation(Operation):
    # A channel's tally is a count, sums of components, and sums of their products.
    cdef Size channel_tally
    cdef Size whitener_size  # doubles
    cdef Parcel whiteners  # of what is packed
    cdef Parcel gradient_sums  # of the notes: this tile's tally of the backward pass
    cdef double momentum

    def __init__(self, node, *, double momentum, bint by_batch):
        self.read_alike(node, 1)
        cdef int dim = self.form.dim
        cdef Size channels = self.form.channels
        self.declare(1, channels, dim * dim, True)
        self.declare(dim, 1, channels, True)
        self.declare(dim, 1, channels, True)
        self.declare(1, channels, dim * dim, True)
        self.declare(1, 1, channels, True)
        self.momentum, self.channel_tally = momentum, 1 + dim + dim * dim
        self.whitener_size = 3 * dim + 4 * dim * dim
        self.whiteners = carve(&self.packed_size, vectors_for(channels * self.whitener_size))
        self.gradient_sums = carve(&self.notes_size, vectors_for(channels * self.channel_tally))
        self.tally_size = channels * self.channel_tally if by_batch else 0
        self.division, self.keeps_components, self.changes_in_place = CHANNELWISE, True, True
        self.tells_added = True
        self.bound_room_size = dim * units_of(self.form)
        self.cycles = (1 + 2 * by_batch) * (dim + dim * dim // 2) * units_of(self.form)
        self.bound_cycles = 12 * dim * units_of(self.form)

    cdef inline Whitener whitener(self, const Lanes* packed, Size channel) noexcept nogil:
        cdef int dim = self.form.dim, square = dim * dim
        cdef Whitener w
        w.mean = <double*>(packed + self.whiteners.start) + channel * self.whitener_size
        w.mean_gradient = w.mean + dim
        w.root.sizes = w.mean_gradient + dim
        w.root.axes = w.root.sizes + dim
        w.matrix = w.root.axes + square
        w.whitening = w.matrix + square
        w.feedback = w.whitening + square
        return w

    cdef inline real* entry(
        self, const Lanes* packed, int index, Size channel, int k
    ) noexcept nogil:
        """The k-th real of one channel in a parameter."""
        cdef const Parameter* p = &self.parameters[index]
        cdef real* data = <real*>(packed + p.packed.start)
        if index in (MIXER, RUNNING_COVARIANCE):
            return data + channel * p.row_size * WIDTH + k
        return data + k * p.row_size * WIDTH + channel

    cdef void read_entries(
        self, const Lanes* packed, int index, Size channel, int count, double* out
    ) noexcept nogil:
        cdef int k
        for k in range(count):
            out[k] = self.entry(packed, index, channel, k)[0]

    cdef void whiten(self, Lanes* packed, Size channel, const double* covariance) noexcept nogil:
        cdef double weight[MOST_ENTRIES]
        cdef Whitener w = self.whitener(packed, channel)
        cdef int k, dim = self.form.dim
        for k in range(dim):
            w.mean[k] = <real>w.mean[k]  # the very number that is taken off
        find_root(covariance, self.entry(packed, FLOOR, channel, 0)[0], dim, w.root)
        inverse_root(w.root, dim, w.whitening)
        self.read_entries(packed, MIXER, channel, dim * dim, weight)
        multiply_small(weight, w.whitening, w.matrix, dim, False, False)

    cdef void finish_packing(self, Lanes* packed) noexcept nogil:
        cdef double covariance[MOST_ENTRIES]
        cdef int dim = self.form.dim
        cdef Size channel
        for channel in range(self.form.channels):
            self.read_entries(
                packed, RUNNING_MEAN, channel, dim, self.whitener(packed, channel).mean
            )
            self.read_entries(packed, RUNNING_COVARIANCE, channel, dim * dim, covariance)
            self.whiten(packed, channel, covariance)

    cdef inline Size start_of(self, const Visit* v, Size channel) noexcept nogil:
        return channel * self.form.positions * v.y.width

    cdef void tally_forward(self, const Visit* v, double* tally) noexcept nogil:
        """Products are summed about the tile's own mean, and moved to 0 in double precision."""
        cdef Span channels = share_of(v.band, self.form.channels)
        cdef Size channel, i, positions = self.form.positions, width = v.y.width
        cdef Size n = plane_size(&v.y)
        cdef int a, b, dim = self.form.dim
        cdef real centres[MAX_DIM]
        cdef double gaps[MAX_DIM]
        cdef double count = 0
        cdef double* sums
        cdef const Lanes* x
        for i in range(width):
            count += <double>lane_sum(v.counted[i]) * positions
        for channel in range(channels.first, channels.first + channels.length):
            x, sums = v.x[0].data + self.start_of(v, channel), tally + channel * self.channel_tally
            sums[0] = count
            for a in range(dim):
                centres[a] = (<const real*>(x + a * n))[0]
                gaps[a] = sum_products(x + a * n, centres[a], NULL, 0, positions, width, v.counted)
                sums[1 + a] = gaps[a] + count * centres[a]
                centres[a] = sums[1 + a] / max(count, 1.0)
                gaps[a] = sums[1 + a] - count * centres[a]
                for b in range(a + 1):
                    sums[1 + dim + a * dim + b] = sums[1 + dim + b * dim + a] = (
                        sum_products(
                            x + a * n, centres[a], x + b * n, centres[b],
                            positions, width, v.counted
                        )
                        + gaps[a] * centres[b] + centres[a] * sums[1 + b]
                    )

    cdef void conclude_forward(
        self, const double* tally, Lanes* packed, Statistics use
    ) noexcept nogil:
        cdef double covariance[MOST_ENTRIES]
        cdef int a, b, dim = self.form.dim
        cdef const double* sums
        cdef double* mean
        cdef Size channel
        for channel in range(self.form.channels):
            sums, mean = tally + channel * self.channel_tally, self.whitener(packed, channel).mean
            for a in range(dim):
                mean[a] = sums[1 + a] / max(sums[0], 1.0)
            for a in range(dim):
                for b in range(dim):
                    covariance[a * dim + b] = sums[1 + dim + a * dim + b] / max(sums[0], 1.0)
                    covariance[a * dim + b] -= mean[a] * mean[b]
            if sums[0] and (use.moves or use.share):
                self.move_statistics(packed, channel, mean, covariance, sums[0], use.share)
            self.whiten(packed, channel, covariance)

    cdef void move_statistics(
        self, Lanes* packed, Size channel, const double* mean, const double* covariance,
        double count, double pooled_share
    ) noexcept nogil:
        """As PyTorch does; or, given the batch's share of all so far, to their statistics."""
        cdef double gaps[MAX_DIM]
        cdef double share = pooled_share or self.momentum, wanted
        cdef int a, b, dim = self.form.dim
        cdef real* entry
        for a in range(dim):
            entry = self.entry(packed, RUNNING_MEAN, channel, a)
            gaps[a] = mean[a] - entry[0]
            entry[0] = mean[a] - (1 - share) * gaps[a]
        if count < 2 and not pooled_share:  # one number says nothing of the spread
            return
        for a in range(dim):
            for b in range(dim):
                wanted = covariance[a * dim + b]
                wanted += (1 - share) * gaps[a] * gaps[b] if pooled_share else wanted / (count - 1)
                entry = self.entry(packed, RUNNING_COVARIANCE, channel, a * dim + b)
                entry[0] = (1 - share) * entry[0] + share * wanted

    cdef void apply(
        self, const Visit* v, const Tile* x, const Tile* y, bint whole, bint transpose
    ) noexcept nogil:
        cdef Span channels = share_of(v.band, self.form.channels)
        cdef double bias[MAX_DIM]
        cdef Size channel, start
        cdef Whitener w
        for channel in range(channels.first, channels.first + channels.length):
            w, start = self.whitener(v.packed, channel), self.start_of(v, channel)
            self.read_entries(v.packed, OFFSET, channel, y.dim, bias)
            map_any_channel(
                x.data + start, y.data + start, plane_size(y), self.form.positions * y.width, y.dim,
                w.matrix, transpose, w.mean if whole else NULL, &bias[0] if whole else NULL, False
            )

    cdef void forward(self, const Visit* v) noexcept nogil:
        self.apply(v, &v.x[0], &v.y, True, False)

    cdef void tangent(self, const Visit* v) noexcept nogil:
        self.apply(v, &v.dx[0], &v.dy, False, False)

    cdef void sum_gradients(self, const Visit* v) noexcept nogil:
        """The sums of g and of g (x - mean)ᵀ. Where a lane does not count, g is 0."""
        cdef Span channels = share_of(v.band, self.form.channels)
        cdef Size channel, positions = self.form.positions, width = v.y.width, n = plane_size(&v.y)
        cdef int a, b, dim = self.form.dim
        cdef const Lanes* x
        cdef const Lanes* g
        cdef double* sums
        for channel in range(channels.first, channels.first + channels.length):
            x, g = v.x[0].data + self.start_of(v, channel), v.dy.data + self.start_of(v, channel)
            sums = <double*>in_planes(v, v.notes, self.gradient_sums) + channel * self.channel_tally
            for a in range(dim):
                sums[1 + a] = sum_products(g + a * n, 0, NULL, 0, positions, width, NULL)
                for b in range(dim):
                    sums[1 + dim + a * dim + b] = sum_products(
                        g + a * n, 0, x + b * n, self.whitener(v.packed, channel).mean[b],
                        positions, width, NULL
                    )

    cdef void tally_backward(self, const Visit* v, double* tally) noexcept nogil:
        """The count stays as the forward pass left it."""
        cdef Span channels = share_of(v.band, self.form.channels)
        cdef const double* sums = <const double*>in_planes(v, v.notes, self.gradient_sums)
        cdef Size channel, start
        self.sum_gradients(v)
        for channel in range(channels.first, channels.first + channels.length):
            start = channel * self.channel_tally + 1
            memcpy(tally + start, sums + start, (self.channel_tally - 1) * sizeof(double))

    cdef void conclude_backward(self, const double* tally, Lanes* packed) noexcept nogil:
        """dx = matrixᵀ (g - its mean) + 2 dΣ (x - mean) / count."""
        cdef double weight[MOST_ENTRIES]
        cdef int a, b, dim = self.form.dim
        cdef const double* sums
        cdef double count
        cdef Size channel
        cdef Whitener w
        for channel in range(self.form.channels):
            sums, w = tally + channel * self.channel_tally, self.whitener(packed, channel)
            count = max(sums[0], 1.0)
            self.read_entries(packed, MIXER, channel, dim * dim, weight)
            multiply_small(weight, sums + 1 + dim, w.feedback, dim, True, False)
            pull_root(w.root, dim, w.feedback)
            for a in range(dim):
                w.mean_gradient[a] = 0
                for b in range(dim):
                    w.mean_gradient[a] -= w.matrix[b * dim + a] * sums[1 + b] / count
                    w.feedback[a * dim + b] *= 2 / count

    cdef void backward(self, const Visit* v) noexcept nogil:
        cdef Span channels = share_of(v.band, self.form.channels)
        cdef Size channel, start, i, at, width = v.y.width, plane = plane_size(&v.y)
        cdef Size n = self.form.positions * width
        cdef Lanes* dx
        cdef Whitener w
        cdef int c
        cdef bint by_batch = v.counted and self.tally_size
        if self.trainable and not by_batch:
            self.sum_gradients(v)
        if not v.dx[0].data:
            return
        for channel in range(channels.first, channels.first + channels.length):
            w, start = self.whitener(v.packed, channel), self.start_of(v, channel)
            dx = v.dx[0].data + start
            map_any_channel(
                v.dy.data + start, dx, plane, n, v.y.dim, w.matrix, True, NULL, NULL, False
            )
            if not by_batch:
                continue
            map_any_channel(
                v.x[0].data + start, dx, plane, n, v.y.dim, w.feedback, False,
                w.mean, w.mean_gradient, True
            )
            for i in range(width):
                if any_lane(v.counted[i] == 0):
                    for c in range(v.y.dim):
                        for at in range(self.form.positions):
                            dx[c * plane + at * width + i] = select(
                                v.counted[i] == 0, 0, dx[c * plane + at * width + i]
                            )

    cdef void gradient(self, const Visit* v, const Strip* sums, bint adding) noexcept nogil:
        cdef const double* tallies = <const double*>in_planes(v, v.notes, self.gradient_sums)
        cdef double at_weight[MOST_ENTRIES]
        cdef int k, dim = self.form.dim
        cdef Size row, channel
        cdef real* out
        if sums.parameter == OFFSET:
            for channel in range(self.form.channels):
                for k in range(dim):
                    out = <real*>(sums.data + k * sums.plane) + channel
                    out[0] = out[0] if adding else 0
                    out[0] += tallies[channel * self.channel_tally + 1 + k]
            return
        for row in range(sums.rows.length):
            channel = sums.rows.first + row
            out = <real*>(sums.data + row * self.parameters[<int>MIXER].row_size)
            multiply_small(
                tallies + channel * self.channel_tally + 1 + dim,
                self.whitener(v.packed, channel).whitening, at_weight, dim, False, False
            )
            for k in range(dim * dim):
                out[k] = (out[k] if adding else 0) + at_weight[k]

    cdef inline real rounding(self) noexcept nogil:
        """As the mean is taken off, in the product and in dim sums; then summed over components."""
        return STEP_ROUNDING * (self.form.dim + 2) * self.form.dim

    cdef void enclose(self, Visit* v, Enclosure* x, Enclosure* y) noexcept nogil:
        enclose_affine(self, v, x, y, self.rounding())

    cdef void spread(self, const Visit* v, const Tile* given, const Tile* radii) noexcept nogil:
        cdef double sizes[MOST_ENTRIES]
        cdef double floors[MAX_DIM]
        cdef int a, b, dim = self.form.dim, parts = given.dim
        cdef Size channel, start, n = self.form.positions * v.y.width
        cdef double mean, total, gain
        cdef Whitener w
        for channel in range(self.form.channels):
            w, start = self.whitener(v.packed, channel), self.start_of(v, channel)
            mean = total = gain = 0
            multiply_small(w.matrix, w.matrix, sizes, dim, True, False)
            for a in range(dim):  # the norm is at most the root of the largest row sum of |AᵀA|
                mean += math.fabs(w.mean[a])
                floors[a] = 0
                for b in range(dim):
                    floors[a] += math.fabs(sizes[a * dim + b])
                gain = math.sqrt(floors[a]) if not floors[a] <= gain * gain else gain
                total += math.fabs(self.entry(v.packed, OFFSET, channel, a)[0])
            for a in range(parts):
                floors[a] = self.rounding() * (gain * mean + total) + length_floor()
                for b in range(parts):
                    sizes[a * parts + b] = SUM_MARGIN * (
                        math.fabs(w.matrix[a * dim + b]) if parts > 1 else gain
                    ) + length_floor()
            map_any_channel(
                given.data + start, radii.data + start, plane_size(&v.y), n, parts, sizes, False,
                NULL, floors, False
            )


cdef inline Size vectors_for(Size doubles) noexcept nogil:
    return ceil_div(doubles * sizeof(double), sizeof(Lanes))
