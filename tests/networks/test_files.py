import io
import pickle
import zipfile

import numpy as np
import pytest
from support import numbers

import hyperkernels as hk


def models():
    rng, own = np.random.default_rng(0), hk.Algebra.clifford(1, 1)
    pieces = hk.partitioned([hk.Piece.tanh(), hk.Piece.polynomial([0, 1])], [0.25], "cos", 2)
    fitted = hk.Network.mlp("complex", [2, 3, 2], "modrelu", seed=0)
    fitted.fit(numbers(rng, "complex", (9, 2)), numbers(rng, "complex", (9, 2)), epochs=3)
    fitted.layers[0].trainable = False
    return [
        fitted,
        hk.Network.mlp("quaternion", [2, 3, 2], pieces, classes=["é", "$_"], dtype=float, seed=0),
        hk.Network.mlp(
            own,
            [2, 3, 1],
            readout=hk.Nearest(numbers(rng, own, (3,))),
            classes=[1, "1", None],
            seed=0,
        ),
        hk.Neuron(
            hk.hyperbolic([1, 2], 3),
            1,
            "sigmoid",
            hk.Quadrant([0.6, 0.1], [False, True, True, False]),
        ),
    ]


def assert_same(a, b):
    x = numbers(np.random.default_rng(1), a.algebra, (20, 2))
    assert repr(a) == repr(b) and a.algebra == b.algebra
    assert a.classes.dtype == b.classes.dtype and a.classes.tolist() == b.classes.tolist()
    assert np.array_equal(a(x), b(x)) and np.array_equal(a.predict(x), b.predict(x))


@pytest.mark.parametrize("net", models())
def test_round_trip(tmp_path, net):
    net.save(tmp_path / "model")
    assert_same(net, hk.load(tmp_path / "model"))
    assert_same(net, pickle.loads(pickle.dumps(net)))
    assert [path.name for path in tmp_path.iterdir()] == ["model"]


def test_format_version_1_still_opens(tmp_path):
    """Written out by hand from docs/files.md, so that it cannot follow a change to `save`."""
    model = """{"neuron": false, "readout": "modulus", "classes": "classes",
        "predicts_targets": false,
        "layers": [{"algebra": {"name": "complex", "table": null},
        "weight": "weight_0", "bias": "bias_0", "activation_bias": null,
        "activation": {"name": "exp_lrelu", "alpha": 0.5, "n": 0, "sigma": 1.0},
        "normalize": false, "trainable": true}]}"""
    arrays = {"weight_0": np.float32([[[0, 1]], [[0, -1]]]), "bias_0": np.zeros((2, 2), np.float32)}
    np.savez(
        tmp_path / "v1", format="hyperkernels", version=1, model=model, classes=["a", "b"], **arrays
    )
    net = hk.load(tmp_path / "v1.npz")
    assert net([[2j]]).tolist() == [[-1, 2]] and net.classify([[2j]]).tolist() == ["b"]


def test_a_failed_save_leaves_the_old_file(tmp_path, monkeypatch):
    first, second = models()[:2]
    first.save(tmp_path / "model")

    def full_disk(file, **arrays):
        file.write(b"PK")
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(np, "savez", full_disk)
    with pytest.raises(OSError, match="No space"):
        second.save(tmp_path / "model")
    assert_same(first, hk.load(tmp_path / "model"))
    assert len(list(tmp_path.iterdir())) == 1


def test_foreign_newer_and_oversized_files(tmp_path):
    path = tmp_path / "model.npz"
    path.write_bytes(pickle.dumps([1]))
    with pytest.raises(hk.ModelFileError, match="not a hyperkernels model"):
        hk.load(path)
    np.savez(path, a=[1])
    with pytest.raises(hk.ModelFileError, match="not a hyperkernels model"):
        hk.load(path)
    np.savez(path, format="hyperkernels", version=2)
    with pytest.raises(hk.ModelFileError, match="version 2, newer"):
        hk.load(path)
    np.savez(path, format="hyperkernels", version=1, model=np.array([{}]))
    with pytest.raises(hk.ModelFileError, match="damaged"):
        hk.load(path)
    np.savez_compressed(path, format="hyperkernels", version=1, model=np.zeros(10**7))
    with pytest.raises(hk.ModelFileError, match="claims 80,000"):
        hk.load(path)
    np.savez(path, format="hyperkernels", version=1)
    header = io.BytesIO()
    np.lib.format.write_array_header_1_0(
        header, {"descr": "<f8", "fortran_order": False, "shape": (10**12,)}
    )
    with zipfile.ZipFile(path, "a") as archive:
        archive.writestr("weight_0.npy", header.getvalue())
    with pytest.raises(hk.ModelFileError, match="claims 8,000,000,000,000 bytes"):
        hk.load(path)


def test_damage_gives_an_error_or_the_same_model(tmp_path, rng):
    net, path = models()[1], tmp_path / "model"
    net.save(path)
    good = path.read_bytes()
    for length in range(0, len(good), 97):
        path.write_bytes(good[:length])
        with pytest.raises(hk.ModelFileError, match="truncated"):
            hk.load(path)
    for position in rng.integers(len(good), size=400):
        damaged = bytearray(good)
        damaged[position] ^= 1 << rng.integers(8)
        path.write_bytes(damaged)
        try:
            loaded = hk.load(path)
        except hk.ModelFileError:
            continue
        assert_same(net, loaded)
