import pickle

import accuracy
import numpy as np
import pytest
from support import assert_close, numbers

import hyperkernels as hk

F = hk.activation


def single(name, z, **parameters):
    return F(name, **parameters)(np.complex64(z))


def test_cases_that_trip_other_libraries(simd):
    z = hk.hyperbolic(np.float32([0, 0, -20]), np.float32([15, 100, 20]))
    np.testing.assert_allclose(F("sigmoid")(z).parts, [[0.5, 0.5], [0.5, 0.5], [0.25, 0.25]], 1e-6)
    assert abs(single("sigmoid", -100 + 1j)) < 1e-37
    assert np.isfinite(F("sigmoid").jacobian(np.complex64(-100 + 1j))).all()
    assert F("tanh")(1000 + 50j) == 1 and not F("tanh").jacobian(1000 + 50j).any()
    assert single("erf_selu", 100 + 1j) == pytest.approx(105.07 + 1.0507j, rel=1e-5)
    assert single("erf_selu", 1e-8) == pytest.approx(1.4044e-8, rel=1e-4, abs=0)
    assert single("exp_selu", 100) == pytest.approx(105.07, rel=1e-5)
    assert single("cos_selu", 1e30) == pytest.approx(1.0507e30, rel=1e-5)
    assert single("cos_selu", 20 + 0.001j).real == pytest.approx(21.55, abs=0.005)
    assert np.isinf(single("erf_lrelu", 15j)) and not np.isnan(single("erf_lrelu", 15j))
    assert single("modrelu", 3 + 4j, b=-1) == pytest.approx(2.4 + 3.2j)
    slopes = F("cardioid").jacobian(np.complex64([1, 1e-30, 3e30]) * np.complex64(1 + 1j))
    np.testing.assert_allclose(slopes, slopes[[0, 0, 0]], rtol=1e-5)
    assert slopes[0, 0, 1] == pytest.approx(-0.177, abs=5e-4)


def test_minus_infinity_in_every_position(simd, dtype):
    for length in range(1, 68):
        for z in np.where(np.eye(length, dtype=bool), -np.inf, 0).astype(dtype) + 0j:
            assert np.array_equal(F("sigmoid")(z), np.where(z == 0, 0.5, 0))


@pytest.mark.parametrize("name, algebra", list(accuracy.pairs()))
def test_zeros_backward_and_layers(simd, dtype, rng, name, algebra):
    f, dim = F(name), hk.algebra(algebra).dim
    zeros = hk.array(rng.choice([0.0, -0.0], (32, dim)).astype(dtype), algebra)
    for result in (hk.parts(f(zeros)), f.jacobian(zeros)):
        assert np.isfinite(result).all() and (result == result[0]).all()
    z, g = numbers(rng, algebra, (7, 41), dtype), numbers(rng, algebra, (41,), dtype)
    assert_close(f.backward(z, g), np.einsum("...ij,...i->...j", f.jacobian(z), hk.parts(g)), dtype)
    one = hk.array(np.eye(dim, dtype=dtype)[None, :1], algebra)
    assert_close(hk.Dense(one, 0, f)(z[..., None])[..., 0], hk.parts(f(z)), dtype)


@pytest.mark.parametrize("gate", ["exp", "cos", "abs"])
@pytest.mark.parametrize("n", [0, 1, -4, 10**12])
def test_angle_gates_are_exact_on_the_real_axis(simd, dtype, gate, n):
    x = accuracy.hard_inputs(1, dtype, 100)[:, 0]
    srelu = np.select([x < -1, x < 1], [dtype(0.1) * (x + 1) - 1, x], dtype(0.2) * (x - 1) + 1)
    for family, wanted in [("lrelu", F("lrelu")(x)), ("selu", F("selu")(x)), ("srelu", srelu)]:
        f = F(f"{gate}_{family}", n=n)
        for z in (x, x + 0j, np.conj(x + 0j)):
            rounding = np.finfo(dtype).eps if family == "srelu" else 0
            np.testing.assert_allclose(f(z).real, wanted, rtol=rounding, atol=np.finfo(dtype).tiny)
            assert not f(z).imag.any()


@pytest.mark.parametrize("gate", ["exp", "cos", "abs"])
@pytest.mark.parametrize("algebra", ["complex", "quaternion"])
def test_beside_a_jump_the_jacobian_grows_as_the_input_shrinks(simd, dtype, gate, algebra):
    f = hk.partitioned([hk.Piece.constant(5), hk.Piece.constant(2)], [0], gate)
    parts, tiny = dtype([1, 2, 0, 0][: hk.algebra(algebra).dim]), np.finfo(dtype).tiny * 2**10
    near, far = (f.jacobian(hk.array(size * parts, algebra)) for size in (tiny, 1))
    np.testing.assert_allclose(near * tiny, far, atol=64 * np.finfo(dtype).eps)


