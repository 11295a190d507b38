"""Layers copied from other libraries' models."""

from typing import Any

import numpy as np

from hyperkernels._checks import Array
from hyperkernels.activations.activation import Activation, activation, activations
from hyperkernels.algebras import gate
from hyperkernels.algebras.algebra import COMPLEX, REAL, Algebra
from hyperkernels.algebras.gate import Numbers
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


def _unknown(module: Any, reason: str) -> UnknownModuleError:
    return UnknownModuleError(
        f"cannot convert {module!r:.80}: {reason}. hk.sweep takes any module as a callable"
    )


def is_ours(module: Any, name: str) -> bool:
    # Exact types, here and below: a subclass may compute anything.
    return (type(module).__module__, type(module).__name__) == ("hyperkernels.torch", name)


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


def _numbers(tensor: Any, algebra: Algebra) -> Numbers:
    if tensor is None:
        return None
    values = torch_array(tensor)
    if algebra in (REAL, COMPLEX):
        return gate.wrap(algebra, gate.embedded(gate.read_as(values, algebra, "weight"), algebra))
    return gate.array(values, algebra)


def _named_activation(module: Any) -> Activation:
    from torch import nn

    kind = type(module)
    plain = {nn.ReLU: "relu", nn.Tanh: "tanh", nn.Sigmoid: "sigmoid", nn.SELU: "selu"}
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
    raise _unknown(
        module,
        "wanted Linear layers and ReLU, LeakyReLU, ELU, SELU, GELU, Softplus, Sigmoid, Tanh or "
        "hyperkernels' own",
    )


def _split(f: Activation) -> Activation:
    return activation(f"split_{f.name.removeprefix('split_')}", **f.parameters)


def _activation(module: Any, algebra: Algebra) -> Activation:
    """What the module does to numbers of this algebra."""
    if is_ours(module, "Activation"):
        if module.algebra != algebra:
            raise _unknown(module, f"it follows a {algebra.name} layer")
        return activation(module.function)
    f = _named_activation(module)
    if algebra is COMPLEX and f.name not in ("sigmoid", "tanh"):
        raise _unknown(module, "PyTorch does not define it for complex numbers")
    # On a tensor with a component axis, PyTorch's own activations act on each component.
    return f if algebra in (REAL, COMPLEX) else _split(f)


def _keeping_reals(module: Any, f: Activation) -> Activation:
    """A real layer's activation in a complex network, which applies it to complex numbers."""
    f = f if f.name in activations(COMPLEX) else _split(f)
    if f(0j).imag != 0:
        raise _unknown(module, "in a complex network it would give real numbers an imaginary part")
    return f


def _unit_shifts(module: Any, units: int) -> Array:
    if module.b.shape[:-1].numel() != 1 or module.b.numel() not in (1, units):
        raise _unknown(module, f"wanted one b per unit, got the shape {tuple(module.b.shape)}")
    return torch_array(module.b).ravel()


def _identity_after(last: Dense, module: Any) -> Dense:
    if not last.algebra.has_unit:
        raise _unknown(module, "two activations in a row need an algebra with a unit")
    eye = np.eye(last.outputs, dtype=gate.parts(last.weight).dtype)[..., None]
    return Dense(gate.wrap(last.algebra, gate.embedded(eye, last.algebra)), trainable=False)


def torch_layers(sequential: Any) -> list[Dense]:
    import torch

    if not isinstance(sequential, torch.nn.Module):
        raise TypeError(f"wanted a torch.nn.Sequential, got {type(sequential).__name__}")
    for part in sequential.modules():
        if part._forward_hooks or part._forward_pre_hooks or "forward" in vars(part):
            raise _unknown(part, "it has forward hooks, or its forward was replaced")
    steps = torch_steps(sequential)
    algebras = [linear_algebra(module) for module in steps]
    if not steps or algebras[0] is None:
        raise _unknown(steps[0] if steps else sequential, "the first module must be a Linear")
    layers: list[Dense] = []
    for module, algebra in zip(steps, algebras, strict=True):
        before = layers[-1].algebra if layers else algebra
        assert before is not None
        if algebra is not None:
            # Any other change of algebra reads a tensor's axes anew: components become inputs.
            if algebra != before and (before, algebra) != (REAL, COMPLEX):
                raise _unknown(module, f"it is {algebra.name}, and follows a {before.name} layer")
            layers.append(Dense(_numbers(module.weight, algebra), _numbers(module.bias, algebra)))
            continue
        f = _activation(module, before)
        if before is REAL and COMPLEX in algebras:
            f = _keeping_reals(module, f)
        if layers[-1].activation.name != "identity":
            layers.append(_identity_after(layers[-1], module))
        layers[-1].activation = f
        if is_ours(module, "Activation") and module.b is not None:
            layers[-1].activation_bias = _unit_shifts(module, layers[-1].outputs)
    return layers
