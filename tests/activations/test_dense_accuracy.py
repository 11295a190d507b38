"""The accuracy promise on thousands of points an activation, since proofs rest on it."""

from functools import cache

import accuracy
import long_double
import numpy as np
import oracle
import pytest
from generators import random_partition

import hyperkernels as hk

P = hk.Piece
OTHERS = [
    hk.activation("erf_selu", sigma=10),
    hk.activation("erf_srelu", sigma=300),
    hk.activation("erf_lrelu", sigma=0.125),
    hk.activation("exp_selu", n=-5),
    hk.activation("abs_srelu", n=20),
    hk.partitioned([P.exponential(2.0**115, centre=80), P.affine()], [1], "cos"),
    hk.partitioned([P.tanh(1, 50), P.sigmoid(3, 40, centre=200)], [100], "abs", 1),
    hk.partitioned([P.constant(0), P.constant(1e6), P.constant(0)], [-1, 1], "erf", sigma=1e4),
]
CASES = [(hk.activation(name), algebra) for name, algebra in accuracy.pairs()]
CASES += [(f, algebra) for f in OTHERS for algebra in ("real", "complex")]


def landmarks(f):
    p = f.definition.partition
    return [0] if p is None else [0, *p.breaks, *(piece.centre for piece in p.pieces)]


def dense_points(f, dim, dtype, count):
    """At every scale from 1e-4 to 1000 around each landmark, a third of them near the axis."""
    rng = np.random.default_rng(0)
    points = rng.standard_normal((count, dim)) * 10 ** rng.uniform(-1, 2.5, (count, 1))
    points[::4] *= 10 ** rng.uniform(-3, 0, (len(points[::4]), 1))
    points[::3, 1:] *= 10 ** rng.uniform(-6, 0, (len(points[::3]), 1))
    points[:, 0] += rng.choice(landmarks(f), count)
    points = points.astype(dtype)
    return points[~np.isin(points[:, 0], landmarks(f))]


def norms(x):
    return np.sqrt((x.astype(np.longdouble).reshape(len(x), -1) ** 2).sum(axis=1))


def stretches(matrices):
    """The longest column: at most the spectral norm, so the test is no looser than the promise."""
    return np.sqrt((matrices.astype(np.longdouble) ** 2).sum(axis=1).max(axis=1))


@cache
def expected(f, algebra, dtype, count):
    """Points, then values and Jacobians, each with the scale of its promised error."""
    p, eps = f.definition.partition, np.finfo(np.float32).eps
    points = dense_points(f, hk.algebra(algebra).dim, dtype, count)
    size = norms(points)
    is_erf = p is not None and p.gate == "erf"
    by_terms = f.name == "partitioned" or (is_erf and p.sigma != 1)
    if by_terms or is_erf:
        size += max(np.abs(landmarks(f)))
    if by_terms and is_erf:
        size += p.sigma

    def jacobian(shift):
        return f.jacobian(hk.array(points.astype(np.float64) + shift, algebra))

    values, slopes = long_double.evaluate(f, algebra, points), jacobian(0)
    if by_terms:
        terms = long_double.blend(p, long_double.on_slice(points.astype(np.longdouble))[0])
        scales = terms.terms + terms.first * size, terms.first + terms.second * size
    else:
        nudges = [eps * size[:, None].astype(float) * e for e in np.eye(points.shape[1])]
        bend = np.max([stretches(jacobian(n) - jacobian(-n)) for n in nudges], axis=0) / (2 * eps)
        scales = norms(values) + stretches(slopes) * size, stretches(slopes) + bend
    return points, (values, scales[0]), (slopes, scales[1])


def underflow(partition, points):
    """What may be lost to it. Inside a term, that is multiplied by the rest of the term."""
    info, z = np.finfo(points.dtype), long_double.on_slice(points.astype(np.longdouble))[0]
    factors = 0
    for piece in partition.pieces if partition else ():
        at = long_double.piece_at(piece, z)
        factors += abs(piece.scale) * (1 + abs(piece.rate))
        factors += np.minimum(at.terms + at.first, info.max)
    return 16 * (info.tiny + np.longdouble(info.smallest_subnormal) * factors)


def worst(found, wanted, scale, points, floor):
    """The largest error in units of ε × scale, and its point. Overflow is left to the oracle."""
    info = np.finfo(found.dtype)
    judged = scale < info.max / 16
    assert judged.mean() > 0.1
    errors = np.maximum(norms(found - wanted) - floor, 0)
    units = np.where(judged & (errors != 0), errors / (info.eps * scale), 0)
    return units.max(), points[units.argmax()]


@np.errstate(all="ignore")
def assert_accurate(f, algebra, dtype, count):
    points, values, slopes = expected(f, algebra, dtype, count)
    z, p = hk.array(points, algebra), f.definition.partition
    allowance = max(1, abs(p.n) / 4) if p and p.gate != "erf" else 1
    floor = underflow(p, points)
    error, point = worst(hk.parts(f(z)), *values, points, floor)
    assert error <= 16 * allowance, (f, point)
    if dtype == np.float32:  # against the float64 kernels
        error, point = worst(f.jacobian(z), *slopes, points, floor)
        assert error <= 64 * allowance, (f, point)


@pytest.mark.parametrize("f, algebra", CASES, ids=lambda v: getattr(v, "name", v))
def test_every_activation(simd, dtype, f, algebra):
    assert_accurate(f, algebra, dtype, 8000 // hk.algebra(algebra).dim)


def as_held(f, dtype):
    """With its constants rounded, as the kernels of that precision hold them."""
    p = f.definition.partition
    pieces = [P(q.kind, *dtype(q[1:5]), dtype(q.coefficients)) for q in p.pieces]
    return hk.partitioned(pieces, dtype(p.breaks), p.gate, p.n, dtype(p.sigma))


@pytest.mark.parametrize("algebra", ["real", "complex"])
def test_random_pieces_and_gates(simd, dtype, rng, algebra):
    for _ in range(30):
        assert_accurate(as_held(random_partition(rng), dtype), algebra, dtype, 1000)


def test_a_centre_near_the_end_of_float64(simd):
    f = hk.partitioned([P.exponential(np.exp(600), centre=600), P.affine()], [1], "cos")
    assert_accurate(f, "real", np.float64, 8000)


def test_the_references_erfc_agrees_with_the_oracle(rng):
    points = rng.standard_normal((40, 2)) @ [3, 3j]
    wanted = [complex(oracle.mp.erfc(z)) for z in points.tolist()]
    found = long_double.erfc(points.astype(np.clongdouble))
    tolerance = np.finfo(float).eps + 200 * np.finfo(np.longdouble).eps
    assert (abs(found - wanted) <= tolerance * np.abs(wanted)).all()
