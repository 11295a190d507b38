"""Layers copied from other libraries' models."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from hyperkernels.activations.activation import Activation, activation
from hyperkernels.algebras import gate
from hyperkernels.algebras.gate import Numbers
from hyperkernels.networks.dense import Dense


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


def _flattened(module: Any) -> Iterator[Any]:
    from torch import nn

    # Exact types: a subclass or a hook may compute anything.
    if module._forward_hooks or module._forward_pre_hooks:
        raise UnknownModuleError(f"cannot convert {type(module).__name__}: it has forward hooks")
    if type(module) is nn.Sequential:
        for child in module:
            yield from _flattened(child)
    elif type(module) not in (nn.Identity, nn.Dropout):
        yield module


def _is_ours(module: Any, name: str) -> bool:
    return (type(module).__module__, type(module).__name__) == ("hyperkernels.torch", name)


def _numbers(module: Any, tensor: Any) -> Numbers:
    if tensor is None:
        return None
    values = tensor.numpy(force=True)
    ours = _is_ours(module, "Linear") and module.algebra.name != "real"
    return gate.array(values, module.algebra) if ours else values


def _activation(module: Any) -> Activation:
    from torch import nn

    kind = type(module)
    plain = {nn.ReLU: "relu", nn.Tanh: "tanh", nn.Sigmoid: "sigmoid", nn.SELU: "selu"}
    if _is_ours(module, "Activation"):
        return activation(module.function)
    if kind in plain:
        return activation(plain[kind])
    if kind is nn.LeakyReLU:
        return activation("lrelu", alpha=module.negative_slope)
    if kind is nn.ELU:
        return activation("split_elu", alpha=module.alpha)
    if kind is nn.GELU and module.approximate == "none":
        return activation("split_gelu")
    if kind is nn.Softplus and module.beta == 1 and module.threshold >= 20:
        return activation("split_softplus")
    raise UnknownModuleError(
        f"cannot convert {module!r:.80}: wanted Linear layers and "
        "ReLU, LeakyReLU, ELU, SELU, GELU, "
        "Softplus, Sigmoid, Tanh or hyperkernels' own. hk.sweep takes any module as a callable"
    )


def torch_layers(sequential: Any) -> list[Dense]:
    import torch

    if not isinstance(sequential, torch.nn.Module):
        raise TypeError(f"wanted a torch.nn.Sequential, got {type(sequential).__name__}")
    layers: list[Dense] = []
    for module in _flattened(sequential):
        if type(module) is torch.nn.Linear or _is_ours(module, "Linear"):
            layers.append(Dense(_numbers(module, module.weight), _numbers(module, module.bias)))
            continue
        f = _activation(module)
        if not layers:
            raise UnknownModuleError(f"the first module must be linear, got {module!r:.80}")
        last = layers[-1]
        if last.activation.name != "identity":
            eye = np.eye(last.outputs, dtype=last.weight_parts.dtype)[..., None]
            last = Dense(gate.wrap(last.algebra, gate.embedded(eye, last.algebra)), trainable=False)
            layers.append(last)
        if _is_ours(module, "Activation") and module.algebra != last.algebra:
            raise UnknownModuleError(f"{module!r} follows a {last.algebra.name} layer")
        # On a tensor with a component axis, PyTorch's own activations act on each component.
        if not _is_ours(module, "Activation") and last.algebra.name not in ("real", "complex"):
            f = activation(f"split_{f.name.removeprefix('split_')}", **f.parameters)
        last.activation = f
        if getattr(module, "b", None) is not None:
            last.activation_bias = module.b.numpy(force=True)
    return layers
