"""scikit-learn's classifiers as networks, with any affine steps folded into the first layer."""

from typing import Any

import numpy as np

from hyperkernels._checks import Array
from hyperkernels.algebras import gate
from hyperkernels.algebras.gate import Numbers
from hyperkernels.algebras.products import matmul
from hyperkernels.networks.layers.dense import Dense
from hyperkernels.networks.network import Network


class UnknownStepError(TypeError, ValueError):
    """An estimator that no network of ours equals."""


def _kind(estimator: Any) -> str:
    """Its exact type, since a subclass may compute anything."""
    is_known = type(estimator).__module__.startswith(("sklearn.", "hyperkernels.sklearn"))
    return type(estimator).__name__ if is_known else ""


def estimator_network(model: Any) -> Network:
    kind = _kind(model)
    if kind.endswith("SearchCV") and hasattr(model, "best_estimator_"):
        return estimator_network(model.best_estimator_)
    if kind.startswith("Hypercomplex") and hasattr(model, "network_"):
        found: Network = model.network_
        return found
    if kind == "MLPClassifier":
        return Network.from_sklearn(model)
    if kind == "Pipeline":
        net = estimator_network(model.steps[-1][1])
        first, *rest = net.layers
        weight, bias = (_in_double(z) for z in (first.weight, first.bias))
        for _, step in reversed(model.steps[:-1]):
            weight, bias = _after(step, weight, bias)
        first = Dense(weight, bias, first.activation, normalize=first.normalize)
        net = Network([first, *rest], net.readout, net.classes)
    elif kind in ("LogisticRegression", "LogisticRegressionCV") and _is_softmax(model):
        weight = model.coef_.toarray() if hasattr(model.coef_, "toarray") else model.coef_
        net = Network([Dense(weight, model.intercept_)], classes=model.classes_)
    else:
        raise UnknownStepError(f"cannot convert {type(model).__name__}, or it is not fitted")
    if hasattr(model, "feature_names_in_"):
        net.columns = tuple(model.feature_names_in_)
    return net


def _is_softmax(model: Any) -> bool:
    """Older releases may normalise one sigmoid for each class, or double a binary score."""
    if not hasattr(model, "coef_"):
        return False
    scheme = getattr(model, "multi_class", None)
    if len(model.classes_) == 2:
        return scheme != "multinomial"
    return bool(scheme != "ovr" and model.solver != "liblinear")


def _in_double(z: Numbers) -> Numbers:
    algebra, parts = gate.read(z)
    return gate.wrap(algebra, parts.astype(np.float64))


def _after(step: Any, weight: Numbers, bias: Numbers) -> tuple[Numbers, Numbers]:
    """The layer that gives on a step's input what this one gives on its output."""
    kind, inputs = _kind(step), weight.shape[1]
    centre: Numbers = None
    spread: Array | None = None
    if step is None or (isinstance(step, str) and step == "passthrough"):
        return weight, bias
    if kind == "Pipeline":
        for _, inner in reversed(step.steps):
            weight, bias = _after(inner, weight, bias)
        return weight, bias
    if kind == "StandardScaler":
        centre, spread = step.mean_ if step.with_mean else None, step.scale_
    elif kind == "RobustScaler":
        centre, spread = step.center_, step.scale_
    elif kind == "HypercomplexScaler":
        centre, spread = step.mean_, step.scale_
    elif kind == "MaxAbsScaler" and not getattr(step, "clip", False):
        spread = step.scale_
    elif kind == "MinMaxScaler" and not step.clip:
        centre, spread = -step.min_ / step.scale_, 1 / step.scale_
    elif kind in ("PCA", "IncrementalPCA", "TruncatedSVD"):
        sizes = np.ones(inputs)
        if getattr(step, "whiten", False):
            sizes = np.sqrt(step.explained_variance_)
            sizes = sizes.clip(np.finfo(sizes.dtype).eps)
        weight, centre = matmul(weight / sizes, step.components_), getattr(step, "mean_", None)
    else:
        raise UnknownStepError(
            f"cannot convert the step {step!r:.80}: it is not a known affine one"
        )
    weight = weight if spread is None else weight / spread
    return weight, bias if centre is None else bias - matmul(weight, centre)
