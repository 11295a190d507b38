"""Model files. docs/files.md gives the format."""

import json
from collections.abc import Mapping
from os import PathLike
from typing import Any

import numpy as np

from hyperkernels._checks import Array
from hyperkernels.activations.activation import from_description
from hyperkernels.algebras import gate
from hyperkernels.networks.archive import VERSION, open_archive, write_archive
from hyperkernels.networks.archive import ModelFileError as ModelFileError
from hyperkernels.networks.data import Targets
from hyperkernels.networks.dense import Dense
from hyperkernels.networks.network import Network
from hyperkernels.networks.neuron import Neuron
from hyperkernels.networks.readouts import Nearest, Quadrant, Readout
from hyperkernels.networks.records import Reader, Record, Writer, flag, names
from hyperkernels.networks.units import LayerUnits


def _layer_record(writer: Writer, layer: Dense) -> Record:
    return {
        "algebra": writer.algebra(layer.algebra),
        "weight": writer.array("weight", layer.weight_parts),
        "bias": writer.array("bias", layer.bias_parts),
        "has_bias": layer.has_bias,
        "activation_bias": writer.array("activation_bias", layer.activation_bias),
        "activation": layer._activation.description(),
        "normalize": bool(layer.normalize),
        "trainable": bool(layer.trainable),
        "drawn": layer.is_drawn,
        "input_units": writer.units(layer.units.inputs),
        "output_units": writer.units(layer.units.outputs),
    }


def _readout_record(writer: Writer, readout: Readout) -> Any:
    if isinstance(readout, Nearest):
        own, codes = gate.read(readout.codes)
        return {"algebra": writer.algebra(own), "codes": writer.array("codes", codes)}
    if isinstance(readout, Quadrant):
        classes = writer.array("quadrant_classes", readout.classes)
        return {"levels": writer.array("levels", readout.levels), "classes": classes}
    return readout


def save(net: Network, path: str | PathLike[str]) -> None:
    writer, columns = Writer(), net.program().columns
    model = {
        "neuron": isinstance(net, Neuron),
        "layers": [_layer_record(writer, layer) for layer in net.layers],
        "readout": _readout_record(writer, net.readout),
        "classes": writer.array("classes", net.fixed_classes),
        "predicts_targets": net.targets is not None,
        "targets": (net.targets or Targets())._asdict(),
        "columns": columns,
    }
    arrays = writer.arrays | {"model": np.array(json.dumps(model))}
    _build(arrays, VERSION)  # never replace a good file by one that would not open
    write_archive(path, arrays)


def load(path: str | PathLike[str]) -> Network:
    """The network that `save` wrote.

    Raises:
        ModelFileError: If the file is truncated or damaged, foreign, or from a newer version.
    """
    with open_archive(path) as archive:
        return _build(archive, archive.version)


def _from_version_1(model: Record) -> Record:
    added = {"has_bias": True, "drawn": False, "input_units": None, "output_units": None}
    layers = [layer | added for layer in model["layers"]]
    return model | {"layers": layers, "targets": Targets()._asdict(), "columns": None}


def _layer(reader: Reader, saved: Record) -> Dense:
    weight = reader.numbers(saved, "weight")
    bias = reader.numbers(saved, "bias") if flag(saved, "has_bias") else False
    options = {name: flag(saved, name) for name in ("normalize", "trainable")}
    layer = Dense(weight, bias, from_description(saved["activation"]), **options)
    if saved["activation_bias"] is not None:
        layer.activation_bias = reader.array(saved["activation_bias"])
    layer.is_drawn = flag(saved, "drawn")
    layer.units = LayerUnits(
        reader.units(saved["input_units"], layer.inputs, layer.algebra.dim),
        reader.units(saved["output_units"], layer.outputs, layer.algebra.dim),
    )
    return layer


def _build(arrays: Mapping[str, Array], version: int) -> Network:
    reader, model = Reader(arrays), json.loads(str(arrays["model"]))
    if version == 1:
        model = _from_version_1(model)
    layers, readout = [_layer(reader, saved) for saved in model["layers"]], model["readout"]
    if isinstance(readout, dict) and "codes" in readout:
        readout = Nearest(reader.numbers(readout, "codes"))
    elif isinstance(readout, dict):
        readout = Quadrant(reader.array(readout["levels"]), reader.array(readout["classes"]))
    net = Network.__new__(Neuron if flag(model, "neuron") else Network)
    Network.__init__(net, layers, readout, reader.array(model["classes"]))
    if flag(model, "predicts_targets"):
        form = model["targets"]
        net.targets = Targets(flag(form, "is_flat"), flag(form, "is_real"), names(form["columns"]))
    net.columns = names(model["columns"])
    return net
