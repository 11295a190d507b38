# Labels pixels one by one: runs of them queue up until they fill a tile.

cdef struct Picture:
    # One network on one plane. Its first net input is origin + x u + y v.
    const Net* net
    const Gains* gains  # NULL for a dense sweep
    const real* frame  # (origin, u, v) for each component of each unit
    const real* xs
    const real* ys
    char* labels
    Size row_step
    int itemsize


cdef struct Rectangle:
    Size row
    Size column
    Size rows
    Size columns


cdef struct Run:
    char* labels
    Size length


cdef struct Queue:
    const Picture* picture
    Size capacity
    Size pixels
    Size run_count
    Run* runs
    Lanes* x
    Lanes* y
    Lanes* scratch


cdef inline Size queue_size(const Net* net) noexcept nogil:
    cdef Size width = tile_width(net)
    return pass_size(net, width) + width * (2 + sizeof(Run) // sizeof(real))


cdef inline Queue queue_at(const Picture* picture, Lanes* scratch) noexcept nogil:
    cdef Size width = tile_width(picture.net)
    cdef Queue q
    q.picture = picture
    q.capacity = width * WIDTH
    q.pixels = q.run_count = 0
    q.scratch = scratch
    q.x = scratch + pass_size(picture.net, width)
    q.y = q.x + width
    q.runs = <Run*>(q.y + width)
    fill(q.x, 2 * width, 0)
    return q


cdef inline void span_plane(
    const real* frame, const Lanes* x, const Lanes* y, Tile* z
) noexcept nogil:
    cdef Size k, i, width = z.width
    cdef Lanes origin, u, v
    cdef Lanes* out = z.data
    for k in range(z.dim * z.units):
        origin = frame[3 * k]
        u = frame[3 * k + 1]
        v = frame[3 * k + 2]
        for i in range(width):
            out[i] = fma(u, x[i], fma(v, y[i], origin))
        out += width


cdef void flush(Queue* q) noexcept nogil:
    cdef const Net* net = q.picture.net
    cdef Tile z = input_tile(net, q.scratch, q.pixels)
    cdef Lanes* room = readout_room(net, q.scratch, z.width)
    cdef Lanes* decided = room + net.readout.planes * z.width
    cdef const real* labels = <const real*>decided
    cdef Size index
    if not q.pixels:
        return
    span_plane(q.picture.frame, q.x, q.y, &z)
    z = run_layers(net, z, q.scratch)
    decide(&net.readout, &z, room, decided)
    for index in range(q.run_count):
        write_labels(q.runs[index].labels, q.picture.itemsize, labels, q.runs[index].length)
        labels += q.runs[index].length
    q.pixels = q.run_count = 0


cdef inline char* label_at(const Picture* p, Size row, Size column) noexcept nogil:
    return p.labels + row * p.row_step + column * p.itemsize


cdef void enqueue(Queue* q, Rectangle r) noexcept nogil:
    cdef const Picture* p = q.picture
    cdef Size row, column, length, i
    cdef real* x
    cdef real* y
    cdef real height
    cdef Run* run
    for row in range(r.row, r.row + r.rows):
        column = r.column
        height = p.ys[row]
        while column < r.column + r.columns:
            length = min(r.column + r.columns - column, q.capacity - q.pixels)
            x = <real*>q.x + q.pixels
            y = <real*>q.y + q.pixels
            for i in range(length // WIDTH):
                store(x + i * WIDTH, load(p.xs + column + i * WIDTH))
                store(y + i * WIDTH, height)
            for i in range(length // WIDTH * WIDTH, length):
                x[i] = p.xs[column + i]
                y[i] = height
            run = q.runs + q.run_count - 1
            if q.run_count and run.labels + run.length * p.itemsize == label_at(p, row, column):
                run.length += length
            else:
                run[1].labels = label_at(p, row, column)
                run[1].length = length
                q.run_count += 1
            q.pixels += length
            column += length
            if q.pixels == q.capacity:
                flush(q)


cdef void paint(const Picture* p, Rectangle r, int label) noexcept nogil:
    cdef Size row, i
    cdef char* out
    for row in range(r.row, r.row + r.rows):
        out = label_at(p, row, r.column)
        if p.itemsize == 1:
            memset(out, label, r.columns)
        elif p.itemsize == 2:
            for i in range(r.columns):
                (<uint16_t*>out)[i] = label
        else:
            for i in range(r.columns):
                (<uint32_t*>out)[i] = label
