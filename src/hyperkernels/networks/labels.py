"""Users' class labels, and the numbers that stand for them."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from hyperkernels._checks import Array, DType
from hyperkernels.algebras.gate import unmasked

_SLAB = 2**16


def label_type(classes: int) -> DType:
    """The smallest unsigned type whose largest value is free to mean "undefined"."""
    return np.min_scalar_type(classes)


def as_labels(values: Any, name: str) -> Array:
    labels = unmasked(values, name)
    if labels.dtype.kind == "U" and labels.ndim == 1 and isinstance(values, list | tuple):
        labels = labels if all(isinstance(v, str) for v in values) else np.array(values, object)
    if labels.shape[1:] == (1,):  # as a one-column DataFrame holds them
        return labels[:, 0]
    if labels.ndim != 1:
        raise ValueError(f"{name} must be one-dimensional class labels, got shape {labels.shape}")
    return labels


def slabs(values: Array) -> Iterator[tuple[int, Array]]:
    return ((start, values[start : start + _SLAB]) for start in range(0, len(values), _SLAB))


def _is_countable(slab: Array) -> bool:
    """Whether it holds small whole numbers, which are faster to count than to sort."""
    return slab.dtype.kind == "i" and slab.min() >= 0 and slab.max() < len(slab)


def _unique(slab: Array) -> Array:
    if _is_countable(slab):
        return np.flatnonzero(np.bincount(slab)).astype(slab.dtype)
    # With counts NumPy sorts, which for a few classes is much faster than its hashing.
    return np.unique_counts(slab).values


def _unique_inverse(slab: Array) -> tuple[Array, Any]:
    if slab.dtype == object:
        return slab, ...
    if not _is_countable(slab):
        return np.unique(slab, return_inverse=True)
    is_found = np.bincount(slab) > 0
    return np.flatnonzero(is_found), (np.cumsum(is_found) - 1)[slab]


def distinct(labels: Array) -> Array:
    """Sorted, without the full-size temporaries of one np.unique."""
    try:
        found = np.unique(np.concatenate([_unique(slab) for _, slab in slabs(labels)]))
        missing = [label for label in found.tolist() if label is None or label != label]
    except TypeError:
        kinds = sorted({type(label).__name__ for label in labels})
        raise ValueError(f"labels must be of one kind, with none missing, got {kinds}") from None
    if missing:
        raise ValueError(f"labels must be finite, with none missing, got {missing[0]}")
    return found


def encode(labels: Array, classes: Array) -> Array:
    """Each label's position among the classes."""
    index = {label: k for k, label in enumerate(classes.tolist())}
    numbers = np.empty(len(labels), label_type(len(classes)))
    for start, slab in slabs(labels):
        found, inverse = _unique_inverse(slab)
        try:
            numbers[start : start + _SLAB] = np.array([index[x] for x in found.tolist()])[inverse]
        except KeyError as error:
            raise ValueError(
                f"the label {error} is not among the classes "
                f"{np.array2string(classes, separator=', ')}"
            ) from None
    return numbers
