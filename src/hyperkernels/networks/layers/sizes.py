"""Sizes that a convolution or a pooling takes: one number, or one for each axis."""

from typing import Any, TypeAlias

import numpy as np

from hyperkernels._checks import whole_number
from hyperkernels._nodes import Shape, Value, Window
from hyperkernels.networks.lowering import Builder

Sizes: TypeAlias = int | tuple[int, ...]

MAX_SIZE = 2**30


def read_sizes(name: str, given: Any, least: int = 1) -> Sizes:
    if not isinstance(given, list | tuple | np.ndarray) or np.ndim(given) == 0:
        return whole_number(name, np.asarray(given).tolist(), least, MAX_SIZE)
    if len(given) not in (1, 2):
        raise ValueError(f"{name} must be one number, or one for each axis, got {given!r:.80}")
    return tuple(whole_number(name, size, least, MAX_SIZE) for size in given)


def per_axis(builder: Builder, name: str, sizes: Sizes, x: Value) -> tuple[int, ...]:
    axes = len(x.shape) - 1
    if isinstance(sizes, tuple) and len(sizes) != axes:
        raise builder.error(
            f"has a {name} of {sizes}, but {builder.maker_of(x)} has shape {x.shape}: "
            "give one size, or one for each axis after the channels"
        )
    return sizes if isinstance(sizes, tuple) else (sizes,) * axes


def require_positions(builder: Builder, x: Value) -> None:
    if len(x.shape) == 1:
        raise builder.error(
            f"needs (channels, length) or (channels, rows, columns), but {builder.maker_of(x)} "
            f"has shape {x.shape}: put it before Flatten and Dense, or give inputs= such a shape"
        )


def positions_after(builder: Builder, x: Value, windows: tuple[Window, ...], remedy: str) -> Shape:
    positions = tuple(w.outputs(size) for w, size in zip(windows, x.shape[1:], strict=True))
    if min(positions) < 1:
        raise builder.error(
            f"has a window of {tuple(w.extent for w in windows)}, but {builder.maker_of(x)} has "
            f"shape {x.shape}: {remedy}, and keep channels first"
        )
    return positions
