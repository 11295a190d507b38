from typing import Any, Literal

import numpy as np

from hyperkernels._checks import Array, DType
from hyperkernels.algebras.algebra import Algebra

class Components:
    _algebra: Algebra
    _parts: Array

def wrap_as(kind: type[Components], ufunc_handlers: dict[Any, Any]) -> None:
    """Names the subclass of Components that results have, and where its operators are."""

def read(value: Any, name: str = ...) -> tuple[Algebra, Array]:
    """The algebra and parts of any input, without a copy where the kernels can read it."""

def common_algebra(first: Algebra, second: Algebra) -> Algebra: ...
def embedded(parts: Array, algebra: Algebra) -> Array:
    """Real parts as numbers of the algebra; its own are returned as they are."""

def wrap(algebra: Algebra, parts: Array) -> Any: ...
def allocate_like(parts: Array, dtype: DType, dim: int = ...) -> Array:
    """With the same order of axes in memory, as NumPy does, but components always adjacent."""

def apply(
    function: Literal["norm", "conjugate", "inverse", "exp"],
    parts: Array,
    signs: tuple[float, ...] = ...,
    dtype: DType | None = ...,
) -> tuple[Array, bool]:
    """The result's parts, and whether any inverse was too hard, and left as NaN."""

class Call:
    """Operands of one algebra, or real. Python's scalars take the others' precision."""

    algebra: Algebra
    dtype: DType
    parts: list[Array]
    def __init__(self, *values: Any) -> None: ...
    def componentwise(self, ufunc: np.ufunc) -> Array:
        """Of the parts of two operands, as numbers of the algebra."""

    def combined(self, ufunc: np.ufunc) -> Any:
        """The same as numbers."""

    def multiply(self, result: Array | None) -> Any:
        """a b, or with three operands a b + c: in these parts, or in new ones."""

    def product_shape(self) -> tuple[int, ...]: ...
    def matmul(self, result: Array | None) -> Any: ...

def pair(a: Any, b: Any) -> Call:
    """`Call(a, b)`, but sooner."""
