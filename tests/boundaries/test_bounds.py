"""Promise 9: each bound holds every value that is computed in its block."""

import math

import numpy as np
import pytest
from designs import DESIGNS, build
from formulas import ANYWHERE, COMPLEX
from generators import random_activation, random_layer, random_partition, random_readout
from support import ALGEBRAS, numbers

import hyperkernels as hk
from hyperkernels import _kernels
from hyperkernels.activations.definitions import Definition
from hyperkernels.networks.graph import Graph
from hyperkernels.networks.passes import provable

P = hk.Piece
BLOCKS, SAMPLES = 300, 12
LIFTED = ("real", "complex", "hyperbolic", "dual", "quaternion")
STEEP = [
    hk.activation("erf_selu", sigma=10),
    hk.activation("erf_srelu", sigma=300),
    hk.activation("cos_lrelu", n=3),
    hk.partitioned([P.exponential(np.exp(85), centre=85), P.affine()], [1], "cos"),
    hk.partitioned([P.exponential(2, -3), P.polynomial([1, 0, -2, 1])], [0.5], "cos"),
    hk.partitioned([P.affine(-3, 1), P.affine(2, centre=7)], [-2], "exp"),
    hk.partitioned([P.exponential(1e12), P.sigmoid(1e12, -1)], [0], "exp"),
    hk.partitioned([P.tanh(1, 50), P.sigmoid(3, 40, centre=200)], [100], "abs", 1),
    hk.partitioned([P.constant(0), P.constant(1e6), P.constant(0)], [-1, 1], "erf", sigma=1e4),
    hk.partitioned([P.exponential(1, 3), P.exponential(-1, 3)], [0], "erf", sigma=1e4),
]
EXTREME = [
    hk.activation("modrelu", b=0.4),
    hk.activation("modrelu", b=-300),
    hk.activation("georgiou", c=1e-3, radius=300),
    hk.activation("split_elu", alpha=1e10),
]
PAIRS = [
    (algebra, f)
    for algebra in LIFTED
    for f in [*hk.activations(algebra), *EXTREME, *STEEP]
    if f not in STEEP or "cardioid" in hk.activations(algebra)
]
# Every product lands in one component, which therefore rounds far more often than the average.
LOPSIDED = hk.Algebra(np.ones((8, 8, 1)) * np.eye(8)[0])


class Kernel:
    """The only use of internals: a network's bounds, and its values along the same path."""

    def __init__(self, net, skip_product=False, readout=False):
        program = net.classifier()[0] if readout else net.program()
        graph = program.graph
        graph = Graph(graph.algebra, graph.dtype, graph.given, [*map(provable, graph.nodes)])
        if skip_product:
            first, *rest = graph.nodes
            for k, node in enumerate(rest):
                sources = tuple(x._replace(number=x.number - 1) for x in node.sources)
                rest[k] = node._replace(sources=sources, result=node.result._replace(number=k + 1))
            graph = Graph(graph.algebra, graph.dtype, first.result._replace(number=0), rest)
        self.program, self.readout = program._replace(graph=graph), readout
        self.dtype, self.dim, self.units = net.dtype, net.algebra.dim, math.prod(graph.output.shape)

    def enclose(self, given, by_component=False):
        """Blocks are (count, planes, units): the centre, each direction, and the radii."""
        directions = (given.shape[1] - (self.dim if by_component else 1)) // self.dim - 1
        bound = np.empty((*given.shape[:2], self.units), self.dtype)
        proved = np.full((len(given), 1, 1), -1, self.dtype)
        rule = self.program.rule.compiled(self.dtype) if self.readout else None
        arrays = given.swapaxes(1, 2), bound.swapaxes(1, 2), proved
        kernels = _kernels.modules[self.dtype]
        kernels.enclose(self.program.graph.model(), rule, *arrays, directions, by_component)
        return bound, proved.ravel()

    def run(self, points):
        """Outputs as (count, dim, units), or labels."""
        samples = points.swapaxes(1, 2).reshape(-1, *self.program.graph.given.shape, self.dim)
        out = self.program.run("LABELS" if self.readout else "OUTPUTS", samples)
        return out.ravel() if self.readout else out.swapaxes(1, 2)


def unlisted(lift, function):
    """A pairing of kernels that no catalogue entry makes, as a new entry might."""
    return hk.Activation("new", {}, {"all": lift}, Definition(function, 1, 1))


