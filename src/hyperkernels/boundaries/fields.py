"""A quantity of a network at every pixel of a grid."""

from collections.abc import Callable
from typing import Any

import numpy as np

from hyperkernels._checks import Array, allocate, one_of, require_memory
from hyperkernels.algebras import gate
from hyperkernels.algebras.gate import Numbers
from hyperkernels.boundaries.callables import plane_of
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
    """

    def __init__(self, kind: str, values: Numbers, classes: Array, x: Array, y: Array) -> None:
        self.kind, self.values, self.classes, self.x, self.y = kind, values, classes, x, y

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


def field(
    model: Any, plane: Any, shape: int | tuple[int, int] = 512, kind: str = "margin"
) -> Field:
    """A network's "output", "margin", "probability" or "angle" over a grid.

    The margin is the leading score less the next. The angle is `boundary_angle` in the plane.
    `plane` and `shape` are as for `sweep`.
    """
    one_of("field", kind, ("output", "margin", "probability", "angle"))
    net, grid = require_network(model, "a field"), Grid.of(shape)
    require_memory(grid.shape, 4)
    found = plane_of(model, net, plane)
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
        kind, gate.wrap(net.algebra, values) if kind == "output" else values, net.classes, x, y
    )
