"""A fully connected layer."""

import zlib

import numpy as np

from hyperkernels._checks import Array, require_finite
from hyperkernels.activations.activation import Activation, ActivationLike
from hyperkernels.activations.activation import activation as find_activation
from hyperkernels.algebras import gate
from hyperkernels.algebras.algebra import Algebra
from hyperkernels.algebras.gate import Numbers
from hyperkernels.networks.linear import per_unit
from hyperkernels.networks.program import Program, Step
from hyperkernels.networks.units import LayerUnits


class Dense:
    """activation(weight @ x + bias). It keeps its own copy of the weights.

    Args:
        weight: (outputs, inputs), in any algebra.
        bias: (outputs,) or one number; 0 by default. False means none, and `.bias` is then None.
        activation: A name or an `hk.activation`; the identity by default.
        normalize: Divide each sample's net inputs by √(their mean squared length + 1e-6) before
            the activation.
        trainable: Whether `fit` may change this layer.

    Each argument is also an attribute, which you may set.
    """

    weight_parts: Array
    bias_parts: Array
    shift_parts: Array | None
    has_bias: bool

    def __init__(
        self,
        weight: Numbers,
        bias: Numbers = None,
        activation: ActivationLike = None,
        *,
        normalize: bool = False,
        trainable: bool = True,
    ) -> None:
        self._set_numbers(weight, bias)
        self.units = LayerUnits()
        self._activation = find_activation(None)
        self.activation = find_activation(activation)
        self.normalize = bool(normalize)
        self.trainable = bool(trainable)

    def _set_numbers(self, weight: Numbers, bias: Numbers) -> None:
        has_bias = bias is not False and bias is not np.False_
        if _is_zero_or_none(bias):
            algebra, weights = gate.read(weight, "weight")
            offsets = np.zeros(algebra.dim, weights.dtype)  # an algebra without a unit has a 0 too
        else:
            algebra, (weights, offsets) = gate.read_together(weight, bias)
        if weights.ndim != 3 or not weights.size:
            raise ValueError(
                f"weight must have shape (outputs, inputs), both above 0, got {weights.shape[:-1]}"
            )
        offsets = per_unit(offsets, len(weights))
        dtype = gate.precision(weights, offsets)
        require_finite("weight", weights)
        require_finite("bias", offsets)
        self.weight_parts, self.bias_parts = (
            np.array(gate.embedded(parts, algebra), dtype, order="C")
            for parts in (weights, offsets)
        )
        self._algebra, self.has_bias, self.is_drawn = algebra, has_bias, False

    @property
    def algebra(self) -> Algebra:
        return self._algebra

    @property
    def is_drawn(self) -> bool:
        """Whether it holds just the starting weights that we drew, and so may take on units."""
        return self._drawn is not None and self._drawn == self._checksum()

    @is_drawn.setter
    def is_drawn(self, is_drawn: bool) -> None:
        self._drawn = self._checksum() if is_drawn else None

    def _checksum(self) -> int:
        """Weights can be edited in place, which no setter sees."""
        return zlib.crc32(self.bias_parts.data, zlib.crc32(self.weight_parts.data))

    @property
    def weight(self) -> Numbers:
        return gate.wrap(self.algebra, self.weight_parts.view())

    @weight.setter
    def weight(self, weight: Numbers) -> None:
        weight, before = self._own(weight, "weight"), self.weight_parts.shape[:2]
        resized = weight.ndim == 2 and len(weight) != before[0]
        bias = self.bias if self.has_bias else False
        shifts = self.activation_bias
        if resized:  # only a value that all the units share can carry over
            bias = bias if bias is False else self._shared(self.bias_parts, "bias", len(weight))
            if shifts is not None:
                self._shared(shifts, "activation_bias", len(weight))
        self._set_numbers(weight, bias)
        if resized and shifts is not None:
            self.activation_bias = shifts[0]
        if weight.shape != before:
            self.units = LayerUnits()

    def _shared(self, values: Array, name: str, outputs: int) -> Numbers:
        if (values != values[0]).any():
            raise ValueError(
                f"a weight with {outputs} outputs does not fit this layer's {name}, which has "
                f"{len(values)}: set that to one number first, or make a new Dense"
            )
        return gate.wrap(self.algebra, self.bias_parts[0])

    @property
    def bias(self) -> Numbers:
        return gate.wrap(self.algebra, self.bias_parts.view()) if self.has_bias else None

    @bias.setter
    def bias(self, bias: Numbers) -> None:
        self._set_numbers(self.weight, bias if _is_zero_or_none(bias) else self._own(bias, "bias"))
        if not self.has_bias:  # centres fold into a bias
            self.units = LayerUnits()

    def _own(self, value: Numbers, name: str) -> Numbers:
        parts = gate.embedded(gate.read_as(value, self.algebra, name), self.algebra)
        with np.errstate(over="ignore"):  # what overflows is refused as not finite
            return gate.wrap(self.algebra, parts.astype(self.weight_parts.dtype))

    @property
    def activation(self) -> Activation:
        """The very function that it applies: a modReLU comes with its trained b."""
        f, b = self._activation, self.activation_bias
        if b is None or (b == b.dtype.type(f.parameters["b"])).all():
            return f
        return find_activation("modrelu", b=b[0] if (b == b[0]).all() else b)

    @activation.setter
    def activation(self, activation: ActivationLike) -> None:
        f = find_activation(activation)
        f.lift(self.algebra)
        self.shift_parts = self._shifts(f.parameters["b"]) if f.name == "modrelu" else None
        self._activation = f if f.unit_biases is None else find_activation("modrelu")

    @property
    def activation_bias(self) -> Array | None:
        """modReLU's b, one trained real per unit; None under any other activation."""
        return None if self.shift_parts is None else self.shift_parts[:, 0]

    @activation_bias.setter
    def activation_bias(self, value: Numbers) -> None:
        if self._activation.name != "modrelu":
            raise ValueError(f"only modrelu has an activation_bias, not {self._activation.name}")
        self.shift_parts = self._shifts(value)

    def _shifts(self, value: Numbers) -> Array:
        shifts = per_unit(gate.read_reals(value, "activation_bias")[..., None], self.outputs)
        with np.errstate(over="ignore"):
            shifts = np.array(shifts, self.weight_parts.dtype, order="C")
        require_finite("activation_bias", shifts)
        return shifts

    @property
    def inputs(self) -> int:
        return int(self.weight_parts.shape[1])

    @property
    def outputs(self) -> int:
        return len(self.weight_parts)

    def real_matrix(self) -> Array:
        """The (outputs × dim, inputs × dim) real weights of the same layer.

        It acts on `hk.parts(x).ravel()`, and the matching bias is `hk.parts(bias).ravel()`.
        """
        blocks = self.algebra.left_matrices(self.weight_parts)
        return blocks.swapaxes(1, 2).reshape(self.outputs * self.algebra.dim, -1)

    def step(self, algebra: Algebra) -> Step:
        """This layer in a network of its own algebra or, if it is real, of any."""
        weight, bias = self.weight_parts, self.bias_parts
        if algebra is not self.algebra:
            weight, bias = gate.embedded(weight, algebra), gate.embedded(bias, algebra)
        # Mixing would cost a thin layer what a fast scheme saves, and blur its small components.
        return Step(
            algebra.direct if min(weight.shape[:2]) <= 2 else algebra.scheme,
            weight,
            bias,
            self._activation,
            algebra,
            self.shift_parts,
            bool(self.normalize),
            has_bias=self.has_bias,
        )

    def __call__(self, x: Numbers) -> Numbers:
        return Program(self.algebra, self.weight_parts.dtype, [self.step(self.algebra)]).outputs(x)

    def __repr__(self) -> str:
        options = ", bias=False" * (not self.has_bias) + ", normalize=True" * bool(self.normalize)
        options += ", trainable=False" * (not self.trainable)
        return (
            f"Dense({self.algebra.name}, {self.inputs} -> {self.outputs}, "
            f"{self._activation.name}{options})"
        )


def _is_zero_or_none(bias: Numbers) -> bool:
    is_zero = type(bias) in (int, float) and bias == 0
    return is_zero or bias is None or isinstance(bias, bool | np.bool_)
