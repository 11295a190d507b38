"""A few long signals or large images as many overlapping pieces, with the same loss and gradient.

Whole, they would leave most lanes and threads idle. A target that a piece's false edges reach, or
that another piece has, becomes NaN, which the kernels do not count.
"""

import itertools
import math

import numpy as np

from hyperkernels.algebras import gate
from hyperkernels.networks.graph import Graph
from hyperkernels.networks.mosaics import Mosaic
from hyperkernels.networks.training.data import Data
from hyperkernels.networks.training.validation import Part

FEW_SAMPLES = 16


def mosaic_for(graph: Graph, part: Part, batch_size: int) -> Mosaic | None:
    """If the part is all the data, in one small batch, and no layer needs more than a piece."""
    if not part.data.size == batch_size < FEW_SAMPLES:
        return None
    if any(len(node.result.shape) == 1 or node.settings.get("by_batch") for node in graph.nodes):
        return None
    return Mosaic.of(graph)


def piece_count(mosaic: Mosaic) -> int:
    return math.prod(map(len, mosaic.cuts))


def in_pieces(mosaic: Mosaic, data: Data) -> Part:
    piece, axes, count = mosaic.piece, len(mosaic.cuts), piece_count(mosaic)
    x, y = (parts.reshape(data.size, *parts.shape[-2 - axes :]) for parts in (data.x, data.y))
    y = gate.embedded(y, piece.algebra)
    inputs = np.empty((data.size, count, *piece.given.shape, x.shape[-1]), x.dtype)
    targets = np.full((data.size, count, *piece.output.shape, y.shape[-1]), np.nan, y.dtype)
    for k, cuts in enumerate(itertools.product(*mosaic.cuts)):
        inputs[:, k] = x[:, :, *(cut.reads for cut in cuts)]
        targets[:, k][:, :, *(cut.kept for cut in cuts)] = y[:, :, *(cut.writes for cut in cuts)]
    # The kernels take a mean over all the pieces' targets, and only the whole's count.
    weights = np.ones(data.size) if data.weights is None else data.weights
    weights = np.repeat(weights * (targets.size / y.size), count).astype(piece.dtype)
    return Part.whole(data._replace(size=len(weights), x=inputs, y=targets, weights=weights))
