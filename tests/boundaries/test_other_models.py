"""Sweeps of functions, PyTorch modules and scikit-learn estimators."""

import threading
from copy import deepcopy

import numpy as np
import pytest
import torch
from scipy.special import expit
from sklearn.cluster import KMeans
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.model_selection import GridSearchCV
from sklearn.multiclass import OneVsRestClassifier
from sklearn.multioutput import MultiOutputClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.tree import DecisionTreeClassifier
from torch import nn

import hyperkernels as hk
import hyperkernels.torch as hkt
from hyperkernels.sklearn import HypercomplexClassifier, HypercomplexScaler

SQUARE, SIDE = (-2, 2, -2, 2), 20
X = np.linspace(-2, 2, SIDE)
POINTS = np.stack(np.meshgrid(X, X), axis=-1).reshape(-1, 2)
LEFT = (slice(None), slice(3))


def swept(model, **options):
    r = hk.sweep(model, SQUARE, SIDE, **options)
    return r.classes[r.labels].ravel()


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


@pytest.mark.parametrize(
    "probability",
    [
        lambda p: expit(p[:, 0]),
        lambda p: expit(p[:, :1]).astype(np.float32),
        lambda p: np.clip(p[:, 0] + 0.5, 0, 1),  # whole numbers in the left window
    ],
)
def test_one_probability_needs_a_threshold(probability):
    for window in (None, LEFT):
        with pytest.raises(ValueError, match="threshold="):
            hk.sweep(probability, SQUARE, SIDE, window=window)
    assert np.array_equal(swept(probability, threshold=0.5), POINTS[:, 0] > 0)
    assert (hk.sweep_many(probability, SQUARE, SIDE, threshold=0.5).labels == (X > 0)).all()
    r = hk.sweep(probability, SQUARE, SIDE, threshold=0.5, classes=["no", "yes"])
    assert abs(r.curves()[0].points[:, 0]).max() < 1e-2 and r.classes[r.labels[0, -1]] == "yes"


def test_the_whole_plane_decides_between_labels_and_scores():
    assert set(swept(lambda p: 1.0 * (p[:, 0] > 0))) == {0.0, 1.0}
    assert set(swept(lambda p: np.where(p[:, 0] > 0, 0.25, 0.75), classes=[0.25, 0.75])) == {
        0.25,
        0.75,
    }
    assert not swept(lambda p: np.clip(p[:, 0], -1, 1), window=LEFT).any()
    assert swept(lambda p: expit(-p[:, 0]) * 2, window=(slice(None), slice(11, None))).all()
    assert np.array_equal(swept(lambda p: np.floor(p[:, 0]), threshold=0.5), POINTS[:, 0] >= 1)


def test_a_fraction_that_the_probe_missed():
    def speck(low):
        return lambda p: np.where(p[:, 0] == X[1], 0.25, np.where(p[:, 0] > 0, 1.0, low))

    assert np.array_equal(swept(speck(-1)), speck(-1)(POINTS) > 0)
    for model, window in [(speck(0), None), (speck(-1), LEFT)]:
        with pytest.raises(ValueError, match="threshold="):
            hk.sweep(model, SQUARE, SIDE, window=window)


def test_a_threshold_on_networks_and_regressors():
    net = hk.Network([hk.Dense([[1.0, 0]], 0, "sigmoid")], classes=["no", "yes"])
    r = hk.sweep(net, SQUARE, 512, threshold=0.75)
    assert (r.labels == (expit(r.x) > 0.75)).all() and r.proved > 0.5
    assert r.classes.tolist() == ["no", "yes"]
    assert (hk.sweep_many(net, SQUARE, 512, threshold=0.75).labels == r.labels).all()
    regressor = LinearRegression().fit(POINTS, POINTS[:, 0])
    assert np.array_equal(swept(regressor, threshold=1), POINTS[:, 0] > 1)


@pytest.mark.parametrize(
    "model, threshold, message",
    [
        (lambda p: p, 0.5, "one number per point"),
        (lambda p: np.full(len(p), "a"), 0.5, "one number per point"),
        (lambda p: p[:, 0], np.nan, "finite"),
        (hk.Network([hk.Dense(np.eye(2))]), 0.5, "one output"),
        (LogisticRegression().fit(POINTS, POINTS[:, 0] > 0), 0.5, "predict_proba"),
    ],
)
def test_thresholds_that_cannot_apply(model, threshold, message):
    with pytest.raises(ValueError, match=message):
        swept(model, threshold=threshold)


def unconvertible(outputs=3):
    hidden = nn.Linear(2, 8), nn.BatchNorm1d(8), nn.Dropout(), nn.Hardtanh(-9.0, 9.0)
    return nn.Sequential(*hidden, nn.Linear(8, outputs))


