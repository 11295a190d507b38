"""A chain of layers with a readout: all of a network that predicts."""

from typing import Any, Self

import numpy as np
from numpy.typing import DTypeLike

from hyperkernels._checks import Array
from hyperkernels._nodes import Shape
from hyperkernels.algebras import gate
from hyperkernels.algebras.algebra import Algebra
from hyperkernels.algebras.gate import Numbers
from hyperkernels.networks.chain import Chain
from hyperkernels.networks.files.records import Reader, Record, Writer, flag, names
from hyperkernels.networks.labels import as_labels
from hyperkernels.networks.program import Program
from hyperkernels.networks.readouts import Readout, Rule, work_out
from hyperkernels.networks.tables import Targets, first_gap


class Predictor(Chain):
    kind = "network"
    is_neuron = False

    def __init__(
        self,
        layers: Any,
        readout: Readout = "real",
        classes: Any = None,
        *,
        algebra: str | Algebra | None = None,
        inputs: int | tuple[int, ...] | None = None,
        dtype: DTypeLike | None = None,
        seed: Any = None,
    ) -> None:
        super().__init__(layers, algebra, inputs, dtype, seed)
        self.readout = readout
        self.fixed_classes: Array | None = None
        self.targets: Targets | None = None
        self.optimizer_state: Any = None
        if len(self.program().graph.output.shape) == 1:
            self.classifier()
        if classes is not None:
            self.classes = classes

    def classifier(self, program: Program | None = None) -> tuple[Program, Rule, Array]:
        """The program with its readout, that readout's rule, and the classes."""
        program, rule = self.with_readout(program)
        classes = self.fixed_classes if rule.classes is None else rule.classes
        if classes is None:
            classes = np.arange(rule.class_count)
        _require_count(classes, rule)
        return program, rule, classes

    def with_readout(self, program: Program | None = None) -> tuple[Program, Rule]:
        program = program or self.program()
        graph = program.graph
        if len(graph.output.shape) > 1:
            raise ValueError(
                f"outputs of {graph.output.shape[0]} channels at each position have no one class: "
                "end the network with hk.Flatten() or hk.AvgPool()"
            )
        rule = work_out(self.readout, graph.algebra, graph.output.shape[0], graph.last_activation)
        return program.read_out(rule), rule

    @property
    def classes(self) -> Array:
        """The labels that `classify` gives, in the order of `predict_proba`'s columns."""
        return self.classifier()[2]

    @classes.setter
    def classes(self, classes: Any) -> None:
        self.fixed_classes = self.checked_classes(classes)

    def checked_classes(self, classes: Any) -> Array:
        labels, rule = as_labels(classes, "classes").copy(), self.with_readout()[1]
        _require_count(labels, rule)
        if len(set(labels.tolist())) < len(labels):
            raise ValueError(
                f"classes must differ, got {labels.tolist()}; "
                "quadrants share labels through hk.Quadrant(classes=...)"
            )
        if rule.classes is not None and set(labels.tolist()) != set(rule.classes.tolist()):
            raise ValueError(f"the readout's classes are {rule.classes}, got {labels}")
        return labels

    def __call__(self, x: Numbers) -> Numbers:
        """The outputs, as (samples, outputs) or (samples, channels, *positions)."""
        return self.program_for(x).outputs(x)

    def classify(self, x: Numbers) -> Array:
        """Each sample's class. A sample whose output is not finite is an error."""
        program, _, classes = self.classifier(self.program_for(x))
        samples, shape = program.samples(x)
        numbers = program.run("LABELS", samples)[:, 0, 0]
        _require_defined(numbers >= len(classes), x, samples, shape)
        return classes[numbers].reshape(shape)

    def scores(self, x: Numbers) -> Array:
        """The readout's scores: one for each class, or for each quadrant."""
        return self._scores("SCORES", x)

    def predict_proba(self, x: Numbers) -> Array:
        """The softmax of the scores, as (samples, classes)."""
        return self.classifier()[1].pooled(self._scores("PROBABILITIES", x))

    def _scores(self, answer: str, x: Numbers) -> Array:
        program = self.classifier(self.program_for(x))[0]
        samples, shape = program.samples(x)
        scores = program.run(answer, samples)[..., 0]
        _require_defined(np.isnan(scores[:, 0]), x, samples, shape)
        return scores.reshape(*shape, scores.shape[1])

    def predict(self, x: Numbers) -> Numbers:
        """`classify(x)`; after a fit on targets, the outputs in the targets' shape and kind."""
        if self.targets is None:
            return self.classify(x)
        outputs = self(x).real if self.targets.is_real else self(x)
        channels, *positions = self.program().graph.output.shape
        is_flat = self.targets.is_flat and channels == 1
        return outputs[..., 0, *[slice(None)] * len(positions)] if is_flat else outputs

    def backward(self, x: Numbers, grad: Numbers) -> Numbers:
        """The gradient at the inputs, from `grad` at the outputs."""
        program = self.program_for(x)
        samples, shape = program.samples(x)
        gradient = gate.read_as(grad, program.algebra, "grad")
        wanted = (*shape, *program.graph.output.shape)
        if gradient.shape[:-1] not in (wanted, shape if wanted[-1] == 1 else wanted):
            raise ValueError(
                f"grad must have the outputs' shape {wanted}, got {gradient.shape[:-1]}"
            )
        gradient = gradient.reshape(
            program.count(samples), *program.graph.output.shape, gradient.shape[-1]
        )
        result = program.pull_back(samples, gradient)
        return gate.wrap(program.algebra, result.reshape(*shape, *result.shape[1:]))

    def record(self, writer: Writer) -> Record:
        program = self.program()
        return {
            "neuron": self.is_neuron,
            "layers": writer.layers(self.layers),
            "algebra": writer.algebra(program.algebra),
            "dtype": program.dtype.name,
            "inputs": None if None in self.inputs else self.inputs,
            "readout": writer.readout(self.readout),
            "classes": writer.array("classes", self.fixed_classes),
            "predicts_targets": self.targets is not None,
            "targets": (self.targets or Targets())._asdict(),
            "columns": program.columns,
        }

    @classmethod
    def from_record(cls, reader: Reader, record: Record) -> Self:
        net = cls.__new__(cls)
        Predictor.__init__(
            net,
            reader.branches([record["layers"]])[0],
            reader.readout(record["readout"]),
            algebra=record["algebra"] and reader.algebra(record["algebra"]),
            inputs=record["inputs"],
            dtype=record["dtype"],
        )
        classes = reader.array(record["classes"])
        if flag(record, "predicts_targets"):
            form = record["targets"]
            net.targets = Targets(
                flag(form, "is_flat"), flag(form, "is_real"), names(form["columns"])
            )
        if classes is not None:
            net.classes = classes
        net.columns = names(record["columns"])
        return net

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self._table()}, readout={self.readout!r}, {self.dtype})"


def _require_count(classes: Array, rule: Rule) -> None:
    if len(classes) != rule.class_count:
        raise ValueError(f"the readout has {rule.class_count} classes, got {len(classes)} labels")


def _require_defined(undefined: Array, x: Numbers, samples: Array, shape: Shape) -> None:
    if undefined.any():
        first = samples[np.unravel_index(undefined.argmax(), shape or (1,))]
        raise ValueError(
            f"the output is not finite for {np.count_nonzero(undefined)} of {len(undefined)} "
            f"samples, first at index {undefined.argmax()}, so they have no class: "
            + first_gap(x, first)
        )
