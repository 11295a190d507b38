"""The loss of a graph's trainable parameters, and its gradient."""

from typing import TYPE_CHECKING, Any

import numpy as np

from hyperkernels._checks import Array, allocate
from hyperkernels._kernels import modules
from hyperkernels.networks.graph import Graph
from hyperkernels.networks.lowering import AnyLayer, Parameters, Training
from hyperkernels.networks.readouts import Rule
from hyperkernels.networks.training.validation import Part

if TYPE_CHECKING:
    from hyperkernels._kernels.core import Samples


class Objective:
    """Its slots, such as CURRENT and GRADIENT, each hold a list of the nodes' parameters.

    Args:
        rule: For cross-entropy; without it, the loss is the squared error.
        target_unit: The kernels measure errors in it, and `loss` is in the caller's units again.
    """

    def __init__(
        self,
        graph: Graph,
        training: Training,
        rule: Rule | None,
        batch_size: int,
        target_unit: float = 1,
    ) -> None:
        if rule is not None and rule.on_net_input:
            graph = graph.before_last_activation()
        self.graph = graph
        self.training, self.target_unit, self.kernels = training, target_unit, modules[graph.dtype]
        self.parameters = self.kernels.Parameters(self.graph.model())
        compiled = rule and rule.compiled(graph.dtype)
        self.kernel = self.kernels.Objective(self.parameters, compiled, batch_size)
        self.entries = [
            (node.layer, name, self._trained_shape(node.layer, name, array))
            for node in self.graph.nodes
            if node.trainable
            for name, array in zip(node.names, node.parameters, strict=False)
        ]

    def _trained_shape(self, layer: AnyLayer, name: str, array: Array) -> tuple[int, ...]:
        """A real layer is trained in the network's algebra."""
        return (*array.shape[:2], 1 if name in layer.real_parameters else self.graph.algebra.dim)

    def samples(self, part: Part) -> "Samples":
        data = part.data
        return self.kernels.Samples(
            self.graph.model(),
            x=data.x,
            y=data.y,
            weights=data.weights,
            part=part.chosen,
            key=part.key,
            target_unit=self.target_unit,
        )

    def loss(
        self, samples: "Samples", differentiating: bool = False, by_batch: bool = False
    ) -> float:
        return self.kernel.evaluate(samples, differentiating, by_batch) * self.target_unit**2

    def read(self, slot: str) -> list[Array]:
        return self._read(self.parameters, slot)

    def _read(self, parameters: Any, slot: str) -> list[Array]:
        arrays = [allocate(shape, self.graph.dtype) for _, _, shape in self.entries]
        parameters.exchange(self.kernels.Slot[slot], arrays, True)
        return arrays

    def initial(self) -> list[Array]:
        fresh = self.kernels.Parameters(self.graph.model())
        return self._read(fresh, "CURRENT")

    def write(self, slot: str, arrays: list[Array]) -> None:
        self.parameters.exchange(self.kernels.Slot[slot], arrays, False)

    @property
    def measuring_nodes(self) -> list[int]:
        """Those with running statistics that move."""
        return [k for k, node in enumerate(self.graph.operations) if node.settings.get("by_batch")]

    def statistics(self) -> dict[AnyLayer, Parameters]:
        """Each layer's running ones as they stand, unless they are not finite."""
        found = {}
        for k in self.measuring_nodes:
            node = self.graph.operations[k]
            own = {
                name: self.parameters.constant(k, index)
                for index, name in enumerate(node.constant_names, len(node.names))
                if name.startswith("running_")
            }
            if all(np.isfinite(array).all() for array in own.values()):
                found[node.layer] = node.layer.shaped(own)
        return found

    def by_layer(self, arrays: list[Array]) -> dict[AnyLayer, Parameters]:
        """In each layer's own shapes. A layer that appears twice gets the sum."""
        found: dict[AnyLayer, Parameters] = {}
        for (layer, name, _), array in zip(self.entries, arrays, strict=True):
            own = found.setdefault(layer, {})
            own[name] = own[name] + array if name in own else array
        return {layer: layer.shaped(own) for layer, own in found.items()}