def predicted(module, dtype=torch.float32):
    return deepcopy(module).eval()(torch.tensor(POINTS, dtype=dtype)).detach()


def test_a_module_that_ends_in_a_sigmoid_is_parted_at_a_half():
    model = unconvertible(1)
    model[-1].bias.data -= predicted(model).mean()
    wanted = predicted(model)[:, 0] > 0
    assert np.array_equal(swept(model), wanted)
    assert np.array_equal(swept(nn.Sequential(model, nn.Sigmoid(), nn.Flatten(0))), wanted)


def test_a_complex_module_takes_a_bare_extent():
    model = nn.Sequential(hkt.Linear(1, 3), nn.Flatten())
    wanted = model(torch.tensor(POINTS @ [[1], [1j]])).real.argmax(1)
    assert np.array_equal(swept(model), wanted)


class Merging(nn.Linear):
    """Like a low-rank adapter, it changes its own weights for evaluation."""

    def train(self, mode=True):
        if mode != self.training:
            self.weight.data += -1 if mode else 1
        self.is_merged = not mode
        return super().train(mode)


@pytest.mark.parametrize("held", [None, threading.Lock(), torch.ones(1, requires_grad=True) * 2])
def test_a_module_that_overrides_train_is_untouched(held):
    model = nn.Sequential(Merging(2, 2), unconvertible()).train()
    wanted, state = predicted(model).argmax(1), deepcopy(model.state_dict())
    model[0].held = held
    assert np.array_equal(swept(model), wanted)
    assert not model[0].is_merged and all(part.training for part in model.modules())
    torch.testing.assert_close(model.state_dict(), state, rtol=0, atol=1e-6 * (held is not None))


def test_modules_whose_forward_was_replaced():
    model = unconvertible()
    wanted, forward = predicted(model).argmax(1), model.forward
    assert np.array_equal(swept(torch.compile(model, backend="eager")), wanted)
    model.forward = lambda x: forward(x)
    assert np.array_equal(swept(model), wanted)
    assert model[1].training and model[1].num_batches_tracked == 0


def test_bfloat16_modules():
    model = unconvertible().bfloat16()
    assert np.array_equal(swept(model), predicted(model, torch.bfloat16).argmax(1))
    plain = nn.Linear(2, 3).bfloat16()
    assert np.array_equal(swept(plain), predicted(deepcopy(plain).float()).argmax(1))


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("precision", [torch.float32, torch.float64])
def test_exported_and_frozen_modules(precision):
    model, example = unconvertible().to(precision), torch.zeros(7, 2, dtype=precision)
    wanted = predicted(model, precision).argmax(1)
    assert np.array_equal(swept(torch.jit.script(model)), wanted)
    with pytest.raises(ValueError, match="exported in training mode"):
        swept(torch.export.export(model, (example,)).module())
    fixed = torch.export.export(model.eval(), (example,))
    dynamic = torch.export.export(model, (example,), dynamic_shapes=({0: torch.export.Dim("n")},))
    frozen = torch.jit.freeze(torch.jit.script(model))
    for form in (fixed, fixed.module(), dynamic.module(), frozen, torch.fx.symbolic_trace(model)):
        assert np.array_equal(swept(form), wanted)
        assert swept(form, window=(slice(1), slice(1))) == wanted[0].item()


def test_float32_kmeans(rng):
    x = rng.standard_normal((60, 2), np.float32)
    means = KMeans(4, n_init=1, random_state=0)
    for model in (deepcopy(means).fit(x), make_pipeline(StandardScaler(), means).fit(x)):
        wanted = model.predict(POINTS.astype(np.float32))
        assert np.array_equal(swept(model), wanted) and np.array_equal(swept(model.predict), wanted)
        assert hk.sweep(model, SQUARE, SIDE, window=LEFT).classes.tolist() == [0, 1, 2, 3]


def test_wrapped_estimators_of_one_complex_input():
    z, y = POINTS @ [[1], [1j]], POINTS[:, 1] > 0
    classifier = HypercomplexClassifier((4,), max_iter=20, random_state=0)
    for model in (
        GridSearchCV(classifier, {"alpha": [0]}, cv=2),
        GridSearchCV(make_pipeline("passthrough", HypercomplexScaler(), classifier), {}, cv=2),
    ):
        assert np.array_equal(swept(model.fit(z, y)), model.predict(z))


@pytest.mark.parametrize(
    "model",
    [
        DecisionTreeClassifier(),
        OneVsRestClassifier(LogisticRegression()),
        make_pipeline(MultiOutputClassifier(LogisticRegression())),
    ],
)
def test_multilabel_estimators_are_refused(model):
    model.fit(POINTS, 1 * (POINTS > 0))
    for form in (model, model.predict):
        with pytest.raises(ValueError, match="multilabel"):
            swept(form)
