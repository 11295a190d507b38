"""Every named activation: its lifts, its parameters with their defaults, and its definition."""

from collections.abc import Callable, Mapping
from functools import partial
from typing import Any, NamedTuple

from hyperkernels._checks import real_number, unknown_name
from hyperkernels.activations.definitions import (
    ANALYTIC,
    GATES,
    OF_COMPLEX,
    OF_REAL,
    ORTHANT,
    RADIAL,
    SPLIT,
    Definition,
    Lifts,
    partition,
)
from hyperkernels.activations.pieces import Piece


class Entry(NamedTuple):
    lifts: Lifts
    define: Callable[..., Definition]
    defaults: Mapping[str, Any] = {}


def _plain(lifts: Lifts, function: str) -> Entry:
    return Entry(lifts, lambda: Definition(function))


def _leaky(alpha: float) -> Definition:
    return Definition("LEAKY" if alpha else "RELU", alpha)


def _elu(alpha: float, scale: float) -> Definition:
    return Definition("ELU", alpha * scale, scale)


def _modrelu(b: float | tuple[float, ...]) -> Definition:
    """With a b for each unit, the kernels get them beside the numbers."""
    return Definition("RELU", shift=0 if isinstance(b, tuple) else b)


def _georgiou(c: float, radius: float) -> Definition:
    c, radius = real_number("c", c, positive=True), real_number("radius", radius, positive=True)
    return Definition("GEORGIOU", c, radius)


def _gated_lrelu(gate: str, alpha: float, **options: Any) -> Definition:
    return partition([Piece.affine(alpha), Piece.affine(1)], [0], gate, **options)


def _gated_selu(gate: str, alpha: float, scale: float, **options: Any) -> Definition:
    pieces = [Piece.exponential(alpha * scale, offset=-alpha * scale), Piece.affine(scale)]
    return partition(pieces, [0], gate, **options)


def _gated_srelu(
    gate: str, left: float, left_slope: float, right: float, right_slope: float, **options: Any
) -> Definition:
    if left >= right:
        raise ValueError(f"the breaks must be sorted: left < right, got {left} and {right}")
    below = Piece.affine(left_slope, left, centre=left)
    above = Piece.affine(right_slope, right, centre=right)
    return partition([below, Piece.affine(1), above], [left, right], gate, **options)


_LRELU = {"alpha": 0.01}
_SELU = {"alpha": 1.6732632423543772, "scale": 1.0507009873554805}
_SRELU = {"left": -1.0, "left_slope": 0.1, "right": 1.0, "right_slope": 0.2}
_FAMILIES: dict[str, tuple[Callable[..., Definition], dict[str, float]]] = {
    "LReLU": (_gated_lrelu, _LRELU),
    "SELU": (_gated_selu, _SELU),
    "SReLU": (_gated_srelu, _SRELU),
}

CATALOGUE: dict[str, Entry] = {
    "identity": _plain(SPLIT, "IDENTITY"),
    "split_step": _plain(SPLIT, "STEP"),
    "split_sigmoid": _plain(SPLIT, "SIGMOID"),
    "split_tanh": _plain(SPLIT, "TANH"),
    "split_relu": _plain(SPLIT, "RELU"),
    "split_lrelu": Entry(SPLIT, _leaky, _LRELU),
    "split_elu": Entry(SPLIT, _elu, {"alpha": 1.0, "scale": 1.0}),
    "split_selu": Entry(SPLIT, _elu, _SELU),
    "split_gelu": _plain(SPLIT, "GELU"),
    "split_softplus": _plain(SPLIT, "SOFTPLUS"),
    "modrelu": Entry(RADIAL, _modrelu, {"b": -0.5}),
    "amplitude_tanh": _plain(RADIAL, "TANH"),
    "georgiou": Entry(RADIAL, _georgiou, {"c": 1.0, "radius": 1.0}),
    "zrelu": Entry(ORTHANT, lambda strict: Definition("RELU", strict=strict), {"strict": False}),
    "sigmoid": _plain(ANALYTIC, "SIGMOID"),
    "tanh": _plain(ANALYTIC, "TANH"),
    "atan": _plain(ANALYTIC, "ATAN"),
    "relu": _plain(OF_REAL, "RELU"),
    "lrelu": Entry(OF_REAL, _leaky, _LRELU),
    "selu": Entry(OF_REAL, _elu, _SELU),
    "cardioid": Entry(OF_COMPLEX, lambda: _gated_lrelu("cos", 0)),
    **{
        f"{gate}_{family.lower()}": Entry(
            OF_COMPLEX, partial(define, gate), {**defaults, "n": 0, "sigma": 1.0}
        )
        for family, (define, defaults) in _FAMILIES.items()
        for gate in GATES
    },
}

# The papers' symbols, in which case matters.
SYMBOLS = {
    "SCReLU": "split_relu",
    **{symbol: symbol.lower() for symbol in ("modReLU", "zReLU", "ReLU", "LReLU", "SELU")},
    **{
        f"{letter}{family}": f"{gate}_{family.lower()}"
        for family in _FAMILIES
        for letter, gate in zip("CcaH", GATES, strict=True)
    },
}


def resolve(name: str) -> str:
    """The catalogue's name for a name or a symbol."""
    if name in CATALOGUE or name in SYMBOLS:
        return SYMBOLS.get(name, name)
    alike = [f"{s!r} ({target})" for s, target in SYMBOLS.items() if s.lower() == name.lower()]
    if alike:
        problem = "is ambiguous" if len(alike) > 1 else "is in the wrong case"
        raise ValueError(f"the activation {name!r} {problem}: use {' or '.join(alike)}")
    raise unknown_name("activation", name, CATALOGUE)
