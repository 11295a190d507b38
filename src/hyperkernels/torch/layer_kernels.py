"""Convolution, whitening and pooling on CPU tensors with the components last.

Each is a layer of ours, lowered with the caller's tensors in place of its own arrays. It travels as
JSON, and `axes` counts a sample's. `centre` is a convolution's fill, or a batch norm's mean.
"""

import json
import math
from functools import lru_cache
from typing import TYPE_CHECKING, Any

import numpy as np
import torch
from torch import Tensor

from hyperkernels._checks import Array, allocate
from hyperkernels._kernels import FLOAT64, modules
from hyperkernels._nodes import Shape
from hyperkernels.algebras import gate
from hyperkernels.algebras.algebra import Algebra
from hyperkernels.networks.layers.base import Layer
from hyperkernels.networks.layers.batch_norm import BatchNorm
from hyperkernels.networks.layers.conv import Conv
from hyperkernels.networks.layers.pooling import AvgPool, MaxPool
from hyperkernels.networks.lowering import Builder, Training
from hyperkernels.networks.program import Program
from hyperkernels.torch.kernels import algebra_of, array_of, tensor_of

if TYPE_CHECKING:
    from hyperkernels._kernels.core import LoneLayer

_LEAST_POSITIONS = 32


@lru_cache(256)
def template_of(text: str) -> tuple[Layer, Algebra, dict[str, Any]]:
    settings = json.loads(text)
    kind, algebra = settings.pop("kind"), algebra_of(settings.pop("algebra"))
    layer: Layer
    if kind == "conv":
        weight = gate.wrap(algebra, np.zeros((*settings.pop("shape"), algebra.dim)))
        layer = Conv(weight, False, **settings)
    elif kind == "batch_norm":
        layer = BatchNorm.started(algebra, FLOAT64, settings["channels"], settings["eps"])
    else:
        layer = {"avg_pool": AvgPool, "max_pool": MaxPool}[kind](**settings)
    return layer, algebra, settings


def output_shape(text: str, sample: Shape) -> Shape:
    template, algebra, _ = template_of(text)
    builder = Builder(algebra, FLOAT64, sample)
    return builder.lower(template, builder.given).shape


class Call:
    """One layer on one input.

    A batch norm treats positions as samples. Where there are enough, the lanes run along them, and
    nothing has to be transposed.
    """

    def __init__(
        self, x: Tensor, held: tuple[Tensor | None, ...], text: str, axes: int, for_gradients: bool
    ) -> None:
        template, self.algebra, settings = template_of(text)
        self.x, self.axes = array_of(x, self.algebra), axes
        self.leading, sample = self.x.shape[: -1 - axes], self.x.shape[-1 - axes : -1]
        self.by_position = template.whitens and math.prod(sample[1:]) >= _LEAST_POSITIONS
        weight, bias, centre, covariance = (t if t is None else t.numpy(force=True) for t in held)
        arrays = {"weight": weight, "bias": bias, "fill": centre, "running_mean": centre}
        arrays["running_covariance"] = covariance
        own = {name: array for name, array in arrays.items() if array is not None}
        by_batch = for_gradients and settings.get("by_batch", False)
        how = Training({template: own}, is_fit=for_gradients, by_batch=by_batch)
        builder = Builder(
            self.algebra, self.x.dtype, sample[:1] if self.by_position else sample, how
        )
        builder.lower(template, builder.given)
        nodes = [
            node._replace(trainable=node.trainable and for_gradients) for node in builder.nodes
        ]
        self.graph = builder.graph().with_nodes(nodes)
        self.output = sample if self.by_position else self.graph.output.shape

    def runs(self, parts: Array) -> Array:
        """As (runs, samples, units, dim): a view, if the parts are contiguous."""
        sample = parts.shape[len(self.leading) : -1]
        if self.by_position:
            return parts.reshape(-1, sample[0], math.prod(sample[1:]), parts.shape[-1]).swapaxes(
                1, 2
            )
        return parts.reshape(1, -1, math.prod(sample), parts.shape[-1])

    def kernel(self) -> "LoneLayer":
        return modules[self.x.dtype].LoneLayer(self.graph.model(), self.runs(self.x))


