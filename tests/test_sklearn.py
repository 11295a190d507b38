import pickle

import numpy as np
import pandas as pd
import pytest
from scipy.sparse import csr_array
from sklearn.metrics import r2_score
from sklearn.model_selection import GridSearchCV
from sklearn.multiclass import OneVsRestClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import (
    check_dataframe_column_names_consistency,
    parametrize_with_checks,
)
from support import assert_close, numbers

import hyperkernels as hk
from hyperkernels.sklearn import HypercomplexClassifier, HypercomplexRegressor, HypercomplexScaler

ESTIMATORS = [HypercomplexClassifier, HypercomplexRegressor, HypercomplexScaler]


@parametrize_with_checks(
    [kind() for kind in ESTIMATORS],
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


@pytest.mark.parametrize("kind", ESTIMATORS)
def test_column_names_are_checked_as_scikit_learn_does(kind):
    check_dataframe_column_names_consistency(kind.__name__, kind())


def fitted_answer(kind, x, y):
    if kind is HypercomplexScaler:
        scaler = kind().fit(x)
        return scaler.transform(x), scaler.inverse_transform(x)
    model = kind((4,), max_iter=3, random_state=0).fit(x, y)
    return getattr(model, "predict_proba", model.predict)(x)


def polars_frame(z, flag):
    pl = pytest.importorskip("polars")
    return pl.DataFrame({"z": pl.Series(z.tolist(), dtype=pl.Object), "flag": flag})


@pytest.mark.parametrize("kind", ESTIMATORS)
@pytest.mark.parametrize(
    "hold",
    [
        lambda z, flag: pd.DataFrame({"z": z, "flag": flag}),
        lambda z, flag: pd.DataFrame({"z": z, "flag": pd.array(flag, "boolean")}),
        lambda z, flag: pd.DataFrame({"z": z.astype(object), "flag": pd.array(1 * flag, "Int64")}),
        lambda z, flag: pd.DataFrame({"z": z, "flag": flag}).to_numpy(),
        lambda z, flag: np.rec.fromarrays(
            [np.c_[z.real, flag], np.c_[z.imag, 0 * flag]], names="real,imag"
        ),
        polars_frame,
    ],
)
def test_mixed_columns_keep_their_imaginary_parts(rng, kind, hold):
    z, flag, y = numbers(rng, "complex", (30,)), rng.random(30) < 0.5, np.arange(30) % 2
    wanted = fitted_answer(kind, np.c_[z, flag], y)
    np.testing.assert_allclose(fitted_answer(kind, hold(z, flag), y), wanted, rtol=1e-9)


def test_mixed_targets_keep_their_imaginary_parts(rng):
    x, y = rng.random((30, 2)), pd.DataFrame({"z": numbers(rng, "complex", (30,)), "flag": True})
    wanted = fitted_answer(HypercomplexRegressor, x, y.to_numpy(complex))
    np.testing.assert_allclose(fitted_answer(HypercomplexRegressor, x, y), wanted, rtol=1e-9)


@pytest.mark.parametrize("kind", ESTIMATORS[:2])
@pytest.mark.parametrize("first", [[1.0, 2.0], [1j, 2j]])
@pytest.mark.parametrize(
    "column", [[1, np.nan], [1, np.inf], pd.array([1, None]), [True, None], ["old", "young"]]
)
def test_errors_name_the_column_and_lose_nothing(kind, first, column):
    good = pd.DataFrame({"a": first, "age": [3, 4]})
    model = kind((2,), max_iter=1).fit(good, [0, 1])
    before, bad = model.predict(good), good.assign(age=column)
    with pytest.raises(ValueError, match="column 'age'"):
        model.predict(bad)
    with pytest.raises(ValueError, match="column 'years'"):
        model.fit(bad.rename(columns={"age": "years"}), [0, 1])
    assert np.array_equal(model.predict(good), before)


@pytest.mark.parametrize("algebra", ["real", "complex", "quaternion"])
@pytest.mark.parametrize("weighted", [False, True])
def test_the_score_is_the_euclidean_r2(rng, algebra, weighted):
    x, y = numbers(rng, algebra, (40, 2)), numbers(rng, algebra, (40, 3)) * [1, 5, 0.2] + 3
    if algebra != "real":
        y = y - y.real  # a constant component, in which errors count all the same
    model = HypercomplexRegressor((4,), max_iter=3, random_state=0).fit(x, y)
    weights = rng.random(40) if weighted else None
    wanted, found = hk.parts(y), hk.parts(model.predict(x))
    errors, spreads = (
        np.average((wanted - other) ** 2, 0, weights).sum(-1)
        for other in (found, np.average(wanted, 0, weights))
    )
    assert model.score(x, y, weights) == pytest.approx(np.mean(1 - errors / spreads))
    assert model.score(x, 0 * y + 0.1, weights) == r2_score([1, 1], [1, 2]) == 0
    with pytest.raises(ValueError, match="3 outputs, got 1"):
        model.score(x, y[:, 0])


@pytest.mark.filterwarnings("ignore:invalid value")
@pytest.mark.parametrize("hold", [np.array, lambda x: pd.DataFrame(x).astype("Float64")])
def test_the_scaler_passes_over_nan_as_standard_scaler_does(rng, hold):
    x = np.where(rng.random((30, 3)) < [0.3, 0, 1], np.nan, rng.random((30, 3)))
    ours, theirs = HypercomplexScaler().fit(hold(x)), StandardScaler().fit(x)
    np.testing.assert_allclose([ours.mean_, ours.scale_], [theirs.mean_, theirs.scale_])
    np.testing.assert_allclose(ours.transform(hold(x)), theirs.transform(x))
    np.testing.assert_allclose(ours.inverse_transform(hold(x)), theirs.inverse_transform(x))


def test_the_scaler_leaves_out_a_number_with_nan_and_refuses_wrong_shapes(rng):
    x = numbers(rng, "complex", (30, 2))
    x[0, 0] = complex(np.nan, 1e6)
    scaler = HypercomplexScaler().fit(x)
    np.testing.assert_allclose([scaler.mean_, scaler.scale_], [np.nanmean(x, 0), np.nanstd(x, 0)])
    for bad, message in [(x[:, :1], "1 features.*2"), (x[1], "2D"), ([[1, np.inf]], "infinity")]:
        for method in (scaler.transform, scaler.inverse_transform):
            with pytest.raises(ValueError, match=message):
                method(bad)


@pytest.mark.parametrize("scale", [1e-4, 1, 1e4])
def test_tol_stops_on_a_plateau_in_any_units(rng, scale):
    x = rng.standard_normal((300, 3))
    model = HypercomplexRegressor((8,), tol=1e-2, n_iter_no_change=3, random_state=0)
    losses = np.array(model.fit(x, scale * x[:, 0]).loss_curve_) / np.var(scale * x[:, 0])
    gains = np.minimum.accumulate(losses)[:-1] - losses[1:]
    assert 5 < model.n_iter_ < 100 and (gains[-4:] < 1e-2).all() and gains[-5] >= 1e-2


@pytest.mark.parametrize("kind", [HypercomplexClassifier, HypercomplexRegressor])
def test_validation_scores_are_those_of_each_epoch(rng, kind):
    x = rng.standard_normal((400, 2))
    model = kind((8,), early_stopping=True, max_iter=40, random_state=0).fit(x, 1 * (x[:, 0] > 0))
    assert len(model.validation_scores_) == model.n_iter_ and model.t_ == 360 * model.n_iter_
    assert model.validation_scores_[0] < model.best_validation_score_ <= 1
    assert (
        model.set_params(early_stopping=False).fit(x, 1 * (x[:, 0] > 0)).validation_scores_ is None
    )


def test_lbfgs_and_epsilon(rng):
    x = rng.standard_normal((100, 2))
    y = x[:, 0] * x[:, 1]
    assert HypercomplexRegressor((8,), solver="lbfgs", random_state=0).fit(x, y).score(x, y) > 0.99
    still = HypercomplexRegressor((8,), epsilon=1e9, alpha=0, random_state=0).fit(x, y)
    assert still.loss_curve_[-1] == pytest.approx(still.loss_curve_[0], rel=1e-5)


def test_sparse_input_gives_what_dense_does(rng):
    x = (rng.random((60, 9)) < 0.3) * (1 + 1j * rng.random((60, 9)))
    y, model = np.arange(60) % 3, HypercomplexClassifier((5,), max_iter=5, random_state=0)
    wanted = model.fit(x, y).predict_proba(x)
    assert np.array_equal(model.fit(csr_array(x), y).predict_proba(csr_array(x)), wanted)


@pytest.mark.parametrize(
    "readout, classes",
    [("real", 2), ("modulus", 3), ("quadrant", 4), (hk.Quadrant(classes=list("dccd")), 2)],
)
def test_class_weights_and_the_decision_function(rng, readout, classes):
    x, y = rng.standard_normal((200, 2)), np.array(list("dcba"))[np.arange(200) % classes]
    model = HypercomplexClassifier((4,), readout=readout, class_weight={"c": 5}, random_state=0)
    scores, found = model.fit(x, y).decision_function(x), model.predict(x)
    best = scores.argmax(axis=1) if classes > 2 else 1 * (scores > 0)
    assert np.array_equal(model.classes_[best], found) and np.mean(found == "c") > 0.9


def test_multilabel_targets_are_sent_to_a_wrapper_that_works(rng):
    x, model = rng.standard_normal((200, 2)), HypercomplexClassifier((4,), random_state=0)
    with pytest.raises(ValueError, match="OneVsRestClassifier"):
        model.fit(x, x > 0)
    assert OneVsRestClassifier(model).fit(x, x > 0).score(x, x > 0) > 0.9
