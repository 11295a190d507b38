"""PyTorch's own functions, on signals. Each has the name and the arguments of the one it equals."""

import math
import numbers
from collections.abc import Callable
from typing import Any

import numpy as np

from hyperkernels._checks import Array
from hyperkernels.activations.activation import activation
from hyperkernels.algebras import gate
from hyperkernels.algebras.algebra import COMPLEX, REAL, Algebra
from hyperkernels.algebras.gate import Numbers
from hyperkernels.networks.conversion import torch_array
from hyperkernels.networks.layers.activation import ActivationLayer
from hyperkernels.networks.layers.batch_norm import BatchNorm
from hyperkernels.networks.layers.concat import Concat
from hyperkernels.networks.layers.conv import Conv
from hyperkernels.networks.layers.dense import Dense
from hyperkernels.networks.layers.flatten import Flatten
from hyperkernels.networks.layers.pooling import AvgPool, MaxPool
from hyperkernels.networks.layers.product import Product
from hyperkernels.networks.layers.sum import Sum
from hyperkernels.torch.signals import Batch, Refusal, Signal, joined

TRANSLATIONS: dict[str, Callable[..., Any]] = {}


def _translates(*names: str, **fixed: Any) -> Callable[[Callable[..., Any]], Callable[..., Any]]:
    def note(function: Callable[..., Any]) -> Callable[..., Any]:
        for name in names:
            TRANSLATIONS[name] = lambda *a, **k: function(*a, **k, **fixed)
        return function

    return note


def numbers_in(tensor: Any, algebra: Algebra) -> Numbers:
    """False for none, as layers take it."""
    if tensor is None:
        return False
    if isinstance(tensor, Signal):
        raise Refusal("its weights depend on the input")
    values = torch_array(tensor)
    if algebra in (REAL, COMPLEX):
        return gate.wrap(algebra, gate.embedded(gate.read_as(values, algebra, "weight"), algebra))
    return gate.array(values, algebra)


def _native_algebra(x: Signal, weight: Any, axes: int) -> Algebra:
    algebra = COMPLEX if weight.is_complex() else REAL
    x.require(algebra, axes)
    return algebra


@_translates("linear")
def _linear(input: Signal, weight: Any, bias: Any = None) -> Any:
    algebra = _native_algebra(input, weight, 1)
    layer = Dense(numbers_in(weight, algebra), numbers_in(bias, algebra))
    return input.then(layer, own_algebra=algebra)


@_translates("conv1d", "conv2d")
def _convolve(
    input: Signal,
    weight: Any,
    bias: Any = None,
    stride: Any = 1,
    padding: Any = 0,
    dilation: Any = 1,
    groups: int = 1,
) -> Any:
    algebra = _native_algebra(input, weight, weight.ndim - 1)
    settings = {"stride": stride, "padding": padding, "dilation": dilation, "groups": groups}
    layer = Conv(numbers_in(weight, algebra), numbers_in(bias, algebra), **settings)
    return input.then(layer, own_algebra=algebra)


@_translates("batch_norm")
def _batch_norm(
    input: Signal,
    running_mean: Any,
    running_var: Any,
    weight: Any = None,
    bias: Any = None,
    training: bool = False,
    momentum: float = 0.1,
    eps: float = 1e-5,
) -> Any:
    if training:
        raise Refusal("it takes each batch's own statistics")
    input.require(REAL)
    mean = torch_array(running_mean)
    layer = BatchNorm.started(REAL, gate.precision(mean), len(mean), eps)
    layer.running_mean, layer.running_covariance = mean, torch_array(running_var)[:, None, None]
    layer.weight = np.ones((1, 1)) if weight is None else torch_array(weight)[:, None, None]
    layer.bias = 0 if bias is None else torch_array(bias)
    layer.momentum = momentum or 0.1
    return input.then(input.on_reals(layer))


def _pool(kind: Any, axes: int, x: Signal, size: Any, stride: Any, **others: Any) -> Any:
    for name, value in others.items():
        if np.any(value):
            raise Refusal(f"our pools have no {name}")
    x.require(REAL, axes)
    layer = kind(size, stride or None)
    return x.then(x.on_reals(layer) if kind is MaxPool else layer)


