"""Pictures of regions and fields."""

from typing import Any, NamedTuple, Protocol

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.cbook import normalize_kwargs
from matplotlib.collections import LineCollection, PathCollection
from matplotlib.colors import Colormap, is_color_like, to_rgba_array
from matplotlib.patches import Patch, Rectangle

from hyperkernels._checks import Array, whole_number
from hyperkernels.algebras import gate
from hyperkernels.algebras.gate import Numbers
from hyperkernels.boundaries.annotations import draw_normals
from hyperkernels.boundaries.curves import Source, trace
from hyperkernels.boundaries.legends import draw_legend
from hyperkernels.boundaries.markers import marker_style, nearness_to
from hyperkernels.boundaries.planes import Plane
from hyperkernels.boundaries.sections import Section
from hyperkernels.networks.labels import as_labels, encode
from hyperkernels.networks.tables import require_columns

_MOST_PIXELS = 1400  # a side; more than a figure shows, and Matplotlib needs ~30 bytes for each
_MOST_IN_LEGEND = 20
_TINT = 0.35  # of a class's colour in its regions, so that its samples stand out
_HATCH: dict[str, Any] = {"facecolor": "white", "edgecolor": "0.45", "hatch": "////", "lw": 0}


class _Picture(Protocol):
    classes: Array
    plane: Plane
    x: Array
    y: Array


class _Regions(_Picture, Protocol):
    labels: Array
    source: Source

    def counts(self) -> Array: ...


class _Field(_Picture, Protocol):
    kind: str
    values: Numbers


class Style(NamedTuple):
    """The arguments of `Regions.plot`."""

    regions: bool | dict[str, Any]
    curves: bool | dict[str, Any]
    markers: dict[str, Any]
    colors: Any
    normals: bool
    angle: bool
    marks: bool
    legend: bool


def class_colours(classes: Array, given: Any = None) -> Array:
    """RGBA by class number, so that a class keeps its colour from plane to plane."""
    count, cycle = len(classes), plt.rcParams["axes.prop_cycle"].by_key().get("color", [])
    if isinstance(given, str | Colormap):
        shades = plt.get_cmap(given)
        return np.asarray(
            shades(range(count) if count <= shades.N <= 20 else np.linspace(0, 1, count))
        )
    if hasattr(given, "items"):
        colours, labels = class_colours(classes), np.array(list(given.keys()), object)
        colours[encode(labels, classes)] = to_rgba_array([colour for _, colour in given.items()])
        return colours
    if given is not None and (len(given) < count or not all(map(is_color_like, given))):
        raise ValueError(
            f"colors must have a colour for each of {count} classes, got {given!r:.80}"
        )
    if given is not None or count <= len(cycle):
        return np.asarray(to_rgba_array(list(cycle if given is None else given))[:count])
    if count <= 20:
        paired = plt.get_cmap("tab20")(np.r_[0:20:2])
        others = plt.get_cmap("tab20b")(np.r_[0:20:4, 2:20:4])
        return np.vstack([paired, others])[:count]
    return np.asarray(plt.get_cmap("turbo")(np.arange(count) * 0.618034 % 1))


def _edges(centres: Array) -> tuple[float, float]:
    half = (centres[-1] - centres[0]) / (2 * len(centres) - 2) if len(centres) > 1 else 0.5
    return centres[0] - half, centres[-1] + half


def _show(ax: Any, image: Array, picture: _Picture, has_gaps: bool, **style: Any) -> Any:
    """An image with pixels centred on x and y, over hatching that shows through its gaps."""
    x, y, plane = picture.x, picture.y, picture.plane
    if not (len(x) and len(y)):
        raise ValueError(f"there is nothing to draw: the grid is {len(y)} × {len(x)}")
    (x0, x1), (y0, y1) = _edges(x), _edges(y)
    if has_gaps:
        ax.add_patch(Rectangle((x0, y0), x1 - x0, y1 - y0, zorder=-1, **_HATCH))
    has_one_unit = plane.columns is None and 1 / 4 <= (x1 - x0) / (y1 - y0) <= 4
    style = {"aspect": "equal" if has_one_unit else "auto", "interpolation": "nearest", **style}
    shown = ax.imshow(image, origin="lower", extent=(x0, x1, y0, y1), **style)
    if plane.axis_names is not None:
        ax.set_xlabel(plane.axis_names[0], parse_math=False, usetex=False)
        ax.set_ylabel(plane.axis_names[1], parse_math=False, usetex=False)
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


