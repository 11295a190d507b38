"""Distances and searches, attacked by sampling and by descent."""

import numpy as np
import pytest
from designs import DESIGNS, build
from generators import random_readout
from support import numbers, run_python
from threadpoolctl import threadpool_limits

import hyperkernels as hk
from hyperkernels.boundaries.leads import Bounder, Classifier

norms = pytest.mark.parametrize("norm", [2, np.inf])


def assert_brackets(rng, net, x, norm):
    d, own = hk.boundary_distance(net, x, norm=norm), net.classify(x)
    parts, found = hk.parts(x).reshape(len(x), -1), np.isfinite(d.upper)

    def as_samples(rows):
        return hk.array(rows.reshape(-1, *hk.parts(x).shape[1:]), net.algebra)

    def at_lower(moves):
        return moves * (d.lower / (np.linalg.norm(moves, norm, axis=-1) + 1e-300))[..., None]

    moves = hk.parts(d.point).reshape(parts.shape) - parts
    assert (d.lower <= d.upper).all()
    assert (d.lower > 0)[d.upper > 1e-3].all()  # nearer than that, rounding may decide the class
    np.testing.assert_allclose(np.linalg.norm(moves[found], norm, axis=1), d.upper[found], 1e-9)
    assert np.array_equal(net.classify(d.point[found]), d.rival[found])
    assert (d.rival != own)[found].all()
    tried = np.concatenate([rng.standard_normal((100, *parts.shape)), np.nan_to_num(moves)[None]])
    tried = at_lower(tried if norm == 2 else np.sign(tried))
    assert (net.classify(as_samples(parts + tried)).reshape(-1, len(x)) == own).all()
    return d


@norms
@pytest.mark.parametrize("design", DESIGNS)
@pytest.mark.parametrize("algebra", ["real", "complex", "quaternion"])
def test_through_every_layer(simd, rng, design, algebra, norm):
    net = build(design, algebra)
    d = assert_brackets(rng, net, numbers(rng, algebra, (9, *net.inputs)), norm)
    assert np.isfinite(d.upper).mean() > 0.5


@norms
@pytest.mark.parametrize("seed", range(12))
def test_under_every_readout(simd, dtype, seed, norm):
    rng, algebra = np.random.default_rng(seed), ["complex", "hyperbolic"][seed % 2]
    readout, outputs = random_readout(rng, algebra)
    net = hk.Network.mlp(algebra, [2, 9, outputs], readout=readout, dtype=dtype, seed=seed)
    assert_brackets(rng, net, numbers(rng, algebra, (9, 2)), norm)


KINKS = {f"leak {a}": hk.activation("split_lrelu", alpha=a) for a in (0, 0.2, -0.5, 3)}


@pytest.mark.parametrize("design", [*DESIGNS, *KINKS])
@pytest.mark.parametrize("side", [-1, 1])
def test_leads_stay_on_their_side_of_the_bound(simd, dtype, rng, design, side):
    for algebra, readout in [("real", "real"), ("complex", "modulus"), ("complex", "quadrant")]:
        if design in KINKS:
            sizes = [2, 5, 4, 5, 1 if readout == "quadrant" else 3]
            net = hk.Network.mlp(
                algebra, sizes, KINKS[design], readout=readout, dtype=dtype, seed=0
            )
        elif readout != "quadrant":
            net = build(design, algebra, dtype)
            net.readout = readout
        c, rows, _ = Classifier.reading(net, "a test", numbers(rng, algebra, (40, *net.inputs)))
        axes, owns = rng.permutation(c.reals)[:3], rng.integers(c.rule.scores, size=40)
        halves = 10 ** rng.uniform(-3, 0.3, (40, 1)) * np.ones(len(axes))
        halves[::4] *= 1e-4
        leads = Bounder(c, axes, is_ball=False, from_above=side > 0).bound(rows, halves, owns)
        is_rival = np.isfinite(leads.centre)
        assert np.isfinite(leads.slack[is_rival]).mean() > 0.2
        for t in rng.normal(0, 1.5, (30, *halves.shape)).clip(-1, 1):
            points = rows.copy()
            points[:, axes] += t * halves
            line = (leads.centre + (leads.slopes * t[:, None]).sum(axis=2))[is_rival]
            assert not (
                side * (c.leads(points, owns)[is_rival] - line) > leads.slack[is_rival]
            ).any()


@pytest.mark.parametrize(
    "call", ["boundary_distance(net, x)", "find_class(net, 1, x[0], x[0] + 9)"]
)
def test_ctrl_c_is_answered_in_bounded_memory(call):
    code = f"""
        import signal, time, tracemalloc, numpy as np, hyperkernels as hk
        layers = [hk.Conv(16, kernel=3, activation="split_relu") for _ in range(2)]
        layers += [hk.Flatten(), hk.Dense(2)]
        net = hk.Network(layers, algebra="complex", inputs=(1, 16, 16))
        net.layers[-1].weight[1] = net.layers[-1].weight[0] if "class" in {call!r} else 0
        x = np.random.default_rng(0).standard_normal((5000, 1, 16, 16))
        signal.signal(signal.SIGPROF, signal.default_int_handler)
        tracemalloc.start()
        signal.setitimer(signal.ITIMER_PROF, 2)
        start = time.process_time()
        try:
            hk.{call}
        except KeyboardInterrupt:
            print(time.process_time() - start - 2, tracemalloc.get_traced_memory()[1])
    """
    delay, peak = map(float, run_python(code, OMP_NUM_THREADS="1").split())
    assert delay < 0.5 and peak < 3e8