@_translates("avg_pool1d", axes=2)
@_translates("avg_pool2d", axes=3)
def _average(
    input: Signal,
    kernel_size: Any,
    stride: Any = None,
    padding: Any = 0,
    ceil_mode: bool = False,
    count_include_pad: bool = True,
    divisor_override: Any = None,
    *,
    axes: int,
) -> Any:
    others = {"padding": padding, "ceil_mode": ceil_mode, "divisor_override": divisor_override}
    return _pool(AvgPool, axes, input, kernel_size, stride, **others)


@_translates("max_pool1d", axes=2)
@_translates("max_pool2d", axes=3)
def _maximum(
    input: Signal,
    kernel_size: Any,
    stride: Any = None,
    padding: Any = 0,
    dilation: Any = 1,
    ceil_mode: bool = False,
    return_indices: bool = False,
    *,
    axes: int,
) -> Any:
    others = {"padding": padding, "ceil_mode": ceil_mode, "dilation": np.subtract(dilation, 1)}
    return _pool(MaxPool, axes, input, kernel_size, stride, indices=return_indices, **others)


@_translates("adaptive_avg_pool1d", kind=AvgPool, axes=2)
@_translates("adaptive_avg_pool2d", kind=AvgPool, axes=3)
@_translates("adaptive_max_pool1d", kind=MaxPool, axes=2)
@_translates("adaptive_max_pool2d", kind=MaxPool, axes=3)
def _adaptive(
    input: Signal, output_size: Any, return_indices: bool = False, *, kind: Any, axes: int
) -> Any:
    if np.all(np.equal(output_size, 1)):
        pooled = _pool(kind, axes, input, None, None, indices=return_indices)
        return pooled.then(own_axes=1, ones=axes - 1)
    sizes, left = np.divmod(input.sample_shape()[1:], output_size)
    return _pool(kind, axes, input, sizes, None, indices=return_indices, overlap=left)


@_translates("mean")
def _mean(input: Signal, dim: Any = (), keepdim: bool = False) -> Any:
    axes = {axis % input.dim() for axis in np.atleast_1d(dim).tolist()}  # type: ignore[attr-defined]
    if input.ones or not axes or axes != set(range(2, input.axes + 1)):
        raise Refusal("we take a mean over all positions, and no other")
    return input.then(AvgPool(), own_axes=1, ones=len(axes) * keepdim)


@_translates("flatten")
def _flatten(input: Signal, start_dim: int = 0, end_dim: int = -1) -> Any:
    is_last = end_dim == -1 - input.has_components or end_dim == input.axes + input.ones
    if start_dim != 1 or not is_last:
        raise Refusal("we flatten each sample's numbers, and nothing else")
    return input.then(*[Flatten()] * (input.own_axes != 1), is_view=True, own_axes=1, ones=0)


@_translates("view", "reshape")
def _reshape(input: Signal, *shape: Any) -> Any:
    samples, *rest = shape[0] if len(shape) == 1 else shape
    if len(rest) != 1 or input.has_components:
        raise Refusal("we flatten each sample's numbers, and reshape no other way")
    if not isinstance(samples, Batch) and samples != -1:
        raise Refusal("it fixes the number of samples")
    is_known = input.trace.inputs is not None
    if is_known and rest[0] not in (-1, math.prod(input.sample_shape())):
        raise Refusal("it mixes samples")
    return _flatten(input, 1)


@_translates("squeeze")
def _squeeze(input: Signal, dim: Any = None) -> Any:
    if not (input.ones and dim in (-1, 2, 1 + input.ones)):
        raise Refusal("we drop only the axes that a pool of all positions leaves")
    return input.then(is_view=True, ones=input.ones - 1)


@_translates("contiguous", is_view=True)
@_translates("clone", is_view=False)
def _same(input: Signal, *, is_view: bool) -> Any:
    return input.then(is_view=is_view)


@_translates("dropout", "dropout1d", "dropout2d", "alpha_dropout")
def _dropout(input: Signal, p: float = 0.5, training: bool = True, inplace: bool = False) -> Any:
    if training and p:
        raise Refusal("it drops numbers in evaluation mode too")
    return input


def _activate(x: Signal, name: str, inplace: bool = False, **parameters: Any) -> Any:
    if x.trace.algebra is None and name in ("sigmoid", "tanh"):  # they suit complex numbers too
        return x.then(ActivationLayer(name))
    if x.algebra is COMPLEX and name not in ("sigmoid", "tanh"):
        raise Refusal("PyTorch does not define it for complex numbers")
    if x.has_components:  # PyTorch's own act on each component
        name = f"split_{name.removeprefix('split_')}"
    y = x.then(x.on_reals(ActivationLayer(activation(name, **parameters))))
    return x.become(y) if inplace else y


