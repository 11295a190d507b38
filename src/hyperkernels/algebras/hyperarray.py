"""HyperArray: NumPy's array interface over numbers with several components."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any, NoReturn

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple
from numpy.lib.mixins import NDArrayOperatorsMixin
from numpy.typing import DTypeLike

from hyperkernels._checks import Array, DType, float_type
from hyperkernels.algebras import functions, gate, numpy_api, products
from hyperkernels.algebras.algebra import COMPLEX, REAL, Algebra
from hyperkernels.algebras.algebra import algebra as find_algebra

if TYPE_CHECKING:
    from hyperkernels.algebras.gate import Numbers

Axes = int | tuple[int, ...] | None


class HyperArray(NDArrayOperatorsMixin):
    """An array of hypercomplex numbers: a view of a real array with the components last.

    Make one with `hk.array` or `hk.hyperbolic`. Arithmetic, indexing and the usual NumPy
    functions treat each number as one element, and `shape` leaves the components out.

    Attributes:
        algebra: The numbers' algebra.
        parts: The real (..., dim) array that this is a view of.
    """

    __slots__ = ("algebra", "parts")
    algebra: Algebra
    parts: Array

    def __init__(self, parts: "Numbers", algebra: str | Algebra) -> None:
        self.algebra = find_algebra(algebra)
        if self.algebra in (REAL, COMPLEX):
            raise TypeError(f"{self.algebra.name} numbers are plain NumPy arrays: use hk.array")
        self.parts = gate.checked_parts(gate.read_reals(parts, "parts"), self.algebra)

    @classmethod
    def of_parts(cls, algebra: Algebra, parts: Array) -> "HyperArray":
        """For parts that are known to be clean."""
        made = cls.__new__(cls)
        made.algebra, made.parts = algebra, parts
        return made

    def _like(self, parts: Array) -> "HyperArray":
        return self.of_parts(self.algebra, parts)

    def _axes(self, axis: Axes) -> tuple[int, ...]:
        return normalize_axis_tuple(range(self.ndim) if axis is None else axis, self.ndim)

    @property
    def shape(self) -> tuple[int, ...]:
        return self.parts.shape[:-1]

    @property
    def ndim(self) -> int:
        return self.parts.ndim - 1

    @property
    def size(self) -> int:
        return self.parts.size // self.algebra.dim

    @property
    def dtype(self) -> DType:
        """The type of one component."""
        return self.parts.dtype

    @property
    def real(self) -> Array:
        """The first component, as a view."""
        return self.parts[..., 0]

    @property
    def T(self) -> "HyperArray":
        return self.transpose()

    @property
    def mT(self) -> "HyperArray":
        return self.swapaxes(-1, -2)

    def __mul__(self, other: "Numbers") -> "Numbers":  # NumPy's dispatch would cost more than it
        return products.multiply(self, other)

    def __matmul__(self, other: "Numbers") -> "Numbers":
        return products.matmul(self, other)

    def __len__(self) -> int:
        return len(self.real)

    def __iter__(self) -> Iterator["HyperArray"]:
        return (self[index] for index in range(len(self)))

    def __bool__(self) -> bool:
        return bool(self.parts.any(axis=-1))

    def _index(self, key: Any) -> tuple[Any, ...]:
        key = key if isinstance(key, tuple) else (key,)
        return (*key, slice(None)) if any(k is ... for k in key) else (*key, ..., slice(None))

    def __getitem__(self, key: Any) -> "HyperArray":
        try:
            found = self.parts[self._index(key)]
        except IndexError:
            self.real[key]  # raises the same error, in terms of this array's own shape
            raise
        # A single number is a copy, as NumPy's scalars are, so that a[i], a[j] = a[j], a[i] works.
        is_scalar = found.ndim == 1 and not isinstance(self.real[key], np.ndarray)
        return self._like(found.copy() if is_scalar else found)

    def __setitem__(self, key: Any, value: "Numbers") -> None:
        parts = gate.read_as(value, self.algebra, "the assigned value")
        self.parts[self._index(key)] = gate.embedded(parts, self.algebra)

    def reshape(self, *shape: Any, order: Any = "C") -> "HyperArray":
        wanted = np.broadcast_to(False, self.shape).reshape(*shape).shape
        return self._like(self.parts.reshape((*wanted, self.algebra.dim), order=order))

    def ravel(self, order: Any = "C") -> "HyperArray":
        return self.reshape(self.size, order=order)

    def flatten(self) -> "HyperArray":
        return self.copy().ravel()

    def transpose(self, *axes: Any) -> "HyperArray":
        given = axes[0] if len(axes) == 1 else axes or None
        order = self._axes(None)[::-1] if given is None else self._axes(given)
        return self._like(self.parts.transpose(*order, self.ndim))

    def swapaxes(self, axis1: int, axis2: int) -> "HyperArray":
        return self._like(self.parts.swapaxes(self._axes(axis1)[0], self._axes(axis2)[0]))

    def squeeze(self, axis: Axes = None) -> "HyperArray":
        return self.reshape(self.real.squeeze(axis).shape)

    def copy(self) -> "HyperArray":
        return self._like(self.parts.copy())

    def astype(self, dtype: DTypeLike) -> "HyperArray":
        """A copy with float32 or float64 components."""
        return self._like(self.parts.astype(float_type(dtype)))

    def sum(self, axis: Axes = None, *, keepdims: bool = False) -> "HyperArray":
        return self._reduce(np.sum, axis, keepdims)

    def mean(self, axis: Axes = None, *, keepdims: bool = False) -> "HyperArray":
        return self._reduce(np.mean, axis, keepdims)

    def _reduce(self, reduction: Any, axis: Axes, keepdims: bool) -> "HyperArray":
        # Component by component, NumPy sums pairwise, as it does for its own complex numbers.
        axes = self._axes(axis)
        planes = np.moveaxis(self.parts, -1, 0)
        return self._like(np.stack([reduction(p, axes, keepdims=keepdims) for p in planes], -1))

    def conjugate(self) -> "Numbers":
        return functions.conjugate(self)

    conj = conjugate

    def inverse(self) -> "Numbers":
        return functions.inverse(self)

    def norm(self) -> Any:
        """The Euclidean length of each number, as `abs` gives."""
        return functions.norm(self)

    def exp(self) -> "Numbers":
        return functions.exp(self)

    def __array__(self, dtype: Any = None, copy: Any = None) -> NoReturn:
        raise TypeError(
            f"a NumPy array cannot hold {self.algebra.name} numbers: "
            "hk.parts(z) gives all their components, and z.real the first"
        )

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **options: Any) -> Any:
        return numpy_api.call_ufunc(ufunc, method, inputs, options)

    def __array_function__(self, function: Any, types: Any, args: Any, kwargs: Any) -> Any:
        return numpy_api.call_function(function, args, kwargs)

    def __copy__(self) -> "HyperArray":
        return self.copy()

    def __reduce__(self) -> tuple[Any, ...]:
        return HyperArray, (self.parts, self.algebra)

    def __repr__(self) -> str:
        numbers = np.array2string(self.parts, separator=", ", prefix="HyperArray(")
        return f"HyperArray({numbers}, {self.algebra.name!r}, shape={self.shape}, {self.dtype})"
