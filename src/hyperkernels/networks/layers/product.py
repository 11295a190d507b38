"""The product of branches, number by number."""

from functools import cache

import numpy as np

from hyperkernels.algebras.algebra import Algebra
from hyperkernels.networks.layers.branches import Join, can_write_units
from hyperkernels.networks.lowering import Builder
from hyperkernels.networks.nodes import Products, Value
from hyperkernels.networks.units import Settling, Units


def multiply(builder: Builder, first: Value, second: Value) -> Value:
    table, gain = Products(builder.algebra.direct), _gain(builder.algebra)
    return builder.add("Multiplication", [first, second], table=table, gain=gain)


@cache
def _gain(algebra: Algebra) -> float:
    """A bound on |a b| / |a| |b|, which is exact wherever lengths multiply.

    |a b|² is a quadratic form in a ⊗ b. Swapping its two copies of a changes nothing, so their mean
    is the same form, and its largest row sum bounds it.
    """
    form = np.einsum("ijk,lmk->ijlm", algebra.table, algebra.table)
    symmetric = (form + form.swapaxes(0, 2)) / 2
    return float(np.sqrt(np.abs(symmetric).sum(axis=(2, 3)).max()))


class Product(Join):
    """Multiplies the results of its branches number by number, in order: (a b) c.

    A branch is a list of layers, and `[]` is the input itself. They must have one shape.
    """

    kind = "product"

    def join(self, builder: Builder, first: Value, second: Value) -> Value:
        return multiply(builder, first, second)

    def settle(self, settling: Settling, given: Units | None, wanted: Units | None) -> Units | None:
        """Sizes multiply, so a branch that can adapt makes up what the others lack."""
        total = None
        for branch in sorted(self.branches, key=can_write_units):
            own = wanted.usable(False) if wanted and can_write_units(branch) else None
            if own is not None and total is not None:
                own = own._replace(spread=own.spread / total.spread)
            written = settling.chain(branch, given, own)
            if written is not None:
                size = written.usable(False)
                total = size if total is None else size._replace(spread=size.spread * total.spread)
        return total
