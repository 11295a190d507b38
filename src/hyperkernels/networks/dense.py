"""A fully connected layer."""

import numpy as np

from hyperkernels._checks import Array, require_finite
from hyperkernels.activations.activation import Activation, ActivationLike
from hyperkernels.activations.activation import activation as find_activation
from hyperkernels.algebras import gate
from hyperkernels.algebras.algebra import Algebra
from hyperkernels.algebras.gate import Numbers
from hyperkernels.networks.linear import per_unit
from hyperkernels.networks.program import Program, Step


class Dense:
    """activation(weight @ x + bias). It keeps its own copy of the weights.

    Args:
        weight: (outputs, inputs), in any algebra.
        bias: (outputs,) or one number; 0 by default.
        activation: A name or an `hk.activation`; the identity by default.
        normalize: Divide each sample's net inputs by √(their mean squared length + 1e-6) before
            the activation.
        trainable: Whether `fit` may change this layer.

    Each argument is also an attribute, which you may set.
    """

    algebra: Algebra
    weight_parts: Array
    bias_parts: Array
    shift_parts: Array | None

    def __init__(
        self,
        weight: Numbers,
        bias: Numbers = None,
        activation: ActivationLike = None,
        *,
        normalize: bool = False,
        trainable: bool = True,
    ) -> None:
        self._set_numbers(weight, 0 if bias is None else bias)
        self._activation = find_activation(None)
        self.activation = find_activation(activation)
        self.normalize = bool(normalize)
        self.trainable = bool(trainable)

    def _set_numbers(self, weight: Numbers, bias: Numbers) -> None:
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
        self.algebra = algebra

    @property
    def weight(self) -> Numbers:
        return gate.wrap(self.algebra, self.weight_parts)

    @weight.setter
    def weight(self, weight: Numbers) -> None:
        self._set_numbers(self._own(weight, "weight"), self.bias)

    @property
    def bias(self) -> Numbers:
        return gate.wrap(self.algebra, self.bias_parts)

    @bias.setter
    def bias(self, bias: Numbers) -> None:
        self._set_numbers(self.weight, self._own(0 if bias is None else bias, "bias"))

    def _own(self, value: Numbers, name: str) -> Numbers:
        parts = gate.embedded(gate.read_as(value, self.algebra, name), self.algebra)
        return gate.wrap(self.algebra, parts.astype(self.weight_parts.dtype))

    @property
    def activation(self) -> Activation:
        return self._activation

    @activation.setter
    def activation(self, activation: ActivationLike) -> None:
        f = find_activation(activation)
        f.lift(self.algebra)
        self._activation, self.shift_parts = f, None
        if f.name == "modrelu":
            self.activation_bias = f.parameters["b"]

    @property
    def activation_bias(self) -> Array | None:
        """modReLU's b, one trained real per unit; None under any other activation."""
        return None if self.shift_parts is None else self.shift_parts[:, 0]

    @activation_bias.setter
    def activation_bias(self, value: Numbers) -> None:
        if self._activation.name != "modrelu":
            raise ValueError(f"only modrelu has an activation_bias, not {self._activation.name}")
        shifts = per_unit(gate.read_reals(value, "activation_bias")[..., None], self.outputs)
        require_finite("activation_bias", shifts)
        self.shift_parts = np.array(shifts, self.weight_parts.dtype, order="C")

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
        return Step(
            algebra.scheme,
            weight,
            bias,
            self._activation,
            algebra,
            self.shift_parts,
            self.normalize,
        )

    def __call__(self, x: Numbers) -> Numbers:
        return Program(self.algebra, self.weight_parts.dtype, [self.step(self.algebra)]).outputs(x)

    def __repr__(self) -> str:
        options = ", normalize=True" * self.normalize + ", trainable=False" * (not self.trainable)
        return (
            f"Dense({self.algebra.name}, {self.inputs} -> {self.outputs}, "
            f"{self._activation.name}{options})"
        )
