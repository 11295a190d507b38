"""What a fitted estimator takes and gives, read through pipelines, searches and ensembles."""

import sys
from typing import Any

import numpy as np

from hyperkernels._checks import Array
from hyperkernels.algebras.algebra import REAL, Algebra
from hyperkernels.algebras.frames import is_frame
from hyperkernels.algebras.gate import Numbers

MULTILABEL = (
    "wanted one class per point, got a multilabel or multi-output classifier: sweep one of its "
    "outputs, as with lambda x: model.predict(x)[:, 0]"
)


def owner(model: Any) -> Any:
    """The estimator, where the model is its `predict` method."""
    is_predict = getattr(model, "__name__", None) == "predict"
    return getattr(model, "__self__", model) if is_predict else model


def _innermost(estimator: Any, end: int) -> Any:
    """The member that reads the input (end 0), or that gives the answer (end -1)."""
    if hasattr(estimator, "named_steps"):
        members = [step for _, step in estimator.steps if step not in (None, "passthrough")]
    elif hasattr(estimator, "calibrated_classifiers_"):
        members = [calibrated.estimator for calibrated in estimator.calibrated_classifiers_]
    elif hasattr(estimator, "estimators_"):
        members = list(estimator.estimators_)
    else:
        names = ("best_estimator_", "estimator_", "regressor_")
        members = [getattr(estimator, name) for name in names if hasattr(estimator, name)]
    return _innermost(members[end], end) if members else estimator


def estimator_inputs(model: Any) -> tuple[Algebra, int] | None:
    """The algebra and number of the inputs, if the model is a fitted estimator."""
    estimator = owner(model)
    first = _innermost(estimator, 0)
    inputs = getattr(estimator, "n_features_in_", getattr(first, "n_features_in_", None))
    return None if inputs is None else (getattr(first, "input_algebra_", REAL), inputs)


def _centres(model: Any) -> Array:
    return np.asarray(getattr(_innermost(owner(model), -1), "cluster_centers_", ()))


def known_classes(model: Any) -> Any:
    """A classifier's classes or a clustering's numbers, and otherwise None."""
    classes = getattr(model, "classes_", None)
    if isinstance(classes, list) and any(np.ndim(labels) for labels in classes):
        raise ValueError(MULTILABEL)
    clusters = len(_centres(model))
    return np.arange(clusters) if classes is None and clusters else classes


class EstimatorFunction:
    """Calls a method on points in the form that the estimator was fitted on."""

    def __init__(self, model: Any, method: str) -> None:
        self.estimator, self.method = owner(model), method
        self.is_float32 = _centres(model).dtype == np.float32  # k-means then takes nothing else

    def __call__(self, points: Numbers) -> Any:
        is_array = not is_frame(points)
        if is_array and self.is_float32 and points.dtype == np.float64:
            points = points.astype(np.float32)
        if is_array and hasattr(self.estimator, "feature_names_in_") and "pandas" in sys.modules:
            columns = self.estimator.feature_names_in_
            points = sys.modules["pandas"].DataFrame(points, columns=columns)
        answer = getattr(self.estimator, self.method)(points)
        gives_labels = self.method == "predict" and hasattr(self.estimator, "classes_")
        if gives_labels and np.shape(answer)[1:] not in ((), (1,)):
            raise ValueError(MULTILABEL)
        return answer
