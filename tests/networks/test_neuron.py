"""Nitta & Buchholz's tables and propositions."""

import numpy as np
import pytest
from support import assert_close, numbers

import hyperkernels as hk

CORNERS = np.array([[[-1, -1]], [[-1, 1]], [[1, -1]], [[1, 1]]])
XOR = [0, 1, 1, 0]


def test_xor_tables(simd):
    out = hk.Neuron([1j])(hk.array(CORNERS, "complex"))[:, 0]
    assert out.tolist() == [1, 0, 1 + 1j, 1j]
    assert (out.real == out.imag).tolist() == XOR
    neuron, x = hk.Neuron(hk.hyperbolic([0], -1)), hk.array(CORNERS, "hyperbolic")
    assert neuron(x).parts[:, 0].tolist() == [[1, 1], [0, 1], [1, 0], [0, 0]]
    neuron.readout = hk.Quadrant(classes=XOR)
    assert neuron.classify(x).tolist() == XOR


def test_four_classes(simd):
    neuron, x = hk.Neuron(hk.hyperbolic(1, 2.4)), hk.hyperbolic([1, -1, -1, 1], [1, 1, -1, -1])
    assert neuron(x).parts[:, 0].tolist() == [[1, 1], [1, 0], [0, 0], [0, 1]]
    assert neuron.classify(x).tolist() == [3, 1, 0, 2]
    assert np.degrees(hk.boundary_angle(neuron)) == pytest.approx(44.76, abs=0.005)
    assert hk.boundary_normals(neuron).tolist() == [[1, 2.4], [2.4, 1]]


def test_a_split_neuron_is_two_real_neurons_with_tied_weights(rng):
    (v, w), (x, y) = rng.standard_normal((2, 3)), rng.standard_normal((2, 20, 3))
    neuron = hk.Neuron(hk.hyperbolic(v, w), hk.hyperbolic(0.5, -1), "split_sigmoid")
    net_inputs = np.stack([x @ v + y @ w + 0.5, x @ w + y @ v - 1], axis=-1)
    assert_close(neuron(hk.hyperbolic(x, y))[:, 0], 1 / (1 + np.exp(-net_inputs)))


def test_proposition_1(rng):
    v, w = rng.standard_normal((2, 5))
    angle = hk.boundary_angle(hk.Neuron(hk.hyperbolic(v, w)))
    assert np.cos(angle) == pytest.approx(2 * v @ w / (v @ v + w @ w))
    for weights, kind in [
        (([1, 2], [-2, 1]), "orthogonal"),
        ((2, 2), "parallel"),
        ((v, -v), "parallel"),
        ((2, 0.5), "neither"),
    ]:
        assert hk.Neuron(hk.hyperbolic(*weights)).boundary_kind() == kind
    assert hk.boundary_angle(hk.Neuron(hk.hyperbolic(1, 1 - 2e-12))) == pytest.approx(
        2e-12, rel=1e-3
    )


def test_proposition_2(rng):
    (v, w), levels = rng.standard_normal((2, 4)), (0.6, 0.25)
    neuron = hk.Neuron(hk.hyperbolic(v, w), hk.hyperbolic(0.3, 1), "sigmoid", hk.Quadrant(levels))
    a, b = 0.85 * 0.15, 0.35 * 0.65
    wanted = 2 * np.arctan2(b * np.linalg.norm(v - w), a * np.linalg.norm(v + w))
    assert_close(neuron(neuron.crossing())[0], np.array(levels))
    assert hk.boundary_angle(neuron) == pytest.approx(wanted)
    assert hk.boundary_angle(neuron, at=neuron.crossing()) == pytest.approx(wanted)
    balanced = hk.Neuron(hk.hyperbolic(1 / a + 1 / b, 1 / a - 1 / b), 0, "sigmoid")
    assert balanced.boundary_kind(levels) == "orthogonal" != balanced.boundary_kind()
    with pytest.raises(ValueError, match="never meet"):
        neuron.crossing((0.9, 0.25))


@pytest.mark.parametrize("f", ["split_step", "split_tanh", "sigmoid", "tanh", "atan", "erf_lrelu"])
def test_a_complex_neurons_boundaries_are_orthogonal(rng, f):
    neuron = hk.Neuron(numbers(rng, "complex", (3,)), 0.2j, f)
    at = numbers(rng, "complex", (20, 3), scale=0.3)
    np.testing.assert_allclose(hk.boundary_angle(neuron, at), np.pi / 2)


@pytest.mark.parametrize(
    "f, levels",
    [("split_step", None), ("sigmoid", None), ("sigmoid", (0.6, -0.2)), ("tanh", (0.1, 0.4))],
)
def test_with_angle(f, levels):
    for angle in (0, 0.3, np.pi / 2, 2.5, np.pi):
        for inputs in (1, 4):
            neuron = hk.Neuron.with_angle(angle, inputs, f, levels)
            assert hk.boundary_angle(neuron) == pytest.approx(angle, abs=1e-12)


@pytest.mark.parametrize("algebra", ["complex", "hyperbolic"])
@pytest.mark.parametrize("f", ["split_sigmoid", "sigmoid", "tanh"])
def test_level_curves_and_swept_curves_match_the_closed_forms(algebra, f):
    levels = (0.6, 0.2)
    neuron = hk.Neuron(hk.array([[1, 0.4]], algebra), 0.1, f, hk.Quadrant(levels))
    for component, curve in enumerate(neuron.level_curves(span=2)):
        values = hk.parts(neuron(hk.array(curve, algebra)))[:, 0, component]
        np.testing.assert_allclose(values, levels[component])
    crossing = hk.parts(neuron.crossing())[0]
    extent = np.repeat(crossing, 2) + [-0.01, 0.011, -0.012, 0.01]
    rays = {}
    for curve in hk.sweep(neuron, extent, 200).curves():
        rays[curve.classes] = max(curve.points - crossing, key=np.linalg.norm)
    a, b = (rays[pair] / np.linalg.norm(rays[pair]) for pair in [(1, 3), (2, 3)])
    assert np.pi - np.arccos(a @ b) == pytest.approx(hk.boundary_angle(neuron), abs=0.02)


def test_one_neuron_learns_four_classes_and_xor():
    x = hk.array(CORNERS, "hyperbolic")
    for f in ("split_step", "sigmoid"):
        neuron = hk.Neuron(hk.hyperbolic([0.1], -0.2), 0, f)
        neuron.fit(x, [0, 1, 2, 3], seed=0)
        assert neuron.classify(x).tolist() == [0, 1, 2, 3]
        neuron = hk.Neuron(hk.hyperbolic([0.1], -0.2), 0, f, hk.Quadrant(classes=XOR))
        neuron.fit(x, XOR, seed=0)
        assert neuron.classify(x).tolist() == XOR


def test_xor_codes_inside_the_sigmoids_diamond_can_be_reached():
    x = hk.array(CORNERS, "hyperbolic")
    codes = hk.activation("sigmoid")(x * hk.hyperbolic(0, -1))
    assert (abs(codes.parts - [0.5, 0]).sum(-1) < 0.5).all()
    neuron = hk.Neuron(hk.hyperbolic([0.1], 0.1), 0, "sigmoid")
    assert neuron.fit(x, codes, seed=0).loss[-1] < 1e-6
