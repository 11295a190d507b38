"""A graph with the rule of its readout, run on arrays of samples."""

import math
from typing import NamedTuple

from hyperkernels._checks import Array, DType, allocate
from hyperkernels._kernels import modules
from hyperkernels.algebras import gate
from hyperkernels.algebras.algebra import Algebra
from hyperkernels.algebras.gate import Numbers
from hyperkernels.networks.graph import Graph
from hyperkernels.networks.nodes import Shape
from hyperkernels.networks.readouts import Rule
from hyperkernels.networks.tables import require_columns

# Up to this many samples, packing large weights costs more than multiplying by them in place.
FEW_SAMPLES, LARGE_WEIGHTS = 48, 2**15


class Program(NamedTuple):
    graph: Graph
    rule: Rule | None = None
    columns: tuple[str, ...] | None = None

    @property
    def algebra(self) -> Algebra:
        return self.graph.algebra

    @property
    def dtype(self) -> DType:
        return self.graph.dtype

    def read_out(self, rule: Rule) -> "Program":
        """With a readout, and without the last activation if that reads the net input."""
        graph = self.graph.before_last_activation() if rule.on_net_input else self.graph
        return Program(graph, rule, self.columns)

    def in_precision(self, dtype: DType) -> "Program":
        return self._replace(graph=self.graph.up_to(self.graph.output.number, dtype))

    def samples(self, x: Numbers) -> tuple[Array, Shape]:
        """x as (samples, inputs, dim), and the shape that its samples came in."""
        if self.columns is not None:
            require_columns(x, self.columns)
        parts, (inputs,) = gate.read_as(x, self.graph.algebra, "x"), self.graph.given.shape
        if inputs == 1 and parts.ndim < 3:
            parts = parts[..., None, :]
        if parts.ndim < 2 or parts.shape[-2] != inputs:
            raise ValueError(f"x must have shape (samples, {inputs}), got {parts.shape[:-1]}")
        shape = parts.shape[:-2]
        if len(shape) != 1:
            parts = parts.reshape(math.prod(shape), *parts.shape[-2:])
        return parts, shape

    def outputs(self, x: Numbers) -> Numbers:
        samples, shape = self.samples(x)
        result = self.run("OUTPUTS", samples)
        return gate.wrap(self.graph.algebra, result.reshape(*shape, *result.shape[1:]))

    def run(self, answer: str, samples: Array) -> Array:
        """OUTPUTS, LABELS, SCORES or PROBABILITIES, as (samples, columns, components)."""
        graph, rule, count = self.graph, None, len(samples)
        if answer == "OUTPUTS":
            out = allocate((count, *graph.output.shape, graph.output.dim), graph.dtype)
        else:
            assert self.rule is not None
            rule, is_label = self.rule.compiled(graph.dtype), answer == "LABELS"
            dtype = self.rule.label_type if is_label else graph.dtype
            out = allocate((count, 1 if is_label else self.rule.scores, 1), dtype)
        kernels = modules[graph.dtype]
        unpacked = 0 < count <= FEW_SAMPLES and graph.largest_parameter >= LARGE_WEIGHTS
        model = graph.model(rebased=not unpacked)
        kernels.forward(model, rule, kernels.Answer[answer], samples, out, unpacked)
        return out

    def pull_back(self, samples: Array, gradient: Array) -> Array:
        """The gradient at the inputs, from that at the outputs or at the rule's evidence."""
        out = allocate((*samples.shape[:-1], self.graph.given.dim), self.dtype)
        rule = self.rule and self.rule.compiled(self.dtype)
        modules[self.dtype].backward(self.graph.model(), rule, samples, gradient, out)
        return out

    def push_forward(self, samples: Array, directions: Array) -> tuple[Array, Array]:
        """The outputs, and how they change along each sample's direction."""
        output = self.graph.output
        out, changes = allocate((2, len(samples), *output.shape, output.dim), self.dtype)
        modules[self.dtype].tangent(self.graph.model(), samples, directions, out, changes)
        return out, changes
