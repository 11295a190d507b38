"""NumPy's functions and operators on a HyperArray, against the same calls on complex arrays."""

import operator
import pickle

import numpy as np
import pandas as pd
import pytest
from support import numbers, table

import hyperkernels as hk
from hyperkernels.algebras.hyperarray import HANDLERS

TWIN = hk.Algebra(table("complex"), "twin")  # complex numbers, held in a HyperArray
MASK = np.array([True, False, True, True])

CALLS = """
np.diff(z, prepend=1)
np.diff(z, 2, 0, z[:1], 2.5)
np.diff(a=z, axis=1, append=z[0, 0, 0], prepend=z.real)
np.diff(z.real, prepend=z[..., :1])
np.sum(z, initial=1)
np.sum(z, 1, None, None, True, 2, MASK)
np.sum(a=z, axis=(0, -1), initial=z[0, 0, 0], where=z.real > 0)
np.sum(z, 0, np.complex64)
np.sum(z, 0, out=z[0])
np.sum(z.real, 0, out=z[0])
z.sum(-1, z.dtype, keepdims=True, initial=None)
np.mean(z, -1, where=MASK, keepdims=True)
z.mean(0, np.complex128, z[1])
np.cumsum(z)
np.cumsum(z, -1, np.complex64)
np.cumsum(z, 1, None, z)
np.trace(z, 1, -1, -2, np.complex128)
np.trace(z, out=z[0, 0])
np.take(z, [5, -9], -1, None, "wrap")
np.take(a=z, indices=[7, 0], axis=0, mode="clip", out=z)
np.take(z, 5)
np.repeat(z, [1, 0, 2], axis=-2)
np.repeat(a=z, repeats=2)
np.roll(z, (1, 2), (0, -1))
np.roll(z, 5)
np.tile(A=z, reps=(2, 1, 1, 2))
np.flip(z)
np.flip(m=z, axis=(-1, 0))
np.moveaxis(z, (0, -1), (-1, 1))
np.broadcast_to(array=z[0, 0], shape=(2, 4), subok=True)
np.broadcast_to(z[0, 0, 0], 3)
np.zeros_like(z, shape=(5,))
np.zeros_like(z, bool)
np.ones_like(z, int, shape=2)
np.ones_like(a=z, dtype=np.complex64, order="F", subok=False, device="cpu")
np.ones_like(z.T, z.dtype).ravel("K")
np.empty_like(z, np.complex64, shape=(0, 2))
np.reshape(z, (4, -1), "F")
np.reshape(z.T, (6, 4), order="A")
np.ravel(a=z.T, order="A")
np.ravel(z.mT[::-1], "K")
z.flatten("F")
z.flatten()
np.copy(z.T).ravel("K")
np.copy(a=z, order="F").ravel("A")
z.T.copy().ravel("K")
z.T.copy("A").ravel("K")
z.astype(z.dtype, copy=False)
np.transpose(a=z, axes=(-1, 0, 1))
np.swapaxes(a=z, axis1=-1, axis2=0)
np.squeeze(a=z[:1, :, :1], axis=-1)
np.expand_dims(a=z, axis=(0, -1))
np.shape(a=z), np.ndim(a=z), np.size(a=z, axis=-1)
np.real(val=z)
np.stack(arrays=[z, z.real], axis=-2, dtype=np.complex64)
np.stack([-z[1], 2 * z[0]], 0, z)
np.concatenate([z, z[0]], None, dtype=np.complex128, casting="safe")
np.concatenate([-z[1:], 2 * z[:1]], out=z)
np.where(MASK, 2, z)
np.where(z * MASK, 1, 2)
np.where(z * MASK, z, -1)
np.where(z * MASK)
np.isclose(z, z + 0.1, rtol=0.1)
np.isclose(z, z * 1.1, 0, [0.05, 0.1, 0.15, 0.2])
np.isclose(a=z + [np.nan, np.inf, 0, 0], b=z + [np.nan, np.inf, np.inf, 0], equal_nan=True)
np.allclose(z + np.nan, z * np.nan, equal_nan=True), np.allclose(z, z + 1e-3, atol=1e-4)
np.array_equal(a1=z + np.nan, a2=z * np.nan, equal_nan=True), np.array_equal(z, z[0])
np.array_equal(z, None), np.array_equal(z[0], list(z[0]))
np.add(z, 1, out=z, where=[1, 0, 0, 1])
np.multiply(z[0], z[1], z, where=MASK)
np.divide(z, 1.0 * MASK, out=z, where=MASK)
np.power(z, 2, out=z, where=MASK)
np.add(z, z, dtype=np.complex64)
np.power(z, -2, dtype=np.complex128)
np.matmul(z, z.mT, dtype=np.complex64)
np.multiply(z.real, 2, out=z)
np.negative(z.real, out=z)
np.exp(z[0], out=z)
np.absolute(z, out=z)
np.absolute(z, out=np.zeros(z.shape), where=MASK)
np.equal(z, z[0], out=np.zeros(z.shape, bool))
np.isnan(z, np.ones(z.shape, bool), where=MASK)
np.square(z), np.reciprocal(z), np.conjugate(z), +z, -z
np.isfinite(z + [0, 0, np.inf, np.nan]), np.isinf(z + [0, 0, np.inf, np.nan])
z == None, z != None, z != z[0]
z[0, 1, 2] in z, 7 in z
2 - z, 2 / z, [1, 2, 3, 4] * z, np.float32(2) * z, z.real + z, z.real.mT @ z
operator.iadd(z, z[::-1])
operator.isub(z, 1)
operator.imul(z, z[0])
operator.itruediv(z, z[::-1])
operator.ipow(z, 3)
operator.imatmul(z, z[0].T @ z[1])
""".strip().splitlines()

