"""Records what a Python function does to its argument, as a list of steps."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, NoReturn

import numpy as np

from hyperkernels._checks import require_finite
from hyperkernels.algebras import gate

MAX_STEPS, MAX_EXPONENT = 256, 1024

VOCABULARY = (
    "A formula may use + - * /, whole powers, constants, abs, .conj(), .real, a complex number's "
    ".imag, np.exp, np.tanh and any hk.activation, and on reals np.log, np.sqrt, np.maximum and "
    "np.minimum. For a function in pieces, see hk.partitioned"
)
# Each kind of step by NumPy's name for it, and how it is written. Files hold these names.
_OPERATORS = {
    "add": "{} + {}",
    "subtract": "{} - {}",
    "multiply": "{} * {}",
    "divide": "{} / {}",
    "power": "{} ** {detail}",
    "negative": "-{}",
}
SPELLINGS = _OPERATORS | {
    "positive": "{}",
    "absolute": "abs({})",
    "conjugate": "{}.conj()",
    "real": "{}.real",
    "imag": "{}.imag",
    "exp": "exp({})",
    "tanh": "tanh({})",
    "log": "log({})",
    "sqrt": "sqrt({})",
    "maximum": "maximum({}, {})",
    "minimum": "minimum({}, {})",
    "activation": "{detail.name}({})",
    "constant": "{detail}",
}


class Constant(NamedTuple):
    algebra: str
    parts: tuple[float, ...]

    def __str__(self) -> str:
        return f"{self.parts[0]:g}" if len(self.parts) == 1 else f"{self.algebra}{self.parts}"


class Step(NamedTuple):
    """Step k makes value k + 1. Value 0 is the argument, and the last one is the result."""

    kind: str
    operands: tuple[int, ...]
    detail: Any = None  # an exponent, an `Activation` or a `Constant`


class Recording:
    def __init__(self) -> None:
        self.numbers: dict[Step, int] = {}  # a step that is repeated is done once

    def add(self, kind: str, *operands: Any, detail: Any = None) -> "Traced":
        step = Step(kind, tuple(map(self.number_of, operands)), detail)
        if step not in self.numbers:
            _require_short(len(self.numbers) + 1)
        return Traced(self, self.numbers.setdefault(step, len(self.numbers) + 1))

    def number_of(self, operand: Any) -> int:
        if isinstance(operand, Traced):
            if operand.recording is not self:
                raise TypeError("it uses the argument of another formula")
            return operand.number
        if operand is None:
            raise TypeError("it gives None where a number is wanted")
        algebra, parts = gate.read(operand, "a constant")
        if parts.size != algebra.dim:
            raise TypeError(f"a constant must be one number, got shape {parts.shape[:-1]}")
        require_finite("a formula's constant", parts)
        return self.add(
            "constant", detail=Constant(algebra.name, (*parts.ravel().tolist(),))
        ).number


def _require_short(steps: int) -> None:
    if steps > MAX_STEPS:
        raise ValueError(f"a formula has at most {MAX_STEPS} steps, and this one has more")


def _method(kind: str, reflected: bool = False) -> Callable[..., "Traced"]:
    def method(self: "Traced", *other: Any) -> "Traced":
        return self.recording.add(kind, *((*other, self) if reflected else (self, *other)))

    return method


class Traced:
    """Stands for every number at once."""

    def __init__(self, recording: Recording, number: int) -> None:
        self.recording, self.number = recording, number

    __add__, __radd__ = _method("add"), _method("add", reflected=True)
    __sub__, __rsub__ = _method("subtract"), _method("subtract", reflected=True)
    __mul__, __rmul__ = _method("multiply"), _method("multiply", reflected=True)
    __truediv__, __rtruediv__ = _method("divide"), _method("divide", reflected=True)
    __neg__, __pos__, __abs__ = _method("negative"), _method("positive"), _method("absolute")
    conj = conjugate = _method("conjugate")
    real, imag = property(_method("real")), property(_method("imag"))

    def __pow__(self, exponent: Any) -> "Traced":
        if isinstance(exponent, Traced) or not np.isreal(exponent) or exponent % 1:
            raise TypeError("it takes a power that is not whole")
        return self.recording.add("power", self, detail=_checked_exponent(int(exponent)))

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **options: Any) -> Any:
        name = ufunc.__name__
        if method != "__call__" or options:
            raise TypeError(f"it calls np.{name} on more than single numbers")
        if name in ("square", "power") and inputs[0] is self:
            return self ** (2 if name == "square" else inputs[1])
        if name not in SPELLINGS or name == "power":
            raise TypeError(f"it calls {name}")
        return self.recording.add(name, *inputs)

    def __array__(self, *_: Any, **__: Any) -> NoReturn:
        raise TypeError("it calls a function that needs an array")

    def __bool__(self, *_: Any) -> NoReturn:
        raise TypeError("it compares or branches on its argument, as `if` does")

    __eq__ = __ne__ = __lt__ = __le__ = __gt__ = __ge__ = __bool__


def _checked_exponent(exponent: Any) -> int:
    if type(exponent) is not int or abs(exponent) > MAX_EXPONENT:
        raise ValueError(f"a formula's powers go up to ±{MAX_EXPONENT}, got {exponent!r:.40}")
    return exponent


def trace(function: Callable[[Any], Any]) -> tuple[Step, ...]:
    recording = Recording()
    try:
        result = recording.number_of(function(Traced(recording, 0)))
    except (TypeError, AttributeError) as error:
        raise TypeError(f"this function cannot be an activation: {error}. {VOCABULARY}") from error
    is_last = 0 < result == len(recording.numbers)
    return (*recording.numbers, *([] if is_last else [Step("positive", (result,))]))


def replay(steps: Sequence[Step], z: Traced) -> Traced:
    """One formula inside another."""
    values = [z]
    for kind, operands, detail in steps:
        values.append(z.recording.add(kind, *(values[k] for k in operands), detail=detail))
    return values[-1]


def _as_operand(steps: Sequence[Step], number: int, text: str) -> str:
    is_arithmetic = number and steps[number - 1].kind in _OPERATORS
    return f"({text})" if is_arithmetic else text


def spelled(steps: Sequence[Step]) -> str:
    texts = ["z"]
    for kind, operands, detail in steps:
        is_call = SPELLINGS[kind].endswith(("({})", ", {})"))
        inside = (texts[k] if is_call else _as_operand(steps, k, texts[k]) for k in operands)
        text = SPELLINGS[kind].format(*inside, detail=detail)
        texts.append(text if len(text) < 200 else "…")
    return texts[-1]


def as_data(steps: Sequence[Step]) -> list[list[Any]]:
    return [
        [kind, operands, detail.description() if kind == "activation" else detail]
        for kind, operands, detail in steps
    ]


def from_data(data: Sequence[Any], activation: Callable[[Any], Any]) -> tuple[Step, ...]:
    """`activation` makes one from its description."""
    _require_short(len(data) - 1)
    steps: list[Step] = []
    for kind, operands, detail in data:
        is_known = kind in SPELLINGS and len(operands) == SPELLINGS[kind].count("{}")
        if not (is_known and all(type(k) is int and 0 <= k <= len(steps) for k in operands)):
            raise ValueError(f"step {len(steps)} of a formula cannot be {(kind, operands)!r:.80}")
        if kind == "constant":
            detail = Constant(str(detail[0]), tuple(map(float, detail[1])))
            require_finite("a formula's constant", np.array(detail.parts))
        elif kind == "power":
            detail = _checked_exponent(detail)
        elif kind == "activation" and detail["name"] != "formula":
            detail = activation(detail)
        elif kind == "activation" or detail is not None:
            raise ValueError(f"step {len(steps)} of a formula cannot hold {detail!r:.80}")
        steps.append(Step(kind, tuple(operands), detail))
    if not steps:
        raise ValueError("a formula needs at least one step")
    return tuple(steps)
