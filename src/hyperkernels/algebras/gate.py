"""The one gate that every input passes, and the way back out.

Inside the library a number is an algebra and its "parts": an aligned, native float32 or float64
array, with any strides, whose last axis holds the components. What every call needs is compiled,
in calls.pyx.
"""

import numpy as np

from hyperkernels._checks import Array, DType, allocate
from hyperkernels._kernels import FLOAT32, FLOAT64
from hyperkernels.algebras.algebra import REAL, Algebra
from hyperkernels.algebras.algebra import MixedAlgebrasError as MixedAlgebrasError
from hyperkernels.algebras.algebra import algebra as find_algebra
from hyperkernels.algebras.calls import Call as Call
from hyperkernels.algebras.calls import allocate_like as allocate_like
from hyperkernels.algebras.calls import apply as apply
from hyperkernels.algebras.calls import common_algebra as common_algebra
from hyperkernels.algebras.calls import embedded as embedded
from hyperkernels.algebras.calls import pair as pair
from hyperkernels.algebras.calls import read as read
from hyperkernels.algebras.calls import wrap as wrap
from hyperkernels.algebras.hyperarray import HyperArray
from hyperkernels.algebras.hyperarray import Numbers as Numbers
from hyperkernels.algebras.hyperarray import checked_parts as checked_parts
from hyperkernels.algebras.plain import unmasked as unmasked


def read_together(*values: Numbers) -> tuple[Algebra, list[Array]]:
    call = Call(*values)
    return call.algebra, call.parts


def read_as(value: Numbers, algebra: Algebra, name: str) -> Array:
    """The parts of numbers that must be of this algebra, or real (then with one component)."""
    own, parts = read(value, name)
    if own is not algebra and own != algebra:
        if algebra is REAL:
            raise MixedAlgebrasError(
                f"{name} must be real, got {own.name} numbers: use a {own.name} model, "
                "or pass their components (hk.parts) as real numbers"
            )
        if own is not REAL:
            raise MixedAlgebrasError(f"{name} must be {algebra.name} or real, got {own.name}")
        algebra.require_unit("real numbers")
    return parts


def read_reals(value: Numbers, name: str) -> Array:
    algebra, parts = read(value, name)
    if algebra is not REAL:
        raise MixedAlgebrasError(f"{name} must be real, got {algebra.name} numbers")
    return parts[..., 0]


def precision(*arrays: Array) -> DType:
    for parts in arrays:
        if parts.itemsize == 8:
            return FLOAT64
    return FLOAT32


def storage(numbers: Array | HyperArray) -> Array:
    return numbers._parts if isinstance(numbers, HyperArray) else numbers


def checked_out(out: Numbers, algebra: Algebra, shape: tuple[int, ...]) -> Array:
    """The parts of an `out=` argument. For a NumPy array that is not clean, they are a copy."""
    if not isinstance(out, np.ndarray | HyperArray) or out.dtype.kind not in "fc":
        came = getattr(out, "dtype", type(out).__name__)
        raise TypeError(f"out must be a floating-point {algebra.name} array, got {came}")
    own, parts = read(out, "out")
    if own != algebra:
        raise MixedAlgebrasError(f"out must be {algebra.name}, got {own.name}")
    if parts.shape[:-1] != shape:
        raise ValueError(f"out must have shape {shape}, got {parts.shape[:-1]}")
    if not storage(out).flags.writeable:
        raise ValueError("out must be writeable, got a read-only array")
    return parts


class Destination:
    """Where a kernel writes: a checked `out=`, or a temporary if that would not be safe."""

    def __init__(
        self,
        out: Numbers,
        algebra: Algebra,
        shape: tuple[int, ...],
        dtype: DType,
        inputs: list[Array],
        elementwise: bool,
    ) -> None:
        self.out, self.algebra = out, algebra
        parts = checked_out(out, algebra, shape)
        self.is_direct = (
            parts.dtype == dtype
            and np.may_share_memory(parts, storage(out))
            and not any(_clash(parts, given, elementwise) for given in inputs)
        )
        self.parts = parts if self.is_direct else allocate(parts.shape, dtype)

    def result(self) -> Numbers:
        if not self.is_direct:
            self.out[...] = wrap(self.algebra, self.parts)
        return self.out


def _clash(out: Array, given: Array, elementwise: bool) -> bool:
    if not np.may_share_memory(out, given):
        return False
    return not (elementwise and out.__array_interface__ == given.__array_interface__)


def array(parts: Numbers, algebra: str | Algebra) -> Numbers:
    """Numbers from a real (..., dim) array of their components, without a copy where possible.

    Real and complex numbers come back as NumPy arrays, and all others as a `HyperArray`.
    """
    algebra = find_algebra(algebra)
    own, found = read(parts, "parts")
    if own is not REAL and own == algebra:
        return wrap(algebra, found)
    return wrap(algebra, checked_parts(read_reals(parts, "parts"), algebra))


def parts(z: Numbers) -> Array:
    """The real (..., dim) array of components of any numbers: a view where possible."""
    return z.parts if isinstance(z, HyperArray) else read(z)[1]
