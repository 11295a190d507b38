"""A rectangle of a plane in a model's input space, and the grid of pixels on it."""

from typing import Any, NamedTuple

import numpy as np

from hyperkernels._checks import Array, allocate, require_finite, require_memory, whole_number
from hyperkernels.algebras import gate
from hyperkernels.algebras.algebra import COMPLEX, REAL, Algebra
from hyperkernels.algebras.gate import Numbers
from hyperkernels.boundaries.columns import Columns

Extent = tuple[float, float, float, float]
MAX_SIDE = 2**40


def read_extent(extent: Any) -> Extent:
    values = gate.read_reals(extent, "extent")
    if values.shape != (4,):
        raise ValueError(f"extent must be (x0, x1, y0, y1), got {extent!r:.80}")
    x0, x1, y0, y1 = values.tolist()
    if not np.isfinite([x1 - x0, y1 - y0]).all():
        raise ValueError(f"extent must be finite, got {(x0, x1, y0, y1)}")
    if x0 >= x1 or y0 >= y1:
        raise ValueError(
            f"extent is empty or reversed: wanted x0 < x1 and y0 < y1, got {(x0, x1, y0, y1)}"
        )
    return x0, x1, y0, y1


class Grid(NamedTuple):
    """The pixels that a window takes from a whole grid."""

    whole: tuple[int, int]
    rows: range
    columns: range

    @staticmethod
    def of(shape: Any, window: Any = None) -> "Grid":
        sides = (shape, shape) if np.ndim(shape) == 0 else tuple(shape)
        if len(sides) != 2:
            raise ValueError(f"shape must be n or (rows, columns), got {shape!r}")
        rows, columns = (whole_number("each side of shape", side, 1, MAX_SIDE) for side in sides)
        window = (slice(None), slice(None)) if window is None else window
        if not (isinstance(window, tuple | list) and [type(s) for s in window] == [slice, slice]):
            raise TypeError(f"window must be two slices, (rows, columns), got {window!r}")
        if any(s.step is not None and s.step < 1 for s in window):
            raise ValueError(f"a window's slices must run forwards, got {window!r}")
        down: slice = window[0]
        across: slice = window[1]
        return Grid((rows, columns), range(rows)[down], range(columns)[across])

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.rows), len(self.columns)

    def axes(self, extent: Extent) -> tuple[Array, Array]:
        """x and y: the very numbers of np.linspace over the whole grid."""
        require_memory((sum(self.shape),), 32)
        x0, x1, y0, y1 = extent
        return _axis(x0, x1, self.whole[1], self.columns), _axis(y0, y1, self.whole[0], self.rows)

    def pixel_area(self, extent: Extent) -> float:
        x0, x1, y0, y1 = extent
        width, height = (x1 - x0) / self.whole[1], (y1 - y0) / self.whole[0]
        return width * self.columns.step * height * self.rows.step


def _axis(low: float, high: float, count: int, wanted: range) -> Array:
    values = np.arange(wanted.start, wanted.stop, wanted.step) * ((high - low) / max(count - 1, 1))
    values += low
    if count > 1 and count - 1 in wanted:
        values[-1] = high
    return values


