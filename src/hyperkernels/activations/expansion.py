"""A formula's steps in one algebra, as the nodes that networks are made of.

A value with one component is real, whatever the algebra. A constant stays an array of its parts for
as long as it can be folded into the step that uses it.
"""

from collections.abc import Mapping, Sequence
from functools import cache
from typing import Any, TypeAlias

import numpy as np

from hyperkernels._checks import Array
from hyperkernels._nodes import Lifted, Node, Products, Value, leading_to
from hyperkernels.activations.tracing import VOCABULARY, Constant, Step
from hyperkernels.algebras.algebra import COMPLEX, REAL, Algebra, MixedAlgebrasError
from hyperkernels.algebras.schemes import Scheme

Operand: TypeAlias = Value | Array

_EXACT_FACTORS = (-1, 0.5, -0.5, 0.25)


def expand(
    steps: Sequence[Step], algebra: Algebra, given: Value, functions: Mapping[str, Any]
) -> list[Node]:
    """`given` is value 0. `functions` has an `Activation` for each of NumPy's, such as exp."""
    expansion = Expansion(algebra, given)
    values: list[Operand] = [given]
    for kind, numbers, detail in steps:
        operands = [values[k] for k in numbers]
        if kind == "constant":
            values.append(expansion.constant(detail))
        elif kind == "activation" or kind in functions:
            values.append(expansion.activated(detail or functions[kind], *operands))
        elif kind == "power":
            values.append(expansion.power(expansion.value(*operands), detail))
        else:
            values.append(getattr(expansion, kind)(*operands))
    result = expansion.widened(expansion.value(values[-1]), algebra.dim)
    if result is given:
        result = expansion.scaled(given, 1)
    return leading_to(expansion.nodes, result.number)


def _dim(x: Operand) -> int:
    return x.dim if isinstance(x, Value) else len(x)


