"""The modules that PyTorch's own operations are enough for."""

from functools import reduce

import torch
from torch import Tensor

from hyperkernels._checks import real_number
from hyperkernels.algebras.algebra import Algebra
from hyperkernels.torch.tensors import InAlgebra, parts_of


class Dropout(InAlgebra):
    """In training mode, zeroes each whole number with probability `rate`, and scales up the rest.

    It draws from PyTorch's generator.
    """

    def __init__(self, rate: float = 0.5, algebra: str | Algebra = "complex") -> None:
        super().__init__(algebra)
        if real_number("rate", rate, least=0) >= 1:
            raise ValueError(f"rate must be below 1, got {rate!r}")
        self.rate = float(rate)

    def forward(self, x: Tensor) -> Tensor:
        if not (self.training and self.rate):
            return x
        parts = parts_of(x, *self._described)
        kept = torch.rand_like(parts[..., :1]) >= self.rate
        return self.numbers(parts * (kept.to(parts.dtype) / (1 - self.rate)))

    def extra_repr(self) -> str:
        return f"{self.rate}, {self.algebra.name}"


class Normalize(InAlgebra):
    """What `hk.Dense(normalize=True)` does before its activation."""

    def forward(self, x: Tensor) -> Tensor:
        parts = parts_of(x, *self._described)
        # Scaled first, so that no square overflows. The result does not depend on the scale.
        scale = parts.detach().abs().amax((-2, -1), keepdim=True).clamp(min=1)
        parts = parts / scale
        squares = parts.square().sum(-1, keepdim=True).mean(-2, keepdim=True)
        return self.numbers(parts * (squares + 1e-6 / scale / scale).rsqrt())


class Join(InAlgebra):
    def __init__(self, *branches: torch.nn.Module, algebra: str | Algebra = "complex") -> None:
        super().__init__(algebra)
        if not branches:
            raise ValueError(f"{type(self).__name__} needs at least one branch, got none")
        self.branches = torch.nn.ModuleList(branches)

    def join(self, first: Tensor, second: Tensor) -> Tensor:
        raise NotImplementedError

    def forward(self, x: Tensor) -> Tensor:
        results = [parts_of(branch(x), *self._described) for branch in self.branches]
        return self.numbers(reduce(self.join, results))


class Sum(Join):
    """Adds the results of its branches, which are modules."""

    def join(self, first: Tensor, second: Tensor) -> Tensor:
        return first + second


class Product(Join):
    """Multiplies the results of its branches number by number, in order."""

    def __init__(self, *branches: torch.nn.Module, algebra: str | Algebra = "complex") -> None:
        super().__init__(*branches, algebra=algebra)
        self._table = self.algebra.table.tolist()

    def join(self, first: Tensor, second: Tensor) -> Tensor:
        table = torch.tensor(self._table, dtype=first.dtype)
        return torch.einsum("...a,...b,abk->...k", first, second, table)


class Concat(Join):
    """Joins the results of its branches along axis 1."""

    def join(self, first: Tensor, second: Tensor) -> Tensor:
        return torch.cat([first, second], 1)
