"""Reads what `fit` is given: samples, labels or targets, and their weights."""

import math
from typing import Any, NamedTuple

import numpy as np

from hyperkernels._checks import Array, one_of, require_finite
from hyperkernels._nodes import Shape
from hyperkernels.algebras import gate
from hyperkernels.algebras.algebra import REAL
from hyperkernels.algebras.frames import column_names
from hyperkernels.algebras.gate import Numbers
from hyperkernels.algebras.hyperarray import HyperArray
from hyperkernels.networks.graph import Graph
from hyperkernels.networks.labels import as_labels, distinct, encode, slabs
from hyperkernels.networks.predictor import Predictor
from hyperkernels.networks.program import Program
from hyperkernels.networks.tables import Targets, require_finite_table
from hyperkernels.networks.training.moments import Moments
from hyperkernels.networks.training.own_loss import LossFunction


class Problem(NamedTuple):
    """What the loss is computed on: either `classes` or `targets`."""

    program: Program
    classes: Array | None
    targets: Targets | None
    own_loss: LossFunction | None = None


def pose(
    net: Predictor, x: Numbers, y: Any, loss: str | LossFunction | None, classes: Any = None
) -> Problem:
    program = net.program_for(x)
    (outputs, *positions), leading = program.graph.output.shape, program.samples(x)[1]
    y = y if positions else _in_one_row(y, leading)
    own_loss, loss = (loss, None) if callable(loss) else (None, loss)
    if loss is None and positions:
        loss = "squared"
    if loss is None:
        is_classifier = classes is not None or getattr(net.readout, "classes", None) is not None
        is_classifier |= net.fixed_classes is not None and net.targets is None
        if own_loss and outputs == 1 and not is_classifier and _is_numeric(y):
            loss = "squared"  # whole numbers too: the function knows what they mean
        loss = loss or _guess_loss(y, outputs, is_classifier)
    if one_of("loss", loss, ("cross_entropy", "squared")) == "squared":
        _require_same_order(y, net.targets)
        algebra, parts = gate.read(y, "y")
        is_flat = parts.ndim == 1 + (len(leading) + len(positions) if positions else 1)
        return Problem(program, None, Targets(is_flat, algebra is REAL, column_names(y)), own_loss)
    with_rule, rule = net.with_readout(program)
    if rule.classes is not None:
        known = rule.classes
    elif classes is not None:
        known = net.checked_classes(classes)
    elif net.fixed_classes is not None and len(net.fixed_classes) == rule.class_count:
        known = net.fixed_classes
    else:
        known = _classes_in(y, rule.class_count, outputs)
    return Problem(program if own_loss else with_rule, known, None, own_loss)


def _in_one_row(values: Any, leading: Shape) -> Any:
    """What belongs to samples on several axes, with those as one."""
    if len(leading) < 2 or values is None:
        return values
    values = values if isinstance(values, HyperArray) else gate.unmasked(values, "y")
    if values.shape[: len(leading)] != leading:
        raise ValueError(
            f"x has samples {leading}, so wanted such a shape first, got {values.shape}"
        )
    return values.reshape(math.prod(leading), *values.shape[len(leading) :])


def _classes_in(y: Any, count: int, outputs: int) -> Array:
    if _has_rows(y):
        names = column_names(y)
        return np.array(names) if names and len(names) == count else np.arange(count)
    labels = as_labels(y, "y")
    found = distinct(labels) if len(labels) else labels
    if len(found) == count:
        return found
    if set(found.tolist()) <= set(range(count)):
        return np.arange(count)
    remedy = "change its outputs, or name all the classes with classes="
    if outputs == 1 and found.dtype.kind in "iuf":
        remedy = f'pass loss="squared" if they are targets; if they are labels, {remedy}'
    raise ValueError(
        f"the network has {count} classes, but y holds {len(found)} labels "
        f"({np.array2string(found, separator=', ', threshold=12)}): {remedy}"
    )


def _is_numeric(y: Any) -> bool:
    return not isinstance(y, HyperArray) and gate.unmasked(y, "y").dtype.kind in "iuf"


