"""Each column's mean and variance, and the units that follow from them."""

import math
import warnings
from typing import NamedTuple

import numpy as np

from hyperkernels._checks import Array, DType
from hyperkernels._kernels import FLOAT64, modules
from hyperkernels._nodes import Shape
from hyperkernels.networks.units import Units

_MOST_RUNS, _SAMPLES_IN_A_RUN, _REALS_IN_A_RUN = 32, 64, 2**16
_BLUR = 8  # a column that varies by fewer ε of its mean than this varies only by rounding


class Moments(NamedTuple):
    """Not finite where a column is not."""

    mean: Array  # (columns, dim)
    variance: Array  # (columns,), summed over the components
    dtype: DType  # of the data

    @staticmethod
    def of(values: Array, shape: Shape, weights: Array | None) -> "Moments":
        """From the parts of samples of this shape, which are not copied, and weights with mean 1.

        A channel's are over all its positions.
        """
        units, dim = math.prod(shape), values.shape[-1]
        count = values.size // (units * dim)
        # Gaps from one sample lose no digits to a large mean, and are 0 in a constant column.
        pivot = 0 if weights is None else int(weights.argmax())
        runs = min(_MOST_RUNS, 1 + count // _SAMPLES_IN_A_RUN, 1 + values.size // _REALS_IN_A_RUN)
        sums = np.empty((2 * runs, units, dim))
        modules[FLOAT64].moments(values, None if weights is None else weights[:, None], pivot, sums)
        with np.errstate(all="ignore"):
            gap, square = sums.reshape(runs, 2, *shape, dim).sum(axis=0) / count
            mean = values[np.unravel_index(pivot, values.shape[: -1 - len(shape)])] + gap
            variance = np.maximum(square - gap**2, 0)
            if len(shape) > 1:
                mean, variance = (each.reshape(shape[0], -1, dim) for each in (mean, variance))
                gaps = mean - mean[:, :1]
                mean, variance = (
                    mean[:, 0] + gaps.mean(axis=1),
                    variance.mean(axis=1) + gaps.var(axis=1),
                )
            return Moments(mean, variance.sum(axis=-1), values.dtype)

    def shared_units(self, name: str, dtype: DType) -> Units:
        """As `units`, with one spread for all columns, so that a loss keeps its minimum."""
        centre, spread = self.units(name, dtype)
        return Units(centre, np.full_like(spread, np.sqrt(np.mean(spread**2))))

    def units(self, name: str, dtype: DType) -> Units:
        """The units for a network of this precision."""
        info, spread, size = np.finfo(dtype), np.sqrt(self.variance), np.abs(self.mean).max(axis=-1)
        varies = spread > _BLUR * np.finfo(self.dtype).eps * size
        # Weights of about 1 / spread must stay well inside the range.
        in_range = (spread > info.tiny / info.eps) & (spread + size < info.max * info.eps)
        resolved = in_range & (spread > _BLUR * info.eps * size)
        for column in np.flatnonzero(varies & ~resolved)[:1]:
            warnings.warn(
                f"column {column} of {name} varies by {spread[column]:.3g} about "
                f"{size[column]:.3g}, which a {dtype} network cannot resolve: "
                "use dtype='float64', or subtract its mean and rescale it",
                stacklevel=2,
            )
        # Rounded, the centre is the very number that the kernels take off.
        centre = self.mean.astype(dtype).astype(np.float64)
        return Units(centre, np.where(varies & resolved, spread, 0.0))
