"""Sweeps of other libraries' models and of plain functions, a chunk of pixels at a time."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np

from hyperkernels._checks import Array, allocate, real_number
from hyperkernels._progress import Report
from hyperkernels.algebras import gate
from hyperkernels.algebras.algebra import REAL
from hyperkernels.algebras.gate import Numbers
from hyperkernels.algebras.hyperarray import HyperArray
from hyperkernels.boundaries import estimators, torch_modules
from hyperkernels.boundaries.pipelines import UnknownStepError, estimator_network
from hyperkernels.boundaries.planes import Grid, Plane, plane_for
from hyperkernels.networks.conversion import UnknownModuleError
from hyperkernels.networks.labels import as_labels, distinct, encode, label_type
from hyperkernels.networks.layers.dense import Dense
from hyperkernels.networks.network import Network
from hyperkernels.networks.tables import require_columns

CHUNK_PIXELS, CHUNK_REALS = 2**14, 2**20
MAX_FOUND_CLASSES = 2**16 - 1
PROBE_POINTS = 2**12


def converted(model: Any, plane: Any = None) -> Network:
    """The network that the kernels can run in this model's place."""
    if isinstance(model, Network):
        return model
    if not torch_modules.is_module(model):
        return estimator_network(model)
    is_needed = isinstance(plane, Plane) and torch_modules.module_inputs(model) is None
    return Network.from_torch(model, inputs=plane.shape if is_needed else None)


def as_network(model: Any, plane: Any) -> Network | None:
    try:
        return converted(model, plane)
    except (UnknownModuleError, UnknownStepError):
        return None


def swept_network(model: Any, plane: Any, threshold: float | None) -> Network | None:
    """`as_network`, with its one output parted at the threshold if there is one."""
    net = as_network(model, plane)
    if threshold is None:
        return net
    threshold = real_number("threshold", threshold)
    if hasattr(estimators.owner(model), "classes_"):
        raise ValueError(
            "threshold= parts one score, but a classifier predicts labels: "
            "sweep lambda x: model.predict_proba(x)[:, 1]"
        )
    if net is None:
        return None
    outputs = net.with_readout()[0].graph.output.shape[0]
    if outputs != 1 or net.readout != "real":
        raise ValueError(
            "threshold= needs one output under the 'real' readout, "
            f"got {outputs} under {net.readout!r}"
        )
    lead = Dense(np.ones((1, 1), net.dtype), -threshold)
    return Network([net, lead], classes=net.classes)


def plane_of(model: Any, net: Network | None, plane: Any) -> Plane:
    if net is not None and isinstance(plane, Plane) and plane.columns is not None:
        if plane.columns.has_text:
            raise ValueError(
                "this model takes only numbers, but the plane's table has text columns"
            )
        if plane.columns.frame_type is not None:
            require_columns(plane.columns.frame(plane.columns.vectors()), net.columns)
    if torch_modules.is_module(model):
        inputs = torch_modules.module_inputs(model)
        if inputs is None and net is not None and net.inputs == (2,):  # as if it were called
            inputs = None if isinstance(plane, Plane) else (REAL, 2)
    else:
        inputs = None if isinstance(plane, Plane) else estimators.estimator_inputs(model)
    if inputs is not None:
        plane = plane_for(plane, inputs[0], (inputs[1],))
    if net is not None:
        return plane_for(plane, net.algebra, net.inputs)
    return plane if isinstance(plane, Plane) else plane_for(plane, REAL, (2,))


def predictor_on(
    model: Any, plane: Plane, method: str = "predict"
) -> Callable[[Array, Array], Any]:
    """The model's answers at coordinates. It gets a frame where text or names need one."""
    predict, columns = _predictor(model, method), plane.columns
    wants_names = hasattr(estimators.owner(model), "feature_names_in_")
    if columns is not None and columns.frame_type and (columns.has_text or wants_names):
        return partial(_on_frame, predict, plane)
    return partial(_on_points, predict, plane)


