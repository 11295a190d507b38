"""The data's centre and spread, and how they fold into a layer's weights.

A layer's weights are always in the caller's units. It only remembers the units of what it reads
and writes, so that `fit` can work on the weights that do the same job in standard ones.
"""

from typing import Any, NamedTuple

import numpy as np

from hyperkernels._checks import Array
from hyperkernels._nodes import Shape
from hyperkernels.algebras import gate
from hyperkernels.algebras.algebra import Algebra
from hyperkernels.algebras.products import matmul


class Units(NamedTuple):
    """A number x of column k is (x - centre[k]) / spread[k] in standard units."""

    centre: Array  # (columns, dim)
    spread: Array  # (columns,); as measured, it is 0 for a constant column

    def of(self, columns: Any) -> "Units":
        return Units(self.centre[columns], self.spread[columns])

    def to_standard(self, values: Array, algebra: Algebra) -> Array:
        """One number for each column."""
        standard = (values - gate.embedded(self.centre, algebra)) / self.spread[:, None]
        return np.asarray(standard, values.dtype)

    def to_callers(self, values: Array, algebra: Algebra) -> Array:
        callers = values * self.spread[:, None] + gate.embedded(self.centre, algebra)
        return np.asarray(callers, values.dtype)

    def about_zero(self) -> "Units":
        """For where a centre cannot be taken off."""
        size = np.hypot(self.spread, np.hypot.reduce(self.centre, axis=1, initial=0))
        return Units(np.zeros_like(self.centre), size)

    def usable(self, has_bias: bool) -> "Units":
        centre, spread = self if has_bias else self.about_zero()
        return Units(centre, np.where(spread > 0, spread, 1.0))


class LayerUnits(NamedTuple):
    """Its methods take (outputs, inputs, dim) weights and an (outputs, dim) bias."""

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

    def to_callers(self, algebra: Algebra, weight: Array, bias: Array) -> tuple[Array, Array]:
        dtype = weight.dtype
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


class Settling:
    """Carries units through a tree of layers, each of which notes those that it is trained in."""

    def __init__(self, algebra: Algebra, shapes: dict[Any, tuple[Shape, Shape]]) -> None:
        self.algebra, self.shapes = algebra, shapes
        self.units: dict[Any, LayerUnits] = {}
        self.parameters: dict[Any, dict[str, Array]] = {}  # in those units

    def chain(self, layers: list[Any], given: Units | None, wanted: Units | None) -> Units | None:
        """From the units of its input and those wanted of its output, those that it will have."""
        wants = [wanted]
        for layer in layers[:0:-1]:
            wants.append(layer.wants(wants[-1]))
        for layer, want in zip(layers, reversed(wants), strict=False):
            given = layer.settle(self, given, want)
        return given
