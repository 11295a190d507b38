"""A quantity of a model at every pixel of a grid."""

from collections.abc import Callable
from typing import Any

import numpy as np

from hyperkernels._checks import Array, allocate, one_of, require_memory
from hyperkernels.algebras import gate
from hyperkernels.algebras.gate import Numbers
from hyperkernels.boundaries.callables import as_network, pixel_chunks, plane_of, predictor_on
from hyperkernels.boundaries.estimators import known_classes
from hyperkernels.boundaries.geometry import angle_of, for_normals, normals_at, require_network
from hyperkernels.boundaries.planes import Grid, Plane
from hyperkernels.boundaries.sections import Section
from hyperkernels.networks.network import Network


class Field:
    """The result of `hk.field`.

    Attributes:
        kind: "output", "margin", "probability" or "angle".
        values: (rows, columns), with a last axis for outputs or classes. NaN where undefined.
        classes: The model's labels.
        x: The columns' coordinates.
        y: The rows' coordinates.
        plane: The plane that it lies on.
    """

    def __init__(
        self, kind: str, values: Numbers, classes: Array, plane: Plane, grid: Grid
    ) -> None:
        self.kind, self.values, self.classes, self.plane = kind, values, classes, plane
        self.x, self.y = grid.axes(plane.extent)

    def __array__(self, dtype: Any = None, copy: Any = None) -> Array:
        return np.array(self.values, dtype, copy=copy)

    def plot(
        self, ax: Any = None, *, label: Any = None, output: int = 0, component: int = 0
    ) -> Any:
        """Draw the field on the given or new axes, and return the axes.

        Args:
            ax: Matplotlib axes.
            label: For probabilities, the class to show; by default, each pixel's likeliest.
            output: For outputs, the one to show.
            component: For outputs, the component to show.
        """
        from hyperkernels.boundaries.plots import plot_field

        return plot_field(self, ax, label, output, component)

    def __repr__(self) -> str:
        return f"Field({self.kind!r}, shape={self.values.shape})"


def _margin(scores: Array) -> Array:
    if scores.shape[1] < 2:
        raise ValueError("a model with one class has no margin")
    runner_up, leader = np.sort(scores, axis=1)[:, -2:].T
    return np.asarray(leader - runner_up)


def _measure(net: Network, plane: Plane, kind: str) -> tuple[Section, Callable[[Array], Array]]:
    whole = net.program(plane.shape)
    program, rule, _ = net.classifier(whole)
    if kind in ("output", "angle"):
        program = whole if kind == "output" else for_normals(net, whole, True)
    section = Section.of(program, plane)
    run = section.program.run
    if kind == "angle" and rule.kind == "QUADRANT" and rule.planes > 2:
        raise ValueError(f"an angle field needs two normals, and this readout has {rule.planes}")
    measures: dict[str, Callable[[Array], Array]] = {
        "output": lambda x: run("OUTPUTS", x),
        "margin": lambda x: _margin(run("SCORES", x)[..., 0]),
        "probability": lambda x: rule.pooled(run("PROBABILITIES", x)[..., 0]),
        "angle": lambda x: angle_of(normals_at(section.program, x) / section.chart.scale),
    }
    return section, measures[kind]


def _method_for(model: Any, kind: str) -> str:
    wanted = ["predict_proba"] if kind == "probability" else ["decision_function", "predict_proba"]
    found = [name for name in wanted if hasattr(model, name)]
    if not found and known_classes(model) is not None:
        raise TypeError(f"a {kind} field needs {' or '.join(wanted)}, which {model!r:.80} lacks")
    return found[0] if found else "predict"


def _field_of_answers(model: Any, plane: Plane, grid: Grid, kind: str) -> Field:
    predict, (x, y) = predictor_on(model, plane, _method_for(model, kind)), grid.axes(plane.extent)
    for chunk, across, down in pixel_chunks(plane, x, y):
        algebra, parts = gate.read(predict(across, down), "the model's scores")
        points = len(across)
        if parts.ndim not in (2, 3) or len(parts) != points:
            raise ValueError(
                f"for {points} points the model must return scores ({points},) or "
                f"({points}, classes), got shape {parts.shape[:-1]}"
            )
        parts = parts.reshape(points, -1, algebra.dim)
        if chunk.start == 0:
            answers = allocate((len(x) * len(y), *parts.shape[1:]), parts.dtype)
        answers[chunk] = parts
    classes, count = known_classes(model), max(2, answers.shape[1])
    classes = np.arange(count) if classes is None else np.asarray(classes)
    if kind == "output":
        values = gate.wrap(algebra, answers.reshape(*grid.shape, *answers.shape[1:]))
        return Field(kind, values, classes, plane, grid)
    if len(classes) != count:
        raise ValueError(f"the model gives {count} scores for {len(classes)} classes")
    values = _from_scores(np.where(np.isfinite(answers).all(-1), answers[..., 0], np.nan), kind)
    return Field(kind, values.reshape(*grid.shape, *values.shape[1:]), classes, plane, grid)


def _from_scores(scores: Array, kind: str) -> Array:
    """Scores within [0, 1] that sum to 1, or one such score, are probabilities already."""
    from scipy.special import softmax

    are_shares = not ((scores < 0) | (scores > 1)).any()
    if scores.shape[1] == 1:
        scores = np.hstack([1 - scores if are_shares else 0 * scores, scores])
    if kind == "margin":
        return _margin(scores)
    are_shares &= not (np.abs(scores.sum(axis=1) - 1) > 0.01).any()
    return scores if are_shares else np.asarray(softmax(scores, axis=1))


def field(
    model: Any, plane: Any, shape: int | tuple[int, int] = 512, kind: str = "margin"
) -> Field:
    """A model's "output", "margin", "probability" or "angle" over a grid.

    The margin is the leading score less the next. The angle is `boundary_angle` in the plane.
    The arguments are as for `sweep`. Any model that gives scores or probabilities will do, but an
    angle needs one that converts to a network.
    """
    one_of("field", kind, ("output", "margin", "probability", "angle"))
    net = require_network(model, "an angle field") if kind == "angle" else as_network(model, plane)
    grid = Grid.of(shape)
    require_memory(grid.shape, 4)
    found = plane_of(model, net, plane)
    if net is None:
        return _field_of_answers(model, found, grid, kind)
    section, measure = _measure(net, found, kind)
    x, y = grid.axes(found.extent)
    one = measure(section.samples(x[:1], y[:1]))
    values = allocate((*grid.shape, *one.shape[1:]), one.dtype)
    step = max(1, 2**16 // len(x))
    for start in range(0, len(y), step):
        rows = values[start : start + step]
        samples = section.samples(np.tile(x, len(rows)), np.repeat(y[start : start + step], len(x)))
        rows[...] = measure(samples).reshape(rows.shape)
    return Field(
        kind,
        gate.wrap(net.algebra, values) if kind == "output" else values,
        net.classes,
        found,
        grid,
    )
