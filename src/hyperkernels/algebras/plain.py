"""Real and complex numbers as people hold them, turned into NumPy arrays."""

from numbers import Number
from types import UnionType
from typing import Any

import numpy as np

from hyperkernels._checks import Array
from hyperkernels._kernels import FLOAT32
from hyperkernels._kernels.runtime import clean_parts
from hyperkernels.algebras import frames

PYTHON_SCALARS = (bool, int, float, complex)


class NotNumbersError(TypeError, ValueError):
    """Text, a missing value or the like stood where a number should."""


def holds(items: Any, wanted: type | UnionType) -> bool:
    """Whether it is a list or tuple with such an item, at any depth."""
    if not isinstance(items, list | tuple):
        return False
    kinds = set(map(type, items))
    if kinds.issubset(PYTHON_SCALARS):
        return False
    return any(issubclass(kind, wanted) for kind in kinds) or any(holds(i, wanted) for i in items)


def unmasked(value: Any, name: str) -> Array:
    """An array of any type, with records of `real` and `imag` as complex numbers."""
    array = frames.as_array(value)
    is_masked_array = hasattr(value, "_mask") and np.ma.isMaskedArray(value)
    if array.dtype.names:
        is_complex = sorted(array.dtype.names) == ["imag", "real"]
        return _from_records(value if is_masked_array else array, name) if is_complex else array
    if is_masked_array and np.ma.is_masked(value):
        raise ValueError(f"{name} has masked values: fill them (.filled(...)) or drop them first")
    return array


def _from_records(records: Array, name: str) -> Array:
    real, imag = numbers(records["real"], name), numbers(records["imag"], name)
    if real.shape != imag.shape or "c" in (real.dtype.kind, imag.dtype.kind):
        raise NotNumbersError(f"the fields of {name} must be real and alike, got {records.dtype}")
    dtype = np.result_type(real, imag, np.complex64)
    component = np.finfo(dtype).dtype
    if records.dtype == np.dtype([("real", component), ("imag", component)]):
        return np.asarray(records).view(dtype)
    result = np.empty(real.shape, dtype)
    result.real, result.imag = real, imag
    return result


def numbers(value: Any, name: str, missing_as_nan: bool = False) -> Array:
    """An array of booleans, integers, floats or complex numbers.

    A data frame's missing values are refused, or read as NaN.
    """
    if frames.is_frame(value):
        return _from_frame(value, name, missing_as_nan)
    array = unmasked(value, name)
    if array.dtype == object:  # fractions, huge integers, mixed kinds
        for item in array.flat:
            if not isinstance(item, Number | np.bool_):
                raise NotNumbersError(f"{name} must hold numbers, got {item!r:.80}")
        is_complex = any(isinstance(item, complex | np.complexfloating) for item in array.flat)
        return array.astype(complex if is_complex else float)
    if array.dtype.kind not in "biufc":
        raise NotNumbersError(f"{name} must hold numbers, got dtype {array.dtype}")
    return array


def _from_frame(frame: Any, name: str, missing_as_nan: bool) -> Array:
    dtype = frames.shared_dtype(frame)
    if dtype is not None:
        return np.asarray(frame.to_numpy(dtype))
    # Converted whole, a mixed table would become objects, or its dates would become numbers.
    columns = [
        _from_column(column, f"column {column.name!r} of {name}", missing_as_nan)
        for column in frames.columns(frame)
    ]
    return np.stack(columns).T if columns else np.empty(frame.shape)


def _from_column(column: Any, name: str, missing_as_nan: bool) -> Array:
    missing = frames.missing_rows(column)
    if missing.any() and not missing_as_nan:
        raise NotNumbersError(
            f"{name} has a missing value in row {missing.argmax()}: fill it or drop the row"
        )
    values = unmasked(column, name)
    if values.dtype == object:  # in an array of numbers, the gaps are NaN already
        values = np.where(missing, np.nan, values)
    values = numbers(values, name)
    if values.ndim != 1:
        raise NotNumbersError(f"{name} must hold one number in each row, got {values.shape[1:]}")
    return values


def parts(value: Any, name: str) -> Array:
    """The (..., 1) or (..., 2) parts that the kernels can read, copied only if they must be."""
    found = clean_parts(value)
    if found is not None:
        return found
    array = numbers(value, name)
    code = np.promote_types(array.dtype, FLOAT32).char
    found = clean_parts(np.require(array, {"g": "d", "G": "D"}.get(code, code), "A"))
    assert found is not None
    return found
