"""A list of nodes in one algebra and precision, and the kernels' model of it."""

from collections.abc import Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any

from hyperkernels._checks import DType
from hyperkernels._kernels import modules
from hyperkernels._nodes import Node, Value, leading_to
from hyperkernels.activations.activation import Activation, activation
from hyperkernels.algebras.algebra import HYPERBOLIC, Algebra
from hyperkernels.networks.passes import in_idempotent_basis, with_formulas_expanded

if TYPE_CHECKING:
    from hyperkernels._kernels.core import Model


class Graph:
    """It never changes, so it keeps what is worked out from it. Its arrays may be edited."""

    def __init__(self, algebra: Algebra, dtype: DType, given: Value, nodes: Sequence[Node]) -> None:
        self.algebra, self.dtype, self.given, self.nodes = algebra, dtype, given, nodes
        self.output = nodes[-1].result if nodes else given
        self._models: dict[Any, Model] = {}
        self.memo: dict[str, Any] = {}
        self._parts: dict[tuple[int, DType], Graph] = {}

    def with_nodes(self, nodes: Sequence[Node]) -> "Graph":
        return Graph(self.algebra, self.dtype, self.given, nodes)

    def up_to(self, number: int, dtype: DType) -> "Graph":
        """The part that computes one value, in any precision."""
        if (number, dtype) not in self._parts:
            part = Graph(self.algebra, dtype, self.given, leading_to(self.nodes, number))
            self._parts[number, dtype] = part
        return self._parts[number, dtype]

    @cached_property
    def last_activation(self) -> Activation:
        if self.nodes and self.nodes[-1].kind == "Activation":
            found: Activation = self.nodes[-1].settings["function"].activation
            return found
        return activation(None)

    def before_last_activation(self) -> "Graph":
        if self.last_activation.name == "identity":
            return self
        return self.up_to(self.nodes[-1].sources[0].number, self.dtype)

    @cached_property
    def largest_parameter(self) -> int:
        """In reals."""
        return max((array.size for node in self.nodes for array in node.parameters), default=0)

    @cached_property
    def operations(self) -> list[Node]:
        """The nodes as the kernels number them."""
        return with_formulas_expanded(self.nodes)

    def model(self, rebased: bool = True) -> "Model":
        key = modules[self.dtype], rebased
        if key not in self._models:
            nodes = self.operations
            if rebased and self.algebra is HYPERBOLIC:
                nodes = in_idempotent_basis(nodes)
            operations = [node.compiled(self.dtype) for node in nodes]
            self._models[key] = modules[self.dtype].Model(self.given, operations)
        return self._models[key]

    def __reduce__(self) -> tuple[Any, ...]:
        nodes = [node._replace(layer=None) for node in self.nodes]
        return Graph, (self.algebra, self.dtype, self.given, nodes)
