"""The networks and data that the benchmarks share."""

from functools import cache

import numpy as np

import hyperkernels as hk

HIDDEN = {"complex": "exp_lrelu", "hyperbolic": "sigmoid"}  # as in peers.scores
SQUARE = (-2, 2, -2, 2)


def normal(*shape, dtype=np.float32):
    return np.random.default_rng(len(shape) + sum(shape)).standard_normal(shape).astype(dtype)


def network(algebra, layers):
    """Ours, from the peers' list of (weight, bias) parts."""
    names = [HIDDEN[algebra]] * (len(layers) - 1) + [None]
    return hk.Network(
        hk.Dense(hk.array(w, algebra), hk.array(b, algebra), f)
        for (w, b), f in zip(layers, names, strict=True)
    )


def layers_of(net):
    return [(hk.parts(layer.weight), hk.parts(layer.bias)) for layer in net.layers]


def name(sizes):
    return "-".join(map(str, sizes))


def spirals(rng):
    labels, radius = rng.integers(3, size=3000), rng.uniform(0.1, 1.9, 3000)
    turn = 2.5 * radius + 2 * np.pi / 3 * labels + 0.12 * rng.standard_normal(3000)
    return radius * np.exp(1j * turn), labels


def qam(rng):
    labels = rng.integers(16, size=4000)
    sent = (labels % 4 - 1.5 + 1j * (labels // 4 - 1.5)) * 0.9
    bent = sent * np.exp(0.15j * abs(sent) ** 2) / (1 + 0.05 * abs(sent) ** 2)
    return bent + 0.1 * rng.standard_normal((4000, 2)) @ [1, 1j], labels


@cache
def trained(algebra, task, hidden, f=None):
    points, labels = task(np.random.default_rng(0))
    sizes = [1, *hidden, labels.max() + 1]
    net = hk.Network.mlp(
        algebra, sizes, f or HIDDEN[algebra], normalize=None if f else False, seed=0
    )
    net.fit(hk.array(hk.parts(points), algebra), labels, seed=0)
    return net


@cache
def digits_network(algebra, depth, pool, f):
    """Convolutions with whitening, trained on scikit-learn's digits; and the images."""
    from sklearn.datasets import load_digits

    digits = load_digits()
    images, layers = digits.images[:, None], []
    for k in range(1, depth + 1):
        layers += [hk.Conv(12 if k <= depth // 2 else 24, kernel=3), hk.BatchNorm(f)]
        layers += [pool(2)] * (k in (depth // 2, depth))
    layers += [hk.Flatten(), hk.Dense(10)]
    net = hk.Network(layers, algebra=algebra, inputs=(1, 8, 8), seed=0)
    net.fit(images, digits.target, epochs=15, seed=0)
    return net, images
