"""Branches side by side."""

import numpy as np

from hyperkernels._nodes import Shape, Value
from hyperkernels.algebras import gate
from hyperkernels.networks.layers.branches import Join
from hyperkernels.networks.lowering import Builder
from hyperkernels.networks.units import Settling, Units


class Concat(Join):
    """Joins the units or channels of its branches' results, in order.

    A branch is a list of layers, and `[]` is the input itself.
    """

    kind = "concat"

    def fits(self, first: Shape, second: Shape) -> bool:
        return first[1:] == second[1:]

    def join(self, builder: Builder, first: Value, second: Value) -> Value:
        shape = (first.shape[0] + second.shape[0], *first.shape[1:])
        return builder.add("Concatenation", [first, second], shape, is_affine=True)

    def settle(self, settling: Settling, given: Units | None, wanted: Units | None) -> Units | None:
        reads, writes = settling.shapes[self]
        centre, spread = np.zeros((writes[0], settling.algebra.dim)), np.ones(writes[0])
        start, is_standard = 0, True
        for branch in self.branches:
            own = slice(start, start + (settling.shapes[branch[-1]][1] if branch else reads)[0])
            written = settling.chain(branch, given, wanted and wanted.of(own))
            if written is not None:
                centre[own] = gate.embedded(written.centre, settling.algebra)
                spread[own], is_standard = written.spread, False
            start = own.stop
        return None if is_standard else Units(centre, spread)
