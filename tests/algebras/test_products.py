import itertools

import numpy as np
import pytest
import support
from support import ALGEBRAS, assert_close, numbers

import hyperkernels as hk

DENSE_TABLE = hk.Algebra(np.random.default_rng(1).standard_normal((3, 3, 3)))
OTHERS = [hk.Algebra.clifford(3, 0, 1), hk.Algebra.clifford(4, 1), DENSE_TABLE]
SHAPES = [
    (1, 1, 1),
    (16, 16, 16),
    (7, 33, 5),
    (1, 300, 70),
    (2, 9, 131),
    (70, 300, 1),
    (301, 5, 9),
    (130, 64, 3),
    (65, 270, 67),
    (40, 3, 300),
    (1, 2100, 1),
    (9, 700, 8),
]


@pytest.mark.parametrize("algebra", ALGEBRAS)
def test_tables_and_schemes_are_exactly_the_oracles(algebra):
    ours = hk.algebra(algebra)
    assert np.array_equal(ours.table, support.table(algebra))
    assert np.array_equal(ours.scheme.table(), ours.table)
    assert np.array_equal(ours.direct.table(), ours.table)


def test_schemes_use_few_products():
    counts = [hk.algebra(name).scheme.products for name in ALGEBRAS]
    assert counts == [1, 3, 2, 3, 8, 7, 6, 6, 4, 30]


def test_clifford_algebras():
    for signature, name in [((0, 1), "complex"), ((0, 0, 1), "dual"), ((0, 2), "quaternion")]:
        assert np.array_equal(hk.Algebra.clifford(*signature).table, support.table(name))
    t = hk.Algebra.clifford(2, 1, 1).table
    assert np.array_equal(np.einsum("abx,xcy->abcy", t, t), np.einsum("bcx,axy->abcy", t, t))
    assert [t[g, g, 0] for g in (1, 2, 4, 8)] == [1, 1, -1, 0]
    with pytest.raises(ValueError, match="limit is 32"):
        hk.Algebra.clifford(3, 3)
    with pytest.raises(ValueError, match="at most 32"):
        hk.Algebra(np.ones((33, 33, 33)))


@pytest.mark.parametrize("algebra", ALGEBRAS + OTHERS, ids=str)
def test_multiply_add(simd, dtype, rng, algebra):
    for shapes in [((), (), ()), ((301,),) * 3, ((5, 1, 7), (9, 7), (1,)), ((0, 3), (3,), ())]:
        a, b, c = (numbers(rng, algebra, shape, dtype) for shape in shapes)
        found = hk.multiply_add(a, b, c)
        assert hk.parts(found).dtype == dtype
        assert_close(found, support.multiply(algebra, a, b) + hk.parts(c), dtype, 4)


@pytest.mark.parametrize("algebra", ALGEBRAS + OTHERS, ids=str)
def test_matmul_on_every_route_and_layout(simd, dtype, rng, algebra):
    for m, k, n in SHAPES[: 5 if hk.algebra(algebra).dim > 8 else None]:
        a, b = numbers(rng, algebra, (m, k), dtype), numbers(rng, algebra, (k, n), dtype)
        wanted = support.matmul(algebra, a, b)
        for left, right in itertools.product((a, a.T.copy().T), (b, b.T.copy().T)):
            assert_close(hk.matmul(left, right), wanted, dtype)
        reversed_a, reversed_b = a[:, ::-1].copy()[:, ::-1], b[::-1].copy()[::-1]
        assert_close(hk.matmul(reversed_a, reversed_b), wanted, dtype)


@pytest.mark.parametrize("m, k, n", [(531, 590, 275), (3, 32769, 1), (2, 4099, 3), (700, 7, 600)])
@pytest.mark.parametrize("algebra", ["real", "complex", "quaternion"])
def test_matmul_of_several_blocks(simd, dtype, rng, algebra, m, k, n):
    a, b = numbers(rng, algebra, (m, k), dtype), numbers(rng, algebra, (k, n), dtype)
    assert_close(hk.matmul(a, b), support.matmul(algebra, a, b), dtype, max(32, k**0.5))


