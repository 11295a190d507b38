"""The result of a sweep, and what can be measured on it."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from hyperkernels._checks import Array
from hyperkernels.algebras.gate import Numbers
from hyperkernels.boundaries.components import find_pieces
from hyperkernels.boundaries.curves import Curve, Source, trace
from hyperkernels.boundaries.planes import Grid, Plane
from hyperkernels.networks.labels import encode

_SLAB_PIXELS = 2**18


class Regions:
    """A model's decision regions on a grid.

    Attributes:
        labels: (rows, columns) indices into `classes`. The type's largest value is "undefined".
        classes: All of the model's labels, present or not.
        x: The columns' coordinates.
        y: The rows' coordinates, rising with the row.
        plane: The plane that was swept.
        proved: The share of pixels that were filled by proof and never evaluated.
    """

    def __init__(
        self, labels: Array, classes: Array, plane: Plane, grid: Grid, source: Source, proved: float
    ) -> None:
        self.labels, self.classes, self.plane, self.proved = labels, classes.copy(), plane, proved
        self.x, self.y = grid.axes(plane.extent)
        self.pixel_area = grid.pixel_area(plane.extent)
        self.source = source

    @property
    def undefined(self) -> Array:
        """Where the model's output is not finite."""
        return np.asarray(self.labels >= len(self.classes))

    def _slabs(self) -> Iterator[slice]:
        step = max(1, _SLAB_PIXELS // max(1, len(self.x)))
        return (slice(start, start + step) for start in range(0, len(self.y), step))

    def counts(self) -> Array:
        """The number of pixels of each class."""
        total = np.zeros(len(self.classes) + 1)
        for rows in self._slabs() if self.labels.size else ():
            flat = self.labels[rows].ravel()
            starts = np.append(0, np.flatnonzero(flat[1:] != flat[:-1]) + 1)
            runs = np.minimum(flat[starts], len(self.classes))
            total += np.bincount(runs, np.diff(starts, append=len(flat)), len(total))
        return total[:-1].astype(np.int64)

    def areas(self) -> dict[Any, float]:
        """Each class's area, in the plane's coordinates. Every pixel has an equal share."""
        areas = self.counts() * self.pixel_area
        return dict(zip(self.classes.tolist(), areas.tolist(), strict=True))

    def components(self) -> dict[Any, int]:
        """Each class's number of connected pieces.

        Pixels connect along edges, and at a corner between two other, different classes, as at
        the tip of a wedge. The squares of a chequerboard stay apart.
        """
        present = zip(self.classes.tolist(), self.counts(), strict=True)
        return {
            label: len(np.unique(find_pieces(self.labels, k)[1])) if n else 0
            for k, (label, n) in enumerate(present)
        }

    def component_areas(self, label: Any) -> Array:
        """The areas of one class's connected pieces, largest first."""
        number = int(encode(np.array([label], object), self.classes)[0])
        patches, pieces = find_pieces(self.labels, number)
        sizes = np.zeros(len(pieces) + 1, np.int64)
        np.add.at(sizes, patches, 1)
        return np.sort(np.bincount(pieces, sizes[1:]))[::-1] * self.pixel_area

    def agreement(self, other: "Regions") -> float:
        """The share of pixels where another sweep has the same label, or both are undefined."""
        if not isinstance(other, Regions):
            raise TypeError(f"wanted another sweep's result, got {type(other).__name__}")
        if not (np.array_equal(self.x, other.x) and np.array_equal(self.y, other.y)):
            raise ValueError(
                f"the grids differ: shape {self.labels.shape} on {self.plane.extent}, "
                f"and shape {other.labels.shape} on {other.plane.extent}"
            )
        index = {label: k for k, label in enumerate(self.classes.tolist())}
        ours = [index.get(label, -1) for label in other.classes.tolist()]
        table = np.array([*ours, np.iinfo(self.labels.dtype).max])
        same = sum(
            np.count_nonzero(table.take(other.labels[rows], mode="clip") == self.labels[rows])
            for rows in self._slabs()
        )
        return float(same / self.labels.size) if self.labels.size else 1.0

    def curves(self) -> list[Curve]:
        """One polyline for each stretch of boundary between two classes, refined below a pixel."""
        return trace(self.labels, self.classes, self.x, self.y, self.source).curves

    def plot(
        self,
        ax: Any = None,
        *,
        samples: Numbers = None,
        labels: Any = None,
        regions: bool | dict[str, Any] = True,
        curves: bool | dict[str, Any] = False,
        markers: dict[str, Any] | None = None,
        colors: Any = None,
        normals: bool = False,
        angle: bool = False,
        marks: bool = True,
        legend: bool = True,
    ) -> Any:
        """Draw the regions on the given or new axes, and return the axes.

        Args:
            ax: Matplotlib axes.
            samples: (samples, inputs), drawn on top and faded by their distance from the plane.
            labels: The samples' labels.
            regions: Fill them. A dict goes to `imshow`; "alpha" is 0.35 by default.
            curves: Draw the boundaries. A dict goes to their `LineCollection`.
            markers: Goes to the samples' `scatter`.
            colors: One for each class, a dict by label, or a colormap. By default, the style's.
            normals: Draw the boundaries' normals where they cross, or else along them.
            angle: Write the angle between the normals at each crossing.
            marks: Circle the three samples that define the plane, if any do.
            legend: Name the classes in the picture.
        """
        from hyperkernels.boundaries.plots import Style, plot_regions

        style = Style(regions, curves, markers or {}, colors, normals, angle, marks, legend)
        return plot_regions(self, ax, samples, labels, style)

    def __repr__(self) -> str:
        return (
            f"Regions({len(self.y)} × {len(self.x)} pixels, {len(self.classes)} classes, "
            f"{self.proved:.1%} proved)"
        )
