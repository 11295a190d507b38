"""The sum of branches."""

import numpy as np

from hyperkernels._nodes import Value
from hyperkernels.algebras import gate
from hyperkernels.networks.layers.branches import Join, can_write_units
from hyperkernels.networks.lowering import Builder
from hyperkernels.networks.units import Settling, Units


class Sum(Join):
    """Adds the results of its branches, which must have one shape.

    A branch is a list of layers, and `[]` is the input itself: `Sum([], [layer])` is a skip
    connection.
    """

    kind = "sum"

    def join(self, builder: Builder, first: Value, second: Value) -> Value:
        return builder.add("Sum", [first, second], is_affine=True)

    def settle(self, settling: Settling, given: Units | None, wanted: Units | None) -> Units | None:
        """Branches that can adapt take the wanted spread, and make up the centre between them."""
        total = None
        for branch in sorted(self.branches, key=lambda each: (can_write_units(each), bool(each))):
            own = (wanted or total) if can_write_units(branch) else None
            if own is not None and total is not None:
                own = own._replace(
                    centre=gate.embedded(own.centre, settling.algebra) - total.centre
                )
            written = settling.chain(branch, given, own)
            if written is not None:
                centre = gate.embedded(written.centre, settling.algebra)
                total = Units(
                    centre if total is None else np.add(centre, total.centre), written.spread
                )
        return total
