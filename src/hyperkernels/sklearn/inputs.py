"""scikit-learn's checks of data, extended to numbers with several components."""

from typing import Any

import numpy as np
from scipy.sparse import issparse
from sklearn.utils import check_array
from sklearn.utils.validation import validate_data

from hyperkernels._checks import Array, require_memory
from hyperkernels.algebras import frames, gate, plain
from hyperkernels.algebras.gate import Numbers
from hyperkernels.algebras.hyperarray import HyperArray

_FLOATS = [np.float64, np.float32]


def _has_components(values: Any, name: str) -> bool:
    """Whether they are numbers that scikit-learn would refuse, or cut to their real parts."""
    if isinstance(values, HyperArray) or plain.holds(values, HyperArray):
        return True
    if issparse(values):
        return False
    array = gate.unmasked(values, name)
    if array.dtype == object:
        return any(isinstance(item, complex | np.complexfloating) for item in array.flat)
    return np.iscomplexobj(array)


def _read_frame(frame: Any, name: str, allow_nan: bool) -> Array:
    table = plain.numbers(frame, name, missing_as_nan=True)
    refused = np.isinf(table) if allow_nan else ~np.isfinite(table)
    if refused.any():
        row, column = np.unravel_index(refused.argmax(), refused.shape)
        found = "infinity" if np.isinf(table[row, column]) else "NaN or a missing value"
        raise ValueError(
            f"Input {name} contains {found} in column {list(frame.columns)[column]!r}, row {row}"
        )
    return table


def checked_numbers(values: Any, name: str, allow_nan: bool = False, **options: Any) -> Numbers:
    """The numbers, after scikit-learn's checks on each real component."""
    options |= {"input_name": name, "ensure_all_finite": "allow-nan" if allow_nan else True}
    if frames.is_frame(values):
        values = _read_frame(values, name, allow_nan)
    elif issparse(values) and not allow_nan:  # the scaler refuses one, as StandardScaler does
        require_memory(values.shape, max(8, values.dtype.itemsize))
        values = values.toarray()
    if not _has_components(values, name):
        return check_array(values, dtype=_FLOATS, **options)
    algebra, parts = gate.read(values, name)
    for component in np.moveaxis(parts, -1, 0):
        check_array(component, **options)
    return gate.wrap(algebra, parts)


def checked_features(estimator: Any, X: Any, reset: bool, allow_nan: bool = False) -> Numbers:
    if frames.is_frame(X) and not reset:  # wrong names explain more than the gaps that they leave
        validate_data(estimator, X, reset=False, skip_check_array=True)
        return checked_numbers(X, "X", allow_nan, estimator=estimator)
    features = checked_numbers(X, "X", allow_nan, estimator=estimator)
    validate_data(estimator, X, reset=reset, skip_check_array=True)
    if reset:
        estimator.input_algebra_ = gate.read(features)[0]
    return features
