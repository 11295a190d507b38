"""Layers in sequence, and their graph, which is kept until one of them changes."""

from collections.abc import Sequence
from operator import is_
from reprlib import recursive_repr
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import DTypeLike

from hyperkernels._checks import DType, float_type, whole_number
from hyperkernels._kernels import FLOAT32
from hyperkernels._nodes import Shape, Value
from hyperkernels.algebras import gate
from hyperkernels.algebras.algebra import REAL, Algebra
from hyperkernels.algebras.algebra import algebra as find_algebra
from hyperkernels.algebras.gate import Numbers
from hyperkernels.networks.drawing import Drawing
from hyperkernels.networks.graph import Graph
from hyperkernels.networks.layers.activation import as_layers, refreshed
from hyperkernels.networks.layers.base import Layer, sample_shape
from hyperkernels.networks.layers.branches import Holder, chain_wants
from hyperkernels.networks.layers.trained import TrainedLayer
from hyperkernels.networks.lowering import ANY_SIZE, Builder, Training, common_numbers, walk
from hyperkernels.networks.passes import dropping_in_standard_units
from hyperkernels.networks.program import Program
from hyperkernels.networks.units import Settling, Units

_SHAPES_KEPT = 8


class Lowered(NamedTuple):
    program: Program
    shapes: dict[Layer, tuple[Shape, Shape]]
    trained: list[TrainedLayer]
    graphs: dict[bool, Graph]  # for `gradients`, by whether they take the batch's statistics
    by_shape: dict[Shape, "Lowered"]  # for samples of other sizes
    edits: list[tuple[Layer, int]]
    lists: list[tuple[list[Layer], list[Layer]]]  # each, and a copy of it

    def is_current(self) -> bool:
        for layer, edits in self.edits:
            if layer.edits != edits:
                return False
        for now, then in self.lists:
            if len(now) != len(then) or not all(map(is_, now, then)):
                return False
        return True


