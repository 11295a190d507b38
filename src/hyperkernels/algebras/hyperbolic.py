"""Nitta & Buchholz's toolkit for hyperbolic numbers x + uy, where u² = 1."""

from typing import NamedTuple

import numpy as np

from hyperkernels._checks import Array
from hyperkernels.algebras import functions, gate, products
from hyperkernels.algebras.algebra import HYPERBOLIC, Algebra
from hyperkernels.algebras.algebra import algebra as find_algebra
from hyperkernels.algebras.gate import Numbers
from hyperkernels.algebras.hyperarray import HyperArray


def hyperbolic(real: Numbers, unipotent: Numbers = 0) -> HyperArray:
    """The hyperbolic numbers real + u unipotent, with broadcasting."""
    algebra, (x, y) = gate.read_together(real, unipotent)
    if algebra.name != "real":
        raise gate.MixedAlgebrasError(f"both components must be real, got {algebra.name} numbers")
    products.broadcast(x.shape[:-1], y.shape[:-1])
    return HyperArray(np.concatenate(np.broadcast_arrays(x, y), axis=-1), HYPERBOLIC)


def _components(z: Numbers) -> tuple[Array, Array]:
    parts = gate.embedded(gate.read_as(z, HYPERBOLIC, "z"), HYPERBOLIC)
    return parts[..., 0], parts[..., 1]


class Polar(NamedTuple):
    """z = sector * modulus * exp(u angle), where the sector is one of 1, u, -1 and -u."""

    modulus: Array
    angle: Array
    sector: HyperArray


def polar(z: Numbers) -> Polar:
    """The polar form. On the diagonals x = ±y there is none: the angle is NaN and the sector 0."""
    x, y = _components(z)
    flat, steep = abs(x) > abs(y), abs(y) > abs(x)
    large, small = np.where(flat, x, y), np.where(flat, y, x)
    with np.errstate(divide="ignore", invalid="ignore"):
        # atanh(small / large), with no rounding before the difference that cancels.
        size = np.log1p(2 * (abs(small) / (abs(large) - abs(small)))) / 2
    angle = np.where(flat | steep, size * np.sign(x) * np.sign(y), np.nan)
    sector = hyperbolic(np.sign(x) * flat, np.sign(y) * steep)
    return Polar(functions.modulus(hyperbolic(x, y)), angle, sector)


def from_polar(modulus: Numbers, angle: Numbers, sector: Numbers = 1) -> HyperArray:
    """sector * modulus * exp(u angle): the inverse of `polar`."""
    return rotate(products.multiply(sector, modulus), angle)


def rotate(z: Numbers, angle: Numbers) -> HyperArray:
    """z exp(u angle): the hyperbolic rotation, which keeps x² - y²."""
    x, y = _components(z)
    angle = hyperbolic(angle, x.dtype.type(0)).real
    # Idempotent parts keep their digits under a long rotation; a short one keeps a small y's.
    far = from_idempotent((x + y) * np.exp(angle), (x - y) * np.exp(-angle))
    near = hyperbolic(x, y) * functions.exp(hyperbolic(0, np.clip(angle, -1, 1)))
    return HyperArray(np.where(abs(angle)[..., None] <= 1, near.parts, far.parts), HYPERBOLIC)


def to_idempotent(z: Numbers) -> tuple[Array, Array]:
    """(x + y, x - y): the basis (1 ± u) / 2, in which products act on each part alone."""
    x, y = _components(z)
    return x + y, x - y


def from_idempotent(plus: Numbers, minus: Numbers) -> HyperArray:
    """The inverse of `to_idempotent`."""
    x, y = _components(hyperbolic(plus, minus))
    return hyperbolic(x / 2 + y / 2, x / 2 - y / 2)


def to_matrix(z: Numbers) -> Array:
    """The real matrices that multiply by z from the left: [[x, y], [y, x]] if it is hyperbolic."""
    algebra, parts = gate.read(z)
    return algebra.left_matrices(parts)


def from_matrix(matrix: Numbers, algebra: str | Algebra = "hyperbolic") -> Numbers:
    """The inverse of `to_matrix`. A matrix that is no number's is refused."""
    algebra, given = find_algebra(algebra), gate.read_reals(matrix, "the matrix")
    algebra.require_unit("matrix form")
    if given.shape[-2:] != (algebra.dim, algebra.dim):
        raise ValueError(f"wanted shape (..., {algebra.dim}, {algebra.dim}), got {given.shape}")
    parts = given[..., 0].copy()
    allowed = np.finfo(given.dtype).eps ** 0.5 * abs(given).max(axis=(-2, -1), keepdims=True)
    if (abs(algebra.left_matrices(parts) - given) > allowed).any():
        raise ValueError(f"the matrix is not that of any {algebra.name} number")
    return gate.wrap(algebra, parts)
