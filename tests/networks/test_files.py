import io
import json
import os
import pickle
import zipfile
from pathlib import Path

import numpy as np
import pytest
from support import assert_close, numbers

import hyperkernels as hk


def models():
    rng, own = np.random.default_rng(0), hk.Algebra.clifford(1, 1)
    pieces = hk.partitioned([hk.Piece.tanh(), hk.Piece.polynomial([0, 1])], [0.25], "cos", 2)
    fitted = hk.Network.mlp("complex", [2, 3, 2], "modrelu", seed=0)
    fitted.fit(numbers(rng, "complex", (9, 2)), numbers(rng, "complex", (9, 2)), epochs=3)
    fitted.layers[0].trainable = False
    return [
        fitted,
        hk.Network([hk.Dense([[1, 2.5]], bias=False)], classes=np.array([b"\xff\0", b"a"], object)),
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
    np.savez(path, format="hyperkernels", version=3)
    with pytest.raises(hk.ModelFileError, match="version 3, newer"):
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
        archive.writestr("model.npy", header.getvalue())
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


RELEASED = sorted(p for p in Path(__file__).parent.glob("models_v*/*") if p.stem != "expected")


@pytest.mark.parametrize("path", RELEASED, ids=lambda path: f"{path.parent.name}/{path.stem}")
def test_released_files_open_whole(tmp_path, path):
    expected, old, name = np.load(path.with_stem("expected")), hk.load(path), path.stem
    old.save(tmp_path / "again")
    for net in (old, hk.load(tmp_path / "again")):
        x = hk.array(expected[f"{name}.x"], net.algebra)
        assert_close(net(x), expected[f"{name}.outputs"], net.dtype, 100)
        if f"{name}.classes" in expected:
            assert list(map(str, net.predict(x))) == expected[f"{name}.classes"].tolist()
        else:
            assert np.array_equal(net.predict(x), net(x))
        assert isinstance(net, hk.Neuron) == (name == "neuron")


def rewrite(path, change, save=np.savez):
    with np.load(path) as file:
        arrays = dict(file)
    model = json.loads(str(arrays["model"]))
    change(model)
    save(path, **arrays | {"model": json.dumps(model)})


@pytest.mark.parametrize(
    "change",
    [
        lambda model: model["layers"][0].update(normalize="false"),
        lambda model: model["layers"][0].update(trainable=0),
        lambda model: model.update(neuron="false"),
        lambda model: model.update(predicts_targets=None),
        lambda model: model.update(columns="ab"),
        lambda model: model.update(layers=model["layers"][:1] * 2000),
        lambda model: model["layers"][0]["input_units"].update(spread=[1, 0]),
        lambda model: model["layers"][0]["input_units"].update(spread=[1]),
    ],
)
def test_a_description_that_save_could_not_write_is_refused(tmp_path, change):
    net = hk.Network.mlp("real", [2, 2], seed=0)
    net.fit(np.eye(2), [0, 1], seed=0)
    net.save(tmp_path / "model.npz")
    rewrite(tmp_path / "model.npz", change)
    with pytest.raises(hk.ModelFileError, match="damaged"):
        hk.load(tmp_path / "model.npz")


def test_a_recompressed_file_opens(tmp_path):
    hk.Network([hk.Dense(np.eye(1000))]).save(tmp_path / "model.npz")
    rewrite(tmp_path / "model.npz", lambda model: None, np.savez_compressed)
    assert np.array_equal(hk.load(tmp_path / "model.npz").layers[0].weight, np.eye(1000))


def test_only_a_writable_regular_file_is_replaced(tmp_path):
    net, locked = hk.Neuron([1j]), tmp_path / "locked"
    locked.write_text("mine")
    locked.chmod(0o444)
    os.mkfifo(tmp_path / "pipe")
    (tmp_path / "link").symlink_to(locked)
    for name, cause in [("locked", "read-only"), ("link", "read-only"), ("pipe", "regular file")]:
        with pytest.raises(OSError, match=cause):
            net.save(tmp_path / name)
    with pytest.raises(IsADirectoryError):
        net.save(tmp_path)
    assert locked.read_text() == "mine" and (tmp_path / "pipe").is_fifo()
    assert len(list(tmp_path.iterdir())) == 3


def deeply_nested(model):
    for _ in range(100):
        model["layers"] = [{"kind": "sum", "branches": [model["layers"]]}]


@pytest.mark.parametrize(
    "change, message",
    [
        (deeply_nested, "at most 32 deep, and sum layer 0 of layer 0"),
        (
            lambda model: model["layers"][1]["branches"].append([]),
            r"Sum layer 1 .*\(3,\) and \(2,\)",
        ),
        (lambda model: model["layers"][1].update(kind="lambda"), "layer 1 is of the unknown kind"),
    ],
)
def test_bad_layers_in_a_file_are_named(tmp_path, change, message):
    hk.Network([hk.Dense(2), hk.Sum([hk.Dense(3)])], inputs=1).save(tmp_path / "model.npz")
    rewrite(tmp_path / "model.npz", change)
    with pytest.raises(hk.ModelFileError, match=message):
        hk.load(tmp_path / "model.npz")
