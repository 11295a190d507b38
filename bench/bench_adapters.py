import conv_peers
import dask.array
import numpy as np
import peers
import pytest
import torch
from models import SQUARE, normal, spirals, trained
from sklearn.datasets import load_digits
from sklearn.model_selection import train_test_split
from sklearn.neural_network import MLPClassifier

import hyperkernels as hk
import hyperkernels.dask
from hyperkernels.sklearn import HypercomplexClassifier
from hyperkernels.torch import Activation, AvgPool, BatchNorm, Linear


def test_scikit_learn(compare):
    x, test_x, y, test_y = train_test_split(*load_digits(return_X_y=True), random_state=0)
    scores = [
        np.median([kind(random_state=k).fit(x, y).score(test_x, test_y) for k in range(5)])
        for kind in (HypercomplexClassifier, MLPClassifier)
    ]
    ours, theirs = HypercomplexClassifier(random_state=0), MLPClassifier(random_state=0)
    case = "fit on digits, {:.1%} held out beside {:.1%}".format(*scores)
    compare(
        "scikit-learn", case, lambda: ours.fit(x, y), {"MLPClassifier": lambda: theirs.fit(x, y)}
    )
    for count in (1, 100_000):
        many = np.resize(x, (count, 64))
        peer = {"MLPClassifier": lambda many=many: theirs.predict(many)}
        compare("scikit-learn", f"predict {count}", lambda many=many: ours.predict(many), peer)


def forward_and_backward(function, z, *parameters):
    z, gradient = z.detach().requires_grad_(), torch.ones_like(function(z))
    return lambda: torch.autograd.grad(function(z), (z, *parameters), gradient)


@pytest.mark.parametrize("power", [8, 20])
@pytest.mark.parametrize("title", ["cos_selu", "hyperbolic sigmoid"])
def test_torch_activation(compare, title, power):
    parts = torch.from_numpy(normal(2**power, 2))

    def paired(p):
        return torch.stack(peers.PAIR[title](torch, p[:, 0], p[:, 1]), -1)

    eager = {"eager, on pairs": forward_and_backward(paired, parts)}
    if title == "cos_selu":
        z = torch.view_as_complex(parts)
        ours = forward_and_backward(Activation("cos_selu"), z)
        eager["eager, complex"] = forward_and_backward(lambda z: peers.COMPLEX[title](torch, z), z)
    else:
        ours = forward_and_backward(Activation("sigmoid", "hyperbolic"), parts)
    torch.compiler.reset()
    compiled = {"torch.compile": forward_and_backward(torch.compile(paired, dynamic=False), parts)}
    for theirs in (eager, compiled):
        compare(f"PyTorch forward and backward, 2^{power}", title, ours, theirs)


@pytest.mark.parametrize("batch, units", [(32, 32), (300, 200), (1024, 1024)])
def test_torch_linear(compare, batch, units):
    z = torch.randn(batch, units, dtype=torch.complex64)
    ours, theirs = (
        forward_and_backward(layer, z, *layer.parameters())
        for layer in (Linear(units, units), torch.nn.Linear(units, units, dtype=torch.complex64))
    )
    case = f"{batch} × {units} × {units}"
    compare("PyTorch Linear, forward and backward", case, ours, {"torch.nn.Linear": theirs})


class HandWhitening(torch.nn.Module):
    def __init__(self, channels):
        super().__init__()
        self.weight = torch.nn.Parameter(torch.eye(2)[..., None].repeat(1, 1, channels))
        self.bias = torch.nn.Parameter(torch.zeros(2, channels))

    def forward(self, z):
        re, im = conv_peers.whitened(torch, z.real, z.imag, (0, *range(2, z.ndim)))
        w, b = (p.reshape(*p.shape, *[1] * (z.ndim - 2)) for p in (self.weight, self.bias))
        return torch.complex(*((w[k, 0] * re + w[k, 1] * im + b[k]).relu() for k in (0, 1)))


class HandPool(torch.nn.Module):
    def __init__(self, size):
        super().__init__()
        self.size = size

    def forward(self, z):
        pool = torch.nn.functional.avg_pool1d if z.ndim == 3 else torch.nn.functional.avg_pool2d
        return torch.complex(pool(z.real, self.size), pool(z.imag, self.size))


@pytest.mark.parametrize("design", conv_peers.DESIGNS)
def test_torch_network(compare, design):
    (channels, *positions), blocks, classes, batch = conv_peers.DESIGNS[design]
    x = torch.randn(batch, channels, *positions, dtype=torch.complex64)
    kind, ours, theirs = f"Conv{len(positions)}d", [], []
    for out, kernel, pool in blocks:
        ours += [getattr(hyperkernels.torch, kind)(channels, out, kernel, padding="same")]
        ours += [BatchNorm(out), Activation("split_relu"), *[AvgPool(pool)] * (pool > 1)]
        theirs += [getattr(torch.nn, kind)(channels, out, kernel, padding="same", dtype=x.dtype)]
        theirs += [HandWhitening(out), *[HandPool(pool)] * (pool > 1)]
        channels, positions = out, [n // pool for n in positions]
    units = channels * int(np.prod(positions))

    def step(layers, last):
        model = torch.nn.Sequential(*layers, torch.nn.Flatten(), last)
        adam, labels = torch.optim.Adam(model.parameters()), torch.arange(batch) % classes

        def run():
            adam.zero_grad()
            torch.nn.functional.cross_entropy(model(x).real, labels).backward()
            adam.step()

        return run

    peer = {"complex PyTorch": step(theirs, torch.nn.Linear(units, classes, dtype=x.dtype))}
    compare("a step of PyTorch modules", design, step(ours, Linear(units, classes)), peer)


@pytest.mark.parametrize("method, side", [("dense", 4096), ("auto", 16384)])
def test_dask(compare, method, side):
    net = trained("complex", spirals, (32, 32))
    lazy = hyperkernels.dask.sweep(net, SQUARE, side, side // 4, method=method)
    local = {"our local sweep": lambda: hk.sweep(net, SQUARE, side, method=method)}
    out = np.empty(lazy.shape, lazy.dtype)
    compare(
        "Dask", f"{method} sweep, {side}²", lambda: dask.array.store(lazy, out, False), local, 2
    )
