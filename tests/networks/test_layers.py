"""Every kind of layer is trained, saved, swept and proved. A new kind needs a row in designs.py."""

import pickle

import numpy as np
import pytest
from designs import DESIGNS, assert_like_pytorch, build
from support import assert_close, numbers

import hyperkernels as hk

each_design = pytest.mark.parametrize("design", DESIGNS)


@each_design
@pytest.mark.parametrize("algebra", ["real", "complex", "hyperbolic", "quaternion"])
def test_values_and_gradients_equal_pytorchs(simd, dtype, rng, design, algebra):
    net = build(design, algebra, dtype)
    assert_like_pytorch(rng, net, numbers(rng, algebra, (37, *net.inputs)))


@each_design
@pytest.mark.parametrize("algebra", ["complex", "hyperbolic"])
def test_trained_saved_swept_and_proved(tmp_path, rng, design, algebra):
    net = build(design, algebra)
    x = numbers(rng, algebra, (400, *net.inputs), np.float32)
    y = x.real.reshape(400, -1)[:, :3].argmax(axis=1)
    history = net.fit(x, y, epochs=30, seed=0)
    assert history.loss[-1] < 0.7 * np.log(3)
    net.save(tmp_path / "model")
    for other in (hk.load(tmp_path / "model"), pickle.loads(pickle.dumps(net)), net.copy()):
        assert repr(other) == repr(net) and np.array_equal(other(x), net(x))
    plane = hk.Plane.through(*(x[y == label][0] for label in range(3)))
    auto, dense = (hk.sweep(net, plane, 700, method=method) for method in ("auto", "dense"))
    assert np.array_equal(auto.labels, dense.labels) and auto.proved > 0.3
    few = hk.sweep(net, plane, 40).labels
    assert np.mean(few != net.classify(plane.points(40))) < 0.002


@each_design
@pytest.mark.filterwarnings("ignore:the fit ended")
def test_each_design_learns_in_any_units(rng, design):
    nets = [build(design, "complex", float) for _ in "ab"]
    x = numbers(rng, "complex", (200, *nets[0].inputs))
    y = x.reshape(200, -1)[:, :3] ** 2
    if not DESIGNS[design].takes_units:
        pytest.skip("it bends its raw input")
    scales = np.resize([1e-6, 1e6, 1], x.shape[1]).reshape(-1, *[1] * (x.ndim - 2))
    plain = nets[0].fit(x, y, epochs=3, seed=0).loss
    scaled = nets[1].fit((x + 100) * scales, (y + 100) * 1e-4, epochs=3, seed=0).loss
    assert scaled * 1e8 == pytest.approx(plain, rel=1e-5)
    assert_close((nets[1]((x + 100) * scales) * 1e4 - 100), nets[0](x), factor=1e10)


def test_mlp_is_shorthand_for_layers_by_size():
    layers = [hk.Dense(8, activation="cardioid"), hk.Dense(2)]
    net = hk.Network(layers, algebra="complex", inputs=3, seed=5)
    same = hk.Network.mlp("complex", [3, 8, 2], "cardioid", seed=5)
    assert np.array_equal(net(np.eye(3)), same(np.eye(3))) and net.layers[0] is layers[0]
    assert net.parameter_count == 2 * (4 * 8 + 9 * 2) and "# (8,), 64 trainable" in repr(net)
    net.layers[-1] = hk.Dense(5, bias=False)
    net.layers.append("modrelu")
    net.layers[0].trainable = False
    assert net(np.eye(3)).shape == (3, 5) and net.parameter_count == 80


def test_a_network_sees_every_change_to_its_layers():
    inner = hk.Network([hk.Dense([[1.0]])])
    net = hk.Network([hk.Sum([], [inner])], inputs=1)
    changes = [
        lambda: None,
        lambda: inner.layers[0].weight.fill(2),
        lambda: setattr(inner.layers[0], "bias", 1),
        lambda: inner.layers.append(hk.Dense([[-1.0]])),
        lambda: net.layers[0].branches[1].append("relu"),
        lambda: setattr(net.layers[0], "branches", [[], []]),
    ]
    assert [change() or net([[1]]).item() for change in changes] == [2, 3, 4, -2, 1, 2]


def test_a_drawn_network_learns_through_a_frozen_one_in_its_units(rng):
    signal = numbers(rng, "complex", (2000, 1)) * 1e-3
    amplifier = hk.Network.mlp("complex", [1, 8, 1], "amplitude_tanh", seed=0)
    amplifier.fit(signal, 4e6 * signal / (1 + 50 * abs(signal)), seed=0)
    amplifier.trainable, before = False, amplifier(signal)
    predistorter = hk.Network.mlp("complex", [1, 8, 1], "modrelu", seed=1)
    both = hk.Network([predistorter, amplifier])
    both.fit(signal * 1e3, 3e6 * signal, seed=0)
    assert np.array_equal(amplifier(signal), before)
    assert both.parameter_count == predistorter.parameter_count
    error = amplifier(predistorter(signal * 1e3)) - 3e6 * signal
    assert np.std(error) < 0.02 * np.std(3e6 * signal)


