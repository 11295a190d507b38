# Moves blocks between users' matrices (any strides, either precision) and component planes.
#
# Uses:
#   base/lanes: Tile ceil_div plane_size
#   base/shuffles: deinterleave interleave

ctypedef fused Stored:
    float
    double


cdef struct View:
    # A matrix of numbers with `dim` components. Steps are in bytes.
    char* data
    Size row_step
    Size column_step
    Size part_step
    int dim
    int itemsize


cdef struct Planes:
    # Scratch as [component][row][column], with rows padded to whole vectors. Steps are in reals.
    real* data
    Size row_step
    Size plane_step


cdef inline View matrix_view(cnp.ndarray parts) noexcept:
    """The last two axes of numbers, of an array that holds components last."""
    cdef int last = cnp.PyArray_NDIM(parts) - 1
    cdef View v
    v.data = <char*>cnp.PyArray_DATA(parts)
    v.dim = cnp.PyArray_DIM(parts, last)
    v.itemsize = cnp.PyArray_ITEMSIZE(parts)
    v.part_step = cnp.PyArray_STRIDE(parts, last) if v.dim > 1 else v.itemsize
    v.column_step = cnp.PyArray_STRIDE(parts, last - 1) if last > 0 else 0
    v.row_step = cnp.PyArray_STRIDE(parts, last - 2) if last > 1 else 0
    return v


cdef inline void* data_or_null(cnp.ndarray array) noexcept:
    return NULL if array is None else cnp.PyArray_DATA(array)


cdef inline View moved(View v, Size row, Size column) noexcept nogil:
    v.data += row * v.row_step + column * v.column_step
    return v


cdef inline View transposed(View v) noexcept nogil:
    v.row_step, v.column_step = v.column_step, v.row_step
    return v


cdef inline bint has_packed_rows(View v) noexcept nogil:
    return v.part_step == v.itemsize and v.column_step == v.dim * v.itemsize


cdef inline Planes planes_at(void* data, Size row_step, Size plane_step) noexcept nogil:
    cdef Planes p
    p.data = <real*>data
    p.row_step = row_step
    p.plane_step = plane_step
    return p


cdef inline Planes planes_of(const Tile* tile) noexcept nogil:
    return planes_at(tile.data, tile.width * WIDTH, plane_size(tile) * WIDTH)


cdef inline Planes planes_from(const Tile* tile, Size unit) noexcept nogil:
    return planes_at(tile.data + unit * tile.width, tile.width * WIDTH, plane_size(tile) * WIDTH)


cdef inline View view_of(Planes p, int dim) noexcept nogil:
    cdef View v
    v.data = <char*>p.data
    v.dim = dim
    v.itemsize = sizeof(real)
    v.column_step = sizeof(real)
    v.row_step = p.row_step * sizeof(real)
    v.part_step = p.plane_step * sizeof(real)
    return v


cdef inline Lanes fetch(const Stored* source) noexcept nogil:
    if Stored is float:
        return load_floats(source)
    else:
        return load_doubles(source)


cdef inline void move_one(Stored* user, real* scratch, bint storing) noexcept nogil:
    if storing:
        user[0] = scratch[0]
    else:
        scratch[0] = user[0]


