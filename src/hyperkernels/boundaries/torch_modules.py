"""A PyTorch module as a function of points. The module is left as it was."""

import inspect
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext, suppress
from copy import deepcopy
from typing import Any

from hyperkernels.algebras import gate
from hyperkernels.algebras.algebra import Algebra
from hyperkernels.algebras.gate import Numbers
from hyperkernels.algebras.hyperarray import HyperArray
from hyperkernels.networks import conversion

_SWITCHING_MODES = threading.RLock()


def is_module(model: Any) -> bool:
    return "torch" in sys.modules and isinstance(model, sys.modules["torch"].nn.Module)


def is_exported(model: Any) -> bool:
    return "torch" in sys.modules and isinstance(model, sys.modules["torch"].export.ExportedProgram)


def module_inputs(module: Any) -> tuple[Algebra, int] | None:
    """The algebra and number of the inputs, if the module starts with a linear layer."""
    steps = conversion.torch_steps(module)
    algebra = conversion.linear_algebra(steps[0]) if steps else None
    return None if algebra is None else (algebra, steps[0].weight.shape[1])


def ends_in_probability(module: Any) -> bool:
    if not is_module(module):
        return False
    from torch import nn

    steps = [s for s in conversion.torch_steps(module) if type(s) not in (nn.Flatten, nn.Unflatten)]
    if steps and conversion.is_ours(steps[-1], "Activation"):
        return steps[-1].function.name in ("sigmoid", "split_sigmoid", "split_step")
    return bool(steps) and type(steps[-1]) in (nn.Sigmoid, nn.Hardsigmoid)


def _evaluate(module: Any) -> None:
    with suppress(NotImplementedError):  # an exported module's mode is fixed
        module.eval()


def evaluation_copy(module: Any) -> Any:
    """A copy in evaluation mode, or the module itself if no copy can stand in for it."""
    # A copy shares plain functions, and one that replaces `forward` would run the original.
    if any(inspect.isfunction(vars(part).get("forward")) for part in module.modules()):
        return module
    try:
        copy = deepcopy(module)
    except (TypeError, RuntimeError):  # it holds a lock, a file, or a tensor that autograd made
        return module
    _evaluate(copy)
    return copy


@contextmanager
def _evaluating(module: Any) -> Iterator[None]:
    """Switch the module itself, for one thread at a time."""
    with _SWITCHING_MODES:
        modes = {part: part.training for part in module.modules() if hasattr(part, "training")}
        try:
            _evaluate(module)
            yield
        finally:
            # Parents come first. Calling `train` lets an override undo what it did.
            for part, mode in modes.items():
                if part.training != mode:
                    part.train(mode)


def _graph_nodes(module: Any) -> list[Any]:
    import torch

    return list(module.graph.nodes) if isinstance(module, torch.fx.GraphModule) else []


def _refuse_fixed_training(module: Any) -> None:
    operations = [node for node in _graph_nodes(module) if hasattr(node.target, "overloadpacket")]
    for node in operations:
        found = node.normalized_arguments(module, normalize_to_only_use_kwargs=True)
        if found and True in (found.kwargs.get("training"), found.kwargs.get("train")):
            raise ValueError(
                f"the module was exported in training mode ({node.target}), so a point has no one "
                "class: call .eval() before exporting it"
            )


def _fixed_batch(module: Any) -> int | None:
    """The one number of samples that an exported module takes, unless that axis is dynamic."""
    examples = [node.meta.get("val") for node in _graph_nodes(module) if node.op == "placeholder"]
    shape = getattr(examples[0], "shape", ()) if examples else ()
    return shape[0] if shape and isinstance(shape[0], int) else None


def _example_weight(module: Any) -> Any:
    """A tensor of the module's precision, on its device."""
    import torch

    tensors = [*module.parameters(), *module.buffers()]
    if not tensors and isinstance(module, torch.jit.ScriptModule):  # freezing makes them constants
        constants = module.code_with_constants[1].const_mapping.values()
        tensors = [value for value in constants if isinstance(value, torch.Tensor) and value.ndim]
    return next((t for t in tensors if t.is_floating_point() or t.is_complex()), torch.zeros(0))


class ModuleFunction:
    """Calls a module as it predicts: in evaluation mode, in its own precision and on its device."""

    def __init__(self, module: Any) -> None:
        _refuse_fixed_training(module)
        self.batch, self.like = _fixed_batch(module), _example_weight(module)
        with _SWITCHING_MODES:
            is_training = any(getattr(part, "training", False) for part in module.modules())
        # `eval()` may do anything, and other threads may use the module, so a copy is safest.
        self.module = evaluation_copy(module) if is_training else module
        self.must_switch = is_training and self.module is module

    def __call__(self, points: Numbers) -> Numbers:
        import torch

        x = torch.from_numpy(points.parts if isinstance(points, HyperArray) else points)
        dtype = self.like.dtype.to_real()
        if x.is_complex():
            dtype = torch.promote_types(dtype, torch.complex64)
        x, size = x.to(self.like.device, dtype), self.batch or len(x)
        filled = torch.cat([x, x[:1].expand(-len(x) % size, *x.shape[1:])])
        with torch.no_grad(), _evaluating(self.module) if self.must_switch else nullcontext():
            outputs = [self.module(batch) for batch in torch.split(filled, size)]
        if not isinstance(outputs[0], torch.Tensor):
            raise TypeError(
                f"the module must return a tensor, got {type(outputs[0]).__name__}: "
                "sweep a function that picks its scores"
            )
        result = conversion.torch_array(torch.cat(outputs)[: len(x)] if self.batch else outputs[0])
        has_components = result.ndim == 3 and isinstance(points, HyperArray)
        return gate.array(result, points.algebra) if has_components else result
