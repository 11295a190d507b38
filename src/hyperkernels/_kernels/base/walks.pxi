# Walks the leading axes of up to five broadcast arrays together, in the first one's memory order.
#
# Uses:
#   base/jobs: Job
#   base/lanes: CHUNK Tile ceil_div
#   base/memory: Parcel carve
#   base/views: Planes View gather matrix_view store_block

cdef enum:
    MAX_AXES = 64
    MAX_OPERANDS = 5


cdef struct Walk:
    # Axis 0 is the fastest. Axes that run on from each other in every operand are merged.
    int axes
    Size count
    Size shape[MAX_AXES]
    Size steps[MAX_AXES][MAX_OPERANDS]
    View views[MAX_OPERANDS]
    bint is_flat[MAX_OPERANDS]  # all of this operand's axes run on


cdef void plan_walk(Walk* w, tuple arrays, int trailing) noexcept:
    """Walk all but the `trailing` last axes. The first array has the whole broadcast shape."""
    cdef cnp.ndarray array, leader = <cnp.ndarray>arrays[0]
    cdef int k, axis, own, slot, operands = len(arrays), axes = 0
    cdef Size length
    cdef Size steps[MAX_OPERANDS]
    cdef bint runs_on
    for k in range(operands):
        w.views[k] = matrix_view(<cnp.ndarray>arrays[k])
    w.count = 1
    for axis in range(cnp.PyArray_NDIM(leader) - trailing):
        length = cnp.PyArray_DIM(leader, axis)
        w.count *= length
        if length == 1:
            continue
        memset(steps, 0, sizeof(steps))
        for k in range(operands):
            array = <cnp.ndarray>arrays[k]
            own = axis + cnp.PyArray_NDIM(array) - cnp.PyArray_NDIM(leader)
            if own >= 0 and cnp.PyArray_DIM(array, own) > 1:
                steps[k] = cnp.PyArray_STRIDE(array, own)
        slot = axes
        while slot and labs(w.steps[slot - 1][0]) >= labs(steps[0]):
            w.shape[slot] = w.shape[slot - 1]
            memcpy(w.steps[slot], w.steps[slot - 1], sizeof(steps))
            slot -= 1
        w.shape[slot] = length
        memcpy(w.steps[slot], steps, sizeof(steps))
        axes += 1
    if not axes:
        w.shape[0] = 1
        memset(w.steps[0], 0, sizeof(steps))
    slot = 0
    for axis in range(1, axes):
        runs_on = True
        for k in range(operands):
            runs_on &= w.steps[axis][k] == w.steps[slot][k] * w.shape[slot]
        if runs_on:
            w.shape[slot] *= w.shape[axis]
        else:
            slot += 1
            w.shape[slot] = w.shape[axis]
            for k in range(operands):
                w.steps[slot][k] = w.steps[axis][k]
    w.axes = slot + 1
    for k in range(operands):
        w.is_flat[k] = True
        for axis in range(slot):
            w.is_flat[k] &= w.steps[axis + 1][k] == w.steps[axis][k] * w.shape[axis]


cdef inline View view_at(const Walk* w, int operand, Size index) noexcept nogil:
    cdef View v = w.views[operand]
    cdef int axis
    for axis in range(w.axes - 1):
        v.data += index % w.shape[axis] * w.steps[axis][operand]
        index //= w.shape[axis]
    v.data += index * w.steps[w.axes - 1][operand]
    return v


cdef inline Size run_length(const Walk* w, Size index, Size most) noexcept nogil:
    """How many of the positions from `index` on lie along the fastest axis."""
    return most if w.axes == 1 else min(most, w.shape[0] - index % w.shape[0])


cdef void move_run(
    const Walk* w, int operand, Size start, Size count, Tile* tile, bint storing
) noexcept nogil:
    """Move `count` numbers between an operand and a one-unit tile."""
    cdef Size length, rows, done = 0
    cdef Planes p = planes_of(tile)
    cdef View v
    cdef int c
    if count % WIDTH and not storing:
        for c in range(w.views[operand].dim):
            tile.data[c * tile.width + count // WIDTH] = 0
    while done < count:
        length = count if w.is_flat[operand] else run_length(w, start + done, count - done)
        v = view_at(w, operand, start + done)
        v.column_step = w.steps[0][operand]
        rows = 1
        if length == w.shape[0] and w.axes > 1:  # several short runs at once
            rows = min((count - done) // length, w.shape[1] - (start + done) // length % w.shape[1])
            v.row_step = w.steps[1][operand]
            p.row_step = length
        if storing:
            store_block(v, p, rows, length)
        else:
            gather(v, p, rows, length, NULL)
        p.data += rows * length
        done += rows * length


cdef inline Tile row_tile(Lanes* data, int dim, Size count) noexcept nogil:
    cdef Tile tile
    tile.data = data
    tile.dim = dim
    tile.units = 1
    tile.width = ceil_div(count, WIDTH)
    return tile


cdef class TileMap:
    """Changes each number of a tile in place, so that a product can apply one as it finishes."""

    cdef void map(self, Tile* tile) noexcept nogil:
        pass


cdef class ElementwiseJob(Job):
    """Cuts a walk over single numbers into tiles."""

    cdef Walk walk
    cdef Size tile_count
    cdef Size task_count
    cdef Size carved_size

    cdef void tile(self, Size start, Size count, Lanes* scratch) noexcept nogil:
        pass

    cdef void task(self, Size index, Lanes* scratch) noexcept nogil:
        cdef Size start = index * self.task_count
        cdef Size stop = min(start + self.task_count, self.walk.count)
        while start < stop:
            self.tile(start, min(self.tile_count, stop - start), scratch)
            start += self.tile_count

    cdef inline Size plane_width(self) noexcept:
        return max(1, min(ceil_div(self.walk.count, WIDTH), <Size>CHUNK))

    cdef inline Parcel carve_planes(self, Size planes) noexcept:
        return carve(&self.carved_size, planes * self.plane_width())

    cdef int cover(self, Size planes, double cycles_per_vector) except -1:
        """Run over the whole walk. A tile's scratch is what was carved, then `planes` planes."""
        cdef Size vectors = ceil_div(self.walk.count, WIDTH), width = self.plane_width()
        self.tile_count = width * WIDTH
        # Long tasks keep threads off each other's fresh pages, which are up to 2 MB each.
        self.task_count = self.tile_count * max(1, min(vectors // (8 * width), 1024))
        cdef Size tasks = ceil_div(self.walk.count, self.task_count)
        self.repeats = vectors * cycles_per_vector < 1e6  # arrays this small stay in cache
        self.prepare(tasks, vectors * cycles_per_vector, self.carved_size + planes * width)
        return self.run(tasks)
