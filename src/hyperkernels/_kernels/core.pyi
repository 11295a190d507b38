# core.pyx is compiled into modules such as avx2_float32, each of which has the shape of Kernels.
from collections.abc import Callable, Mapping, Sequence
from typing import Any, Protocol, TypeAlias

from numpy.typing import NDArray

_Array: TypeAlias = NDArray[Any]
_Progress: TypeAlias = Callable[[float], object] | None

class Activator:
    def __init__(
        self, *, lift: int, function: int, a: float, b: float, shift: float, strict: bool
    ) -> None: ...
    def partition(
        self, *, gate: int, n: int, sigma: float, breaks: Sequence[float], pieces: Sequence[Any]
    ) -> None: ...
    def value(self, z: _Array, out: _Array, shifts: _Array | None = ...) -> None: ...
    def backward(
        self,
        z: _Array,
        gradient: _Array,
        out: _Array,
        shifts: _Array | None = ...,
        shifts_out: _Array | None = ...,
    ) -> None: ...
    def jacobian(self, z: _Array, out: _Array, shifts: _Array | None = ...) -> None: ...

class Bilinear:
    def __init__(self, left: _Array, right: _Array, pairs: _Array, out: _Array) -> None: ...

class Model:
    def __init__(self, given: Any, operations: list[Any]) -> None: ...

class FormulaActivator(Activator):
    def __init__(self, model: Model) -> None: ...

class Rule:
    def __init__(
        self, *, kind: int, planes: int, constants: _Array | None, owners: _Array | None
    ) -> None: ...

class LeadBounder:
    def __init__(
        self,
        model: Model,
        rule: Rule,
        axes: _Array,
        is_ball: bool,
        from_above: bool,
        directions: int,
    ) -> None: ...
    def bound(self, centres: _Array, radii: _Array, halves: _Array, out: _Array) -> None: ...

class LoneLayer:
    def __init__(self, model: Model, x: _Array) -> None: ...
    def tally(self) -> _Array: ...
    def forward(self, out: _Array) -> None: ...
    def backward(
        self, gradient: _Array, out: _Array | None, at_parameters: list[_Array]
    ) -> None: ...

class Samples:
    count: int
    def __init__(
        self,
        model: Model,
        *,
        x: _Array,
        y: _Array,
        weights: _Array | None,
        part: range | _Array,
        key: int,
        target_unit: float,
    ) -> None: ...

class Parameters:
    def __init__(self, model: Model) -> None: ...
    def exchange(self, slot: int, arrays: list[_Array], storing: bool) -> None: ...
    def constant(self, operation: int, index: int) -> _Array: ...

class Exchange:
    def __init__(
        self, model: Model, call: Callable[[int], float], values: _Array, order: _Array
    ) -> None: ...

class GaussNewton:
    def __init__(self, parameters: Parameters, samples: Samples, count: int) -> None: ...
    def evaluate(self, shuffle: int) -> _Array: ...

class Objective:
    def __init__(
        self, parameters: Parameters, rule: Rule | None, batch_size: int, exchange: Exchange | None
    ) -> None: ...
    def evaluate(self, samples: Samples, differentiating: bool, by_batch: bool) -> float: ...
    def estimate(self, samples: Samples, count: int, shuffle: int) -> None: ...

class Epochs:
    updates: int
    steps: int
    failed_operation: int
    def __init__(self, objective: Objective) -> None: ...
    def train(
        self,
        samples: Samples,
        recipe: Mapping[str, Any],
        losses: _Array,
        stop: int,
        progress: _Progress,
    ) -> None: ...

class Limits(Protocol):
    MAX_DIM: int
    MAX_DIRECTIONS: int
    MAX_PIECES: int
    MAX_TERMS: int

class Kernels(Limits, Protocol):
    """Each kind of `Node` also has its class, such as SumOperation."""

    Activator: type[Activator]
    Bilinear: type[Bilinear]
    Epochs: type[Epochs]
    Exchange: type[Exchange]
    GaussNewton: type[GaussNewton]
    FormulaActivator: type[FormulaActivator]
    LeadBounder: type[LeadBounder]
    LoneLayer: type[LoneLayer]
    Model: type[Model]
    Objective: type[Objective]
    Parameters: type[Parameters]
    Rule: type[Rule]
    Samples: type[Samples]
    Answer: Mapping[str, int]
    Function: Mapping[str, int]
    Gate: Mapping[str, int]
    Lift: Mapping[str, int]
    ReadoutKind: Mapping[str, int]
    Slot: Mapping[str, int]
    def multiply_add(
        self, table: Any, a: _Array, b: _Array, c: _Array | None, out: _Array
    ) -> None: ...
    def apply(self, name: str, z: _Array, out: _Array, signs: tuple[float, ...]) -> bool: ...
    def matmul(
        self,
        fast: Any,
        direct: Any,
        a: _Array,
        b: _Array,
        out: _Array,
        bias: _Array | None = ...,
        f: Any = ...,
    ) -> None: ...
    def forward(
        self, model: Any, rule: Any, answer: int, x: _Array, out: _Array, unpacked: bool
    ) -> None: ...
    def backward(self, model: Any, rule: Any, x: _Array, gradient: _Array, out: _Array) -> None: ...
    def tangent(
        self, model: Any, x: _Array, directions: _Array, out: _Array, changes: _Array
    ) -> None: ...
    def moments(self, x: _Array, weights: _Array | None, pivot: int, sums: _Array) -> None: ...
    def sweep(
        self, groups: list[Any], rows: int, columns: int, proving: bool, progress: _Progress
    ) -> _Array: ...
