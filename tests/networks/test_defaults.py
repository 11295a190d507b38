"""Fits that must come out right with nothing tuned."""

import warnings

import numpy as np
import pytest
from support import assert_close, numbers

import hyperkernels as hk
from hyperkernels.networks.training.patience import Patience


@pytest.mark.parametrize("count", [1, 15, 16, 17])
def test_padding_lanes_add_nothing_to_a_gradient(simd, count):
    net = hk.Network([hk.Dense(np.complex64([[1]]), -20j, "erf_lrelu")])
    x, y = np.full((count, 1), 0.5 + 20j), np.ones((count, 1))
    wanted = hk.activation("erf_lrelu").backward(0.5 + 0j, 2 * (net(x)[0, 0] - 1))
    assert net.gradients(x, y)[1][0].bias[0] == pytest.approx(wanted, rel=1e-4)
    assert np.isfinite(net.fit(x, y, epochs=20).loss).all()


def test_a_sample_without_weight_may_overflow(simd):
    net = hk.Network([hk.Dense(np.complex64([[1]]), 0, "erf_lrelu")])
    loss, (gradient,) = net.gradients([[30j], [1]], [[0], [2j]], sample_weight=[0, 1])
    alone, (wanted,) = net.gradients([[1]], [[2j]])
    assert (loss, gradient.weight, gradient.bias) == (alone, wanted.weight, wanted.bias)


@pytest.mark.parametrize("algebra", ["dual", hk.Algebra.clifford(1, 0, 1)], ids=str)
def test_the_default_activation_lets_every_component_reach_the_score(rng, algebra):
    x = numbers(rng, algebra, (500, 1))
    y, net = x.parts[:, 0, -1] > 0, hk.Network.mlp(algebra, [1, 32, 2], seed=0)
    net.fit(x, y, seed=0)
    assert np.mean(net.predict(x) == y) > 0.97


@pytest.mark.parametrize("f", [f for f in hk.activations("complex") if f != "tanh"])
def test_thirty_layers_start_with_the_signals_size(rng, f):
    x, net = (
        numbers(rng, "complex", (200, 4)),
        hk.Network.mlp("complex", [4, *[32] * 30, 8], f, seed=0),
    )
    assert 0.3 < np.median(abs(net(x))) < 3


@pytest.mark.parametrize("f", [None, "cos_selu", "amplitude_tanh"])
def test_thirty_layers_learn(rng, f):
    x, net = (
        numbers(rng, "complex", (500, 2)),
        hk.Network.mlp("complex", [2, *[32] * 30, 2], f, seed=0),
    )
    y = (x[:, 0] * x[:, 1]).real > 0
    net.fit(x, y, epochs=30, seed=0)
    assert np.mean(net.predict(x) == y) > 0.9


def test_a_network_beyond_the_memory_is_refused_at_once():
    with pytest.raises(MemoryError):
        hk.Network.mlp("octonion", [4000] * 20000)


@pytest.mark.parametrize("targets", [False, True])
def test_a_fit_that_learns_nothing_says_so(rng, targets):
    x = numbers(rng, "dual", (2000, 1))
    y = x.parts[:, 0, 1] if targets else x.parts[:, 0, 1] > 0
    blind, seeing = (
        hk.Network.mlp("dual", [1, 8, 1], f, seed=0) for f in ("split_relu", "amplitude_tanh")
    )
    with pytest.warns(UserWarning, match="no better than a constant.*activation") as caught:
        blind.fit(x, y, epochs=20, seed=0)
    assert caught[0].filename == __file__
    with warnings.catch_warnings(action="error"):
        seeing.fit(x, y, epochs=20, seed=0)