class Plane:
    """The points origin + x u + y v, for x and y in an extent.

    Args:
        origin: One sample: (inputs,), or (channels, *positions).
        u: The direction of x, of the same shape.
        v: The direction of y.
        extent: (x0, x1, y0, y1).

    Attributes:
        axis_names: What plots write on the axes, or None.
        marks: The coordinates of the samples that define it, which plots mark, or None.
    """

    columns: Columns | None = None
    axis_names: tuple[str, str] | None = None
    marks: Array | None = None

    def __init__(self, origin: Numbers, u: Numbers, v: Numbers, extent: Any) -> None:
        self._algebra, self._vectors = _vectors("origin, u and v", origin, u, v)
        self.extent = extent
        self._fits_any_algebra = False

    @classmethod
    def of_input(cls, at: Numbers, index: int | tuple[int, int], extent: Any) -> "Plane":
        """The number plane (the first two components) of one input, the others held at `at`.

        For a real model, `index` is a pair of inputs.
        """
        own, (origin,) = _vectors("at", at)
        if origin.ndim > 2:
            raise ValueError(f"at must have shape (inputs,), got {origin.shape[:-1]}")
        inputs, is_pair = len(origin), np.ndim(index) == 1 and np.size(index) == 2
        chosen = [whole_number("index", i, -inputs, inputs - 1) % inputs for i in np.ravel(index)]
        if len(set(chosen)) != 1 + is_pair:
            raise ValueError(f"index must be one input or two different ones, got {index}")
        algebra = COMPLEX if own is REAL and not is_pair else own
        vectors = np.zeros((3, inputs, algebra.dim))
        vectors[0, :, : own.dim] = origin
        for direction, place in enumerate([(chosen[0], 0), (chosen[-1], int(not is_pair))], 1):
            vectors[0][place], vectors[direction][place] = 0, 1
        plane = _spanned(algebra, vectors, extent)
        plane._fits_any_algebra = algebra is not own
        return plane

    @classmethod
    def through(cls, a: Numbers, b: Numbers, c: Numbers, margin: float = 0.25) -> "Plane":
        """The plane through three samples, with a at (0, 0), b on the x axis and true distances."""
        algebra, points = _vectors("the three samples", a, b, c)
        sides = (points[1:] - points[0]).reshape(2, -1)
        scale = np.abs(sides).max() or 1.0
        basis, corners = np.linalg.qr(sides.T / scale)
        given = gate.precision(*gate.read_together(a, b, c)[1])
        blur = 4 * np.finfo(given).eps * np.linalg.norm(points / scale)
        if len(corners) < 2 or abs(np.linalg.det(corners)) <= blur * np.abs(corners).sum():
            raise ValueError("the three samples are collinear, so no one plane passes through them")
        signs = np.sign(np.diag(corners))
        x, y = np.hstack([np.zeros((2, 1)), signs[:, None] * corners * scale])
        room = margin * max(np.ptp(x), np.ptp(y))
        u, v = gate.wrap(algebra, (basis * signs).T.reshape(2, *points.shape[1:]))
        extent = x.min() - room, x.max() + room, y.min() - room, y.max() + room
        plane = cls(gate.wrap(algebra, points[0]), u, v, extent)
        plane.marks = np.column_stack([x, y])
        return plane

    @classmethod
    def of_columns(cls, table: Any, x: Any, y: Any, margin: float = 0.05) -> "Plane":
        """Two columns of a pandas or polars frame or of an array, by name or position.

        The others are held at their median, or at their commonest value if they are not numbers.
        `project` then measures distances in each column's own spread.
        """
        columns = Columns.of(table, x, y)
        origin, u, v = columns.vectors()
        plane = cls(origin, u, v, columns.extent(table, margin))
        across, down = (columns.names[axis] for axis in columns.axes)
        plane.columns, prefix = columns, "" if columns.frame_type else "column "
        plane.axis_names = f"{prefix}{across}", f"{prefix}{down}"
        return plane

    @property
    def algebra(self) -> Algebra:
        return self._algebra

    @property
    def vectors(self) -> Array:
        """The (3, *shape, dim) parts of origin, u and v."""
        return self._vectors.view()  # so that nobody can reshape ours in place

    @property
    def extent(self) -> Extent:
        return self._extent

    @extent.setter
    def extent(self, extent: Any) -> None:
        self._extent = read_extent(extent)

    @property
    def shape(self) -> tuple[int, ...]:
        """That of one sample."""
        return self._vectors.shape[1:-1]

    @property
    def origin(self) -> Numbers:
        return gate.wrap(self.algebra, self.vectors[0])

    @property
    def u(self) -> Numbers:
        return gate.wrap(self.algebra, self.vectors[1])

    @property
    def v(self) -> Numbers:
        return gate.wrap(self.algebra, self.vectors[2])

    def for_model(self, algebra: Algebra, inputs: tuple[Any, ...]) -> "Plane":
        """This plane in a model's algebra, if it suits the model. Layers check any positions."""
        if len(self.shape) != len(inputs) or self.shape[0] != inputs[0]:
            wanted, given = (s[0] if len(s) == 1 else s for s in (inputs, self.shape))
            raise ValueError(f"the model has {wanted} inputs, but the plane has {given}")
        if self.algebra == algebra:
            return self
        if self._fits_any_algebra:
            if algebra.dim < 2:
                raise ValueError("a real input has no plane of its own: give of_input two indices")
            vectors = np.pad(self.vectors, ((0, 0), (0, 0), (0, algebra.dim - 2)))
        else:
            given = gate.read_as(gate.wrap(self.algebra, self.vectors), algebra, "the plane")
            vectors = gate.embedded(given, algebra)
        plane = _spanned(algebra, vectors, self.extent)
        plane.columns, plane.axis_names, plane.marks = self.columns, self.axis_names, self.marks
        return plane

    def at(self, x: Any, y: Any) -> Numbers:
        """The points at these coordinates, which broadcast: (..., *shape)."""
        origin, u, v = self.vectors
        new_axes = tuple(range(-u.ndim, 0))
        x, y = (np.expand_dims(gate.read_reals(c, "a coordinate"), new_axes) for c in (x, y))
        points = allocate(np.broadcast_shapes(x.shape, y.shape, u.shape), u.dtype)
        return gate.wrap(self.algebra, np.add(origin + x * u, y * v, out=points))

    def points(self, shape: int | tuple[int, int]) -> Numbers:
        """The (rows, columns, inputs) points of a grid, with x and y from `numpy.linspace`."""
        x, y = Grid.of(shape).axes(self.extent)
        return self.at(x, y[:, None])

    def project(self, samples: Numbers) -> tuple[Array, Array]:
        """The (samples, 2) coordinates of the nearest points, and the distances from them."""
        if self.columns is not None:
            return self.columns.project(samples)
        offsets, directions = self.offsets(samples), self.vectors[1:].reshape(2, -1)
        coordinates = offsets @ np.linalg.pinv(directions)
        return coordinates, np.linalg.norm(offsets - coordinates @ directions, axis=-1)

    def offsets(self, samples: Numbers) -> Array:
        """From the origin, as (..., reals)."""
        parts = gate.embedded(gate.read_as(samples, self.algebra, "samples"), self.algebra)
        if self.shape == (1,) and parts.ndim < 3:
            parts = parts[..., None, :]
        first = -1 - len(self.shape)
        if parts.shape[first:-1] != self.shape:
            sides = ", ".join(map(str, self.shape))
            raise ValueError(f"samples must have shape (samples, {sides}), got {parts.shape[:-1]}")
        return np.asarray(parts - self.vectors[0]).reshape(
            *parts.shape[:first], self.vectors[0].size
        )

    def __repr__(self) -> str:
        inputs = " x ".join(map(str, self.shape))
        return f"Plane({self.algebra.name}, {inputs} inputs, extent={self.extent})"


