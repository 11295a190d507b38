"""The kernels as `torch.library` operators, on real tensors with the components last.

Operators take only tensors and plain values, so activations and algebras travel as JSON.
"""

import json
from functools import lru_cache
from typing import Any, NoReturn

import numpy as np
import torch
from torch import Tensor

from hyperkernels._checks import Array
from hyperkernels.activations.activation import Activation, from_description
from hyperkernels.algebras import gate
from hyperkernels.algebras.algebra import Algebra, algebra
from hyperkernels.algebras.tables import NAMED
from hyperkernels.networks.linear import linear as linear_on_arrays
from hyperkernels.networks.linear import linear_gradients


def algebra_text(found: Algebra) -> str:
    return found.name if found.name in NAMED else json.dumps([found.table.tolist(), found.name])


@lru_cache(64)
def _algebra(text: str) -> Algebra:
    return algebra(text) if text in NAMED else Algebra(*json.loads(text))


@lru_cache(256)
def _activation(text: str) -> Activation:
    return from_description(json.loads(text))


def _array(tensor: Tensor) -> Array:
    return tensor.numpy(force=True)


def _tensor(array: Array) -> Tensor:
    """An empty array has no strides, and PyTorch's views need them."""
    tensor = torch.from_numpy(array)
    return tensor if array.size else tensor.new_empty(array.shape)


def _kernel(function: str, algebra: str, parts: Array) -> Any:
    """Checks the shape too, since anyone can call an operator."""
    found = _algebra(algebra)
    return _activation(function).compiled(found, gate.checked_parts(parts, found).dtype)


def _shifts(b: Tensor | None, parts: Array) -> Array | None:
    return None if b is None else np.broadcast_to(gate.parts(_array(b)), (*parts.shape[:-1], 1))


@torch.library.custom_op("hyperkernels::activation", mutates_args=(), device_types="cpu")
def activation(z: Tensor, b: Tensor | None, function: str, algebra: str) -> Tensor:
    parts = gate.read_reals(_array(z), "z")
    out = np.empty(parts.shape, parts.dtype)
    _kernel(function, algebra, parts).value(parts, out, _shifts(b, parts))
    return _tensor(out)


@torch.library.custom_op("hyperkernels::activation_backward", mutates_args=(), device_types="cpu")
def activation_backward(
    z: Tensor, b: Tensor | None, grad: Tensor, function: str, algebra: str
) -> tuple[Tensor, Tensor]:
    parts, gradient = (gate.read_reals(_array(t), "z") for t in (z, grad.expand_as(z)))
    out = np.empty(parts.shape, parts.dtype)
    at_b = np.empty((0, 1) if b is None else (*parts.shape[:-1], 1), parts.dtype)
    _kernel(function, algebra, parts).backward(parts, gradient, out, _shifts(b, parts), at_b)
    return _tensor(out), _tensor(at_b[..., 0])


@torch.library.custom_op("hyperkernels::linear", mutates_args=(), device_types="cpu")
def linear(x: Tensor, weight: Tensor, bias: Tensor | None, algebra: str) -> Tensor:
    given = [gate.array(_array(t), _algebra(algebra)) for t in (x, weight, bias) if t is not None]
    return _tensor(gate.parts(linear_on_arrays(*given))).view(*x.shape[:-2], *weight.shape[::2])


@torch.library.custom_op("hyperkernels::linear_backward", mutates_args=(), device_types="cpu")
def linear_backward(x: Tensor, weight: Tensor, grad: Tensor, algebra: str) -> tuple[Tensor, Tensor]:
    count, found = x.shape[:-2].numel(), _algebra(algebra)
    samples, weights, gradient = (
        gate.checked_parts(gate.read_reals(_array(t), "a tensor"), found)
        for t in (
            x.reshape(count, *weight.shape[1:]),
            weight,
            grad.reshape(count, *weight.shape[::2]),
        )
    )
    at_x, at_weight = linear_gradients(found, samples, weights, gradient)
    return _tensor(at_x.reshape(x.shape)), _tensor(at_weight)


activation.register_fake(lambda z, *_: z.new_empty(z.shape))
activation_backward.register_fake(
    lambda z, b, *_: (z.new_empty(z.shape), z.new_empty((0,) if b is None else z.shape[:-1]))
)
linear.register_fake(lambda x, weight, *_: x.new_empty((*x.shape[:-2], *weight.shape[::2])))
linear_backward.register_fake(lambda x, w, *_: (x.new_empty(x.shape), w.new_empty(w.shape)))


def _save(ctx: Any, inputs: tuple[Any, ...], output: Tensor) -> None:
    ctx.save_for_backward(*(value for value in inputs if not isinstance(value, str)))
    ctx.texts = [value for value in inputs if isinstance(value, str)]


def _activation_gradients(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
    z, b = ctx.saved_tensors
    at_z, at_b = activation_backward(z, b, grad, *ctx.texts)
    return at_z, None if b is None else at_b.sum_to_size(b.shape), None, None


def _linear_gradients(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
    x, weight, bias = ctx.saved_tensors
    at_x, at_weight = linear_backward(x, weight, grad, *ctx.texts)
    return at_x, at_weight, None if bias is None else grad.sum_to_size(bias.shape), None


def _no_second_derivative(ctx: Any, *grads: Tensor) -> NoReturn:
    raise NotImplementedError("hyperkernels has first derivatives only, not a second derivative")


activation.register_autograd(_activation_gradients, setup_context=_save)
linear.register_autograd(_linear_gradients, setup_context=_save)
activation_backward.register_autograd(_no_second_derivative)
linear_backward.register_autograd(_no_second_derivative)
