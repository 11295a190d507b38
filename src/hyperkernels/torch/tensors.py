"""Between a module's tensors and parts, and what modules with an algebra share."""

import json
from collections.abc import Callable
from typing import Any, Self

import torch
from torch import Tensor

from hyperkernels._nodes import Shape
from hyperkernels.algebras.algebra import Algebra
from hyperkernels.algebras.algebra import algebra as find_algebra
from hyperkernels.torch import kernels, layer_kernels


@torch.compiler.assume_constant_result  # type: ignore[untyped-decorator]
def describe_algebra(algebra: str | Algebra) -> tuple[str, int]:
    found = find_algebra(algebra)
    return kernels.algebra_text(found), found.dim


def require_cpu(tensor: Tensor) -> None:
    if tensor.device.type != "cpu":
        raise ValueError(
            f"hyperkernels runs on the CPU, got a tensor on {tensor.device}: use .cpu()"
        )


def parts_of(tensor: Tensor, algebra: str, dim: int) -> Tensor:
    require_cpu(tensor)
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


def numbers_of(parts: Tensor, algebra: str) -> Tensor:
    if algebra == "complex":
        return torch.view_as_complex(parts)
    return parts.squeeze(-1) if algebra == "real" else parts


class InAlgebra(torch.nn.Module):
    _described: tuple[Any, ...]  # as plain values, which a compiled graph can keep

    def __init__(self, algebra: str | Algebra = "complex") -> None:
        super().__init__()
        self.algebra, self._described = find_algebra(algebra), describe_algebra(algebra)

    def described(self, **settings: Any) -> str:
        """A layer of ours in this algebra, checked, as the operators take it."""
        text = json.dumps({"algebra": self._described[0], **settings})
        layer_kernels.template_of(text)
        return text

    def numbers(self, parts: Tensor) -> Tensor:
        return numbers_of(parts, self._described[0])

    def together(self, parts: Tensor, *held: Tensor | None) -> tuple[Tensor, list[Tensor | None]]:
        """An input's parts and those of the module's numbers, in their common precision."""
        found = [None if each is None else parts_of(each, *self._described) for each in held]
        assert found[0] is not None
        dtype = torch.promote_types(parts.dtype, found[0].dtype)
        return parts.to(dtype), [None if each is None else each.to(dtype) for each in found]

    def zeros(self, shape: Shape, dtype: torch.dtype | None, device: Any = None) -> Any:
        real = (dtype or torch.get_default_dtype()).to_real()
        parts = torch.zeros(*shape, self.algebra.dim, dtype=real, device=device)
        return torch.nn.Parameter(self.numbers(parts))

    def drawn(
        self, shape: Shape, inputs: int, dtype: torch.dtype | None, device: Any = None
    ) -> Any:
        """Weights that keep the signal's size."""
        real = (dtype or torch.get_default_dtype()).to_real()
        parts = torch.randn(*shape, self.algebra.dim, dtype=real, device=device)
        return torch.nn.Parameter(self.numbers((inputs * self.algebra.spread) ** -0.5 * parts))

    def _apply(self, fn: Callable[[Tensor], Tensor], recurse: bool = True) -> Self:
        def keeping_kind(tensor: Tensor) -> Tensor:
            """`model.to(torch.complex128)` asks for more precision: real tensors stay real."""
            converted = fn(tensor)
            if tensor.is_complex() and not converted.is_complex():
                raise TypeError(
                    f"converting a complex {type(self).__name__} to {converted.dtype} would drop "
                    "its imaginary parts: use torch.complex64 or torch.complex128"
                )
            is_real = converted.is_complex() and not tensor.is_complex()
            return converted.real.clone() if is_real else converted

        if recurse:
            for child in self.children():
                child._apply(fn)  # type: ignore[no-untyped-call]
        return super()._apply(keeping_kind, False)  # type: ignore[no-untyped-call, no-any-return]
