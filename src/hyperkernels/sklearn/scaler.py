"""Standard scaling that treats each number as a whole."""

from typing import Any, Self

import numpy as np
from sklearn import base
from sklearn.preprocessing import StandardScaler
from sklearn.utils.validation import check_is_fitted

from hyperkernels._checks import Array
from hyperkernels.algebras import gate
from hyperkernels.algebras.gate import Numbers
from hyperkernels.sklearn.inputs import checked_features, checked_numbers


class HypercomplexScaler(base.OneToOneFeatureMixin, base.TransformerMixin, base.BaseEstimator):  # type: ignore[misc]
    """Centres each feature and divides it by its RMS length, unless that is 0.

    A number with NaN in any component is missing: `fit` leaves it out, and `transform` keeps it.

    Attributes:
        mean_: Each feature's mean, in the data's algebra.
        scale_: Each feature's real divisor.
    """

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        self.__dict__.pop("_moments", None)
        return self.partial_fit(X, y, sample_weight)

    def partial_fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        is_new = not hasattr(self, "_moments")
        parts = self._parts(checked_features(self, X, reset=is_new, allow_nan=True))
        if np.isnan(parts).any():
            parts = np.where(np.isnan(parts).any(axis=-1, keepdims=True), np.nan, parts)
        moments: Any = StandardScaler() if is_new else self._moments
        self._moments: Any = moments.partial_fit(parts.reshape(len(parts), -1), None, sample_weight)
        # StandardScaler gives a scale of 1 to a component that is constant but for rounding.
        varies = np.isclose(moments.scale_**2, moments.var_, atol=0)
        lengths = np.sqrt((moments.var_ * varies).reshape(parts.shape[1:]).sum(axis=1))
        self.mean_ = gate.wrap(self.input_algebra_, moments.mean_.reshape(parts.shape[1:]).copy())
        self.scale_ = np.where(lengths == 0, 1, lengths)
        return self

    def _parts(self, x: Numbers) -> Array:
        return gate.embedded(gate.read_as(x, self.input_algebra_, "X"), self.input_algebra_)

    def _map(self, X: Any, function: Any) -> Numbers:
        parts = self._parts(X)
        result = function(parts, gate.parts(self.mean_), self.scale_[:, None])
        return gate.wrap(self.input_algebra_, result.astype(parts.dtype, copy=False))

    def transform(self, X: Any) -> Numbers:
        check_is_fitted(self, "scale_")
        features = checked_features(self, X, reset=False, allow_nan=True)
        return self._map(features, lambda x, mean, scale: (x - mean) / scale)

    def inverse_transform(self, X: Any) -> Numbers:
        check_is_fitted(self, "scale_")
        features = checked_numbers(X, "X", allow_nan=True, estimator=self)
        if features.shape[1] != self.n_features_in_:
            raise ValueError(
                f"X has {features.shape[1]} features, but {type(self).__name__} "
                f"is expecting {self.n_features_in_} features as input"
            )
        return self._map(features, lambda x, mean, scale: x * scale + mean)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags
