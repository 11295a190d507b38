"""From a module to equal layers: a copy of it runs on a stand-in for a tensor.

`torch.fx` would do the same, but it patches every module in the process while it traces.
"""

from collections import Counter
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import torch

from hyperkernels._nodes import Shape
from hyperkernels.activations.activation import activation, activations
from hyperkernels.algebras.algebra import COMPLEX, REAL, Algebra
from hyperkernels.networks.chain import Chain
from hyperkernels.networks.conversion import UnknownModuleError
from hyperkernels.networks.layers.activation import ActivationLayer
from hyperkernels.networks.layers.base import Layer
from hyperkernels.networks.layers.dense import Dense
from hyperkernels.networks.layers.sum import Sum
from hyperkernels.networks.layers.trained import TrainedLayer
from hyperkernels.networks.lowering import walk
from hyperkernels.torch.own_modules import OWN_MODULES, Normalizing
from hyperkernels.torch.signals import Batch, Refusal, Signal, Trace
from hyperkernels.torch.translations import TRANSLATIONS

# Each has a translation, or is refused by name.
_ARITHMETIC = ("add", "sub", "mul", "truediv", "pow", "matmul", "floordiv", "mod")
_OTHER_OPERATORS = ("neg", "abs", "getitem", "setitem", "len", "float", "lt", "le", "gt", "ge")


def _translated(name: str, *arguments: Any, **options: Any) -> Any:
    in_place = name.endswith("_")
    if name.removesuffix("_") not in TRANSLATIONS:
        raise Refusal(f"no layer of ours equals {name}")
    try:
        result = TRANSLATIONS[name.removesuffix("_")](*arguments, **options)
    except Exception as error:
        raise Refusal(f"no layer of ours equals this {name} ({error})") from error
    return arguments[0].become(result) if in_place else result


class StandIn(Signal):
    """As much of a tensor's face as has a translation."""

    @classmethod
    def __torch_function__(cls, function: Any, _: Any, args: Any = (), kwargs: Any = None) -> Any:
        return _translated(function.__name__, *args, **kwargs or {})

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        """So that a module which asks `isinstance` takes the branch for a tensor."""
        return torch.Tensor

    def __getattr__(self, name: str) -> Any:
        if name.startswith("__"):
            raise AttributeError(name)
        if name in ("real", "imag"):
            return _translated(name, self)
        if name.removesuffix("_") not in TRANSLATIONS:
            raise Refusal(f"no layer of ours equals {name}")
        return partial(_translated, name, self)

    def __bool__(self) -> bool:
        raise Refusal("it branches on a tensor's values")

    __eq__ = __ne__ = __bool__  # type: ignore[assignment]

    def dim(self) -> int:
        return 1 + self.axes + self.ones + self.has_components

    def size(self, dim: int | None = None) -> Any:
        return self.shape if dim is None else self.shape[dim]

    @property
    def ndim(self) -> int:
        return self.dim()

    @property
    def shape(self) -> "Sizes":
        return Sizes(self)


class Sizes:
    """A stand-in's shape. Its first entry needs no knowledge of the others."""

    def __init__(self, x: Signal) -> None:
        self.x = x

    def __getitem__(self, index: Any) -> Any:
        if index == 0:
            return Batch()
        components = [self.x.algebra.dim] if self.x.has_components else []
        return (Batch(), *self.x.sample_shape(), *[1] * self.x.ones, *components)[index]

    def __len__(self) -> int:
        return 1 + self.x.axes + self.x.ones + self.x.has_components


def _operator(name: str) -> Callable[..., Any]:
    return lambda *arguments: _translated(name, *arguments)


for _name in (*_ARITHMETIC, *_OTHER_OPERATORS):
    setattr(StandIn, f"__{_name}__", _operator(_name))
for _name in _ARITHMETIC:
    setattr(StandIn, f"__r{_name}__", _operator(f"r{_name}"))
    setattr(StandIn, f"__i{_name}__", _operator(f"{_name}_"))


