"""Pictures of regions and fields."""

from typing import Any, Protocol

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.collections import LineCollection
from matplotlib.colors import to_rgba_array
from matplotlib.patches import Patch, Rectangle

from hyperkernels._checks import Array, whole_number
from hyperkernels.algebras import gate
from hyperkernels.algebras.gate import Numbers
from hyperkernels.boundaries.annotations import draw_normals
from hyperkernels.boundaries.curves import Source, trace
from hyperkernels.boundaries.planes import Plane
from hyperkernels.boundaries.sections import Section
from hyperkernels.networks.labels import as_labels, encode
from hyperkernels.networks.tables import require_columns

_MOST_PIXELS = 1400  # a side; more than a figure shows, and Matplotlib needs ~30 bytes for each
_MOST_IN_LEGEND = 20
_HATCH: dict[str, Any] = {"facecolor": "white", "edgecolor": "0.45", "hatch": "////", "lw": 0}


class _Picture(Protocol):
    classes: Array
    x: Array
    y: Array


class _Regions(_Picture, Protocol):
    labels: Array
    plane: Plane
    source: Source

    def counts(self) -> Array: ...


class _Field(_Picture, Protocol):
    kind: str
    values: Numbers


def class_colours(count: int) -> Array:
    """RGBA by class number, so that a class keeps its colour from plane to plane."""
    if count <= 20:
        paired = plt.get_cmap("tab20")(np.r_[0:20:2])
        others = plt.get_cmap("tab20b")(np.r_[0:20:4, 2:20:4])
        return np.vstack([paired, others])[:count]
    return np.asarray(plt.get_cmap("turbo")(np.arange(count) * 0.618034 % 1))


def _edges(centres: Array) -> tuple[float, float]:
    half = (centres[-1] - centres[0]) / (2 * len(centres) - 2) if len(centres) > 1 else 0.5
    return centres[0] - half, centres[-1] + half


def _show(ax: Any, image: Array, x: Array, y: Array, has_gaps: bool, **style: Any) -> Any:
    """An image with pixels centred on x and y, over hatching that shows through its gaps."""
    if not (len(x) and len(y)):
        raise ValueError(f"there is nothing to draw: the grid is {len(y)} × {len(x)}")
    (x0, x1), (y0, y1) = _edges(x), _edges(y)
    if has_gaps:
        ax.add_patch(Rectangle((x0, y0), x1 - x0, y1 - y0, zorder=-1, **_HATCH))
    aspect = "equal" if 1 / 4 <= (x1 - x0) / (y1 - y0) <= 4 else "auto"
    shown = ax.imshow(
        image,
        origin="lower",
        extent=(x0, x1, y0, y1),
        aspect=aspect,
        interpolation="nearest",
        **style,
    )
    ax.set(xlim=(x0, x1), ylim=(y0, y1))
    return shown


def _kept_indices(side: int) -> Array:
    kept = max(1, min(side, _MOST_PIXELS))
    return ((np.arange(kept) + 0.5) * (side / kept)).astype(int)


def _thinned(values: Array) -> Array:
    rows, columns = map(_kept_indices, values.shape[:2])
    return values if not values.size else np.asarray(values[rows][:, columns])


def _axes(ax: Any) -> Any:
    return plt.subplots(layout="constrained")[1] if ax is None else ax


def plot_regions(
    r: _Regions,
    ax: Any,
    samples: Numbers,
    labels: Any,
    curves: bool,
    normals: bool,
    angle: bool,
    legend: bool,
) -> Any:
    colours, counts = class_colours(len(r.classes)), r.counts()
    points = None if samples is None else _sample_points(r, samples, labels, colours)
    ax, has_undefined = _axes(ax), counts.sum() < r.labels.size
    palette = np.round(255 * np.vstack([colours, np.zeros(4)])).astype(np.uint8)
    _show(ax, palette.take(_thinned(r.labels), axis=0, mode="clip"), r.x, r.y, has_undefined)
    if curves or normals or angle:
        tracing = trace(r.labels, r.classes, r.x, r.y, r.source)
        if curves:
            lines = [curve.points for curve in tracing.curves]
            ax.add_collection(LineCollection(lines, colors="black", linewidths=1.1))
        if normals or angle:
            corners = np.array([[r.x[0], r.y[0]], [r.x[-1], r.y[-1]]])
            draw_normals(ax, r.source, corners, tracing, normals, angle)
    if points is not None:
        ax.scatter(**points, linewidths=0.7, zorder=2.5)
    if legend:
        many = len(r.classes) > _MOST_IN_LEGEND
        named = np.argsort(-counts, kind="stable")[: np.count_nonzero(counts)] if many else None
        numbers = range(len(r.classes)) if named is None else sorted(named[:_MOST_IN_LEGEND])
        entries = [(Patch(facecolor=colours[k]), str(r.classes[k])) for k in numbers]
        entries += [(Patch(**_HATCH), "undefined")] * int(has_undefined)
        _legend(
            ax, entries, "largest" if named is not None and len(named) > _MOST_IN_LEGEND else None
        )
    return ax


