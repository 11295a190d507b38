"""Small networks that use each kind of layer, and what they mean in PyTorch's real operations."""

from collections.abc import Callable
from functools import reduce
from typing import NamedTuple

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from support import assert_close, numbers, table

import hyperkernels as hk
from hyperkernels import (
    AvgPool,
    BatchNorm,
    Concat,
    Conv,
    Dense,
    Dropout,
    Flatten,
    MaxPool,
    Product,
    Sum,
)


class Design(NamedTuple):
    layers: Callable  # all but the last, which is Dense(3)
    inputs: tuple = (4,)
    takes_units: bool = True


def bent(units):
    return Dense(units, activation="split_tanh")


def filtered(channels, **settings):
    return Conv(channels, kernel=3, activation="split_tanh", **settings)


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
    "conv": Design(lambda: [filtered(6), filtered(7, stride=2, bias=False), Flatten()], (2, 9)),
    "winograd": Design(lambda: [filtered(6), Sum([], [filtered(6)]), AvgPool()], (1, 3, 4)),
    "avg_pool": Design(lambda: [filtered(4, groups=2), AvgPool(2, 1), Flatten()], (2, 3, 4)),
    "max_pool": Design(lambda: [filtered(3), MaxPool(2), Flatten()], (2, 7)),
    "batch_norm": Design(lambda: [Dense(6), BatchNorm("split_tanh")]),
}


def build(name, algebra, dtype="float32"):
    design = DESIGNS[name]
    layers = [*design.layers(), Dense(3)]
    return hk.Network(layers, algebra=algebra, inputs=design.inputs, dtype=dtype, seed=0)


class Reference:
    """A network on float64 tensors of (samples, *shape, dim) parts."""

    def __init__(self, net, training=False):
        self.net, self.training, self.parameters = net, training, {}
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

    def conv(self, layer, x):
        held, axes, dim = self.held(layer), x.ndim - 3, x.shape[-1]
        weight = torch.einsum("oi...a,abk->okib...", held["weight"], self.table)
        stride, dilation = (
            np.broadcast_to(n, axes).tolist() for n in (layer.stride, layer.dilation)
        )
        pads = []
        for n, k, s, d in zip(x.shape[2:-1], weight.shape[4:], stride, dilation, strict=True):
            extent = (k - 1) * d + 1
            total = max(0, (-(-n // s) - 1) * s + extent - n)
            named = {
                "same": (total // 2, total - total // 2),
                "valid": (0, 0),
                "causal": (extent - 1, 0),
            }
            if isinstance(layer.padding, str):
                ends = named[layer.padding]
            else:
                given = np.broadcast_to(layer.padding, 2).tolist()
                ends = given if axes == 1 else [given[len(pads) // 2]] * 2
            pads = [*ends, *pads]
        fill = torch.tensor(hk.parts(layer.fill), dtype=x.dtype).reshape(-1, *[1] * axes)
        padded = F.pad(x.movedim(-1, 2).flatten(1, 2) - fill, pads) + fill
        correlate = F.conv1d if axes == 1 else F.conv2d
        z = correlate(
            padded, weight.flatten(2, 3).flatten(0, 1), None, stride, 0, dilation, layer.groups
        )
        z = z.unflatten(1, (-1, dim)).movedim(2, -1)
        if "bias" in held:
            z = z + held["bias"].reshape(-1, *[1] * axes, dim)
        return self.activation(layer, z, held)

    def batch_norm(self, layer, x):
        held, dim = self.held(layer), x.shape[-1]
        rows = x.movedim(1, 0).reshape(x.shape[1], -1, dim)
        mean = torch.tensor(hk.parts(layer.running_mean), dtype=x.dtype)[:, None]
        covariance = torch.tensor(layer.running_covariance, dtype=x.dtype)
        if self.training:
            mean = rows.mean(1, keepdim=True)
            covariance = (rows - mean).mT @ (rows - mean) / rows.shape[1]
        eps = torch.tensor(layer.eps, dtype=x.dtype).reshape(-1, 1, 1)
        sizes, axes = torch.linalg.eigh(covariance + eps * torch.eye(dim))
        matrix = held["weight"][..., 0] @ (axes / sizes[:, None].sqrt()) @ axes.mT
        z = (rows - mean) @ matrix.mT + held["bias"][:, None]
        return self.activation(layer, z.reshape(x.movedim(1, 0).shape).movedim(0, 1), held)

    def windows(self, layer, x):
        """(samples, channels, *pooled positions, dim, taps)."""
        axes = x.ndim - 3
        sizes = np.broadcast_to(layer.size or x.shape[2:-1], axes).tolist()
        for axis, stride in enumerate(np.broadcast_to(layer.stride or sizes, axes).tolist()):
            x = x.unfold(2 + axis, sizes[axis], stride)
        x = x.flatten(-axes)
        return x if layer.size else x.flatten(1, -3)

    def avg_pool(self, layer, x):
        return self.windows(layer, x).mean(-1)

    def max_pool(self, layer, x):
        z = self.windows(layer, x)
        sizes = z if x.shape[-1] == 1 else z.norm(dim=-2, keepdim=True)
        return z.take_along_dim(sizes.argmax(-1, keepdim=True), -1)[..., 0]

    def flatten(self, layer, x):
        return x.flatten(1, -2)


def assert_like_pytorch(rng, net, x):
    """The outputs, the loss, and the gradients at the inputs and at every parameter."""
    reference, algebra, dtype = Reference(net), net.algebra.name, net.dtype
    given = torch.tensor(hk.parts(x), requires_grad=True)
    out = reference(given)
    y = numbers(rng, algebra, out.shape[:-1])
    wanted = (out - torch.tensor(hk.parts(y))).square().sum(-1).mean()
    (at_outputs,) = torch.autograd.grad(wanted, out, retain_graph=True)
    wanted.backward()
    for samples in (slice(None), slice(1), 0):
        assert_close(net(x[samples]), out.detach().numpy()[samples], dtype, 200)
    at_inputs = net.backward(x, hk.array(at_outputs.numpy(), algebra))
    assert_close(at_inputs, given.grad.numpy(), dtype, 2000)
    loss, gradients = net.gradients(x, y)
    assert loss == pytest.approx(wanted.item(), rel=1e-4)
    for gradient, held in zip(gradients, reference.parameters.values(), strict=True):
        for name, tensor in held.items():
            assert_close(getattr(gradient, name), tensor.grad.numpy(), dtype, 2000)
