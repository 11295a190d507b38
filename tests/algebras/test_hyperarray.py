import copy
import pickle

import mpmath
import numpy as np
import pandas as pd
import pytest
import support
from support import ALGEBRAS, assert_close, numbers

import hyperkernels as hk

UNITAL = [*ALGEBRAS[2:], hk.Algebra.clifford(2, 1)]


def test_array_is_a_view_and_complex_is_numpy(rng):
    parts = rng.standard_normal((3, 2))
    for algebra in ("complex", "hyperbolic"):
        assert np.shares_memory(hk.parts(hk.array(parts, algebra)), parts)
    assert np.array_equal(hk.array(parts, "complex"), parts[:, 0] + 1j * parts[:, 1])
    assert np.array_equal(hk.array(np.asfortranarray(parts), "complex"), parts @ [1, 1j])
    with pytest.raises(ValueError, match=r"must be 4, got shape \(4, 5, 8\)"):
        hk.array(np.zeros((4, 5, 8)), "quaternion")
    with pytest.raises(ValueError, match="did you mean 'quaternion'"):
        hk.array(parts, "quaterion")
    with pytest.raises(hk.MixedAlgebrasError, match="must be real"):
        hk.array(parts + 0j, "hyperbolic")


def held_forms(clean):
    read_only = clean.copy()
    read_only.flags.writeable = False
    unaligned = np.zeros(clean.nbytes + 1, np.uint8)[1:].view(clean.dtype).reshape(clean.shape)
    unaligned[...] = clean
    return [
        clean.tolist(),
        clean.astype(int),
        clean.astype(np.float16),
        clean.astype(">f8"),
        np.asfortranarray(clean),
        np.repeat(clean, 2, axis=1)[:, ::2],
        clean[::-1].copy()[::-1],
        read_only,
        unaligned,
        pd.DataFrame(clean),
        pd.DataFrame(clean).astype("Int64"),
        np.ma.array(clean),
        clean.astype(np.longdouble),
        clean.astype(object),
    ]


def test_inputs_as_people_hold_them(rng):
    clean = rng.integers(-3, 4, (21, 11)).astype(float)
    net, f = hk.Network.mlp("complex", [11, 5, 3], seed=0), hk.activation("cardioid")
    for held in held_forms(clean):
        assert np.array_equal(f(held), f(clean))
        assert np.array_equal(hk.matmul(held, clean.T * 1j), clean @ clean.T * 1j)
        assert np.array_equal(net(held), net(clean))


@pytest.mark.parametrize(
    "bad, error, message",
    [
        (np.ma.array([1.0, 2], mask=[0, 1]), ValueError, "masked"),
        ([np.ma.array([1.0, 2], mask=[0, 1])], ValueError, "masked"),
        (["1", "2"], TypeError, "must hold numbers"),
        ([1, None], TypeError, "None"),
        (pd.Series([1, pd.NA], dtype=object), TypeError, "NA"),
        ([hk.hyperbolic(1, 2), 1j], hk.MixedAlgebrasError, "hyperbolic.*complex"),
    ],
)
def test_what_the_gate_refuses(bad, error, message):
    with pytest.raises(error, match=message):
        hk.activation("split_tanh")(bad)


def test_precision_follows_numpy(rng):
    single = numbers(rng, "dual", (3,), np.float32)
    assert (single * 2.5).dtype == (1 / single).dtype == (single + np.int8(1)).dtype == np.float32
    assert (single * np.float64(2)).dtype == (single + np.arange(3)).dtype == np.float64


@pytest.mark.parametrize("algebra", UNITAL, ids=str)
def test_arithmetic(rng, algebra):
    a, b, r = numbers(rng, algebra, (5, 3)), numbers(rng, algebra, (3,)), rng.standard_normal(3)
    one = np.eye(hk.algebra(algebra).dim)[0]
    assert_close(r - a, r[:, None] * one - a.parts)
    assert_close(r * a + a * r, 2 * r[:, None] * a.parts)
    assert_close(a / r, a.parts / r[:, None])
    assert_close((a / b) * b, a.parts, factor=1e4)
    assert_close(2 / b * b, np.tile(2 * one, (3, 1)), factor=1e4)
    assert_close(a**3, support.multiply(algebra, a * a, a))
    assert_close((a + 9) ** -2 * (a + 9) ** 2, (a**0).parts)
    assert_close(abs(a), np.linalg.norm(a.parts, axis=-1))
    assert_close(a + a.conj(), 2 * a.parts * one)
    series, term = a * 0, a**0
    for n in range(1, 60):
        series, term = series + term, term * a / n
    assert_close(np.exp(a), series.parts, factor=1e3)


