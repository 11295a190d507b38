# The class that provably wins all of a block.
#
# Uses:
#   activations/margins: SUM_MARGIN
#   boundaries/bounds: Bounder can_weigh_errors make_room_to_weigh run_enclosure
#   boundaries/evidence: linear_lead proof_planes read_own
#   boundaries/rivals: can_weigh_leads tighten_leads
#   networks/model: Model output_form
#   networks/passes: load_samples store_samples
#   networks/readouts: Readout Rule UNDEFINED name_owners reads_bits
#   operations/enclosures: Enclosure radius_size

cdef inline Lanes least_lead(
    const Readout* r, const Enclosure* e, Size i, Lanes number, Lanes* own
) noexcept nogil:
    """By how much the winner at the centre leads at the block's worst point; NaN if unknown."""
    cdef Size j, at
    cdef Lanes least = INFINITE, lead
    read_own(r, e, i, number, own)
    for j in range(r.planes):
        at = j * e.centre.width + i
        lead = linear_lead(r, e, at, own) - SUM_MARGIN * (own[1 + e.directions] + e.radius[at])
        if not reads_bits(r):
            lead = select(number == <real>j, INFINITE, lead)
        least = select(is_nan(lead), lead, at_most(least, lead))
    return least


cdef Enclosure prove(
    const Blocks* blocks, const Readout* r, Enclosure* y, Lanes* room, Lanes* labels
) noexcept nogil:
    """Each block's class, or UNDEFINED where none is proved. Returns the evidence's enclosure."""
    cdef Size i, j, width = y.centre.width
    fill(labels, width, <real>UNDEFINED)
    cdef Enclosure evidence = enclose_evidence(r, y, room, labels)
    cdef const Lanes* sizes = room_after(&evidence).sizes
    cdef Lanes* own = room_after(&evidence).own
    if blocks.bounder.added and can_weigh_leads(r):
        tighten_leads(blocks, r, &y.centre, &evidence, labels)
    for i in range(width):
        for j in range(r.planes):
            evidence.radius[j * width + i] = select(
                sizes[i] < INFINITE, evidence.radius[j * width + i], INFINITE
            )
        labels[i] = select(
            (sizes[i] < INFINITE) & (least_lead(r, &evidence, i, labels[i], own) > 0),
            labels[i], <real>UNDEFINED
        )
    name_owners(r, labels, width)
    return evidence


def enclose(
    Model model, Rule rule, cnp.ndarray given, cnp.ndarray out, cnp.ndarray labels,
    Size directions, bint by_component
):
    """Carry (blocks, units, planes) enclosures of the input to the output, for tests.

    The planes are the components of the centre and of each direction, then the radius or radii.
    With a rule, (blocks, 1, 1) `labels` receives the class that is proved for each block, or -1.
    """
    cdef Arena arena = Arena()
    cdef Size count = cnp.PyArray_DIM(given, 0), width = ceil_div(count, WIDTH)
    cdef Bounder* b = make_bounder(model.pack(arena), directions, by_component, arena)
    if can_weigh_errors(&model.net):
        make_room_to_weigh(b, arena)
    cdef Blocks blocks = Blocks(b, arena.vectors(b.size * width), width, count, 0, directions, 0)
    cdef Enclosure e = enclosure_in(&blocks, 0)
    cdef Tile planes = e.centre, proved = row_tile(arena.vectors(width), 1, count)
    cdef Readout r
    planes.dim = (e.radius + radius_size(&e) - planes.data) // plane_size(&planes)
    cdef Stack stack
    read_stack(&stack, given, planes.units, planes.dim)
    load_samples(&stack, 0, count, NULL, &planes)
    e = run_enclosure(&blocks)
    planes = Tile(e.centre.data, planes.dim, e.centre.units, width)
    read_stack(&stack, out, planes.units, planes.dim)
    store_samples(matrix_view(out), 0, count, &planes)
    if rule is not None:
        r = rule.for_outputs(output_form(&model.net))
        prove(&blocks, &r, &e, arena.vectors(proof_planes(&r, directions) * width), proved.data)
        store_samples(matrix_view(labels), 0, count, &proved)
