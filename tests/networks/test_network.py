import pickle

import numpy as np
import pytest
import support
from support import ALGEBRAS, assert_close, numbers

import hyperkernels as hk


@pytest.mark.parametrize("algebra", [*ALGEBRAS, hk.Algebra.clifford(2, 1, 1)], ids=str)
def test_forward_pass(simd, dtype, rng, algebra):
    for f in ("split_tanh", "modrelu"):
        net = hk.Network.mlp(algebra, [7, 19, 8, 3], f, dtype=dtype, seed=0)
        for count in (1, 5, 333):
            x = numbers(rng, algebra, (count, 7))
            assert hk.parts(net(x)).dtype == dtype
            assert_close(net(x), support.forward(net, x), dtype)


@pytest.mark.parametrize("f", ["sigmoid", "relu", "split_relu", "modrelu"])
@pytest.mark.parametrize("normalize", [False, True])
def test_few_and_many_samples_through_large_layers(simd, rng, f, normalize):
    net = hk.Network.mlp("hyperbolic", [130, 150, 129, 5], f, normalize=normalize, seed=0)
    for count in (1, 3, 20, 100):
        x = numbers(rng, "hyperbolic", (count, 130))
        assert_close(net(x), support.forward(net, x), np.float32)
        assert np.array_equal(net.classify(x), net(x).real.argmax(axis=1))


@pytest.mark.parametrize("algebra", ALGEBRAS)
def test_real_matrix_is_the_same_layer(rng, algebra):
    layer = hk.Dense(numbers(rng, algebra, (3, 5)), numbers(rng, algebra, (3,)), "split_sigmoid")
    real = hk.Dense(layer.real_matrix(), hk.parts(layer.bias).ravel(), "sigmoid")
    x = numbers(rng, algebra, (9, 5))
    assert_close(hk.parts(layer(x)).reshape(9, -1), real(hk.parts(x).reshape(9, -1)))


def test_readouts(simd, rng):
    x, layer = numbers(rng, "complex", (200, 4)), hk.Dense(np.eye(4) + 0j)
    codes = numbers(rng, "complex", (300, 4))
    for readout, scores in [
        ("real", x.real),
        ("modulus", abs(x)),
        (hk.Nearest(codes), -(abs(x[:, None] - codes) ** 2).sum(-1)),
    ]:
        net = hk.Network([layer], readout)
        assert np.array_equal(net.classify(x), scores.argmax(axis=1))
        assert_close(net.predict_proba(x), np.exp(scores) / np.exp(scores).sum(1, keepdims=True))


def test_ties_and_single_outputs():
    assert hk.Network([hk.Dense(np.ones((3, 1)))]).classify([[2.0]]).tolist() == [0]
    net = hk.Network([hk.Dense([[1j]])], classes=["no", "yes"])
    assert net.classify([[1j], [0], [-1j]]).tolist() == ["no", "no", "yes"]
    np.testing.assert_allclose(net.predict_proba([[-2j]])[0, 1], 1 / (1 + np.exp(-2)))


def test_quadrant_levels_and_shared_labels(rng):
    x = numbers(rng, "complex", (99, 1))
    readout = hk.Quadrant(levels=[0.7, 0.2], classes=["even", "odd", "odd", "even"])
    net = hk.Neuron([1 + 0j], 0, "split_sigmoid", readout)
    leads = hk.parts(net(x))[:, 0] - [0.7, 0.2]
    assert np.array_equal(net.classify(x) == "odd", (leads >= 0).sum(axis=1) == 1)
    p, q = 1 / (1 + np.exp(-leads.T))
    assert_close(net.predict_proba(x)[:, 1], p * (1 - q) + q * (1 - p))


def test_a_non_finite_output_is_never_a_class():
    net = hk.Network.mlp("complex", [2, 3, 2], seed=0)
    for method in (net.classify, net.predict_proba):
        with pytest.raises(ValueError, match="not finite for 1 of 2 samples, first at index 1"):
            method([[0, 1], [np.nan, 0]])


def test_layers_own_their_weights_and_take_new_ones():
    weight = np.ones((2, 2), np.complex64)
    net = hk.Network([hk.Dense(weight)])
    weight[:] = 0
    net.layers[0].weight[0, 0] = 2j
    net.layers[0].bias = [1, 2]
    assert net([[1, 1]]).tolist() == [[2 + 2j, 4]] and net.dtype == np.float32
    net.layers.append(hk.Dense(np.ones((1, 3))))
    with pytest.raises(ValueError, match="layer 1 takes 3 inputs, but layer 0 has 2"):
        net([[1, 1]])