def _spanned(algebra: Algebra, vectors: Array, extent: Any) -> Plane:
    origin, u, v = gate.wrap(algebra, vectors)
    return Plane(origin, u, v, extent)


def _vectors(name: str, *given: Numbers) -> tuple[Algebra, Array]:
    algebra, found = gate.read_together(*given)
    shapes = [parts.shape[:-1] or (1,) for parts in found]
    if len(set(shapes)) > 1 or len(shapes[0]) > 3 or 0 in shapes[0]:
        raise ValueError(
            f"{name} must have shape (inputs,) or (channels, *positions), got "
            f"{', '.join(map(str, shapes))}"
        )
    vectors = [gate.embedded(parts, algebra).reshape(*shapes[0], algebra.dim) for parts in found]
    for vector in vectors:
        require_finite(name, vector)
    return algebra, np.array(vectors, np.float64)


def plane_for(plane: Any, algebra: Algebra, inputs: tuple[Any, ...]) -> Plane:
    """A Plane that suits the model, or a bare extent if it has just two real coordinates."""
    if isinstance(plane, Plane):
        return plane.for_model(algebra, inputs)
    extent = read_extent(plane)
    coordinates = algebra.dim * inputs[0] if len(inputs) == 1 else "positions"
    if coordinates != 2:
        raise ValueError(
            f"a bare extent needs a model with two real coordinates, and this one has "
            f"{coordinates}: give an hk.Plane"
        )
    return _spanned(algebra, np.eye(3, 2, -1).reshape(3, *inputs, -1), extent)
