"""A network restricted to a plane, where its first net input is affine in two coordinates."""

import math
from typing import Any, NamedTuple

import numpy as np

from hyperkernels._checks import Array, require_finite
from hyperkernels.algebras import gate
from hyperkernels.algebras.algebra import Algebra
from hyperkernels.algebras.products import matmul
from hyperkernels.boundaries.planes import Extent, Plane
from hyperkernels.networks.program import Program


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


def first_net_inputs(algebra: Algebra, weight: Array, bias: Array, vectors: Array) -> Array:
    """In float64, (units, planes, 3, dim) from (planes, 3, inputs, dim) origins and directions."""
    columns = vectors.reshape(-1, *vectors.shape[2:]).swapaxes(0, 1)
    images = gate.parts(matmul(gate.wrap(algebra, weight), gate.wrap(algebra, columns)))
    images = images.reshape(len(weight), len(vectors), 3, algebra.dim)
    images[:, :, 0] += bias[:, None]
    return images


def snapshot(program: Program) -> Program:
    """A copy that later changes to the network leave alone."""
    steps = []
    for index, step in enumerate(program.steps):
        require_finite(f"layer {index}'s weight", step.weight)
        require_finite(f"layer {index}'s bias", step.bias)
        shifts = None if step.shifts is None else step.shifts.copy()
        steps.append(step._replace(weight=step.weight.copy(), bias=step.bias.copy(), shifts=shifts))
    return program._replace(steps=steps)


class Section(NamedTuple):
    """`program` takes a chart's two real coordinates in place of the network's inputs."""

    program: Program
    chart: Chart

    @staticmethod
    def of(program: Program, plane: Plane) -> "Section":
        chart, first = Chart.of(plane.extent), program.steps[0]
        vectors = chart.vectors(plane)[None]
        images = first_net_inputs(program.algebra, first.weight, first.bias, vectors)
        return Section.from_images(program, chart, images[:, 0])

    @staticmethod
    def from_images(program: Program, chart: Chart, images: Array) -> "Section":
        first, *rest = program.steps
        first = first._replace(
            scheme=program.algebra.times_real, weight=images[:, 1:], bias=images[:, 0]
        )
        return Section(program._replace(steps=[first, *rest]), chart)

    def samples(self, x: Array, y: Array) -> Array:
        return np.stack(self.chart.local(x, y), axis=-1)[..., None]

    def labels_at(self, x: Array, y: Array) -> Array:
        return self.program.run("LABELS", self.samples(x, y))[:, 0, 0]


def kernel_group(section: Section, images: Array, xs: Array, ys: Array, labels: Array) -> Any:
    """What the sweep kernel takes for pictures that differ from `section` only in their images.

    `images` is (units, pictures, 3, dim); `xs` and `ys` have one row, or one for each picture.
    """
    program = section.program.separated()
    first, dtype = program.steps[0], program.dtype
    assert first.scheme is not None
    model = program._replace(steps=[first._replace(scheme=None), *program.steps[1:]]).model()
    with np.errstate(over="ignore", invalid="ignore"):
        if first.scheme is not program.algebra.times_real:
            images = np.tensordot(images, first.scheme.out, (3, 1))
        frames = np.ascontiguousarray(images.transpose(1, 3, 0, 2), dtype)
    xs, ys = (np.broadcast_to(a.astype(dtype), (len(frames), a.shape[-1])) for a in (xs, ys))
    return model, frames, xs, ys, labels