def _on_frame(predict: Callable[[Any], Any], plane: Any, x: Array, y: Array) -> Any:
    return predict(plane.columns.frame(plane.at(x, y).real))


def _on_points(predict: Callable[[Numbers], Any], plane: Plane, x: Array, y: Array) -> Any:
    return predict(plane.at(x, y))


def chunk_size(plane: Plane) -> int:
    return max(1, min(CHUNK_PIXELS, CHUNK_REALS // plane.vectors[0].size))


def pixel_chunks(plane: Plane, x: Array, y: Array) -> Iterator[tuple[slice, Array, Array]]:
    """A grid's pixels, row by row: where each chunk lies among them, and its coordinates."""
    total, step = len(x) * len(y), chunk_size(plane)
    for start in range(0, total, step):
        rows, columns = np.divmod(np.arange(start, min(start + step, total)), len(x))
        yield slice(start, start + step), x[columns], y[rows]


def _predictor(model: Any, method: str) -> Callable[[Numbers], Any]:
    if torch_modules.is_exported(model):
        model = model.module()
    if torch_modules.is_module(model):
        return torch_modules.ModuleFunction(model)
    if callable(getattr(estimators.owner(model), method, None)):
        return estimators.EstimatorFunction(model, method)
    if not callable(model):
        raise TypeError(
            f"a model must be an hk.Network, a fitted estimator or a callable, got {model!r:.80}"
        )
    return model  # type: ignore[no-any-return]


def _default_threshold(scores: Array) -> float:
    if scores.size and 0 <= scores.min() < 0.5 < scores.max() <= 1:
        raise ValueError(
            "the model's one score stays within [0, 1], like a probability, and a score is parted "
            "at 0 by default: pass threshold=0.5, or wherever its two classes meet"
        )
    return 0.0


class _ScoresAfterAll(ValueError):
    """One float per point looked like labels on the probe, until these were not whole."""

    def __init__(self, scores: Array) -> None:
        super().__init__("the model gave whole labels, and now a fraction: pass threshold=")
        self.scores = scores


class Predictions:
    """Turns a model's answers into class numbers.

    An answer is one label per point, or scores: a column per class, or one number that picks the
    second of two where it exceeds a threshold. A point whose answer is not finite is undefined,
    and numbered -1.

    Attributes:
        threshold: The one given, or else the one decided on. None while answers are labels.
    """

    def __init__(self, model: Any, plane: Plane, classes: Any, threshold: float | None) -> None:
        self.predict, self.plane = predictor_on(model, plane), plane
        classes = estimators.known_classes(model) if classes is None else classes
        self.named = None if classes is None else as_labels(classes, "classes")
        self.classes = self.named
        self.threshold = None if threshold is None else real_number("threshold", threshold)
        self.is_probability = torch_modules.ends_in_probability(model)
        self.probed: Array | None = None
        self.has_fixed_classes = self.named is not None  # or else they grow as labels turn up

    def labels_at(self, x: Array, y: Array) -> Array:
        step = chunk_size(self.plane)
        chunks = [self._numbers(x[i : i + step], y[i : i + step]) for i in range(0, len(x), step)]
        return np.concatenate(chunks)

    def _answers(self, x: Array, y: Array) -> tuple[Array, Array, bool]:
        """The (defined points, columns) real answers, which are defined, and if they were real."""
        answer = self.predict(x, y)
        values = answer.real if isinstance(answer, HyperArray) else gate.unmasked(answer, "labels")
        if values.shape[2:] == (1,):
            values = values[..., 0]
        if values.ndim not in (1, 2) or len(values) != len(x) or not values.size:
            raise ValueError(
                f"for {len(x)} points the model must return labels ({len(x)},) or scores "
                f"({len(x)}, classes), got shape {values.shape}"
            )
        defined: Any = np.ones(len(x), bool)
        if values.dtype.kind in "fc":
            defined = np.isfinite(gate.parts(answer)).reshape(len(x), -1).all(axis=1)
        is_real = values.dtype.kind != "c" and not isinstance(answer, HyperArray)
        return values.reshape(len(x), -1)[defined].real, defined, is_real

    def _numbers(self, x: Array, y: Array) -> Array:
        values, defined, is_real = self._answers(x, y)
        is_one_float = values.shape[1] == 1 and values.dtype.kind == "f"
        if is_one_float and self.threshold is None and self.probed is None:
            self._decide(is_real)
        numbers = np.full(len(x), -1)
        if values.shape[1] > 1 or self.threshold is not None:
            numbers[defined] = self._from_scores(values)
        elif defined.any():
            numbers[defined] = self._from_labels(values[:, 0])
        return numbers

    def _decide(self, is_real: bool) -> None:
        """What one float means. Only the plane decides, so that every window decides alike."""
        if self.is_probability:
            self.threshold = 0.5
            return
        x0, x1, y0, y1 = self.plane.extent
        # Scattered, since on a lattice a score may happen to be whole throughout.
        inside = np.random.default_rng(0).uniform((x0, y0), (x1, y1), (PROBE_POINTS, 2))
        points = np.vstack([inside, [(x0, y0), (x0, y1), (x1, y0), (x1, y1)]])
        step = chunk_size(self.plane)
        chunks = np.split(points, range(step, len(points), step))
        self.probed = np.concatenate([self._answers(*chunk.T)[0].ravel() for chunk in chunks])
        if not (is_real and self._are_labels(self.probed)):
            self.threshold = _default_threshold(self.probed)

    def _are_labels(self, floats: Array) -> bool:
        is_named = self.named is not None and np.isin(floats, self.named).all()
        return bool(is_named or (floats % 1 == 0).all())

    def _from_scores(self, scores: Array) -> Array:
        count = max(2, scores.shape[1])
        self.classes = np.arange(count) if self.named is None else self.named
        self.has_fixed_classes = True
        if len(self.classes) != count:
            raise ValueError(f"the model scores {count} classes, got {len(self.classes)} labels")
        if self.threshold is None:
            return np.asarray(scores.argmax(axis=1))
        if scores.shape[1] > 1 or scores.dtype.kind not in "biuf":
            raise ValueError(
                f"threshold= needs one number per point, got {scores.shape[1]} of {scores.dtype}"
            )
        return scores[:, 0] > self.threshold

    def _from_labels(self, labels: Array) -> Array:
        found = distinct(labels)
        if found.dtype.kind == "f" and not self._are_labels(found):
            raise _ScoresAfterAll(found)
        if self.named is None:
            known = found[:0] if self.classes is None else self.classes
            self.classes = np.concatenate([known, np.setdiff1d(found, known)])
            if len(self.classes) > MAX_FOUND_CLASSES:
                raise ValueError(f"the model gives more than {MAX_FOUND_CLASSES} different labels")
        assert self.classes is not None
        return encode(labels, self.classes)

    def sweep(self, grid: Grid, report: Report) -> tuple[Array, Array]:
        """The labels of a grid, and the classes."""
        x, y = grid.axes(self.plane.extent)
        try:
            stored = self._fill(x, y, report)
        except _ScoresAfterAll as late:
            if grid.shape != grid.whole:  # other windows have taken them for labels
                raise
            seen = late.scores if self.probed is None else np.append(self.probed, late.scores)
            self.classes, self.threshold = self.named, _default_threshold(seen)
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
        total = len(x) * len(y)
        stored = allocate((total,), label_type(0 if self.classes is None else len(self.classes)))
        for chunk, across, down in pixel_chunks(self.plane, x, y):
            numbers = self._numbers(across, down)
            if self.classes is not None:
                stored = stored.astype(label_type(len(self.classes)), copy=False)
            stored[chunk] = numbers + 1
            if report:
                report(chunk.start / total)
        return stored
