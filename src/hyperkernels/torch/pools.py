"""Pooling over windows of positions."""

from typing import Any, ClassVar

from torch import Tensor

from hyperkernels.algebras.algebra import Algebra
from hyperkernels.networks.layers.sizes import Sizes, read_sizes
from hyperkernels.torch import operators
from hyperkernels.torch.tensors import InAlgebra, parts_of


class Pool(InAlgebra):
    kind: ClassVar[str]
    size: Sizes | None = None
    stride: Sizes | None = None

    def __init__(
        self,
        size: Sizes | None = None,
        stride: Sizes | None = None,
        algebra: str | Algebra = "complex",
    ) -> None:
        super().__init__(algebra)
        self.size, self.stride = size, stride

    def __setattr__(self, name: str, value: Any) -> None:
        is_size = name in ("size", "stride")
        if is_size and value is not None:
            value = read_sizes(name, value)
        super().__setattr__(name, value)
        if is_size:
            self._layer = self.described(kind=self.kind, size=self.size, stride=self.stride)

    def forward(self, x: Tensor) -> Tensor:
        parts = parts_of(x, *self._described)
        if parts.ndim not in (4, 5):
            raise ValueError(
                f"{type(self).__name__} needs numbers of shape (samples, channels) and one or two "
                f"axes of positions, got {tuple(parts.shape[:-1])}"
            )
        pooled = operators.layer(parts, None, None, None, None, self._layer, parts.ndim - 2)
        return self.numbers(pooled)

    def extra_repr(self) -> str:
        return f"{self.size}, {self.stride}, {self.algebra.name}"


class AvgPool(Pool):
    """`hk.AvgPool`: the mean of each window, or with no size of all positions."""

    kind = "avg_pool"


class MaxPool(Pool):
    """`hk.MaxPool`: the longest number of each window; of real numbers, the greatest."""

    kind = "max_pool"