def test_a_breakpoint_belongs_to_the_piece_on_its_right():
    for gate in ("exp", "cos", "abs"):
        f = hk.partitioned([hk.Piece.constant(5), hk.Piece.affine(2)], [1], gate)
        for z in (complex(1, 0.0), complex(1, -0.0)):
            assert f(z) == 2 and f.jacobian(z).tolist() == [[2, 0], [0, 2]]


@pytest.mark.parametrize(
    "symbol, holomorphic, keeps_phase",
    [
        ("CLReLU", 0, 0),
        ("cLReLU", 0, 1),
        ("aLReLU", 0, 1),
        ("HLReLU", 1, 0),
        ("CSELU", 0, 0),
        ("cSELU", 0, 0),
        ("aSELU", 0, 0),
        ("HSELU", 1, 0),
    ],
)
def test_lee_and_parks_table_1(rng, symbol, holomorphic, keeps_phase):
    f, z = F(symbol), numbers(rng, "complex", (50,))
    by_z, by_conjugate = f.wirtinger(z)
    assert np.allclose(by_conjugate, 0) == holomorphic
    assert np.allclose(np.angle(f(z) / z), 0) == keeps_phase
    h = 1e-7 * (0.6 + 0.8j)
    np.testing.assert_allclose(
        f(z + h) - f(z - h), 2 * (by_z * h + by_conjugate * h.conjugate()), 1e-6
    )


def test_cardioid_is_clrelu_without_a_leak_and_hlrelu_is_gelu(rng):
    z = numbers(rng, "complex", (50,))
    assert np.array_equal(F("cardioid")(z), F("cLReLU", alpha=0)(z))
    assert_close(F("cardioid")(z), (1 + np.cos(np.angle(z))) * z / 2)
    assert_close(F("HLReLU", alpha=0)(z.real), F("split_gelu")(z.real))


def test_out_shapes_and_layouts(rng):
    f, z = F("cos_selu"), numbers(rng, "complex", (5, 7, 9))
    wanted = f(z)
    for view in (
        np.transpose,
        lambda a: a[::2, ::-1],
        lambda a: a[..., 0],
        lambda a: a[:0],
        lambda a: a[0, 0, 0],
    ):
        assert np.array_equal(f(view(z)), view(wanted))
    flat = z.ravel().copy()
    f(flat[:-1], out=flat[1:])
    assert np.array_equal(flat[1:], wanted.ravel()[:-1])
    assert f(z, out=z) is z and np.array_equal(z, wanted)


@pytest.mark.parametrize(
    "make, message",
    [
        (lambda: F("sigmod"), "did you mean 'sigmoid'"),
        (lambda: F("clrelu"), "ambiguous: use 'CLReLU' .* or 'cLReLU'"),
        (lambda: F("exp_lrelu", n=0.5), "n must be a whole number"),
        (lambda: F("erf_selu", sigma=0), "sigma must be positive"),
        (lambda: F("cos_selu", beta=1), "no parameter 'beta'; its parameters: alpha, scale"),
        (lambda: F("cos_srelu", left=2), "sorted"),
        (lambda: F("modrelu", b=np.nan), "finite"),
        (lambda: F("erf_selu", sigma=1e-60)(np.float32(1)), "range of float32"),
        (
            lambda: F("cardioid")(hk.hyperbolic(1, 2)),
            "not defined for hyperbolic.*only for real, complex",
        ),
        (lambda: F("tanh").wirtinger(hk.hyperbolic(1, 2)), "must be complex"),
        (lambda: hk.partitioned([hk.Piece.affine()] * 3, [1, 0], "exp"), "sorted"),
        (lambda: hk.partitioned([hk.Piece.affine()] * 17, range(16), "exp"), "at most 16"),
        (lambda: hk.partitioned([hk.Piece.affine()] * 2, [], "exp"), "2 pieces need 1 breaks"),
        (lambda: hk.partitioned([abs, abs], [0], "exp"), "hk.Piece.constant"),
        (lambda: hk.partitioned([hk.Piece.affine()] * 2, [0], "cosine"), "did you mean 'cos'"),
    ],
)
def test_bad_parameters(make, message):
    with pytest.raises((TypeError, ValueError), match=message):
        make()


def test_listing_pickling_and_plots(ax):
    assert hk.activations()["modrelu"] == {"parameters": {"b": -0.5}, "algebras": ("all",)}
    assert "relu" in hk.activations("dual") and "relu" not in hk.activations("complex")
    own = hk.partitioned([hk.Piece.tanh(), hk.Piece.polynomial([0, 1, 2])], [0], "erf", sigma=2)
    for f in (F("abs_srelu", n=2), F("relu"), own):
        assert pickle.loads(pickle.dumps(f)) == f
        phase, size, curve = f.plot()
        x, y = curve.lines[0].get_data()
        assert phase.images and size.images and np.allclose(y, f(x))
