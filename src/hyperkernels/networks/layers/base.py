"""What every kind of layer answers. Only `kind` and `lower` have no default."""

from collections.abc import Sequence
from typing import Any, ClassVar, Self

import numpy as np

from hyperkernels._checks import Array, DType
from hyperkernels._kernels import FLOAT32
from hyperkernels._nodes import Shape, Value
from hyperkernels.algebras import gate
from hyperkernels.algebras.algebra import REAL, Algebra
from hyperkernels.algebras.gate import Numbers
from hyperkernels.networks.files.records import Reader, Record, Writer
from hyperkernels.networks.lowering import Builder, Parameters, common_numbers, walk
from hyperkernels.networks.program import Program
from hyperkernels.networks.units import Settling, Units

KINDS: dict[str, type["Layer"]] = {}  # by their names in files


class Layer:
    kind: ClassVar[str]  # its name in files
    whitens: ClassVar[bool] = False  # so the size of its output does not depend on the input's
    edits = 0  # so that a network sees when its graph is out of date

    def __init_subclass__(cls) -> None:
        if "kind" in vars(cls):
            KINDS.setdefault(cls.kind, cls)

    def __setattr__(self, name: str, value: Any) -> None:
        super().__setattr__(name, value)
        vars(self)["edits"] = self.edits + 1

    # What it is made of.

    @property
    def branches(self) -> Sequence[list["Layer"]]:
        return ()

    def parameters(self) -> Parameters:
        """Its own arrays of parts, by the names of its attributes."""
        return {}

    def numbers(self) -> tuple[Algebra, DType]:
        """The least algebra and precision that a network needs for it."""
        return REAL, FLOAT32

    def input_shape(self) -> Shape | None:
        """If it takes only one, but for positions of ANY_SIZE."""
        return None

    def keeps_channels(self) -> bool:
        """Whether the next layer's `input_shape` is also its own."""
        return False

    def lower(self, builder: Builder, x: Value) -> Value:
        """Check the shape of x, and add the nodes that compute this layer."""
        raise NotImplementedError

    # Starting weights and units.

    def resting_output(self, algebra: Algebra) -> Array:
        """A part of each output that later layers should start by taking off."""
        return np.zeros(algebra.dim, FLOAT32)

    def wants(self, wanted: Units | None) -> Units | None:
        """The units that it expects of its input, given those expected of its output."""
        return None

    def can_write_units(self) -> bool:
        """Whether it would take on the units that are wanted of its output."""
        return False

    def settle(self, settling: Settling, given: Units | None, wanted: Units | None) -> Units | None:
        """Choose the units to be trained in, and return its output's. None means standard."""
        return None

    # Files.

    def record(self, writer: Writer) -> Record:
        return {}

    @classmethod
    def from_record(cls, reader: Reader, record: Record) -> Self:
        return cls()

    def __call__(self, x: Numbers) -> Numbers:
        """Its outputs, as a network of this layer alone would predict them."""
        layers = [self, *(layer for layer, _ in walk(self))]
        (algebra, dtype), (own, parts) = common_numbers(layers), gate.read(x, "x")
        if not any(layer.parameters() for layer in layers):
            algebra, dtype = own, parts.dtype
        shape = self.input_shape()
        if shape is None:  # one axis of samples, as far as there is more than one axis
            shape = parts.shape[max(parts.ndim > 2, parts.ndim - 4) : -1] or (1,)
        elif len(shape) > 1:
            shape = sample_shape(parts, len(shape))
        builder = Builder(algebra, dtype, shape)
        builder.lower(self, builder.given)
        if builder.undrawn:
            raise ValueError(f"{self!r} has no weights yet: an hk.Network with inputs= draws them")
        return Program(builder.graph()).outputs(x)

    def __repr__(self) -> str:
        return f"{type(self).__name__}()"


class UnitKeeper(Layer):
    """A layer whose output has the units of its input."""

    def wants(self, wanted: Units | None) -> Units | None:
        return wanted

    def settle(self, settling: Settling, given: Units | None, wanted: Units | None) -> Units | None:
        return given


def sample_shape(parts: Array, axes: int) -> Shape:
    shape = parts.shape[-1 - axes : -1]
    if len(shape) < axes or 0 in shape:
        positions = "length" if axes == 2 else "rows, columns"
        raise ValueError(
            f"x must have shape (samples, channels, {positions}), got {parts.shape[:-1]}"
        )
    return shape


def chain_input_shape(layers: Sequence[Layer]) -> Shape | None:
    for layer in layers:
        shape = layer.input_shape()
        if shape is not None or not layer.keeps_channels():
            return shape
    return None
