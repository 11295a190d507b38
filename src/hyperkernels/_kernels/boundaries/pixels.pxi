# Labels pixels one by one: runs of them queue up until they fill a tile.
#
# Uses:
#   boundaries/bounds: Bounder
#   networks/model: Net Packed tile_width
#   networks/passes: Pass pass_over value_in
#   networks/readouts: QUADRANT_READOUT decide decide_as decision_planes name_owners write_labels
#   operations/frame: span_frame

cdef struct Picture:
    # One network on one plane. The network's input is a pixel's two coordinates.
    Packed model
    Readout readout
    const Bounder* bounder  # NULL for a dense sweep
    Size index  # among the pictures of this network
    const real* bare_frame  # for one unit of two components, whose quadrant is read as it stands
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
    Pass tile
    Lanes* x  # the first unit of the tile's input
    Lanes* y  # the second, if the tile is full
    Lanes* evidence


cdef struct QueuePlan:
    Size width
    Parcel values
    Parcel room
    Parcel evidence
    Parcel runs


cdef QueuePlan plan_queue(const Picture* picture, Size* total) noexcept nogil:
    cdef const Net* net = picture.model.net
    cdef QueuePlan plan
    plan.width = tile_width(net)
    plan.values = carve(total, net.live.size * plan.width)
    plan.room = carve(total, net.room_size * plan.width)
    plan.evidence = carve(total, decision_planes(&picture.readout) * plan.width)
    plan.runs = carve(total, sizeof(Run) // sizeof(real) * plan.width)
    return plan


cdef inline Queue queue_at(const Picture* picture, QueuePlan plan, Lanes* scratch) noexcept nogil:
    cdef Queue q
    q.picture, q.capacity = picture, plan.width * WIDTH
    q.pixels = q.run_count = q.unchecked = 0
    q.tile = pass_over(
        picture.model, &picture.model.net.live, carved(scratch, plan.values),
        carved(scratch, plan.room), plan.width, q.capacity
    )
    q.tile.picture = picture.index
    q.x = value_in(&q.tile, 0).data
    q.y = q.x + plan.width
    q.evidence = carved(scratch, plan.evidence)
    q.runs = <Run*>carved(scratch, plan.runs)
    return q


cdef void flush(Queue* q) noexcept nogil:
    cdef const Readout* r = &q.picture.readout
    cdef Size index, width = ceil_div(q.pixels, WIDTH)
    cdef Lanes* decided = q.evidence + r.planes * width
    cdef const real* labels = <const real*>decided
    if not q.pixels:
        return
    if q.pixels < q.capacity:
        for index in range(q.pixels, width * WIDTH):
            (<real*>q.x)[index] = (<real*>q.y)[index] = 0
        for index in range(width):
            q.x[width + index] = q.y[index]
    q.tile.count = q.pixels
    cdef Tile z = run_forward(&q.tile)
    decide(r, &z, q.evidence, decided)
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


cdef void label_bare_neuron(const Picture* p, Rectangle r) noexcept nogil:
    """What flush does, but in registers: so little arithmetic is dwarfed by moving tiles."""
    cdef Lanes labels[CHUNK]
    cdef Lanes parts[2]
    cdef Lanes x, y
    cdef Tile z = row_tile(parts, 2, WIDTH)
    cdef Readout quadrant = Readout(QUADRANT_READOUT, 2, NULL, NULL)
    cdef real frame[6]
    cdef Size row, i, width, column = r.column
    memcpy(frame, p.bare_frame, sizeof(frame))
    while column < r.column + r.columns:
        width = min((r.column + r.columns - column) // WIDTH, <Size>CHUNK)
        for row in range(r.row, r.row + r.rows):
            y = p.ys[row]
            for i in range(width):
                x = load(p.xs + column + i * WIDTH)
                span_frame(frame, &x, &y, &z, True)
                decide_as(quadrant, parts, 2, parts, 1, labels + i)
            name_owners(&p.readout, labels, width)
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
