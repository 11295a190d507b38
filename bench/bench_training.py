import jax
import jax.numpy as jnp
import numpy as np
import peers
import pytest
import torch
from models import name, network, normal

import hyperkernels as hk

RECIPES = [
    ((5, 32, 32, 16), 32, 16384),
    ((64, 128, 128, 10), 128, 16384),
    ((256, 512, 512, 10), 256, 8192),
    ((300, 480, 520, 10), 200, 6000),
]
algebras = pytest.mark.parametrize("algebra", ["complex", "hyperbolic"])


@algebras
@pytest.mark.parametrize("sizes, batch, count", RECIPES, ids=str)
def test_epoch(compare, algebra, sizes, batch, count):
    rng = np.random.default_rng(0)
    layers, parts = peers.random_layers(sizes, rng), normal(count, sizes[0], 2)
    labels, x = rng.integers(sizes[-1], size=count), hk.array(parts, algebra)

    def ours():
        options = {"learning_rate": 1e-3, "schedule": "constant", "batch_size": batch}
        network(algebra, layers).fit(x, labels, epochs=1, **options)

    theirs = peers.epoch(algebra, layers, parts, labels, batch)
    compare("an epoch of Adam", f"{algebra} {name(sizes)}, batch {batch}", ours, theirs)


@algebras
@pytest.mark.parametrize(
    "sizes, count",
    [(RECIPES[0][0], n) for n in (1, 100, 10**6)]
    + [(RECIPES[1][0], n) for n in (1, 10, 10**4)]
    + [(RECIPES[2][0], n) for n in (1, 10, 100, 10**4)],
    ids=str,
)
def test_forward(compare, algebra, sizes, count):
    layers, parts = peers.random_layers(sizes, np.random.default_rng(0)), normal(count, sizes[0], 2)
    net, x = network(algebra, layers), hk.array(parts, algebra)
    held, t = jax.tree.map(torch.from_numpy, layers), torch.from_numpy(parts)
    theirs = {
        "plain numpy": lambda: peers.scores(np, algebra, layers, parts[..., 0], parts[..., 1]),
        "tuned jax": peers.jitted(
            lambda ls, p: peers.scores(jnp, algebra, ls, p[..., 0], p[..., 1]), layers, parts
        ),
        "plain torch": lambda: peers.scores(torch, algebra, held, t[..., 0], t[..., 1]),
    }
    if algebra == "complex":
        theirs["plain torch"] = lambda: peers.complex_scores(held, torch.view_as_complex(t))
    compare("net(x)", f"{algebra} {name(sizes)}, {count} samples", lambda: net(x), theirs, 2)