def _has_rows(y: Any) -> bool:
    shape = np.shape(y)
    return len(shape) == 2 and shape[1] > 1


def _guess_loss(y: Any, outputs: int, is_classifier: bool) -> str:
    if isinstance(y, HyperArray) or (
        isinstance(y, list | tuple) and y and isinstance(y[0], HyperArray)
    ):
        return "squared"
    values = gate.unmasked(y, "y")
    first = values.flat[0] if values.dtype == object and values.size else None
    if isinstance(first, int | float | complex | np.bool_):
        values = np.array(values.tolist())
    is_column = values.shape[1:] == (1,) and values.size > 0
    if values.dtype.kind in "cV" or not (is_column or values.ndim == 1):
        return "squared"
    if values.dtype.kind not in "iuf":
        return "cross_entropy"
    if is_column and outputs == 1 and not is_classifier:  # it has the very shape of targets
        return "squared"
    if values.dtype.kind != "f":
        return "cross_entropy"
    require_finite("y", values)
    if not all((slab == np.round(slab)).all() for _, slab in slabs(values)):
        return "squared"
    if outputs == 1 and len(values) and not is_classifier:
        raise ValueError(
            "y holds whole floats, which could be labels or targets: "
            'pass loss="cross_entropy" or loss="squared"'
        )
    return "cross_entropy"


def _require_same_order(y: Any, targets: Targets | None) -> None:
    names, before = column_names(y), targets and targets.columns
    if names and before and names != before and set(names) == set(before):
        raise ValueError(f"y has its columns in another order than {list(before)!r:.400}")


class Data(NamedTuple):
    size: int  # samples
    x: Array
    y: Array  # targets, or class numbers as (samples, 1, 1)
    weights: Array | None  # with mean 1
    by_class: Array | None  # each class's weight, which `weights` includes
    x_moments: Moments
    y_moments: Moments | None

    def constant_loss(self) -> float:
        """The least loss of a model that ignores x."""
        if self.y_moments is not None:
            return float(self.y_moments.variance.mean())
        totals = np.zeros(int(self.y.max()) + 1)
        for start, slab in slabs(self.y[:, 0, 0]):
            weights = None if self.weights is None else self.weights[start : start + len(slab)]
            totals += np.bincount(slab, weights, len(totals))
        shares = totals[totals > 0] / totals.sum()
        return float(-shares @ np.log(shares))

    def thinned(self, count: int, graph: Graph) -> "Data":
        """A view of about this many samples, evenly spread along their first axis."""
        step, leading = math.ceil(self.size / count), self.x.shape[: -1 - len(graph.given.shape)]

        def rows(values: Array) -> Array:
            heaviest = (
                0 if self.weights is None else self.weights.argmax() * leading[0] // self.size
            )
            return values[heaviest % step :: step]

        x, y = rows(self.x), self.y
        if y.shape[: len(leading)] == leading:
            y = rows(y)
        else:
            y = rows(y.reshape(*leading, *y.shape[1:])).reshape(-1, *y.shape[1:])
        weights = self.weights
        if weights is not None:
            weights = _mean_one(rows(weights.reshape(leading)).ravel()).astype(weights.dtype)
        moments = self.y_moments and Moments.of(y, graph.output.shape, weights)
        size = len(x) * math.prod(leading[1:])
        return self._replace(size=size, x=x, y=y, weights=weights, y_moments=moments)


