"""How far samples are from another class: a proved distance, and a point that has one."""

from typing import Any, NamedTuple

import numpy as np

from hyperkernels._checks import Array, require_finite
from hyperkernels.algebras.gate import Numbers
from hyperkernels.boundaries.callables import plane_of
from hyperkernels.boundaries.descent import Descent
from hyperkernels.boundaries.geometry import require_network
from hyperkernels.boundaries.leads import Bounder, Classifier

_CHUNK_REALS = 2**17  # of the samples or blocks that are worked on together
_MOST_RADII, _RADIUS_TOLERANCE = 14, 0.01
_PLANE_TOLERANCE, _MOST_SQUARES, _MOST_HALVINGS = 0.0099, 2**14, 60


class Distances(NamedTuple):
    """What `boundary_distance` returns, with one entry for each sample.

    Attributes:
        lower: No closer point has another class. That is proved, rounding included.
        upper: The distance to `point`; infinite if none was found.
        point: A point of another class; NaN if none was found.
        rival: Its class; the sample's own if none was found.
    """

    lower: Array
    upper: Array
    point: Numbers
    rival: Array


def boundary_distance(model: Any, x: Numbers, *, norm: float = 2, plane: Any = None) -> Distances:
    """Bounds on each sample's distance from the nearest point of another class.

    Args:
        model: A network, or a model that converts to one.
        x: One sample or many. Real ones move in real directions only.
        norm: 2 or `numpy.inf`, over the real components.
        plane: Each sample moves only along its two directions. The bounds then meet to 1%.
    """
    if np.ndim(norm) or norm not in (2, np.inf):
        raise ValueError(f"norm must be 2 or np.inf, got {norm!r}")
    classifier, rows, leading = Classifier.reading(model, "a distance", x)
    require_finite("x", rows)
    if classifier.rule.class_count < 2:
        raise ValueError("a model with one class has no boundary")
    basis, reach = None, 0.0
    if plane is not None:
        net = require_network(model, "a distance")
        classifier, rows, basis, reach = _along(plane_of(model, net, plane), net, classifier, rows)
    axes = np.arange(classifier.reals) if basis is None else basis
    bounder = Bounder(classifier, axes, is_ball=basis is None and norm == 2, from_above=False)
    lower, upper, points = np.zeros(len(rows)), np.zeros(len(rows)), rows.copy()
    rivals, step = np.zeros(len(rows), np.intp), max(16, _CHUNK_REALS // classifier.reals)
    for start in range(0, len(rows), step):
        own = slice(start, start + step)
        numbers = classifier.numbers(rows[own])
        if (numbers < 0).any():
            raise ValueError(f"the output is not finite at sample {start + numbers.argmin()}")
        descent = Descent(classifier, rows[own], numbers, norm, basis)
        descent.search()
        if basis is None:
            lower[own] = _proved_radii(bounder, descent)
        else:
            lower[own] = [_in_plane(bounder, descent, k, reach) for k in range(len(numbers))]
        upper[own], points[own] = descent.lengths, rows[own] + descent.moves
        rivals[own] = np.where(np.isinf(upper[own]), numbers, classifier.numbers(points[own]))
    return Distances(
        np.minimum(lower, upper).reshape(leading)[()],
        upper.reshape(leading)[()],
        classifier.as_numbers(points, leading),
        classifier.classes[classifier.owners[rivals]].reshape(leading)[()],
    )


def _along(
    plane: Any, net: Any, classifier: Classifier, rows: Array
) -> tuple[Classifier, Array, Array, float]:
    """The classifier and rows with all that the plane moves; its basis; and its diagonal."""
    if plane.shape != classifier.shape:
        raise ValueError(f"x has samples of shape {classifier.shape}, but the plane {plane.shape}")
    directions = plane.vectors[1:]
    if directions[..., classifier.dim :].any():
        missing = plane.algebra.dim - classifier.dim
        rows = np.pad(rows[..., None], ((0, 0), (0, 0), (0, missing))).reshape(len(rows), -1)
        classifier = Classifier(net, plane.shape, plane.algebra.dim)
    directions = directions[..., : classifier.dim].reshape(2, -1)
    lengths = np.linalg.norm(directions, axis=1)
    if not lengths.all() or np.linalg.matrix_rank(directions / lengths[:, None]) < 2:
        raise ValueError("the plane's two directions must not be parallel")
    diagonal = np.hypot(*(lengths * np.ptp(np.reshape(plane.extent, (2, 2)), axis=1)))
    return classifier, rows, np.linalg.qr(directions.T)[0].T, float(diagonal)


def _proved_radii(bounder: Bounder, descent: Descent) -> Array:
    """The lead that a ball loses grows about as a power of its radius, which guides the search."""
    rows, numbers = descent.rows, descent.numbers
    lead = descent.classifier.leads(rows, numbers).min(axis=1)
    high = np.where(np.isinf(descent.lengths), 1e3 * (descent.length(rows) + 1), descent.lengths)
    low, radius, power = np.zeros(len(rows)), 0.7 * high, np.full(len(rows), 1.5)
    last = np.full((2, len(rows)), np.nan)  # the logarithms of a radius and of the share lost
    chosen = np.arange(len(rows))
    for attempt in range(_MOST_RADII):
        r = radius[chosen]
        halves = np.broadcast_to(r[:, None], (len(r), len(bounder.axes)))
        least = bounder.bound(rows[chosen], halves, numbers[chosen]).least(descent.norm == 2)
        least = least.min(axis=1)
        low[chosen[least > 0]], high[chosen[~(least > 0)]] = r[least > 0], r[~(least > 0)]
        with np.errstate(all="ignore"):
            now = np.log([r, 1 - least / lead[chosen]])
            slope = np.divide(*(now - last[:, chosen])[::-1])
            power[chosen] = np.where(np.isfinite(slope), slope.clip(0.7, 8), power[chosen])
            guess = r * np.exp(-now[1] / power[chosen])
        last[:, chosen], proved, failed = now, low[chosen], high[chosen]
        fallback = np.where(proved > 0, np.sqrt(proved * failed), failed / 8)
        is_inside = (guess > proved) & (guess < failed) & (guess > failed / 64)
        is_inside &= (proved > 0) | (attempt < _MOST_RADII // 3)  # across a jump it is no power
        radius[chosen] = np.where(is_inside, guess * (1 - _RADIUS_TOLERANCE / 3), fallback)
        chosen = chosen[radius[chosen] > proved * (1 + _RADIUS_TOLERANCE / 2)]
        if not len(chosen):
            break
    return low


def _in_plane(bounder: Bounder, descent: Descent, index: int, diagonal: float) -> float:
    """Quarters each square that may hold a point of another class nearer than the best known."""
    classifier, basis = descent.classifier, bounder.axes
    row, own = descent.rows[index], classifier.owners[descent.numbers[index]]
    reach = descent.lengths[index] if np.isfinite(descent.lengths[index]) else diagonal
    half = reach * (1 if descent.norm == 2 else np.abs(basis).sum(axis=1).max()) * (1 + 1e-9)
    corners = np.array([[-1, -1], [-1, 1], [1, -1], [1, 1]])
    sides = np.arange(-7, 8, 2) / 8
    centres, half = half * np.stack(np.meshgrid(sides, sides), -1).reshape(-1, 2), half / 8
    step = max(16, _CHUNK_REALS // len(row))
    for _ in range(_MOST_HALVINGS):
        nearest = np.empty(len(centres))
        for start in range(0, len(centres), step):
            part = centres[start : start + step]
            moves, halves = part @ basis, np.full(part.shape, half * (1 + 1e-9))
            descent.offer(np.full(len(part), index), moves)
            numbers = classifier.numbers(row + moves)
            least = bounder.bound(row + moves, halves, numbers.clip(0), np.abs(row)).least()
            gaps = (
                np.abs(part) - halves if descent.norm == 2 else abs(moves) - bounder.reach(halves)
            )
            is_proved = classifier.stays_in_class(numbers.clip(0), least > 0)
            is_proved &= (numbers >= 0) & (classifier.owners[numbers] == own)
            nearest[start : start + step] = np.where(
                is_proved, np.inf, descent.length(gaps.clip(0))
            )
        goal = min(reach, descent.lengths[index]) / (1 + _PLANE_TOLERANCE)
        centres, half = centres[nearest < goal], half / 2
        if not 0 < len(centres) <= _MOST_SQUARES:
            break
        centres = (centres[:, None] + half * corners).reshape(-1, 2)
    # Squares that were dropped for their distance lay beyond a goal that has only fallen since.
    return float(min(goal, nearest.min()))
