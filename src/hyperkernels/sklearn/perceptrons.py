"""The classifier and the regressor: scikit-learn's parameters and protocol around a `Network`."""

import math
from collections.abc import Callable
from typing import Any, Self

import numpy as np
from scipy.sparse import issparse
from sklearn import base
from sklearn.metrics import r2_score
from sklearn.utils import check_array, check_consistent_length, check_random_state, column_or_1d
from sklearn.utils.multiclass import check_classification_targets, unique_labels
from sklearn.utils.validation import check_is_fitted

from hyperkernels._checks import (
    Array,
    one_of,
    real_number,
    whole_number,
)
from hyperkernels.activations.activation import ActivationLike, activations
from hyperkernels.algebras import gate
from hyperkernels.algebras.algebra import REAL, Algebra
from hyperkernels.algebras.gate import Numbers
from hyperkernels.networks.network import Network
from hyperkernels.networks.readouts import Readout
from hyperkernels.networks.training.history import History
from hyperkernels.networks.training.validation import held_count, stratified
from hyperkernels.sklearn.inputs import checked_features, checked_numbers

# scikit-learn's names, in an algebra that has no such activation.
_SPLIT_FORMS: dict[Any, str] = {
    "logistic": "split_sigmoid",
    "relu": "split_relu",
    "tanh": "split_tanh",
}


class _Plateau:
    """A figure that has not risen by `tol` for more than `wait` epochs, as in scikit-learn."""

    def __init__(self, tol: float | None, wait: int) -> None:
        self.tol = -math.inf if tol is None else real_number("tol", tol, least=0)
        self.wait, self.best, self.stale = whole_number("n_iter_no_change", wait, 1), -math.inf, 0

    def is_reached(self, figure: float) -> bool:
        self.stale = self.stale + 1 if figure < self.best + self.tol else 0
        self.best = max(self.best, figure)
        return self.stale > self.wait


