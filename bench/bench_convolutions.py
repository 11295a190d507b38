import math

import conv_peers
import numpy as np
import pytest
from models import normal
from threadpoolctl import threadpool_limits
from timing import race

import hyperkernels as hk

DESIGNS = conv_peers.DESIGNS | {
    "odd signal": ((3, 191), [(10, 9, 3), (21, 3, 2)], 7, 50),
    "odd image": ((5, 17, 23), [(13, 5, 2), (19, 3, 1)], 4, 36),
}
cases = pytest.mark.parametrize(
    "design, algebra",
    [(design, "complex") for design in DESIGNS]
    + [("image", "quaternion"), ("image", "hyperbolic")],
)
BATCHES = 16


class Case:
    """A design's weights and data, and our network of them."""

    def __init__(self, design, algebra):
        self.shape, self.blocks, classes, self.batch = DESIGNS[design]
        rng, dim = np.random.default_rng(0), len(conv_peers.table(algebra))
        self.weights = conv_peers.random_weights(self.shape, self.blocks, classes, dim, rng)
        self.parts = normal(BATCHES * self.batch, *self.shape, dim)
        self.x, self.labels = hk.array(self.parts, algebra), np.arange(len(self.parts)) % classes
        self.numbers = [[hk.array(a, algebra) for a in layer] for layer in self.weights]

    def features(self, whiten=False):
        layers = []
        for (weight, bias), (_, _, pool) in zip(self.numbers, self.blocks, strict=False):
            layers += [
                hk.Conv(weight, bias),
                hk.BatchNorm("split_relu") if whiten else "split_relu",
            ]
            layers += [hk.AvgPool(pool)] * (pool > 1)
        return layers

    def network(self, whiten=False):
        layers = [*self.features(whiten), hk.Flatten(), hk.Dense(*self.numbers[-1])]
        return hk.Network(layers, inputs=self.shape)

    def epoch(self, whiten, batch):
        options = {"learning_rate": 1e-3, "schedule": "constant", "batch_size": batch}
        return lambda: self.network(whiten).fit(self.x, self.labels, epochs=1, **options)


@cases
@pytest.mark.parametrize("whiten", [False, True], ids=["plain", "whitened"])
def test_epoch(compare, design, algebra, whiten):
    if whiten and algebra == "quaternion":
        pytest.skip("the peers whiten two components only")
    c = Case(design, algebra)
    theirs = conv_peers.epoch(algebra, c.weights, c.blocks, whiten, c.parts, c.labels, c.batch)
    group = "a convolutional epoch" + ", whitened" * whiten
    compare(group, f"{algebra} {design}", c.epoch(whiten, c.batch), theirs)


@cases
def test_inference(compare, design, algebra):
    c = Case(design, algebra)
    net = c.network()
    theirs = conv_peers.scores(algebra, c.weights, c.blocks, c.parts, c.batch)
    np.testing.assert_allclose(hk.parts(net(c.x))[..., 0], theirs["tuned torch"](), atol=1e-4)
    compare("convolutional inference", f"{algebra} {design}", lambda: net(c.x), theirs)


@pytest.mark.parametrize("design", conv_peers.DESIGNS)
def test_one_sample(compare, design):
    c = Case(design, "complex")
    net, x = c.network(), c.x[:1]
    theirs = conv_peers.scores("complex", c.weights, c.blocks, c.parts[:1], 1)
    eager = {name: theirs[name] for name in ("plain torch", "tuned torch")}
    compare("one sample, beside eager PyTorch", design, lambda: net(x), eager)


@pytest.mark.parametrize(
    "design, positions", [("signal", (10**6,)), ("image", (1024, 1024)), ("wide", (1024, 1024))]
)
def test_one_large_input(note, design, positions):
    c = Case(design, "complex")
    net, large = hk.Network(c.features()), hk.array(normal(1, c.shape[0], *positions, 2), "complex")
    times = race({"large": lambda: net(large), "batch": lambda: net(c.x)})
    share = math.prod(positions) / times["large"] / (c.x[:, 0].size / times["batch"])
    note("one large input", f"{design} {positions}: {share:.0%} of a batch's positions a second")


@pytest.mark.parametrize("design", conv_peers.DESIGNS)
def test_two_threads(note, design):
    def on(threads, call):
        def run():
            with threadpool_limits(threads, "openmp"):
                call()

        return run

    c = Case(design, "complex")
    for batch in (16, c.batch):
        times = race({n: on(n, c.epoch(False, batch)) for n in (1, 2)})
        note("two threads over one", f"{design}, batch {batch}: {times[1] / times[2]:.2f}")
