"""Our own modules, on signals."""

from collections.abc import Callable
from typing import Any

from hyperkernels._nodes import Value
from hyperkernels.activations.activation import activation
from hyperkernels.algebras import gate
from hyperkernels.networks.conversion import torch_array
from hyperkernels.networks.layers.activation import ActivationLayer
from hyperkernels.networks.layers.base import Layer
from hyperkernels.networks.layers.batch_norm import BatchNorm
from hyperkernels.networks.layers.concat import Concat
from hyperkernels.networks.layers.conv import Conv
from hyperkernels.networks.layers.dense import Dense
from hyperkernels.networks.layers.dropout import Dropout
from hyperkernels.networks.layers.pooling import AvgPool, MaxPool
from hyperkernels.networks.layers.product import Product
from hyperkernels.networks.layers.sum import Sum
from hyperkernels.networks.lowering import Builder
from hyperkernels.torch import activations, batch_norm, convolutions, dense, plain, pools
from hyperkernels.torch.signals import Refusal, Signal, joined
from hyperkernels.torch.translations import numbers_in, unit_shifts


class Normalizing(Layer):
    """Holds the place of a `Normalize` until it moves into the `Dense` before it."""

    def lower(self, builder: Builder, x: Value) -> Value:
        return x


def _followed(x: Signal, module: Any, layer: Layer, axes: int | None = None) -> Any:
    x.require(module.algebra, axes)
    return x.then(layer, own_algebra=module.algebra)


def _weights(module: Any) -> list[Any]:
    return [numbers_in(tensor, module.algebra) for tensor in (module.weight, module.bias)]


def _linear(module: Any, x: Signal) -> Any:
    return _followed(x, module, Dense(*_weights(module), trainable=module.weight.requires_grad), 1)


def _convolution(module: Any, x: Signal) -> Any:
    if module.padding_mode != "zeros":
        raise Refusal(f"a network's Conv has no {module.padding_mode!r} padding")
    settings = {name: getattr(module, name) for name in ("stride", "padding", "dilation", "groups")}
    fill = 0 if module.fill is None else numbers_in(module.fill, module.algebra)
    layer = Conv(*_weights(module), fill=fill, trainable=module.weight.requires_grad, **settings)
    return _followed(x, module, layer, module.axes + 1)


def _batch_norm(module: Any, x: Signal) -> Any:
    weight = torch_array(module.weight)
    layer = BatchNorm.started(module.algebra, gate.precision(weight), module.channels, module.eps)
    layer.weight, layer.running_covariance = weight, torch_array(module.running_covariance)
    layer.bias = numbers_in(module.bias, module.algebra)
    layer.running_mean = numbers_in(module.running_mean, module.algebra)
    layer.momentum, layer.trainable = module.momentum, module.weight.requires_grad
    return _followed(x, module, layer)


def _activation(module: Any, x: Signal) -> Any:
    f = module.function
    if module.b is not None:
        shifts = unit_shifts(module.b, x.axes) if module.b.numel() > 1 else module.b.item()
        f = activation("modrelu", b=shifts)
    layer = ActivationLayer(f)
    y = _followed(x, module, layer)
    y.on_reals(layer)
    return y


def _pool(kind: Any) -> Callable[[Any, Signal], Any]:
    def translate(module: Any, x: Signal) -> Any:
        layer = kind(module.size, module.stride)
        y = _followed(x, module, layer)
        if kind is MaxPool:
            y.on_reals(layer)
        return y if module.size else y.then(own_axes=1)

    return translate


def _join(kind: Any) -> Callable[[Any, Signal], Any]:
    def translate(module: Any, x: Signal) -> Any:
        x.require(module.algebra)
        return joined(kind, [branch(x) for branch in module.branches])

    return translate


OWN_MODULES: dict[type, Callable[[Any, Signal], Any]] = {
    dense.Linear: _linear,
    convolutions.Conv1d: _convolution,
    convolutions.Conv2d: _convolution,
    batch_norm.BatchNorm: _batch_norm,
    activations.Activation: _activation,
    pools.AvgPool: _pool(AvgPool),
    pools.MaxPool: _pool(MaxPool),
    plain.Dropout: lambda module, x: x.then(Dropout(module.rate), is_view=True),
    plain.Normalize: lambda module, x: _followed(x, module, Normalizing(), 1),
    plain.Sum: _join(Sum),
    plain.Product: _join(Product),
    plain.Concat: _join(Concat),
}