def test_random_broadcasts_and_strides(simd, rng):
    def operand(shape):
        shape = [side if rng.random() < 0.7 else 1 for side in shape]
        order = rng.permutation(len(shape))
        stored = numbers(rng, "complex", [2 * shape[axis] for axis in order])
        kept = [slice(n) if rng.random() < 0.7 else slice(None, None, -2) for n in shape]
        view = stored.transpose(np.argsort(order))[tuple(kept)]
        return view.copy() if rng.random() < 0.5 else view

    for _ in range(150):
        shape = rng.choice([1, 2, 3, 16, 37], rng.integers(1, 4))
        a, b, c = (operand(shape) for _ in "abc")
        np.testing.assert_allclose(hk.multiply_add(a, b, c), a * b + c, atol=1e-13)


@pytest.mark.parametrize(
    "first, second",
    [
        ((5,), (5,)),
        ((5,), (3, 5, 2)),
        ((4, 3, 5), (5,)),
        ((2, 1, 3, 5), (4, 5, 2)),
        ((700, 4, 4), (700, 4, 4)),
        ((3, 37, 2, 3), (3, 1, 3, 2)),
        ((50, 3, 3), (3, 3)),
        ((0, 5), (5, 2)),
        ((3, 0), (0, 2)),
        ((0, 2, 2), (2, 2)),
        ((6, 40, 30), (6, 30, 50)),
    ],
)
def test_stacks_vectors_and_empty_axes(simd, rng, first, second):
    for algebra in ("complex", "split_quaternion"):
        a, b = numbers(rng, algebra, first), numbers(rng, algebra, second)
        assert_close(hk.matmul(a, b), support.matmul(algebra, a, b))


def test_real_and_other_precision_operands(simd, rng):
    for m, k, n in SHAPES:
        q, real = numbers(rng, "quaternion", (m, k), np.float32), rng.standard_normal((k, n))
        wanted = np.einsum("mki,kn->mni", support.wide(q), real)
        assert_close(q @ real, wanted)
        assert_close(real.T @ q.T, wanted.swapaxes(0, 1))


def test_order_of_factors():
    _, i, j, k = hk.array(np.eye(4).reshape(4, 1, 1, 4), "quaternion")
    assert (i @ j == k).all() and (j @ i == -k).all() and (i * j == k).all()
    assert (hk.linear(j, i) == k).all() and (hk.Dense(i)(j) == k).all()


def test_zero_divisors_and_mixed_algebras():
    assert hk.hyperbolic(1, 1) * hk.hyperbolic(1, -1) == 0
    with pytest.raises(hk.MixedAlgebrasError, match="hyperbolic.*complex"):
        hk.hyperbolic(1, 1) * np.array([1j])


@pytest.mark.parametrize("algebra", ALGEBRAS[1:])
def test_small_components_keep_their_digits(simd, rng, algebra):
    a, b = (hk.parts(numbers(rng, algebra, (256, 256), np.float32)) for _ in range(2))
    a[100, :, 1:] *= 1e-4
    b[..., 1:] *= 1e-4
    a, b = hk.array(a, algebra), hk.array(b, algebra)
    found, wanted = hk.parts(hk.matmul(a, b))[100], support.matmul(algebra, a[100:101], b)[0]
    assert (np.linalg.norm(found - wanted, axis=0) < 1e-6 * np.linalg.norm(wanted, axis=0)).all()


@pytest.mark.parametrize("algebra", ["complex", "hyperbolic", "dual", "quaternion"])
@pytest.mark.parametrize("m, k, n", SHAPES[1:9])
def test_infinities_spread_no_further_than_in_the_direct_product(simd, rng, algebra, m, k, n):
    a, b = numbers(rng, algebra, (m, k)), numbers(rng, algebra, (k, n))
    hk.parts(a)[0, 1, 1] = np.inf
    t = support.table(algebra)
    wanted = np.zeros((m, n, len(t)))
    for i, j, part in zip(*np.nonzero(t), strict=True):
        wanted[..., part] += t[i, j, part] * np.einsum(
            "mk,kn", hk.parts(a)[..., i], hk.parts(b)[..., j]
        )
    np.testing.assert_allclose(hk.parts(hk.matmul(a, b)), wanted, atol=1e-10)


def test_sums_that_overflow_only_in_a_fast_scheme():
    a = hk.hyperbolic(np.full((80, 80), 3e38, np.float32), 3e38)
    b = hk.hyperbolic(np.full((80, 80), 1e-3, np.float32), 1e-3)
    np.testing.assert_allclose((a @ b).parts, 4.8e37, rtol=1e-5)


