"""A table's columns, two of which vary on a plane while the others are held."""

from collections import Counter
from typing import Any, NamedTuple

import numpy as np

from hyperkernels._checks import Array, whole_number
from hyperkernels.algebras import frames, gate


class Column(NamedTuple):
    name: Any
    centre: float  # 0 for text
    spread: float
    held: Any = None  # if it is not numbers: its commonest value, as a series of one
    is_text: bool = False


def _numbers_in(series: Any) -> Array | None:
    """With NaN for what is missing; None for text, dates and categories."""
    if str(series.dtype).lower().startswith(("float", "int", "uint", "double")):
        cast = series.cast(float) if hasattr(series, "cast") else series.astype(float)
        return np.asarray(cast, np.float64)
    return gate.read_reals(series, "a column") if "complex" in str(series.dtype) else None


def _summary(name: Any, series: Any) -> Column:
    values = _numbers_in(series)
    rows = np.flatnonzero(~frames.missing_rows(series) if values is None else np.isfinite(values))
    if not len(rows):
        raise ValueError(f"the column {name!r} has no value that is finite and not missing")
    if values is not None:
        return Column(name, float(np.median(values[rows])), float(values[rows].std()))
    items = list(series)
    commonest = Counter(items[row] for row in rows).most_common(1)[0][0]
    row = next(row for row in rows.tolist() if items[row] == commonest)
    is_flag = isinstance(commonest, bool | np.bool_)
    held = getattr(series, "array", series)[row : row + 1]
    return Column(name, float(commonest) if is_flag else 0, 1, held, not is_flag)


def _series_of(table: Any) -> list[Any]:
    if frames.is_frame(table):
        return frames.columns(table)
    values = gate.read_reals(table, "the table")
    if values.ndim != 2:
        raise ValueError(f"the table must have shape (samples, columns), got {values.shape}")
    return list(values.T)


class Columns(NamedTuple):
    columns: list[Column]
    axes: tuple[int, int]
    frame_type: Any  # or None for an array

    @staticmethod
    def of(table: Any, first: Any, second: Any) -> "Columns":
        series, is_frame = _series_of(table), frames.is_frame(table)
        names = list(table.columns) if is_frame else list(range(len(series)))
        axes = _position(names, first), _position(names, second)
        if axes[0] == axes[1]:
            raise ValueError(f"wanted two different columns, got {names[axes[0]]!r} twice")
        columns = [*map(_summary, names, series)]
        for axis in axes:
            if columns[axis].held is not None:
                raise ValueError(f"the column {names[axis]!r} is not numbers, so it cannot vary")
        return Columns(columns, axes, type(table) if is_frame else None)

    @property
    def names(self) -> tuple[Any, ...]:
        return tuple(column.name for column in self.columns)

    @property
    def has_text(self) -> bool:
        return any(column.is_text for column in self.columns)

    def vectors(self) -> Array:
        vectors = np.zeros((3, len(self.columns)))
        vectors[0] = [column.centre for column in self.columns]
        vectors[0, list(self.axes)], vectors[[1, 2], list(self.axes)] = 0, 1
        return vectors

    def extent(self, table: Any, margin: float) -> list[float]:
        ends = []
        for values in self.read(table)[:, list(self.axes)].T:
            low, high = np.percentile(values[np.isfinite(values)], [0, 100])
            room = margin * (high - low) if low < high else abs(low) / 2 or 1
            ends += [low - room, high + room]
        return ends

    def frame(self, points: Array) -> Any:
        """(points, columns) reals as a frame like the table, with what is held put back."""
        first = np.zeros(len(points), np.intp)
        return self.frame_type(
            {
                column.name: values if column.held is None else column.held[first]
                for column, values in zip(self.columns, points.T, strict=True)
            }
        )

    def read(self, table: Any) -> Array:
        """As reals. A value that is not a number is 1 away from the held one, unless it is that."""
        series = _series_of(table)
        if frames.is_frame(table) and self.frame_type is not None:
            by_name = dict(zip(table.columns, series, strict=True))
            lacking = [name for name in self.names if name not in by_name]
            if lacking:
                raise ValueError(f"the samples lack the columns {lacking!r:.200}")
            series = [by_name[name] for name in self.names]
        if len(series) != len(self.columns):
            raise ValueError(f"samples must have {len(self.columns)} columns, got {len(series)}")
        return np.column_stack([*map(_as_reals, self.columns, series)])

    def project(self, table: Any) -> tuple[Array, Array]:
        values = self.read(table)
        spreads = [column.spread or 1 for column in self.columns]
        offsets = np.delete((values - self.vectors()[0]) / spreads, self.axes, axis=1)
        return values[:, list(self.axes)], np.sqrt(np.nansum(offsets**2, axis=1))


def _as_reals(column: Column, series: Any) -> Array:
    if column.held is not None:
        is_held = np.array([item == column.held[0] for item in _present(series)])
        return np.asarray(column.centre + ~is_held)
    values = _numbers_in(series)
    if values is None:
        raise ValueError(f"the column {column.name!r} must be numbers, got {series.dtype}")
    return values


def _present(series: Any) -> list[Any]:
    """With None for what is missing: pandas' NA cannot be compared."""
    gaps = frames.missing_rows(series)
    return [None if is_gap else item for item, is_gap in zip(series, gaps, strict=True)]


def _position(names: list[Any], column: Any) -> int:
    if names.count(column) > 1:
        raise ValueError(f"the table has several columns named {column!r}: give a position")
    if column in names:
        return names.index(column)
    if isinstance(column, str):
        raise ValueError(f"the table has no column {column!r}, only {names!r:.400}")
    return whole_number("a column's position", column, -len(names), len(names) - 1) % len(names)
