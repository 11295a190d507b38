"""What the kernels need to know of an activation: a function, and its lift into each algebra."""

from collections.abc import Iterable, Mapping
from itertools import pairwise
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from hyperkernels._checks import DType, one_of, real_number, whole_number
from hyperkernels._kernels import limits, modules
from hyperkernels.activations.pieces import Piece

if TYPE_CHECKING:
    from hyperkernels._kernels.core import Activator

GATES = ("exp", "cos", "abs", "erf")

# Algebra name -> lift. "all" stands for every algebra, users' own included.
Lifts = Mapping[str, str]
SPLIT: Lifts = {"all": "SPLIT"}
RADIAL: Lifts = {"all": "RADIAL"}
ORTHANT: Lifts = {"all": "ORTHANT"}
OF_REAL: Lifts = {"real": "SPLIT", "hyperbolic": "HYPERBOLIC", "dual": "DUAL"}
OF_COMPLEX: Lifts = {
    "real": "AXIS",
    "complex": "COMPLEX",
    "quaternion": "SLICE",
    "octonion": "SLICE",
}
ANALYTIC: Lifts = {**OF_COMPLEX, **OF_REAL}


class Partition(NamedTuple):
    pieces: tuple[Piece, ...]
    breaks: tuple[float, ...]
    gate: str
    n: int
    sigma: float


class Definition(NamedTuple):
    """`function`, `a` and `b` are those of the kernels' curves."""

    function: str
    a: float = 0.0
    b: float = 0.0
    shift: float = 0.0
    strict: bool = False
    partition: Partition | None = None

    def compiled(self, lift: str, dtype: DType) -> "Activator":
        kernels, p = modules[dtype], self.partition
        self._require_range(dtype)
        f = kernels.Activator(
            lift=kernels.Lift[f"{lift}_LIFT"],
            function=kernels.Function[self.function],
            a=self.a,
            b=self.b,
            shift=self.shift,
            strict=self.strict,
        )
        if p is not None:
            gate = kernels.Gate[f"{p.gate.upper()}_GATE"]
            f.partition(gate=gate, n=p.n, sigma=p.sigma, breaks=p.breaks, pieces=p.pieces)
        return f

    def _require_range(self, dtype: DType) -> None:
        constants = [self.a, self.b, self.shift]
        if self.function == "GEORGIOU":
            constants += [1 / self.a, 1 / self.b]
        if (p := self.partition) is not None:
            constants += [*p.breaks, p.breaks[-1] - p.breaks[0], p.sigma, 1 / p.sigma]
            for piece in p.pieces:
                constants += [piece.offset, piece.scale, piece.rate, piece.centre]
                constants += [piece.scale * piece.rate, *piece.coefficients]
        if max(map(abs, constants)) > float(np.finfo(dtype).max):
            raise ValueError(f"this activation has a parameter beyond the range of {dtype}")


def partition(
    pieces: Iterable[Any], breaks: Iterable[Any], gate: str, n: Any = 0, sigma: Any = 1
) -> Definition:
    pieces = tuple(pieces)
    whole_number("the number of pieces", len(pieces), 2, limits.MAX_PIECES)
    for piece in pieces:
        if not isinstance(piece, Piece):
            raise TypeError(
                "each piece must come from hk.Piece.constant, .affine, .polynomial, "
                f".exponential, .sigmoid or .tanh, got {piece!r}"
            )
    points = tuple(real_number("a break", x) for x in np.atleast_1d(np.array(breaks, object)))
    if len(points) != len(pieces) - 1:
        raise ValueError(f"{len(pieces)} pieces need {len(pieces) - 1} breaks, got {len(points)}")
    if any(a >= b for a, b in pairwise(points)):
        raise ValueError(f"breaks must be sorted, strictly increasing, got {list(points)}")
    checked = Partition(
        tuple(piece.checked() for piece in pieces),
        points,
        one_of("gate", gate, GATES),
        whole_number("n", n, -(2**61), 2**61),
        real_number("sigma", sigma, positive=True),
    )
    return Definition("PARTITIONED", partition=checked)