@pytest.mark.parametrize("algebra", ["hyperbolic", "dual", "quaternion", "split_quaternion"])
def test_quotients_and_norms_of_every_size(simd, dtype, rng, algebra):
    a, b = (numbers(rng, algebra, (301,), dtype) for _ in "ab")
    matrices = np.einsum("nj,ijk->nki", support.wide(b), support.table(algebra))
    wanted = np.linalg.solve(matrices, support.wide(a)[..., None])[..., 0]
    allowed = 16 * np.finfo(dtype).eps * np.linalg.cond(matrices) * np.linalg.norm(wanted, axis=1)
    reach = np.finfo(dtype).maxexp - 20
    scales = np.ldexp(dtype(1), rng.integers(-reach, reach, 301))
    found = (a * scales) / (b * scales)
    assert found.dtype == dtype
    assert (np.linalg.norm(found.parts - wanted, axis=1) <= allowed).all()
    assert_close(abs(b * scales) / scales, np.linalg.norm(support.wide(b), axis=1), dtype, 4)


@pytest.mark.parametrize("algebra", ["hyperbolic", "dual", "quaternion", "split_quaternion"])
def test_exp_is_the_matrix_exponential(simd, dtype, rng, algebra):
    z = numbers(rng, algebra, (40,), dtype) * np.logspace(-20, 1, 40, dtype=dtype)
    matrices = np.einsum("ni,ijk->nkj", support.wide(z), support.table(algebra))
    for found, matrix in zip(np.exp(z).parts, matrices, strict=True):
        wanted = np.array(mpmath.expm(mpmath.matrix(matrix))[:, 0].tolist(), float)[:, 0]
        assert_close(found, wanted, dtype, 8 * (1 + np.linalg.norm(matrix)))


def test_extreme_sizes_survive():
    q = hk.array(np.float32([[3e30, 4e30, 0, 0], [3e-30, 0, 4e-30, 0]]), "quaternion")
    np.testing.assert_allclose(q.norm(), [5e30, 5e-30], rtol=1e-6)
    assert abs(hk.hyperbolic(1, -np.inf)) == np.inf
    np.testing.assert_allclose((q / q).parts, [[1, 0, 0, 0]] * 2, atol=1e-6)
    np.testing.assert_allclose(hk.hyperbolic(-1000, 1000).exp().parts, [0.5, 0.5])


@pytest.mark.parametrize(
    "algebra, parts",
    [
        ("hyperbolic", [0.3, 0.3]),
        ("dual", [0, 1]),
        ("klein", [0.1, 0, 0.1, 0]),
        ("quaternion", [0] * 4),
    ],
)
def test_dividing_by_a_zero_divisor_is_dividing_by_zero(algebra, parts):
    z = hk.array(parts, algebra)
    assert hk.is_zero_divisor(z) == any(parts)
    with pytest.warns(RuntimeWarning):
        assert np.isinf(1 / z)
    with np.errstate(divide="raise", invalid="ignore"), pytest.raises(FloatingPointError):
        z.inverse()


def test_missing_operations_say_so(rng):
    z = numbers(rng, hk.Algebra(rng.standard_normal((2, 2, 2)), "odd"), (2,))
    for operation in (lambda: z + 1, z.inverse, z.exp, z.conj):
        with pytest.raises(TypeError, match="the odd algebra has no"):
            operation()
    q = numbers(rng, "quaternion", (2,))
    with pytest.raises(ValueError, match="whole number"):
        q**0.5
    for operation in (np.asarray, np.sin, np.sort, lambda z: z < z):
        with pytest.raises(TypeError, match="hk.parts"):
            operation(q)


@pytest.mark.parametrize(
    "operation",
    [
        lambda z: z[1],
        lambda z: z[..., 0],
        lambda z: z[None, :, ::-2],
        lambda z: z[[0, 1], :, [1, 2]],
        lambda z: z[z.real > 0],
        lambda z: z[1, 2, 3],
        lambda z: z.T,
        lambda z: z.transpose(1, 0, -1),
        lambda z: z.reshape(-1, 6),
        lambda z: z.reshape((4, 6), order="F"),
        lambda z: z.mT.ravel(),
        np.sum,
        lambda z: np.mean(z, axis=-1),
        lambda z: z.sum((0, 2), keepdims=True),
        lambda z: np.stack([z, -z], -1),
        lambda z: np.concatenate([z, z], axis=-1),
        lambda z: np.roll(z, 1, -1),
        lambda z: np.where(z.real > 0, z, 1),
        lambda z: z[:, :1].squeeze(),
        lambda z: np.expand_dims(z, -1),
        copy.deepcopy,
        lambda z: pickle.loads(pickle.dumps(z)),
    ],
)
def test_it_moves_numbers_as_numpy_moves_complex_ones(rng, operation):
    parts = rng.standard_normal((2, 3, 4, 2))
    found, wanted = operation(hk.array(parts, "dual")), operation(hk.array(parts, "complex"))
    assert found.shape == wanted.shape
    np.testing.assert_allclose(found.parts, hk.parts(wanted))


def test_assignment_and_repr():
    z = hk.hyperbolic([1, 2, 3], [4, 5, 6])
    z[0], z[1] = z[1], z[0]
    z[2] = 7
    z += 1
    assert z.parts.tolist() == [[3, 5], [2, 4], [8, 0]]
    with pytest.raises(hk.MixedAlgebrasError):
        z[0] = 1j
    with pytest.raises(IndexError, match="1-dimensional"):
        z[0, 1]
    assert "hyperbolic" in repr(z) and "[8., 0.]" in repr(z)
