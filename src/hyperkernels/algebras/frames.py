"""Tables as pandas and polars hold them, read without importing either."""

from typing import Any


def is_frame(value: Any) -> bool:
    # Asked of the type, since a Series answers for its labels as if they were attributes.
    return hasattr(type(value), "columns") and hasattr(type(value), "__array__")


def column_names(value: Any) -> tuple[str, ...] | None:
    """The names of a data frame's columns, if all of them are strings."""
    names = tuple(value.columns) if is_frame(value) else ()
    return tuple(map(str, names)) if names and all(isinstance(n, str) for n in names) else None
