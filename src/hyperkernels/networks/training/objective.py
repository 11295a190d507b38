"""The loss of a graph's trainable parameters, and its gradient."""

from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from hyperkernels._checks import Array, allocate
from hyperkernels._kernels import modules
from hyperkernels.networks.graph import Graph
from hyperkernels.networks.lowering import AnyLayer, Parameters, Training
from hyperkernels.networks.training.data import Problem
from hyperkernels.networks.training.own_loss import OwnLoss
from hyperkernels.networks.training.pieces import in_pieces, mosaic_for, piece_count
from hyperkernels.networks.training.validation import Part

if TYPE_CHECKING:
    from hyperkernels._kernels.core import Samples as KernelSamples


WHOLE_DATA_ROUND = 512  # samples on the tapes at once, where nothing needs a whole batch


class Samples(NamedTuple):
    kernel: "KernelSamples"
    y: Array


class Objective:
    """Its slots, such as CURRENT and GRADIENT, each hold a list of the nodes' parameters.

    Args:
        graph: In place of the problem's own.
        part: The samples that it is mainly for.
        target_unit: The kernels measure errors in it, and `loss` is in the caller's units again.
    """

    def __init__(
        self,
        problem: Problem,
        graph: Graph,
        training: Training,
        part: Part,
        batch_size: int,
        target_unit: float = 1,
    ) -> None:
        rule, function = problem.program.rule, problem.own_loss
        if rule is not None and rule.on_net_input:
            graph = graph.before_last_activation()
        self.problem, self.batch_size = problem, batch_size
        self.own = own = function and OwnLoss(function, graph, problem.targets, target_unit)
        self.mosaic = None if own else mosaic_for(graph, part, batch_size)
        if self.mosaic is not None:
            graph, batch_size = self.mosaic.piece, batch_size * piece_count(self.mosaic)
        self.graph, self.model = graph, graph.model(training.rebased)
        self.training, self.target_unit, self.kernels = training, target_unit, modules[graph.dtype]
        self.parameters = self.kernels.Parameters(self.model)
        compiled = rule and rule.compiled(graph.dtype)
        exchange = own.exchange(batch_size) if own else None
        self.kernel = self.kernels.Objective(self.parameters, compiled, batch_size, exchange)
        self.entries = [
            (node.layer, name, self._trained_shape(node.layer, name, array))
            for node in self.graph.nodes
            if node.trainable
            for name, array in zip(node.names, node.parameters, strict=False)
        ]

    def _trained_shape(self, layer: AnyLayer, name: str, array: Array) -> tuple[int, ...]:
        """A real layer is trained in the network's algebra."""
        return (*array.shape[:2], 1 if name in layer.real_parameters else self.graph.algebra.dim)

    @property
    def decays(self) -> list[bool]:
        """For each entry, whether it is a matrix of weights."""
        nodes = [node for node in self.graph.nodes if node.trainable]
        return [name == "weight" and n.has_matrix for n in nodes for name in n.names]

    def samples(self, part: Part) -> Samples:
        part = part if self.mosaic is None else in_pieces(self.mosaic, part.data)
        data = part.data
        kernel = self.kernels.Samples(
            self.model,
            x=data.x,
            y=data.y,
            weights=data.weights,
            part=part.chosen,
            key=part.key,
            target_unit=self.target_unit,
        )
        return Samples(kernel, data.y)

    def about_to_pass(self, samples: Samples) -> "KernelSamples":
        if self.own is not None:
            self.own.y = samples.y
        return samples.kernel

    @property
    def loss_unit(self) -> float:
        """The kernels' 1, in the caller's units."""
        return (self.own and self.own.unit) or self.target_unit**2

    def standard_loss(
        self, samples: Samples, differentiating: bool = False, by_batch: bool = False
    ) -> float:
        return self.kernel.evaluate(self.about_to_pass(samples), differentiating, by_batch)

    def loss(
        self, samples: Samples, differentiating: bool = False, by_batch: bool = False
    ) -> float:
        return self.standard_loss(samples, differentiating, by_batch) * self.loss_unit

    def read(self, slot: str) -> list[Array]:
        return self._read(self.parameters, slot)

    def _read(self, parameters: Any, slot: str) -> list[Array]:
        arrays = [allocate(shape, self.graph.dtype) for _, _, shape in self.entries]
        parameters.exchange(self.kernels.Slot[slot], arrays, True)
        return arrays

    def initial(self) -> list[Array]:
        fresh = self.kernels.Parameters(self.model)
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
