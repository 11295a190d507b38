"""PyTorch modules and functions on the kernels, for CPU tensors.

Real and complex tensors are native. Other algebras carry their components on the last axis.
"""

import json
import math
import operator
from collections.abc import Callable
from typing import Any, Self

from hyperkernels._checks import needing_extra, whole_number
from hyperkernels.activations.activation import Activation as Function
from hyperkernels.activations.activation import ActivationLike
from hyperkernels.activations.activation import activation as find_activation
from hyperkernels.algebras.algebra import Algebra
from hyperkernels.algebras.algebra import algebra as find_algebra

with needing_extra("torch"):
    import torch
    from torch import Tensor

    from hyperkernels import _torch_kernels, _torch_ops

__all__ = ["Activation", "Linear", "activation", "linear"]


@torch.compiler.assume_constant_result  # type: ignore[untyped-decorator]
def _describe_algebra(algebra: str | Algebra) -> tuple[str, int]:
    found = find_algebra(algebra)
    return _torch_kernels.algebra_text(found), found.dim


@torch.compiler.assume_constant_result  # type: ignore[untyped-decorator]
def _describe_function(name: ActivationLike, algebra: str | Algebra, **parameters: Any) -> str:
    f = find_activation(name, **parameters)
    f.lift(find_algebra(algebra))
    return json.dumps(f.description())


def _require_cpu(tensor: Tensor) -> None:
    if tensor.device.type != "cpu":
        raise ValueError(
            f"hyperkernels runs on the CPU, got a tensor on {tensor.device}: use .cpu()"
        )


def _parts(tensor: Tensor, algebra: str, dim: int) -> Tensor:
    _require_cpu(tensor)
    if tensor.is_complex() and algebra != "complex":
        raise ValueError(f"cannot mix a complex tensor with the {algebra:.40} algebra")
    if algebra == "complex":
        dtype = torch.promote_types(tensor.dtype, torch.complex64)
        return torch.view_as_real(tensor.to(dtype).resolve_conj())
    tensor = tensor.to(torch.promote_types(tensor.dtype, torch.float32))
    if algebra == "real":
        return tensor.unsqueeze(-1)
    if tensor.ndim == 0 or tensor.shape[-1] != dim:
        raise ValueError(
            f"the last axis must hold {dim} components, got shape {tuple(tensor.shape)}"
        )
    return tensor


def _numbers(parts: Tensor, algebra: str) -> Tensor:
    if algebra == "complex":
        return torch.view_as_complex(parts)
    return parts.squeeze(-1) if algebra == "real" else parts


def _check_bias(b: Tensor, shape: torch.Size) -> None:
    _require_cpu(b)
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
    parts = _parts(z, algebra, dim)
    if b is not None:
        _check_bias(b, parts.shape[:-1])
        b = b.to(parts.dtype)
    return _numbers(_torch_ops.activation(parts, b, function, algebra), algebra)


def _multiply(x: Tensor, weight: Tensor, bias: Tensor | None, algebra: str, dim: int) -> Tensor:
    x, weight = _parts(x, algebra, dim), _parts(weight, algebra, dim)
    if weight.ndim != 3 or x.ndim < 2 or x.shape[-2] != weight.shape[1]:
        raise ValueError(
            "linear needs x of shape (..., inputs) and weight of shape (outputs, inputs), "
            f"got {tuple(x.shape[:-1])} and {tuple(weight.shape[:-1])}"
        )
    dtype = torch.promote_types(x.dtype, weight.dtype)
    bias = None if bias is None else _parts(bias, algebra, dim).to(dtype)
    return _numbers(_torch_ops.linear(x.to(dtype), weight.to(dtype), bias, algebra), algebra)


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
    return _activate(z, b, function, *_describe_algebra(algebra))


