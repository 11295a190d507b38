"""A dense product, as a function and as a module."""

from typing import Any

import torch
from torch import Tensor

from hyperkernels._checks import whole_number
from hyperkernels.algebras import gate
from hyperkernels.algebras.algebra import COMPLEX, REAL, Algebra
from hyperkernels.algebras.gate import Numbers
from hyperkernels.networks.linear import linear as linear_on_arrays
from hyperkernels.networks.linear import linear_gradients
from hyperkernels.torch import kernels, operators
from hyperkernels.torch.tensors import InAlgebra, describe_algebra, numbers_of, parts_of

_REAL_TYPES, _COMPLEX_TYPES = (torch.float32, torch.float64), (torch.complex64, torch.complex128)


class _Eager(torch.autograd.Function):
    """For a call that nothing traces or transforms. At small sizes, operators cost most of it."""

    @staticmethod
    def forward(ctx: Any, x: Tensor, weight: Tensor, bias: Tensor | None, algebra: str) -> Tensor:
        ctx.save_for_backward(x, weight)
        ctx.algebra, found = algebra, kernels.algebra_of(algebra)
        given = [t if t is None else _as_numbers(t, found) for t in (x, weight, bias)]
        return _as_tensor(linear_on_arrays(*given))

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        given, found = (*ctx.saved_tensors, grad), kernels.algebra_of(ctx.algebra)
        if torch.is_grad_enabled() or not _is_plain(grad):
            parts = [parts_of(each, ctx.algebra, found.dim) for each in given]
            both = operators.LinearBackward.apply(*parts, ctx.algebra)
            at_x, at_weight = (numbers_of(each, ctx.algebra) for each in both)
        else:
            arrays = [gate.read(_as_numbers(each, found))[1] for each in given]
            at_x, at_weight = [
                _as_tensor(gate.wrap(found, a)) for a in linear_gradients(found, *arrays)
            ]
        # Autograd sums a gradient over the axes along which its input was broadcast.
        return at_x, at_weight, grad if ctx.needs_input_grad[2] else None, None


def _as_numbers(tensor: Tensor, algebra: Algebra) -> Numbers:
    array = tensor.numpy(force=True)
    return array if algebra is REAL or algebra is COMPLEX else gate.array(array, algebra)


def _as_tensor(numbers: Numbers) -> Tensor:
    return torch.from_numpy(gate.storage(numbers))


def _is_plain(tensor: Tensor) -> bool:
    return (
        not torch.compiler.is_compiling()
        and type(tensor) in (Tensor, torch.nn.Parameter)
        and not torch._C._are_functorch_transforms_active()
        and not torch._C._len_torch_dispatch_stack()
        and not torch.jit.is_tracing()  # type: ignore[attr-defined, no-untyped-call]
        and torch.autograd.forward_ad._current_level < 0
    )


def _suits_eager(x: Tensor, weight: Tensor, bias: Tensor | None, algebra: str) -> bool:
    """A matrix of samples that needs no conversion. Any other call, or a wrong one, goes on."""
    kinds = _COMPLEX_TYPES if algebra == "complex" else _REAL_TYPES
    axes = 2 if algebra in ("real", "complex") else 3
    return (
        _is_plain(x)
        and all(
            t is None
            or (type(t) in (Tensor, torch.nn.Parameter) and t.is_cpu and t.dtype == x.dtype)
            for t in (x, weight, bias)
        )
        and x.dtype in kinds
        and x.ndim == weight.ndim == axes
        and x.shape[1:] == weight.shape[1:]
        and x.numel() * weight.numel() > 0
    )


def _multiply(x: Tensor, weight: Tensor, bias: Tensor | None, algebra: str, dim: int) -> Tensor:
    if _suits_eager(x, weight, bias, algebra):
        return _Eager.apply(x, weight, bias, algebra)  # type: ignore[no-untyped-call, no-any-return]
    x, weight = parts_of(x, algebra, dim), parts_of(weight, algebra, dim)
    if weight.ndim != 3 or x.ndim < 2 or x.shape[-2] != weight.shape[1]:
        raise ValueError(
            "linear needs x of shape (..., inputs) and weight of shape (outputs, inputs), "
            f"got {tuple(x.shape[:-1])} and {tuple(weight.shape[:-1])}"
        )
    dtype = torch.promote_types(x.dtype, weight.dtype)
    bias = None if bias is None else parts_of(bias, algebra, dim).to(dtype)
    return numbers_of(operators.linear(x.to(dtype), weight.to(dtype), bias, algebra), algebra)


def linear(
    x: Tensor, weight: Tensor, bias: Tensor | None = None, algebra: str | Algebra = "complex"
) -> Tensor:
    """sum_k weight[o, k] * x[..., k] + bias[o], with the weight on the left."""
    return _multiply(x, weight, bias, *describe_algebra(algebra))


class Linear(InAlgebra):
    """A dense layer in any algebra, with starting weights that keep the signal's size."""

    def __init__(
        self,
        inputs: int,
        outputs: int,
        algebra: str | Algebra = "complex",
        bias: bool = True,
        dtype: torch.dtype | None = None,
    ) -> None:
        super().__init__(algebra)
        self.inputs = whole_number("inputs", inputs, 1)
        self.outputs = whole_number("outputs", outputs, 1)
        self.weight = self.drawn((self.outputs, self.inputs), self.inputs, dtype)
        self.bias = self.zeros((self.outputs,), dtype) if bias else None

    def forward(self, x: Tensor) -> Tensor:
        return _multiply(x, self.weight, self.bias, *self._described)

    def extra_repr(self) -> str:
        return f"{self.inputs}, {self.outputs}, {self.algebra.name}, bias={self.bias is not None}"