class _Perceptron(base.BaseEstimator):  # type: ignore[misc]
    network_: Network

    def __init__(
        self,
        hidden_layer_sizes: Any = (100,),
        activation: ActivationLike = None,
        *,
        algebra: str | Algebra | None = None,
        readout: Readout = "real",
        normalize: bool | None = None,
        solver: str = "adam",
        alpha: float = 1e-4,
        batch_size: int | str = "auto",
        learning_rate: str = "cosine",
        learning_rate_init: float = 0.01,
        max_iter: int = 100,
        shuffle: bool = True,
        random_state: Any = None,
        verbose: bool = False,
        warm_start: bool = False,
        momentum: float = 0.9,
        early_stopping: bool = False,
        validation_fraction: float = 0.1,
        beta_1: float = 0.9,
        beta_2: float = 0.999,
        epsilon: float = 1e-8,
        tol: float | None = None,
        n_iter_no_change: int = 10,
        class_weight: Any = None,
    ) -> None:
        self.hidden_layer_sizes = hidden_layer_sizes
        self.activation = activation
        self.algebra = algebra
        self.readout = readout
        self.normalize = normalize
        self.solver = solver
        self.alpha = alpha
        self.batch_size = batch_size
        self.learning_rate = learning_rate
        self.learning_rate_init = learning_rate_init
        self.max_iter = max_iter
        self.shuffle = shuffle
        self.random_state = random_state
        self.verbose = verbose
        self.warm_start = warm_start
        self.momentum = momentum
        self.early_stopping = early_stopping
        self.validation_fraction = validation_fraction
        self.beta_1 = beta_1
        self.beta_2 = beta_2
        self.epsilon = epsilon
        self.tol = tol
        self.n_iter_no_change = n_iter_no_change
        self.class_weight = class_weight

    def _start(self, x: Numbers, y: Any, classes: Any) -> Network:
        raise NotImplementedError

    def _targets(self, y: Any) -> Any:
        raise NotImplementedError

    def _strata(self, y: Any) -> Array:
        """The groups of samples that validation takes equal shares of."""
        raise NotImplementedError

    def _loss_unit(self, y: Any) -> float:
        raise NotImplementedError

    def _score(self, x: Numbers, y: Any, weights: Any, /) -> float:
        """`score`, on inputs that have been checked."""
        raise NotImplementedError

    def _new_network(self, given: Algebra, x: Numbers, outputs: int, **options: Any) -> Network:
        algebra, f = self.algebra or ("complex" if given is REAL else given), self.activation
        if f in _SPLIT_FORMS and f not in activations(algebra):
            f = _SPLIT_FORMS[f]
        return Network.mlp(
            algebra,
            [x.shape[1], *np.atleast_1d(self.hidden_layer_sizes), outputs],
            f,
            normalize=self.normalize,
            dtype=x.dtype,
            seed=self._seed,
            **options,
        )

    def _train(self, X: Any, y: Any, weights: Any, partial: bool, classes: Any = None) -> Self:
        if y is None:
            raise ValueError(
                f"{type(self).__name__} requires y to be passed, but the target y is None"
            )
        goes_on = (partial or self.warm_start) and hasattr(self, "network_")
        y = self._targets(y)
        x = checked_features(self, X, reset=not goes_on)
        if not goes_on:
            self._seed = check_random_state(self.random_state).randint(2**31)
            self.network_ = self._start(x, y, classes)
            if hasattr(self, "feature_names_in_"):
                self.network_.columns = tuple(self.feature_names_in_)
            self.loss_curve_: list[float] = []
            self.validation_scores_: list[float] | None = None
            self.best_validation_score_: float | None = None
            self.t_, self.n_layers_ = 0, len(self.network_.layers) + 1
        check_consistent_length(x, y, None if np.isscalar(weights) else weights)
        data, held_out = (x, y, np.full(len(x), weights) if np.isscalar(weights) else weights), None
        if self.early_stopping and not partial and self.solver != "lbfgs":
            data, held_out = self._split(*data)
        scores: list[float] = []
        history = self.network_.fit(
            *data[:2],
            sample_weight=data[2],
            class_weight=self.class_weight,
            loss="cross_entropy" if base.is_classifier(self) else "squared",
            validation=held_out,
            callback=None if partial else self._watcher(y, held_out, scores),
            resume=partial,
            seed=self._seed,
            progress=bool(self.verbose),
            **self._recipe(len(x), partial),
        )
        self.loss_curve_ += history.loss.tolist()
        self.n_iter_, self.loss_ = len(history.loss), history.loss[-1:].sum()
        self.t_ += self.n_iter_ * len(data[0])
        self.best_loss_ = None if held_out else min(self.loss_curve_, default=None)
        if scores:
            self.validation_scores_ = [*(self.validation_scores_ or ()), *scores]
            self.best_validation_score_ = scores[history.best_epoch or 0]
        return self

    def _recipe(self, samples: int, partial: bool) -> dict[str, Any]:
        if self.solver == "lbfgs":
            if partial:
                raise ValueError('partial_fit needs solver="adam" or "sgd", got "lbfgs"')
            decay = real_number("alpha", self.alpha, least=0) / samples
            return {"optimizer": "lbfgs", "epochs": self.max_iter, "weight_decay": decay}
        one_of("learning_rate", self.learning_rate, ("cosine", "constant"))
        return {
            "optimizer": one_of("solver", self.solver, ("adam", "sgd", "lbfgs")),
            "learning_rate": self.learning_rate_init,
            "schedule": "constant" if partial else self.learning_rate,
            "epochs": 1 if partial else self.max_iter,
            "batch_size": 200 if self.batch_size == "auto" else self.batch_size,
            "momentum": self.beta_1 if self.solver == "adam" else self.momentum,
            "second_momentum": self.beta_2,
            "epsilon": self.epsilon,
            "weight_decay": self.alpha,
            "patience": self.n_iter_no_change,
            "shuffle": self.shuffle,
        }

    def _split(self, x: Numbers, y: Any, weights: Any) -> tuple[Any, Any]:
        held = held_count("validation_fraction", self.validation_fraction, len(x))
        is_held = stratified(self._strata(y), held, self._seed)
        weights = None if weights is None else np.asarray(weights)
        kept, held_out = (
            (x[chosen], y[chosen], None if weights is None else weights[chosen])
            for chosen in (~is_held, is_held)
        )
        return kept, held_out

    def _watcher(
        self, y: Any, held_out: Any, scores: list[float]
    ) -> Callable[[int, History], bool] | None:
        """It adds each epoch's validation score to `scores`, and applies `tol`."""
        if held_out is None and self.tol is None:
            return None
        plateau, unit = _Plateau(self.tol, self.n_iter_no_change), self._loss_unit(y)

        def should_stop(_: int, history: History) -> bool:
            if held_out is None:
                return plateau.is_reached(-history.loss[-1] / unit)
            scores.append(self._score(*held_out))
            return plateau.is_reached(scores[-1])

        return should_stop

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Train for `max_iter` epochs, unless `tol` or `early_stopping` ends it sooner."""
        return self._train(X, y, sample_weight, partial=False)

    def _inputs(self, X: Any) -> Numbers:
        check_is_fitted(self, "network_")
        return checked_features(self, X, reset=False)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags


class HypercomplexClassifier(base.ClassifierMixin, _Perceptron):  # type: ignore[misc]
    """`MLPClassifier` in any algebra. The fitted `hk.Network` is `network_`.

    Parameters are `MLPClassifier`'s, but for the exceptions that the manual lists. `algebra` is by
    default the data's, or complex for real data. `activation`, `readout` and `normalize` are as for
    `hk.Network.mlp`, and `class_weight` as for its `fit`. "logistic", and "relu" or "tanh" where
    the algebra has none, mean their split forms.
    """

    def _targets(self, y: Any) -> Array:
        if issparse(y) or np.asarray(y).shape[1:] not in ((), (1,)):
            raise ValueError(
                f"y should be a 1d array of labels, got shape {np.shape(y)}: for multilabel "
                "targets, wrap this estimator in sklearn.multiclass.OneVsRestClassifier"
            )
        labels = column_or_1d(gate.unmasked(y, "y"), warn=True)
        if labels.dtype.kind == "f":
            check_array(labels, ensure_2d=False, input_name="y")
        check_classification_targets(labels)
        return np.asarray(labels)

    def _start(self, x: Numbers, y: Any, classes: Any) -> Network:
        self.classes_ = unique_labels(y if classes is None else classes)
        if len(self.classes_) < 2:
            raise ValueError(
                f"a classifier needs at least two classes, got one class: {self.classes_}"
            )
        codes = getattr(self.readout, "codes", None)
        outputs = len(self.classes_) if self.readout in ("real", "modulus") else 1
        outputs = outputs if codes is None or codes.ndim == 1 else codes.shape[1]
        options = {"readout": self.readout, "classes": self.classes_}
        return self._new_network(self.input_algebra_, x, outputs, **options)

    def _strata(self, y: Any) -> Array:
        return np.asarray(np.unique(y, return_inverse=True)[1])

    def _loss_unit(self, y: Any) -> float:
        return 1

    def _score(self, x: Numbers, y: Any, weights: Any) -> float:
        return float(np.average(self.network_.classify(x) == y, weights=weights))

    def partial_fit(self, X: Any, y: Any, classes: Any = None, sample_weight: Any = None) -> Self:
        """One more epoch. The first call needs all the `classes`."""
        if classes is None and not hasattr(self, "network_"):
            raise ValueError("classes must be passed on the first call to partial_fit")
        known = getattr(self, "classes_", classes)
        if classes is not None and not np.array_equal(unique_labels(classes), unique_labels(known)):
            raise ValueError(f"classes must stay {known}, got {classes}")
        return self._train(X, y, sample_weight, True, classes)

    def predict(self, X: Any) -> Array:
        x = self._inputs(X)
        return self.network_.classify(x)

    def predict_proba(self, X: Any) -> Array:
        x = self._inputs(X)
        return self.network_.predict_proba(x)[:, np.argsort(self.network_.classes)]

    def predict_log_proba(self, X: Any) -> Array:
        with np.errstate(divide="ignore"):
            return np.asarray(np.log(self.predict_proba(X)))

    def decision_function(self, X: Any) -> Array:
        """A score for each class; of two classes, the second's lead."""
        x = self._inputs(X)
        scores, owners = self.network_.scores(x), self.network_.classifier()[1].owners
        if owners is not None:  # a class of several quadrants has the score of its best
            scores = np.column_stack([scores[:, owners == k].max(1) for k in np.unique(owners)])
        scores = scores[:, np.argsort(self.network_.classes)]
        return np.asarray(scores[:, 1] - scores[:, 0] if scores.shape[1] == 2 else scores)


