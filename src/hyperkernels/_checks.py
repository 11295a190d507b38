"""Checks on plain arguments, with errors that say what came and what was wanted."""

import math
import numbers
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import DTypeLike, NDArray

from hyperkernels._limits import memory_limit

Array: TypeAlias = NDArray[Any]
DType: TypeAlias = np.dtype[Any]

MEMORY = memory_limit()


@contextmanager
def needing_extra(name: str) -> Iterator[None]:
    try:
        yield
    except ImportError as error:
        raise ImportError(
            f"hyperkernels.{name} needs the {name!r} extra: install hyperkernels[{name}], "
            f'with pip install ".[{name}]" in a clone ({error})'
        ) from error


def unknown_name(kind: str, name: object, known: Iterable[str]) -> ValueError:
    import difflib

    names = list(known)
    near = difflib.get_close_matches(str(name).lower(), names, cutoff=0.5)
    hint = f"did you mean {' or '.join(map(repr, near))}? " if near else ""
    return ValueError(f"unknown {kind} {name!r}: {hint}Choose from {', '.join(names)}")


def one_of(kind: str, name: object, known: Iterable[str]) -> str:
    if not isinstance(name, str) or name not in known:
        raise unknown_name(kind, name, known)
    return name


def whole_number(name: str, value: Any, least: int, most: int = 2**62) -> int:
    is_real = isinstance(value, int | numbers.Real)
    if not (is_real and abs(value) < math.inf and value == math.floor(value)):
        raise ValueError(f"{name} must be a whole number (an integer), got {value!r}")
    if not least <= value <= most:
        bound = f"at least {least}" if value < least else f"at most {most}"
        raise ValueError(f"{name} must be {bound}, got {value!r}")
    return int(value)


def real_number(
    name: str, value: Any, *, positive: bool = False, least: float = -math.inf
) -> float:
    number = np.asarray(value)
    if number.ndim or number.dtype.kind not in "biuf" or not np.isfinite(number):
        raise ValueError(f"{name} must be a finite real number, got {value!r}")
    if (positive and number <= 0) or number < least:
        bound = "positive" if positive else f"at least {least:g}"
        raise ValueError(f"{name} must be {bound}, got {value!r}")
    return float(number)


def float_type(dtype: DTypeLike) -> DType:
    """float32 or float64, from either or from its complex type."""
    given = np.dtype(dtype)
    if given.char not in "fdFD":
        raise ValueError(f"dtype must be float32 or float64, got {given}")
    return np.dtype(given.char.lower())


def out_of_memory(what: str, size: float) -> MemoryError:
    return MemoryError(
        f"{what} needs {size / 1e9:,.2f} GB of memory, "
        f"and this machine or container has {MEMORY / 1e9:,.2f} GB"
    )


def require_scratch(size: float) -> None:
    """As `require_memory`, for the bytes that one kernel holds."""
    if size > MEMORY:
        raise out_of_memory("this call's scratch", size)


def require_memory(shape: tuple[int, ...], itemsize: int) -> None:
    """Refuse at once: the system may promise pages that it cannot deliver."""
    size = math.prod(shape) * itemsize
    if size > MEMORY:
        raise out_of_memory(f"an array of shape {shape}", size)


def allocate(shape: tuple[int, ...], dtype: DType) -> Array:
    require_memory(shape, dtype.itemsize)
    return np.empty(shape, dtype)


def require_finite(name: str, values: Array) -> None:
    """Looks at a slab of rows at a time, so that a large view is never copied whole."""
    step = max(1, 2**18 // max(1, math.prod(values.shape[1:])))
    for start in range(0, len(values), step):
        finite = np.isfinite(values[start : start + step])
        if not finite.all():
            where = np.argwhere(~finite)[0]
            where[0] += start
            raise ValueError(
                f"{name} must be finite, got {values[tuple(where)]} at index {where[0]}"
            )
