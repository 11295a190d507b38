"""A model to a file and back. docs/files.md gives the format."""

import json
from collections.abc import Callable, Mapping
from os import PathLike
from typing import Any

import numpy as np

from hyperkernels._checks import Array
from hyperkernels.networks.files.archive import VERSION, write_archive
from hyperkernels.networks.files.records import Reader, Record, Writer
from hyperkernels.networks.layers.base import KINDS
from hyperkernels.networks.predictor import Predictor
from hyperkernels.networks.tables import Targets


def save(net: Predictor, path: str | PathLike[str]) -> None:
    writer = Writer()
    model = json.dumps(net.record(writer))
    arrays = writer.arrays | {"model": np.array(model)}
    build(arrays, VERSION, Predictor.from_record)  # never replace a good file by a broken one
    write_archive(path, arrays)


def build(
    arrays: Mapping[str, Array], version: int, network: Callable[[Reader, Record], Any]
) -> Any:
    """`network` makes the model, and any network inside it."""
    model = json.loads(str(arrays["model"]))
    if version == 1:
        model = _from_version_1(model)
    kinds = {name: kind.from_record for name, kind in KINDS.items()} | {Predictor.kind: network}
    return network(Reader(arrays, kinds), model)


def _from_version_1(model: Record) -> Record:
    added = {"kind": "dense", "has_bias": True, "drawn": False}
    layers = [
        layer | added | dict.fromkeys(["input_units", "output_units"]) for layer in model["layers"]
    ]
    unknown = dict.fromkeys(["columns", "algebra", "dtype", "inputs"])
    return model | unknown | {"layers": layers, "targets": Targets()._asdict()}