@pytest.mark.parametrize(
    "algebra, codes",
    [
        ("hyperbolic", [[1, 1], [0, 1], [1, 0], [0, 0]]),
        ("complex", [[1, 0], [0, 0], [1, 1], [0, 1]]),
    ],
)
def test_a_step_neuron_learns_nitta_and_buchholzs_xor_tables(algebra, codes):
    x, y = hk.array([[-1, -1], [-1, 1], [1, -1], [1, 1]], algebra), hk.array(codes, algebra)
    neuron = hk.Neuron(hk.array([[0.5, 0.1]], algebra))
    assert neuron.fit(x, y, seed=0).loss[-1] == 0
    assert np.array_equal(neuron.predict(x), y)


def test_hidden_steps_train(rng):
    x, net = rng.standard_normal((500, 2)), hk.Network.mlp("real", [2, 4, 2], "split_step", seed=0)
    net.fit(x, x[:, 0] > 0.7, seed=0)
    assert np.mean(net.predict(x) == (x[:, 0] > 0.7)) > 0.97


def test_more_epochs_with_validation_are_no_worse(rng):
    signal = numbers(rng, "complex", (3000,))
    x, y = hk.delay_line(signal, 3), signal / (1 + abs(signal)) + 0.02 * rng.standard_normal(3000)
    losses = []
    for options in ({}, {"epochs": 500, "validation": (x[2000:], y[2000:])}):
        net = hk.Network.mlp("complex", [3, 6, 1], "modrelu", seed=0)
        net.fit(x[:2000], y[:2000], seed=0, **options)
        losses.append(net.gradients(x[2000:], y[2000:])[0])
    assert losses[1] <= losses[0] * (1 + 1e-5)


def test_a_validated_fit_that_overfits_stops_early(rng):
    x, net = rng.standard_normal((2000, 9)), hk.Network.mlp("real", [9, 64, 2], seed=0)
    y = x[:, 0] + rng.standard_normal(2000) > 0
    assert len(net.fit(x, y, epochs=10**5, validation=0.2, seed=0).loss) == 200


def test_an_interrupted_fit_keeps_its_best_weights(rng, monkeypatch):
    x, y = rng.standard_normal((200, 20)), rng.integers(2, size=200)
    whole, stopped = (hk.Network.mlp("real", [20, 64, 2], seed=0) for _ in "ab")
    options = {"validation": 0.3, "epochs": 30, "seed": 0}
    assert whole.fit(x, y, **options).best_epoch < 10
    goes_on = Patience.goes_on

    def interrupt(patience):
        if len(patience.losses) == 20:
            raise KeyboardInterrupt
        return goes_on(patience)

    monkeypatch.setattr(Patience, "goes_on", interrupt)
    with pytest.raises(KeyboardInterrupt):
        stopped.fit(x, y, **options)
    assert np.array_equal(stopped(x), whole(x))


def test_a_held_out_share_is_stratified():
    """The untrained scores give the rare class a loss of 50, and the other none."""
    y = np.arange(1000) % 50 == 0
    for seed in range(20):
        net = hk.Network([hk.Dense([[0.0]], -50)])
        with pytest.warns(UserWarning):
            history = net.fit(y, y, validation=0.1, learning_rate=0, epochs=1, seed=seed)
        assert_close(
            np.array([history.loss[0], history.validation_loss[0]]), np.ones(2), factor=1e3
        )


@pytest.mark.filterwarnings("ignore:the fit ended")
def test_validation_is_weighted(rng):
    x, y, each = rng.standard_normal((90, 2)), rng.random(90) < 0.3, rng.random(40)
    net, balanced = hk.Network([hk.Dense([[1.0, 2]])]), 1 / np.bincount(y[:50])
    for given, options, wanted in [
        ((), {"class_weight": {True: 5}}, np.where(y[50:], 5, 1)),
        ((), {"class_weight": "balanced"}, balanced[y[50:] * 1]),
        ((each,), {}, each),
        ((each,), {"class_weight": [1, 5]}, each * np.where(y[50:], 5, 1)),
    ]:
        held = (x[50:], y[50:], *given)
        history = net.fit(x[:50], y[:50], validation=held, learning_rate=0, epochs=1, **options)
        loss = net.gradients(x[50:], y[50:], sample_weight=wanted)[0]
        assert history.validation_loss[0] == pytest.approx(loss)
