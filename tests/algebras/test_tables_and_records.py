"""Data frames, records and signals, as people hold them."""

import numpy as np
import pandas as pd
import pytest
from support import numbers

import hyperkernels as hk
from hyperkernels.algebras.frames import column_names

DATES = np.array(["2020-01-01", "2020-01-02"], "M8[ms]")


@pytest.fixture(params=["pandas", "polars"])
def library(request):
    return pytest.importorskip(request.param)


def test_column_names(library):
    assert column_names(library.DataFrame({"b": [1], "a": [2]})) == ("b", "a")
    for other in (pd.DataFrame({"a": [1], 0: [2]}), pd.Series({"columns": "a"}), np.eye(2), None):
        assert column_names(other) is None


def test_mixed_columns_are_promoted_as_by_numpy(library):
    columns = {"a": np.float32([1.5, np.nan]), "b": np.array([True, False]), "c": np.int8([3, 4])}
    for extra in ({}, {"z": np.array([1j, 2])}):
        wanted = hk.parts(np.column_stack(list((columns | extra).values())))
        found = hk.parts(library.DataFrame(columns | extra))
        np.testing.assert_array_equal(found, wanted, strict=True)


def test_a_frame_of_one_type_is_not_copied(rng):
    table = rng.random((5, 3))
    assert np.shares_memory(hk.parts(pd.DataFrame(table, copy=False)), table)


@pytest.mark.parametrize("column", [["1", "x"], ["x", None], [True, None], DATES, [[1], [2]]])
def test_the_error_names_the_column(library, column):
    with pytest.raises(TypeError, match="column 'age' of x"):
        hk.Dense([[1, 1j]])(library.DataFrame({"height": [1.0, 2.0], "age": column}))


def test_nullable_and_repeated_columns():
    frame = pd.DataFrame([[1, 2], [3, None]], columns=["a", "a"]).astype("Int64")
    assert hk.parts(frame[:1]).tolist() == [[[1], [2]]]
    with pytest.raises(ValueError, match="column 'a' .* missing value in row 1"):
        hk.parts(frame)


def test_complex_input_to_a_real_network():
    with pytest.raises(hk.MixedAlgebrasError, match="x must be real, got complex numbers: use a"):
        hk.Network.mlp("real", [1, 2])([[1j]])


def as_records(z, fields):
    records = np.zeros(z.shape, fields)
    records["real"], records["imag"] = z.real, z.imag
    return records


@pytest.mark.parametrize(
    "fields, dtype",
    [
        ([("real", "f8"), ("imag", "f8")], "c16"),
        ([("real", "f4"), ("imag", "f4")], "c8"),
        ([("imag", "f8"), ("real", "f8")], "c16"),
        ([("real", ">f8"), ("imag", ">f8")], "c16"),
        ([("real", "i2"), ("imag", "i2")], "c8"),
        (np.dtype([("real", "f4"), ("imag", "f8")], align=True), "c16"),
    ],
)
def test_records_are_complex_numbers(rng, fields, dtype):
    z = np.round(numbers(rng, "complex", (6, 2), scale=3)).astype(dtype)

    def fitted(z):
        net = hk.Network.mlp("complex", [2, 1], seed=0)
        net.fit(z, z[:, 0], epochs=2, seed=0, progress=False)
        return net(z)

    for use in (
        fitted,
        lambda z: hk.matmul(z.T, z[::-1]),
        lambda z: hk.conjugate(z[0, 1]),
        lambda z: hk.conjugate(list(z)),
        lambda z: hk.array(z, "complex"),
        lambda z: hk.delay_line(z[:, :1], 2),
        lambda z: hk.Dense(z, z[:, 0])(z),
        lambda z: hk.Plane(*z[:3], (0, 1, 0, 1)).points(2),
    ):
        np.testing.assert_array_equal(use(as_records(z, fields)), use(z), strict=True)


def test_records_that_are_viewed_and_that_are_refused():
    records = as_records(np.array([1 + 2j, 3j]), [("real", "f8"), ("imag", "f8")])
    assert np.shares_memory(hk.parts(records), records)
    with pytest.raises(ValueError, match="masked"):
        hk.parts(np.ma.array(records, mask=[(0, 0), (0, 1)]))
    with pytest.raises(TypeError, match="must hold numbers"):
        hk.parts(np.zeros(2, [("real", "f8"), ("imag", "f8"), ("time", "f8")]))


def test_polars_structs_are_records():
    column = pytest.importorskip("polars").Series([{"imag": 2.0, "real": 1.0}])
    assert hk.parts(column).tolist() == [[1, 2]]
    assert hk.parts(column.to_frame()).tolist() == [[[1, 2]]]


@pytest.mark.parametrize("algebra", ["real", "complex", "quaternion"])
def test_a_delay_line_takes_a_column_or_a_row(rng, algebra):
    signal = numbers(rng, algebra, (4,))
    wanted = np.stack([signal, np.concatenate([0 * signal[:1], signal[:-1]])], axis=1)
    for held in (signal, signal[:, None], signal[None]):
        assert np.array_equal(hk.delay_line(held, 2), wanted)
    with pytest.raises(ValueError, match=r"one column or one row, got shape \(2, 2\)"):
        hk.delay_line(signal.reshape(2, 2), 2)