def _sample_points(r: _Regions, samples: Numbers, labels: Any, colours: Array) -> dict[str, Any]:
    if isinstance(r.source, Section):
        require_columns(samples, r.source.program.columns)
    coordinates, distances = r.plane.project(samples)
    coordinates, distances = coordinates.reshape(-1, 2), distances.ravel()
    faces = np.repeat(to_rgba_array("0.15"), len(distances), axis=0)
    if labels is not None:
        numbers = encode(as_labels(labels, "labels"), r.classes)
        if len(numbers) != len(distances):
            raise ValueError(f"got {len(distances)} samples, but {len(numbers)} labels")
        faces = colours[numbers]
    # The colour beneath a sample that lies off the plane is not its class, so it fades.
    x0, x1, y0, y1 = r.plane.extent
    lengths = np.linalg.norm(r.plane.vectors[1:].reshape(2, -1), axis=1)
    reach = 0.2 * np.hypot(*(lengths * [x1 - x0, y1 - y0])) or 1
    edges = np.ones_like(faces)
    faces[:, 3] = edges[:, 3] = nearness = np.nan_to_num(1 / (1 + (distances / reach) ** 2))
    order = np.argsort(nearness, kind="stable")
    x, y = coordinates[order].T
    size = (8 + 34 * nearness[order]) * min(1, max(0.25, 10 / max(1, nearness.sum()) ** 0.5))
    return {"x": x, "y": y, "s": size, "facecolors": faces[order], "edgecolors": edges[order]}


def _legend(ax: Any, entries: list[tuple[Patch, str]], title: str | None) -> None:
    # The texts are set afterwards: Matplotlib would drop "_a" and typeset "$1 to $5".
    legend = ax.legend(
        [patch for patch, _ in entries],
        ["label"] * len(entries),
        loc="upper left",
        bbox_to_anchor=(1.02, 1),
        borderaxespad=0,
        frameon=False,
        title=title,
        fontsize="small" if len(entries) > 12 else None,
    )
    for text, (_, name) in zip(legend.get_texts(), entries, strict=True):
        text.set(text=name, parse_math=False, usetex=False)


def plot_field(f: _Field, ax: Any, label: Any, output: int, component: int) -> Any:
    values = _thinned(gate.parts(f.values) if f.kind == "output" else f.values)
    title: str = f.kind
    style: dict[str, Any] = {"cmap": "viridis", "vmin": 0}
    if f.kind == "output":
        output = whole_number("output", output, 0, values.shape[2] - 1)
        values = values[..., output, whole_number("component", component, 0, values.shape[3] - 1)]
        title, style = f"output {output}, component {component}", {"cmap": "viridis"}
    elif f.kind == "angle":
        values, title = np.degrees(values), "angle between normals (degrees)"
        style = {"cmap": "coolwarm", "vmin": 0, "vmax": 180}
    elif f.kind == "probability" and label is None:
        values, title = values.max(axis=-1), "top probability"
    elif f.kind == "probability":
        values = values[..., encode(np.array([label], object), f.classes)[0]]
        title, style["vmax"] = f"probability of {label}", 1
    ax = _axes(ax)
    image = _show(ax, values, f.x, f.y, not np.isfinite(values).all(), **style)
    bar = ax.figure.colorbar(image, cax=ax.inset_axes((1.04, 0, 0.05, 1)))
    bar.set_label(title, parse_math=False)
    return ax