@pytest.mark.parametrize("scale", [1e-6, 1e6])
def test_a_residual_network_takes_the_units_of_its_skip(rng, scale):
    x = numbers(rng, "complex", (500, 2)) + 50
    losses = []
    for unit in (1, scale):
        block = hk.Sum([], [hk.Dense(8, activation="cardioid"), hk.Dense(2)])
        net = hk.Network([block], algebra="complex", inputs=2, dtype=float, seed=0)
        losses.append(net.fit(unit * x, unit * abs(x - 50), epochs=20, seed=0).loss[-1] / unit**2)
    assert losses[0] == pytest.approx(losses[1], rel=1e-4) and losses[0] < 0.4


@pytest.mark.filterwarnings("ignore:the fit ended")
@pytest.mark.parametrize("rate", [0.1, 0.75])
def test_dropout_zeroes_whole_numbers_and_keeps_the_mean(simd, rate):
    """With |z|² = 2 the mean squared output is 2 / (1 - rate). Real parts alone would give less."""
    net = hk.Network([hk.Dropout(rate), hk.Dense(np.eye(50) * (1 + 0j))])
    x, options = np.full((2000, 50), 1 + 1j), {"learning_rate": 0, "epochs": 2, "seed": 0}
    losses = net.fit(x, 0 * x, **options).loss
    assert losses == pytest.approx(2 / (1 - rate), rel=0.02) and losses[0] != losses[1]
    assert net.fit(x, x, **options).loss == pytest.approx(2 * rate / (1 - rate), rel=0.03)
    turn = hk.Network([hk.Dropout(rate), hk.Dense(np.eye(50) * (1 - 1j)), "split_relu"])
    assert turn.fit(x, 0 * x, **options).loss == pytest.approx(4 / (1 - rate), rel=0.02)
    assert np.array_equal(net(x), x) and net.gradients(x, x)[0] == 0


def test_dropouts_gradient_uses_its_own_mask():
    """E (w m / p - 1)² is least at w = p."""
    net = hk.Network([hk.Dense([[1.0]], False), hk.Dropout(0.4)])
    net.fit(np.ones(5000), np.ones((5000, 1)) + 1e-9, epochs=10, seed=0)
    assert net.layers[0].weight.item() == pytest.approx(0.6, abs=0.02)


def nested(depth):
    layer = hk.Dense([[1.0]])
    for _ in range(depth):
        layer = hk.Sum([layer])
    return layer


def containing_itself():
    net = hk.Network([hk.Dense([[1.0]]), hk.Sum([], [])])
    net.layers[1].branches[1].append(net)
    return net([[1]])


def doubling():
    layer = hk.Dense([[1.0]])
    for _ in range(30):
        layer = hk.Sum([layer], [layer])
    return hk.Network([layer])


@pytest.mark.parametrize(
    "make, message",
    [
        (
            lambda: hk.Network([hk.Dense(2), hk.Sum([], [hk.Dense(3)])], inputs=4),
            r"Sum layer 1 cannot join its branches, whose shapes are \(2,\) and \(3,\)",
        ),
        (
            lambda: hk.Network([hk.Product([], [hk.Dense([[1, 2]])])], inputs=3),
            "Dense layer 0 of branch 1 of layer 0 takes 2 inputs, but the input has 3",
        ),
        (lambda: hk.Network([hk.Dropout(0.1), hk.Dense(3)]), "Dense layer 1 .*inputs="),
        (lambda: hk.Dense(3)([[1]]), "no weights yet"),
        (containing_itself, "Network layer 0 of branch 1 of layer 1 contains itself"),
        (lambda: hk.Network([nested(32)]), "at most 32 deep, and Dense layer 0 of layer 0"),
        (doubling, "at most 65536 layers"),
        (lambda: hk.Sum(), "at least one branch"),
        (lambda: hk.Dropout(1), "below 1"),
        (lambda: hk.Network([hk.Dense(0)], inputs=1), "at least 1"),
        (lambda: hk.Network([hk.Dense([[1j]])], algebra="dual"), "dual.*complex"),
        (
            lambda: hk.Network([hk.Dense([[1.0]])] * 2).fit([1, 2], [0.5, 1]),
            "Dense layer 0 is trainable and appears twice",
        ),
    ],
)
def test_bad_layers_are_named(make, message):
    with pytest.raises(ValueError, match=message):
        make()


def test_a_layer_that_appears_twice_has_the_whole_gradient():
    layer = hk.Dense([[3.0]], False)
    first, second = hk.Network([layer, layer]).gradients([[1]], [[0.5]])[1]
    assert first.weight == second.weight == 2 * (9 - 0.5) * 2 * 3
    assert hk.Network([nested(31)])([[2]]) == 2
