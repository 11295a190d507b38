"""A network as the kernels take it: plain arrays in steps, and the rule of its readout."""

import math
from functools import cache
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from hyperkernels._checks import Array, DType, allocate
from hyperkernels._kernels import modules
from hyperkernels.activations.activation import Activation, activation
from hyperkernels.algebras import gate
from hyperkernels.algebras.algebra import HYPERBOLIC, REAL, Algebra
from hyperkernels.algebras.gate import Numbers
from hyperkernels.algebras.schemes import Scheme
from hyperkernels.networks.readouts import Rule
from hyperkernels.networks.tables import require_columns

if TYPE_CHECKING:
    from hyperkernels._kernels.core import Model

# Up to this many samples, packing large weights costs more than multiplying by them in place.
FEW_SAMPLES, LARGE_WEIGHTS = 48, 2**15
TO_IDEMPOTENT = np.array([[1.0, 1.0], [1.0, -1.0]])


class Step(NamedTuple):
    scheme: Scheme | None  # None where the net input is given
    weight: Array
    bias: Array
    activation: Activation
    algebra: Algebra  # the one that gives the activation its meaning
    shifts: Array | None
    normalize: bool
    idempotent: bool = False  # whether the scheme ends in that basis
    has_bias: bool = True


class Program(NamedTuple):
    algebra: Algebra
    dtype: DType
    steps: list[Step]
    rule: Rule | None = None
    columns: tuple[str, ...] | None = None

    def read_out(self, rule: Rule) -> "Program":
        """With a readout, and without the last activation if that reads the net input."""
        steps = self.steps
        if rule.on_net_input:
            steps = [*steps[:-1], steps[-1]._replace(activation=activation(None))]
        return self._replace(steps=steps, rule=rule)

    def separated(self) -> "Program":
        """Hidden hyperbolic lifts stay in the idempotent basis, where they are split."""
        if self.algebra is not HYPERBOLIC:
            return self
        steps, entering = [], False
        for step in self.steps:
            is_lifted = "hyperbolic" in step.activation.lifts
            leaving = is_lifted and not step.normalize and step is not self.steps[-1]
            if entering or leaving:
                scheme = HYPERBOLIC.scheme if step.scheme is HYPERBOLIC.direct else step.scheme
                scheme = scheme and _rebased(scheme, entering, leaving)
                algebra = REAL if leaving else HYPERBOLIC
                step = step._replace(scheme=scheme, algebra=algebra, idempotent=leaving)
            steps.append(step)
            entering = leaving
        return self._replace(steps=steps)

    def model(self) -> "Model":
        dtype, kernels = self.dtype, modules[self.dtype]
        layers = [
            (
                s.scheme and s.scheme.compiled(kernels),
                s.weight,
                s.bias,
                s.activation.compiled(s.algebra, dtype),
                s.shifts,
                s.normalize,
                s.idempotent,
                s.has_bias,
            )
            for s in self.steps
        ]
        return kernels.Model(layers, self.rule and self.rule.compiled(dtype))

    def backward_schemes(self) -> list[Any]:
        kernels = modules[self.dtype]
        return [s.scheme and s.scheme.for_right_gradient.compiled(kernels) for s in self.steps]

    def samples(self, x: Numbers) -> tuple[Array, tuple[int, ...]]:
        """x as (samples, inputs, dim), and the shape that its samples came in."""
        require_columns(x, self.columns)
        parts, inputs = gate.read_as(x, self.algebra, "x"), self.steps[0].weight.shape[1]
        if inputs == 1 and parts.ndim < 3:
            parts = parts[..., None, :]
        if parts.ndim < 2 or parts.shape[-2] != inputs:
            raise ValueError(f"x must have shape (samples, {inputs}), got {parts.shape[:-1]}")
        shape = parts.shape[:-2]
        return (
            parts if len(shape) == 1 else parts.reshape(math.prod(shape), *parts.shape[-2:])
        ), shape

    def outputs(self, x: Numbers) -> Numbers:
        samples, shape = self.samples(x)
        result = self.run("OUTPUTS", samples)
        return gate.wrap(self.algebra, result.reshape(*shape, *result.shape[1:]))

    def run(self, answer: str, samples: Array) -> Array:
        """OUTPUTS, LABELS, SCORES or PROBABILITIES, as (samples, columns, components)."""
        if answer == "OUTPUTS":
            out = allocate((len(samples), *self.steps[-1].bias.shape), self.dtype)
        else:
            assert self.rule is not None
            columns = 1 if answer == "LABELS" else self.rule.scores
            dtype = self.rule.label_type if answer == "LABELS" else self.dtype
            out = allocate((len(samples), columns, 1), dtype)
        program = self
        if 0 < len(samples) <= FEW_SAMPLES and self._has_large_weights():
            program, samples = self._up_to_last_product(samples)
        kernels = modules[self.dtype]
        kernels.forward(program.separated().model(), kernels.Answer[answer], samples, out)
        return out

    def _has_large_weights(self) -> bool:
        return max([step.weight.size for step in self.steps]) >= LARGE_WEIGHTS and all(
            step.scheme in (self.algebra.scheme, self.algebra.direct) for step in self.steps
        )

    def _up_to_last_product(self, x: Array) -> tuple["Program", Array]:
        """Layer by layer as matrix products. Returns what is left to do, and its input."""
        kernels, algebra = modules[self.dtype], self.algebra
        fast, direct = (s.opposite.compiled(kernels) for s in (algebra.scheme, algebra.direct))
        x = gate.embedded(x, algebra).astype(self.dtype, copy=False)
        for step in self.steps:
            is_last = step is self.steps[-1]
            fuses = not (is_last or step.normalize) and step.shifts is None
            f = step.activation.compiled(algebra, self.dtype) if fuses else None
            z = np.empty((len(x), *step.bias.shape), self.dtype)
            kernels.matmul(fast, direct, x, step.weight.swapaxes(0, 1), z, step.bias, f)
            x = z
            if not fuses:
                rest = self._replace(steps=[step._replace(scheme=None)])
                if not is_last:
                    kernels.forward(rest.model(), kernels.Answer["OUTPUTS"], z, z)
        return rest, x

    def pull_back(self, samples: Array, gradient: Array) -> Array:
        """The gradient at the inputs, from that at the outputs or at the rule's evidence."""
        program, first = self.separated(), self.steps[0].scheme
        assert first is not None
        out = allocate((*samples.shape[:2], first.right.shape[1]), self.dtype)
        schemes = program.backward_schemes()
        modules[self.dtype].backward(program.model(), schemes, samples, gradient, out)
        return out


@cache
def _rebased(scheme: Scheme, entering: bool, leaving: bool) -> Scheme:
    right = scheme.right @ TO_IDEMPOTENT / 2 if entering else scheme.right
    return Scheme(scheme.left, right, TO_IDEMPOTENT @ scheme.out if leaving else scheme.out)
