"""Activations, as a function and as a module."""

import json
import math
import operator
from typing import Any

import torch
from torch import Tensor

from hyperkernels.activations.activation import Activation as Function
from hyperkernels.activations.activation import ActivationLike
from hyperkernels.activations.activation import activation as find_activation
from hyperkernels.algebras.algebra import Algebra
from hyperkernels.algebras.algebra import algebra as find_algebra
from hyperkernels.torch import kernels, operators
from hyperkernels.torch.tensors import (
    InAlgebra,
    describe_algebra,
    numbers_of,
    parts_of,
    require_cpu,
)


@torch.compiler.assume_constant_result  # type: ignore[untyped-decorator]
def _describe_function(name: ActivationLike, algebra: str | Algebra, **parameters: Any) -> str:
    f = find_activation(name, **parameters)
    f.lift(find_algebra(algebra))
    return json.dumps(f.description())


def _check_bias(b: Tensor, shape: torch.Size) -> None:
    require_cpu(b)
    if b.is_complex():
        raise ValueError(f"modReLU's b must be real, got {b.dtype}")
    if b.ndim == 1 and len(shape) > 2 and 1 < b.shape[0] == shape[1]:
        units, ones = b.shape[0], (1,) * (len(shape) - 2)
        raise ValueError(
            f"modReLU's b of shape ({units},) is ambiguous on numbers of shape {tuple(shape)}: "
            f"give it the shape {(units, *ones)} for one per channel, "
            f"or {(1, *ones, shape[-1])} for one along the last axis"
        )
    if b.ndim > len(shape) or any(
        size != 1 and size != wanted
        for size, wanted in zip(b.shape[::-1], shape[::-1], strict=False)
    ):
        raise ValueError(
            f"modReLU's b must broadcast to the numbers' shape {tuple(shape)}, got {tuple(b.shape)}"
        )


def _activate(z: Tensor, b: Tensor | None, function: str, algebra: str, dim: int) -> Tensor:
    parts = parts_of(z, algebra, dim)
    if b is not None:
        _check_bias(b, parts.shape[:-1])
        b = b.to(parts.dtype)
    return numbers_of(operators.activation(parts, b, function, algebra), algebra)


def _split_bias(name: ActivationLike, parameters: dict[str, Any]) -> Tensor | None:
    if name in ("modrelu", "modReLU") and isinstance(parameters.get("b"), Tensor):
        return parameters.pop("b")  # type: ignore[no-any-return]
    return None


def _constant(name: str, value: Any) -> Any:
    """A parameter as a number that a compiled graph may keep, until it is given another."""
    if isinstance(value, Tensor):
        raise TypeError(
            f"{name} must be a number, got a tensor: only modReLU's b can be a tensor, or be "
            f"trained. Pass {name}.item() to fix its value"
        )
    if not torch.compiler.is_compiling():
        return value
    if not isinstance(value, int | float):
        raise TypeError(f"under torch.compile, {name} must be a Python number: pass float({name})")
    # The compiler traces a number that changes as a symbol. These calls make it check the value.
    return math.fsum([value]) if isinstance(value, float) else operator.index(value)


def _constants(parameters: dict[str, Any]) -> dict[str, Any]:
    return {name: _constant(name, value) for name, value in parameters.items()}


def activation(
    z: Tensor, name: ActivationLike, algebra: str | Algebra = "complex", **parameters: Any
) -> Tensor:
    """Apply an activation. modReLU's `b` may be a tensor that broadcasts to the numbers' shape."""
    b = _split_bias(name, parameters)
    function = _describe_function(name, algebra, **_constants(parameters))
    return _activate(z, b, function, *describe_algebra(algebra))


class Activation(InAlgebra):
    """An activation, by name or from `hk.activation` or `hk.partitioned`.

    To train modReLU's bias, pass `b=torch.nn.Parameter(...)`, of any shape that broadcasts:
    (units,) after a `Linear`, or (channels, 1, 1) for images.
    """

    b: Tensor | None

    def __init__(
        self, name: ActivationLike, algebra: str | Algebra = "complex", **parameters: Any
    ) -> None:
        super().__init__(algebra)
        b = _split_bias(name, parameters)
        if isinstance(b, torch.nn.Parameter):
            self.b = b
        else:
            self.register_buffer("b", b)
        self.function = find_activation(name, **_constants(parameters))

    @property
    def function(self) -> Function:
        """The `hk.activation` that it applies. Set it to change a parameter."""
        return kernels.activation_of(self._described[0])

    @function.setter
    def function(self, function: ActivationLike) -> None:
        found = find_activation(function)
        if self.b is not None and found.name != "modrelu":
            raise ValueError(f"this module holds modReLU's b, so it cannot become {found.name}")
        self._described = _describe_function(found, self.algebra), *describe_algebra(self.algebra)

    def forward(self, z: Tensor) -> Tensor:
        return _activate(z, self.b, *self._described)

    def extra_repr(self) -> str:
        return f"{self.function!r}, {self.algebra.name}"
