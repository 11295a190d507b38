"""The values in a model file's JSON, some of which stand for arrays beside it."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from hyperkernels._checks import Array, require_finite
from hyperkernels.activations.activation import Activation, from_description
from hyperkernels.algebras import gate
from hyperkernels.algebras.algebra import Algebra, algebra
from hyperkernels.algebras.gate import Numbers
from hyperkernels.algebras.tables import NAMED
from hyperkernels.networks.lowering import MAX_NESTING, AnyLayer, Place, too_deep
from hyperkernels.networks.readouts import Nearest, Quadrant, Readout
from hyperkernels.networks.units import Units

Record = dict[str, Any]


class Writer:
    def __init__(self) -> None:
        self.arrays: dict[str, Array] = {}

    def array(self, name: str, values: Array | None) -> Any:
        if values is None:
            return None
        if values.dtype.kind in "OT":
            return [_plain_label(label) for label in values.tolist()]
        reference = f"{name}_{len(self.arrays)}"
        self.arrays[reference] = values
        return reference

    def algebra(self, found: Algebra) -> Record:
        if found.name in NAMED:
            return {"name": found.name, "table": None}
        self.arrays["table"] = found.table  # a network has one algebra besides the reals
        return {"name": found.name, "table": "table"}

    def units(self, units: Units | None) -> Record | None:
        return None if units is None else {k: self.array(k, v) for k, v in units._asdict().items()}

    def readout(self, readout: Readout) -> Any:
        if isinstance(readout, Nearest):
            own, codes = gate.read(readout.codes)
            return {"algebra": self.algebra(own), "codes": self.array("codes", codes)}
        if isinstance(readout, Quadrant):
            classes = self.array("quadrant_classes", readout.classes)
            return {"levels": self.array("levels", readout.levels), "classes": classes}
        return readout

    def layers(self, layers: list[AnyLayer]) -> list[Record]:
        return [{"kind": layer.kind, **layer.record(self)} for layer in layers]


def _plain_label(label: Any) -> Any:
    label = label.item() if isinstance(label, np.generic) else label
    if isinstance(label, bytes):
        return {"bytes": label.hex()}
    if not isinstance(label, str | int | float | None):
        raise TypeError(f"a saved label must be a string, bytes or a number, got {label!r}")
    return label


class Reader:
    """`kinds` has the function that makes each kind of layer from a reader and a record."""

    def __init__(
        self, arrays: Mapping[str, Array], kinds: Mapping[str, Callable[..., Any]]
    ) -> None:
        self.arrays, self.kinds = arrays, kinds
        self.place: Place | None = None
        self.taken: set[str] = set()
        self.algebras: dict[tuple[str, str], Algebra] = {}

    def array(self, reference: Any) -> Any:
        """Each member has one owner, or a small file could fill the memory with copies of it."""
        if reference is None:
            return None
        if isinstance(reference, list):
            labels = [bytes.fromhex(x["bytes"]) if isinstance(x, dict) else x for x in reference]
            return np.array(labels, object)
        if reference in self.taken:
            raise ValueError(f"the member {reference!r} is used twice")
        self.taken.add(reference)
        return self.arrays[reference]

    def algebra(self, record: Record) -> Algebra:
        name, table = key = record["name"], record["table"]
        if table is None:
            return algebra(name)
        if key not in self.algebras:
            self.algebras[key] = Algebra(self.array(table), name)
        return self.algebras[key]

    def numbers(self, record: Record, key: str) -> Numbers:
        return gate.array(self.array(record[key]), self.algebra(record["algebra"]))

    def units(self, record: Record | None, columns: int, dim: int) -> Units | None:
        if record is None:
            return None
        centre, spread = (gate.read_reals(self.array(record[k]), k) for k in Units._fields)
        require_finite("a centre", centre)
        require_finite("a spread", spread)
        fits = centre.shape in ((columns, 1), (columns, dim)) and spread.shape == (columns,)
        if not (fits and (spread > 0).all()):
            raise ValueError(f"units need {columns} centres and positive spreads")
        return Units(centre.astype(np.float64), spread.astype(np.float64))

    def activation(self, record: Record) -> Activation:
        return from_description(record["activation"])

    def readout(self, record: Any) -> Readout:
        if not isinstance(record, dict):
            return str(record)
        if "codes" in record:
            return Nearest(self.numbers(record, "codes"))
        return Quadrant(self.array(record["levels"]), self.array(record["classes"]))

    def branches(self, records: list[list[Record]]) -> list[list[AnyLayer]]:
        holder, branches = self.place, []
        for number, branch in enumerate(records):
            layers = []
            for index, record in enumerate(branch):
                self.place = Place(index, number if len(records) > 1 else None, holder)
                if self.place.depth >= MAX_NESTING:
                    raise too_deep(record["kind"], self.place)
                if record["kind"] not in self.kinds:
                    raise ValueError(f"{self.place} is of the unknown kind {record['kind']!r:.80}")
                layers.append(self.kinds[record["kind"]](self, record))
            branches.append(layers)
        self.place = holder
        return branches


def flag(record: Record, key: str) -> bool:
    value = record[key]
    if not isinstance(value, bool):
        raise ValueError(f"{key} must be true or false, got {value!r:.80}")
    return value


def names(value: Any) -> tuple[str, ...] | None:
    if value is not None and not (isinstance(value, list) and {*map(type, value)} == {str}):
        raise ValueError(f"columns must be a list of names, got {value!r:.80}")
    return None if value is None else tuple(value)
