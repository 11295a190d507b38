"""A dense product, as a function and as a module."""

import torch
from torch import Tensor

from hyperkernels._checks import whole_number
from hyperkernels.algebras.algebra import Algebra
from hyperkernels.torch import operators
from hyperkernels.torch.tensors import InAlgebra, describe_algebra, numbers_of, parts_of


def _multiply(x: Tensor, weight: Tensor, bias: Tensor | None, algebra: str, dim: int) -> Tensor:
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
