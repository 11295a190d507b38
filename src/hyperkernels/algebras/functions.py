"""Sums, quotients, powers and other functions of single numbers, in any algebra."""

from functools import reduce
from typing import Any

import numpy as np

from hyperkernels._checks import Array, whole_number
from hyperkernels.algebras import gate, products
from hyperkernels.algebras.algebra import HYPERBOLIC, Algebra
from hyperkernels.algebras.gate import Numbers


def add(a: Numbers, b: Numbers) -> Numbers:
    return gate.pair(a, b).combined(np.add)


def subtract(a: Numbers, b: Numbers) -> Numbers:
    return gate.pair(a, b).combined(np.subtract)


def equal(a: Numbers, b: Numbers) -> Any:
    return gate.pair(a, b).componentwise(np.equal).all(axis=-1)


def conjugate(z: Numbers) -> Numbers:
    """Every component but the first, negated."""
    algebra, parts = gate.read(z)
    algebra.require_unit("conjugate")
    return gate.wrap(algebra, gate.apply("conjugate", parts)[0])


def _rescaled(parts: Array) -> tuple[Array, Array]:
    """Parts near size 1, whose squares are safe, and the power of two that was taken out."""
    exponent = np.frexp(reduce(np.maximum, np.abs(parts).T).T)[1][..., None]
    return np.ldexp(parts, -exponent), exponent


def norm(z: Numbers) -> Any:
    """The Euclidean length of each number."""
    return gate.apply("norm", gate.read(z)[1])[0][..., 0][()]


def quadratic_form(z: Numbers) -> Any:
    """z times its conjugate, a real number: x² - y² for a hyperbolic x + uy."""
    algebra, parts = gate.read(z)
    form, exponent = _scaled_form(algebra, parts)
    return np.ldexp(form, 2 * exponent).astype(parts.dtype)


def modulus(z: Numbers) -> Any:
    """√|z conj(z)|: the indefinite modulus √|x² - y²| of a hyperbolic number."""
    algebra, parts = gate.read(z)
    form, exponent = _scaled_form(algebra, parts)
    return np.ldexp(np.sqrt(np.abs(form)), exponent).astype(parts.dtype)


def _scaled_form(algebra: Algebra, parts: Array) -> tuple[Array, Array]:
    algebra.require_unit("modulus")
    if algebra.signature is None:
        raise TypeError(f"the {algebra.name} algebra has no modulus: z conj(z) is not real in it")
    parts, exponent = _rescaled(parts * np.not_equal(algebra.signature, 0))
    wide = parts.astype(np.float64)
    if algebra is HYPERBOLIC:  # factored, it keeps its digits near the zero divisors
        form = (wide[..., 0] + wide[..., 1]) * (wide[..., 0] - wide[..., 1])
    else:
        form = (wide * wide * algebra.signature).sum(axis=-1)
    return np.asarray(form), exponent[..., 0]


def _require_associative(algebra: Algebra, operation: str) -> None:
    table = algebra.table
    if not np.allclose(
        np.tensordot(table, table, (2, 0)), np.tensordot(table, table, (2, 1)).transpose(2, 0, 1, 3)
    ):
        raise TypeError(f"the {algebra.name} algebra has no {operation}: it is not associative")


def _singular(matrices: Array) -> Array:
    finite = np.asarray(np.isfinite(matrices).all(axis=(-2, -1)))
    rank = np.linalg.matrix_rank(np.where(finite[..., None, None], matrices, 0))
    return np.asarray(finite & (rank < matrices.shape[-1]))


def is_zero_divisor(z: Numbers) -> Any:
    """Whether a number is not 0 and yet has no inverse: x = ±y for a hyperbolic x + uy."""
    algebra, parts = gate.read(z)
    if algebra.signature is not None:
        singular = _scaled_form(algebra, parts)[0] == 0
    else:
        singular = _singular(algebra.left_matrices(_rescaled(parts.astype(np.float64))[0]))
    return singular & parts.any(axis=-1)


