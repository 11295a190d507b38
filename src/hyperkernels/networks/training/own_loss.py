"""A user's loss function, as the kernels call it."""

import math
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np

from hyperkernels._checks import Array, allocate
from hyperkernels._kernels import modules
from hyperkernels.algebras import gate
from hyperkernels.algebras.algebra import REAL
from hyperkernels.algebras.gate import Numbers
from hyperkernels.networks.graph import Graph
from hyperkernels.networks.tables import Targets

if TYPE_CHECKING:
    from hyperkernels._kernels.core import Exchange

LossFunction: TypeAlias = Callable[[Numbers, Numbers], tuple[Any, Numbers]]


class OwnLoss:
    """Set `y` to the targets or class numbers of the samples that the kernels are about to pass.

    Attributes:
        unit: What the kernels get the loss in. None until the first batch has shown it.
    """

    def __init__(
        self, function: LossFunction, graph: Graph, targets: Targets | None, target_unit: float
    ) -> None:
        self.function, self.graph, self.targets = function, graph, targets
        self.target_unit, self.unit = target_unit, 1.0 if target_unit == 1 else None
        self.y = np.empty(0)
        shape = graph.output.shape
        self.shape = shape[1:] if targets and targets.is_flat else shape

    def exchange(self, batch_size: int) -> "Exchange":
        graph, output = self.graph, self.graph.output
        self.values = allocate((batch_size, math.prod(output.shape), output.dim), graph.dtype)
        self.order = np.zeros(batch_size, np.int64)
        return modules[graph.dtype].Exchange(graph.model(), self._call, self.values, self.order)

    def _targets(self, order: Array) -> Numbers:
        if self.targets is None:
            return self.y[order, 0, 0].astype(np.intp)
        leading = self.y.shape[: -1 - len(self.graph.output.shape)]
        parts = self.y[np.unravel_index(order, leading)].reshape(len(order), *self.shape, -1)
        return gate.wrap(REAL if parts.shape[-1] == 1 else self.graph.algebra, parts)

    def _call(self, count: int) -> float:
        algebra, values = self.graph.algebra, self.values[:count].reshape(count, *self.shape, -1)
        result = self.function(gate.wrap(algebra, values.copy()), self._targets(self.order[:count]))
        if not isinstance(result, tuple | list) or len(result) != 2:
            raise TypeError(f"the loss must return (value, gradient), got {result!r:.80}")
        value = gate.read_reals(result[0], "the loss's value")
        if value.ndim:
            raise ValueError(f"the loss's value must be the batch's mean, got shape {value.shape}")
        gradient = gate.read_as(result[1], algebra, "the loss's gradient")
        if gradient.shape[:-1] != values.shape[:-1]:
            raise ValueError(
                f"the loss's gradient must have the outputs' shape {values.shape[:-1]}, "
                f"got {gradient.shape[:-1]}"
            )
        self.unit = self.unit or self._unit(values, gradient)
        with np.errstate(over="ignore"):  # the fit reports what is not finite
            values[...] = gate.embedded(gradient, algebra) * np.float64(1 / self.unit)
        return float(value) / self.unit

    def _unit(self, outputs: Array, gradient: Array) -> float:
        """That in which it is about as steep as the squared error in the targets' spread.

        The ratio is a power of two, so a squared error of the user's own trains as ours does.
        """
        targets = gate.parts(self._targets(self.order[: len(outputs)]))
        errors = outputs.astype(np.float64) - gate.embedded(targets, self.graph.algebra)
        with np.errstate(all="ignore"):
            slope = 2 * np.linalg.norm(errors) / errors[..., 0].size
            ratio = np.exp2(np.round(np.log2(np.linalg.norm(gradient.astype(np.float64)) / slope)))
        return self.target_unit**2 * (float(ratio) if 0 < ratio < np.inf else 1)
