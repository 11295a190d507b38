"""Layers in sequence, with a readout."""

from collections.abc import Iterable, Sequence
from os import PathLike
from typing import Any, Self

import numpy as np
from numpy.typing import DTypeLike

from hyperkernels._checks import Array, DType, float_type
from hyperkernels._kernels import FLOAT32, FLOAT64
from hyperkernels.activations.activation import ActivationLike
from hyperkernels.algebras import gate
from hyperkernels.algebras.algebra import REAL, Algebra
from hyperkernels.algebras.algebra import algebra as find_algebra
from hyperkernels.algebras.gate import Numbers
from hyperkernels.networks import conversion, training
from hyperkernels.networks.data import Targets
from hyperkernels.networks.dense import Dense
from hyperkernels.networks.initialization import layers_for
from hyperkernels.networks.labels import as_labels
from hyperkernels.networks.program import Program
from hyperkernels.networks.readouts import Readout, Rule, work_out
from hyperkernels.networks.run import OptimizerState
from hyperkernels.networks.tables import first_gap


class Network:
    """Dense layers of one algebra, and a readout that turns their outputs into classes.

    Inputs are (samples, inputs), or (..., inputs), in the network's algebra or real. It computes
    in the precision of its weights.

    Args:
        layers: `hk.Dense` layers.
        readout: "real", "modulus", "quadrant", an `hk.Quadrant` or an `hk.Nearest`.
        classes: A label for each class. Otherwise the first `fit` on labels fixes them.

    Attributes:
        columns: The column names of the data frame that it was fitted on, or None.
    """

    def __init__(self, layers: Iterable[Dense], readout: Readout = "real", classes: Any = None):
        self.layers: list[Dense] = [layers] if isinstance(layers, Dense) else list(layers)
        self.readout = readout
        self.fixed_classes: Array | None = None
        self.targets: Targets | None = None
        self.columns: tuple[str, ...] | None = None
        self.optimizer_state: OptimizerState | None = None
        self.classifier()
        if classes is not None:
            self.classes = classes

    @staticmethod
    def mlp(
        algebra: str | Algebra,
        sizes: Sequence[int],
        activation: ActivationLike = None,
        *,
        readout: Readout = "real",
        classes: Any = None,
        normalize: bool | None = None,
        dtype: DTypeLike = "float32",
        seed: Any = None,
    ) -> "Network":
        """A new network with hidden layers of one activation and a linear last layer.

        Args:
            algebra: A name or an `hk.Algebra`.
            sizes: The inputs, each hidden layer's units, and the outputs.
            activation: "split_relu" by default. An erf gate given by name gets sigma = 3.
            readout: As for `Network`.
            classes: As for `Network`.
            normalize: Whether hidden layers normalise; by default, where the activation needs it.
            dtype: float32 or float64.
            seed: For the starting weights.
        """
        found, dtype = find_algebra(algebra), float_type(dtype)
        return Network(
            layers_for(found, sizes, activation, normalize, dtype, seed), readout, classes
        )

    @staticmethod
    def from_sklearn(mlp: Any) -> "Network":
        """A copy of a fitted `MLPClassifier`, with its classes, or of an `MLPRegressor`."""
        net = Network(conversion.sklearn_layers(mlp), classes=getattr(mlp, "classes_", None))
        if not hasattr(mlp, "classes_"):
            net.targets = Targets(is_flat=mlp.n_outputs_ == 1, is_real=True)
        if hasattr(mlp, "feature_names_in_"):
            net.columns = tuple(mlp.feature_names_in_)
        return net

    @staticmethod
    def from_torch(sequential: Any, readout: Readout = "real", classes: Any = None) -> "Network":
        """A copy of a `torch.nn.Sequential` of linear layers and activations, PyTorch's or ours."""
        return Network(conversion.torch_layers(sequential), readout, classes)

    def program(self) -> Program:
        """The layers as they stand now, checked: they are open to change between calls."""
        algebra, dtype, outputs = REAL, FLOAT32, 0
        for index, layer in enumerate(self.layers):
            if not isinstance(layer, Dense):
                raise TypeError(f"layers must be hk.Dense, got {type(layer).__name__}")
            units, inputs, _ = layer.weight_parts.shape
            if index and inputs != outputs:
                raise ValueError(
                    f"layer {index} takes {inputs} inputs, "
                    f"but layer {index - 1} has {outputs} outputs"
                )
            algebra, outputs = gate.common_algebra(algebra, layer.algebra), units
            dtype = FLOAT64 if layer.weight_parts.itemsize == 8 else dtype
        if not outputs:
            raise ValueError("a network needs at least one layer, got none")
        steps, columns = [layer.step(algebra) for layer in self.layers], self.columns
        if columns is not None:  # a new first layer may read other data
            columns = tuple(columns) if len(columns) == self.layers[0].inputs else None
        return Program(algebra, dtype, steps, None, columns)

    def classifier(self) -> tuple[Program, Rule, Array]:
        """The program with its readout, that readout's rule, and the classes."""
        program, rule = self.with_readout()
        classes = self.fixed_classes if rule.classes is None else rule.classes
        if classes is None:
            classes = np.arange(rule.class_count)
        _require_count(classes, rule)
        return program, rule, classes

    def with_readout(self) -> tuple[Program, Rule]:
        program = self.program()
        last = program.steps[-1]
        last.activation.lift(program.algebra)
        rule = work_out(self.readout, program.algebra, len(last.bias), last.activation)
        return program.read_out(rule), rule

    @property
    def algebra(self) -> Algebra:
        return self.program().algebra

    @property
    def dtype(self) -> DType:
        return self.program().dtype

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
        """The outputs, as (samples, outputs)."""
        return self.program().outputs(x)

    def classify(self, x: Numbers) -> Array:
        """Each sample's class. A sample whose output is not finite is an error."""
        program, _, classes = self.classifier()
        samples, shape = program.samples(x)
        numbers = program.run("LABELS", samples)[:, 0, 0]
        _require_defined(numbers >= len(classes), x, samples)
        return classes[numbers].reshape(shape)

    def scores(self, x: Numbers) -> Array:
        """The readout's scores: one for each class, or for each quadrant."""
        return self._scores("SCORES", x)

    def predict_proba(self, x: Numbers) -> Array:
        """The softmax of the scores, as (samples, classes)."""
        return self.classifier()[1].pooled(self._scores("PROBABILITIES", x))

    def _scores(self, answer: str, x: Numbers) -> Array:
        program = self.classifier()[0]
        samples, shape = program.samples(x)
        scores = program.run(answer, samples)[..., 0]
        _require_defined(np.isnan(scores[:, 0]), x, samples)
        return scores.reshape(*shape, scores.shape[1])

    def predict(self, x: Numbers) -> Numbers:
        """`classify(x)`; after a fit on targets, the outputs in the targets' shape and kind."""
        if self.targets is None:
            return self.classify(x)
        outputs = self(x).real if self.targets.is_real else self(x)
        return outputs[..., 0] if self.targets.is_flat and outputs.shape[-1] == 1 else outputs

    def backward(self, x: Numbers, grad: Numbers) -> Numbers:
        """The gradient at the inputs, from `grad` at the outputs."""
        program = self.program()
        samples, shape = program.samples(x)
        gradient = gate.read_as(grad, program.algebra, "grad")
        wanted = (*shape, self.layers[-1].outputs)
        if gradient.shape[:-1] not in (wanted, shape if wanted[-1] == 1 else wanted):
            raise ValueError(
                f"grad must have the outputs' shape {wanted}, got {gradient.shape[:-1]}"
            )
        gradient = gradient.reshape(len(samples), wanted[-1], gradient.shape[-1])
        result = program.pull_back(samples, gradient)
        return gate.wrap(program.algebra, result.reshape(*shape, *result.shape[1:]))

    gradients = training.gradients
    fit = training.fit

    def copy(self) -> Self:
        """A network with its own copy of the layers."""
        from copy import deepcopy

        return deepcopy(self)

    def save(self, path: str | PathLike[str]) -> None:
        """Write the model to exactly this path, atomically. `hk.load` reads it."""
        from hyperkernels.networks.files import save

        save(self, path)

    def __repr__(self) -> str:
        layers = "".join(f"\n    {layer!r}," for layer in self.layers)
        return f"{type(self).__name__}([{layers}\n], readout={self.readout!r}, {self.dtype})"


def _require_count(classes: Array, rule: Rule) -> None:
    if len(classes) != rule.class_count:
        raise ValueError(f"the readout has {rule.class_count} classes, got {len(classes)} labels")


def _require_defined(undefined: Array, x: Numbers, samples: Array) -> None:
    if undefined.any():
        raise ValueError(
            f"the output is not finite for {np.count_nonzero(undefined)} of {len(undefined)} "
            f"samples, first at index {undefined.argmax()}, so they have no class: "
            + first_gap(x, samples[undefined.argmax()])
        )
