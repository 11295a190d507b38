"""A graph with the rule of its readout, run on arrays of samples."""

import math
from typing import NamedTuple

from hyperkernels._checks import Array, DType, allocate
from hyperkernels._kernels import modules
from hyperkernels._nodes import Shape
from hyperkernels.algebras import gate
from hyperkernels.algebras.algebra import Algebra
from hyperkernels.algebras.gate import Numbers
from hyperkernels.networks.graph import Graph
from hyperkernels.networks.mosaics import Assembly
from hyperkernels.networks.readouts import Rule
from hyperkernels.networks.tables import require_columns

# Up to this many samples, packing large weights costs more than multiplying by them in place.
FEW_SAMPLES, LARGE_WEIGHTS = 48, 2**15
FEW_IMAGES = 2  # or signals: so few that the lanes had better run across their positions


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
        """The parts of x, with at least one leading axis, and the shape of its samples' axes."""
        if self.columns is not None:
            require_columns(x, self.columns)
        parts, shape = gate.read_as(x, self.graph.algebra, "x"), self.graph.given.shape
        if shape == (1,) and parts.ndim < 3:
            parts = parts[..., None, :]
        if parts.shape[-1 - len(shape) : -1] != shape:
            wanted = ", ".join(map(str, shape))
            raise ValueError(f"x must have shape (samples, {wanted}), got {parts.shape[:-1]}")
        leading = parts.shape[: -1 - len(shape)]
        return parts if leading else parts[None], leading

    def outputs(self, x: Numbers) -> Numbers:
        samples, shape = self.samples(x)
        result = self.run("OUTPUTS", samples)
        return gate.wrap(self.graph.algebra, result.reshape(*shape, *result.shape[1:]))

    def count(self, samples: Array) -> int:
        return math.prod(samples.shape[: -1 - len(self.graph.given.shape)])

    def run(self, answer: str, samples: Array) -> Array:
        """OUTPUTS, LABELS, SCORES or PROBABILITIES, as (samples, *columns, components)."""
        graph = self.graph
        if len(graph.given.shape) > 1:
            if "assembly" not in graph.memo:
                graph.memo["assembly"] = Assembly.of(graph)
            if (assembly := graph.memo["assembly"]) is not None:
                out: Array = assembly.outputs(samples, self.count(samples), _outputs_of)
                return Program(assembly.rest, self.rule).run(answer, out) if assembly.rest else out
        return self._run_whole(answer, samples)

    def _run_whole(self, answer: str, samples: Array) -> Array:
        graph, rule, is_flat = self.graph, None, len(self.graph.given.shape) == 1
        count = len(samples) if is_flat and samples.ndim == 3 else self.count(samples)
        if answer == "OUTPUTS":
            out = allocate((count, *graph.output.shape, graph.output.dim), graph.dtype)
        else:
            assert self.rule is not None
            rule, is_label = self.rule.compiled(graph.dtype), answer == "LABELS"
            dtype = self.rule.label_type if is_label else graph.dtype
            out = allocate((count, 1 if is_label else self.rule.scores, 1), dtype)
        if is_flat:
            unpacked = 0 < count <= FEW_SAMPLES and graph.largest_parameter >= LARGE_WEIGHTS
        else:
            unpacked = 0 < count <= FEW_IMAGES
        kernels, model = modules[graph.dtype], graph.model(rebased=not unpacked)
        kernels.forward(model, rule, kernels.Answer[answer], samples, _as_rows(out), unpacked)
        return out

    def pull_back(self, samples: Array, gradient: Array) -> Array:
        """The gradient at the inputs, from that at the outputs or at the rule's evidence."""
        given = self.graph.given
        out = allocate((self.count(samples), *given.shape, given.dim), self.dtype)
        rule = self.rule and self.rule.compiled(self.dtype)
        modules[self.dtype].backward(self.graph.model(), rule, samples, gradient, _as_rows(out))
        return out

    def push_forward(self, samples: Array, directions: Array) -> tuple[Array, Array]:
        """The outputs, and how they change along each sample's direction."""
        output = self.graph.output
        out, changes = allocate((2, len(samples), math.prod(output.shape), output.dim), self.dtype)
        modules[self.dtype].tangent(self.graph.model(), samples, directions, out, changes)
        return out, changes


def _as_rows(out: Array) -> Array:
    return (
        out if out.ndim == 3 else out.reshape(len(out), math.prod(out.shape[1:-1]), out.shape[-1])
    )


def _outputs_of(graph: Graph, samples: Array) -> Array:
    return Program(graph)._run_whole("OUTPUTS", samples)
