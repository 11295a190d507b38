"""A network restricted to planes, where all that is affine in two coordinates is computed once."""

import math
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from hyperkernels._checks import Array, require_finite
from hyperkernels._kernels import FLOAT64
from hyperkernels._nodes import Frames, Node, Value, renumbered
from hyperkernels.boundaries.planes import Extent, Plane
from hyperkernels.networks.graph import Graph
from hyperkernels.networks.passes import provable
from hyperkernels.networks.program import Program

if TYPE_CHECKING:
    from hyperkernels._kernels.core import Model

COORDINATES = Value(0, (2,), 1)


class Chart(NamedTuple):
    """Coordinates of size 1 at most, from the extent's point nearest to (0, 0).

    In them float32 resolves an extent of any size, at any distance from the origin.
    """

    anchor: tuple[float, float]
    scale: tuple[float, float]

    @staticmethod
    def of(extent: Extent) -> "Chart":
        x0, x1, y0, y1 = extent
        width, height = (2.0 ** min(math.frexp(size)[1], 1023) for size in (x1 - x0, y1 - y0))
        return Chart((min(max(x0, 0), x1), min(max(y0, 0), y1)), (width, height))

    def local(self, x: Array, y: Array) -> tuple[Array, Array]:
        return (x - self.anchor[0]) / self.scale[0], (y - self.anchor[1]) / self.scale[1]

    def vectors(self, plane: Plane) -> Array:
        origin, u, v = plane.vectors
        anchor = origin + self.anchor[0] * u + self.anchor[1] * v
        return np.array([anchor, self.scale[0] * u, self.scale[1] * v])


def chart_vectors(planes: list[Plane]) -> Array:
    """(planes, 3, inputs, dim)."""
    return np.array([Chart.of(plane.extent).vectors(plane) for plane in planes])


def images_of(graph: Graph, number: int, vectors: Array) -> Array:
    """In float64, what an affine value makes of each plane's origin, u and v."""
    origins = np.repeat(vectors[:, 0], 2, axis=0)
    directions = vectors[:, 1:].reshape(origins.shape)
    values, changes = Program(graph.up_to(number, FLOAT64)).push_forward(origins, directions)
    changes = changes.reshape(len(vectors), 2, -1, graph.algebra.dim)
    return np.concatenate([values[::2].reshape(changes[:, :1].shape), changes], axis=1)


def frame_node(value: Value, images: Array) -> Node:
    return Node("Frame", (COORDINATES,), value, {"frames": Frames(images)}, is_affine=True)


def on_planes(program: Program, vectors: Array) -> Program:
    """It takes a chart's coordinates, and later changes to the network leave it alone."""
    graph = program.graph
    is_affine, rest = {0: True}, []
    # Value 0 will be the coordinates, so until all are numbered again the input goes by -1.
    given = graph.given._replace(number=-1)
    for node in graph.nodes:
        for name, array in zip(node.names, node.parameters, strict=False):
            require_finite(f"{node.place}'s {name}", array)
        is_affine[node.result.number] = node.is_affine and all(
            is_affine[value.number] for value in node.sources
        )
        if not is_affine[node.result.number]:
            sources = tuple(value if value.number else given for value in node.sources)
            copies = tuple(array.copy() for array in node.parameters)
            rest.append(provable(node)._replace(sources=sources, parameters=copies, layer=None))
    read = [
        value for node in graph.nodes if not is_affine[node.result.number] for value in node.sources
    ]
    frames = [
        frame_node(value if value.number else given, images_of(graph, value.number, vectors))
        for value in sorted({*read, graph.output})
        if is_affine[value.number]
    ]
    nodes = renumbered([*frames, *rest])
    return program._replace(graph=Graph(graph.algebra, graph.dtype, COORDINATES, nodes))


def on_one_plane(program: Program, index: int) -> Program:
    """From the result of `on_planes`."""
    nodes = [
        frame_node(node.result, node.settings["frames"].images[index : index + 1])
        if node.kind == "Frame"
        else node
        for node in program.graph.nodes
    ]
    return program._replace(graph=program.graph.with_nodes(nodes))


class Section(NamedTuple):
    """`program` takes a chart's two real coordinates in place of the network's inputs."""

    program: Program
    chart: Chart

    @staticmethod
    def of(program: Program, plane: Plane) -> "Section":
        return Section(on_planes(program, chart_vectors([plane])), Chart.of(plane.extent))

    def samples(self, x: Array, y: Array) -> Array:
        return np.stack(self.chart.local(x, y), axis=-1)[..., None]

    def labels_at(self, x: Array, y: Array) -> Array:
        return self.program.run("LABELS", self.samples(x, y))[:, 0, 0]


class Group(NamedTuple):
    """What the sweep kernel takes for one program. Each array has a first axis of pictures."""

    model: "Model"
    rule: Any
    xs: Array
    ys: Array
    labels: Array
    bare_frames: Array | None  # for one number whose quadrant is read as it stands

    @staticmethod
    def of(program: Program, xs: Array, ys: Array, labels: Array) -> "Group":
        """`xs` and `ys` have one row, or one for each picture."""
        graph, rule, dtype = program.graph, program.rule, program.dtype
        assert rule is not None
        xs, ys = (np.broadcast_to(a.astype(dtype), (len(labels), a.shape[-1])) for a in (xs, ys))
        is_bare = len(graph.nodes) == 1 and (rule.kind, rule.planes) == ("QUADRANT", 2)
        frames = None
        if is_bare and rule.constants is None:
            frames = graph.nodes[0].settings["frames"].compiled(dtype)
        return Group(graph.model(), rule.compiled(dtype), xs, ys, labels, frames)
