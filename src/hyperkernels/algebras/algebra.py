"""An algebra is data: a multiplication table, and a scheme that needs few real products."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from hyperkernels._checks import Array, one_of, require_finite, whole_number
from hyperkernels._kernels import limits
from hyperkernels.algebras.schemes import FAST_SCHEMES, Scheme
from hyperkernels.algebras.tables import NAMED, clifford_table, named_table

MAX_DIM = limits.MAX_DIM


class MixedAlgebrasError(TypeError, ValueError):
    """Numbers of two algebras met, and neither is real."""


@dataclass(frozen=True, init=False, repr=False, eq=False)
class Algebra:
    """The algebra with e_i e_j = sum_k table[i, j, k] e_k, of dimension up to 32.

    Adding reals, conjugates, inverses and `exp` need e_0 to be the number 1. An algebra cannot be
    changed.

    Attributes:
        name: What errors and reprs call it.
        dim: The number of real components.
        table: The multiplication table, read-only.
    """

    name: str
    dim: int
    _key: tuple[str, bytes]
    _hash: int

    def __init__(self, table: ArrayLike, name: str = "custom") -> None:
        if name in NAMED:
            raise ValueError(f"{name!r} is a built-in algebra: use hk.algebra({name!r})")
        given = np.asarray(table)
        if given.ndim != 3 or len(set(given.shape)) > 1 or given.dtype.kind not in "biuf":
            raise ValueError(
                f"a table must be real, of shape (dim, dim, dim), got {given.dtype} {given.shape}"
            )
        whole_number("an algebra's dimension", len(given), 1, MAX_DIM)
        require_finite("a table", given)
        if not given.any():
            raise ValueError("a table must have a product that is not zero, got all zeros")
        self._define(str(name), given)

    def _define(self, name: str, table: Array) -> None:
        key = name, (table.astype(np.float64) + 0.0).tobytes()
        vars(self).update(name=name, dim=len(table), _key=key, _hash=hash(key))

    @property
    def table(self) -> Array:
        # A new view of bytes each time: nobody can reshape it for others, or make it writeable.
        return np.frombuffer(self._key[1]).reshape(self.dim, self.dim, self.dim)

    @classmethod
    def clifford(cls, p: int, q: int, r: int = 0) -> "Algebra":
        """Cl(p, q, r): p generators square to +1, then q to -1, then r to 0.

        The basis runs 1, e1, e2, e12, e3, e13, e23, e123, ...
        """
        p, q, r = (whole_number(name, n, 0) for name, n in zip("pqr", (p, q, r), strict=True))
        if p + q + r > 5:
            raise ValueError(
                f"Cl({p}, {q}, {r}) has dimension 2^{p + q + r}, and the limit is {MAX_DIM}"
            )
        return cls(clifford_table([1] * p + [-1] * q + [0] * r), f"clifford({p}, {q}, {r})")

    @cached_property
    def direct(self) -> Scheme:
        return Scheme.direct(self.table)

    @cached_property
    def scheme(self) -> Scheme:
        """The scheme with the fewest real products."""
        return FAST_SCHEMES[self.name]() if self.name in FAST_SCHEMES else self.direct

    @cached_property
    def real_times(self) -> Scheme:
        return Scheme.direct(np.eye(self.dim)[None])

    @cached_property
    def times_real(self) -> Scheme:
        return Scheme.direct(np.eye(self.dim)[:, None])

    @cached_property
    def has_unit(self) -> bool:
        """Whether e_0 is the number 1."""
        eye = np.eye(self.dim)
        return np.array_equal(self.table[0], eye) and np.array_equal(self.table[:, 0], eye)

    @cached_property
    def signature(self) -> tuple[float, ...] | None:
        """The signs s with z conj(z) = sum_k s_k z_k², for an algebra in which that is real."""
        symmetric = (self.table + self.table.swapaxes(0, 1))[1:, 1:] / 2
        squares = np.diagonal(symmetric[..., 0])
        is_real = not (symmetric[..., 1:].any() or (symmetric[..., 0] - np.diag(squares)).any())
        return (1.0, *(-squares).tolist()) if self.has_unit and is_real else None

    @cached_property
    def spread(self) -> float:
        """The factor by which a weight of independent unit components scales a mean square."""
        return float(np.sum(self.table**2) / self.dim)

    @cached_property
    def product_gain(self) -> float:
        """A bound on |a b| / |a| |b|, which is exact wherever lengths multiply.

        |a b|² is a quadratic form in a ⊗ b. Swapping its two copies of a changes nothing, so their
        mean is the same form, and its largest row sum bounds it.
        """
        form = np.einsum("ijk,lmk->ijlm", self.table, self.table)
        symmetric = (form + form.swapaxes(0, 2)) / 2
        return float(np.sqrt(np.abs(symmetric).sum(axis=(2, 3)).max()))

    def require_unit(self, operation: str) -> None:
        if not self.has_unit:
            raise TypeError(
                f"the {self.name} algebra has no {operation}: its first basis element is not "
                "the unit 1"
            )

    def left_matrices(self, parts: Array) -> Array:
        """For each number, the real (dim, dim) matrix that multiplies by it from the left."""
        return np.asarray(np.einsum("...i,ijk->...kj", parts, self.table.astype(parts.dtype)))

    def __eq__(self, other: object) -> bool:
        return self is other or (isinstance(other, Algebra) and self._key == other._key)

    def __hash__(self) -> int:
        return self._hash

    def __reduce__(self) -> tuple[Any, ...]:
        return (algebra, (self.name,)) if self.name in NAMED else (Algebra, (self.table, self.name))

    def __repr__(self) -> str:
        return f"Algebra({self.name!r}, dim={self.dim})"


def _built_in(name: str) -> Algebra:
    built = Algebra.__new__(Algebra)
    built._define(name, named_table(name))
    return built


_BUILT_IN = {name: _built_in(name) for name in NAMED}
REAL, COMPLEX, HYPERBOLIC = (_BUILT_IN[name] for name in ("real", "complex", "hyperbolic"))


def algebra(name: "str | Algebra") -> Algebra:
    """The algebra of that name; an Algebra is returned as it is.

    The names: real, complex, hyperbolic, dual, quaternion, split_quaternion, bicomplex,
    tessarine, klein, octonion.
    """
    return name if isinstance(name, Algebra) else _BUILT_IN[one_of("algebra", name, _BUILT_IN)]
