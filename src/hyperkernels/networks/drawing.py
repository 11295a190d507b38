"""Draws the layers that have only a size. Each is scaled on a probe, to keep the signal's size."""

import math
from typing import NamedTuple

import numpy as np

from hyperkernels._checks import Array, require_memory
from hyperkernels._nodes import Shape
from hyperkernels.algebras import gate
from hyperkernels.networks.lowering import AnyLayer, Builder, walk
from hyperkernels.networks.program import Program

_PROBE_SAMPLES, _PROBE_NUMBERS = 64, 2**16


class Probe(NamedTuple):
    """What reaches a layer when the network's input has unit size."""

    signal: Array  # (samples, *shape, dim)
    offset: Array  # (dim,): a part of every number that carries no signal, such as a sigmoid's ½
    is_input: bool = False

    def size(self) -> float:
        """The RMS length of its numbers, less the offset."""
        squares = np.square(self.signal - self.offset, dtype=np.float64).sum(axis=-1)
        size = float(np.sqrt(squares.mean()))
        return size if 0 < size < np.inf else 1.0


class Drawing:
    def __init__(self, builder: Builder, rng: np.random.Generator) -> None:
        self.algebra, self.dtype, self.shapes = builder.algebra, builder.dtype, builder.shapes
        self.rng, self.undrawn, self.needs_probe = rng, builder.undrawn, builder.needs_probe
        self.last = list(self.undrawn)[-1]
        self.left = set(self.undrawn)
        require_memory((sum(self.undrawn.values()),), 2 * self.dtype.itemsize)

    def draw(self, root: AnyLayer) -> None:
        (layers,) = root.branches
        if not self.needs_probe:
            for layer in self.undrawn:
                layer.draw(self, None)
            return
        self._chain(layers, self._unit_probe(self.shapes[root][0])._replace(is_input=True))

    def _unit_probe(self, shape: Shape) -> Probe:
        size = (
            min(_PROBE_SAMPLES, math.ceil(_PROBE_NUMBERS / math.prod(shape))),
            *shape,
            self.algebra.dim,
        )
        signal = np.random.default_rng(0).standard_normal(size, self.dtype)
        probe = Probe(signal, np.zeros(self.algebra.dim, self.dtype))
        return probe._replace(signal=signal / probe.size())

    def _chain(self, layers: list[AnyLayer], probe: Probe) -> None:
        for layer in layers:
            for branch in layer.branches:
                self._chain(branch, probe)
            if layer in self.left:
                layer.draw(self, probe)
                self.left.remove(layer)
            if not self.left:
                return
            probe = self._through(layer, probe)

    def _through(self, layer: AnyLayer, probe: Probe) -> Probe:
        reads, writes = self.shapes[layer]
        inside = [layer, *(held for held, _ in walk(layer))]
        if any(held.parameters() and held not in self.undrawn for held in inside):
            return self._unit_probe(writes)  # given weights expect data that we have not seen
        if layer.whitens:  # this signal has the statistics that it starts with
            probe = self._unit_probe(reads)
            probe = probe._replace(signal=probe.signal * math.sqrt(self.algebra.dim))
        builder = Builder(self.algebra, self.dtype, reads)
        builder.lower(layer, builder.given)
        outputs = Program(builder.graph()).outputs(gate.wrap(self.algebra, probe.signal))
        return Probe(gate.parts(outputs), layer.resting_output(self.algebra))
