"""Promise 1, against the oracle."""

import accuracy
import numpy as np
import oracle
import pytest
from oracle import mp

import hyperkernels as hk


@pytest.mark.parametrize("name, algebra", list(accuracy.pairs()))
def test_every_activation(simd, dtype, name, algebra):
    value, slope = accuracy.measure(
        name, algebra, dtype, max(1, 12 // hk.algebra(algebra).dim ** 2)
    )
    assert value[0] <= 16, value
    assert slope[0] <= 64, slope


@pytest.mark.parametrize(
    "name, parameters",
    [
        (f"{gate}_{family}", {"n": n})
        for gate in ("exp", "cos", "abs")
        for family, n in [("lrelu", -3), ("selu", 1), ("srelu", 20)]
    ]
    + [
        ("erf_selu", {"sigma": 3.0}),
        ("exp_lrelu", {"alpha": -0.5}),
        ("modrelu", {"b": 0.5}),
        ("georgiou", {"c": 0.5, "radius": 3.0}),
        ("zrelu", {"strict": True}),
        ("cos_srelu", {"left_slope": 0.0, "right_slope": 0.0}),
    ],
    ids=str,
)
def test_other_parameters(simd, dtype, name, parameters):
    value, slope = accuracy.measure(name, "complex", dtype, 4, **parameters)
    allowance = max(1, abs(parameters.get("n", 0)) / 4)
    assert value[0] <= 16 * allowance, value
    if "left_slope" not in parameters:  # between equal constants the tiny Jacobian cancels
        assert slope[0] <= 64 * allowance, slope


@pytest.mark.parametrize("gate", ["exp", "cos", "abs", "erf"])
@pytest.mark.parametrize("algebra", ["real", "complex", "quaternion"])
def test_a_users_own_pieces(simd, dtype, rng, gate, algebra):
    vocabulary = [
        (hk.Piece.exponential(2, 0.5, 1), lambda z: 2 * mp.exp(z / 2) + 1),
        (hk.Piece.constant(3), lambda z: 3),
        (hk.Piece.polynomial([1, 2, 0.5], centre=1), lambda z: 2 * z - 1 + (z - 1) ** 2 / 2),
        (hk.Piece.sigmoid(2, 0.25), lambda z: 2 * oracle.sigmoid(z / 4)),
        (hk.Piece.affine(0.5, 2), lambda z: z / 2 + 2),
        (hk.Piece.tanh(offset=2, rate=0.125), lambda z: mp.tanh(z / 8) + 2),
    ]
    pieces, functions = zip(*(vocabulary * 3)[:16], strict=True)
    breaks = np.arange(-7, 8) / 2
    f = hk.partitioned(pieces, breaks, gate, n=1, sigma=2)
    exact = accuracy.lifted(lambda z: oracle.partitioned(z, functions, breaks, gate, 1, 2), algebra)
    points = (2 * rng.standard_normal((3, hk.algebra(algebra).dim))).astype(dtype)
    z, tolerance = hk.array(points, algebra), 400 * np.finfo(dtype).eps
    for point, value, jacobian in zip(points.tolist(), hk.parts(f(z)), f.jacobian(z), strict=True):
        for found, wanted in [(value, exact(point)), (jacobian, oracle.jacobian(exact, point))]:
            wanted = np.array(wanted, float)
            assert np.linalg.norm(found - wanted) <= tolerance * (1 + np.linalg.norm(wanted))


@pytest.mark.parametrize("name, algebra", list(accuracy.pairs()))
def test_lanes_are_independent_and_nan_goes_only_where_it_came_from(
    simd, dtype, rng, name, algebra
):
    f, points = hk.activation(name), accuracy.hard_inputs(hk.algebra(algebra).dim, dtype, 300)
    z, order = hk.array(points, algebra), rng.permutation(len(points))
    values = hk.parts(f(z))
    assert not np.isnan(values).any(), points[np.isnan(values).any(axis=1)][0]
    assert np.array_equal(hk.parts(f(z[order])), values[order])
    assert np.array_equal(f.jacobian(z[order]), f.jacobian(z)[order], equal_nan=True)
    points[np.arange(len(points)), rng.integers(points.shape[1], size=len(points))] = np.nan
    assert np.isnan(hk.parts(f(z))).any(axis=1).all()
