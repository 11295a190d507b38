"""The kernels on real CPU tensors with the components last.

PyTorch's operators take only tensors and plain values, so activations and algebras travel as JSON.
Each function checks its shapes, since anyone can call an operator.
"""

import json
from functools import lru_cache

import torch
from torch import Tensor

from hyperkernels._checks import Array, allocate
from hyperkernels.activations.activation import Activation, from_description
from hyperkernels.algebras import gate
from hyperkernels.algebras.algebra import Algebra, algebra
from hyperkernels.algebras.tables import NAMED
from hyperkernels.networks.linear import linear as linear_on_arrays
from hyperkernels.networks.linear import linear_gradients


def algebra_text(found: Algebra) -> str:
    return found.name if found.name in NAMED else json.dumps([found.table.tolist(), found.name])


@lru_cache(64)
def algebra_of(text: str) -> Algebra:
    return algebra(text) if text in NAMED else Algebra(*json.loads(text))


@lru_cache(256)
def activation_of(text: str) -> Activation:
    return from_description(json.loads(text))


def array_of(tensor: Tensor, algebra: Algebra) -> Array:
    return gate.checked_parts(gate.read_reals(tensor.numpy(force=True), "a tensor"), algebra)


def tensor_of(array: Array) -> Tensor:
    """Never a view of another tensor, which autograd would not let a caller change in place."""
    tensor = torch.from_numpy(array)
    # An empty array has no strides, and PyTorch's views need them.
    return tensor if array.size else tensor.new_empty(array.shape)


def _shifts(f: Activation, b: Tensor | None, parts: Array) -> Array | None:
    if b is None:
        return f.shifts_for(parts.shape)
    if b.shape != parts.shape[:-1]:
        raise ValueError(f"b must have the shape {parts.shape[:-1]}, got {tuple(b.shape)}")
    return gate.read_reals(b.numpy(force=True), "b")[..., None]


def activation(z: Tensor, b: Tensor | None, function: str, algebra: str) -> Tensor:
    found = algebra_of(algebra)
    parts = array_of(z, found)
    f, out = activation_of(function), allocate(parts.shape, parts.dtype)
    f.compiled(found, parts.dtype).value(parts, out, _shifts(f, b, parts))
    return tensor_of(out)


def activation_backward(
    z: Tensor, b: Tensor | None, grad: Tensor, function: str, algebra: str
) -> tuple[Tensor, Tensor]:
    found = algebra_of(algebra)
    parts, gradient = array_of(z, found), array_of(grad.expand_as(z), found)
    f, out = activation_of(function), allocate(parts.shape, parts.dtype)
    shifts = _shifts(f, b, parts)
    at_b = allocate((*parts.shape[:-1], 0 if shifts is None else 1), parts.dtype)
    f.compiled(found, parts.dtype).backward(parts, gradient, out, shifts, at_b)
    return tensor_of(out), tensor_of(at_b[..., :0] if b is None else at_b)


def activation_tangent(
    z: Tensor, b: Tensor | None, dz: Tensor, db: Tensor | None, function: str, algebra: str
) -> Tensor:
    """The gradient of one output component is a row of the Jacobian."""
    tangent = z.new_empty(z.shape)
    for component, unit in enumerate(torch.eye(z.shape[-1], dtype=z.dtype, device=z.device)):
        by_z, by_b = activation_backward(z, b, unit, function, algebra)
        tangent[..., component] = (by_z * dz).sum(-1)
        if db is not None:
            tangent[..., component] += by_b[..., 0] * db
    return tangent


def linear(x: Tensor, weight: Tensor, bias: Tensor | None, algebra: str) -> Tensor:
    found = algebra_of(algebra)
    given = [gate.wrap(found, array_of(t, found)) for t in (x, weight, bias) if t is not None]
    return tensor_of(gate.parts(linear_on_arrays(*given)))


def linear_backward(x: Tensor, weight: Tensor, grad: Tensor, algebra: str) -> tuple[Tensor, Tensor]:
    count, found = x.shape[:-2].numel(), algebra_of(algebra)
    weights = array_of(weight, found)
    samples = array_of(x, found).reshape(count, *weights.shape[1:])
    gradient = array_of(grad, found).reshape(count, *weights.shape[::2])
    at_x, at_weight = linear_gradients(found, samples, weights, gradient)
    return tensor_of(at_x.reshape(x.shape)), tensor_of(at_weight)


def linear_tangent(
    x: Tensor, weight: Tensor, dx: Tensor, dweight: Tensor, dbias: Tensor | None, algebra: str
) -> Tensor:
    return linear(dx, weight, dbias, algebra) + linear(x, dweight, None, algebra)
