"""The kernels as `torch.library` operators, with their first derivatives in both modes.

An operator's own `register_autograd` has no forward mode, where it gives zeros, and fails under
`torch.func`. So each of ours runs an `autograd.Function`, which in turn runs a plain operator for
the kernel. Compiled, exported and traced graphs then keep every derivative.
"""

import inspect
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch.autograd.forward_ad import unpack_dual

from hyperkernels.torch import kernels, layer_kernels

_LIBRARY: Any = torch.library.Library("hyperkernels", "DEF")  # type: ignore[no-untyped-call]


def _define(name: str, like: Callable[..., Any]) -> Any:
    schema = torch.library.infer_schema(like, mutates_args=())
    _LIBRARY.define(name + schema, tags=(torch.Tag.pt2_compliant_tag,))
    return getattr(torch.ops.hyperkernels, name).default


def _plain_operator(kernel: Callable[..., Any], fake: Callable[..., Any]) -> Any:
    operator = _define(f"{kernel.__name__}_kernel", kernel)
    _LIBRARY.impl(operator, kernel, "CPU")
    torch.library.register_fake(operator, fake, lib=_LIBRARY)
    return operator


def second_derivative(grad: Tensor) -> Tensor:
    raise NotImplementedError("hyperkernels has first derivatives only, not a second derivative")


# An operator, so that it fails only if it runs: `torch.compile` traces backward passes in advance.
_refuse = _plain_operator(second_derivative, lambda grad: grad.new_empty(()))


def _function(kernel: Callable[..., Any], fake: Callable[..., Any], per_sample: set[str]) -> Any:
    """A kernel as an `autograd.Function` that refuses to be differentiated.

    Args:
        kernel: It does the work.
        fake: It gives empty results of the right shapes.
        per_sample: The arguments whose leading axes are samples, and so are those of each result.
    """
    operator = _plain_operator(kernel, fake)
    takes_samples = [name in per_sample for name in inspect.signature(kernel).parameters]

    class Kernel(torch.autograd.Function):
        @staticmethod
        def forward(*arguments: Any) -> Any:
            return operator(*arguments)

        @staticmethod
        def setup_context(ctx: Any, inputs: tuple[Any, ...], output: Any) -> None:
            ctx.shapes = [getattr(value, "shape", None) for value in inputs]

        @classmethod
        def vmap(cls, info: Any, axes: tuple[int | None, ...], *arguments: Any) -> Any:
            return _mapped(cls.apply, takes_samples, info.batch_size, axes, arguments), 0

        @staticmethod
        def backward(ctx: Any, *grads: Tensor) -> tuple[Tensor | None, ...]:
            refusal = _refuse(grads[0])
            return tuple(None if shape is None else refusal.expand(shape) for shape in ctx.shapes)

        @staticmethod
        def jvp(ctx: Any, *tangents: Tensor) -> Tensor:
            return second_derivative(tangents[0])

    # `apply` asks for the signature at every call, and would work it out each time.
    Kernel.forward.__signature__ = inspect.signature(Kernel.forward)  # type: ignore[attr-defined]
    return Kernel


def _mapped(
    call: Callable[..., Any],
    takes_samples: list[bool],
    size: int,
    axes: tuple[int | None, ...],
    arguments: tuple[Any, ...],
) -> Any:
    """`vmap`: one call if the mapped axis can be one more axis of samples, and otherwise a loop."""
    given = list(zip(arguments, axes, takes_samples, strict=True))
    if all(axis is None or is_samples for _, axis, is_samples in given):
        return call(*(_leading(a, axis, size) if joins else a for a, axis, joins in given))
    results = [
        call(*(a if axis is None else a.select(axis, k) for a, axis, _ in given))
        for k in range(size)
    ]
    if isinstance(results[0], Tensor):
        return torch.stack(results)
    return tuple(map(torch.stack, zip(*results, strict=True)))


def _leading(tensor: Tensor | None, axis: int | None, size: int) -> Tensor | None:
    if tensor is None:
        return None
    return tensor.expand(size, *tensor.shape) if axis is None else tensor.movedim(axis, 0)


def _like_z(z: Tensor, *_: Any) -> Tensor:
    return z.new_empty(z.shape)


def _like_z_and_b(z: Tensor, b: Tensor | None, *_: Any) -> tuple[Tensor, Tensor]:
    return _like_z(z), z.new_empty((*z.shape[:-1], 0 if b is None else 1))


def _like_product(x: Tensor, weight: Tensor, *_: Any) -> Tensor:
    return x.new_empty((*x.shape[:-2], *weight.shape[::2]))


def _like_factors(x: Tensor, weight: Tensor, *_: Any) -> tuple[Tensor, Tensor]:
    return x.new_empty(x.shape), weight.new_empty(weight.shape)


_ActivationValue = _function(kernels.activation, _like_z, {"z", "b"})
_ActivationBackward = _function(kernels.activation_backward, _like_z_and_b, {"z", "b", "grad"})
_ActivationTangent = _function(kernels.activation_tangent, _like_z, {"z", "b", "dz", "db"})
_LinearValue = _function(kernels.linear, _like_product, {"x"})
LinearBackward = _function(kernels.linear_backward, _like_factors, set())
_LinearTangent = _function(kernels.linear_tangent, _like_product, {"x", "dx"})


