"""Samples, labels and targets as people hold them."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from support import numbers

import hyperkernels as hk


@pytest.mark.parametrize("algebra", ["real", "complex", "quaternion"])
@pytest.mark.parametrize("shape", [(30,), (30, 1), (30, 2)])
@pytest.mark.parametrize("real", [False, True])
def test_predictions_have_the_targets_shape_and_kind(tmp_path, rng, algebra, shape, real):
    x = numbers(rng, "real" if real else algebra, (30, 2))
    y = x[:, : (*shape, 1)[1]].reshape(shape)
    net = hk.Network.mlp(algebra, [2, (*shape, 1)[1]], seed=0)
    net.fit(x, y, seed=0)
    net.save(tmp_path / "model")
    for found in (net.predict(x), hk.load(tmp_path / "model").predict(x)):
        assert hk.parts(found).shape == hk.parts(y).shape
        assert np.allclose(hk.parts(found), hk.parts(y), atol=0.01)


@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame])
def test_columns_are_checked_by_name(tmp_path, rng, frame):
    x = frame({"age": rng.random(50), "mass": rng.random(50)})
    y, net = np.asarray(x["age"]) > 0.5, hk.Network.mlp("real", [2, 3], seed=0)
    swapped = x[["mass", "age"]]
    with pytest.raises(ValueError, match="another order"):
        net.fit(x, y * 1, validation=(swapped, y * 1))
    net.fit(x, y * 1, seed=0)
    net.save(tmp_path / "model")
    net = hk.load(tmp_path / "model")
    assert np.array_equal(net.predict(swapped[list(net.columns)]), net.predict(np.asarray(x)))
    for call in (net, net.predict, net.predict_proba, lambda x: net.fit(x, y * 1)):
        with pytest.raises(ValueError, match="another order"):
            call(swapped)
    with pytest.raises(ValueError, match="another order"):
        hk.boundary_normals(net, swapped)
    with pytest.raises(ValueError, match="another order"):
        net.predict(pd.Series({"mass": 1.0, "age": 0.0}))
    with pytest.raises(ValueError, match=r"lacks \['mass'\]"):
        net.predict(frame({"age": [1.0], "height": [1.0]}))


def test_columns_of_targets_keep_their_order(rng):
    x = rng.random((50, 2))
    y, net = pd.DataFrame(x, columns=["a", "b"]), hk.Network.mlp("real", [2, 2], seed=0)
    with pytest.raises(ValueError, match="y has its columns in another order"):
        net.fit(x, y, validation=(x, y[["b", "a"]]))
    net.fit(x, y, seed=0)
    with pytest.raises(ValueError, match="y has its columns in another order"):
        net.fit(x, y[["b", "a"]])


def test_a_gap_in_a_table_is_named():
    x, net = pd.DataFrame({"age": [1, 2.0], "mass": [1, None]}), hk.Network.mlp("real", [2, 2])
    for call in (
        lambda: net.fit(x, [0, 1]),
        lambda: net.fit(np.eye(2), x),
        lambda: net.classify(x),
    ):
        with pytest.raises(ValueError, match="column 'mass'"):
            call()


@pytest.mark.parametrize(
    "y, outputs, options, wanted",
    [
        ([[True], [False]], 1, {}, [True, False]),
        ([[True], [False]], 2, {}, [True, False]),
        (pd.DataFrame({"y": [True, False]}, dtype="boolean"), 1, {}, [True, False]),
        ([[2.0], [1.0]], 2, {}, [2, 1]),
        ([[2.0], [1.0]], 1, {"classes": [1, 2]}, [2, 1]),
        ([[0, 1], [1, 0]], 2, {"loss": "cross_entropy"}, [1, 0]),
        ([[0, 1], [1, 0]], 2, {"loss": "cross_entropy", "classes": ["b", "a"]}, ["a", "b"]),
        (pd.get_dummies(["z", "a"]), 2, {"loss": "cross_entropy"}, ["z", "a"]),
        (pd.get_dummies(["z", "a"]), 2, {"loss": "cross_entropy", "classes": [*"za"]}, ["z", "a"]),
    ],
)
def test_forms_of_labels(y, outputs, options, wanted):
    net = hk.Network.mlp("real", [1, outputs], seed=0)
    net.fit([-1, 1], y, seed=0, **options)
    assert net.predict([-1, 1]).tolist() == wanted


def test_unclear_labels_get_the_remedy():
    net = hk.Network.mlp("real", [1, 1])
    with pytest.raises(ValueError, match='loss="squared"'):
        net.fit([1, 2, 3], [10, 20, 35])
    with pytest.raises(ValueError, match=r"one 1 and 1 0s.*\[0.5, 0.5\]"):
        net.fit([1, 2], [[0, 1], [0.5, 0.5]], loss="cross_entropy")


@pytest.mark.parametrize("labels", [["a", "b"], [0, 1]])
def test_a_series_of_class_weights_goes_by_label(labels):
    y, net = pd.Series(labels * 2 + labels[1:] * 5), hk.Network([hk.Dense([[1.0]])])
    x = np.arange(9.0)
    wanted = net.gradients(x, y, class_weight="balanced")[0]
    for weights in (1 / y.value_counts(), 1 / y.to_frame().value_counts(), pd.Series([7, 2])):
        assert net.gradients(x, y, class_weight=weights)[0] == pytest.approx(wanted)


@pytest.mark.parametrize("classes", [None, ["r", "q", "p"]])
def test_a_new_last_layer_takes_new_classes(classes):
    x, net = np.eye(3), hk.Network.mlp("real", [3, 8, 2], seed=0)
    net.fit(x, ["a", "b", "a"], seed=0)
    net.layers[-1] = hk.Dense(np.zeros((3, 8), np.float32))
    net.fit(x, ["p", "q", "r"], classes=classes, seed=0)
    assert net.predict(x).tolist() == ["p", "q", "r"]
