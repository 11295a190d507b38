"""From a network's layers to equal modules."""

from typing import Any

import numpy as np
import torch

from hyperkernels._nodes import Shape
from hyperkernels.algebras import gate
from hyperkernels.algebras.algebra import COMPLEX, REAL
from hyperkernels.algebras.gate import Numbers
from hyperkernels.networks.chain import Chain
from hyperkernels.networks.layers.base import Layer
from hyperkernels.torch import activations, batch_norm, convolutions, dense, plain, pools
from hyperkernels.torch.tensors import numbers_of

_JOINS = {"sum": plain.Sum, "product": plain.Product, "concat": plain.Concat}
_POOLS = {"avg_pool": pools.AvgPool, "max_pool": pools.MaxPool}


class Writer:
    """With a method for each kind of layer. One that appears twice gets one set of modules."""

    def __init__(self, net: Chain) -> None:
        self.algebra, self.shapes = net.algebra, net.lowered().shapes
        self.dtype = torch.float64 if net.dtype == np.float64 else torch.float32
        self.made: dict[Layer, list[torch.nn.Module]] = {}

    def chain(self, layers: list[Layer]) -> torch.nn.Sequential:
        for layer in layers:
            if layer not in self.made:
                kind = "join" if layer.kind in _JOINS else "pool" if layer.kind in _POOLS else None
                self.made[layer] = getattr(self, kind or layer.kind)(layer)
        return torch.nn.Sequential(*(module for layer in layers for module in self.made[layer]))

    def _tensor(self, numbers: Numbers) -> torch.Tensor:
        parts = gate.embedded(gate.parts(numbers), self.algebra)
        return numbers_of(torch.tensor(parts, dtype=self.dtype), self.algebra.name)

    def _filled(self, module: torch.nn.Module, layer: Any) -> list[torch.nn.Module]:
        """With the layer's arrays, and what follows it in the layer."""
        for name in module.state_dict():
            value = getattr(layer, name)
            is_real = name in layer.real_parameters
            tensor = torch.tensor(value, dtype=self.dtype) if is_real else self._tensor(value)
            getattr(module, name).data = tensor
        found = [module, *[plain.Normalize(self.algebra)] * getattr(layer, "normalize", False)]
        found += self._activation(layer, layer.activation_bias)
        return [each.requires_grad_(bool(layer.trainable)) for each in found]

    def _activation(self, layer: Any, trained_shifts: Any) -> list[torch.nn.Module]:
        f, shape = layer.activation, self.shapes[layer][1]
        shifts = f.unit_biases if trained_shifts is None else trained_shifts
        if shifts is None:
            return [] if f.name == "identity" else [activations.Activation(f, self.algebra)]
        b = torch.tensor(shifts, dtype=self.dtype).reshape(_along_channels(shape))
        b = b if trained_shifts is None else torch.nn.Parameter(b)
        return [activations.Activation("modrelu", self.algebra, b=b)]

    def activation(self, layer: Any) -> list[torch.nn.Module]:
        return self._activation(layer, None)

    def dense(self, layer: Any) -> list[torch.nn.Module]:
        has_bias = layer.bias is not None
        return self._filled(
            dense.Linear(layer.inputs, layer.outputs, self.algebra, has_bias), layer
        )

    def conv(self, layer: Any) -> list[torch.nn.Module]:
        kind = convolutions.Conv1d if len(layer.kernel) == 1 else convolutions.Conv2d
        sizes = layer.inputs, layer.outputs, layer.kernel, layer.stride, layer.padding
        module = kind(
            *sizes, layer.dilation, layer.groups, layer.bias is not None, algebra=self.algebra
        )
        if gate.parts(layer.fill).any():
            module.fill = self._tensor(layer.fill)
        return self._filled(module, layer)

    def batch_norm(self, layer: Any) -> list[torch.nn.Module]:
        settings = {"momentum": layer.momentum, "eps": layer.eps}
        return self._filled(batch_norm.BatchNorm(len(layer.bias), self.algebra, **settings), layer)

    def pool(self, layer: Any) -> list[torch.nn.Module]:
        return [_POOLS[layer.kind](layer.size, layer.stride, self.algebra)]

    def dropout(self, layer: Any) -> list[torch.nn.Module]:
        return [plain.Dropout(layer.rate, self.algebra)]

    def flatten(self, layer: Any) -> list[torch.nn.Module]:
        return [torch.nn.Flatten(1, -1 if self.algebra in (REAL, COMPLEX) else -2)]

    def join(self, layer: Any) -> list[torch.nn.Module]:
        return [_JOINS[layer.kind](*map(self.chain, layer.branches), algebra=self.algebra)]

    def network(self, layer: Any) -> list[torch.nn.Module]:
        return [self.chain(layer.branches[0])]


def _along_channels(shape: Shape) -> Shape:
    return (shape[0], *[1] * (len(shape) - 1))


def module_of(net: Chain) -> torch.nn.Sequential:
    # Modules draw starting weights, which must not move the caller's generator.
    with torch.random.fork_rng(devices=[]):
        return Writer(net).chain(net.branches[0]).eval()
