import tracemalloc

import numpy as np
import pandas as pd
import pytest
from sklearn.datasets import load_digits
from sklearn.model_selection import train_test_split
from support import ALGEBRAS, assert_close, numbers

import hyperkernels as hk


def weights(net):
    return np.concatenate([hk.parts(a).ravel() for k in net.layers for a in (k.weight, k.bias)])


@pytest.fixture
def problem(rng):
    x = numbers(rng, "complex", (203, 4))
    net = hk.Network.mlp("complex", [4, 70, 3], "modrelu", dtype=float, seed=0)
    return net, x, abs(x[:, :3]).argmax(axis=1)


@pytest.mark.parametrize("optimizer", ["adam", "sgd"])
@pytest.mark.parametrize("clip_norm", [None, 0.3])
def test_steps_match_pytorchs(simd, problem, optimizer, clip_norm):
    torch = pytest.importorskip("torch")
    net, x, y = problem
    first, last = net.layers
    held = [first.weight, last.weight, first.bias, last.bias, first.activation_bias]
    w0, w1, b0, b1, shift = held = [torch.tensor(a, requires_grad=True) for a in held]
    theirs = (
        torch.optim.Adam(held, 0.02) if optimizer == "adam" else torch.optim.SGD(held, 0.02, 0.9)
    )
    cosine, losses = torch.optim.lr_scheduler.CosineAnnealingLR(theirs, 9), []
    for batch in [*torch.arange(203).split(90)] * 3:
        z = torch.tensor(x)[batch] @ w0.T + b0
        out = (z.abs() + shift).relu() * z.sgn() @ w1.T + b1
        loss = torch.nn.functional.cross_entropy(out.real, torch.tensor(y)[batch])
        theirs.zero_grad()
        loss.backward()
        norm = torch.cat([a.grad.abs().ravel() for a in held]).norm()
        for a in held:
            a.grad *= min(1, (clip_norm or np.inf) / norm)
        for w in (w0, w1):
            w.data *= 1 - 0.1 * cosine.get_last_lr()[0]
        theirs.step()
        cosine.step()
        losses.append(loss.item() * len(batch) / 203)
    options = {
        "optimizer": optimizer,
        "clip_norm": clip_norm,
        "weight_decay": 0.1,
        "shuffle": False,
        "standardize": False,
    }
    history = net.fit(x, y, learning_rate=0.02, epochs=3, batch_size=90, **options)
    assert_close(history.loss, np.reshape(losses, (3, 3)).sum(axis=1), factor=1e5)
    for ours, wanted in [(first.weight, w0), (last.bias, b1), (first.activation_bias, shift)]:
        assert_close(ours, wanted.detach().numpy(), factor=1e7)


def test_adams_first_step():
    net = hk.Network([hk.Dense([[0j]])])
    net.fit([[1]], [[-1.5 - 2j]], learning_rate=0.1, epochs=1)
    assert net.layers[0].weight[0, 0] == pytest.approx(-0.1 - 0.1j)


def test_resume_goes_on_exactly_and_seeds_repeat(problem):
    net, x, y = problem
    whole, halves, restarted, other = (net.copy() for _ in range(4))
    options = {"schedule": "constant", "seed": 3}
    whole.fit(x, y, epochs=4, **options)
    other.fit(x, y, epochs=4, schedule="constant", seed=4)
    for _ in range(2):
        halves.fit(x, y, epochs=2, resume=True, **options)
        restarted.fit(x, y, epochs=2, **options)
    assert np.array_equal(weights(whole), weights(halves))
    assert not np.allclose(weights(whole), weights(restarted))
    assert not np.allclose(weights(whole), weights(other))
    with pytest.raises(ValueError, match="cannot resume"):
        halves.fit(x, y, optimizer="sgd", resume=True)


