# core.pyx is compiled into modules such as avx2_float32, each of which has the shape of Kernels.
from collections.abc import Callable, Mapping, Sequence
from typing import Any, Protocol, TypeAlias

from numpy.typing import NDArray

_Array: TypeAlias = NDArray[Any]
_Progress: TypeAlias = Callable[[float], object] | None

class Activator:
    def __init__(
        self,
        lift: int,
        function: int,
        a: float = ...,
        b: float = ...,
        shift: float = ...,
        strict: bool = ...,
    ) -> None: ...
    def partition(
        self, gate: int, n: int, sigma: float, breaks: Sequence[float], pieces: Sequence[Any]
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
    def __init__(self, layers: Sequence[Any], readout: tuple[Any, ...] | None = ...) -> None: ...

class Samples:
    def __init__(
        self,
        x: _Array,
        y: _Array,
        weights: _Array | None,
        part: range | _Array,
        key: int,
        x_units: _Array | None = ...,
        target_units: _Array | None = ...,
    ) -> None: ...

class Trainer:
    updates: int
    steps: int
    failed_layer: int
    def __init__(
        self,
        model: Model,
        backward: list[Bilinear],
        outer: list[Bilinear],
        trainable: list[bool],
        batch_size: int,
        fitting: bool,
    ) -> None: ...
    def exchange(
        self,
        slot: int,
        index: int,
        weight: _Array,
        bias: _Array,
        shifts: _Array | None,
        storing: bool,
    ) -> None: ...
    def evaluate(self, samples: Samples, differentiating: bool) -> float: ...
    def train(
        self,
        samples: Samples,
        recipe: Mapping[str, Any],
        losses: _Array,
        stop: int,
        progress: _Progress,
    ) -> None: ...

class Kernels(Protocol):
    Activator: type[Activator]
    Bilinear: type[Bilinear]
    Model: type[Model]
    Samples: type[Samples]
    Trainer: type[Trainer]
    Answer: Mapping[str, int]
    Function: Mapping[str, int]
    Gate: Mapping[str, int]
    Lift: Mapping[str, int]
    Operation: Mapping[str, int]
    PieceKind: Mapping[str, int]
    ReadoutKind: Mapping[str, int]
    Slot: Mapping[str, int]
    def multiply_add(
        self, table: Any, a: _Array, b: _Array, c: _Array | None, out: _Array
    ) -> None: ...
    def apply(self, operation: int, z: _Array, out: _Array, signs: Any = ...) -> bool: ...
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
    def forward(self, model: Any, answer: int, x: _Array, out: _Array) -> None: ...
    def backward(
        self, model: Any, schemes: list[Any], x: _Array, gradient: _Array, out: _Array
    ) -> None: ...
    def moments(self, x: _Array, weights: _Array | None, pivot: int, sums: _Array) -> None: ...
    def enclose(
        self, model: Any, given: _Array, out: _Array, labels: _Array | None = ...
    ) -> None: ...
    def sweep(
        self, groups: list[Any], rows: int, columns: int, proving: bool, progress: _Progress
    ) -> _Array: ...
