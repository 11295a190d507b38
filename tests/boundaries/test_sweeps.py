import numpy as np
import pandas as pd
import pytest
from support import ALGEBRAS, assert_close, numbers

import hyperkernels as hk

SQUARE = (-2, 2, -2, 2)


@pytest.fixture
def net():
    return hk.Network.mlp("complex", [1, 12, 4], "exp_lrelu", classes=[*"abcd"], seed=1)


@pytest.mark.parametrize("algebra", ALGEBRAS)
def test_a_sweep_is_classify_at_the_planes_points(simd, dtype, rng, algebra):
    f = "tanh" if "tanh" in hk.activations(algebra) else "split_gelu"
    plane = hk.Plane(*numbers(rng, algebra, (3, 5)), (-1, 2, 0.5, 3))
    for readout, outputs in [("real", 4), ("modulus", 300), ("quadrant", 1)]:
        net = hk.Network.mlp(
            algebra, [5, 9, 7, outputs], f, readout=readout, normalize=False, dtype=dtype, seed=0
        )
        r = hk.sweep(net, plane, (37, 53))
        assert r.labels.dtype == (np.uint16 if len(net.classes) > 255 else np.uint8)
        assert np.sum(r.classes[r.labels] != net.classify(plane.points((37, 53)))) <= 1


def test_planes(rng):
    a, b, c = numbers(rng, "quaternion", (3, 6))
    plane = hk.Plane.through(a, b, c)
    coordinates, distances = plane.project([a, b, c, a * 2])
    assert_close(plane.at(*coordinates[:3].T), hk.stack([a, b, c]).parts)
    assert distances[:3].max() < 1e-13 < 1 < distances[3]
    assert (coordinates[:3] > plane.extent[::2]).all() and (
        coordinates[:3] < plane.extent[1::2]
    ).all()
    with pytest.raises(ValueError, match="collinear"):
        hk.Plane.through(a, b, 0.3 * a + 0.7 * b)
    points = hk.Plane.of_input([1j, 2, 3], 1, (0, 1, 0, 2)).points((3, 2))
    assert points[2, 1].tolist() == [1j, 1 + 2j, 3] and points.shape == (3, 2, 3)
    assert hk.Plane.of_input([1, 2, 3], (2, 0), SQUARE).points(2)[0, 1].tolist() == [-2, 2, 2]
    neuron = hk.Neuron(hk.hyperbolic([0, 1], [0, 2.4]))
    r = hk.sweep(neuron, hk.Plane.of_input(np.zeros(2), 1, SQUARE), 50)
    assert r.agreement(hk.sweep(hk.Neuron(hk.hyperbolic(1, 2.4)), SQUARE, 50)) == 1


def test_integer_samples_and_large_features_give_a_float_grid():
    plane = hk.Plane.through(np.uint8([200, 0]), np.uint8([0, 100]), np.uint8([3, 1]))
    assert plane.points(5).dtype == float
    r = hk.sweep(
        hk.Network([hk.Dense(np.float32([[1, 0]]), -250_000.5)]), (0, 10**6, 0, 10**6), (8, 101)
    )
    assert np.array_equal(r.x, np.linspace(0, 1e6, 101)) and r.labels.sum() == 8 * 75


def test_windows_join_exactly_in_a_memmap(net, tmp_path):
    whole = hk.sweep(net, SQUARE, (301, 407))
    out = np.memmap(tmp_path / "labels", np.uint8, "w+", shape=(301, 407))
    for rows in (slice(100), slice(100, None)):
        for columns in (slice(13), slice(13, None, 2), slice(14, None, 2)):
            part = hk.sweep(net, SQUARE, (301, 407), window=(rows, columns), out=out[rows, columns])
            assert np.array_equal(part.x, whole.x[columns])
    assert np.array_equal(out, whole.labels)
    assert hk.sweep(net, SQUARE, 10**9, window=(slice(5, 9), slice(0))).labels.shape == (4, 0)


