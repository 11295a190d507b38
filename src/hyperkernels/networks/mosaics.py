"""One long signal or large image, run as a batch of overlapping pieces of itself.

That fills the lanes and the threads, and keeps the scratch bounded. Each piece is padded as if it
were whole, so only outputs that no such false edge reaches are kept.
"""

import itertools
import math
from collections.abc import Callable, Sequence
from typing import NamedTuple, TypeAlias

import numpy as np

from hyperkernels._checks import Array, allocate
from hyperkernels._nodes import Node, Shape, Value, Window, renumbered
from hyperkernels.networks.graph import Graph

Run: TypeAlias = Callable[[Graph, Array], Array]
Place: TypeAlias = tuple[slice, ...]

_LEAST_SIDES = {1: 512, 2: 80}  # of a piece, by the number of axes
_MARGINS_IN_A_SIDE = 5  # more would compute less twice, but fall further out of cache
_PIECES_BY_AXIS = {1: 16, 2: 4}
_LEAST_PIECES = 4
_BATCH = 32  # pieces: whole tiles for two threads, or for more in float64


class Extent(NamedTuple):
    """A value of one piece, along one axis."""

    size: int
    stride: int  # in the input's positions
    first: int  # the positions that no false edge reaches
    stop: int

    def through(self, window: Window) -> "Extent":
        first = math.ceil((self.first + window.before) / window.stride)
        stop = (self.stop + window.before - window.extent) // window.stride + 1
        size = window.outputs(self.size)
        return Extent(size, self.stride * window.stride, first, min(stop, size))


def _extents(nodes: Sequence[Node], axis: int, size: int) -> list[Extent] | None:
    """Of each value; None if branches step differently, and so do not line up piece by piece."""
    found = [Extent(size, 1, 0, size)]
    for node in nodes:
        sources = [found[value.number] for value in node.sources]
        if len({(each.size, each.stride) for each in sources}) > 1:
            return None
        extent = sources[0]._replace(
            first=max(each.first for each in sources), stop=min(each.stop for each in sources)
        )
        windows = node.settings.get("windows")
        found.append(extent.through(windows[axis]) if windows else extent)
    return found


class Cut(NamedTuple):
    """One piece along one axis: where it reads, which of its outputs count, and where they go."""

    reads: slice
    kept: slice
    writes: slice


def _cuts(whole: Extent, piece: Extent, length: int, side: int) -> list[Cut]:
    step, cuts, done = (piece.stop - piece.first) * piece.stride, [], 0
    for start in [*range(0, length - side, step), length - side]:
        offset = start // piece.stride
        stop = whole.size if start == length - side else offset + piece.stop
        cuts.append(
            Cut(slice(start, start + side), slice(done - offset, stop - offset), slice(done, stop))
        )
        done = stop
    return cuts


def _side(length: int, margin: int, axes: int) -> int:
    """Of equal pieces that share a margin, and are of a number that fills the lanes."""
    step = max(_LEAST_SIDES[axes], _MARGINS_IN_A_SIDE * margin) - margin
    count, multiple = max(1, math.ceil((length - margin) / step)), _PIECES_BY_AXIS[axes]
    if count > multiple // 2:
        count = math.ceil(count / multiple) * multiple
    return math.ceil((length - margin) / count) + margin


class Mosaic(NamedTuple):
    piece: Graph
    cuts: list[list[Cut]]  # by axis

    @staticmethod
    def of(graph: Graph) -> "Mosaic | None":
        """For a graph all of whose values have positions, if its input is large enough."""
        lengths, sizes, cuts = graph.given.shape[1:], [], []
        for axis, length in enumerate(lengths):
            extents = _extents(graph.nodes, axis, length)
            if extents is None:
                return None
            whole = extents[-1]
            margin = max(0, length - (whole.stop - whole.first) * whole.stride)
            side = _side(length, margin, len(lengths))
            # The last piece starts on a stride and ends at the edge, and all have its size.
            side = min(length, side + (length - side) % whole.stride)
            extents = _extents(graph.nodes, axis, side)
            if extents is None or (side < length and extents[-1].stop <= extents[-1].first):
                return None
            sizes.append([extent.size for extent in extents])
            everything = [Cut(slice(None), slice(None), slice(None))]
            cuts.append(everything if side == length else _cuts(whole, extents[-1], length, side))
        if math.prod(lengths) < _LEAST_PIECES * math.prod(each[0] for each in sizes):
            return None
        return Mosaic(_resized(graph, list(zip(*sizes, strict=True))), cuts)

    def fill(self, samples: Array, run: Run, take: Callable[[int, Place, Array], None]) -> None:
        """Gives `take` each stretch of the outputs, with its sample's number and its place."""
        indices = enumerate(np.ndindex(samples.shape[: -2 - len(self.cuts)]))
        pieces = (
            (k, index, cuts) for k, index in indices for cuts in itertools.product(*self.cuts)
        )
        while batch := list(itertools.islice(pieces, _BATCH)):
            given = [samples[index][:, *(cut.reads for cut in cuts)] for _, index, cuts in batch]
            results = run(self.piece, np.stack(given))
            for (number, _, cuts), result in zip(batch, results, strict=True):
                take(
                    number,
                    tuple(cut.writes for cut in cuts),
                    result[:, *(cut.kept for cut in cuts)],
                )


class Assembly(NamedTuple):
    """A graph as a mosaic and, if it takes the mean over all positions, what follows that."""

    mosaic: Mosaic
    pieced: Value
    rest: Graph | None

    @staticmethod
    def of(graph: Graph) -> "Assembly | None":
        flat = [k for k, node in enumerate(graph.nodes) if len(node.result.shape) == 1]
        local, rest = graph, None
        if flat:
            mean, later = graph.nodes[max(0, flat[0] - 1)], graph.nodes[flat[0] + 1 :]
            whole = [Window(n, n) for n in mean.sources[0].shape[1:]]
            is_mean = mean.kind == "Average" and list(mean.settings["windows"]) == whole
            start = graph.nodes[flat[0]].result
            if not is_mean or any(x.number < start.number for node in later for x in node.sources):
                return None
            local = graph.up_to(mean.sources[0].number, graph.dtype)
            rest = Graph(
                graph.algebra,
                graph.dtype,
                start._replace(number=0),
                renumbered(later, start.number),
            )
        mosaic = Mosaic.of(local)
        return mosaic and Assembly(mosaic, local.output, rest)

    def outputs(self, samples: Array, count: int, run: Run) -> Array:
        """Those of the mosaic, or their means."""
        (channels, *positions), dim = self.pieced.shape, self.pieced.dim
        if self.rest is None:
            out = allocate((count, channels, *positions, dim), self.mosaic.piece.dtype)
        else:
            out = np.zeros((count, channels, dim))

        def take(number: int, place: Place, stretch: Array) -> None:
            if self.rest is None:
                out[number][:, *place] = stretch
                return
            for c in range(dim):  # NumPy is slow to sum beside a short last axis
                out[number, :, c] += stretch[..., c].sum(tuple(range(1, stretch.ndim - 1)))

        self.mosaic.fill(samples, run, take)
        return out if self.rest is None else out / math.prod(positions)


def _resized(graph: Graph, positions: list[Shape]) -> Graph:
    values = [graph.given, *(node.result for node in graph.nodes)]
    values = [value._replace(shape=(value.shape[0], *positions[value.number])) for value in values]
    nodes = [
        node._replace(
            sources=tuple(values[x.number] for x in node.sources), result=values[node.result.number]
        )
        for node in graph.nodes
    ]
    return Graph(graph.algebra, graph.dtype, values[0], nodes)