def random_blocks(rng, dim, units, dtype):
    """From single pixels to blocks as wide as their distance from 0, out to the hundreds."""
    given = rng.standard_normal((BLOCKS, 3 * dim + 1, units))
    size = 10 ** rng.uniform(-2, 3, (BLOCKS, 1, 1))
    size[::2] = 10 ** rng.uniform(-1, 1, (BLOCKS // 2, 1, 1))
    size[1::10] = 10 ** rng.uniform(-30, 17, (BLOCKS // 10, 1, 1))
    given *= size
    given[::3, 1:dim] *= 1e-3
    given[::7, 1:dim] = 0
    given[::11, 0] = 0
    least = np.where(rng.random((BLOCKS, 1, 1)) < 0.5, np.log10(np.finfo(dtype).eps), -2)
    given[:, dim:] *= 10 ** rng.uniform(least, 0)
    given[:, -1] = abs(given[:, -1]) * rng.choice([0, 0.1, 1], (BLOCKS, 1))
    return given.astype(dtype)


def on_tangent(blocks, s, t):
    centre, across, down = np.split(blocks[:, :-1].astype(np.longdouble), 3, axis=1)
    return centre + s * across + t * down


def lengths(vectors):
    return np.hypot.reduce(vectors, axis=1, initial=0)


def sample(rng, given):
    """Points, mostly on the rim, and the blocks again with radii that hold them as rounded."""
    s, t = np.clip(rng.normal(0, 2, (2, len(given), 1, 1)), -1, 1)
    tangent = on_tangent(given, s, t)
    stray = rng.standard_normal(tangent.shape)
    points = (tangent + stray * given[:, -1:] / lengths(stray)[:, None]).astype(given.dtype)
    given = given.copy()
    given[:, -1] = np.nextafter(lengths(points - tangent).astype(given.dtype), np.inf)
    return s, t, points, given


def share_bounded(rng, kernel, given):
    """Asserts that samples lie inside their bounds, and returns the share that has a bound."""
    s, t, points, given = sample(rng, np.repeat(given, SAMPLES, axis=0))
    bound, _ = kernel.enclose(given)
    known = (abs(bound) < np.finfo(bound.dtype).max ** 0.45).all(axis=1)
    with np.errstate(all="ignore"):
        outside = known & ~(lengths(kernel.run(points) - on_tangent(bound, s, t)) <= bound[:, -1])
    assert not outside.any(), given[outside.any(axis=1)][0].T
    return known.mean()


def alone(algebra, dtype, f, units=2, normalize=False):
    weight = numbers(np.random.default_rng(0), algebra, (units, 1), dtype)
    return Kernel(hk.Network([hk.Dense(weight, 0, f, normalize=normalize)]), skip_product=True)


@pytest.mark.parametrize("algebra, f", PAIRS, ids=lambda v: getattr(v, "name", v))
def test_each_activation(simd, dtype, rng, algebra, f):
    given = random_blocks(rng, hk.algebra(algebra).dim, 1, dtype)
    assert share_bounded(rng, alone(algebra, dtype, f, 1), given) > (0.1 if f in STEEP else 0.3)


# Each step of a formula by itself, so that no other's slack can hide a fault in its bound.
STEPS = {
    "length": abs,
    "square": lambda z: abs(z) ** 2,
    "quotient": lambda z: z / z.real,
    "reciprocal": lambda z: 3 / z.real,
    "mixing": lambda z: z * 1e3 - 7,
    "greater": lambda z: np.maximum(z.real, 0.5),
    "lesser": lambda z: np.minimum(z.real, (z * z).real),
    "exp": np.exp,
    "log": lambda z: np.log(z.real),
    "sqrt": lambda z: np.sqrt(z.real),
}


@pytest.mark.parametrize("name", STEPS | ANYWHERE | COMPLEX)
def test_formulas(simd, dtype, rng, name):
    for algebra in ["complex"] if name in COMPLEX and name not in STEPS else LIFTED:
        kernel = alone(algebra, dtype, (COMPLEX | ANYWHERE | STEPS)[name], 1)
        assert share_bounded(rng, kernel, random_blocks(rng, kernel.dim, 1, dtype)) > 0.2
        assert share_bounded_in_any_directions(rng, kernel, 1, 3, by_component=True) > 0.3


@pytest.mark.parametrize("algebra", ["real", "complex", "quaternion", "octonion"])
def test_random_pieces_and_gates(simd, dtype, rng, algebra):
    given = random_blocks(rng, hk.algebra(algebra).dim, 1, dtype)
    kernels = [alone(algebra, dtype, random_partition(rng), 1) for _ in range(20)]
    assert np.mean([share_bounded(rng, kernel, given) for kernel in kernels]) > 0.3


@pytest.mark.parametrize("name, rate", [("sigmoid", 1), ("tanh", 2)])
def test_a_block_that_rises_out_of_underflow(simd, dtype, rng, name, rate):
    edge = np.log(np.finfo(dtype).max)
    given = np.zeros((BLOCKS, 7, 1), dtype)
    given[:, 0, 0] = -(edge + rng.uniform(10, 50, BLOCKS)) / rate
    given[:, 2, 0] = (edge - rng.uniform(0, 10, BLOCKS)) / rate
    assert share_bounded(rng, alone("complex", dtype, name, 1), given) > 0.3


@pytest.mark.parametrize("algebra", [*ALGEBRAS, hk.Algebra.clifford(2, 1), LOPSIDED], ids=str)
@pytest.mark.parametrize("inputs, size", [(1, 1), (3, 1e-25), (3, 1e6), (24, 1)])
def test_products(simd, dtype, rng, algebra, inputs, size):
    weight, bias = (numbers(rng, algebra, shape, dtype, size) for shape in [(3, inputs), (3,)])
    given = random_blocks(rng, hk.algebra(algebra).dim, inputs, dtype)[:60]
    assert share_bounded(rng, Kernel(hk.Network([hk.Dense(weight, bias)])), given) > 0.8


@pytest.mark.parametrize("algebra", ["real", "complex", "octonion"])
@pytest.mark.parametrize("units", [1, 2, 20])
def test_normalisation(simd, dtype, rng, algebra, units):
    given = random_blocks(rng, hk.algebra(algebra).dim, units, dtype)
    assert share_bounded(rng, alone(algebra, dtype, None, units, normalize=True), given) > 0.7


@pytest.mark.parametrize("algebra", LIFTED)
def test_layers_in_a_row(simd, dtype, rng, algebra):
    given, shares = random_blocks(rng, hk.algebra(algebra).dim, 2, dtype)[:100], []
    for _ in range(12):
        activations = [random_activation(rng, algebra) for _ in range(2)]
        net = hk.Network([random_layer(rng, algebra, dtype, 2, 2, f) for f in activations])
        shares.append(share_bounded(rng, Kernel(net), given))
    assert np.mean(shares) > 0.3


def share_bounded_in_any_directions(rng, kernel, units, directions, by_component):
    """Small blocks about ordinary inputs, sampled at their corners."""
    dim, count = kernel.dim, 200
    tiles = rng.standard_normal((count, 1 + directions, dim, units))
    tiles[:, 1:] *= 10 ** rng.uniform(-7, -1.5, (count, 1, 1, 1))
    tiles = tiles.astype(kernel.dtype).astype(np.longdouble)
    corner = np.insert(rng.choice([-1, 1], (count, directions)), 0, 1, axis=1)[..., None, None]
    tangent = (tiles * corner).sum(axis=1)
    stray = rng.standard_normal(tangent.shape) * 10 ** rng.uniform(-9, -2, (count, 1, 1))
    points = (tangent + stray).astype(kernel.dtype)

    def distances(gaps):
        return abs(gaps) if by_component else lengths(gaps)[:, None]

    radii = np.nextafter(distances(points - tangent).astype(kernel.dtype), np.inf)
    given = np.concatenate([tiles.reshape(count, -1, units), radii], axis=1).astype(kernel.dtype)
    bound, proved = kernel.enclose(given, by_component)
    if kernel.readout:
        assert np.array_equal(kernel.run(points)[proved >= 0], proved[proved >= 0])
        return np.mean(proved >= 0)
    tiles, radii = np.split(bound.astype(np.longdouble), [(1 + directions) * dim], axis=1)
    tangent = (tiles.reshape(count, 1 + directions, dim, -1) * corner).sum(axis=1)
    assert not (distances(kernel.run(points) - tangent) > radii).any()
    return np.mean(radii < 0.1)


@pytest.mark.parametrize("design", DESIGNS)
@pytest.mark.parametrize("algebra", ["real", "complex", "hyperbolic", "dual", "quaternion"])
def test_each_layer_in_any_number_of_directions(simd, dtype, rng, design, algebra):
    net = build(design, algebra, dtype)
    units = math.prod(net.inputs)
    for net.readout, directions in [("real", 0), ("modulus", 1), ("real", 2), ("modulus", 5)]:
        for kernel in (Kernel(net), Kernel(net, readout=True)):
            for by_component in (False, True):
                share = share_bounded_in_any_directions(
                    rng, kernel, units, directions, by_component
                )
                assert share > 0.1


@pytest.mark.parametrize("algebra", ["real", "complex", "hyperbolic", "quaternion"])
@pytest.mark.parametrize("pool", [hk.AvgPool, hk.MaxPool])
def test_filled_windows_and_lopsided_statistics(simd, dtype, rng, algebra, pool):
    weight, fill = numbers(rng, algebra, (4, 1, 2, 3), dtype), numbers(rng, algebra, (2,), scale=50)
    conv, norm = hk.Conv(weight, groups=2, fill=fill), hk.BatchNorm()
    for layers in ([conv], [norm], [pool(2, 1)], [norm, conv, pool(2)]):
        net = hk.Network([*layers, hk.Flatten()], algebra=algebra, inputs=(2, 3, 4), dtype=dtype)
        if norm in layers:
            root = rng.standard_normal(norm.weight.shape)
            norm.running_covariance = root @ root.swapaxes(1, 2)
            norm.weight, norm.running_mean = rng.standard_normal(root.shape), fill
        for by_component in (False, True):
            assert share_bounded_in_any_directions(rng, Kernel(net), 24, 2, by_component) > 0.1


@pytest.mark.parametrize("algebra", [*ALGEBRAS, LOPSIDED], ids=str)
@pytest.mark.parametrize("join", [hk.Sum, hk.Product, hk.Concat])
def test_joins(simd, dtype, rng, algebra, join):
    swap = hk.Dense(numbers(rng, algebra, (2, 2), dtype))
    given = random_blocks(rng, hk.algebra(algebra).dim, 2, dtype)[:100]
    for branches in ([[], []], [[swap], []]):
        net = hk.Network([join(*branches)], algebra=algebra, inputs=2, dtype=dtype)
        assert share_bounded(rng, Kernel(net), given) > 0.7


def near_ties(rng, kernel, given):
    """The blocks, each moved to about its own width from a boundary."""
    dim = given.shape[1] // 3
    near, far = given[:, :dim], rng.permutation(given[:, :dim])
    own = kernel.run(near)
    for _ in range(70):
        middle = near / 2 + far / 2
        same = (kernel.run(middle) == own)[:, None, None]
        near, far = np.where(same, middle, near), np.where(same, far, middle)
    aside = rng.standard_normal(near.shape) * lengths(given[:, dim:])[:, None] * 3
    return np.concatenate([near + aside, given[:, dim:]], axis=1, dtype=given.dtype)


@pytest.mark.parametrize("design", [*DESIGNS, "relu", "split_tanh", "cos_selu", "exp_lrelu"])
@pytest.mark.parametrize("readout", ["real", "modulus"])
def test_weighed_errors_beside_a_boundary(simd, dtype, rng, design, readout):
    """About as far from a tie as their errors, where too small a sum proves a wrong class."""
    if design in DESIGNS:
        net = build(design, "complex", dtype)
    else:
        algebra = "hyperbolic" if design == "relu" else "complex"
        net = hk.Network.mlp(algebra, [1, 6, 5, 6, 4], design, dtype=dtype, seed=1)
    net.readout, units = readout, math.prod(net.inputs)
    kernel, given = Kernel(net, readout=True), rng.standard_normal((100, 7, units))
    given[:, 2:] *= 10 ** rng.uniform(np.log10(np.finfo(dtype).eps), -1, (100, 1, 1))
    given[::2, 2:-1] = 0
    given[:, -1] = abs(given[:, -1])
    given = near_ties(rng, kernel, given.astype(dtype))
    _, _, points, given = sample(rng, np.repeat(given, SAMPLES, axis=0))
    proved = kernel.enclose(given)[1]
    assert np.array_equal(kernel.run(points)[proved >= 0], proved[proved >= 0])
    assert (proved >= 0).any()


@pytest.mark.parametrize("algebra", ["real", "complex", "quaternion"])
def test_readouts(simd, dtype, rng, algebra):
    for _ in range(20):
        readout, units = random_readout(rng, algebra)
        net = hk.Network([hk.Dense(numbers(rng, algebra, (units, 1), dtype))], readout)
        kernel = Kernel(net, skip_product=True, readout=True)
        given = near_ties(rng, kernel, random_blocks(rng, net.algebra.dim, units, dtype))
        _, _, points, given = sample(rng, np.repeat(given, SAMPLES, axis=0))
        proved = kernel.enclose(given)[1]
        assert np.array_equal(kernel.run(points)[proved >= 0], proved[proved >= 0])
        assert 0.02 < np.mean(proved >= 0) < 1


@pytest.mark.parametrize(
    "lift, function",
    [
        ("SPLIT", "PARTITIONED"),  # no case in curve_bend
        ("HYPERBOLIC", "PARTITIONED"),
        ("SPLIT", "GEORGIOU"),
        ("DUAL", "GELU"),
        ("DUAL", "SOFTPLUS"),
        ("COMPLEX", "GELU"),
        ("SLICE", "RELU"),
        ("RADIAL", "SIGMOID"),
    ],
)
def test_what_has_no_bound_proves_nothing(simd, dtype, rng, lift, function):
    net = hk.Network([hk.Dense(np.ones((1, 1), dtype) + 0j, 0, unlisted(lift, function))])
    assert hk.sweep(net, (1, 2, 1, 2), 512).proved == 0
    net.layers[0].activation = unlisted("SPLIT", "GELU")
    assert hk.sweep(net, (1, 2, 1, 2), 512).proved == 1
