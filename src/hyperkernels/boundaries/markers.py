"""Samples on a picture of a plane."""

from typing import Any

import numpy as np

from hyperkernels._checks import Array
from hyperkernels.algebras.gate import Numbers
from hyperkernels.boundaries.planes import Plane

_FAINTEST = 0.3
_HALF_FADED = 0.7  # spreads, as the root mean square over the columns that the plane holds


def nearness_to(plane: Plane, samples: Numbers) -> tuple[Array, Array]:
    """Coordinates, and a number from 0 to 1: the colour beneath a far sample is not its class."""
    coordinates, distances = plane.project(samples)
    coordinates, distances = coordinates.reshape(-1, 2), distances.ravel()
    if plane.columns is not None:
        distances = distances / max(1, len(plane.columns.columns) - 2) ** 0.5
    elif len(distances):
        distances = _in_spreads(plane, plane.offsets(samples).reshape(len(distances), -1))
    return coordinates, np.nan_to_num(1 / (1 + (distances.clip(0, 1e9) / _HALF_FADED) ** 4))


def _in_spreads(plane: Plane, offsets: Array) -> Array:
    directions = plane.vectors[1:].reshape(2, -1)
    gaps = offsets - offsets @ np.linalg.pinv(directions) @ directions
    finite = np.isfinite(gaps).all(axis=1)
    spreads = offsets[finite].std(axis=0) if finite.any() else np.zeros(gaps.shape[1])
    # A column in which the samples agree has no spread, so the picture's size stands in for it.
    sides = np.ptp(np.reshape(plane.extent, (2, 2)), axis=1) * np.linalg.norm(directions, axis=1)
    size = np.hypot(*sides) or 1
    gaps /= np.where(spreads > 1e-12 * size, spreads, 0.2 * size)
    held = np.count_nonzero((np.abs(gaps[finite]) > 1e-6).any(axis=0))
    return np.asarray(np.linalg.norm(gaps, axis=1) / np.sqrt(held or 1))


def marker_style(ax: Any, coordinates: Array, nearness: Array, colours: Array) -> dict[str, Any]:
    """For `scatter`: the nearest come last, and are the largest and the only opaque ones."""
    faces, edges = colours.copy(), np.full_like(colours, 0.1)
    faces[:, 3], edges[:, 3] = _FAINTEST + (1 - _FAINTEST) * nearness, 0.15 + 0.85 * nearness
    order = np.argsort(nearness, kind="stable")
    crowding = min(1, max(0.25, 10 / max(1, nearness.sum()) ** 0.5))
    inches = min(ax.bbox.width, ax.bbox.height) / ax.figure.dpi
    return {
        "x": coordinates[order, 0],
        "y": coordinates[order, 1],
        "s": (16 + 26 * nearness[order]) * crowding * min(1, inches / 3.5),
        "facecolors": faces[order],
        "edgecolors": edges[order],
        "linewidths": 0.5,
        "zorder": 2.5,
    }
