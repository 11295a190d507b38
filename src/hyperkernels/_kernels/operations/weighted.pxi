# What dense products and convolutions share: a weight matrix, packed for a scheme, and a bias.
#
# Uses:
#   algebras/blocked: has_lopsided_row
#   algebras/microkernel: Factor factor_at
#   algebras/schemes: Bilinear Scheme Term mix_all term_count
#   operations/enclosures: Enclosure
#   operations/gains: Gains Weights enclose_affine measure_gains most_terms
#   operations/operation: Element Operation Parameter Strip Visit

cdef enum:
    WEIGHT = 0  # the parameters
    BIAS = 1


cdef struct Schemes:
    const Scheme* forward
    const Scheme* backward  # weights and output gradients to input gradients
    const Scheme* outer  # output gradients and inputs to weight gradients
    const Scheme* outer_opposite  # the same with the inputs first


cdef Schemes read_schemes(family) except *:
    return Schemes(
        &(<Bilinear?>family.forward).scheme,
        &(<Bilinear?>family.backward).scheme,
        &(<Bilinear?>family.outer).scheme,
        &(<Bilinear?>family.outer_opposite).scheme,
    )


cdef class WeightedOperation(Operation):
    cdef Schemes fast
    cdef Schemes direct  # for weights in which a fast scheme would bury a small component
    cdef const real* basis  # optional: the matrix that takes the bias to the result's basis
    cdef Size units
    cdef Size inputs
    cdef Size row_size
    cdef bint has_bias
    cdef Parcel packed_weights

    cdef int read_weights(self, Size inputs, fast, direct, basis, Size packed_row) except -1:
        """`packed_row` is the vectors that a unit takes in each of the scheme's rows."""
        cdef int dim = self.form.dim
        self.fast, self.direct = read_schemes(fast), read_schemes(direct)
        if (self.fast.forward.dim, self.direct.forward.dim, self.given[0].dim) != (dim,) * 3:
            raise ValueError(f"a product's scheme and values must all have {dim} components")
        self.units, self.inputs = self.form.channels, inputs
        self.has_bias = "bias" in self.node.names
        carve(&self.packed_size, 1)  # says whether the direct scheme was chosen
        self.declare(dim, self.units, inputs, False)
        self.parameters[<int>WEIGHT].decays = True
        self.row_size = self.parameters[<int>WEIGHT].row_size
        cdef int rows = max(self.fast.forward.left.rows, self.direct.forward.left.rows)
        self.packed_weights = carve(&self.packed_size, rows * self.units * packed_row)
        if self.has_bias:
            self.declare(dim, 1, self.units, True)
        if basis is not None:
            entries = basis.reshape(dim * dim).tolist()
            self.basis = <real*>self.allocate(dim * dim, sizeof(real))
            for k, entry in enumerate(entries):
                (<real*>self.basis)[k] = entry
        self.keeps_components = self.tells_added = True
        return 0

    cdef inline const Schemes* chosen(self, const Lanes* packed) noexcept nogil:
        return &self.direct if (<const real*>packed)[0] else &self.fast

    cdef inline Weights weights(self, const Lanes* packed) noexcept nogil:
        cdef const Parameter* bias = &self.parameters[<int>BIAS]
        cdef Weights w
        w.scheme, w.rows = self.chosen(packed).forward, packed + self.packed_weights.start
        w.units, w.inputs, w.row_size = self.units, self.inputs, self.row_size
        w.bias = <const real*>(packed + bias.packed.start) if self.has_bias else NULL
        w.bias_step = bias.row_size * WIDTH
        return w

    cdef inline Factor weights_from(
        self, const Lanes* packed, Size row, Size column
    ) noexcept nogil:
        cdef const real* rows = <const real*>(
            packed + self.packed_weights.start + row * self.row_size
        )
        return factor_at(<const Lanes*>(rows + column), self.units * self.row_size, 0, NULL)

    cdef bint reconsider(self, const Strip* strip, Lanes* packed) noexcept nogil:
        """As `matmul` does, short of looking at the samples."""
        if strip.parameter != WEIGHT or self.chosen(packed).forward == self.direct.forward:
            return False
        if not has_lopsided_row(
            planes_at(strip.data, self.row_size * WIDTH, strip.plane * WIDTH), self.form.dim,
            strip.rows.length, ceil_div(self.inputs, WIDTH)
        ):
            return False
        packed[0] = 1
        return True

    cdef void pack(self, const Strip* strip, Lanes* packed) noexcept nogil:
        cdef const Parameter* bias = &self.parameters[<int>BIAS]
        if strip.parameter == WEIGHT:
            mix_all(
                &self.chosen(packed).forward.left, strip.data, strip.plane,
                strip.rows.length * self.row_size,
                carved(packed, self.packed_weights) + strip.rows.first * self.row_size,
                self.units * self.row_size
            )
        elif self.basis:
            self.change_basis(strip.data, carved(packed, bias.packed), False, False)
        else:
            Operation.pack(self, strip, packed)

    cdef void change_basis(
        self, const Lanes* bias, Lanes* out, bint back, bint adding
    ) noexcept nogil:
        """A bias to the result's basis, or its gradient `back`."""
        cdef Size i, n = self.parameters[<int>BIAS].row_size
        cdef int to, source, dim = self.form.dim
        cdef Lanes total
        for to in range(dim):
            for i in range(ceil_div(self.units, WIDTH)):
                total = out[to * n + i] if adding else splat(0)
                for source in range(dim):
                    total = fma(
                        self.basis[source * dim + to if back else to * dim + source],
                        bias[source * n + i], total
                    )
                out[to * n + i] = total

    cdef const Lanes* inputs_for(
        self, const Visit* v, Element weight, Lanes* room, Size* plane
    ) noexcept nogil:
        """What one weight multiplies at each position, with components `plane` apart."""
        return NULL

    cdef Size vary(self, const Visit* v, Element e, Lanes* out, Lanes* room) noexcept nogil:
        """In the algebra's own basis, where the direct scheme is its table."""
        cdef const Scheme* table = self.direct.forward
        cdef Size i, plane, n = self.form.positions * v.y.width
        cdef int k
        cdef Term t
        fill(out, self.form.dim * n, 0)
        if e.parameter == BIAS:
            fill(out + e.component * n, n, 1)
            return e.column
        cdef const Lanes* x = self.inputs_for(v, e, room, &plane)
        for k in range(term_count(table)):
            t = table.terms[k]
            if t.left == e.component:
                for i in range(n):
                    out[t.part * n + i] = fma(t.factor, x[t.right * plane + i], out[t.part * n + i])
        return e.row

    cdef const Lanes* prepare_bounds(
        self, const Lanes* packed, bint by_component, Arena arena
    ) except? NULL:
        cdef Weights w = self.weights(packed)
        # It is mixed, multiplied, summed over the units, scaled, and added up by terms and taps.
        w.returns = self.form.dim + self.units + 2 + most_terms(self.chosen(packed).backward)
        w.returns += self.inputs if self.spans_positions else 0
        return <const Lanes*>measure_gains(w, by_component, arena)

    cdef void enclose(self, Visit* v, Enclosure* x, Enclosure* y) noexcept nogil:
        cdef const Gains* gains = <const Gains*>v.bounds
        if gains:
            enclose_affine(self, v, x, y, gains.both_ways if y.added else gains.rounding)
        else:
            Operation.enclose(self, v, x, y)
