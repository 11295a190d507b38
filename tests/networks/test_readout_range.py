"""Readouts at any scale, against exact arithmetic."""

from fractions import Fraction

import numpy as np
import pytest

import hyperkernels as hk

COMPASS = np.array([1, -1, 1j, -1j])


def reading(readout, dtype, outputs=1):
    """Its outputs are its inputs."""
    return hk.Network([hk.Dense(np.eye(outputs, dtype=dtype))], readout)


def exact_nearest(points, codes):
    def distance(point, code):
        return sum((Fraction(a) - Fraction(b)) ** 2 for a, b in zip(point, code, strict=True))

    return [np.argmin([distance(p, c) for c in codes.tolist()]) for p in points.tolist()]


@pytest.mark.parametrize("size", [1e-30, 1e-10, 1e4, 1e9, 1e20, 1e37])
def test_the_nearest_code_wins_near_and_far(simd, dtype, size):
    net = hk.Network([hk.Dense(np.ones((1, 1), dtype) + 0j)], hk.Nearest(COMPASS))
    x = size * COMPASS * (1 + 0.3j)
    assert net.classify(x).tolist() == [0, 1, 2, 3]
    if size > 1:
        assert np.array_equal(net.predict_proba(x), np.eye(4))
    extent = size * np.array([-1, 1.1, -1.2, 1.3])
    auto, dense = (hk.sweep(net, extent, 300, method=m) for m in ("auto", "dense"))
    z = np.linspace(*extent[:2], 300) + 1j * np.linspace(*extent[2:], 300)[:, None]
    clear = abs(abs(z.real) - abs(z.imag)) > 1e-4 * size
    assert np.array_equal(auto.labels, dense.labels)
    assert np.array_equal(auto.labels[clear], (z[clear, None] * COMPASS.conj()).real.argmax(1))


def test_the_nearest_code_in_any_units(simd, dtype, rng):
    top = np.log10(np.finfo(dtype).max) - 1
    for exponent in np.linspace(-top + 3, top, 15):
        codes = (10**exponent * rng.uniform(-1, 1, (5, 3))).astype(dtype)
        sizes = 10 ** np.minimum(exponent + rng.uniform(-1, 30, (20, 1)), top)
        x = (sizes * rng.uniform(-1, 1, (20, 3))).astype(dtype)
        net, wanted = reading(hk.Nearest(codes), dtype, 3), exact_nearest(x, codes)
        assert net.classify(x).tolist() == wanted
        likely = net.predict_proba(x)
        assert np.array_equal(likely[np.arange(20), wanted], likely.max(axis=1))


def test_a_small_lead_beside_a_huge_output_keeps_its_probability(simd, dtype):
    net = reading(hk.Nearest([[-1, 0], [1, 0]]), dtype, 2)
    assert np.allclose(net.predict_proba([[0.25, 1e20]]), [1 / (1 + np.e), 1 / (1 + 1 / np.e)])
    quadrants = hk.Network([hk.Dense(np.zeros((1, 1), dtype) + 0j, 1e20 + 1j)], "quadrant")
    assert np.allclose(quadrants.predict_proba([0]), [0, 1 / (1 + np.e), 0, 1 / (1 + 1 / np.e)])


def test_scores_rank_the_nearest_code_first_or_are_refused(simd, dtype):
    net, root = reading(hk.Nearest([-1, 0.5, 1]), dtype), np.finfo(dtype).max ** 0.5
    scores = net.scores([root / 4])
    assert scores.argmax() == 2 and np.allclose(scores, -((root / 4) ** 2))
    with pytest.raises(ValueError, match="not finite"):
        net.scores([root * 4])


def test_the_longest_output_wins_where_lengths_overflow(simd, dtype):
    bias = float(np.finfo(dtype).max) * np.array([0.8, 0.9, 0.1]) * (1 + 1j)
    weight = np.zeros((3, 1), dtype) + 0j
    net = hk.Network([hk.Dense(weight, bias.astype(weight.dtype))], "modulus")
    assert net.classify([0]) == 1
    assert net.predict_proba([0]).tolist() == [[0, 1, 0]]
    assert (hk.sweep(net, (-1, 1, -1, 1), 200).labels == 1).all()
