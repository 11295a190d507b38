"""A classifier on rows of reals: its classes, the slopes of its leads, and bounds on those."""

import math
from typing import Any, NamedTuple

import numpy as np

from hyperkernels._checks import Array
from hyperkernels._kernels import limits, modules
from hyperkernels._nodes import Shape
from hyperkernels.algebras import gate
from hyperkernels.algebras.gate import Numbers
from hyperkernels.boundaries.geometry import require_network
from hyperkernels.networks.network import Network
from hyperkernels.networks.passes import provable

_ENCLOSURE_BYTES = 2**27  # for one vector of blocks, on each thread
_VECTOR_BYTES = 64  # the widest, so that no result depends on the instruction set's


class Classifier:
    """A row holds the components that may move: for real samples, just the first of each input.

    A row's "number" is its best score's: its class, or its quadrant where those share classes.
    """

    def __init__(self, net: Network, shape: Shape, dim: int) -> None:
        program, self.rule, self.classes = net.classifier(net.program(shape))
        graph = program.graph.with_nodes([*map(provable, program.graph.nodes)])
        self.program, self.dtype = program._replace(graph=graph), graph.dtype
        self.shape, self.dim, self.reals = shape, dim, math.prod(shape) * dim
        self.reads_bits = self.rule.kind in ("SIGN", "QUADRANT")
        self.owners = np.arange(self.rule.scores) if self.rule.owners is None else self.rule.owners
        self.epsilon = float(np.finfo(self.dtype).eps)

    @classmethod
    def reading(cls, model: Any, purpose: str, x: Numbers) -> tuple["Classifier", Array, Shape]:
        """Also the rows of x, and the shape of its samples' axes."""
        net = require_network(model, purpose)
        program = net.program_for(x)
        samples, leading = program.samples(x)
        self = cls(net, program.graph.given.shape, samples.shape[-1])
        return self, samples.reshape(-1, self.reals).astype(np.float64), leading

    def parts(self, rows: Array) -> Array:
        return rows.reshape(len(rows), *self.shape, self.dim)

    def as_numbers(self, rows: Array, leading: Shape) -> Numbers:
        parts = rows.reshape(*leading, *self.shape, self.dim)
        return parts[..., 0] if self.dim == 1 else gate.wrap(self.program.algebra, parts)

    def numbers(self, rows: Array) -> Array:
        """-1 where the output is not finite."""
        unpooled = self.program._replace(rule=self.rule._replace(owners=None, classes=None))
        found = unpooled.run("LABELS", self.parts(rows))[:, 0, 0].astype(np.intp)
        return np.where(found < self.rule.scores, found, -1)

    def is_other(self, rows: Array, numbers: Array) -> Array:
        found = self.numbers(rows)
        return np.asarray((found >= 0) & (self.owners[found] != self.owners[numbers]))

    def stays_in_class(self, numbers: Array, holds: Array) -> Array:
        """Given which leads hold. A bit may flip, if every quadrant that it leads to shares it."""
        if self.rule.owners is None:
            return np.asarray(holds.all(axis=1))
        fixed = holds @ (1 << np.arange(self.rule.planes))
        possible = (np.arange(self.rule.scores) ^ numbers[:, None]) & fixed[:, None] == 0
        return np.asarray(~(possible & (self.owners != self.owners[numbers, None])).any(axis=1))

    def leads(self, rows: Array, numbers: Array) -> Array:
        """(rows, planes): over each class, or of each bit on its own side."""
        scores = self.program.run("SCORES", self.parts(rows))[..., 0].astype(np.float64)
        if self.reads_bits:
            return scores[:, 1 << np.arange(self.rule.planes)] * self._signs(numbers)
        own = np.arange(self.rule.planes) == numbers[:, None]
        return np.where(own, np.inf, scores[own][:, None] - scores)

    def _signs(self, numbers: Array) -> Array:
        return 2.0 * (numbers[:, None] >> np.arange(self.rule.planes) & 1) - 1

    def slopes(self, rows: Array, numbers: Array, rivals: Array) -> Array:
        """Of one lead for each row."""
        seeds = -1.0 * (np.arange(self.rule.planes) == rivals[:, None])
        if self.reads_bits:
            seeds *= -self._signs(numbers)
        else:
            seeds[np.arange(len(rows)), numbers] += 1
        found = self.program.pull_back(self.parts(rows), seeds[..., None])
        return found[..., : self.dim].reshape(len(rows), -1).astype(np.float64)


