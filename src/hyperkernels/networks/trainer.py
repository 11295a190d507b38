"""Moves parameters into and out of the kernels' trainer."""

from typing import NamedTuple

import numpy as np

from hyperkernels._checks import Array
from hyperkernels._kernels import modules
from hyperkernels.networks.program import Program


class Parameters(NamedTuple):
    """One layer's arrays, as parts."""

    weight: Array
    bias: Array
    shifts: Array | None


class Trainer:
    """Slots are CURRENT, PREVIOUS, GRADIENT, FIRST_MOMENT and SECOND_MOMENT."""

    def __init__(
        self, program: Program, trainable: list[bool], batch_size: int, fitting: bool = False
    ) -> None:
        program = program.separated()
        self.program, self.kernels = program, modules[program.dtype]
        schemes = [step.scheme for step in program.steps if step.scheme]
        outer = [scheme.for_left_gradient.compiled(self.kernels) for scheme in schemes]
        self.kernel = self.kernels.Trainer(
            program.model(), program.backward_schemes(), outer, trainable, batch_size, fitting
        )
        self.initial = [Parameters(s.weight, s.bias, s.shifts) for s in program.steps]

    def write(self, slot: str, layers: list[Parameters]) -> None:
        for index, layer in enumerate(layers):
            self.kernel.exchange(self.kernels.Slot[slot], index, *layer, False)

    def read(self, slot: str) -> list[Parameters]:
        dtype = self.program.dtype
        layers = [
            Parameters(
                np.empty(weight.shape, dtype),
                np.empty(bias.shape, dtype),
                None if shifts is None else np.empty(shifts.shape, dtype),
            )
            for weight, bias, shifts in self.initial
        ]
        for index, layer in enumerate(layers):
            self.kernel.exchange(self.kernels.Slot[slot], index, *layer, True)
        return layers
