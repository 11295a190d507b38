"""How a network's outputs become scores and classes."""

from typing import Any, NamedTuple, TypeAlias

import numpy as np

from hyperkernels._checks import Array, DType, one_of, require_finite, whole_number
from hyperkernels._kernels import modules
from hyperkernels.activations.activation import Activation
from hyperkernels.algebras import gate
from hyperkernels.algebras.algebra import Algebra
from hyperkernels.algebras.gate import Numbers
from hyperkernels.networks.labels import as_labels, label_type

MAX_CLASSES = 2**24  # the kernels number classes in float32
MAX_QUADRANT_DIM = 16
# One output behind these is parted at their value at 0, just where its net input changes sign.
_ALWAYS_POSITIVE = ("sigmoid", "split_sigmoid", "split_softplus")


class Nearest:
    """The readout that scores each class by minus the outputs' squared distance from its code.

    Args:
        codes: (classes,) for a network with one output, or (classes, outputs).
    """

    def __init__(self, codes: Numbers) -> None:
        self.codes = codes

    @property
    def codes(self) -> Numbers:
        return gate.wrap(self._algebra, self._parts.view())

    @codes.setter
    def codes(self, codes: Numbers) -> None:
        algebra, parts = gate.read(codes, "codes")
        if parts.ndim not in (2, 3) or not parts.size:
            raise ValueError(
                f"codes must have shape (classes,) or (classes, outputs), got {parts.shape[:-1]}"
            )
        require_finite("codes", parts)
        self._algebra, self._parts = algebra, parts.copy()

    def __repr__(self) -> str:
        return f"Nearest({len(self.codes)} codes)"


class Quadrant:
    """The readout that sets bit k of a quadrant's number where component k reaches its level.

    Args:
        levels: One per component, or one for all. By default, the last activation's value at 0
            (½ for the step).
        classes: A label for each quadrant. Quadrants may share one, as XOR's [0, 1, 1, 0] do.
    """

    def __init__(self, levels: Numbers = None, classes: Any = None) -> None:
        self.levels, self.classes = levels, classes

    @property
    def levels(self) -> Array | None:
        return None if self._levels is None else self._levels.view()

    @levels.setter
    def levels(self, levels: Numbers) -> None:
        self._levels = None if levels is None else read_levels(levels)

    @property
    def classes(self) -> Array | None:
        return None if self._classes is None else self._classes.view()

    @classes.setter
    def classes(self, classes: Any) -> None:
        self._classes = None if classes is None else as_labels(classes, "classes").copy()

    def __repr__(self) -> str:
        return f"Quadrant(levels={self.levels!r}, classes={self.classes!r})"


def read_levels(levels: Numbers) -> Array:
    """Real levels, or one number whose components are the levels."""
    found = gate.parts(levels).astype(np.float64).ravel()
    require_finite("levels", found)
    return found


Readout: TypeAlias = str | Nearest | Quadrant


class Rule(NamedTuple):
    """A readout worked out for one last layer."""

    kind: str
    planes: int  # of evidence: scores, or the leads of a quadrant's bits
    constants: Array | None = None
    classes: Array | None = None  # if the readout names them
    owners: Array | None = None  # each quadrant's class, where some share one
    on_net_input: bool = False

    @property
    def scores(self) -> int:
        return 1 << self.planes if self.kind in ("SIGN", "QUADRANT") else self.planes

    @property
    def class_count(self) -> int:
        return self.scores if self.classes is None else len(self.classes)

    @property
    def label_type(self) -> DType:
        return label_type(self.class_count)

    def compiled(self, dtype: DType) -> Any:
        kernels = modules[dtype]
        constants = None if self.constants is None else np.ascontiguousarray(self.constants, dtype)
        kind = kernels.ReadoutKind[f"{self.kind}_READOUT"]
        return kernels.Rule(kind=kind, planes=self.planes, constants=constants, owners=self.owners)

    def pooled(self, probabilities: Array) -> Array:
        if self.owners is None:
            return probabilities
        owned = [probabilities[..., self.owners == k].sum(-1) for k in range(self.class_count)]
        return np.stack(owned, axis=-1)


def work_out(readout: Readout, algebra: Algebra, outputs: int, f: Activation) -> Rule:
    if isinstance(readout, Nearest):
        codes = gate.embedded(gate.read_as(readout.codes, algebra, "codes"), algebra)
        codes = codes.reshape(len(codes), -1, algebra.dim)
        if codes.shape[1] != outputs:
            raise ValueError(
                f"codes for {outputs} outputs must have shape (classes, {outputs}), "
                f"got {readout.codes.shape}"
            )
        rule = Rule("NEAREST", len(codes), codes.swapaxes(1, 2))
    elif isinstance(readout, Quadrant):
        rule = _quadrant_rule(readout, algebra, outputs, f)
    elif one_of("readout", readout, ("real", "modulus", "quadrant")) == "quadrant":
        rule = _quadrant_rule(Quadrant(), algebra, outputs, f)
    elif readout == "real" and outputs == 1:
        rule = Rule("SIGN", 1, on_net_input=f.name in _ALWAYS_POSITIVE)
    else:
        rule = Rule(readout.upper(), outputs)
    whole_number("the number of classes", rule.scores, 1, MAX_CLASSES)
    return rule


def default_levels(f: Activation, algebra: Algebra) -> Array:
    if f.name == "split_step":
        return np.full(algebra.dim, 0.5)
    return gate.parts(f(gate.wrap(algebra, np.zeros(algebra.dim))))


def is_split(f: Activation, algebra: Algebra) -> bool:
    return f.lift(algebra) == "SPLIT"


def levels_for(given: Array | None, f: Activation, algebra: Algebra) -> Array:
    if given is None:
        return default_levels(f, algebra)
    if len(given) not in (1, algebra.dim):
        raise ValueError(f"{algebra.name} outputs need {algebra.dim} levels, got {len(given)}")
    return np.broadcast_to(given, algebra.dim)


def _quadrant_rule(readout: Quadrant, algebra: Algebra, outputs: int, f: Activation) -> Rule:
    if outputs != 1:
        raise ValueError(f"the quadrant readout needs one output, got {outputs}")
    dim = whole_number("the dimension under a quadrant readout", algebra.dim, 1, MAX_QUADRANT_DIM)
    levels = levels_for(readout.levels, f, algebra)
    # These cross their default levels just where the net input changes sign.
    keeps_signs = is_split(f, algebra) or (
        f.lift(algebra) == "HYPERBOLIC" and f.name in ("sigmoid", "tanh")
    )
    on_net_input = keeps_signs and (
        readout.levels is None
        or np.array_equal(levels, default_levels(f, algebra))
        or (f.name == "split_step" and bool(((levels > 0) & (levels <= 1)).all()))
    )
    classes = owners = None
    if readout.classes is not None:
        labels = readout.classes.tolist()
        if len(labels) != 2**dim:
            raise ValueError(
                f"{algebra.name} outputs have {2**dim} quadrants, got {len(labels)} classes"
            )
        index = {label: k for k, label in enumerate(dict.fromkeys(labels))}
        numbers = np.array([index[label] for label in labels], np.intc)
        classes = readout.classes[np.unique(numbers, return_index=True)[1]]
        owners = numbers if len(classes) < len(labels) else None
    constants = None if on_net_input else levels
    return Rule("QUADRANT", dim, constants, classes, owners, on_net_input)