def _inverse_as_fraction(algebra: Algebra, parts: Array) -> tuple[Array, Array, Array]:
    """Numerator, real denominator and exponent e, for numerator / denominator / 2^e."""
    algebra.require_unit("inverse")
    scaled, exponent = _rescaled(parts.astype(np.float64))
    if algebra.signature is not None:
        form, own_exponent = _scaled_form(algebra, parts)
        numerator = gate.apply("conjugate", scaled)[0]
        numerator[..., 0] += ~scaled.any(axis=-1)  # so that 1 / 0 is infinite
        return numerator, form[..., None], 2 * own_exponent[..., None] - exponent
    _require_associative(algebra, "inverse")
    matrices, eye = algebra.left_matrices(scaled), np.eye(algebra.dim)
    singular = _singular(matrices)
    solved = np.linalg.solve(np.where(singular[..., None, None], eye, matrices), eye[0])
    return solved, 1.0 - singular[..., None], exponent


def inverse(z: Numbers) -> Numbers:
    """1 / z. For 0 or a zero divisor it is not finite, with NumPy's warning for division by 0."""
    return divide(1, z)


def divide(a: Numbers, b: Numbers) -> Numbers:
    """a times the inverse of b, in that order."""
    call = gate.pair(a, b)
    algebra, (left, right) = call.algebra, call.parts
    if right.shape[-1] < algebra.dim or algebra.signature is None:
        products.broadcast(left.shape[:-1], right.shape[:-1])
        is_scaling = right.shape[-1] < algebra.dim
        return gate.wrap(
            algebra, left / right if is_scaling else _careful_quotient(algebra, left, right)
        )
    inverses, some_are_hard = gate.apply("inverse", right, algebra.signature, call.dtype)
    call.parts[1] = inverses
    quotient = call.multiply(None)
    if some_are_hard:
        parts = gate.parts(quotient)
        shape = parts.shape[:-1]
        hard = np.broadcast_to(np.isnan(inverses[..., 0]), shape)
        tops, bottoms = (np.broadcast_to(p, (*shape, p.shape[-1]))[hard] for p in (left, right))
        parts[hard] = _careful_quotient(algebra, tops, bottoms)
        return gate.wrap(algebra, parts)
    return quotient


def _careful_quotient(algebra: Algebra, left: Array, right: Array) -> Array:
    """Rescaled and in float64, for divisors of any size and those near a zero divisor."""
    numerator, denominator, exponent = _inverse_as_fraction(algebra, right)
    scaled, own_exponent = _rescaled(left)
    top = gate.parts(products.multiply(_numbers(algebra, scaled), gate.wrap(algebra, numerator)))
    quotient: Array = np.ldexp(top / denominator, own_exponent - exponent)
    return quotient.astype(gate.precision(left, right))


def _numbers(algebra: Algebra, parts: Array) -> Numbers:
    return gate.wrap(algebra, parts) if parts.shape[-1] == algebra.dim else parts[..., 0]


def power(z: Numbers, exponent: Any) -> Numbers:
    count = whole_number("the exponent of a power", exponent, -(2**62))
    algebra, parts = gate.read(z)
    if count == 0:
        return gate.wrap(algebra, gate.embedded(np.ones_like(parts[..., :1]), algebra))
    base = inverse(z) if count < 0 else gate.wrap(algebra, parts.copy())
    result = base
    for bit in f"{abs(count):b}"[1:]:
        result = gate.pair(result, result).multiply(None)
        if bit == "1":
            result = gate.pair(result, base).multiply(None)
    return result


def exp(z: Numbers) -> Numbers:
    """The exponential: the sum of zⁿ / n!."""
    algebra, parts = gate.read(z)
    algebra.require_unit("exp")
    if algebra.signature is None:
        _require_associative(algebra, "exp")
        result = _exp_by_squaring(algebra, parts.astype(np.float64)).astype(parts.dtype)
    else:
        result = gate.apply("exp", parts, algebra.signature)[0]
    return gate.wrap(algebra, result)


def _exp_by_squaring(algebra: Algebra, parts: Array) -> Array:
    """Halve each number until its series is short, then square the sum back."""
    size = np.abs(parts) @ np.abs(algebra.table).sum(axis=2).max(axis=1)
    halvings = np.maximum(np.frexp(size)[1], 0)[..., None]
    small, total = gate.wrap(algebra, np.ldexp(parts, -halvings)), 1.0
    for n in range(18, 0, -1):
        total = products.multiply_add(small / n, total, 1)
    result = gate.parts(total)
    for done in range(halvings.max(initial=0)):
        result = np.where(halvings > done, gate.parts(power(gate.wrap(algebra, result), 2)), result)
    return result