cdef inline void move_packed_rows(
    Stored* user, View* v, Planes p, Size rows, Size columns, int dim, bint storing
) noexcept nogil:
    cdef Lanes x[8]
    cdef Size row, j, row_step = v.row_step
    cdef int c
    cdef Stored* numbers
    cdef real* scratch
    for row in range(rows):
        numbers = <Stored*>(<char*>user + row * row_step)
        scratch = p.data + row * p.row_step
        for j in range(columns // WIDTH):
            for c in range(dim):
                x[c] = load(scratch + c * p.plane_step) if storing else fetch(numbers + c * WIDTH)
            if storing:
                interleave(x, dim)
            else:
                deinterleave(x, dim)
            for c in range(dim):
                store(<real*>numbers + c * WIDTH if storing else scratch + c * p.plane_step, x[c])
            numbers += dim * WIDTH
            scratch += WIDTH


cdef inline void move_packed_columns(
    Stored* user, View* v, Planes p, Size rows, Size columns, const int64_t* order, bint storing
) noexcept nogil:
    """Transpose squares of reals. A column's last square overlaps the one before."""
    cdef Lanes x[WIDTH]
    cdef Size offsets[WIDTH]
    cdef Size square, start, j, column, length = rows * v.dim, column_step = v.column_step
    cdef int k, dim = v.dim, part
    cdef Size row
    cdef Stored* numbers
    for square in range(ceil_div(length, WIDTH)):
        start = min(square * WIDTH, length - WIDTH)
        row = start // dim
        part = start % dim
        for k in range(WIDTH):
            offsets[k] = part * p.plane_step + row * p.row_step
            part += 1
            if part == dim:
                part = 0
                row += 1
        for j in range(columns // WIDTH):
            if storing:
                for k in range(WIDTH):
                    x[k] = load(p.data + offsets[k] + j * WIDTH)
                deinterleave(x, WIDTH)
            for k in range(WIDTH):
                column = order[j * WIDTH + k] if order else j * WIDTH + k
                numbers = <Stored*>(<char*>user + column * column_step) + start
                if storing:
                    store(<real*>numbers, x[k])
                else:
                    x[k] = fetch(numbers)
            if not storing:
                deinterleave(x, WIDTH)
                for k in range(WIDTH):
                    store(p.data + offsets[k] + j * WIDTH, x[k])


cdef inline bint move_vectors(
    Stored* user, View* v, Planes p, Size rows, Size columns, const int64_t* order, bint storing
) noexcept nogil:
    """Whole vectors of columns. False if the layout allows no such move."""
    cdef int c
    cdef bint packed = has_packed_rows(v[0]) and not order
    cdef View part = v[0]
    part.dim = 1
    if packed and v.dim == 2:
        move_packed_rows(user, v, p, rows, columns, 2, storing)
    elif packed and v.dim == 4:
        move_packed_rows(user, v, p, rows, columns, 4, storing)
    elif packed and v.dim == 8:
        move_packed_rows(user, v, p, rows, columns, 8, storing)
    elif has_packed_rows(part) and not order:
        for c in range(v.dim):
            move_packed_rows(
                <Stored*>(<char*>user + c * v.part_step), v,
                planes_at(p.data + c * p.plane_step, p.row_step, 0), rows, columns, 1, storing
            )
    elif has_packed_rows(transposed(v[0])) and rows * v.dim >= WIDTH:
        move_packed_columns(user, v, p, rows, columns, order, storing)
    elif v.row_step == v.itemsize and rows >= WIDTH:
        for c in range(v.dim):
            move_packed_columns(
                <Stored*>(<char*>user + c * v.part_step), &part,
                planes_at(p.data + c * p.plane_step, p.row_step, 0), rows, columns, order, storing
            )
    else:
        return False
    return True


cdef inline void move_block(
    Stored* user, View* v, Planes p, Size rows, Size columns, const int64_t* order, bint storing
) noexcept nogil:
    """A last, partial vector overlaps the one before, unless it is quicker number by number."""
    cdef Size row, j, first = 0, done = 0, count = columns // WIDTH * WIDTH
    cdef View part = v[0]
    cdef int c
    cdef char* source
    cdef real* scratch
    while count and move_vectors(
        user if order else <Stored*>(<char*>user + first * part.column_step), v,
        planes_at(p.data + first, p.row_step, p.plane_step), rows, count,
        order + first if order else order, storing
    ):
        done, first = first + count, columns - WIDTH
        count = WIDTH if columns - done > 1 else 0
    if done == columns:
        return
    if columns - done < min(rows, 8):  # the longer loop goes inside
        for j in range(done, columns):
            for c in range(v.dim):
                source = <char*>user + (order[j] if order else j) * part.column_step
                source += c * part.part_step
                scratch = p.data + c * p.plane_step + j
                for row in range(rows):
                    move_one(
                        <Stored*>(source + row * part.row_step), scratch + row * p.row_step, storing
                    )
        return
    for row in range(rows):
        for c in range(v.dim):
            source = <char*>user + row * part.row_step + c * part.part_step
            scratch = p.data + row * p.row_step + c * p.plane_step
            for j in range(done, columns):
                move_one(
                    <Stored*>(source + (order[j] if order else j) * part.column_step),
                    scratch + j, storing
                )


cdef void read_block(
    View* v, Planes* p, Size rows, Size columns, const int64_t* order
) noexcept nogil:
    if v.itemsize == 4:
        move_block(<float*>v.data, v, p[0], rows, columns, order, False)
    else:
        move_block(<double*>v.data, v, p[0], rows, columns, order, False)


cdef void write_block(View* v, Planes* p, Size rows, Size columns) noexcept nogil:
    if SINGLE:
        move_block(<float*>v.data, v, p[0], rows, columns, NULL, True)
    else:
        move_block(<double*>v.data, v, p[0], rows, columns, NULL, True)


cdef inline void gather(
    View v, Planes p, Size rows, Size columns, const int64_t* order
) noexcept nogil:
    """Read the top left of v, or the columns that `order` lists, and leave the padding alone."""
    read_block(&v, &p, rows, columns, order)


cdef inline void load_block(
    View v, Planes p, Size rows, Size columns, const int64_t* order
) noexcept nogil:
    """As gather, with each row's last vector padded by zeros."""
    cdef Size row, last = columns // WIDTH * WIDTH
    cdef int c
    if last < columns:
        for c in range(v.dim):
            for row in range(rows):
                store(p.data + c * p.plane_step + row * p.row_step + last, 0)
    gather(v, p, rows, columns, order)


cdef inline void store_block(View v, Planes p, Size rows, Size columns) noexcept nogil:
    """Write to the top left of v, which has this module's precision."""
    write_block(&v, &p, rows, columns)
