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
    Size unchecked  # pixels since the last check for Ctrl-C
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
    q.pixels = q.run_count = q.unchecked = 0
    q.scratch = scratch
    q.x = scratch + pass_size(picture.net, width)
    q.y = q.x + width
    q.runs = <Run*>(q.y + width)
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
    for index in range(q.pixels, z.width * WIDTH):
        (<real*>q.x)[index] = (<real*>q.y)[index] = 0
    span_plane(q.picture.frame, q.x, q.y, &z)
    z = run_layers(net, z, q.scratch)
    decide(&net.readout, &z, room, decided)
    for index in range(q.run_count):
        write_labels(q.runs[index].labels, q.picture.itemsize, labels, q.runs[index].length)
        labels += q.runs[index].length
    q.pixels = q.run_count = 0


cdef inline char* label_at(const Picture* p, Size row, Size column) noexcept nogil:
    return p.labels + row * p.row_step + column * p.itemsize


cdef inline void place(
    real* x, real* y, const real* xs, const real* ys, Size rows, Size columns
) noexcept nogil:
    """The coordinates of a rectangle's pixels, row by row."""
    cdef Size row, i
    cdef real height
    for row in range(rows):
        height = ys[row]
        for i in range(columns // WIDTH):
            store(x + i * WIDTH, load(xs + i * WIDTH))
            store(y + i * WIDTH, height)
        for i in range(columns // WIDTH * WIDTH, columns):
            x[i] = xs[i]
            y[i] = height
        x += columns
        y += columns


cdef void enqueue(Queue* q, Rectangle r) noexcept nogil:
    cdef const Picture* p = q.picture
    cdef Size row = r.row, column = 0, rows, columns, runs, k
    while row < r.row + r.rows:  # whole rows while they fit, and then part of one
        columns = min(r.columns - column, q.capacity - q.pixels)
        rows = 1 if column else min(r.row + r.rows - row, (q.capacity - q.pixels) // columns)
        place(
            <real*>q.x + q.pixels, <real*>q.y + q.pixels, p.xs + r.column + column, p.ys + row,
            rows, columns
        )
        runs = 1 if p.row_step == columns * p.itemsize else rows
        for k in range(runs):
            q.runs[q.run_count + k].labels = label_at(p, row + k, r.column + column)
            q.runs[q.run_count + k].length = rows * columns if runs == 1 else columns
        q.run_count += runs
        q.pixels += rows * columns
        column += columns
        if column == r.columns:
            row += rows
            column = 0
        if q.pixels == q.capacity:
            flush(q)


cdef inline bint is_bare_neuron(const Net* net) noexcept nogil:
    """One unit with two components, read at its net input."""
    return (
        net.depth == 1 and is_identity(net.layers.f) and not net.layers.normalize and net.dim == 2
        and net.readout.kind == QUADRANT_READOUT and not net.readout.constants
    )


cdef void label_bare_neuron(const Picture* p, Rectangle r) noexcept nogil:
    """What flush does, but in registers: so little arithmetic is dwarfed by moving tiles."""
    cdef Lanes labels[CHUNK]
    cdef Lanes parts[2]
    cdef Lanes x, y
    cdef Tile z = row_tile(parts, 2, WIDTH)
    cdef Readout quadrant = Readout(QUADRANT_READOUT, 2, NULL, NULL)
    cdef real frame[6]
    cdef Size row, i, width, column = r.column
    memcpy(frame, p.frame, sizeof(frame))
    while column < r.column + r.columns:
        width = min((r.column + r.columns - column) // WIDTH, <Size>CHUNK)
        for row in range(r.row, r.row + r.rows):
            y = p.ys[row]
            for i in range(width):
                x = load(p.xs + column + i * WIDTH)
                span_plane(frame, &x, &y, &z)
                decide_as(quadrant, parts, 2, parts, 1, labels + i)
            name_owners(&p.net.readout, labels, width)
            write_labels(label_at(p, row, column), p.itemsize, <real*>labels, width * WIDTH)
        column += width * WIDTH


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
