"""Pipelines on raw tables, and the pictures of them."""

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import polars as pl
import pytest
from sklearn import preprocessing
from sklearn.compose import make_column_transformer
from sklearn.datasets import load_wine
from sklearn.decomposition import PCA
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV
from sklearn.naive_bayes import GaussianNB
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import make_pipeline

import hyperkernels as hk
from hyperkernels.sklearn import HypercomplexClassifier, HypercomplexScaler

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
X, Y = load_wine(return_X_y=True, as_frame=True)
PLANE = hk.Plane.of_columns(X, "flavanoids", "proline")
POINTS = pd.DataFrame(PLANE.points(40).reshape(-1, 13), columns=X.columns)
SCALED = make_pipeline(preprocessing.StandardScaler(), LogisticRegression())


@pytest.mark.parametrize(
    "model",
    [
        make_pipeline(preprocessing.MinMaxScaler(), MLPClassifier(random_state=0)),
        make_pipeline(preprocessing.RobustScaler(), PCA(5, whiten=True), LogisticRegression()),
        make_pipeline(preprocessing.MaxAbsScaler(), "passthrough", LogisticRegression()),
        make_pipeline(HypercomplexScaler(), HypercomplexClassifier((9,), "modrelu")),
        GridSearchCV(SCALED, {"standardscaler__with_mean": [False]}),
        make_pipeline(preprocessing.Normalizer(), LogisticRegression()),
        GaussianNB(),
    ],
)
def test_a_model_of_a_table_has_its_own_probabilities(model):
    wanted = model.fit(X, Y).predict_proba(POINTS).reshape(40, 40, 3)
    np.testing.assert_allclose(hk.field(model, PLANE, 40, "probability").values, wanted, atol=1e-5)
    assert np.array_equal(hk.sweep(model, PLANE, 40).labels, wanted.argmax(-1))
    if "Normalizer" in repr(model) or isinstance(model, GaussianNB):
        with pytest.raises(TypeError, match="cannot convert.*(Normalizer|GaussianNB)"):
            hk.boundary_distance(model, X)
    else:
        assert hk.sweep(model, PLANE).proved > 0.9
        assert (hk.boundary_distance(model, X[:5]).lower > 0).all()


def test_a_functions_scores_make_a_field():
    line = np.linspace(-2, 2, 5)
    margin, shares = (
        hk.field(lambda x: x[:, 0], (-2, 2, 0, 1), 5, k) for k in ("margin", "probability")
    )
    np.testing.assert_allclose(margin.values[0], abs(line))
    np.testing.assert_allclose(shares.values[0, :, 1], 1 / (1 + np.exp(-line)))


@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame])
def test_text_columns_are_held_at_their_commonest_value(rng, frame, ax):
    a, b = rng.standard_normal((2, 90))
    kinds = ["new", "old", "old"] * 30
    table, y = frame({"kind": kinds, "a": a, "c": np.arange(90), "b": b}), a > b
    steps = (preprocessing.OneHotEncoder(), ["kind"]), ("passthrough", ["a", "b", "c"])
    model = make_pipeline(make_column_transformer(*steps), LogisticRegression()).fit(table, y)
    plane = hk.Plane.of_columns(table, "a", "b")
    r = hk.sweep(model, plane, 30)
    row = frame({"kind": ["old"] * 30, "a": r.x, "c": [44.5] * 30, "b": [r.y[11]] * 30})
    assert np.array_equal(r.classes[r.labels[11]], model.predict(row))
    wanted = np.hypot(np.array(kinds) == "new", (np.arange(90) - 44.5) / np.arange(90).std())
    np.testing.assert_allclose(plane.project(table)[1], wanted)
    assert r.plot(ax, samples=table, labels=y).get_xlabel() == "a"
    with pytest.raises(ValueError, match="not numbers"):
        hk.Plane.of_columns(table, "kind", "a")


@pytest.mark.parametrize("plane", [PLANE, hk.Plane.through(*X.to_numpy()[[0, 70, 150]])])
def test_samples_of_a_raw_table_fade_but_stay_visible(ax, plane):
    hk.sweep(SCALED.fit(X, Y), plane, 64).plot(ax, samples=X, labels=Y, colors=["r", "g", "b"])
    opacity = ax.collections[0].get_facecolors()[:, 3]
    assert 0.25 < opacity.min() < 0.4 and opacity.max() > 0.7
    assert ax.images[0].get_array().min() > 150


def test_a_legend_stays_out_of_the_next_subplot(ax):
    figure, axes = plt.subplots(3, 6, figsize=(16, 8))
    r = hk.sweep(SCALED.fit(X, Y), PLANE, 32)
    for each in axes[0]:
        r.plot(each, curves={"color": "red"})
    figure.canvas.draw()
    for left, right in zip(axes[0], axes[0, 1:], strict=False):
        assert left.get_legend().get_window_extent().x1 < right.bbox.x0