def _options(given: bool | dict[str, Any]) -> dict[str, Any]:
    return dict(given) if isinstance(given, dict) else {}


def plot_regions(r: _Regions, ax: Any, samples: Numbers, labels: Any, style: Style) -> Any:
    colours, counts = class_colours(r.classes, style.colors), r.counts()
    located = None if samples is None else _located(r, samples, labels)
    ax, ink = _axes(ax), plt.rcParams["text.color"]
    is_filled, has_curves = (bool(each) or each == {} for each in (style.regions, style.curves))
    has_undefined, image = is_filled and counts.sum() < r.labels.size, _options(style.regions)
    tint, paper = image.pop("alpha", _TINT), to_rgba_array(ax.get_facecolor())
    tints = tint * colours + (1 - tint) * (paper if paper[0, 3] else 1)
    palette = np.round(255 * np.vstack([tints, np.zeros(4)])).astype(np.uint8)
    pixels = palette.take(_thinned(r.labels), axis=0, mode="clip")
    _show(ax, pixels, r, has_undefined, **{"visible": is_filled, **image})
    if has_curves or style.normals or style.angle:
        tracing = trace(r.labels, r.classes, r.x, r.y, r.source)
        if has_curves:
            lines = LineCollection([c.points for c in tracing.curves], colors=ink, linewidths=0.9)
            lines.set(**_options(style.curves))
            ax.add_collection(lines)
        if style.normals or style.angle:
            corners = np.array([[r.x[0], r.y[0]], [r.x[-1], r.y[-1]]])
            draw_normals(ax, r.source, corners, tracing, style.normals, style.angle)
    shown = counts * is_filled
    if located is not None:
        coordinates, nearness, numbers = located
        faces = np.vstack([colours, to_rgba_array(ink)])[numbers]
        _scatter(ax, marker_style(ax, coordinates, nearness, faces), style.markers)
        inside = (coordinates >= r.plane.extent[::2]) & (coordinates <= r.plane.extent[1::2])
        shown += np.bincount(numbers[inside.all(axis=1)], minlength=len(shown) + 1)[:-1]
    if style.marks and r.plane.marks is not None:
        ax.plot(*r.plane.marks.T, "o", color=ink, markersize=11, fillstyle="none", zorder=3)
    named = np.argsort(-shown, kind="stable")[: np.count_nonzero(shown)]
    keys = colours if labels is not None or not is_filled else tints
    entries = [
        (Patch(facecolor=keys[k]), str(r.classes[k])) for k in sorted(named[:_MOST_IN_LEGEND])
    ]
    entries += [(Patch(**_HATCH), "undefined")] * int(has_undefined)
    if style.legend and entries:
        draw_legend(ax, entries, "largest" if len(named) > _MOST_IN_LEGEND else None)
    return ax


def _located(r: _Regions, samples: Numbers, labels: Any) -> tuple[Array, Array, Array]:
    """Their coordinates, nearness and class numbers; without labels, one past the last class."""
    if isinstance(r.source, Section) and r.plane.columns is None:
        require_columns(samples, r.source.program.columns)
    coordinates, nearness = nearness_to(r.plane, samples)
    if labels is None:
        return coordinates, nearness, np.full(len(nearness), len(r.classes))
    numbers = encode(as_labels(labels, "labels"), r.classes).astype(np.intp)
    if len(numbers) != len(nearness):
        raise ValueError(f"got {len(nearness)} samples, but {len(numbers)} labels")
    return coordinates, nearness, numbers


def _scatter(ax: Any, ours: dict[str, Any], theirs: dict[str, Any]) -> None:
    ours, theirs = (normalize_kwargs(each, PathCollection) for each in (ours, theirs))
    if {"c", "color"} & set(theirs):
        del ours["facecolor"]
    ax.scatter(**ours | theirs)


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
    image = _show(ax, values, f, not np.isfinite(values).all(), **style)
    bar = ax.figure.colorbar(image, cax=ax.inset_axes((1.04, 0, 0.05, 1)))
    bar.set_label(title, parse_math=False)
    return ax
