"""Sweeps of other libraries' models and of plain functions, a chunk of pixels at a time."""

import sys
from collections.abc import Callable
from typing import Any

import numpy as np

from hyperkernels._checks import Array, allocate
from hyperkernels._progress import Report
from hyperkernels.algebras import gate
from hyperkernels.algebras.algebra import REAL
from hyperkernels.algebras.gate import Numbers
from hyperkernels.algebras.hyperarray import HyperArray
from hyperkernels.boundaries.planes import Plane, plane_for
from hyperkernels.networks.conversion import UnknownModuleError
from hyperkernels.networks.labels import as_labels, distinct, encode, label_type
from hyperkernels.networks.network import Network

CHUNK_PIXELS, CHUNK_REALS = 2**14, 2**20
MAX_FOUND_CLASSES = 2**16 - 1


def _is_module(model: Any) -> bool:
    return "torch" in sys.modules and isinstance(model, sys.modules["torch"].nn.Module)


def as_network(model: Any) -> Network | None:
    """The network that the kernels can run in this model's place, if there is one."""
    if isinstance(model, Network):
        return model
    if type(model).__module__ == "hyperkernels.sklearn":
        return getattr(model, "network_", None)
    if type(model).__name__ == "MLPClassifier" and type(model).__module__.startswith("sklearn."):
        return Network.from_sklearn(model)
    if _is_module(model):
        try:
            return Network.from_torch(model)
        except UnknownModuleError:
            return None
    return None


def plane_of(model: Any, net: Network | None, plane: Any) -> Plane:
    if not isinstance(plane, Plane) and hasattr(model, "n_features_in_"):
        first = model.steps[0][1] if hasattr(model, "steps") else model
        plane = plane_for(plane, getattr(first, "input_algebra_", REAL), model.n_features_in_)
    if net is not None:
        return plane_for(plane, net.algebra, net.layers[0].inputs)
    return plane if isinstance(plane, Plane) else plane_for(plane, REAL, 2)


def _call_module(module: Any, points: Numbers) -> Numbers:
    torch = sys.modules["torch"]
    batch = torch.from_numpy(points.parts if isinstance(points, HyperArray) else points)
    like = next(module.parameters(), torch.zeros(0))
    dtype = like.dtype.to_real()
    batch = batch.to(like.device, dtype.to_complex() if batch.is_complex() else dtype)
    modes = {part: part.training for part in module.modules()}
    try:
        with torch.no_grad():
            result = module.eval()(batch).numpy(force=True)
    finally:
        for part, mode in modes.items():
            part.training = mode
    return gate.array(result, points.algebra) if result.ndim == 3 else result


def _predictor(model: Any) -> Callable[[Numbers], Any]:
    if _is_module(model):
        return lambda points: _call_module(model, points)
    if hasattr(model, "feature_names_in_") and "pandas" in sys.modules:
        frame = sys.modules["pandas"].DataFrame
        return lambda points: model.predict(frame(points, columns=model.feature_names_in_))
    predict = getattr(model, "predict", model)
    if not callable(predict):
        raise TypeError(
            f"a model must be an hk.Network, a fitted estimator or a callable, got {model!r:.80}"
        )
    return predict  # type: ignore[no-any-return]


class _ScoresAfterAll(Exception):
    """One float per point looked like labels, until one was not whole."""


class Predictions:
    """Turns a model's answers into class numbers.

    An answer is one label per point, or scores: a column per class, or one float whose sign
    picks between two. A point whose answer is not finite is undefined, and numbered -1.
    """

    def __init__(self, model: Any, plane: Plane, classes: Any) -> None:
        self.model, self.plane = model, plane
        classes = getattr(model, "classes_", None) if classes is None else classes
        self.named = None if classes is None else as_labels(classes, "classes")
        self.classes = self.named
        self.floats_are_scores = False

    def labels_at(self, x: Array, y: Array) -> Array:
        step = self._chunk()
        chunks = [self._numbers(x[i : i + step], y[i : i + step]) for i in range(0, len(x), step)]
        return np.concatenate(chunks)

    def _chunk(self) -> int:
        return max(1, min(CHUNK_PIXELS, CHUNK_REALS // self.plane.vectors[0].size))

    def _numbers(self, x: Array, y: Array) -> Array:
        answer = _predictor(self.model)(self.plane.at(x, y))
        values = answer.real if isinstance(answer, HyperArray) else gate.unmasked(answer, "labels")
        if values.ndim not in (1, 2) or len(values) != len(x) or not values.size:
            raise ValueError(
                f"for {len(x)} points the model must return labels ({len(x)},) or scores "
                f"({len(x)}, classes), got shape {values.shape}"
            )
        values = values.reshape(len(x), -1)
        defined: Any = np.ones(len(x), bool)
        if values.dtype.kind in "fc":
            defined = np.isfinite(gate.parts(answer)).reshape(len(x), -1).all(axis=1)
        numbers = np.full(len(x), -1)
        is_number = values.dtype.kind == "c" or isinstance(answer, HyperArray)
        if values.shape[1] > 1 or is_number or self.floats_are_scores:
            numbers[defined] = self._from_scores(values[defined].real)
        elif defined.any():
            numbers[defined] = self._from_labels(values[defined, 0])
        return numbers

    def _from_scores(self, scores: Array) -> Array:
        count = max(2, scores.shape[1])
        self.classes = np.arange(count) if self.named is None else self.named
        if len(self.classes) != count:
            raise ValueError(f"the model scores {count} classes, got {len(self.classes)} labels")
        return scores[:, 0] > 0 if scores.shape[1] == 1 else scores.argmax(axis=1)

    def _from_labels(self, labels: Array) -> Array:
        found = distinct(labels)
        is_named = self.named is not None and np.isin(found, self.named).all()
        if found.dtype.kind == "f" and not is_named and (found % 1 != 0).any():
            raise _ScoresAfterAll
        if self.named is None:
            known = found[:0] if self.classes is None else self.classes
            self.classes = np.concatenate([known, np.setdiff1d(found, known)])
            if len(self.classes) > MAX_FOUND_CLASSES:
                raise ValueError(f"the model gives more than {MAX_FOUND_CLASSES} different labels")
        assert self.classes is not None
        return encode(labels, self.classes)

    def sweep(self, x: Array, y: Array, report: Report) -> tuple[Array, Array]:
        """The labels of a grid, and the classes."""
        try:
            stored = self._fill(x, y, report)
        except _ScoresAfterAll:
            self.classes, self.floats_are_scores = self.named, True
            stored = self._fill(x, y, report)
        classes = np.arange(0) if self.classes is None else self.classes
        order = np.argsort(classes) if self.named is None else np.arange(len(classes))
        self.classes = classes[order]
        table = np.append(-1, np.argsort(order)).astype(label_type(len(classes)))
        for start in range(0, len(stored), CHUNK_PIXELS):
            stored[start : start + CHUNK_PIXELS] = table[stored[start : start + CHUNK_PIXELS]]
        return stored.reshape(len(y), len(x)), self.classes

    def _fill(self, x: Array, y: Array, report: Report) -> Array:
        """Class numbers plus 1, in a type that widens as classes turn up."""
        total, step = len(x) * len(y), self._chunk()
        stored = allocate((total,), label_type(0 if self.classes is None else len(self.classes)))
        for start in range(0, total, step):
            rows, columns = np.divmod(np.arange(start, min(start + step, total)), len(x))
            numbers = self._numbers(x[columns], y[rows])
            if self.classes is not None:
                stored = stored.astype(label_type(len(self.classes)), copy=False)
            stored[start : start + step] = numbers + 1
            if report:
                report(start / total)
        return stored
