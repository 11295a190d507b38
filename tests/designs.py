"""Small networks that use each kind of layer, and what they mean in PyTorch's real operations."""

from collections.abc import Callable
from functools import reduce
from typing import NamedTuple

import torch
from support import table

import hyperkernels as hk
from hyperkernels import Concat, Dense, Dropout, Product, Sum


class Design(NamedTuple):
    layers: Callable  # all but the last, which is Dense(3)
    inputs: tuple = (4,)
    takes_units: bool = True


def bent(units):
    return Dense(units, activation="split_tanh")


DESIGNS = {
    "dense": Design(lambda: [Dense(9, activation="modrelu", normalize=True)]),
    "activation": Design(lambda: [Dense(9), "split_gelu", hk.activation("amplitude_tanh")]),
    "bent input": Design(lambda: ["split_tanh", bent(5)], takes_units=False),
    "sum": Design(lambda: [bent(7), Sum([], [bent(7)], [bent(5), Dense(7, False)], [])]),
    "bypass": Design(lambda: [Sum([Dense(5)], [bent(6), Dense(5)])]),
    "product": Design(lambda: [Product([Dense(6)], [bent(6)]), Product([], [], [bent(6)])]),
    "concat": Design(lambda: [Concat([], [bent(5)], [Dense(2), Concat([], ["split_tanh"])])]),
    "dropout": Design(lambda: [Dropout(0.05), bent(20), Dropout(0.1)]),
    "network": Design(lambda: [Sum([Dense(4)]), hk.Network([Sum([], ["split_tanh"])], inputs=4)]),
}


def build(name, algebra, dtype="float32"):
    design = DESIGNS[name]
    layers = [*design.layers(), Dense(3)]
    return hk.Network(layers, algebra=algebra, inputs=design.inputs, dtype=dtype, seed=0)


class Reference:
    """A network on float64 tensors of (samples, *shape, dim) parts."""

    def __init__(self, net):
        self.net, self.parameters = net, {}
        self.table = torch.tensor(table(net.algebra.name))

    def __call__(self, x):
        return self.network(self.net, x)

    def chain(self, layers, x):
        for layer in layers:
            x = getattr(self, layer.kind)(layer, x)
        return x

    def held(self, layer):
        names = [k for k in ("weight", "bias", "activation_bias") if getattr(layer, k) is not None]
        arrays = {k: hk.parts(getattr(layer, k)) for k in names}
        self.parameters[layer] = {
            k: torch.tensor(a, dtype=torch.float64, requires_grad=True) for k, a in arrays.items()
        }
        return self.parameters[layer]

    def activation(self, layer, z, held=None):
        name, length = layer.activation.name, z.norm(dim=-1, keepdim=True)
        if name == "modrelu":
            b = held["activation_bias"].reshape(-1, *[1] * (z.ndim - 2))
            return (length + b).relu() * z / length
        return {
            "identity": lambda: z,
            "split_relu": z.relu,
            "split_tanh": z.tanh,
            "split_gelu": lambda: torch.nn.functional.gelu(z),
            "amplitude_tanh": lambda: length.tanh() * z / length,
        }[name]()

    def dense(self, layer, x):
        held = self.held(layer)
        z = torch.einsum("oia,nib,abk->nok", held["weight"], x, self.table) + held.get("bias", 0)
        if layer.normalize:
            z = z / (z.square().sum(-1, keepdim=True).mean(1, keepdim=True) + 1e-6).sqrt()
        return self.activation(layer, z, held)

    def network(self, layer, x):
        return self.chain(layer.layers, x)

    def dropout(self, layer, x):
        return x

    def sum(self, layer, x):
        return sum(self.chain(branch, x) for branch in layer.branches)

    def product(self, layer, x):
        results = [self.chain(branch, x) for branch in layer.branches]
        return reduce(lambda a, b: torch.einsum("...a,...b,abk->...k", a, b, self.table), results)

    def concat(self, layer, x):
        return torch.cat([self.chain(branch, x) for branch in layer.branches], 1)