class Expansion:
    """It has a method for each kind of step."""

    def __init__(self, algebra: Algebra, given: Value) -> None:
        self.algebra, self.given = algebra, given
        self.nodes: list[Node] = []

    def _node(self, kind: str, dim: int, *sources: Value, **settings: Any) -> Value:
        result = Value(len(self.nodes) + 1, self.given.shape, dim)
        self.nodes.append(Node(kind, sources, result, settings))
        return result

    def _mixed(self, x: Operand, matrix: Array, offsets: Array | None = None) -> Value:
        offsets = np.zeros(len(matrix)) if offsets is None else offsets
        is_exact = matrix.shape == (1, 1) and not offsets.any() and matrix[0, 0] in _EXACT_FACTORS
        if is_exact and (maker := self._maker(x, "Mixing")):  # then the two round as one
            earlier = (matrix @ maker.settings[name] for name in ("matrix", "offsets"))
            return self._mixed(maker.sources[0], *earlier)
        settings = {"matrix": matrix, "offsets": offsets, "gain": np.linalg.norm(matrix, 2)}
        return self._node("Mixing", len(matrix), self.value(x), **settings)

    def _embedding(self, dim: int, wanted: int) -> Array:
        if dim < wanted:
            self.algebra.require_unit("real numbers")
        return np.eye(wanted, dim)

    def constant(self, constant: Constant) -> Array:
        own = REAL if constant.algebra == REAL.name else self.algebra
        if (constant.algebra, len(constant.parts)) != (own.name, own.dim):
            raise MixedAlgebrasError(
                f"this formula has a {constant.algebra} constant, so it has no meaning for "
                f"{self.algebra.name} numbers"
            )
        return np.array(constant.parts)

    def value(self, x: Operand) -> Value:
        if isinstance(x, Value):
            return x
        return self._mixed(self.given, np.zeros((len(x), self.given.dim)), x)

    def widened(self, x: Value, dim: int) -> Value:
        return x if x.dim == dim else self._mixed(x, self._embedding(x.dim, dim))

    def scaled(self, x: Operand, factor: float) -> Value:
        return self._mixed(x, factor * np.eye(_dim(x)))

    def _maker(self, x: Operand, kind: str) -> Node | None:
        node = self.nodes[x.number - 1] if isinstance(x, Value) and x.number else None
        return node if node is not None and node.kind == kind else None

    def activated(self, f: Any, x: Operand) -> Value:
        algebra = REAL if _dim(x) == 1 else self.algebra
        if not {"all", algebra.name} & set(f.lifts):
            raise ValueError(
                f"this formula takes {f.name} of {algebra.name} numbers, but that is defined only "
                f"for {', '.join(f.lifts)} ones. {VOCABULARY}"
            )
        if f.unit_biases is not None:
            raise ValueError("a formula acts on single numbers, so its modrelu must have one b")
        return self._node("Activation", algebra.dim, self.value(x), function=Lifted(f, algebra))

    def positive(self, x: Operand) -> Operand:
        return x

    def negative(self, x: Operand) -> Operand:
        return self.scaled(x, -1) if isinstance(x, Value) else -x

    def absolute(self, x: Operand) -> Value:
        return self._node("Length", 1, self.value(x))

    def conjugate(self, x: Operand) -> Operand:
        if _dim(x) == 1:
            return x
        self.algebra.require_unit("conjugate")
        return self._mixed(x, np.diag([1.0, *[-1.0] * (_dim(x) - 1)]))

    def real(self, x: Operand) -> Operand:
        return x if _dim(x) == 1 else self._mixed(x, np.eye(1, _dim(x)))

    def imag(self, x: Operand) -> Value:
        if _dim(x) > 1 and self.algebra != COMPLEX:
            raise ValueError(f"{self.algebra.name} numbers have no .imag. {VOCABULARY}")
        return self._mixed(x, np.eye(1, _dim(x), 1))

    def add(self, a: Operand, b: Operand) -> Value:
        dim = max(_dim(a), _dim(b))
        if not isinstance(a, Value):
            a, b = self.value(b), a
        if not isinstance(b, Value):
            return self._mixed(a, self._embedding(a.dim, dim), self._embedding(len(b), dim) @ b)
        # A sum overwrites its first term, and the later one is likelier to have no other reader.
        return self._node("Sum", dim, *sorted(self.widened(x, dim) for x in (a, b))[::-1])

    def subtract(self, a: Operand, b: Operand) -> Value:
        return self.add(a, self.negative(b))

    def multiply(self, a: Operand, b: Operand) -> Value:
        algebra, dims = self.algebra, (_dim(a), _dim(b))
        table, gain = algebra.direct, algebra.product_gain
        if dims != (algebra.dim, algebra.dim):
            table = {(1, 1): REAL.direct, (1, algebra.dim): algebra.real_times}.get(
                dims, algebra.times_real
            )
            gain = 1
        if not isinstance(b, Value):
            return self._mixed(a, np.einsum("ijk,j->ki", table.table(), b))
        if not isinstance(a, Value):
            return self._mixed(b, np.einsum("ijk,i->kj", table.table(), a))
        return self._node("Multiplication", max(dims), a, b, table=Products(table), gain=gain)

    def divide(self, a: Operand, b: Operand) -> Value:
        """a times the inverse of b. Both are divided by the length of b first, for their range."""
        if _dim(b) > 1:
            length = self.absolute(b)
            adjugate, determinant = self._adjugate(self.divide(b, length))
            top = self.multiply(self.divide(a, length), adjugate)
            return top if determinant is None else self.divide(top, determinant)
        if not isinstance(b, Value) and abs(b[0]) > np.finfo(np.float32).tiny:
            return self.scaled(a, 1 / b[0])
        return self._node("Quotient", _dim(a), self.value(a), self.value(b))

    def _adjugate(self, unit: Value) -> tuple[Operand, Value | None]:
        """With the real that it times `unit` gives, unless that is always 1."""
        algebra = self.algebra
        if algebra.name in ("complex", "quaternion", "octonion"):
            return self.conjugate(unit), None
        powers = unit
        for matrix in _adjugate_steps(algebra):
            adjugate = self._mixed(powers, matrix)
            powers = self.multiply(unit, adjugate)
        return adjugate, self._mixed(powers, np.eye(1, algebra.dim))

    def power(self, x: Value, exponent: int) -> Operand:
        if exponent <= 0:
            return self.power(self.divide(np.ones(1), x), -exponent) if exponent else np.ones(1)
        if exponent == 1:
            return x
        if exponent % 2:
            return self.multiply(self.power(x, exponent - 1), x)
        if maker := self._maker(x, "Length"):  # its square needs no root
            (z,) = maker.sources
            square = self._node("Multiplication", 1, z, z, table=_dot_product(z.dim), gain=1)
        else:
            square = self.multiply(x, x)
        return self.power(square, exponent // 2)

    def maximum(self, a: Operand, b: Operand) -> Value:
        if max(_dim(a), _dim(b)) > 1:
            raise ValueError(f"{self.algebra.name} numbers have no order. {VOCABULARY}")
        return self._node("Greater", 1, self.value(a), self.value(b))

    def minimum(self, a: Operand, b: Operand) -> Operand:
        return self.negative(self.maximum(self.negative(a), self.negative(b)))


@cache
def _dot_product(dim: int) -> Products:
    return Products(Scheme.direct(np.eye(dim)[..., None]))


@cache
def _adjugate_steps(algebra: Algebra) -> list[Array]:
    """Faddeev and LeVerrier's recursion: take a share of the trace off p, and multiply it by z.

    From p = z it ends in a real. Its length is the least that does so for a number of no special
    kind: one step where z times its conjugate is real, and never more than the dimension.
    """
    algebra.require_unit("inverse")
    traces, one = np.einsum("ijj->i", algebra.table) / algebra.dim, np.eye(algebra.dim)
    z = np.random.default_rng(0).standard_normal(algebra.dim)
    times_z = algebra.left_matrices(z)
    for degree in range(2, algebra.dim + 1):
        steps = [one - degree / k * np.outer(one[0], traces) for k in range(1, degree)]
        powers = z
        for step in steps:
            powers = times_z @ (step @ powers)
        if np.abs(powers[1:]).max() < 1e-9 * abs(powers[0]):
            return steps
    raise TypeError(f"the {algebra.name} algebra has no inverse: it is not associative")