@pytest.mark.parametrize(
    "make, message",
    [
        (lambda: hk.Dense([[np.inf]]), "weight must be finite"),
        (lambda: hk.Dense([1, 2]), r"\(outputs, inputs\)"),
        (lambda: hk.Dense([[1]], [1, 2]), r"bias must have shape \(1,\)"),
        (lambda: hk.Dense([[1j]], 0, "relu"), "not defined for complex.*split_relu"),
        (lambda: hk.Network([]), "at least one layer"),
        (
            lambda: hk.Network([hk.Dense([[1j]]), hk.Dense(hk.hyperbolic([[1]]))]),
            "complex.*hyperbolic",
        ),
        (lambda: hk.Network([hk.Dense([[1]])], "modulos"), "did you mean 'modulus'"),
        (lambda: hk.Network([hk.Dense([[1], [2]])], "quadrant"), "one output, got 2"),
        (lambda: hk.Network([hk.Dense([[1]])], classes=[1, 2, 3]), "2 classes, got 3"),
        (lambda: hk.Neuron([1j, 1])(np.ones((4, 3))), r"\(samples, 2\), got \(4, 3\)"),
        (lambda: hk.Neuron([1j])(hk.hyperbolic([[1]])), "complex or real, got hyperbolic"),
        (lambda: hk.Network.mlp("complex", [3]), "sizes"),
    ],
)
def test_bad_networks(make, message):
    with pytest.raises(ValueError, match=message):
        make()


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize("f", ["relu", "logistic", "tanh", "identity"])
@pytest.mark.parametrize("names", [["b", "g"], [5, 7, 99]])
def test_from_sklearn(rng, f, names):
    from sklearn.neural_network import MLPClassifier

    x = rng.standard_normal((90, 4))
    mlp = MLPClassifier((6, 5), f, max_iter=20, random_state=0).fit(x, rng.choice(names, 90))
    net = hk.Network.from_sklearn(mlp)
    assert np.array_equal(net.predict(x), mlp.predict(x))
    assert_close(net.predict_proba(x), mlp.predict_proba(x))


def test_delay_line_is_a_view_of_one_copy():
    taps = hk.delay_line([1j, 2, 3], 4)
    assert taps.tolist() == [[1j, 0, 0, 0], [2, 1j, 0, 0], [3, 2, 1j, 0]]
    assert np.shares_memory(taps[0], taps[2]) and not taps.flags.writeable
    assert hk.delay_line(hk.hyperbolic([1, 2], 3), 2)[1].parts.tolist() == [[2, 3], [1, 3]]


@pytest.mark.parametrize("algebra", ALGEBRAS)
def test_initial_weights_keep_the_signals_size(rng, algebra):
    net = hk.Network.mlp(algebra, [100] * 6, seed=0)
    x = numbers(rng, algebra, (50, 100))
    assert 0.5 < hk.norm(net(x)).mean() / hk.norm(x).mean() < 2


def test_a_weight_of_another_size_takes_shared_biases_along():
    layer = hk.Dense([[1j]], 1, "modrelu")
    layer.weight = np.ones((1000, 1), complex)
    assert layer([[2]]).tolist() == [[2.5] * 1000]
    layer.activation_bias = np.arange(1000)
    with pytest.raises(ValueError, match="3 outputs does not fit this layer's activation_bias"):
        layer.weight = np.ones((3, 1))
    assert layer([[2]]).tolist() == [list(range(3, 1003))]


def test_a_layer_may_have_no_bias(rng):
    x, layer = rng.standard_normal((50, 2)), hk.Dense([[1.0, 1]], bias=False)
    net = hk.Network([layer])
    net.fit(x, x[:, 0] + 0.5, seed=0)
    assert layer.bias is None and net([0, 0]) == 0 and net.gradients(x, x[:, 0])[1][0].bias is None
    assert hk.Dense([[1.0]], bias=True).bias.tolist() == [0]


def test_an_algebra_without_a_unit_has_layers(rng):
    cross = hk.Algebra(np.cross(np.eye(3)[:, None], np.eye(3)), "cross")
    w, x = numbers(rng, cross, (1, 1)), numbers(rng, cross, (5, 1))
    for layer in (hk.Dense(w), hk.Dense(w, 0), hk.Dense(w, False)):
        layer.weight = w
        assert_close(layer(x), np.cross(w.parts, x.parts))


@pytest.mark.parametrize("algebra", ["complex", "hyperbolic", "quaternion"])
def test_a_layer_keeps_a_small_component_as_linear_does(simd, algebra):
    x = hk.array(np.float32([[[1, -1e-8, 1e-9, 0][: hk.algebra(algebra).dim]]]), algebra)
    assert np.array_equal(hk.Dense(x**0)(x), x)


@pytest.mark.parametrize("f", ["sigmoid", "split_sigmoid", "split_softplus"])
@pytest.mark.parametrize("weight", [1.0, 1 + 0j])
def test_one_positive_output_is_parted_at_its_value_at_zero(f, weight):
    net, x = hk.Network([hk.Dense([[weight]], 0, f)]), np.array([-2, -1e-9, 1e-9, 3])
    assert net.classify(x).tolist() == [0, 0, 1, 1]
    assert_close(net.predict_proba(x)[:, 1], 1 / (1 + np.exp(-x)))


def test_a_layers_activation_carries_its_trained_b(rng):
    layer = hk.Dense(numbers(rng, "complex", (3, 2)), 1, "modrelu")
    layer.activation_bias = b = np.array([-1, 0.25, -2])
    x, f = numbers(rng, "complex", (9, 2)), pickle.loads(pickle.dumps(layer.activation))
    z = hk.linear(x, layer.weight, layer.bias)
    copy = hk.Dense(layer.weight, layer.bias, f)
    for found in (layer(x), copy(x), f(z), hk.linear(x, layer.weight, layer.bias, f)):
        assert_close(found, np.maximum(abs(z) + b, 0) * z / abs(z))
    for unit in range(3):
        alone = hk.activation("modrelu", b=b[unit])
        assert np.array_equal(f.jacobian(z)[:, unit], alone.jacobian(z[:, unit]))
        assert np.array_equal(f.backward(z, z)[:, unit], alone.backward(z, z)[:, unit])
    with pytest.raises(ValueError, match="a b for each of 3 units"):
        f(x)