@pytest.mark.parametrize(
    "change, error, message",
    [
        ({"plane": (1, 1, 0, 1)}, ValueError, "empty or reversed"),
        ({"plane": (0, np.inf, 0, 1)}, ValueError, "finite"),
        ({"plane": (0, 1)}, ValueError, r"\(x0, x1, y0, y1\)"),
        ({"plane": hk.Plane.of_input([0j, 0], 0, SQUARE)}, ValueError, "1 inputs, but .* 2"),
        (
            {"plane": hk.Plane.of_input(hk.hyperbolic([0]), 0, SQUARE)},
            ValueError,
            "complex or real, got hyperbolic",
        ),
        ({"model": hk.Neuron([1j, 1])}, ValueError, "bare extent"),
        ({"model": "net"}, TypeError, "a model must be"),
        ({"method": "danse"}, ValueError, "did you mean 'dense'"),
        ({"shape": 9}, ValueError, r"out must have shape \(9, 9\)"),
        ({"shape": 0}, ValueError, "at least 1"),
        ({"window": (1, 2)}, TypeError, "two slices"),
        ({"shape": 10**7, "out": None}, MemoryError, "GB of memory"),
    ],
)
def test_refusals_leave_out_untouched(net, change, error, message):
    out = np.full((8, 8), 7, np.uint8)
    with pytest.raises(error, match=message):
        hk.sweep(**{"model": net, "plane": SQUARE, "shape": 8, "out": out} | change)
    assert (out == 7).all()


def test_weights_spoiled_in_place_are_refused(net):
    net.layers[1].weight[0, 0] = np.nan
    with pytest.raises(ValueError, match="layer 1's weight must be finite"):
        hk.sweep(net, SQUARE)


def test_saturation_erases_no_boundary(simd):
    r = hk.sweep(
        hk.Neuron(hk.hyperbolic(np.float32([1]), 0), 0, "sigmoid"), (-200, 200, -200, 200), 100
    )
    assert np.array_equal(r.labels, (r.x > 0) + 2 * (r.y > 0)[:, None])


def test_overflow_is_undefined(simd):
    net = hk.Network(
        [hk.Dense(np.complex64([[1]]), 0, "erf_lrelu"), hk.Dense(np.complex64([[1], [-1]]))]
    )
    r = hk.sweep(net, (-20, 20, -20, 20), 200)
    outputs = net(r.plane.points(200))
    assert np.array_equal(r.undefined, ~np.isfinite(outputs).all(axis=-1))
    assert r.labels.max() == 255 and 0.1 < r.undefined.mean() < 0.5


def test_callables_and_estimators(net):
    from sklearn.tree import DecisionTreeClassifier

    plane = hk.Plane.of_input([0j], 0, SQUARE)
    wanted = hk.sweep(net, plane, 150)
    assert hk.sweep(net.classify, plane, 150).agreement(wanted) == 1
    assert hk.sweep(lambda z: net(z), plane, 150, classes=[*"abcd"]).agreement(wanted) == 1
    with np.errstate(invalid="ignore"):
        r = hk.sweep(lambda p: np.sqrt(p[:, 1]) - 1, SQUARE, (400, 100))
    assert r.counts().tolist() == [10000, 10000] and r.undefined.mean() == 0.5
    r = hk.sweep(lambda p: -np.floor(100 * p[:, 1]), SQUARE, 400)
    assert r.labels.dtype == np.uint16 and np.array_equal(
        r.classes[r.labels[:, 0]], -np.floor(100 * r.y)
    )
    tree = DecisionTreeClassifier().fit(pd.DataFrame({"a": [-1, 1], "b": 0}), ["left", "right"])
    assert hk.sweep(tree, SQUARE, 10).areas() == pytest.approx({"left": 8, "right": 8})


def test_sweep_many(simd, rng, net):
    planes = [hk.Plane(*numbers(rng, "complex", (3, 1)), (-k, 1, -1, k)) for k in (1, 2, 3)]
    others = [net, hk.Neuron([1j]), hk.Network.mlp("complex", [1, 3, 2], seed=0)]
    weights, bias = numbers(rng, "complex", (3, 1)), numbers(rng, "complex", (3,))
    neurons = [hk.Neuron(w, b, "tanh") for w, b in zip(weights, bias, strict=True)]
    stacked = {"bias": bias, "activation": "tanh"}
    for many, models, on in [
        (hk.sweep_many(net, planes, 70), [net] * 3, planes),
        (hk.sweep_many(others, SQUARE, 70), others, [SQUARE] * 3),
        (hk.sweep_many(others, planes, 70), others, planes),
        (hk.sweep_many(weights, SQUARE, 70, **stacked), neurons, [SQUARE] * 3),
        (hk.sweep_many(weights, planes, 70, **stacked), neurons, planes),
        (hk.sweep_many(net.classify, planes, 70), [net] * 3, planes),
    ]:
        assert many.labels.shape == (3, 70, 70)
        for r, model, plane in zip(many, models, on, strict=True):
            alone = hk.sweep(model, plane, 70)
            assert r.agreement(alone) == 1 and len(r.curves()) == len(alone.curves())
    with pytest.raises(ValueError, match="3 models and 2 planes"):
        hk.sweep_many(others, planes[:2])
