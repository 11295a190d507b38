"""The product of branches, number by number."""

from hyperkernels._nodes import Products, Value
from hyperkernels.networks.layers.branches import Join, can_write_units
from hyperkernels.networks.lowering import Builder
from hyperkernels.networks.units import Settling, Units


class Product(Join):
    """Multiplies the results of its branches number by number, in order: (a b) c.

    A branch is a list of layers, and `[]` is the input itself. They must have one shape.
    """

    kind = "product"

    def join(self, builder: Builder, first: Value, second: Value) -> Value:
        table, gain = Products(builder.algebra.direct), builder.algebra.product_gain
        return builder.add("Multiplication", [first, second], table=table, gain=gain)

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