def read_data(
    problem: Problem, x: Numbers, y: Any, sample_weight: Any = None, class_weight: Any = None
) -> Data:
    program, classes, *_ = problem
    if problem.own_loss and not (sample_weight is None and class_weight is None):
        raise ValueError(
            "a loss function cannot be combined with sample_weight or class_weight: it gives one "
            "value for a whole batch"
        )
    (samples, leading), graph = program.samples(x), program.graph
    count = math.prod(leading)
    if not (leading and count):
        raise ValueError(
            f"x must have an axis of samples with at least one sample, got samples {leading}"
        )
    if len(graph.output.shape) == 1:
        y = _in_one_row(y, leading)
    if classes is None:
        wanted = _read_targets(problem, y, leading if len(graph.output.shape) > 1 else (count,))
    else:
        numbers = _hot_columns(y, classes) if _has_rows(y) else encode(as_labels(y, "y"), classes)
        wanted = numbers[:, None, None]
        if len(wanted) != count:
            raise ValueError(f"x has {count} samples, but y has {len(wanted)}")
    weights = by_class = None
    if sample_weight is not None:
        weights = _read_weights(_in_one_row(sample_weight, leading), "sample_weight", count)
    if class_weight is not None:
        if classes is None:
            raise ValueError("class_weight needs class labels, but y holds targets")
        by_class = _class_weights(class_weight, classes, numbers)
        weights = by_class[numbers] if weights is None else weights * by_class[numbers]
    if weights is not None:
        weights = _mean_one(weights).astype(program.dtype)
    x_moments, y_moments = _finite_moments("x", x, samples, graph.given.shape, weights), None
    if classes is None:
        y_moments = _finite_moments("y", y, wanted, graph.output.shape, weights)
    return Data(count, samples, wanted, weights, by_class, x_moments, y_moments)


def _finite_moments(
    name: str, given: Any, parts: Array, shape: Shape, weights: Array | None
) -> Moments:
    moments = Moments.of(parts, shape, weights)
    require_finite_table(name, given, parts, -1 - len(shape), ~np.isfinite(moments.variance))
    return moments


def _read_targets(problem: Problem, y: Any, leading: Shape) -> Array:
    """One output, or one channel, needs no axis."""
    _require_same_order(y, problem.targets)
    wanted, shape = (
        gate.read_as(y, problem.program.algebra, "y"),
        problem.program.graph.output.shape,
    )
    given = wanted.shape[:-1]
    if shape[0] == 1 and len(given) == len(leading) + len(shape) - 1:
        wanted = np.expand_dims(wanted, len(leading))
    if wanted.shape[len(leading) : -1] != shape or not given:
        raise ValueError(f"targets must have shape {(*leading, *shape)}, got {given}")
    if given[: len(leading)] != leading:
        count = math.prod(given[: len(leading)])
        raise ValueError(f"x has {math.prod(leading)} samples, but y has {count}: shape {given}")
    return wanted


def _hot_columns(y: Any, classes: Array) -> Array:
    """Class numbers from one-hot rows. Columns that are named after the classes go by name."""
    rows, names = gate.unmasked(y, "y"), column_names(y)
    hot = rows == 1
    is_one_hot = (hot.sum(axis=1) == 1) & (hot | (rows == 0)).all(axis=1)
    if rows.shape[1] != len(classes) or not is_one_hot.all():
        raise ValueError(
            f"y must be one-dimensional class labels, or rows with one 1 and {len(classes) - 1} "
            f"0s, got shape {rows.shape} with the row {rows[is_one_hot.argmin()].tolist()!r:.80}"
        )
    by_name = names is not None and set(names) == set(classes.tolist())
    numbers: Array = encode(np.array(names) if by_name else classes, classes)[hot.argmax(axis=1)]
    return numbers


def _mean_one(weights: Array) -> Array:
    if not weights.any():
        raise ValueError("the weights of all samples are zero: at least one must be positive")
    weights = np.divide(weights, weights.max(), dtype=np.float64)
    return np.asarray(weights / weights.mean())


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
    if hasattr(given, "items"):  # a dict, or a Series such as 1 / y.value_counts()
        # A DataFrame counts its rows, so each label of a one-column y comes as a tuple.
        by_label = {k[0] if type(k) is tuple and len(k) == 1 else k: w for k, w in given.items()}
        is_unlabelled = hasattr(given, "iloc") and list(by_label) == list(range(len(classes)))
        if not is_unlabelled or set(by_label) == set(classes.tolist()):
            encode(np.array(list(by_label), object), classes)
            given = [by_label.get(label, 1) for label in classes.tolist()]
    return _read_weights(given, "class_weight", len(classes))