def test_out_may_alias_overlap_or_be_strided(rng):
    a, b = numbers(rng, "quaternion", (40, 40)), numbers(rng, "quaternion", (40, 40))
    for operation in (hk.matmul, hk.multiply):
        wanted = operation(a, b).parts
        for view in (lambda z: z, lambda z: z.T, lambda z: z[::-1]):
            held = a.copy()
            out = view(held)
            assert operation(held, b, out=out) is out
            assert_close(out, wanted)
    wanted = a * b
    a *= b
    assert (a == wanted).all()


def test_a_refused_out_is_untouched(rng):
    a, out = numbers(rng, "complex", (3, 3)), np.ones((3, 3))
    with pytest.raises(hk.MixedAlgebrasError, match="out must be complex, got real"):
        hk.matmul(a, a, out=out)
    with pytest.raises(ValueError, match=r"shape \(3, 2\), got \(3, 3\)"):
        hk.matmul(out, out[:, :2], out=out)
    with pytest.raises(ValueError, match=r"got \(3, 3\) and \(2, 3\)"):
        hk.matmul(out, out[:2], out=out)
    assert (out == 1).all()


def test_offsets_past_two_to_the_31(tmp_path):
    stack = np.memmap(tmp_path / "sparse", np.float32, "w+", shape=(2**29 + 2**20, 2, 2))[:: 2**20]
    stack[-1] = [[1, 2], [3, 4]]
    assert hk.matmul(stack, stack)[-1].tolist() == [[7, 10], [15, 22]]
    assert hk.multiply(stack, stack)[-1].tolist() == [[1, 4], [9, 16]]


@pytest.mark.parametrize("algebra", ["real", "complex", "hyperbolic", "dual", "quaternion"])
def test_linear_fuses_bias_and_activation(simd, dtype, rng, algebra):
    f = hk.activation("amplitude_tanh")
    for m, k, n in SHAPES:
        x, w = numbers(rng, algebra, (m, k), dtype), numbers(rng, algebra, (n, k), dtype, k**-0.5)
        bias = numbers(rng, algebra, (n,), dtype)
        net_input = support.matmul(algebra, w, x.T).swapaxes(0, 1) + hk.parts(bias)
        wanted = hk.parts(f(hk.array(net_input, algebra)))
        for weight in (w, w.T.copy().T):
            assert_close(hk.linear(x, weight, bias, f), wanted, dtype, 64)
    assert hk.linear(x[0], w).shape == (n,) and hk.linear(x[None, :0], w).shape == (1, 0, n)


@pytest.mark.parametrize("algebra", ["hyperbolic", "quaternion"])
def test_a_deep_product_that_is_lopsided_in_part(simd, dtype, rng, algebra):
    """Some blocks of depth take the table, and the others a fast scheme."""
    a, b = (hk.parts(numbers(rng, algebra, shape, dtype)) for shape in [(70, 1500), (1500, 90)])
    for stretch in (slice(0, 600), slice(900, None)):
        left, right = a.copy(), b.copy()
        left[:, stretch, 1:] *= 1e-4
        right[stretch, :, 1:] *= 1e-4
        left, right = hk.array(left, algebra), hk.array(right, algebra)
        assert_close(left @ right, support.matmul(algebra, left, right), dtype, 40)


@pytest.mark.parametrize("algebra", ALGEBRAS)
def test_a_long_dot_product(simd, dtype, rng, algebra):
    a, b = numbers(rng, algebra, (2, 150_001), dtype)
    wanted = support.matmul(algebra, a[None], b[:, None])[0, 0]
    # A running sum of n such terms is about √n, and its n roundings add up to √n of one.
    np.testing.assert_allclose(hk.parts(a @ b), wanted, atol=len(a) * np.finfo(dtype).eps)


@pytest.mark.parametrize("algebra", ["complex", "quaternion", "octonion"])
def test_one_real_factor_scales_each_component(simd, dtype, rng, algebra):
    z = numbers(rng, algebra, (7, 1031), dtype)
    for view in (z, z[:, :-3], z[:, ::2], z.T):
        wanted = hk.parts(view) * dtype(2.3)
        for found in (hk.multiply(view, 2.3), hk.multiply(2.3, view), 2.3 * view):
            assert np.array_equal(hk.parts(found), wanted)
    by_row = rng.standard_normal((7, 1)).astype(dtype)
    assert np.array_equal(hk.parts(hk.multiply(z, by_row)), hk.parts(z) * by_row[..., None])
    wanted = hk.parts(z) * dtype(2.3)
    assert np.array_equal(hk.parts(hk.multiply(z, 2.3, out=z)), wanted)