def linear(
    x: Tensor, weight: Tensor, bias: Tensor | None = None, algebra: str | Algebra = "complex"
) -> Tensor:
    """sum_k weight[o, k] * x[..., k] + bias[o], with the weight on the left."""
    return _multiply(x, weight, bias, *_describe_algebra(algebra))


class Activation(torch.nn.Module):
    """An activation, by name or from `hk.activation` or `hk.partitioned`.

    To train modReLU's bias, pass `b=torch.nn.Parameter(...)`, of any shape that broadcasts:
    (units,) after a `Linear`, or (channels, 1, 1) for images.
    """

    b: Tensor | None

    def __init__(
        self, name: ActivationLike, algebra: str | Algebra = "complex", **parameters: Any
    ) -> None:
        super().__init__()
        b = _split_bias(name, parameters)
        if isinstance(b, torch.nn.Parameter):
            self.b = b
        else:
            self.register_buffer("b", b)
        self.algebra = find_algebra(algebra)
        self.function = find_activation(name, **_constants(parameters))

    @property
    def function(self) -> Function:
        """The `hk.activation` that it applies. Set it to change a parameter."""
        return _torch_kernels.activation_of(self._described[0])

    @function.setter
    def function(self, function: ActivationLike) -> None:
        found = find_activation(function)
        if self.b is not None and found.name != "modrelu":
            raise ValueError(f"this module holds modReLU's b, so it cannot become {found.name}")
        self._described = _describe_function(found, self.algebra), *_describe_algebra(self.algebra)

    def _apply(self, fn: Callable[[Tensor], Tensor], recurse: bool = True) -> Self:
        def keeping_real(b: Tensor) -> Tensor:
            """`model.to(torch.complex128)` asks for more precision, not for a complex b."""
            converted = fn(b)
            return converted.real.clone() if converted.is_complex() else converted

        return super()._apply(keeping_real, recurse)  # type: ignore[no-untyped-call, no-any-return]

    def forward(self, z: Tensor) -> Tensor:
        return _activate(z, self.b, *self._described)

    def extra_repr(self) -> str:
        return f"{self.function!r}, {self.algebra.name}"


class Linear(torch.nn.Module):
    """A dense layer in any algebra, with starting weights that keep the signal's size."""

    def __init__(
        self,
        inputs: int,
        outputs: int,
        algebra: str | Algebra = "complex",
        bias: bool = True,
        dtype: torch.dtype | None = None,
    ) -> None:
        super().__init__()
        self.algebra, self._described = find_algebra(algebra), _describe_algebra(algebra)
        self.inputs, self.outputs = (
            whole_number("inputs", inputs, 1),
            whole_number("outputs", outputs, 1),
        )
        dim, real = self.algebra.dim, (dtype or torch.get_default_dtype()).to_real()
        scale = (self.inputs * self.algebra.spread) ** -0.5
        weight = scale * torch.randn(self.outputs, self.inputs, dim, dtype=real)
        offsets = torch.zeros(self.outputs, dim, dtype=real)
        self.weight = torch.nn.Parameter(_numbers(weight, self.algebra.name))
        self.bias = torch.nn.Parameter(_numbers(offsets, self.algebra.name)) if bias else None

    def _apply(self, fn: Callable[[Tensor], Tensor], recurse: bool = True) -> Self:
        def keeping_kind(tensor: Tensor) -> Tensor:
            converted = fn(tensor)
            if tensor.is_complex() and not converted.is_complex():
                raise TypeError(
                    f"converting a complex Linear to {converted.dtype} would drop its imaginary "
                    "parts: use torch.complex64 or torch.complex128"
                )
            return converted

        return super()._apply(keeping_kind, recurse)  # type: ignore[no-untyped-call, no-any-return]

    def forward(self, x: Tensor) -> Tensor:
        return _multiply(x, self.weight, self.bias, *self._described)

    def extra_repr(self) -> str:
        return f"{self.inputs}, {self.outputs}, {self.algebra.name}, bias={self.bias is not None}"