class Chain(Holder):
    _lowered: Lowered | None = None

    def __init__(
        self,
        layers: Any,
        algebra: str | Algebra | None,
        inputs: Any,
        dtype: DTypeLike | None,
        seed: Any,
    ) -> None:
        self.layers = layers
        self.columns: tuple[str, ...] | None = None
        self._rng = np.random.default_rng(seed)
        self._least_algebra = REAL if algebra is None else find_algebra(algebra)
        self._least_dtype = FLOAT32 if dtype is None else float_type(dtype)
        self._inputs = None if inputs is None else read_shape(inputs)
        self._build(self._inputs)
        # Once the layers hold these themselves, they are free to be replaced by any others.
        held = [layer for layer, _ in walk(self)]
        if common_numbers(held) == common_numbers([self, *held]):
            self._least_algebra, self._least_dtype = REAL, FLOAT32

    @property
    def layers(self) -> list[Any]:
        """You may change the list, and the layers in it."""
        return self._layers

    @layers.setter
    def layers(self, layers: Any) -> None:
        self._layers = as_layers(layers)

    @property
    def branches(self) -> Sequence[list[Layer]]:
        return (refreshed(self._layers),)

    def numbers(self) -> tuple[Algebra, DType]:
        return self._least_algebra, self._least_dtype

    def input_shape(self) -> Shape | None:
        shape, given = super().input_shape(), self._inputs
        if shape is None or given is None:
            return shape or given
        is_same = len(shape) == len(given) and shape[0] == given[0]
        return given if is_same and ANY_SIZE in shape else shape

    def lower(self, builder: Builder, x: Value) -> Value:
        if x.number == 0 and self.columns is not None and len(self.columns) == x.shape[0]:
            builder.columns = builder.columns or tuple(self.columns)
        return builder.branches(x)[0]

    def wants(self, wanted: Units | None) -> Units | None:
        return chain_wants(self._layers, wanted)

    def settle(self, settling: Settling, given: Units | None, wanted: Units | None) -> Units | None:
        return settling.chain(self._layers, given, wanted)

    def _build(self, shape: Shape | None = None) -> Builder:
        """Checks the layers as they stand, and draws those that have only a size."""
        layers = walk(self)
        if not layers:
            raise ValueError("a network needs at least one layer, got none")
        shape = shape or self.input_shape()
        if shape is None:
            layer, place = next((p for p in layers if isinstance(p[0], TrainedLayer)), layers[0])
            raise ValueError(
                f"{type(layer).__name__} {place} does not say how many inputs the network has: "
                "give hk.Network one sample's shape as inputs="
            )
        builder = Builder(*common_numbers([self, *(layer for layer, _ in layers)]), shape)
        builder.lower(self, builder.given)
        if not builder.undrawn:
            return builder
        Drawing(builder, self._rng).draw(self)
        return self._build(shape)

    def _lower_for(self, shape: Shape | None) -> Lowered:
        builder = self._build(shape)
        layers = list(builder.shapes)
        return Lowered(
            Program(builder.graph(), None, builder.columns),
            builder.shapes,
            builder.trained,
            {},
            {},
            [(layer, layer.edits) for layer in layers],
            [(branch, branch.copy()) for layer in layers for branch in layer.branches],
        )

    def lowered(self, shape: Shape | None = None) -> Lowered:
        """For samples of this shape, or of its own."""
        own = self._lowered
        if own is None or not own.is_current():
            own = vars(self)["_lowered"] = self._lower_for(None)
        if shape is None or shape == own.program.graph.given.shape:
            return own
        found = own.by_shape.get(shape)
        if found is None:
            if len(own.by_shape) >= _SHAPES_KEPT:
                own.by_shape.clear()
            found = own.by_shape[shape] = self._lower_for(shape)
        return found

    def program(self, shape: Shape | None = None) -> Program:
        """The layers as they stand now, checked: they are open to change between calls."""
        return self.lowered(shape).program

    def program_for(self, x: Numbers) -> Program:
        """Signals and images may have any size that the layers take."""
        program = self.lowered().program
        axes = len(program.graph.given.shape)
        return program if axes == 1 else self.program(sample_shape(gate.read(x, "x")[1], axes))

    def trained_layers(self) -> list[TrainedLayer]:
        return self.lowered().trained

    def graph_for(self, training: Training, graph: Graph) -> Graph:
        """In place of one that predicts."""
        builder = Builder(graph.algebra, graph.dtype, graph.given.shape, training)
        builder.lower(self, builder.given)
        return graph.with_nodes(dropping_in_standard_units(builder.nodes))

    @property
    def algebra(self) -> Algebra:
        return self.program().algebra

    @property
    def dtype(self) -> DType:
        return self.program().dtype

    @property
    def inputs(self) -> tuple[Any, ...]:
        """The shape of one sample, with None for a size that it has not been told."""
        return tuple(None if n == ANY_SIZE else n for n in self.program().graph.given.shape)

    @property
    def parameter_count(self) -> int:
        """The number of reals that `fit` may change."""
        return _count(self, self.algebra)

    @recursive_repr()
    def _table(self) -> str:
        shapes, algebra = self.lowered().shapes, self.algebra
        lines, is_guess = [], None in self.inputs
        for layer in self._layers:
            text = f"{layer!r},".replace("\n", "\n    ")
            lines.append(
                f"\n    {text}  # {_shown(shapes[layer][1], is_guess)}, "
                f"{_count(layer, algebra):,} trainable"
            )
        return f"[{''.join(lines)}\n]"

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_lowered"}


def _shown(shape: Shape, is_guess: bool) -> str:
    if not is_guess:
        return str(shape)
    if len(shape) > 1:
        return f"({shape[0]}, ...)"
    return str(shape) if shape[0] < ANY_SIZE**0.5 else "(...,)"


def _count(layer: Layer, algebra: Algebra) -> int:
    total = 0
    for held in {layer, *(held for held, _ in walk(layer))}:
        if isinstance(held, TrainedLayer) and held.trainable:
            total += held.real_count(algebra)
    return total


def read_shape(inputs: Any) -> Shape:
    sizes = tuple(inputs) if isinstance(inputs, list | tuple | np.ndarray) else (inputs,)
    if len(sizes) not in (1, 2, 3):
        raise ValueError(
            f"inputs must be a number, (channels, length) or (channels, rows, columns), "
            f"got {inputs!r:.80}"
        )
    return tuple(whole_number("inputs", size, 1) for size in sizes)
