"""Convolutions of signals and images."""

import math
from typing import Any, ClassVar

import torch
from torch import Tensor

from hyperkernels._checks import one_of, whole_number
from hyperkernels.algebras.algebra import Algebra
from hyperkernels.networks.layers.sizes import Sizes, read_sizes
from hyperkernels.torch import operators
from hyperkernels.torch.tensors import InAlgebra, parts_of, require_cpu

_PADDING_MODES = ("zeros", "reflect", "replicate", "circular")


class Convolution(InAlgebra):
    axes: ClassVar[int]  # of positions
    fill: Tensor | None

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: Sizes,
        stride: Sizes = 1,
        padding: str | Sizes = 0,
        dilation: Sizes = 1,
        groups: int = 1,
        bias: bool = True,
        padding_mode: str = "zeros",
        device: Any = None,
        dtype: torch.dtype | None = None,
        algebra: str | Algebra = "complex",
    ) -> None:
        super().__init__(algebra)
        self.in_channels = whole_number("in_channels", in_channels, 1)
        self.out_channels = whole_number("out_channels", out_channels, 1)
        self.groups = whole_number("groups", groups, 1)
        if self.in_channels % self.groups or self.out_channels % self.groups:
            raise ValueError(
                f"{groups} groups must divide {in_channels} and {out_channels} channels"
            )
        self.kernel_size = self._per_axis("kernel_size", kernel_size)
        self.stride = self._per_axis("stride", stride)
        self.dilation = self._per_axis("dilation", dilation)
        self.padding_mode = one_of("padding_mode", padding_mode, _PADDING_MODES)
        self.padding = padding if isinstance(padding, str) else read_sizes("padding", padding, 0)
        shape = (self.out_channels, self.in_channels // self.groups, *self.kernel_size)
        self.weight = self.drawn(shape, math.prod(shape[1:]), dtype, device)
        self.bias = self.zeros(shape[:1], dtype, device) if bias else None
        self.register_buffer("fill", None)
        self._describe()

    def _per_axis(self, name: str, given: Sizes) -> tuple[int, ...]:
        sizes = read_sizes(name, given)
        if isinstance(sizes, tuple) and len(sizes) != self.axes:
            raise ValueError(f"{name} must be one number or {self.axes}, got {given!r}")
        return sizes if isinstance(sizes, tuple) else (sizes,) * self.axes

    def __setattr__(self, name: str, value: Any) -> None:
        super().__setattr__(name, value)
        if name in ("stride", "padding", "dilation", "padding_mode") and "_layer" in vars(self):
            self._describe()

    def _describe(self) -> None:
        self._layer = self.described(
            kind="conv",
            shape=(self.out_channels, self.in_channels // self.groups, *self.kernel_size),
            stride=self.stride,
            padding=self.padding if self.padding_mode == "zeros" else "valid",
            dilation=self.dilation,
            groups=self.groups,
        )
        if self.padding_mode != "zeros" and self.padding == "causal":
            raise ValueError(
                "causal padding takes zeros: give the numbers before and after instead"
            )

    def _padded(self, parts: Tensor) -> Tensor:
        """By another mode than zeros, which PyTorch has for the last axes only."""
        amounts: list[int] = []
        for axis in reversed(range(self.axes)):
            if isinstance(self.padding, str):
                total = (
                    (self.kernel_size[axis] - 1) * self.dilation[axis] * (self.padding == "same")
                )
                amounts += [total // 2, total - total // 2]
            elif isinstance(self.padding, int):
                amounts += [self.padding] * 2
            else:
                amounts += [self.padding[axis], self.padding[-1 if self.axes == 1 else axis]]
        components = parts.unbind(-1)
        pad = torch.nn.functional.pad
        return torch.stack([pad(each, amounts, self.padding_mode) for each in components], -1)

    def forward(self, x: Tensor) -> Tensor:
        require_cpu(self.weight)
        parts = parts_of(x, *self._described)
        if parts.ndim < self.axes + 2 or parts.shape[-2 - self.axes] != self.in_channels:
            raise ValueError(
                f"{type(self).__name__} needs numbers of shape (samples, {self.in_channels}"
                f"{', rows, columns' if self.axes == 2 else ', length'}), "
                f"got {tuple(parts.shape[:-1])}"
            )
        if self.padding_mode != "zeros":
            parts = self._padded(parts)
        parts, held = self.together(parts, self.weight, self.bias, self.fill)
        return self.numbers(operators.layer(parts, *held, None, self._layer, self.axes + 1))

    def extra_repr(self) -> str:
        return (
            f"{self.in_channels}, {self.out_channels}, kernel_size={self.kernel_size}, "
            f"stride={self.stride}, padding={self.padding!r}, algebra={self.algebra.name}"
        )


class Conv1d(Convolution):
    """`torch.nn.Conv1d` in any algebra, with starting weights that keep the signal's size.

    `padding` may also be "causal", a pair for before and after, or "same" at any stride. Set the
    buffer `fill` to pad with one number for each input channel.
    """

    axes = 1


class Conv2d(Convolution):
    """`torch.nn.Conv2d` in any algebra. "same" and `fill` are as for `Conv1d`."""

    axes = 2