def _unknown(module: Any, reason: Any) -> UnknownModuleError:
    name = repr(module) if not any(module.children()) else type(module).__name__
    return UnknownModuleError(
        f"cannot convert {name:.80}: {reason}. hk.sweep takes any module as a callable"
    )


def _stunt_double(module: Any, trace: Trace) -> Any:
    """A copy in evaluation mode that shares the tensors, and says when it is running."""
    if isinstance(module, torch.jit.ScriptModule):
        raise _unknown(module, "it is compiled")
    if module._forward_hooks or module._forward_pre_hooks or "forward" in vars(module):
        raise _unknown(module, "it has forward hooks, or its forward was replaced")
    if module.training and type(module).train is not torch.nn.Module.train:
        raise _unknown(module, "it has its own evaluation mode, so call .eval() first")
    copy = object.__new__(type(module))
    vars(copy).update(
        {k: v.copy() if type(v) in (dict, list) else v for k, v in vars(module).items()}
    )
    children = {k: v if v is None else _stunt_double(v, trace) for k, v in module._modules.items()}
    # Exact types: a subclass may compute anything.
    own = OWN_MODULES.get(type(module))
    run = copy.forward if own is None else partial(own, copy)

    def forward(*arguments: Any, **options: Any) -> Any:
        trace.modules.append(module)
        result = run(*arguments, **options)
        trace.modules.pop()
        return result

    vars(copy).update(_modules=children, training=False, forward=forward, _compiled_call_impl=None)
    return copy


def _keep_reals_real(layer: Layer, module: Any) -> None:
    """A complex network applies a real module's layer to complex numbers."""
    if not isinstance(layer, ActivationLayer):
        raise _unknown(module, "in a complex network, our layer would mean something else")
    f = layer.activation
    if f.name not in activations(COMPLEX):
        f = activation(f"split_{f.name}", **f.parameters)
    if f(0j).imag != 0:
        raise _unknown(module, "in a complex network it would give real numbers an imaginary part")
    layer.activation = f


def _fold(layers: list[Layer], uses: Counter[Layer]) -> None:
    """A normalisation or an activation moves into the layer before, if nothing else reads that."""
    for index in range(len(layers) - 1, 0, -1):
        last = layers[index - 1]
        while isinstance(last, TrainedLayer) and index < len(layers):
            follower = layers[index]
            if uses[last] > 1 or last.activation.name != "identity":
                break
            if isinstance(follower, Normalizing) and isinstance(last, Dense) and not last.normalize:
                last.normalize = True
            elif isinstance(follower, ActivationLayer):
                last.activation = follower.activation
            else:
                break
            del layers[index]


class Converted(NamedTuple):
    layers: list[Layer]
    algebra: Algebra


def layers_of(module: Any, inputs: Shape | None) -> Converted:
    if not isinstance(module, torch.nn.Module):
        raise TypeError(f"wanted a torch.nn.Module, got {type(module).__name__}")
    trace = Trace(inputs, None if inputs is None else len(inputs))
    double = _stunt_double(module, trace)
    try:
        y = double(StandIn(trace))
        if not isinstance(y, Signal) or y.ones:
            raise Refusal("wanted one tensor from it, with no axes of length 1 after the channels")
        return _finished(list(y.checked_layers()), trace)
    except UnknownModuleError:
        raise
    except (Refusal, Exception) as error:  # the module's own code may fail in any way on a stand-in
        raise _unknown(trace.modules[-1] if trace.modules else module, error) from error


def _finished(layers: list[Layer], trace: Trace) -> Converted:
    root = Sum(layers)
    held = [layer for layer, _ in walk(root)]
    algebra = COMPLEX if trace.has_complex else trace.algebra or REAL
    if algebra is COMPLEX:
        for layer, module in trace.on_reals:
            _keep_reals_real(layer, module)
    uses = Counter(held)
    for holder in (root, *uses):
        for branch in holder.branches:
            _fold(branch, uses)
    (layers,) = root.branches
    if any(isinstance(layer, Normalizing) for layer, _ in walk(root)):
        raise Refusal("a network normalises only right after a Linear")
    Chain(layers, algebra, trace.inputs, None, 0)  # so that any fault is the module's by name
    return Converted(layers, algebra)
