"""What layers with branches share."""

from collections.abc import Sequence
from reprlib import recursive_repr
from typing import Any, Self

from hyperkernels._nodes import Shape, Value
from hyperkernels.networks.files.records import Reader, Record, Writer
from hyperkernels.networks.layers.activation import as_layers, refreshed
from hyperkernels.networks.layers.base import Layer, chain_input_shape
from hyperkernels.networks.layers.trained import TrainedLayer
from hyperkernels.networks.lowering import Builder, walk
from hyperkernels.networks.units import Units


class Holder(Layer):
    """A layer that holds others."""

    def trained_layers(self) -> list[TrainedLayer]:
        """Depth first, once for each time that it appears."""
        return [layer for layer, _ in walk(self) if isinstance(layer, TrainedLayer)]

    @property
    def trainable(self) -> bool:
        """Whether `fit` may change any layer in it. Setting it sets that of them all."""
        return any(layer.trainable for layer in self.trained_layers())

    @trainable.setter
    def trainable(self, trainable: bool) -> None:
        trainable = bool(trainable)
        for layer in self.trained_layers():
            layer.trainable = trainable

    def input_shape(self) -> Shape | None:
        return next(filter(None, map(chain_input_shape, self.branches)), None)

    def wants(self, wanted: Units | None) -> Units | None:
        return next(filter(None, (chain_wants(branch, None) for branch in self.branches)), None)

    def can_write_units(self) -> bool:
        return any(map(can_write_units, self.branches))


def chain_wants(layers: list[Layer], wanted: Units | None) -> Units | None:
    for layer in reversed(layers):
        wanted = layer.wants(wanted)
    return wanted


def can_write_units(branch: list[Layer]) -> bool:
    return bool(branch) and branch[-1].can_write_units()


class Join(Holder):
    """Gives its input to each branch, and joins their results two at a time."""

    def __init__(self, *branches: Any) -> None:
        self.branches = branches

    @property
    def branches(self) -> Sequence[list[Layer]]:
        """A list of layers for each branch. You may change the lists."""
        return tuple(map(refreshed, self._branches))

    @branches.setter
    def branches(self, branches: Any) -> None:
        found = tuple(map(as_layers, branches))
        if not found:
            raise ValueError(f"{type(self).__name__} needs at least one branch, got none")
        self._branches = found

    def join(self, builder: Builder, first: Value, second: Value) -> Value:
        raise NotImplementedError

    def fits(self, first: Shape, second: Shape) -> bool:
        return first == second

    def lower(self, builder: Builder, x: Value) -> Value:
        result, *others = results = builder.branches(x)
        if not all(self.fits(result.shape, other.shape) for other in others):
            shapes = " and ".join(str(value.shape) for value in results)
            raise builder.error(f"cannot join its branches, whose shapes are {shapes}")
        for other in others:
            result = self.join(builder, result, other)
        return result

    def record(self, writer: Writer) -> Record:
        return {"branches": [writer.layers(branch) for branch in self.branches]}

    @classmethod
    def from_record(cls, reader: Reader, record: Record) -> Self:
        return cls(*reader.branches(record["branches"]))

    @recursive_repr()
    def __repr__(self) -> str:
        return f"{type(self).__name__}({', '.join(map(repr, self._branches))})"
