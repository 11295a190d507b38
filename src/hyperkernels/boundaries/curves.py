"""Boundary curves from a grid of labels.

Contouring one class at a time would cost the grid's area for each class, and could not tell which
neighbour a stretch borders. Here a vertex is a pixel edge with two different labels; vertices of
one pair of classes join across the cells between four pixels, and bisection refines them.
"""

from typing import Any, NamedTuple, Protocol

import numpy as np

from hyperkernels._checks import Array

BISECTIONS = 8


class Source(Protocol):
    def labels_at(self, x: Array, y: Array) -> Array: ...


class Curve(NamedTuple):
    """A stretch of boundary.

    Attributes:
        classes: The labels on its two sides, in the order of the model's classes.
        points: (n, 2) coordinates. A closed curve ends on its first point.
    """

    classes: tuple[Any, Any]
    points: Array

    def __array__(self, dtype: Any = None, copy: Any = None) -> Array:
        return np.array(self.points, dtype, copy=copy)


class Tracing(NamedTuple):
    curves: list[Curve]
    junctions: Array  # (n, 2): where three or more classes meet


class _Edges(NamedTuple):
    """From the pixel (row, column) to the next one right or, if `upright`, above."""

    row: Array
    column: Array
    upright: Array
    start: Array
    end: Array


def _edges(labels: Array, class_count: int) -> _Edges:
    found, width = [], labels.shape[1]
    step = max(1, 2**20 // width)
    for first in range(0, len(labels), step):
        slab = labels[first : first + step + 1]
        for upright, changes in enumerate(
            (slab[:step, 1:] != slab[:step, :-1], slab[1:] != slab[:-1])
        ):
            row, column = np.divmod(np.flatnonzero(changes), max(1, width - 1 + upright))
            found.append(np.stack([row + first, column, np.full_like(row, upright)]))
    row, column, upright = np.concatenate(found, axis=1)
    start, end = labels[row, column], labels[row + upright, column + 1 - upright]
    defined = np.maximum(start, end) < class_count
    return _Edges(*(np.asarray(values)[defined] for values in (row, column, upright, start, end)))


def _refined(edges: _Edges, x: Array, y: Array, source: Source) -> Array:
    low = np.stack([x[edges.column], y[edges.row]])
    high = np.stack([x[edges.column + 1 - edges.upright], y[edges.row + edges.upright]])
    for _ in range(BISECTIONS):
        middle = (low + high) / 2
        same = source.labels_at(*middle) == edges.start
        low, high = np.where(same, middle, low), np.where(same, high, middle)
    return np.asarray((low + high).T / 2)


def _join(edges: _Edges, pairs: Array, points: Array, width: int) -> tuple[Array, Array, Array]:
    """Links between vertices; the junction that each vertex ends in, or -1; the junctions."""
    # An edge borders two cells. Sides 0 to 3 go round a cell from its bottom, so that where a pair
    # of classes crosses all four, neighbours in that order turn about a corner.
    cell = (edges.row + 1) * (width + 1) + edges.column + 1
    cells = np.concatenate([cell, cell - np.where(edges.upright, 1, width + 1)])
    sides = np.concatenate([3 * edges.upright, 2 - edges.upright])
    vertices = np.tile(np.arange(len(pairs)), 2)
    order = np.lexsort((sides, pairs[vertices], cells))
    cells, vertices = cells[order], vertices[order]
    continues = (cells[1:] == cells[:-1]) & (pairs[vertices[1:]] == pairs[vertices[:-1]])
    position = np.arange(len(cells))
    position -= np.maximum.accumulate(np.where(np.append(False, continues), 0, position))
    first = np.flatnonzero(continues & (position[:-1] % 2 == 0))
    loose = np.ones(len(cells), bool)
    loose[first] = loose[first + 1] = False
    _, group, sizes = np.unique(cells[loose], return_inverse=True, return_counts=True)
    centres = np.stack([np.bincount(group, axis) for axis in points[vertices[loose]].T], axis=1)
    meeting = sizes[group] > 2
    ends = np.stack([vertices[loose][meeting], (np.cumsum(sizes > 2) - 1)[group][meeting]])
    return (
        np.stack([vertices[first], vertices[first + 1]]),
        ends,
        (centres / sizes[:, None])[sizes > 2],
    )


def _chains(links: Array, count: int) -> list[Array]:
    """The vertices of each path or loop, in order. A loop ends on its first vertex."""
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components, depth_first_order

    def graph(edges: Array) -> Any:
        return coo_array(
            (np.ones(edges.shape[1]), tuple(edges.astype(np.int32))), (count, count)
        ).tocsr()

    chains, chain = connected_components(graph(links), directed=False)
    is_loop = np.bincount(chain[links[0]], minlength=chains) == np.bincount(chain)
    owners, first_link = np.unique(chain[links[0]], return_index=True)
    links = np.delete(links, first_link[is_loop[owners]], axis=1)
    # Tie the chains end to start, so that one walk puts them all in order.
    ends = np.repeat(np.arange(count), 2 - np.bincount(links.ravel(), minlength=count))
    ends = ends[np.argsort(chain[ends], kind="stable")]
    tied = graph(np.hstack([links, [ends[1:-1:2], ends[2::2]]]))
    walk = depth_first_order(tied, ends[0], directed=False, return_predecessors=False)
    paths = np.split(walk, np.cumsum(np.bincount(chain))[:-1])
    return [np.append(p, p[0]) if loop else p for p, loop in zip(paths, is_loop, strict=True)]


def trace(labels: Array, classes: Array, x: Array, y: Array, source: Source) -> Tracing:
    edges = _edges(labels, len(classes)) if labels.size else None
    if edges is None or not len(edges.row):
        return Tracing([], np.zeros((0, 2)))
    points = _refined(edges, x, y, source)
    low, high = np.minimum(edges.start, edges.end), np.maximum(edges.start, edges.end)
    links, ends, junctions = _join(
        edges, low.astype(np.int64) * len(classes) + high, points, len(x)
    )
    ending: dict[int, list[int]] = {}
    for vertex, junction in ends.T.tolist():
        ending.setdefault(vertex, []).append(junction)
    names, curves = classes.tolist(), []
    for path in _chains(links, len(points)):
        before, after = ending.get(path[0], []), ending.get(path[-1], [])
        if len(path) == 1:
            before, after = before[:1], before[1:]
        line = np.concatenate([junctions[before], points[path], junctions[after]])
        curves.append(Curve((names[low[path[0]]], names[high[path[0]]]), line))
    return Tracing(curves, junctions)
