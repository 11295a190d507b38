"""Chooses the units in which a network is trained, where the rate, decay and clipping act."""

import numpy as np

from hyperkernels._nodes import Shape
from hyperkernels.networks.chain import Chain
from hyperkernels.networks.lowering import Training
from hyperkernels.networks.training.data import Data
from hyperkernels.networks.units import Settling


def in_standard_units(net: Chain, shape: Shape, data: Data) -> tuple[Training, float]:
    """How to train it, and the unit in which its errors are measured."""
    program, shapes, *_ = net.lowered(shape)
    given = wanted = None
    if any(layer.trainable and layer.is_drawn for layer in net.trained_layers()):
        given = data.x_moments.units("x", program.dtype)
        wanted = data.y_moments and data.y_moments.shared_units("y", program.dtype)
    settling = Settling(program.algebra, shapes)
    written = net.settle(settling, given, wanted)
    unit = 1.0
    if written is not None and data.y_moments is not None:
        unit = float(np.sqrt(np.mean(written.spread**2))) or 1.0
    return Training(settling.parameters, settling.units, is_fit=True, by_batch=True), unit


def in_callers_units(net: Chain, only_trainable: bool) -> Training:
    layers = [layer for layer in net.trained_layers() if layer.trainable or not only_trainable]
    return Training({layer: layer.parameters() for layer in layers})
