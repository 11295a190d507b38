"""An activation as a layer, and the reading of lists that may hold one."""

from collections.abc import Iterable
from typing import Any, Self

import numpy as np

from hyperkernels._checks import Array
from hyperkernels._nodes import Lifted, Value
from hyperkernels.activations.activation import Activation, ActivationLike
from hyperkernels.activations.activation import activation as find_activation
from hyperkernels.networks.files.records import Reader, Record, Writer
from hyperkernels.networks.layers.base import Layer
from hyperkernels.networks.lowering import Builder


def lower_activation(
    builder: Builder, x: Value, f: Activation, shifts: Array | None = None
) -> Value:
    """`shifts` is modReLU's trained b, as (channels, 1)."""
    if f.name == "identity":
        return x
    f.lift(builder.algebra)
    settings: dict[str, Any] = {"function": Lifted(f, builder.algebra)}
    if shifts is not None:
        settings["parameters"] = {"activation_bias": shifts[None]}
    elif f.unit_biases is not None:
        if len(f.unit_biases) != x.shape[0]:
            raise builder.error(f"has {len(f.unit_biases)} biases, but gets {x.shape[0]} inputs")
        settings["constants"] = {"b": np.reshape(f.unit_biases, (1, -1, 1))}
    return builder.add("Activation", [x], soft=builder.training.is_fit, **settings)


class ActivationLayer(Layer):
    """What an activation, or its name, becomes in a list of layers. Nothing in it is trained."""

    kind = "activation"

    def __init__(self, activation: ActivationLike) -> None:
        self.activation = activation

    @property
    def activation(self) -> Activation:
        return self._activation

    @activation.setter
    def activation(self, activation: ActivationLike) -> None:
        self._activation = find_activation(activation)

    def keeps_channels(self) -> bool:
        return True

    def lower(self, builder: Builder, x: Value) -> Value:
        return lower_activation(builder, x, self._activation)

    def record(self, writer: Writer) -> Record:
        return {"activation": self._activation.description()}

    @classmethod
    def from_record(cls, reader: Reader, record: Record) -> Self:
        return cls(reader.activation(record))

    def __repr__(self) -> str:
        return repr(self._activation)


def as_layer(item: Any) -> Layer:
    if isinstance(item, Layer):
        return item
    if isinstance(item, str) or (callable(item) and not isinstance(item, type)):
        return ActivationLayer(item)
    raise TypeError(
        "layers must be hk.Dense or another layer, activations or networks, "
        f"got {item if isinstance(item, type) else type(item).__name__}"
    )


def as_layers(items: Any) -> list[Layer]:
    """A new list, from one layer or any number of them."""
    is_one = isinstance(items, str) or not isinstance(items, Iterable)
    return [as_layer(item) for item in ([items] if is_one else items)]


def refreshed(layers: list[Any]) -> list[Layer]:
    """The same list, into which a user may have put anything since."""
    for index, item in enumerate(layers):
        if not isinstance(item, Layer):
            layers[index] = as_layer(item)
    return layers
