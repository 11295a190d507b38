"""The data's centre and spread, and how they fold into a layer's weights.

A layer's weights are always in the caller's units. It only remembers the units of what it reads
and writes, so that `fit` can work on the weights that do the same job in standard ones.
"""

from typing import NamedTuple

import numpy as np

from hyperkernels._checks import Array, DType
from hyperkernels.algebras import gate
from hyperkernels.algebras.algebra import Algebra
from hyperkernels.algebras.products import matmul


class Units(NamedTuple):
    """A number x of column k is (x - centre[k]) / spread[k] in standard units."""

    centre: Array  # (columns, dim)
    spread: Array  # (columns,)


class LayerUnits(NamedTuple):
    inputs: Units | None = None
    outputs: Units | None = None

    def to_standard(self, algebra: Algebra, weight: Array, bias: Array) -> tuple[Array, Array]:
        if self.inputs is not None:
            bias = bias + _product(algebra, weight, self.inputs.centre)
            weight = weight * self.inputs.spread[:, None]
        if self.outputs is not None:
            spread = self.outputs.spread[:, None]
            bias = (bias - gate.embedded(self.outputs.centre, algebra)) / spread
            weight = weight / spread[:, None]
        return weight, bias

    def to_callers(
        self, algebra: Algebra, weight: Array, bias: Array, dtype: DType
    ) -> tuple[Array, Array]:
        if self.outputs is not None:
            spread = self.outputs.spread[:, None]
            bias = bias * spread + gate.embedded(self.outputs.centre, algebra)
            weight = weight * spread[:, None]
        if self.inputs is not None:
            # Rounded first, so that the bias cancels the centre under the weights that are kept.
            weight = (weight / self.inputs.spread[:, None]).astype(dtype)
            bias = bias - _product(algebra, weight, self.inputs.centre)
        return weight.astype(dtype, copy=False), bias.astype(dtype, copy=False)


def _product(algebra: Algebra, weight: Array, centre: Array) -> Array:
    centre = gate.embedded(centre.astype(np.float64), algebra)
    return gate.parts(matmul(gate.wrap(algebra, weight), gate.wrap(algebra, centre)))
