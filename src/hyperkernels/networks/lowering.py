"""From a tree of layers to a graph. Each layer adds its own nodes, so this names none of them."""

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from hyperkernels._checks import Array, DType
from hyperkernels._kernels import FLOAT32, FLOAT64
from hyperkernels._nodes import Node, Shape, Value
from hyperkernels.algebras import gate
from hyperkernels.algebras.algebra import REAL, Algebra
from hyperkernels.networks.graph import Graph
from hyperkernels.networks.units import LayerUnits, Units

AnyLayer: TypeAlias = Any  # a `Layer`, which needs this module
Parameters: TypeAlias = dict[str, Array]

MAX_NESTING, MAX_LAYERS = 32, 2**16
ANY_SIZE = 2**24 + 1  # stands in for the positions of a sample that has not been seen


class Place(NamedTuple):
    """Where a layer stands, for errors."""

    position: int
    branch: int | None = None  # if what holds it has several
    holder: "Place | None" = None

    @property
    def depth(self) -> int:
        return 0 if self.holder is None else 1 + self.holder.depth

    def __str__(self) -> str:
        branch = "" if self.branch is None else f" of branch {self.branch}"
        return f"layer {self.position}{branch}" + (
            "" if self.holder is None else f" of {self.holder}"
        )


def places_in(holder: AnyLayer, place: Place | None) -> Iterator[tuple[AnyLayer, Place]]:
    branches = holder.branches
    for number, branch in enumerate(branches):
        for index, layer in enumerate(branch):
            yield layer, Place(index, number if len(branches) > 1 else None, place)


def too_deep(name: str, place: Place) -> ValueError:
    return ValueError(f"layers nest at most {MAX_NESTING} deep, and {name} {place} is deeper")


def walk(root: AnyLayer) -> list[tuple[AnyLayer, Place]]:
    """All that the root holds, depth first. Once this passes, it is safe to recurse."""
    found: list[tuple[AnyLayer, Place]] = []

    def visit(holders: tuple[AnyLayer, ...], place: Place | None) -> None:
        for layer, own in places_in(holders[-1], place):
            name = type(layer).__name__
            if layer in holders:
                raise ValueError(f"{name} {own} contains itself")
            if len(holders) > MAX_NESTING:
                raise too_deep(name, own)
            if len(found) == MAX_LAYERS:
                raise ValueError(f"a network has at most {MAX_LAYERS} layers: {name} {own} is more")
            found.append((layer, own))
            if layer.branches:
                visit((*holders, layer), own)

    visit((root,), None)
    return found


def common_numbers(layers: Iterable[AnyLayer]) -> tuple[Algebra, DType]:
    algebra, dtype = REAL, FLOAT32
    for layer in layers:
        own_algebra, own_dtype = layer.numbers()
        algebra = gate.common_algebra(algebra, own_algebra)
        dtype = FLOAT64 if own_dtype == FLOAT64 else dtype
    return algebra, dtype


class Training(NamedTuple):
    """How a graph for gradients differs from one that predicts."""

    parameters: Mapping[AnyLayer, Parameters] = {}  # of the layers to train, in `units`
    units: Mapping[AnyLayer, LayerUnits] = {}
    is_fit: bool = False  # so there is dropout, and a step has a slope
    by_batch: bool = False  # whether statistics are the batch's
    rebased: bool = True  # whether values may be in another basis than the parameters


class Builder:
    """Collects the nodes of a graph, layer by layer.

    Attributes:
        shapes: What each layer reads and writes.
        trained: The layers with parameters, depth first, once for each time that they appear.
        undrawn: The layers that have only a size so far. The graph cannot run until they are drawn.
    """

    def __init__(
        self, algebra: Algebra, dtype: DType, shape: Shape, training: Training | None = None
    ) -> None:
        self.algebra, self.dtype, self.training = algebra, dtype, training or Training()
        self.given = Value(0, shape, algebra.dim)
        self.nodes: list[Node] = []
        self.shapes: dict[AnyLayer, tuple[Shape, Shape]] = {}
        self.undrawn: dict[AnyLayer, int] = {}  # and the reals that each will need
        self.needs_probe = False
        # Without a sample's size, the graph only tells of the network, and never runs.
        self.guesses_positions, self.guesses_units = ANY_SIZE in shape, False
        self.trained: list[AnyLayer] = []
        self.columns: tuple[str, ...] | None = None
        self.layer: AnyLayer = None
        self.place: Place | None = None

    def graph(self) -> Graph:
        return Graph(self.algebra, self.dtype, self.given, self.nodes)

    def lower(self, layer: AnyLayer, x: Value, place: Place | None = None) -> Value:
        outer = self.layer, self.place
        self.layer, self.place = layer, place
        y: Value = layer.lower(self, x)
        self.shapes[layer] = x.shape, y.shape
        if layer.parameters():
            self.trained.append(layer)
        self.layer, self.place = outer
        return y

    def branches(self, x: Value) -> list[Value]:
        """The result of each branch of the layer that is being lowered."""
        results = [x] * len(self.layer.branches)
        for layer, place in places_in(self.layer, self.place):
            results[place.branch or 0] = self.lower(layer, results[place.branch or 0], place)
        return results

    def parameters(self) -> Parameters:
        """Those of the layer that is being lowered, in the units that it is trained in."""
        found: Parameters = self.training.parameters.get(self.layer) or self.layer.parameters()
        return found

    def units(self) -> LayerUnits:
        return self.training.units.get(self.layer, LayerUnits())

    def add(
        self,
        kind: str,
        sources: Sequence[Value],
        shape: Shape | None = None,
        *,
        parameters: Parameters | None = None,
        constants: Parameters | None = None,
        is_affine: bool = False,
        **settings: Any,
    ) -> Value:
        """A node, by default of its first source's shape. Parameters are matrices of parts."""
        result = Value(len(self.nodes) + 1, shape or sources[0].shape, self.algebra.dim)
        named, constants = parameters or {}, constants or {}
        arrays = (*named.values(), *constants.values())
        trainable = bool(named) and self.layer in self.training.parameters
        self.nodes.append(
            Node(
                kind,
                tuple(sources),
                result,
                settings,
                arrays,
                tuple(named),
                trainable,
                is_affine,
                self.layer,
                tuple(constants),
                self.place,
            )
        )
        return result

    def to_standard(self, x: Value, units: Units | None) -> Value:
        if units is None:
            return x
        return self._rescaled(x, units.centre, 1 / units.spread, np.zeros_like(units.centre))

    def to_callers(self, x: Value, units: Units | None) -> Value:
        if units is None:
            return x
        return self._rescaled(x, np.zeros_like(units.centre), units.spread, units.centre)

    def _rescaled(self, x: Value, before: Array, scale: Array, after: Array) -> Value:
        constants = {"before": before[None], "scale": scale[None, :, None], "after": after[None]}
        return self.add("Rescaling", [x], constants=constants, is_affine=True)

    def postpone(self, x: Value, shape: Shape, weights: Shape, needs_probe: bool = True) -> Value:
        """For a layer that will draw weights of this shape."""
        if self.guesses_units or (self.guesses_positions and needs_probe):
            raise self.error("has only a size: give hk.Network one sample's shape as inputs=")
        self.needs_probe |= needs_probe
        self.undrawn[self.layer] = math.prod(weights) * self.algebra.dim
        return self.add("Undrawn", [x], shape)

    def maker_of(self, x: Value) -> str:
        return str(self.nodes[x.number - 1].place) if x.number else "the input"

    def error(self, problem: str) -> ValueError:
        name = type(self.layer).__name__
        return ValueError(f"{name} {self.place or 'layer'} {problem}")
