import pickle

import numpy as np
import pandas as pd
import pytest
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.utils.estimator_checks import parametrize_with_checks
from support import assert_close, numbers

import hyperkernels as hk
from hyperkernels.sklearn import HypercomplexClassifier, HypercomplexRegressor, HypercomplexScaler


@parametrize_with_checks(
    [HypercomplexClassifier(), HypercomplexRegressor(), HypercomplexScaler()],
    expected_failed_checks=lambda _: {"check_complex_data": "complex data is the point"},
)
def test_scikit_learns_own_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize("algebra", ["complex", "quaternion"])
def test_a_grid_search_over_a_pipeline(rng, algebra):
    x = numbers(rng, algebra, (300, 2))
    y = np.where(hk.norm(x[:, 0]) > hk.norm(x[:, 1]), "first", "second")
    pipeline = make_pipeline(HypercomplexScaler(), HypercomplexClassifier((16,), random_state=0))
    grid = {"hypercomplexclassifier__activation": ["identity", "split_relu"]}
    search = GridSearchCV(pipeline, grid, n_jobs=2, cv=3, error_score="raise").fit(1e3 * x + 5, y)
    assert search.best_index_ == 1 and search.best_score_ > 0.8
    assert pickle.loads(pickle.dumps(search)).score(1e3 * x + 5, y) > 0.9


def test_the_scaler(rng):
    x = numbers(rng, "complex", (50, 3)) * [1, 1e4, 0] + (0.1 + 0.7j)
    scaler = HypercomplexScaler().partial_fit(x[:20]).partial_fit(x[20:])
    scaled = scaler.transform(x)
    np.testing.assert_allclose([scaled.mean(0), scaled.std(0)], [[0, 0, 0], [1, 1, 0]], atol=1e-12)
    assert_close(scaler.inverse_transform(scaled), x)


@pytest.mark.parametrize("name, meant", [("logistic", "split_sigmoid"), ("relu", "split_relu")])
def test_mlp_classifiers_activations_are_understood(name, meant):
    model = HypercomplexClassifier(activation=name).fit([[1j], [-1j]], [0, 1])
    assert model.network_.layers[0].activation.name == meant


def test_complex_targets_and_data_frames(rng):
    x = pd.DataFrame(numbers(rng, "complex", (200, 2)), columns=["a", "b"])
    y = x["a"] * 1j - x["b"].to_numpy().conj()
    model = HypercomplexRegressor(max_iter=400, random_state=0).fit(x, y)
    wanted = 1 - np.mean(abs(model.predict(x) - y) ** 2) / np.var(y.to_numpy())
    assert model.score(x, y) == pytest.approx(wanted) and wanted > 0.99
    with pytest.raises(ValueError, match="feature names"):
        model.predict(x[["b", "a"]])


@pytest.mark.parametrize("algebra, features", [("real", 2), ("hyperbolic", 1)])
def test_partial_fit_and_a_sweep_on_the_kernel_path(rng, algebra, features):
    x, model = numbers(rng, algebra, (200, features)), HypercomplexClassifier((8,), random_state=0)
    y = np.where(x.real[:, 0] > 0, 7, 3)
    for _ in range(60):
        model.partial_fit(x, y, classes=[3, 5, 7])
    assert model.score(x, y) > 0.9 and model.predict_proba(x).shape == (200, 3)
    r = hk.sweep(model, (-2, 2, -2, 2), 512)
    assert r.proved > 0.8 and r.areas()[7] == pytest.approx(8, rel=0.2)