class HypercomplexRegressor(base.RegressorMixin, _Perceptron):  # type: ignore[misc]
    """`MLPRegressor` in any algebra, with the parameters of `HypercomplexClassifier`.

    Targets may be real, complex or a `HyperArray`, and predictions are of the same kind.
    """

    def _targets(self, y: Any) -> Numbers:
        return checked_numbers(y, "y", ensure_2d=False)

    def _start(self, x: Numbers, y: Any, classes: Any) -> Network:
        if self.class_weight is not None:
            raise ValueError("class_weight is for a classifier: pass fit a sample_weight")
        self.target_algebra_, self.n_outputs_ = gate.read(y)[0], y.size // len(y)
        given = gate.common_algebra(self.input_algebra_, self.target_algebra_)
        return self._new_network(given, x, self.n_outputs_)

    def _strata(self, y: Any) -> Array:
        return np.zeros(len(y), np.intp)

    def _loss_unit(self, y: Any) -> float:
        """The loss of the best constant, so that `tol` does not depend on the targets' units."""
        return float(gate.parts(y).var(axis=0, dtype=np.float64).sum(axis=-1).mean()) or 1

    def partial_fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """One more epoch."""
        return self._train(X, y, sample_weight, partial=True)

    def predict(self, X: Any) -> Numbers:
        return self._predict(self._inputs(X))

    def _predict(self, x: Numbers) -> Numbers:
        outputs = self.network_(x)
        outputs = outputs.real if self.target_algebra_ is REAL else outputs
        return outputs[:, 0] if self.n_outputs_ == 1 else outputs

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """R², with squared Euclidean distances, averaged over the outputs."""
        return self._score(self._inputs(X), self._targets(y), sample_weight)

    def _score(self, x: Numbers, y: Any, sample_weight: Any) -> float:
        algebra, both = gate.read_together(y, self._predict(x))
        wanted, found = (gate.embedded(p, algebra).reshape(len(p), -1, algebra.dim) for p in both)
        check_consistent_length(wanted, found, sample_weight)
        if wanted.shape != found.shape:
            raise ValueError(f"y must have {found.shape[1]} outputs, got {wanted.shape[1]}")
        if len(wanted) < 2:  # undefined, as scikit-learn will say
            return float(r2_score(wanted[..., 0], found[..., 0]))
        weights = np.ones(len(wanted)) if sample_weight is None else np.asarray(sample_weight)
        # Taken from one sample, the offsets of a constant component are exactly 0.
        origin = wanted[weights.argmax()].astype(np.float64)
        centre = origin + np.average(wanted - origin, axis=0, weights=weights)
        # Once centred, each component counts as one more sample of its output.
        wanted, found = (np.concatenate((p - centre).transpose(2, 0, 1)) for p in (wanted, found))
        return float(r2_score(wanted, found, sample_weight=np.tile(weights, algebra.dim)))

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = True
        return tags
