"""Model files: a versioned .npz that is read without pickle. docs/files.md gives the format."""

import json
import math
import os
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np

from hyperkernels._checks import MEMORY, Array
from hyperkernels.activations.activation import from_description
from hyperkernels.algebras import gate
from hyperkernels.algebras.algebra import Algebra, algebra
from hyperkernels.algebras.tables import NAMED
from hyperkernels.networks.dense import Dense
from hyperkernels.networks.network import Network
from hyperkernels.networks.neuron import Neuron
from hyperkernels.networks.readouts import Nearest, Quadrant, Readout

FORMAT, VERSION = "hyperkernels", 1
_MOST_COMPRESSION = 200  # weights barely compress; a file that claims more is not a model


class ModelFileError(ValueError):
    """The file is truncated or damaged, is not a model, or is from a newer version."""


class _Writer:
    def __init__(self) -> None:
        self.arrays: dict[str, Any] = {"format": np.array(FORMAT), "version": np.array(VERSION)}

    def put(self, name: str, values: Array | None) -> Any:
        if values is None:
            return None
        if values.dtype.kind in "OT":
            labels = [v.item() if isinstance(v, np.generic) else v for v in values.tolist()]
            for label in labels:
                if not isinstance(label, str | int | float | None):
                    raise TypeError(f"a saved label must be a string or a number, got {label!r}")
            return labels
        self.arrays[name] = values
        return name

    def algebra(self, found: Algebra) -> dict[str, Any]:
        table = None if found.name in NAMED else found.table
        return {"name": found.name, "table": self.put("table", table)}

    def layer(self, index: int, layer: Dense) -> dict[str, Any]:
        return {
            "algebra": self.algebra(layer.algebra),
            "weight": self.put(f"weight_{index}", layer.weight_parts),
            "bias": self.put(f"bias_{index}", layer.bias_parts),
            "activation_bias": self.put(f"activation_bias_{index}", layer.activation_bias),
            "activation": layer.activation.description(),
            "normalize": bool(layer.normalize),
            "trainable": bool(layer.trainable),
        }

    def readout(self, readout: Readout) -> Any:
        if isinstance(readout, Nearest):
            own, codes = gate.read(readout.codes)
            return {"algebra": self.algebra(own), "codes": self.put("codes", codes)}
        if isinstance(readout, Quadrant):
            classes = self.put("quadrant_classes", readout.classes)
            return {"levels": self.put("levels", readout.levels), "classes": classes}
        return readout


def save(net: Network, path: str | PathLike[str]) -> None:
    import shutil

    writer = _Writer()
    model = {
        "neuron": isinstance(net, Neuron),
        "layers": [writer.layer(index, layer) for index, layer in enumerate(net.layers)],
        "readout": writer.readout(net.readout),
        "classes": writer.put("classes", net.fixed_classes),
        "predicts_targets": net.predicts_targets,
    }
    writer.arrays["model"] = np.array(json.dumps(model))
    _build(writer.arrays)  # never replace a good file by one that would not open
    target = Path(path).resolve()
    temporary = target.with_name(f".{os.urandom(8).hex()}.tmp")
    try:
        with open(temporary, "xb") as file:
            if target.is_file():
                shutil.copymode(target, temporary)
            np.savez(file, **writer.arrays)
            file.flush()
            os.fsync(file.fileno())
        os.replace(temporary, target)
    except OSError as error:
        raise type(error)(error.errno, error.strerror or str(error), str(path)) from error
    finally:
        temporary.unlink(missing_ok=True)


def load(path: str | PathLike[str]) -> Network:
    """The network that `save` wrote.

    Raises:
        ModelFileError: If the file is truncated or damaged, foreign, or from a newer version.
    """
    with open(path, "rb") as file:
        if not b"PK\x03\x04".startswith(file.read(4)):
            raise ModelFileError(f"{path} is not a hyperkernels model: it is no .npz archive")
        try:
            arrays = _read_arrays(file, path)
            return _build(arrays)
        except ModelFileError:
            raise
        except Exception as error:  # a damaged archive fails in too many ways to list
            raise ModelFileError(f"{path} is truncated or damaged: {error!r}") from error


def _read_arrays(file: Any, path: str | PathLike[str]) -> dict[str, Array]:
    import zipfile

    with zipfile.ZipFile(file) as archive:
        members = {info.filename.removesuffix(".npy"): info for info in archive.infolist()}
        claimed = sum(info.file_size for info in members.values())
        if claimed > min(MEMORY // 2, 2**20 + _MOST_COMPRESSION * os.fstat(file.fileno()).st_size):
            raise ModelFileError(f"{path} is damaged or too large: it claims {claimed:,} bytes")

        def read(name: str) -> Array:
            with archive.open(members[name]) as member:
                npy = np.lib.format
                is_first = npy.read_magic(member) == (1, 0)
                header = npy.read_array_header_1_0 if is_first else npy.read_array_header_2_0
                shape, _, dtype = header(member)
                size = math.prod(shape) * dtype.itemsize
                if not dtype.itemsize or size != members[name].file_size - member.tell():
                    raise ValueError(f"{name} claims {size:,} bytes, which is not its size")
                member.seek(0)
                return npy.read_array(member, allow_pickle=False)

        if "format" not in members or read("format").tolist() != FORMAT:
            raise ModelFileError(f"{path} is not a hyperkernels model, but some other archive")
        version = int(read("version"))
        if version > VERSION:
            raise ModelFileError(
                f"{path} has format version {version}, newer than this library's {VERSION}: "
                "upgrade hyperkernels"
            )
        if version < 1:
            raise ValueError(f"there is no format version {version}")
        return {name: read(name) for name in members}


def _build(arrays: dict[str, Array]) -> Network:
    def get(reference: Any) -> Any:
        if isinstance(reference, list):
            return np.array(reference, object)
        return None if reference is None else arrays[reference]

    def numbers(owner: dict[str, Any], key: str) -> Any:
        name, table = owner["algebra"]["name"], get(owner["algebra"]["table"])
        return gate.array(get(owner[key]), algebra(name) if table is None else Algebra(table, name))

    model, layers = json.loads(str(arrays["model"])), []
    for saved in model["layers"]:
        f = from_description(saved["activation"])
        options = {name: saved[name] for name in ("normalize", "trainable")}
        layers.append(Dense(numbers(saved, "weight"), numbers(saved, "bias"), f, **options))
        if saved["activation_bias"] is not None:
            layers[-1].activation_bias = get(saved["activation_bias"])
    readout = model["readout"]
    if isinstance(readout, dict) and "codes" in readout:
        readout = Nearest(numbers(readout, "codes"))
    elif isinstance(readout, dict):
        readout = Quadrant(get(readout["levels"]), get(readout["classes"]))
    net = Network.__new__(Neuron if model["neuron"] else Network)
    Network.__init__(net, layers, readout, get(model["classes"]))
    net.predicts_targets = bool(model["predicts_targets"])
    return net