def _like_layer(x: Tensor, *arguments: Any) -> Tensor:
    text, axes = arguments[-2:]
    sample = layer_kernels.output_shape(text, tuple(map(int, x.shape[-1 - axes : -1])))
    return x.new_empty((*x.shape[: -1 - axes], *sample, x.shape[-1]))


def _like_held(x: Tensor, weight: Any, bias: Any, *rest: Any) -> tuple[Tensor, ...]:
    wanted = x if rest[-1] else None, weight, bias
    return tuple(x.new_empty(0 if each is None else each.shape) for each in wanted)


def _like_moments(x: Tensor, *_: Any) -> tuple[Tensor, Tensor]:
    channels, dim = x.shape[1], x.shape[-1]
    return x.new_empty((channels, dim)), x.new_empty((channels, dim, dim))


_LayerValue = _function(layer_kernels.layer, _like_layer, {"x"})
_LayerBackward = _function(layer_kernels.layer_backward, _like_held, set())
_LayerTangent = _function(layer_kernels.layer_tangent, _like_layer, set())
_Moments = _function(layer_kernels.moments, _like_moments, set())


def _save(ctx: Any, inputs: tuple[Any, ...], output: Tensor) -> None:
    ctx.save_for_backward(*inputs[:2])
    ctx.save_for_forward(*inputs[:2])
    ctx.texts = [value for value in inputs if isinstance(value, str)]


class _Activation(_ActivationValue):  # type: ignore[misc, valid-type]
    setup_context = staticmethod(_save)

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        z, b = ctx.saved_tensors
        at_z, at_b = _ActivationBackward.apply(z, b, grad, *ctx.texts)
        return at_z, None if b is None else at_b.squeeze(-1), None, None

    @staticmethod
    def jvp(ctx: Any, dz: Tensor, db: Tensor | None, *_: None) -> Any:
        return _ActivationTangent.apply(*ctx.saved_tensors, dz, db, *ctx.texts)


class _Linear(_LinearValue):  # type: ignore[misc, valid-type]
    setup_context = staticmethod(_save)

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        at_x, at_weight = LinearBackward.apply(*ctx.saved_tensors, grad, *ctx.texts)
        # Autograd sums a gradient over the axes along which its input was broadcast.
        return at_x, at_weight, grad if ctx.needs_input_grad[2] else None, None

    @staticmethod
    def jvp(ctx: Any, dx: Tensor, dweight: Tensor, dbias: Tensor | None, _: None) -> Any:
        return _LinearTangent.apply(*ctx.saved_tensors, dx, dweight, dbias, *ctx.texts)


class _Layer(_LayerValue):  # type: ignore[misc, valid-type]
    """A batch's own statistics count as functions of x, and so get no derivatives themselves."""

    @staticmethod
    def setup_context(ctx: Any, inputs: tuple[Any, ...], output: Tensor) -> None:
        ctx.save_for_backward(*inputs[:5])
        ctx.save_for_forward(*inputs[:5])
        ctx.settings = inputs[5:]

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        wanted = ctx.needs_input_grad
        found = _LayerBackward.apply(*ctx.saved_tensors, grad, *ctx.settings, wanted[0])
        return *(g if wants else None for g, wants in zip(found, wanted, strict=False)), *[None] * 4

    @staticmethod
    def jvp(ctx: Any, dx: Tensor, dweight: Any, dbias: Any, *_: Any) -> Any:
        x, weight, _bias, *constants = ctx.saved_tensors
        return _LayerTangent.apply(x, weight, *constants, dx, dweight, dbias, *ctx.settings)


def _wants_derivatives(arguments: tuple[Any, ...]) -> bool:
    is_recording = torch.is_grad_enabled()
    return any(
        (is_recording and value.requires_grad) or unpack_dual(value).tangent is not None  # type: ignore[no-untyped-call]
        for value in arguments
        if isinstance(value, Tensor)
    )


def _differentiable(
    kernel: Callable[..., Any],
    function: Any,
    prepared: Callable[..., tuple[Any, ...]] = lambda *arguments: arguments,
) -> Callable[..., Any]:
    def run(*arguments: Any) -> Any:
        call = function.apply if _wants_derivatives(arguments) else function.forward
        return call(*prepared(*arguments))

    def run_transformed(*arguments: Any) -> Any:
        return function.apply(*prepared(*arguments))

    operator: Callable[..., Any] = _define(kernel.__name__, kernel)
    _LIBRARY.impl(operator, run, "CompositeImplicitAutograd")
    # Under `torch.func` a Function must be entered first, before any transform has begun its work.
    _LIBRARY.impl(operator, run_transformed, "FuncTorchDynamicLayerFrontMode")
    return operator


def _with_b_for_each(z: Tensor, b: Tensor | None, *texts: str) -> tuple[Any, ...]:
    return z, None if b is None else b.expand(z.shape[:-1]), *texts


activation = _differentiable(kernels.activation, _Activation, _with_b_for_each)
linear = _differentiable(kernels.linear, _Linear)
layer = _differentiable(layer_kernels.layer, _Layer)
moments = _differentiable(layer_kernels.moments, _Moments)
