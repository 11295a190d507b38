"""Promise 8: units do not matter."""

import numpy as np
import pytest
from sklearn import datasets
from sklearn.model_selection import cross_val_score
from support import assert_close, numbers

import hyperkernels as hk
from hyperkernels.sklearn import HypercomplexClassifier, HypercomplexRegressor

SCALES, SHIFTS = np.array([1e-6, 1, 1e6, 1e3]), np.array([100, -100, 0, 1])


def decibels(found, wanted):
    return 10 * np.log10(
        np.sum(abs(found - wanted) ** 2) / np.sum(abs(wanted - wanted.mean(0)) ** 2)
    )


@pytest.fixture
def table(rng):
    """The last column is constant."""
    x = numbers(rng, "complex", (600, 4))
    x[:, 3] = 777
    return x, (x[:, 0] * x[:, 1] + x[:, 2]).real > 0


@pytest.mark.parametrize("f", [f for f in hk.activations("complex") if f != "identity"])
def test_every_activation_learns_as_well_in_any_units(table, f):
    x, y = table
    losses = []
    for given in (x, (x + 1e2 * SHIFTS) * SCALES):
        net = hk.Network.mlp("complex", [4, 12, 2], f, dtype=float, seed=0)
        history = net.fit(given, y, epochs=3, seed=0)
        assert history.loss[-1] < history.loss[0]
        losses.append([*history.loss, net.gradients(given, y)[0]])
    assert losses[0] == pytest.approx(losses[1], rel=1e-5)


@pytest.mark.parametrize("algebra", ["real", "complex", "hyperbolic", "quaternion"])
@pytest.mark.parametrize("optimizer", ["adam", "sgd"])
@pytest.mark.parametrize("scale", [1e-6, 1e6])
def test_targets_in_any_units(simd, rng, algebra, optimizer, scale):
    x, errors = numbers(rng, algebra, (300, 4), np.float32), []
    y = hk.activation("split_tanh")(x[:, :2] + x[:, 2:])
    for given, wanted in [(x, y), ((x + SHIFTS) * SCALES, (y + 100) * scale)]:
        net = hk.Network.mlp(algebra, [4, 16, 2], "split_tanh", seed=0)
        options = {"optimizer": optimizer, "weight_decay": 0.01, "clip_norm": 1, "seed": 0}
        history = net.fit(given, wanted, epochs=40, **options)
        errors.append(decibels(hk.parts(net.predict(given)), hk.parts(wanted)))
        assert history.loss[-1] == pytest.approx(net.gradients(given, wanted)[0], rel=0.02)
    assert errors[0] < -5 and errors[1] == pytest.approx(errors[0], abs=0.1)


def test_units_live_in_the_layers_and_outlast_a_file(tmp_path, table):
    x, y = table[0] * SCALES, 1e4 * table[0][:, 0] + 3e5
    net = hk.Network.mlp("complex", [4, 8, 1], dtype=float, seed=0)
    net.save(tmp_path / "drawn")
    drawn = hk.load(tmp_path / "drawn")
    for each in (net, drawn):
        each.fit(x, y, epochs=20, seed=0)
    assert np.array_equal(drawn(x), net(x))
    net.save(tmp_path / "fitted")
    copies = [net.copy(), hk.load(tmp_path / "fitted"), hk.Network(net.copy().layers, net.readout)]
    before = decibels(net.predict(x), y)
    for each in copies:
        assert np.array_equal(each(x), net(x)) and {type(k) for k in each.layers} == {hk.Dense}
        each.fit(x[:99], y[:99], learning_rate=0, epochs=1)
        assert_close(each(x), net(x))
        each.fit(x, y, epochs=20, seed=0)
        assert decibels(each.predict(x), y) < before < -10


def assign(layer):
    layer.weight = layer.weight


def edit_in_place(layer):
    layer.weight[0, 0] = 2


def freeze(layer):
    layer.trainable = False


@pytest.mark.parametrize("change", [assign, edit_in_place, freeze, None])
def test_given_assigned_and_frozen_weights_take_no_units(table, change):
    x, y = table
    net = hk.Network.mlp("complex", [4, 5, 2], seed=0)
    if change:
        change(net.layers[0])
    before = net(x)
    net.fit(x, y, epochs=0, standardize=change is not None)
    net.layers[0].trainable = True
    net.fit(x, y, epochs=0)
    assert np.array_equal(net(x), before)


def test_samples_without_weight_set_no_units(table):
    x, y = table
    nets = [hk.Network.mlp("complex", [4, 5, 2], dtype=float, seed=0) for _ in "ab"]
    nets[0].fit(x[1:], y[1:], epochs=0)
    nets[1].fit(np.vstack([x[:1] * 1e9, x[1:]]), y, epochs=0, sample_weight=np.arange(600) > 0)
    assert_close(nets[1](x), nets[0](x), factor=1e3)


def test_a_column_that_the_precision_cannot_hold_is_named(table):
    x, y = table
    with pytest.warns(UserWarning, match="column 1 of x.*float64"):
        hk.Network.mlp("complex", [4, 5, 2], seed=0).fit(x + [0, 1.7e9, 0, 0], y, epochs=0)


@pytest.mark.parametrize("load", [datasets.load_wine, datasets.load_breast_cancer])
def test_raw_tables(load):
    model = HypercomplexClassifier(random_state=0)
    assert cross_val_score(model, *load(return_X_y=True)).mean() >= 0.95


def test_the_regressor_takes_large_targets(rng):
    x = rng.standard_normal((500, 3))
    y = 2e5 + 3e4 * x @ [1, -1, 0.5]
    assert HypercomplexRegressor(random_state=0).fit(x, y).score(x, y) > 0.99
    x, y = datasets.load_diabetes(return_X_y=True)
    assert HypercomplexRegressor(solver="sgd", random_state=0).fit(x, y).score(x, y) > 0.5
