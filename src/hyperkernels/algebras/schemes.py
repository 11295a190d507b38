"""Bilinear schemes: a b = W ((U a) ∘ (V b)).

Each real product keeps a on the left and b on the right, so the components may be matrices.
"""

from collections.abc import Callable
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from hyperkernels._checks import Array

if TYPE_CHECKING:
    from hyperkernels._kernels.core import Bilinear, Kernels


class Scheme:
    def __init__(self, left: Array, right: Array, out: Array) -> None:
        self.left, self.right, self.out = left, right, out
        self._compiled: dict[Kernels, Bilinear] = {}

    @classmethod
    def direct(cls, table: Array) -> "Scheme":
        """One product for each pair of components that the table does not send to zero."""
        i, j = np.nonzero(table.any(axis=2))
        return cls(np.eye(table.shape[0])[i], np.eye(table.shape[1])[j], table[i, j].T)

    @property
    def products(self) -> int:
        return len(self.left)

    def table(self) -> Array:
        return np.asarray(np.einsum("pi,pj,kp->ijk", self.left, self.right, self.out))

    @cached_property
    def as_direct(self) -> "Scheme":
        return Scheme.direct(self.table())

    @cached_property
    def opposite(self) -> "Scheme":
        """The scheme that takes (b, a) to a b."""
        return Scheme(self.right, self.left, self.out)

    @cached_property
    def for_right_gradient(self) -> "Scheme":
        """From a and the gradient at a b, the gradient at b."""
        return Scheme(self.left, self.out.T, self.right.T)

    @cached_property
    def for_left_gradient(self) -> "Scheme":
        """From the gradient at a b and b, the gradient at a."""
        return Scheme(self.out.T, self.right, self.left.T)

    def __reduce__(self) -> tuple[Any, ...]:
        return Scheme, (self.left, self.right, self.out)

    def compiled(self, kernels: "Kernels") -> "Bilinear":
        if kernels not in self._compiled:
            left, left_rows, left_scales = _distinct_rows(self.left)
            right, right_rows, right_scales = _distinct_rows(self.right)
            pairs = np.stack([left_rows, right_rows], axis=1)
            scheme = kernels.Bilinear(left, right, pairs, self.out * left_scales * right_scales)
            self._compiled.setdefault(kernels, scheme)
        return self._compiled[kernels]


def _distinct_rows(matrix: Array) -> tuple[Array, Array, Array]:
    """Rows scaled to start with 1, so that repeats merge and a lone component needs no mixing."""
    scales = matrix[np.arange(len(matrix)), (matrix != 0).argmax(axis=1)]
    scaled = [tuple(row) for row in (matrix / scales[:, None]).tolist()]
    # Where no row mixes, row k is component k: the kernels read a direct scheme as its table.
    is_direct = np.count_nonzero(matrix) == len(matrix)
    distinct = map(tuple, np.eye(matrix.shape[1]).tolist()) if is_direct else dict.fromkeys(scaled)
    index = {row: k for k, row in enumerate(distinct)}
    return np.array(list(index)), np.array([index[row] for row in scaled]), scales


def _signs(text: str) -> Array:
    return np.array([["-0+".index(sign) - 1.0 for sign in row] for row in text.split()])


def _hadamard(dim: int) -> Array:
    return np.array([[(-1.0) ** (i & j).bit_count() for j in range(dim)] for i in range(dim)])


def _xor_convolution(dim: int) -> Scheme:
    return Scheme(_hadamard(dim), _hadamard(dim), _hadamard(dim) / dim)


def _corrected_convolution(dim: int, pairs: str) -> Scheme:
    """XOR convolution, less 2 a_i b_j for each listed pair, with the real part negated."""
    base, eye = _xor_convolution(dim), np.eye(dim)
    i, j = np.array([[int(digit) for digit in pair] for pair in pairs.split()]).T
    out = np.hstack([base.out, -2 * eye[:, i ^ j]])
    out[0] *= -1
    return Scheme(np.vstack([base.left, eye[i]]), np.vstack([base.right, eye[j]]), out)


def _gauss() -> Scheme:
    return Scheme(_signs("+0 0+ ++"), _signs("+0 0+ ++"), _signs("+-0 --+"))


def _tessarine() -> Scheme:
    a, b = _xor_convolution(2), _gauss()
    return Scheme(np.kron(a.left, b.left), np.kron(a.right, b.right), np.kron(a.out, b.out))


def _strassen() -> Scheme:
    return Scheme(
        _signs("+00+ 00++ +000 000+ ++00 -0+0 0+0-"),
        _signs("+00+ +000 0+0- -0+0 000+ ++00 00++"),
        _signs("+00+-0+ 00+0+00 0+0+000 +-+00+0"),
    )


def _through(basis: str, scheme: Scheme) -> Scheme:
    """The scheme of an isomorphic algebra, given a map to it with orthogonal rows."""
    to = _signs(basis)
    return Scheme(scheme.left @ to, scheme.right @ to, to.T / (to[0] @ to[0]) @ scheme.out)


FAST_SCHEMES: dict[str, Callable[[], Scheme]] = {
    "complex": _gauss,
    "hyperbolic": lambda: _xor_convolution(2),
    "quaternion": lambda: _corrected_convolution(4, "00 32 13 21"),
    "split_quaternion": lambda: _through("+00+ 0++0 0-+0 +00-", _strassen()),
    "bicomplex": lambda: _through("+000 0+00 000+ 00-0", _tessarine()),
    "tessarine": _tessarine,
    "klein": lambda: _xor_convolution(4),
    "octonion": lambda: _corrected_convolution(
        8, "00 13 15 16 21 26 27 32 35 37 41 42 43 52 54 56 63 64 67 71 74 75"
    ),
}
