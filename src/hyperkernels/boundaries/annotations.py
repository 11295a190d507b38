"""Normals and angles, drawn on a picture of regions."""

from typing import Any

import numpy as np

from hyperkernels._checks import Array
from hyperkernels._kernels import FLOAT64
from hyperkernels.boundaries.curves import Tracing
from hyperkernels.boundaries.geometry import normals_at
from hyperkernels.boundaries.sections import Section
from hyperkernels.networks.levels import angle_between

_MOST_MARKS = 12
_ARROW = {"arrowstyle": "-|>", "lw": 1.3, "shrinkA": 0, "shrinkB": 0}


def _normals(section: Section, points: Array) -> Array:
    program = section.program.in_precision(FLOAT64)
    return np.asarray(normals_at(program, section.samples(*points.T)) / section.chart.scale)


def _crossings(section: Section, corners: Array, tracing: Tracing, size: Array) -> Array:
    """A pixel grid shows a sharp crossing as several junctions, and XOR's as none."""
    points, rule = tracing.junctions, section.program.rule
    assert rule is not None
    if rule.kind == "QUADRANT" and rule.planes == 2 and tracing.curves:
        # Newton's method on the two leads, from points along the curves.
        along = np.concatenate([curve.points for curve in tracing.curves])
        points = along[:: len(along) // 64 + 1]
        for _ in range(12):
            leads = section.program.run("SCORES", section.samples(*points.T))[:, 1:3]
            inverse = np.linalg.pinv(np.nan_to_num(_normals(section, points), posinf=0, neginf=0))
            step = np.clip((inverse @ leads)[..., 0], -size, size)
            points = points - step
        inside = (points >= corners[0]) & (points <= corners[1])
        settled = (np.abs(step) < 1e-4 * size) & inside
        points = points[settled.all(axis=1) & (np.linalg.matrix_rank(inverse) == 2)]
    kept: list[Array] = []
    while len(points) and len(kept) < _MOST_MARKS:
        kept.append(points[0])
        points = points[np.linalg.norm((points - points[0]) / size, axis=1) > 0.1]
    return np.reshape(kept, (-1, 2))


def draw_normals(
    ax: Any, section: Any, corners: Array, tracing: Tracing, arrows: bool, angles: bool
) -> None:
    """`corners` has the coordinates of the first pixel and the last."""
    if not isinstance(section, Section):
        raise TypeError("normals and angles need a network's sweep, not a callable's")
    size = corners[1] - corners[0]
    points = _crossings(section, corners, tracing, size)
    at_crossings = len(points) > 0
    if not at_crossings:
        longest = sorted(tracing.curves, key=lambda curve: -len(curve.points))[:_MOST_MARKS]
        points = np.reshape([curve.points[len(curve.points) // 2] for curve in longest], (-1, 2))
    for point, normals in zip(points, _nearest_normals(section, points), strict=True):
        shown = normals[: 1 + at_crossings]
        with np.errstate(invalid="ignore", divide="ignore"):
            steps = 0.11 * shown / np.linalg.norm(shown / size, axis=1, keepdims=True)
        for step in steps[np.isfinite(steps).all(axis=1)] if arrows else ():
            arrow = _ARROW | {"color": ax.xaxis.label.get_color()}
            ax.annotate("", point + step, point, arrowprops=arrow, annotation_clip=False)
        if angles and len(shown) == 2:
            away = np.where(np.nansum(steps, axis=0) > 0, -1, 1)
            ax.annotate(
                f"{np.degrees(angle_between(*shown)):.1f}°",
                point,
                (22 * away[0], 14 * away[1]),
                textcoords="offset points",
                ha="center",
                va="center",
                bbox={"boxstyle": "round,pad=0.2", "fc": "white", "ec": "none", "alpha": 0.85},
            )


def _nearest_normals(section: Section, points: Array) -> Array:
    """Each point's normals, starting with those of the boundaries that pass closest."""
    normals, rule = _normals(section, points), section.program.rule
    if rule is None or rule.kind != "QUADRANT":
        return normals
    scores = section.program.run("SCORES", section.samples(*points.T))
    leads = scores[:, 1 << np.arange(rule.planes)]
    gaps = np.abs(leads) / (np.linalg.norm(normals, axis=2, keepdims=True) + 1e-300)
    return np.take_along_axis(normals, np.argsort(gaps, axis=1), axis=1)
