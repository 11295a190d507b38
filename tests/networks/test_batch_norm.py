"""Whitening: its defining properties, its gradients, and what it lets a network learn."""

import numpy as np
import pytest
import torch
from designs import Reference
from sklearn.datasets import load_digits
from support import assert_close, numbers

import hyperkernels as hk
from hyperkernels import AvgPool, BatchNorm, Conv, Dense, Flatten

pytestmark = pytest.mark.filterwarnings("ignore:the fit ended")


@pytest.mark.parametrize("algebra", ["real", "complex", "hyperbolic", "quaternion"])
@pytest.mark.parametrize("count", [3, 37, 150])
def test_gradients_through_a_batchs_statistics_equal_pytorchs(simd, rng, algebra, count):
    layers = [Conv(3, False, kernel=3), BatchNorm("split_tanh"), Conv(2, kernel=2), "split_tanh"]
    net = hk.Network([*layers, BatchNorm()], algebra=algebra, inputs=(2, 5), dtype=float, seed=0)
    layers[1].weight += 0.2 * rng.standard_normal(layers[1].weight.shape)
    x, y = (numbers(rng, algebra, (count, 2, 5)) for _ in "xy")
    reference = Reference(net, training=True)
    wanted = (reference(torch.tensor(hk.parts(x))) - torch.tensor(hk.parts(y))).square().sum(-1)
    wanted.mean().backward()
    loss, gradients = net.gradients(x, y, training=True)
    assert loss == pytest.approx(wanted.mean().item(), rel=1e-10)
    for found, held in zip(gradients, reference.parameters.values(), strict=True):
        for name, tensor in held.items():
            assert_close(getattr(found, name), tensor.grad.numpy(), factor=1e6)


@pytest.mark.parametrize("algebra", ["complex", "quaternion"])
@pytest.mark.parametrize("scale", [1e-8, 1, 1e8])
def test_each_channel_comes_out_centred_and_white(simd, dtype, rng, algebra, scale):
    parts = hk.parts(numbers(rng, algebra, (250, 3, 7)))
    dim = parts.shape[-1]
    mixing = 2 * np.eye(dim) + rng.uniform(-0.5, 0.5, (3, dim, dim))
    x = hk.array((parts @ mixing + 5) * scale, algebra)
    net = hk.Network([BatchNorm()], algebra=algebra, inputs=(3, 7), dtype=dtype)
    net.fit(x, numbers(rng, algebra, (250, 3, 7)), epochs=1, learning_rate=0)
    for channel in np.moveaxis(hk.parts(net(x)), 1, 0).reshape(3, -1, dim):
        assert channel.mean(axis=0) == pytest.approx(np.zeros(dim), abs=1e-4)
        assert np.cov(channel.T, bias=True) == pytest.approx(np.eye(dim) / dim, abs=1e-3)


@pytest.mark.parametrize("scale", [1, 1e6])
def test_degenerate_channels_and_a_last_batch_of_one_stay_finite(simd, dtype, rng, scale):
    t = rng.standard_normal(65)
    x = np.stack([t + 0j, np.full(65, 3 + 4j), t * (1 + 2j), 0j * t], axis=1) * scale
    layers = [BatchNorm(), Dense(np.eye(4) + 0j), BatchNorm("split_relu"), Dense(2)]
    net = hk.Network(layers, algebra="complex", inputs=4, dtype=dtype, seed=0)
    history = net.fit(x, t > 0, batch_size=32, epochs=100, seed=0)
    assert np.isfinite(history.loss).all() and np.mean(net.predict(x) == (t > 0)) > 0.9


def digits_network(activation):
    layers = [Conv(8, kernel=3), BatchNorm(activation), AvgPool(2)]
    layers += [Conv(16, kernel=3), BatchNorm(activation), Flatten(), Dense(10)]
    return hk.Network(layers, algebra="complex", inputs=(1, 8, 8), seed=0)


def digits():
    x, y = load_digits(return_X_y=True)
    return x.reshape(-1, 1, 8, 8), y


def test_after_a_short_fit_the_running_statistics_fit_the_final_weights():
    (x, y), net = digits(), digits_network("split_relu")
    net.fit(x, y, epochs=1, batch_size=300, learning_rate=0.05, seed=0)
    as_trained = net.gradients(x, y, training=True)[0]
    assert net.gradients(x, y)[0] == pytest.approx(as_trained, rel=0.02)


@pytest.mark.parametrize("gate", ["exp", "cos", "abs", "erf"])
@pytest.mark.parametrize("pieces", ["lrelu", "selu", "srelu"])
def test_digits_are_learnt_under_each_of_lee_and_parks_activations(gate, pieces):
    (x, y), net = digits(), digits_network(f"{gate}_{pieces}")
    net.fit(x[::2], y[::2], seed=0)
    assert np.mean(net.predict(x[1::2]) == y[1::2]) > 0.95
