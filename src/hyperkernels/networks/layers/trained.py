"""What layers with parameters share: an activation, and the way that `fit` changes them."""

import zlib
from typing import ClassVar

import numpy as np

from hyperkernels._checks import Array, DType, require_finite
from hyperkernels._nodes import Value
from hyperkernels.activations.activation import Activation, ActivationLike
from hyperkernels.activations.activation import activation as find_activation
from hyperkernels.algebras import gate
from hyperkernels.algebras.algebra import Algebra
from hyperkernels.algebras.gate import Numbers
from hyperkernels.networks.drawing import Drawing, Probe
from hyperkernels.networks.files.records import Reader, Record, Writer, flag
from hyperkernels.networks.layers.activation import lower_activation
from hyperkernels.networks.layers.base import Layer
from hyperkernels.networks.linear import per_unit
from hyperkernels.networks.lowering import Builder, Parameters
from hyperkernels.networks.units import LayerUnits


def after_normalizing(given: ActivationLike) -> Activation:
    """An erf gate that is only named is widened: float32 overflows 13 σ from the real axis."""
    f = find_activation(given)
    is_named_erf = isinstance(given, str) and f.name.startswith("erf_")
    return find_activation(f.name, sigma=3) if is_named_erf else f


class TrainedLayer(Layer):
    """Its `_parts` are empty until a network draws them, if it was given only a size."""

    real_parameters: ClassVar[tuple[str, ...]] = ("activation_bias",)  # in any algebra
    _algebra: Algebra
    _parts: Parameters
    _constants: Parameters = {}  # arrays that `fit` may change, but not by a gradient
    _drawn: list[int] | None = None

    def __init__(self, activation: ActivationLike, trainable: bool) -> None:
        self.units = LayerUnits()
        self.activation = activation
        self.trainable = bool(trainable)

    def parameters(self) -> Parameters:
        return self._parts

    def numbers(self) -> tuple[Algebra, DType]:
        return (self._algebra, self._parts["weight"].dtype) if self._parts else super().numbers()

    def _part(self, name: str) -> Array:
        if not self._parts:
            raise AttributeError(f"{self!r} has no {name} yet: an hk.Network draws its weights")
        return self._parts[name]

    def _set_parts(self, **parts: Array | None) -> None:
        self._parts = {k: v for k, v in (self._parts | parts).items() if v is not None}

    def as_numbers(self, name: str, parts: Array, algebra: Algebra) -> Numbers:
        """A parameter, or its gradient, as users see it."""
        return parts[..., 0] if name in self.real_parameters else gate.wrap(algebra, parts.view())

    def shaped(self, matrices: Parameters) -> Parameters:
        """From the kernels' matrices of parts, in the shapes of its own arrays."""
        own = self._parts | self._constants
        return {k: m.reshape(*own[k].shape[:-1], m.shape[-1]) for k, m in matrices.items()}

    def real_count(self, algebra: Algebra) -> int:
        """Of its parameters. A real layer is trained in the network's algebra."""
        return sum(
            parts.size if name in self.real_parameters else parts[..., 0].size * algebra.dim
            for name, parts in self._parts.items()
        )

    @property
    def is_drawn(self) -> bool:
        """Whether it holds just the starting values that we drew, and so may take on units."""
        return self._drawn is not None and self._drawn == self._checksum()

    @is_drawn.setter
    def is_drawn(self, is_drawn: bool) -> None:
        self._drawn = self._checksum() if is_drawn else None

    def _checksum(self) -> list[int]:
        """Arrays can be edited in place, which no setter sees."""
        return [zlib.crc32(self._parts[k].data) for k in ("weight", "bias") if k in self._parts]

    @property
    def algebra(self) -> Algebra:
        self._part("weight")
        return self._algebra

    @property
    def activation(self) -> Activation:
        """The very function that it applies: a modReLU comes with its trained b."""
        f, b = self._activation, self.activation_bias
        if b is None or (f.unit_biases is None and (b == b.dtype.type(f.parameters["b"])).all()):
            return f
        return find_activation("modrelu", b=b[0] if (b == b[0]).all() else b)

    @activation.setter
    def activation(self, activation: ActivationLike) -> None:
        f = find_activation(activation)
        if self._parts:
            f.lift(self._algebra)
            shifts = self._shifts(f.parameters["b"]) if f.name == "modrelu" else None
            self._set_parts(activation_bias=shifts)
        self._activation = f

    @property
    def activation_bias(self) -> Array | None:
        """modReLU's b, one trained real per unit or channel; None under any other activation."""
        shifts = self._parts.get("activation_bias")
        return None if shifts is None else shifts[:, 0]

    @activation_bias.setter
    def activation_bias(self, value: Numbers) -> None:
        if self._activation.name != "modrelu":
            raise ValueError(f"only modrelu has an activation_bias, not {self._activation.name}")
        self._set_parts(activation_bias=self._shifts(value))

    def _shifts(self, value: Numbers) -> Array:
        weight = self._part("weight")
        shifts = per_unit(gate.read_reals(value, "activation_bias")[..., None], len(weight))
        with np.errstate(over="ignore"):  # what overflows is refused as not finite
            shifts = np.array(shifts, weight.dtype, order="C")
        require_finite("activation_bias", shifts)
        return shifts

    def _lower_activation(self, builder: Builder, x: Value) -> Value:
        shifts = builder.parameters().get("activation_bias")
        return lower_activation(builder, x, self._activation, shifts)

    def draw(self, drawing: Drawing, probe: Probe) -> None:
        raise NotImplementedError

    def in_callers_units(
        self, trained: Parameters, units: LayerUnits, algebra: Algebra
    ) -> Parameters:
        """From the parameters that `settle` gave, as `fit` has changed them."""
        raise NotImplementedError

    def keep(self, trained: Parameters | None, units: LayerUnits, algebra: Algebra) -> None:
        """A fit has ended. A frozen layer gets None."""
        if trained is not None:
            folded, self._algebra = self.in_callers_units(trained, units, algebra), algebra
            self._parts = {name: folded[name] for name in self._parts}
            self._constants = {name: folded.get(name, old) for name, old in self._constants.items()}
            inputs, outputs = units.inputs or self.units.inputs, units.outputs or self.units.outputs
            self.units = LayerUnits(inputs, outputs)
        self.is_drawn = False  # the other layers have now been fitted to a frozen one, too

    def record(self, writer: Writer) -> Record:
        return {
            "algebra": writer.algebra(self.algebra),
            "activation": self._activation.description(),
            "activation_bias": writer.array("activation_bias", self.activation_bias),
            "trainable": bool(self.trainable),
            "drawn": self.is_drawn,
            "input_units": writer.units(self.units.inputs),
            "output_units": writer.units(self.units.outputs),
        }

    def _restore(self, reader: Reader, record: Record, inputs: int) -> None:
        """All of `record` above but the algebra, once the weights are in place."""
        self.activation, self.trainable = reader.activation(record), flag(record, "trainable")
        if record["activation_bias"] is not None:
            self.activation_bias = reader.array(record["activation_bias"])
        self.is_drawn = flag(record, "drawn")
        self.units = LayerUnits(
            reader.units(record["input_units"], inputs, self._algebra.dim),
            reader.units(record["output_units"], len(self._part("weight")), self._algebra.dim),
        )
