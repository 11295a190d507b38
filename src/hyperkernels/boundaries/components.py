"""The connected pieces of one class in a grid of labels."""

import numpy as np

from hyperkernels._checks import Array


def find_pieces(labels: Array, number: int) -> tuple[Array, Array]:
    """Patches joined along edges, numbered from 1 in their bounding box, and each one's piece."""
    from scipy import ndimage, sparse

    inside = labels == number
    rows, columns = np.flatnonzero(inside.any(axis=1)), np.flatnonzero(inside.any(axis=0))
    if not len(rows):
        return np.zeros((0, 0), np.int32), np.zeros(0, np.int32)
    box = slice(rows[0], rows[-1] + 1), slice(columns[0], columns[-1] + 1)
    patches, count = ndimage.label(inside[box])
    if count == 1:
        return patches, np.zeros(1, np.int32)
    views = labels[box], inside[box], patches
    first, second = np.hstack([_tips(*views), _tips(*map(np.fliplr, views))]) - 1
    links = sparse.coo_array((np.ones(len(first)), (first, second)), (count, count))
    return patches, sparse.csgraph.connected_components(links, directed=False)[1]


def _tips(labels: Array, inside: Array, patches: Array) -> Array:
    """The pairs of patches that touch along a falling diagonal, between two different classes."""
    touch = labels[:-1, 1:] != labels[1:, :-1]
    touch &= inside[:-1, :-1]
    touch &= inside[1:, 1:]
    return np.stack([patches[:-1, :-1][touch], patches[1:, 1:][touch]])