REFUSED = """
np.diff(z, prepend=z[0])
np.sum(z, 3)
np.sum(z, 0, out=z)
np.flip(z, -4)
np.moveaxis(z, 3, 0)
np.tile(z.real, z[0, 0])
np.take(z, z)
np.broadcast_to(z, (3, 4))
np.stack([z, z], None)
np.concatenate([z, z], 3)
np.concatenate([z, z], dtype=np.complex64, casting="safe")
np.where(MASK, z)
np.add(z, 1, out=z[0])
np.add(z, 1, out=z, where=MASK[:3])
np.add(z, 1, out=np.broadcast_to(z, z.shape))
operator.iadd(z.real, z)
operator.imul(z[0], z)
z + "1"
z // 2
""".strip().splitlines()


def assert_alike(found, wanted, held, plain):
    if isinstance(wanted, tuple):
        for a, b in zip(found, wanted, strict=True):
            assert_alike(a, b, held, plain)
        return
    assert isinstance(found, hk.HyperArray) == np.iscomplexobj(wanted)
    assert (found is held) == (wanted is plain)
    if np.iscomplexobj(wanted):
        found, wanted = found.parts, hk.parts(wanted)
        assert np.shares_memory(found, held.parts) == np.shares_memory(wanted, plain)
    np.testing.assert_allclose(found, wanted, rtol=1e-4, atol=1e-6, strict=True)


@pytest.mark.parametrize("call", CALLS)
def test_as_for_complex_numbers(rng, dtype, call):
    plain = numbers(rng, "complex", (2, 3, 4), dtype)
    held = hk.array(hk.parts(plain).copy(), TWIN)
    found, wanted = (eval(call, globals(), {"z": z}) for z in (held, plain))
    assert_alike(found, wanted, held, plain)
    assert_alike(held, plain, held, plain)


def test_every_function_is_compared():
    functions = [f for f in HANDLERS if getattr(np, f.__name__, None) is f and f is not np.ufunc]
    named = {f.__name__ for f in functions if not isinstance(f, np.ufunc)}
    assert {name for name in named if f"np.{name}(" not in "".join(CALLS)} == set()


@pytest.mark.filterwarnings("ignore:Casting complex")
@pytest.mark.parametrize("call", REFUSED)
def test_refused_as_for_complex_numbers(rng, call):
    plain = numbers(rng, "complex", (2, 3, 4))
    held = hk.array(hk.parts(plain).copy(), TWIN)
    for z in (plain.copy(), held):
        with pytest.raises((TypeError, ValueError)):
            eval(call, globals(), {"z": z})
    assert np.array_equal(held.parts, hk.parts(plain))


class OptsOut:
    __array_ufunc__ = None

    def reflected(self, other):
        return "theirs"

    __radd__ = __rsub__ = __rmul__ = __rmatmul__ = __rtruediv__ = __rpow__ = __eq__ = reflected


class Overrides:
    def __array_ufunc__(self, *args, **options):
        return "theirs"

    def __array_function__(self, *args):
        return "theirs"


class Subclass(Overrides, np.ndarray):
    pass


@pytest.mark.parametrize("name", ["add", "sub", "mul", "matmul", "truediv", "pow"])
def test_operators_defer_as_nep_13_says(name):
    for z in (np.ones(2, complex), hk.hyperbolic([1, 2])):
        for other in (OptsOut(), Overrides(), np.ones(2).view(Subclass)):
            assert getattr(operator, name)(z, other) == "theirs"
        assert (z == OptsOut()) == "theirs"
        assert getattr(operator, "i" + name)(z, Overrides()) == "theirs"
        with pytest.raises(TypeError):
            getattr(operator, "i" + name)(z, OptsOut())


@pytest.mark.parametrize("other", [Overrides(), np.ones(2).view(Subclass)], ids=type)
def test_functions_defer_as_nep_18_says(other):
    z = hk.hyperbolic([1, 2])
    assert np.concatenate([z, other]) == np.dot(z, other) == "theirs"
    assert np.add(z, z, out=(other,)) == np.arctan2(z, other) == "theirs"


def test_a_series_is_read_on_either_side():
    z, series = hk.hyperbolic([1, 2], [3, 4]), pd.Series([2, 3])
    assert (z * series).parts.tolist() == (series * z).parts.tolist() == [[2, 6], [6, 12]]
    assert (series - z).parts.tolist() == [[1, -3], [1, -4]]


def test_parts_and_algebra_are_checked_when_set():
    z = hk.hyperbolic([1, 2], [3, 4])
    z.parts *= 2
    z.algebra = "dual"
    for name, bad in [("parts", np.ones((2, 1))), ("parts", [1j, 1]), ("algebra", "octonion")]:
        with pytest.raises(ValueError, match="parts must be"):
            setattr(z, name, bad)
    assert (z * z).parts.tolist() == [[4, 24], [16, 64]]


def test_pickles_of_the_first_release_load():
    stored = (
        b"chyperkernels.algebras.hyperarray\nHyperArray\n((lF1.0\naF2.0\na"
        b"chyperkernels.algebras.algebra\nalgebra\n(Vdual\ntRtR."
    )
    assert pickle.loads(stored) == hk.array([1, 2], "dual")
