"""Promise 3: a proved sweep is the dense sweep."""

import fuzz
import numpy as np
import pytest
from generators import random_network
from support import ALGEBRAS, numbers

import hyperkernels as hk

P = hk.Piece
OWN = [
    hk.partitioned(
        [P.tanh(1, 2), P.polynomial([0, 1, -0.3, 0.1]), P.sigmoid(2), P.exponential(1, -1)],
        [-1, 0.5, 2],
        gate,
        n,
        1.5,
    )
    for gate, n in [("exp", 1), ("cos", -2), ("abs", 0), ("abs", 2), ("erf", 0)]
] + [hk.activation("modrelu", b=0.4), hk.activation("cos_lrelu", n=3)]
PAIRS = [
    (algebra, f)
    for algebra in ("real", "complex", "hyperbolic", "dual", "quaternion")
    for f in [*hk.activations(algebra), *(OWN if algebra not in ("hyperbolic", "dual") else ())]
]


def random_plane(rng, algebra, inputs, size, centre=0.0):
    origin, u, v = numbers(rng, algebra, (3, inputs))
    return hk.Plane(origin, u, v, centre + size * np.array([-1, 1, -1, 1]))


@pytest.mark.parametrize("algebra, f", PAIRS, ids=lambda v: getattr(v, "name", v))
def test_most_of_a_large_sweep_is_proved_with_each_activation(rng, algebra, f):
    net = hk.Network.mlp(algebra, [2, 6, 3], f, seed=2)
    net.layers[1].bias = [0.01, 0.02, 0.03]
    assert hk.sweep(net, random_plane(rng, algebra, 2, 0.5), 2048).proved > 0.8


@pytest.mark.parametrize("algebra", ALGEBRAS)
def test_auto_equals_dense(simd, dtype, algebra):
    rng, proved = np.random.default_rng(ALGEBRAS.index(algebra)), []
    for _ in range(32 // hk.algebra(algebra).dim):
        net = random_network(rng, algebra, dtype)
        size = 10 ** rng.choice([rng.uniform(-6, 6), rng.uniform(-1, 1)])
        plane = random_plane(rng, algebra, 2, size, rng.choice([0, 3.0]))
        window = (slice(rng.integers(100), None), slice(-rng.integers(1, 100)))
        auto, dense = (
            hk.sweep(net, plane, (320, 370), method=m, window=window) for m in ("auto", "dense")
        )
        assert np.array_equal(auto.labels, dense.labels), net
        proved.append(auto.proved)
    assert np.mean(proved) > 0.2


def test_auto_equals_dense_ever_closer_to_a_boundary(simd):
    shares = [share for seed in range(80) for share in fuzz.trial(seed)]
    assert len(shares) > 300 and np.mean(shares) > 0.2


def thresholded(f, level, dtype):
    return hk.Network(
        [hk.Dense(np.array([[1, 0]], dtype), 0, f), hk.Dense(np.ones((1, 1), dtype), -level)]
    )


def assert_both_classes_and_no_false_proof(net, extent):
    auto, dense = (hk.sweep(net, extent, 256, method=m).labels for m in ("auto", "dense"))
    assert np.array_equal(auto, dense)
    assert {0, 1} <= set(np.unique(dense))


def test_a_piece_counts_where_its_weight_underflows(simd):
    net = thresholded(hk.activation("erf_selu", sigma=10), 1000, np.float32)
    assert_both_classes_and_no_false_proof(net, (0, 200, -1, 1))


@pytest.mark.parametrize("dtype, centre", [(np.float32, 80), (np.float64, 600)])
def test_rounding_counts_a_pieces_centre(simd, dtype, centre):
    f = hk.partitioned([P.exponential(np.exp(centre), centre=centre), P.affine()], [1], "cos")
    for width in np.finfo(dtype).eps * centre * np.array([0.5, 1, 4]):
        net = thresholded(f, f(dtype(0)) * (1 - width / 8), dtype)
        assert_both_classes_and_no_false_proof(net, (-2 * width, width, -1, 1))
    net, extent = thresholded(f, 1, dtype), np.finfo(dtype).eps * np.array([-300, 300] * 2)
    auto, dense = (hk.sweep(net, extent, 256, method=m).labels for m in ("auto", "dense"))
    assert np.array_equal(auto, dense)


def test_a_complex_sigmoid_counts_where_it_underflows_at_the_centre(simd):
    layers = [hk.Dense(np.complex64([[1]]), 0, "sigmoid"), hk.Dense(np.complex64([[1]]), -1e-12)]
    assert_both_classes_and_no_false_proof(hk.Network(layers), (-2980, -22, -1, 1))


@pytest.mark.parametrize("algebra", [*ALGEBRAS, hk.Algebra.clifford(2, 1)], ids=str)
def test_most_is_proved_in_each_algebra_under_each_readout(rng, algebra):
    codes = hk.Nearest(numbers(rng, algebra, (5,), scale=0.3))
    for readout, outputs in [("real", 3), ("real", 1), ("modulus", 3), ("quadrant", 1), (codes, 1)]:
        net = hk.Network.mlp(
            algebra, [2, 6, outputs], "split_tanh", readout=readout, normalize=True, seed=0
        )
        assert hk.sweep(net, random_plane(rng, algebra, 2, 1), 2048).proved > 0.8


def test_a_one_pixel_island_and_a_sliver_are_found(simd):
    axis = np.linspace(-1, 1, 1024)
    centre = axis[700] + 1j * axis[333]
    island = hk.Network([hk.Dense([[1 + 0j], [0]], [-centre, 1e-4])], "modulus")
    r = hk.sweep(island, (-1, 1, -1, 1))
    assert np.argwhere(r.labels).tolist() == [[333, 700]] and r.proved > 0.99
    sliver = hk.Network(
        [hk.Dense([[1, 0], [-1, 0]], [-axis[5], axis[5]], "relu"), hk.Dense([[-1, -1]], 1e-5)]
    )
    assert hk.sweep(sliver, (-1, 1, -1, 1)).labels.sum(axis=0).nonzero()[0].tolist() == [5]
