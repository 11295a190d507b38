"""scikit-learn estimators that take complex arrays and `HyperArray`s as well as real data."""

from hyperkernels._checks import needing_extra

with needing_extra("sklearn"):
    from hyperkernels.sklearn.perceptrons import HypercomplexClassifier, HypercomplexRegressor
    from hyperkernels.sklearn.scaler import HypercomplexScaler

__all__ = ["HypercomplexClassifier", "HypercomplexRegressor", "HypercomplexScaler"]
