"""HyperArray: NumPy's array interface over numbers with several components.

It holds numbers and moves them about. Arithmetic is built on it, and reaches it as NumPy's
protocols intend: `ufuncs.py` and `numpy_api.py` enter their functions in `HANDLERS`.
"""

import operator
from collections.abc import Callable, Iterator
from typing import Any, NoReturn, TypeAlias

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple
from numpy.lib.mixins import NDArrayOperatorsMixin
from numpy.typing import DTypeLike

from hyperkernels._checks import Array, DType, float_type
from hyperkernels.algebras import frames, plain
from hyperkernels.algebras.algebra import COMPLEX, REAL, Algebra, MixedAlgebrasError
from hyperkernels.algebras.algebra import algebra as find_algebra
from hyperkernels.algebras.calls import Components, wrap, wrap_as

# Anything that NumPy reads as numbers, or a HyperArray; results are ndarrays or HyperArrays.
Numbers: TypeAlias = Any
Axes = int | tuple[int, ...] | None

# By NumPy function or ufunc. Under `np.ufunc` itself is the handler of a ufunc's options.
HANDLERS: dict[Any, Callable[..., Any]] = {}


class HyperArray(Components, NDArrayOperatorsMixin):
    """An array of hypercomplex numbers: a view of a real array with the components last.

    Make one with `hk.array` or `hk.hyperbolic`. Arithmetic, indexing and the usual NumPy
    functions treat each number as one element, and `shape` leaves the components out.

    Attributes:
        algebra: The numbers' algebra.
        parts: The real (..., dim) array that this is a view of.
    """

    __slots__ = ()
    __pandas_priority__ = 5000  # above a DataFrame's, so that `series * z` is left to us

    def __init__(self, parts: Numbers, algebra: str | Algebra) -> None:
        self._set(parts, algebra)

    def _set(self, parts: Numbers, algebra: str | Algebra) -> None:
        found = find_algebra(algebra)
        if found in (REAL, COMPLEX):
            raise TypeError(f"{found.name} numbers are plain NumPy arrays: use hk.array")
        self._algebra, self._parts = found, checked_parts(_real_array(parts), found)

    @property
    def algebra(self) -> Algebra:
        return self._algebra

    @algebra.setter
    def algebra(self, algebra: str | Algebra) -> None:
        self._set(self._parts, algebra)

    @property
    def parts(self) -> Array:
        # The kernels trust the shape and type of ours, and NumPy lets anyone set those in place.
        return self._parts.view()

    @parts.setter
    def parts(self, parts: Numbers) -> None:
        self._set(parts, self._algebra)

    def _like(self, parts: Array) -> "HyperArray":
        like: HyperArray = wrap(self._algebra, parts)
        return like

    def _axes(self, axis: Axes) -> tuple[int, ...]:
        return normalize_axis_tuple(range(self.ndim) if axis is None else axis, self.ndim)

    @property
    def shape(self) -> tuple[int, ...]:
        return self._parts.shape[:-1]

    @property
    def ndim(self) -> int:
        return self._parts.ndim - 1

    @property
    def size(self) -> int:
        return self._parts.size // self._algebra.dim

    @property
    def dtype(self) -> DType:
        """The type of one component."""
        return self._parts.dtype

    @property
    def real(self) -> Array:
        """The first component, as a view."""
        return self._parts[..., 0]

    @property
    def T(self) -> "HyperArray":
        return self.transpose()

    @property
    def mT(self) -> "HyperArray":
        return self.swapaxes(-1, -2)

    def __contains__(self, value: Numbers) -> bool:
        return bool((self == value).any())

    def __len__(self) -> int:
        return len(self.real)

    def __iter__(self) -> Iterator["HyperArray"]:
        return (self[index] for index in range(len(self)))

    def __bool__(self) -> bool:
        return bool(self._parts.any(axis=-1))

    def _index(self, key: Any) -> tuple[Any, ...]:
        key = key if isinstance(key, tuple) else (key,)
        return (*key, slice(None)) if any(k is ... for k in key) else (*key, ..., slice(None))

    def __getitem__(self, key: Any) -> "HyperArray":
        try:
            found = self._parts[self._index(key)]
        except IndexError:
            self.real[key]  # raises the same error, in terms of this array's own shape
            raise
        # A single number is a copy, as NumPy's scalars are, so that a[i], a[j] = a[j], a[i] works.
        is_scalar = found.ndim == 1 and not isinstance(self.real[key], np.ndarray)
        return self._like(found.copy() if is_scalar else found)

    def __setitem__(self, key: Any, value: Numbers) -> None:
        HANDLERS[operator.setitem](self, self._index(key), value)

    def _memory_order(self, order: Any) -> Any:
        """NumPy's `order`, with "A" decided as if each number were one element."""
        order = order.upper() if isinstance(order, str) else order
        if order != "A":
            return order
        is_fortran = self.T._parts.flags.c_contiguous or self._parts.flags.f_contiguous
        return "F" if is_fortran and not self._parts.flags.c_contiguous else "C"

    def reshape(self, *shape: Any, order: Any = "C", **options: Any) -> "HyperArray":
        wanted = (*np.broadcast_to(False, self.shape).reshape(*shape).shape, self._algebra.dim)
        return self._like(self._parts.reshape(wanted, order=self._memory_order(order), **options))

    def ravel(self, order: Any = "C") -> "HyperArray":
        if self._memory_order(order) == "K":
            components = np.moveaxis(self._parts, -1, 0)
            return self._like(np.stack([component.ravel("K") for component in components], -1))
        return self.reshape(self.size, order=order)

    def flatten(self, order: Any = "C") -> "HyperArray":
        flat = self.ravel(order)
        return flat.copy() if np.may_share_memory(flat._parts, self._parts) else flat

    def transpose(self, *axes: Any) -> "HyperArray":
        given = axes[0] if len(axes) == 1 else axes or None
        order = self._axes(None)[::-1] if given is None else self._axes(given)
        return self._like(self._parts.transpose(*order, self.ndim))

    def swapaxes(self, axis1: int, axis2: int) -> "HyperArray":
        return self._like(self._parts.swapaxes(self._axes(axis1)[0], self._axes(axis2)[0]))

    def squeeze(self, axis: Axes = None) -> "HyperArray":
        return self.reshape(self.real.squeeze(axis).shape)

    def copy(self, order: Any = "C") -> "HyperArray":
        order = self._memory_order(order)
        return self.T.copy().T if order == "F" else self._like(self._parts.copy(order))

    def astype(self, dtype: DTypeLike, *, copy: bool = True) -> "HyperArray":
        """With float32 or float64 components."""
        parts = self._parts.astype(float_type(dtype), copy=copy)
        return self if parts is self._parts else self._like(parts)

    def sum(self, *args: Any, **options: Any) -> Numbers:
        """As `numpy.sum`."""
        return HANDLERS[np.sum](self, *args, **options)

    def mean(self, *args: Any, **options: Any) -> Numbers:
        """As `numpy.mean`."""
        return HANDLERS[np.mean](self, *args, **options)

    def conjugate(self) -> Numbers:
        return HANDLERS[np.conjugate](self)

    conj = conjugate

    def inverse(self) -> Numbers:
        return HANDLERS[np.reciprocal](self)

    def norm(self) -> Any:
        """The Euclidean length of each number, as `abs` gives."""
        return HANDLERS[np.absolute](self)

    def exp(self) -> Numbers:
        return HANDLERS[np.exp](self)

    def __array__(self, dtype: Any = None, copy: Any = None) -> NoReturn:
        raise TypeError(
            f"a NumPy array cannot hold {self._algebra.name} numbers: "
            "hk.parts(z) gives all their components, and z.real the first"
        )

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **options: Any) -> Any:
        for operand in inputs + options.get("out", ()):
            if type(operand) not in _USUAL_OPERANDS and _has_own_ufuncs(operand):
                return NotImplemented
        if ufunc not in HANDLERS or method != "__call__":
            raise unsupported(ufunc.__name__ + ("" if method == "__call__" else f".{method}"))
        if options:
            return HANDLERS[np.ufunc](ufunc, inputs, **options)
        return HANDLERS[ufunc](*inputs)

    def __array_function__(self, function: Any, types: Any, args: Any, kwargs: Any) -> Any:
        for kind in types:
            is_plain = kind.__array_function__ is np.ndarray.__array_function__
            if not (is_plain or issubclass(kind, HyperArray)):
                return NotImplemented
        if function not in HANDLERS:
            raise unsupported(function.__name__)
        return HANDLERS[function](*args, **kwargs)

    def __copy__(self) -> "HyperArray":
        return self.copy()

    def __reduce__(self) -> tuple[Any, ...]:
        return HyperArray, (self.parts, self._algebra)

    def __repr__(self) -> str:
        numbers = np.array2string(self._parts, separator=", ", prefix="HyperArray(")
        return f"HyperArray({numbers}, {self._algebra.name!r}, shape={self.shape}, {self.dtype})"


wrap_as(HyperArray, HANDLERS)
_USUAL_OPERANDS = frozenset([HyperArray, np.ndarray, float, int])


def _has_own_ufuncs(operand: Any) -> bool:
    """Whether NEP 13 leaves the call to it. A table could not hold the result, so we read those."""
    default = np.ndarray.__array_ufunc__
    overrides = getattr(type(operand), "__array_ufunc__", default) is not default
    return overrides and not isinstance(operand, HyperArray) and not frames.is_labelled(operand)


def unsupported(name: str) -> TypeError:
    return TypeError(
        f"numpy.{name} is not defined for a HyperArray: hk.parts(z) gives its real components"
    )


def _real_array(value: Numbers) -> Array:
    if plain.holds(value, np.ma.MaskedArray):
        value = [_real_array(item) for item in value]
    found = None if isinstance(value, HyperArray) else plain.parts(value, "parts")
    if found is None or found.shape[-1] == 2:
        came = value.algebra if found is None else COMPLEX
        raise MixedAlgebrasError(f"parts must be real, got {came.name} numbers")
    return found[..., 0]


def checked_parts(parts: Array, algebra: Algebra) -> Array:
    if parts.shape[-1:] != (algebra.dim,):
        raise ValueError(
            f"the last axis of {algebra.name} parts must be {algebra.dim}, got shape {parts.shape}"
        )
    return parts
