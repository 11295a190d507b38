"""A network's problem in standard units, where the rate, decay and clipping act."""

from typing import TYPE_CHECKING

import numpy as np

from hyperkernels._checks import Array
from hyperkernels._kernels import modules
from hyperkernels.algebras import gate
from hyperkernels.networks.data import Data, Problem
from hyperkernels.networks.dense import Dense
from hyperkernels.networks.moments import Moments
from hyperkernels.networks.trainer import Parameters
from hyperkernels.networks.units import LayerUnits, Units
from hyperkernels.networks.validation import Part

if TYPE_CHECKING:
    from hyperkernels._kernels.core import Samples


class Standard:
    def __init__(self, layers: list[Dense], problem: Problem, data: Data, wanted: bool) -> None:
        self.layers, program = layers, problem.program
        self.algebra, self.dtype = program.algebra, program.dtype
        self.units = [LayerUnits()] * len(layers)
        first, last = layers[0], layers[-1]
        is_linear = last._activation.name == "identity" and not last.normalize
        if wanted:
            self.units[0] = LayerUnits(inputs=first.units.inputs)
            if is_linear and data.y_moments is not None:
                self.units[-1] = self.units[-1]._replace(outputs=last.units.outputs)
        steps = []
        for step, units in zip(program.steps, self.units, strict=True):
            weight, bias = units.to_standard(self.algebra, step.weight, step.bias)
            steps.append(step._replace(weight=weight, bias=bias))
        # Weights that we drew are meant for standard units, whatever the caller's turn out to be.
        if wanted and first.trainable and first.is_drawn:
            inputs, varies = self._measured("x", data.x_moments, first)
            self.units[0] = self.units[0]._replace(inputs=inputs)
            # Nothing will ever train the weights of a constant column, so they start at 0.
            steps[0] = steps[0]._replace(weight=steps[0].weight * varies[:, None])
        if wanted and is_linear and data.y_moments and last.trainable and last.is_drawn:
            outputs = self._measured("y", data.y_moments, last, pooled=True)[0]
            self.units[-1] = self.units[-1]._replace(outputs=outputs)
        self.program = program._replace(steps=steps)
        written = self.units[-1].outputs
        self.loss_unit = 1.0 if written is None else float(written.spread[0]) ** 2

    def _measured(
        self, name: str, moments: Moments, layer: Dense, pooled: bool = False
    ) -> tuple[Units, Array]:
        moments = moments if layer.has_bias else moments.about_zero()
        return moments.shared_units(name, self.dtype) if pooled else moments.units(name, self.dtype)

    def samples(self, part: Part) -> "Samples":
        data, ends = part.data, (self.units[0].inputs, self.units[-1].outputs)
        packed = [None if units is None else self._packed(units) for units in ends]
        kernels = modules[self.dtype]
        return kernels.Samples(data.x, data.y, data.weights, part.chosen, part.key, *packed)

    def _packed(self, units: Units) -> Array:
        centre = gate.embedded(units.centre, self.algebra)
        return np.concatenate([centre.T.ravel(), 1 / units.spread]).astype(self.dtype)

    def in_callers_units(self, layers: list[Parameters]) -> list[Parameters]:
        return [
            Parameters(*units.to_callers(self.algebra, weight, bias, self.dtype), shifts)
            for units, (weight, bias, shifts) in zip(self.units, layers, strict=True)
        ]

    def keep(self, trained: list[Parameters]) -> None:
        results = zip(self.layers, self.in_callers_units(trained), self.units, strict=True)
        for layer, parameters, (inputs, outputs) in results:
            layer.is_drawn = False  # the other layers have now been fitted to a frozen one, too
            if layer.trainable:
                layer._algebra = self.algebra
                layer.weight_parts, layer.bias_parts, layer.shift_parts = parameters
                layer.units = LayerUnits(
                    inputs or layer.units.inputs, outputs or layer.units.outputs
                )
