"""A fully connected layer."""

from typing import Self

import numpy as np

from hyperkernels._checks import Array
from hyperkernels._nodes import Shape, Value
from hyperkernels.activations.activation import ActivationLike
from hyperkernels.algebras import gate
from hyperkernels.algebras.algebra import Algebra
from hyperkernels.algebras.gate import Numbers
from hyperkernels.networks.drawing import Drawing, Probe
from hyperkernels.networks.files.records import Reader, Record, Writer, flag
from hyperkernels.networks.layers.weighted import WeightedLayer
from hyperkernels.networks.lowering import Builder

_MOST_LEAN = 6


class Dense(WeightedLayer):
    """activation(weight @ x + bias). It keeps its own copy of the weights.

    Args:
        weight: (outputs, inputs), in any algebra; or the number of outputs, for which the network
            draws weights.
        bias: (outputs,) or one number; 0 by default. False means none, and `.bias` is then None.
        activation: A name, a function or an `hk.activation`; the identity by default.
        normalize: Divide each sample's net inputs by √(their mean squared length + 1e-6) before
            the activation.
        trainable: Whether `fit` may change this layer.

    Each argument is also an attribute, which you may set.
    """

    kind = "dense"

    def __init__(
        self,
        weight: Numbers,
        bias: Numbers = None,
        activation: ActivationLike = None,
        *,
        normalize: bool = False,
        trainable: bool = True,
    ) -> None:
        super().__init__(weight, bias, activation, trainable)
        self.normalize = bool(normalize)

    def _check_weight(self, shape: Shape) -> None:
        if len(shape) != 2 or 0 in shape:
            raise ValueError(
                f"weight must have shape (outputs, inputs), both above 0, or be a whole number of "
                f"outputs, got shape {shape}"
            )

    @property
    def inputs(self) -> int:
        return int(self._part("weight").shape[1])

    def real_matrix(self) -> Array:
        """The (outputs × dim, inputs × dim) real weights of the same layer.

        It acts on `hk.parts(x).ravel()`, and the matching bias is `hk.parts(bias).ravel()`.
        """
        blocks = self.algebra.left_matrices(self._part("weight"))
        return blocks.swapaxes(1, 2).reshape(self.outputs * self.algebra.dim, -1)

    def input_shape(self) -> Shape | None:
        return (self.inputs,) if self._parts else None

    def lower(self, builder: Builder, x: Value) -> Value:
        if len(x.shape) > 1:
            raise builder.error(
                f"takes no positions, but {builder.maker_of(x)} has shape {x.shape}: "
                "put hk.Flatten() or hk.AvgPool() before it"
            )
        if not self._parts:
            return builder.postpone(x, (self.outputs,), (self.outputs, *x.shape))
        if x.shape != (self.inputs,) and not builder.guesses_units:
            raise builder.error(
                f"takes {self.inputs} inputs, but {builder.maker_of(x)} has {x.shape[0]}"
            )
        builder.guesses_units = False
        x = builder.to_standard(x, builder.units().inputs)
        y = builder.add("Product", [x], (self.outputs,), **self._product_arguments(builder))
        y = builder.to_callers(y, builder.units().outputs)
        if self.normalize:
            y = builder.add("Normalization", [y])
        return self._lower_activation(builder, y)

    def _is_linear(self) -> bool:
        return super()._is_linear() and not self.normalize

    def draw(self, drawing: Drawing, probe: Probe) -> None:
        f, inputs, lean = self._activation, probe.signal.shape[1], 0.0
        has_near_poles = f.name == "tanh" and f.lift(drawing.algebra) in ("COMPLEX", "SLICE")
        if has_near_poles and self.normalize and probe.is_input:
            # The more inputs, the more surely a new sample lands on some unit's pole at ±iπ/2. A
            # large real bias takes most of the normalised size, and leaves the signal short of it.
            lean = min(inputs**0.5 - 1, _MOST_LEAN)
        self._draw(drawing, probe, (self.outputs, inputs), lean)

    def resting_output(self, algebra: Algebra) -> Array:
        """Where the size is not held, taking an offset off would let large signals grow."""
        if not self.normalize or self._activation.name == "modrelu":
            return super().resting_output(algebra)
        return gate.parts(self._activation(gate.wrap(algebra, np.zeros(algebra.dim, np.float32))))

    def record(self, writer: Writer) -> Record:
        return super().record(writer) | {"normalize": bool(self.normalize)}

    @classmethod
    def from_record(cls, reader: Reader, record: Record) -> Self:
        layer = cls(*cls._saved_numbers(reader, record), normalize=flag(record, "normalize"))
        layer._restore(reader, record, layer.inputs)
        return layer

    def __repr__(self) -> str:
        return self._describe(", normalize=True" * bool(self.normalize))
