"""From channels and positions to units."""

import math

import numpy as np

from hyperkernels._nodes import Value
from hyperkernels.networks.layers.base import Layer
from hyperkernels.networks.lowering import Builder
from hyperkernels.networks.units import Settling, Units


class Flatten(Layer):
    """Makes each position of each channel a unit, channel by channel, for a `Dense` to read."""

    kind = "flatten"

    def lower(self, builder: Builder, x: Value) -> Value:
        if len(x.shape) == 1:
            return x
        builder.guesses_units = builder.guesses_positions
        return builder.add("Flattening", [x], (math.prod(x.shape),), is_affine=True)

    def settle(self, settling: Settling, given: Units | None, wanted: Units | None) -> Units | None:
        channels, *positions = settling.shapes[self][0]
        return given and given.of(np.repeat(np.arange(channels), math.prod(positions)))
