"""Batch normalisation that whitens the components of each channel."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from hyperkernels._checks import real_number, whole_number
from hyperkernels.algebras.algebra import Algebra
from hyperkernels.torch import operators
from hyperkernels.torch.tensors import InAlgebra, parts_of, require_cpu


class BatchNorm(InAlgebra):
    """`hk.BatchNorm` on numbers of shape (samples, channels, *positions).

    It takes the batch's statistics in training mode, and otherwise the running ones.

    Attributes:
        weight: Real, (channels, dim, dim).
    """

    running_mean: Tensor
    running_covariance: Tensor

    def __init__(
        self,
        channels: int,
        algebra: str | Algebra = "complex",
        *,
        momentum: float = 0.1,
        eps: Any = 1e-5,
        dtype: torch.dtype | None = None,
    ) -> None:
        super().__init__(algebra)
        self.channels = whole_number("channels", channels, 1)
        if real_number("momentum", momentum, least=0) > 1:
            raise ValueError(f"momentum must be at most 1, got {momentum!r}")
        self.momentum, self.eps, dim = float(momentum), eps, self.algebra.dim
        mean = self.zeros((self.channels,), dtype).detach()
        eye = torch.eye(dim, dtype=mean.dtype.to_real()).repeat(self.channels, 1, 1)
        self.weight = torch.nn.Parameter(eye * dim**-0.5)
        self.bias = self.zeros((self.channels,), dtype)
        self.register_buffer("running_mean", mean)
        self.register_buffer("running_covariance", eye)

    @property
    def eps(self) -> Any:
        """One number, or one for each channel."""
        return self._eps

    @eps.setter
    def eps(self, eps: Any) -> None:
        settings = {
            "kind": "batch_norm",
            "channels": self.channels,
            "eps": np.asarray(eps).tolist(),
        }
        self._layers = [self.described(**settings, by_batch=flag) for flag in (False, True)]
        self._eps = settings["eps"]

    def forward(self, x: Tensor) -> Tensor:
        require_cpu(self.weight)
        parts = parts_of(x, *self._described)
        if not 3 <= parts.ndim <= 5 or parts.shape[1] != self.channels:
            raise ValueError(
                f"BatchNorm needs numbers of shape (samples, {self.channels}) and up to two axes "
                f"of positions, got {tuple(parts.shape[:-1])}"
            )
        parts, (bias, mean) = self.together(parts, self.bias, self.running_mean)
        weight, covariance = self.weight.to(parts.dtype), self.running_covariance.to(parts.dtype)
        count, axes = parts[:, 0, ..., 0].numel(), parts.ndim - 2
        by_batch = self.training and count > 0
        layer = self._layers[1] if by_batch else self._layers[0]
        if by_batch:
            if count == 1:
                raise ValueError("in training mode, BatchNorm needs two numbers in each channel")
            mean, covariance = operators.moments(parts.detach(), layer, axes)
            self._move_statistics(self.numbers(mean), covariance * (count / (count - 1)))
        return self.numbers(operators.layer(parts, weight, bias, mean, covariance, layer, axes))

    def _move_statistics(self, mean: Tensor, covariance: Tensor) -> None:
        for running, new in ((self.running_mean, mean), (self.running_covariance, covariance)):
            running.add_(self.momentum * (new.to(running.dtype) - running))

    def extra_repr(self) -> str:
        return f"{self.channels}, {self.algebra.name}, momentum={self.momentum}"