class Leads(NamedTuple):
    """On the side asked for, each lead is within `slack` of centre + Σ t_k slope_k."""

    centre: Array  # (blocks, planes); infinite for a class's lead over itself
    slack: Array
    slopes: Array  # (blocks, planes, axes)
    blame: Array  # (blocks, axes): how much of the slack each axis of a box has caused

    def least(self, is_ball: bool = False) -> Array:
        """Each lead's least value on each block; NaN if unknown."""
        with np.errstate(invalid="ignore", over="ignore"):
            reach = np.linalg.norm(self.slopes, 2 if is_ball else 1, axis=2) * (1 + 1e-9)
            return np.asarray(self.centre - self.slack - reach)


class Bounder:
    """Bounds blocks of centre + Σ t_k half_k axis_k, with t in the unit ball or its box.

    Args:
        axes: Rows of reals, or the indices of single ones. Too many of them for the memory are
            left out of `Leads.slopes`, and bounded as plain intervals.
    """

    def __init__(
        self, classifier: Classifier, axes: Array, *, is_ball: bool, from_above: bool
    ) -> None:
        self.classifier, self.axes, graph = classifier, axes, classifier.program.graph
        sizes = [math.prod(node.result.shape) * node.result.dim for node in graph.operations]
        self.inputs = math.prod(graph.given.shape)
        largest = max([self.inputs * graph.algebra.dim, *sizes])
        most = min(_ENCLOSURE_BYTES // (2 * _VECTOR_BYTES * largest), limits.MAX_DIRECTIONS)
        self.kept = len(axes) if len(axes) <= max(most, 2) else 0
        bent = sum(size for size, n in zip(sizes, graph.operations, strict=True) if not n.is_affine)
        kept = axes[: self.kept]
        dense = kept if axes.ndim == 2 else np.arange(classifier.reals) == kept[:, None]
        planes = (
            self._whole(dense).swapaxes(1, 2).reshape(self.kept, self.inputs * graph.algebra.dim)
        )
        self.kernel = modules[graph.dtype].LeadBounder(
            graph.model(),
            classifier.rule.compiled(graph.dtype),
            np.ascontiguousarray(planes, graph.dtype),
            is_ball,
            from_above,
            max(self.kept, min(self.kept + bent, most)),
        )

    def _whole(self, rows: Array) -> Array:
        parts = rows.reshape(len(rows), self.inputs, self.classifier.dim)
        return gate.embedded(parts, self.classifier.program.algebra)

    def reach(self, halves: Array) -> Array:
        """How far each real moves in a box."""
        if self.axes.ndim == 2:
            return np.asarray(halves @ np.abs(self.axes))
        moved = np.zeros((len(halves), self.classifier.reals))
        moved[:, self.axes] = halves
        return moved

    def bound(self, centres: Array, halves: Array, numbers: Array, blur: Any = 0) -> Leads:
        """`blur` is the size of any terms that cancelled in the centres."""
        c, count, reach = self.classifier, len(centres), self.reach(halves)
        # The centre, the axes, the halves, their products and a point are each rounded once.
        radii = 3 * c.epsilon * (np.abs(centres) + reach + blur) + np.finfo(c.dtype).tiny
        radii += 0 if self.kept else reach
        given = np.column_stack([halves[:, : self.kept], numbers])[..., None]
        out = np.empty((count, (c.rule.planes + 1) * (self.kept + 2), 1), c.dtype)
        self.kernel.bound(c.parts(centres), c.parts(radii), given, out)
        rows = out.reshape(count, -1, self.kept + 2).astype(np.float64, copy=False)
        if not c.reads_bits:
            rows[np.arange(count), numbers, 0] = np.inf
        return Leads(rows[:, :-1, 0], rows[:, :-1, 1], rows[:, :-1, 2:], rows[:, -1, 2:])
