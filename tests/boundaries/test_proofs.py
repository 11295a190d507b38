"""Promise 3: a proved sweep is the dense sweep, and each bound holds what it claims to."""

import numpy as np
import pytest
from support import ALGEBRAS, numbers

import hyperkernels as hk
from hyperkernels import _kernels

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
def test_sampled_points_lie_inside_each_bound(simd, dtype, rng, algebra, f):
    dim, blocks, units = hk.algebra(algebra).dim, 400, 3
    for normalize in (f == "identity", True):
        net = hk.Network(
            [hk.Dense(numbers(rng, algebra, (units, 1), dtype), 0, f, normalize=normalize)]
        )
        program = net.program()
        program = program._replace(steps=[program.steps[0]._replace(scheme=None)])
        given = rng.standard_normal((blocks, 3 * dim + 1, units))
        given[:, :dim] *= 10 ** rng.uniform(-2, 1.2, (blocks, 1, 1))
        given[::3, 1:dim] *= 1e-3
        given[:, dim:] *= 10 ** rng.uniform(-7, 0.3, (blocks, 1, 1))
        given[:, -1] = abs(given[:, -1]) * rng.choice([0, 0.1, 1], (blocks, 1))
        given, bound = given.astype(dtype), np.empty(given.shape, dtype)
        _kernels.modules[np.dtype(dtype)].enclose(program.model(), given, bound)
        known = np.isfinite(bound).all(axis=1)
        assert known.mean() > 0.5
        for _ in range(12):
            s, t = np.clip(rng.normal(0, 2, (2, blocks, 1, 1)), -1, 1)
            stray = rng.standard_normal((blocks, dim, units))
            stray *= given[:, -1:] / np.linalg.norm(stray, axis=1, keepdims=True)
            with np.errstate(all="ignore"):
                z, tangent = (
                    m[:, :dim] + s * m[:, dim : 2 * dim] + t * m[:, 2 * dim : -1]
                    for m in (given, bound)
                )
                value = program.run("OUTPUTS", (z + stray).swapaxes(1, 2)).swapaxes(1, 2)
                gap = np.linalg.norm(value - tangent, axis=1)
            assert (gap[known] <= bound[:, -1][known]).all()


@pytest.mark.parametrize("algebra, f", PAIRS, ids=lambda v: getattr(v, "name", v))
def test_most_of_a_large_sweep_is_proved_with_each_activation(rng, algebra, f):
    net = hk.Network.mlp(algebra, [2, 6, 3], f, seed=2)
    net.layers[1].bias = [0.01, 0.02, 0.03]
    assert hk.sweep(net, random_plane(rng, algebra, 2, 0.5), 2048).proved > 0.8


def random_network(rng, algebra, dtype):
    names = [*hk.activations(algebra), *(OWN if algebra in ("real", "complex", "octonion") else ())]
    kind = rng.integers(5)
    outputs = 1 if kind in (2, 3) else int(rng.integers(2, 6))
    codes = hk.Nearest(numbers(rng, algebra, (5, outputs)))
    sizes = [2, *rng.integers(2, 12, rng.integers(0, 3)), outputs]
    layers = [
        hk.Dense(
            numbers(rng, algebra, (units, inputs), dtype, rng.choice([0.5, 2]) / inputs**0.5),
            numbers(rng, algebra, (units,), dtype, 0.5),
            names[rng.integers(len(names))],
            normalize=rng.random() < 0.2,
        )
        for inputs, units in zip(sizes, sizes[1:], strict=False)
    ]
    return hk.Network(layers, ["real", "modulus", "quadrant", "real", codes][kind])


@pytest.mark.parametrize("algebra", ALGEBRAS)
def test_auto_equals_dense(simd, dtype, algebra):
    rng, proved = np.random.default_rng(ALGEBRAS.index(algebra)), []
    for _ in range(100 // hk.algebra(algebra).dim):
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


@pytest.mark.parametrize("algebra", ["complex", "hyperbolic", "quaternion"])
def test_auto_equals_dense_where_rounding_decides(simd, rng, algebra):
    """Zoom in on a boundary until it dissolves into noise."""
    net = hk.Network.mlp(algebra, [1, 16, 16, 3], "tanh", seed=3)
    plane = random_plane(rng, algebra, 1, 2)
    centre = np.zeros(2)
    for size in 10.0 ** -np.arange(8):
        plane = hk.Plane(
            plane.origin,
            plane.u,
            plane.v,
            np.repeat(centre, 2) + 2 * size * np.array([-1, 1, -1, 1]),
        )
        auto, dense = (hk.sweep(net, plane, 300, method=m) for m in ("auto", "dense"))
        assert np.array_equal(auto.labels, dense.labels)
        for curve in dense.curves()[:1]:
            centre = curve.points[len(curve.points) // 2]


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