@pytest.mark.parametrize("count", [1, 2, 5, 64, 1000])
def test_an_epoch_and_a_split_visit_each_sample_once(count):
    net = hk.Network([hk.Dense(np.zeros((1, count + 1)))])
    x, y = np.eye(count + 1), np.arange(1.0, count + 2)[:, None]
    history = net.fit(
        x, y, learning_rate=0, epochs=2, batch_size=7, validation=0.99 / (count + 1), seed=0
    )
    np.testing.assert_allclose(history.loss * count + history.validation_loss, np.sum(y**2))


def test_frozen_layers_and_inputs_are_left_alone(problem):
    net, x, y = problem
    before, given = net.copy(), x.copy()
    net.layers[0].trainable = False
    net.fit(x, y, epochs=2)
    assert np.array_equal(net.layers[0].weight, before.layers[0].weight) and np.array_equal(
        x, given
    )
    assert not np.allclose(net.layers[1].weight, before.layers[1].weight)


def test_class_weights_are_sample_weights(problem):
    net, x, y = problem
    for by_class, each in [({1: 3}, np.where(y == 1, 3, 1)), ("balanced", 1 / np.bincount(y)[y])]:
        wanted = net.gradients(x, y, sample_weight=each)[0]
        assert net.gradients(x, y, class_weight=by_class)[0] == pytest.approx(wanted)


def test_early_stopping_keeps_the_best_weights(problem, rng, ax):
    net, x, _ = problem
    noise = rng.integers(3, size=203)
    history = net.fit(x[:150], noise[:150], validation=(x[150:], noise[150:]), patience=5, seed=0)
    assert len(history.loss) == history.best_epoch + 6
    assert net.gradients(x[150:], noise[150:])[0] == pytest.approx(history.validation_loss.min())
    assert history.plot(ax) is ax and len(ax.lines) == 3


def test_labels_are_fixed_by_the_first_fit(problem):
    net, x, y = problem
    names = np.array(["b", "g", "a"])[y]
    net.fit(x, names, seed=0)
    assert net.classes.tolist() == ["a", "b", "g"] and np.mean(net.predict(x) == names) > 0.95
    net.fit(x[y == 1], names[y == 1], epochs=1)
    assert net.classes.tolist() == ["a", "b", "g"]
    with pytest.raises(ValueError, match="label 'z' is not among"):
        net.fit(x[:1], ["z"])
    net.fit(x, x[:, :3], epochs=1)
    assert np.array_equal(net.predict(x), net(x))


@pytest.mark.parametrize(
    "change, message",
    [
        ({"y": np.zeros(5, int)}, "203 samples, but y has 5"),
        ({"y": np.arange(203) % 4}, "3 classes, but y holds 4"),
        ({"y": np.full(203, np.nan)}, "y must be finite"),
        ({"y": np.zeros((203, 2))}, r"targets must have shape \(203, 3\)"),
        ({"y": np.array(["a", None] * 101 + ["a"], object)}, "none missing"),
        ({"x": np.full((203, 4), np.inf)}, "x must be finite"),
        ({"x": np.zeros((0, 4)), "y": []}, "at least one sample"),
        ({"sample_weight": -np.ones(203)}, "negative"),
        ({"optimizer": "adamw"}, "did you mean 'adam'"),
        ({"batch_size": 0}, "batch_size must be at least 1"),
        ({"validation": 1.5}, "below 1"),
    ],
)
def test_bad_fits_change_nothing(problem, change, message):
    net, x, y = problem
    before = weights(net)
    with pytest.raises(ValueError, match=message):
        net.fit(**{"x": x, "y": y} | change)
    assert np.array_equal(weights(net), before)


def test_a_column_of_labels_is_labels():
    for y in (["a", "b"], [3, 7]):
        net = hk.Network.mlp("real", [1, 2], seed=0)
        net.fit([-1, 1], pd.DataFrame({"label": y}), seed=0)
        assert net.predict([-1, 1]).tolist() == y