def layer(
    x: Tensor,
    weight: Tensor | None,
    bias: Tensor | None,
    centre: Tensor | None,
    covariance: Tensor | None,
    text: str,
    axes: int,
) -> Tensor:
    call = Call(x, (weight, bias, centre, covariance), text, axes, False)
    if call.by_position:
        out = allocate(call.x.shape, call.x.dtype)
        if out.size:
            call.kernel().forward(call.runs(out))
    else:
        out = Program(call.graph).run("OUTPUTS", call.x if call.leading else call.x[None])
    return tensor_of(out.reshape(*call.leading, *call.output, call.algebra.dim))


def layer_backward(
    x: Tensor,
    weight: Tensor | None,
    bias: Tensor | None,
    centre: Tensor | None,
    covariance: Tensor | None,
    grad: Tensor,
    text: str,
    axes: int,
    wants_x: bool,
) -> tuple[Tensor, Tensor, Tensor]:
    """At x, the weight and the bias. One that is absent or not wanted is empty."""
    call = Call(x, (weight, bias, centre, covariance), text, axes, True)
    node, dtype = call.graph.nodes[0], call.x.dtype
    at_x = allocate(call.x.shape, dtype) if wants_x else None
    at_parameters = [np.zeros(array.shape, dtype) for array in node.parameters[: len(node.names)]]
    if call.x.size:
        out = None if at_x is None else call.runs(at_x)
        call.kernel().backward(call.runs(array_of(grad, call.algebra)), out, at_parameters)
    found = zip((x, weight, bias), [at_x, *at_parameters, None, None], strict=False)
    first, second, third = (
        x.new_empty(0) if like is None or array is None else tensor_of(array.reshape(like.shape))
        for like, array in found
    )
    return first, second, third


def layer_tangent(
    x: Tensor,
    weight: Tensor | None,
    centre: Tensor | None,
    covariance: Tensor | None,
    dx: Tensor,
    dweight: Tensor | None,
    dbias: Tensor | None,
    text: str,
    axes: int,
) -> Tensor:
    template, algebra, settings = template_of(text)
    if weight is None or dweight is None:
        call = Call(x, (None,) * 4, text, axes, False)
        samples, directions = (call.runs(parts)[0] for parts in (call.x, array_of(dx, algebra)))
        changes = Program(call.graph).push_forward(samples, directions)[1]
        return tensor_of(changes.reshape(*call.leading, *call.output, algebra.dim))
    no_bias = None if dbias is None else torch.zeros_like(dbias)
    tangent = layer(x, dweight, dbias, centre, covariance, text, axes)
    if not settings.get("by_batch"):
        return tangent + layer(dx, weight, no_bias, None, covariance, text, axes)
    assert centre is not None and covariance is not None and isinstance(template, BatchNorm)
    dcentre, feedback = _statistics_tangent(x, dx, centre, covariance, template.eps)
    tangent += layer(dx, weight, no_bias, dcentre, covariance, text, axes)
    return tangent + layer(x, weight @ feedback, no_bias, centre, covariance, text, axes)


def _statistics_tangent(
    x: Tensor, dx: Tensor, mean: Tensor, covariance: Tensor, eps: Any
) -> tuple[Tensor, Tensor]:
    """The mean's change, and dR R⁻¹ for the inverse root R of each covariance."""
    x, dx = (t.movedim(1, 0).flatten(1, -2) for t in (x, dx))
    cross = dx.mT @ (x - mean[:, None]) / x.shape[1]
    sizes, vectors = torch.linalg.eigh(covariance)
    roots = (sizes.clamp(min=0) + sizes.new_tensor(eps).reshape(-1, 1)).sqrt()
    # Along the eigenvectors, dR_ij = -dΣ_ij / (r_i r_j (r_i + r_j)).
    change = vectors.mT @ (cross + cross.mT) @ vectors
    change = -change / (roots[:, :, None] * (roots[:, :, None] + roots[:, None]))
    return dx.mean(1), vectors @ change @ vectors.mT


def moments(x: Tensor, text: str, axes: int) -> tuple[Tensor, Tensor]:
    """Each channel's mean and covariance over the batch."""
    call = Call(x, (None,) * 4, text, axes, True)
    channels, dim, dtype = call.output[0], call.algebra.dim, call.x.dtype
    tally = call.kernel().tally().reshape(channels, -1)  # a count, sums, and sums of products
    with np.errstate(all="ignore"):  # what is not finite goes on, as in PyTorch
        mean, products = np.split(tally[:, 1:] / tally[:, :1], [dim], axis=1)
        covariance = products.reshape(channels, dim, dim) - mean[:, :, None] * mean[:, None]
        return tensor_of(mean.astype(dtype)), tensor_of(covariance.astype(dtype))