@_translates("relu", name="relu")
@_translates("selu", name="selu")
@_translates("sigmoid", name="sigmoid")
@_translates("tanh", name="tanh")
def _plain_activation(input: Signal, inplace: bool = False, *, name: str) -> Any:
    return _activate(input, name, inplace)


@_translates("leaky_relu")
def _leaky_relu(input: Signal, negative_slope: float = 0.01, inplace: bool = False) -> Any:
    return _activate(input, "lrelu", inplace, alpha=negative_slope)


@_translates("elu")
def _elu(input: Signal, alpha: float = 1, inplace: bool = False) -> Any:
    return _activate(input, "split_elu", inplace, alpha=alpha)


@_translates("gelu")
def _gelu(input: Signal, approximate: str = "none") -> Any:
    if approximate != "none":
        raise Refusal("our GELU is the exact one")
    return _activate(input, "split_gelu")


@_translates("softplus")
def _softplus(input: Signal, beta: float = 1, threshold: float = 20) -> Any:
    if beta != 1 or threshold < 20:
        raise Refusal("our softplus has beta 1 and no threshold")
    return _activate(input, "split_softplus")


@_translates("real", formula=lambda z: z.real)
@_translates("imag", formula=lambda z: z.imag)
@_translates("abs", formula=abs)
def _real_part(input: Signal, *, formula: Any) -> Any:
    if input.has_components:
        raise Refusal("it acts on each component")
    input.trace.algebra = input.trace.algebra or COMPLEX
    return input.then(ActivationLayer(formula), is_view=formula is not abs, own_algebra=REAL)


def _with_number(x: Signal, number: Any, formula: Callable[[Any], Any]) -> Any:
    if not isinstance(number, numbers.Real):
        raise Refusal(f"we combine a tensor with another or a real number, not {number!r:.40}")
    return x.then(ActivationLayer(formula))


@_translates("add", "radd")
def _add(input: Signal, other: Any) -> Any:
    if isinstance(input, Signal) and isinstance(other, Signal):
        return joined(Sum, [input, other])
    x, number = (input, other) if isinstance(input, Signal) else (other, input)
    if x.has_components:
        raise Refusal("it adds a number to each component")
    return (
        x
        if isinstance(number, int) and not number
        else _with_number(x, number, lambda z: z + number)
    )


@_translates("mul", "rmul")
def _multiply(input: Signal, other: Any) -> Any:
    x, factor = (input, other) if isinstance(input, Signal) else (other, input)
    if not isinstance(factor, Signal):
        return _with_number(x, factor, lambda z: z * factor)
    if x.has_components:
        raise Refusal("it multiplies component by component")
    return joined(Product, [x, factor])


@_translates("neg")
def _negate(input: Signal) -> Any:
    return _multiply(input, -1)


@_translates("sub")
def _subtract(input: Signal, other: Any) -> Any:
    return _add(input, -other)


@_translates("rsub")
def _subtract_from(input: Signal, other: Any) -> Any:
    return _add(_negate(input), other)


@_translates("pow")
def _power(input: Signal, exponent: Any) -> Any:
    if input.has_components:
        raise Refusal("it acts on each component")
    return _with_number(input, exponent, lambda z: z**exponent)


@_translates("div", "truediv")
def _divide(input: Signal, other: Any) -> Any:
    return _with_number(input, other, lambda z: z / other)


@_translates("cat", "concat", "concatenate")
def _concatenate(tensors: list[Signal], dim: int = 0) -> Any:
    if not all(isinstance(each, Signal) for each in tensors):
        raise Refusal("it joins a constant tensor")
    if dim != 1 and dim + tensors[0].dim() != 1:  # type: ignore[attr-defined]
        raise Refusal("we join along axis 1 only")
    return joined(Concat, list(tensors))


def unit_shifts(b: Any, axes: int) -> Array:
    """modReLU's b, if it is one number or has one for each channel."""
    shape = (1,) * (axes + 1 - b.ndim) + tuple(b.shape)
    if len(shape) != axes + 1 or b.numel() != shape[1]:
        raise Refusal(f"wanted one b for each unit or channel, got the shape {tuple(b.shape)}")
    return torch_array(b).ravel()
