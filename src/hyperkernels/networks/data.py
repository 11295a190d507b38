"""Reads what `fit` is given: samples, labels or targets, and their weights."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from hyperkernels._checks import Array, one_of, require_finite
from hyperkernels._kernels import modules
from hyperkernels.algebras import gate
from hyperkernels.algebras.gate import Numbers
from hyperkernels.algebras.hyperarray import HyperArray
from hyperkernels.networks.labels import as_labels, distinct, encode, slabs
from hyperkernels.networks.program import Program

if TYPE_CHECKING:
    from hyperkernels._kernels.core import Samples
    from hyperkernels.networks.network import Network


class Problem(NamedTuple):
    """What the loss is computed on. `classes` is None for targets."""

    program: Program
    classes: Array | None


def pose(net: "Network", y: Any, loss: str | None, classes: Any = None) -> Problem:
    if loss is None:
        loss = _guess_loss(y, net.layers[-1].outputs)
    if one_of("loss", loss, ("cross_entropy", "squared")) == "squared":
        return Problem(net.program(), None)
    program, rule, known = net.classifier()
    if classes is not None and rule.classes is None:
        known = net.checked_classes(classes)
    elif net.fixed_classes is None and rule.classes is None and len(y):
        found = distinct(as_labels(y, "y"))
        if len(found) == len(known):
            known = found
        elif not set(found.tolist()) <= set(known.tolist()):
            raise ValueError(
                f"the network has {len(known)} classes, but y holds {len(found)} labels "
                f"({np.array2string(found, separator=', ', threshold=12)}): "
                "change its outputs, or name all the classes with classes="
            )
    return Problem(program, known)


def _guess_loss(y: Any, outputs: int) -> str:
    if isinstance(y, HyperArray) or (
        isinstance(y, list | tuple) and y and isinstance(y[0], HyperArray)
    ):
        return "squared"
    values = gate.unmasked(y, "y")
    if values.dtype == object and values.size and isinstance(values.flat[0], float | complex):
        values = np.array(values.tolist())
    is_column = values.shape[1:] == (1,) and values.dtype.kind not in "fc" and values.size
    if is_column and (outputs > 1 or isinstance(values.flat[0], str)):  # it cannot be targets
        return "cross_entropy"
    if values.ndim != 1 or values.dtype.kind == "c":
        return "squared"
    if values.dtype.kind != "f":
        return "cross_entropy"
    require_finite("y", values)
    if not all((slab == np.round(slab)).all() for _, slab in slabs(values)):
        return "squared"
    if outputs == 1 and len(values):
        raise ValueError(
            "y holds whole floats, which could be labels or targets: "
            "pass loss='cross_entropy' or loss='squared'"
        )
    return "cross_entropy"


class Data(NamedTuple):
    x: Array
    y: Array
    weights: Array | None

    def compiled(self, program: Program, part: range | None = None, key: int = 0) -> "Samples":
        part = range(len(self.x)) if part is None else part
        return modules[program.dtype].Samples(self.x, self.y, self.weights, part, key)


def read_data(
    problem: Problem, x: Numbers, y: Any, sample_weight: Any = None, class_weight: Any = None
) -> Data:
    program, classes = problem
    samples, shape = program.samples(x)
    if len(shape) != 1 or not len(samples):
        raise ValueError(
            f"x must be (samples, inputs) with at least one sample, got samples {shape}"
        )
    if classes is None:
        wanted, units = gate.read_as(y, program.algebra, "y"), len(program.steps[-1].bias)
        if wanted.shape[1:-1] not in ((units,), () if units == 1 else (units,)) or wanted.ndim < 2:
            raise ValueError(f"targets must have shape {(*shape, units)}, got {wanted.shape[:-1]}")
        wanted = wanted[:, None] if wanted.ndim == 2 else wanted
        require_finite("y", wanted)
    else:
        wanted = encode(as_labels(y, "y"), classes)[:, None, None]
    if len(wanted) != len(samples):
        raise ValueError(f"x has {len(samples)} samples, but y has {len(wanted)}")
    require_finite("x", samples)
    weights = None
    if sample_weight is not None:
        weights = _read_weights(sample_weight, "sample_weight", len(samples))
    if class_weight is not None:
        if classes is None:
            raise ValueError("class_weight needs class labels, but y holds targets")
        by_class = _class_weights(class_weight, classes, wanted[:, 0, 0])[wanted[:, 0, 0]]
        weights = by_class if weights is None else weights * by_class
    if weights is not None:
        if not weights.any():
            raise ValueError("the weights of all samples are zero: at least one must be positive")
        weights = weights / weights.max()
        weights = (weights / weights.mean(dtype=np.float64)).astype(program.dtype)
    return Data(samples, wanted, weights)


def _read_weights(given: Any, name: str, count: int) -> Array:
    weights = gate.read_reals(given, name)
    if weights.shape != (count,):
        raise ValueError(f"{name} must have shape ({count},), got {weights.shape}")
    require_finite(name, weights)
    if weights.min() < 0:
        raise ValueError(f"{name} must not be negative, got {weights.min()}")
    return weights


def _class_weights(given: Any, classes: Array, numbers: Array) -> Array:
    if isinstance(given, str):
        one_of("class_weight", given, ("balanced",))
        return 1 / np.maximum(np.bincount(numbers, minlength=len(classes)), 1)
    if isinstance(given, Mapping):
        encode(np.array(list(given), object), classes)
        given = [given.get(label, 1) for label in classes.tolist()]
    return _read_weights(given, "class_weight", len(classes))
