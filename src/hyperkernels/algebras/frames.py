"""Tables as pandas and polars hold them, read without importing either."""

from typing import Any

import numpy as np

from hyperkernels._checks import Array, DType


def is_frame(value: Any) -> bool:
    # Asked of the type, since a Series answers for its labels as if they were attributes.
    return is_labelled(value) and hasattr(type(value), "columns")


def column_names(value: Any) -> tuple[str, ...] | None:
    """The names of a data frame's columns, if all of them are strings."""
    names = tuple(value.columns) if is_frame(value) else ()
    return tuple(map(str, names)) if names and all(isinstance(n, str) for n in names) else None


def is_labelled(value: Any) -> bool:
    """Whether it is a frame, a series or the like: plain numbers under labels."""
    return hasattr(value, "to_numpy")


def columns(frame: Any) -> list[Any]:
    """Each column as a series. Pandas lets two share a name, so none is looked up by it."""
    if hasattr(type(frame), "get_columns"):
        return list(frame.get_columns())
    return [column for _, column in frame.items()]


def shared_dtype(frame: Any) -> DType | None:
    """The type that holds every column, if all of them are NumPy's own numbers."""
    dtypes = set(frame.dtypes)
    if dtypes and all(isinstance(dtype, np.dtype) and dtype.kind in "biufc" for dtype in dtypes):
        return np.result_type(*dtypes)
    return None


def missing_rows(column: Any) -> Array:
    """Where a column holds None, NA or null. NaN in a column of floats is a number."""
    if hasattr(type(column), "is_null"):
        return np.asarray(column.is_null())
    if isinstance(column.dtype, np.dtype) and column.dtype.kind in "fc":
        return np.zeros(len(column), bool)
    return np.asarray(column.isna())


def as_array(value: Any) -> Array:
    """`numpy.asarray`, which would drop the field names of a polars series of structs."""
    if is_labelled(value) and hasattr(getattr(value, "dtype", None), "to_schema"):
        value = value.struct.unnest().to_numpy(structured=True)
    return np.asarray(value)
