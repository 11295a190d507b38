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
from hyperkernels.torch import Activation, Linear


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


@pytest.mark.parametrize("method, side", [("dense", 4096), ("auto", 16384)])
def test_dask(compare, method, side):
    net = trained("complex", spirals, (32, 32))
    lazy = hyperkernels.dask.sweep(net, SQUARE, side, side // 4, method=method)
    local = {"our local sweep": lambda: hk.sweep(net, SQUARE, side, method=method)}
    out = np.empty(lazy.shape, lazy.dtype)
    compare(
        "Dask", f"{method} sweep, {side}²", lambda: dask.array.store(lazy, out, False), local, 2
    )