def test_threads_change_no_distance(rng):
    net, x = hk.Network.mlp("complex", [9, 40, 40, 4], seed=0), numbers(rng, "complex", (200, 9))
    with threadpool_limits(1, "openmp"):
        alone = hk.boundary_distance(net, x)
    np.testing.assert_equal(tuple(hk.boundary_distance(net, x)), tuple(alone))


@norms
def test_a_linear_model_has_its_closed_form_in_real_directions(simd, rng, norm):
    weight, x = numbers(rng, "complex", (1, 5)), rng.standard_normal((20, 5))
    d = hk.boundary_distance(hk.Network([hk.Dense(weight, 1)]), x, norm=norm)
    exact = abs(x @ weight[0].real + 1) / np.linalg.norm(weight[0].real, 2 if norm == 2 else 1)
    assert d.point.dtype == float and (d.lower <= exact).all() and (exact <= d.upper).all()
    assert (d.upper < 1.02 * d.lower).all()


@norms
@pytest.mark.parametrize("readout", ["real", hk.Quadrant(classes=[0, 1, 1, 1])])
def test_in_a_plane_the_bounds_meet_around_a_fine_grids_answer(rng, norm, readout):
    net = hk.Network.mlp("complex", [1, 9, 3 if readout == "real" else 1], readout=readout, seed=1)
    x, plane = numbers(rng, "complex", (4, 1)), hk.Plane([0j], [1], [1 + 2j], (-3, 3, -3, 3))
    d = hk.boundary_distance(net, x, norm=norm, plane=plane)
    assert (d.upper <= 1.01 * d.lower).all()
    side = np.linspace(-1.1, 1.1, 401)
    for sample, lower, upper in zip(x, d.lower, d.upper, strict=True):
        moves = (upper * (side + 1j * side[:, None])).reshape(-1, 1)
        others = moves[net.classify(sample + moves) != net.classify(sample), 0]
        assert lower <= np.linalg.norm(hk.parts(others), norm, axis=1).min() < 1.03 * upper


@pytest.mark.parametrize("seed", range(16))
def test_a_search_finds_each_class_that_sampling_finds(simd, dtype, seed):
    rng, algebra = np.random.default_rng(seed), ["real", "complex"][seed % 2]
    readout, outputs = random_readout(rng, algebra)
    net = hk.Network.mlp(algebra, [3, 9, 9, outputs], readout=readout, dtype=dtype, seed=seed)
    low, high = np.sort(hk.parts(numbers(rng, algebra, (2, 3))), axis=0)
    high[0] = low[0]
    seen = net.classify(hk.array(rng.uniform(low, high, (5000, *low.shape)), algebra))
    for label in net.classes:
        point = hk.find_class(net, label, hk.array(low, algebra), hk.array(high, algebra))
        if point is None:
            assert label not in seen
        else:
            assert net.classify(point) == label
            assert (low <= hk.parts(point)).all() and (hk.parts(point) <= high).all()


def test_a_search_tells_a_tiny_island_from_none():
    def net(height):
        bend = hk.Dense(np.vstack([np.eye(3), -np.eye(3)]), np.repeat([-0.3, 0.3], 3), "relu")
        return hk.Network([bend, hk.Dense(-np.ones((1, 6)), height)])

    assert np.allclose(hk.find_class(net(1e-7), 1, [-9] * 3, [9] * 3), 0.3, atol=1e-7)
    assert hk.find_class(net(-1e-7), 1, [-9] * 3, [9] * 3) is None
    assert hk.find_class(net(1), 1, [5] * 3, [5] * 3) is None


def test_what_cannot_be_answered_is_named():
    net, zeros = hk.Network.mlp("real", [9, 40, 40, 2], seed=0), np.zeros(9)
    with pytest.raises(ValueError, match="reversed at input 0"):
        hk.find_class(net, 0, zeros + 1, zeros)
    with pytest.raises(ValueError, match="'cat' is not among"):
        hk.find_class(net, "cat", zeros, zeros)
    with pytest.raises(TypeError, match="cannot convert function"):
        hk.boundary_distance(lambda x: x, zeros)
    with pytest.raises(ValueError, match="norm"):
        hk.boundary_distance(net, zeros, norm=1)
    net.layers[-1].weight, net.layers[-1].bias = np.ones((2, 40)), 0  # a tie, which class 0 wins
    with pytest.raises(TimeoutError, match=r"0\.00% of the box"):
        hk.find_class(net, 1, zeros - 1, zeros + 1, seconds=0.05)
