"""The forms in which samples and targets came, and checks on tables with named columns."""

from typing import Any, NamedTuple

import numpy as np

from hyperkernels._checks import Array, require_finite
from hyperkernels.algebras.frames import column_names, is_frame


class Targets(NamedTuple):
    """The form in which targets came, and in which `predict` answers."""

    is_flat: bool = False
    is_real: bool = False
    columns: tuple[str, ...] | None = None


def require_columns(table: Any, wanted: tuple[str, ...] | None) -> None:
    """A table, or one of its rows, must have the columns that the network was fitted on."""
    if wanted is None:
        return
    names = column_names(table)
    if names is None and hasattr(table, "iloc") and table.ndim == 1 and len(wanted) > 1:
        names = column_names(table.to_frame().T) if len(table) == len(wanted) else None
    if names is None or names == wanted:
        return
    lacking = [name for name in wanted if name not in names]
    extra = [name for name in names if name not in wanted]
    problem = "has its columns in another order"
    if lacking or extra:
        problem = f"lacks {lacking!r:.200}" if lacking else f"also has {extra!r:.200}"
    raise ValueError(
        f"the network was fitted on the columns {list(wanted)!r:.400}, and x {problem}: "
        "pass x[list(net.columns)], or a plain array"
    )


def require_finite_table(name: str, table: Any, parts: Array, axis: int, suspects: Array) -> None:
    """Of the columns or channels on this axis, the suspect ones. The error names a frame's."""
    for column in np.flatnonzero(suspects):
        kind = "column" if axis == -2 else "channel"
        where = f"{kind} {_label(table, column)!r} of " * (is_frame(table) or len(suspects) > 1)
        require_finite(where + name, np.moveaxis(parts, axis, 0)[column])


def _label(table: Any, column: Any) -> Any:
    return list(table.columns)[column] if is_frame(table) else int(column)


def first_gap(table: Any, sample: Array) -> str:
    """Words that name a column in which one sample is not finite, if there is one."""
    for column in np.flatnonzero(~np.isfinite(sample).reshape(len(sample), -1).all(axis=1))[:1]:
        kind = "column" if sample.ndim == 2 else "channel"
        return f"its {kind} {_label(table, column)!r} holds NaN or infinity"
    return "the network overflows there"
