"""A PyTorch module as a function of points. The module itself is never changed."""

import inspect
import sys
from contextlib import suppress
from copy import deepcopy
from typing import Any

from hyperkernels.algebras import gate
from hyperkernels.algebras.algebra import Algebra
from hyperkernels.algebras.gate import Numbers
from hyperkernels.algebras.hyperarray import HyperArray
from hyperkernels.networks import conversion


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


def evaluation_copy(module: Any) -> Any:
    """`eval()` may do anything, and other threads may use the module, so only a copy gets it."""
    try:
        copy = deepcopy(module)
    except (TypeError, RuntimeError):  # a lock, an open file, or a tensor that autograd made
        copy = deepcopy(
            module, {id(value): value for value in _held(module) if not _can_copy(value)}
        )
    with suppress(NotImplementedError):  # an exported module's mode is fixed
        copy.eval()
    if _training_parts(module) & set().union(*map(_captured, _held(copy))):
        raise ValueError(
            "the module is in training mode, and holds a function that would run it so even from "
            "a copy: call .eval() first"
        )
    return copy


def _held(module: Any) -> list[Any]:
    return [v for part in module.modules() for k, v in vars(part).items() if k != "_modules"]


def _training_parts(module: Any) -> set[int]:
    return {id(part) for part in module.modules() if getattr(part, "training", False)}


def _captured(value: Any) -> set[int]:
    """The objects that a closure uses, which no copy of it replaces."""
    cells = (value.__closure__ or ()) if inspect.isfunction(value) else ()
    return {id(getattr(cell.cell_contents, "__self__", cell.cell_contents)) for cell in cells}


def _can_copy(value: Any) -> bool:
    try:
        deepcopy(value)
    except (TypeError, RuntimeError):
        return False
    return True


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
        self.module = evaluation_copy(module) if _training_parts(module) else module

    def __call__(self, points: Numbers) -> Numbers:
        import torch

        x = torch.from_numpy(points.parts if isinstance(points, HyperArray) else points)
        dtype = self.like.dtype.to_real()
        if x.is_complex():
            dtype = torch.promote_types(dtype, torch.complex64)
        x, size = x.to(self.like.device, dtype), self.batch or len(x)
        filled = torch.cat([x, x[:1].expand(-len(x) % size, *x.shape[1:])])
        with torch.no_grad():
            outputs = [self.module(batch) for batch in torch.split(filled, size)]
        if not isinstance(outputs[0], torch.Tensor):
            raise TypeError(
                f"the module must return a tensor, got {type(outputs[0]).__name__}: "
                "sweep a function that picks its scores"
            )
        result = conversion.torch_array(torch.cat(outputs)[: len(x)] if self.batch else outputs[0])
        has_components = result.ndim == 3 and isinstance(points, HyperArray)
        return gate.array(result, points.algebra) if has_components else result