def test_whole_floats_are_ambiguous_for_one_output():
    with pytest.raises(ValueError, match="loss="):
        hk.Network.mlp("real", [1, 1]).fit([[0], [1]], [0.0, 1.0])


@pytest.mark.parametrize(
    "f, options",
    [
        ("exp_selu", {"learning_rate": 100}),
        ("split_relu", {"optimizer": "sgd", "learning_rate": 1e6}),
        ("split_relu", {"learning_rate": 1e4, "epochs": 3}),
        ("split_relu", {"learning_rate": 1e30, "epochs": 1, "batch_size": 500}),
    ],
)
def test_divergence_is_an_error_that_keeps_finite_weights(problem, f, options):
    _, x, y = problem
    net = hk.Network.mlp("complex", [4, 9, 9, 3], f, normalize=False, seed=0)
    with pytest.raises(hk.DivergenceError, match=r"step \d+, in layer \d.*learning_rate"):
        net.fit(x, y, seed=0, **options)
    assert np.isfinite(weights(net)).all() and np.isfinite(net(x)).all()


@pytest.mark.parametrize("f", ["sigmoid", "relu"])
def test_steps_in_the_idempotent_basis_follow_the_gradient(simd, rng, f):
    """Differences check `gradients`; this checks that each update reaches the packed weights."""
    x, y = numbers(rng, "hyperbolic", (50, 5)), numbers(rng, "hyperbolic", (50, 3))
    net = hk.Network.mlp("hyperbolic", [5, 41, 7, 3], f, normalize=False, dtype=float, seed=0)
    by_hand = net.copy()
    for _ in range(4):
        for layer, gradient in zip(by_hand.layers, by_hand.gradients(x, y)[1], strict=True):
            layer.weight = layer.weight - 0.05 * gradient.weight
            layer.bias = layer.bias - 0.05 * gradient.bias
    plain = {"optimizer": "sgd", "momentum": 0, "schedule": "constant", "standardize": False}
    net.fit(x, y, learning_rate=0.05, epochs=4, **plain)
    assert_close(weights(net), weights(by_hand), factor=1e3)


def test_a_delay_line_is_never_copied(rng):
    signal = numbers(rng, "complex", (200_000,))
    x, net = hk.delay_line(signal, 20), hk.Network.mlp("complex", [20, 4, 1], seed=0)
    tracemalloc.start()
    net.fit(x, signal, epochs=1, validation=0.1)
    net(x)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < signal.nbytes


def test_the_progress_bar_is_silent_unless_asked_or_watched(problem, capsys):
    net, x, y = problem
    net.fit(x, y, epochs=1)
    assert not capsys.readouterr().err
    net.fit(x, y, epochs=1, progress=True)
    assert "100%" in capsys.readouterr().err


@pytest.mark.parametrize(
    "algebra, f",
    [("complex", f) for f in hk.activations("complex") if f != "split_step"]
    + [(algebra, None) for algebra in ALGEBRAS],
)
def test_the_defaults_train_on_digits(algebra, f):
    x, y = load_digits(return_X_y=True)
    if algebra == "complex":
        x = np.fft.rfft2(x.reshape(-1, 8, 8)).reshape(-1, 40)
    x, held_x, y, held_y = train_test_split(x, y, random_state=0)
    net = hk.Network.mlp(algebra, [x.shape[1], 64, 10], f, seed=0)
    net.fit(x, y, seed=0)
    assert np.mean(net.predict(held_x) == held_y) >= 0.92


def test_only_a_split_hyperbolic_network_can_undo_a_rotation(rng):
    x = numbers(rng, "complex", (500, 1))
    x, y = (hk.array(hk.parts(z), "hyperbolic") for z in (x * 1j, x))
    lifted, default = (hk.Network.mlp("hyperbolic", [1, 16, 1], f, seed=0) for f in ("relu", None))
    assert lifted.fit(x, y, seed=0).loss[-1] > 1 > 0.01 > default.fit(x, y, seed=0).loss[-1]
