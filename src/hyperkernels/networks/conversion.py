"""Layers copied from other libraries' models."""

from typing import Any

import numpy as np

from hyperkernels._checks import Array
from hyperkernels.algebras.algebra import COMPLEX, REAL, Algebra
from hyperkernels.networks.layers.dense import Dense


def sklearn_layers(mlp: Any) -> list[Dense]:
    if not hasattr(mlp, "coefs_"):
        raise TypeError(f"wanted a fitted MLPClassifier or MLPRegressor, got {mlp!r:.80}")
    if mlp.out_activation_ == "exp" or (mlp.out_activation_ == "logistic" and mlp.n_outputs_ > 1):
        raise ValueError(
            "wanted one class or plain targets per sample, got a multilabel or Poisson model"
        )
    hidden = {"logistic": "sigmoid"}.get(mlp.activation, mlp.activation)
    names = [hidden] * (len(mlp.coefs_) - 1) + [None]
    return [Dense(w.T, b, f) for w, b, f in zip(mlp.coefs_, mlp.intercepts_, names, strict=True)]


class UnknownModuleError(TypeError, ValueError):
    """A PyTorch module that no layer or activation of ours equals."""


def is_ours(module: Any, name: str) -> bool:
    # Exact types: a subclass may compute anything.
    return (
        type(module).__module__.startswith("hyperkernels.torch.") and type(module).__name__ == name
    )


def torch_steps(module: Any) -> list[Any]:
    """The modules that run in turn, without those that do nothing in evaluation mode."""
    from torch import nn

    if type(module) is nn.Sequential:
        return [step for child in module for step in torch_steps(child)]
    return [] if type(module) in (nn.Identity, nn.Dropout) else [module]


def linear_algebra(module: Any) -> Algebra | None:
    """The algebra that a linear layer multiplies in, and None for any other module."""
    from torch import nn

    if type(module) is nn.Linear:
        return COMPLEX if module.weight.is_complex() else REAL
    return module.algebra if is_ours(module, "Linear") else None


def torch_array(tensor: Any) -> Array:
    import torch

    # NumPy has no bfloat16, and float32 holds it exactly.
    wide = tensor.float() if tensor.dtype == torch.bfloat16 else tensor
    return np.asarray(wide.numpy(force=True))
