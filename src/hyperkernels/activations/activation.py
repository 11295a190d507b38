"""Activation objects: values and derivatives on arrays of any algebra that has them."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from functools import cache, partial
from types import MappingProxyType
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np

from hyperkernels._checks import Array, DType, allocate, real_number, whole_number
from hyperkernels._kernels import FLOAT64, modules
from hyperkernels._nodes import Node, Shape, Value
from hyperkernels.activations import tracing
from hyperkernels.activations.catalogue import CATALOGUE, resolve
from hyperkernels.activations.definitions import ANALYTIC, OF_COMPLEX, Definition, Lifts, partition
from hyperkernels.activations.expansion import expand
from hyperkernels.activations.pieces import Piece
from hyperkernels.algebras import gate
from hyperkernels.algebras.algebra import COMPLEX, Algebra
from hyperkernels.algebras.algebra import algebra as find_algebra
from hyperkernels.algebras.gate import Numbers
from hyperkernels.algebras.products import broadcast

if TYPE_CHECKING:
    from hyperkernels._kernels.core import Activator, Kernels


@dataclass(frozen=True, repr=False, eq=False)
class Activation:
    """A function of one number, made by `hk.activation` or `hk.partitioned`.

    The argument's algebra picks its meaning. It cannot be changed, since layers share it.

    Attributes:
        name: Its name in `hk.activations()`, "partitioned" or "formula".
        parameters: Its parameters, read-only.
    """

    name: str
    parameters: Mapping[str, Any]
    lifts: Lifts
    definition: Definition
    _compiled: "dict[tuple[str | Algebra, Kernels], Activator]" = field(
        default_factory=dict, init=False
    )

    def __post_init__(self) -> None:
        object.__setattr__(self, "parameters", MappingProxyType(dict(self.parameters)))

    def lift(self, algebra: Algebra) -> str:
        found = self.lifts.get("all") or self.lifts.get(algebra.name)
        if found is None:
            raise ValueError(
                f"{self.name} is not defined for {algebra.name} numbers, only for "
                f"{', '.join(self.lifts)}. For {algebra.name} numbers choose from "
                f"{', '.join(activations(algebra))}"
            )
        return found

    def compiled(self, algebra: Algebra, dtype: DType) -> "Activator":
        key = algebra.name, modules[dtype]
        return self._compiled.get(key) or self._compiled.setdefault(
            key, self.definition.compiled(self.lift(algebra), dtype)
        )

    @property
    def unit_biases(self) -> tuple[float, ...] | None:
        """modReLU's b, if it has one for each unit: that is, for each index of the last axis."""
        b = self.parameters.get("b")
        return b if isinstance(b, tuple) else None

    def shifts_for(self, shape: tuple[int, ...]) -> Array | None:
        """`unit_biases` as the kernels take them, beside parts of this shape."""
        b = self.unit_biases
        if b is not None and shape[-2:-1] != (len(b),):
            raise ValueError(
                f"this modrelu has a b for each of {len(b)} units, so it needs shape "
                f"(..., {len(b)}), got {shape[:-1]}"
            )
        return None if b is None else np.array(b)[:, None]

    def __call__(self, z: Numbers, out: Numbers = None) -> Numbers:
        """The value at each number of z. `out` may be z itself."""
        if isinstance(z, tracing.Traced):
            return self.record(z)
        algebra, parts = gate.read(z)
        dtype = parts.dtype
        kernel = self.compiled(algebra, dtype)
        shifts = self.shifts_for(parts.shape) if self.name == "modrelu" else None
        if out is None:
            result = gate.allocate_like(parts, dtype)
            kernel.value(parts, result, shifts)
            return gate.wrap(algebra, result)
        destination = gate.Destination(out, algebra, parts.shape[:-1], dtype, [parts], True)
        kernel.value(parts, destination.parts, shifts)
        return destination.result()

    def record(self, z: tracing.Traced) -> tracing.Traced:
        return z.recording.add("activation", z, detail=self)

    def jacobian(self, z: Numbers) -> Array:
        """The real (..., dim, dim) Jacobians, with a row for each output component."""
        algebra, parts = gate.read(z)
        result = allocate((*parts.shape[:-1], algebra.dim**2), parts.dtype)
        self.compiled(algebra, parts.dtype).jacobian(parts, result, self.shifts_for(parts.shape))
        return result.reshape(*parts.shape, algebra.dim)

    def backward(self, z: Numbers, grad: Numbers) -> Numbers:
        """Jᵀ grad: the gradient at z, from the gradient at the value."""
        algebra, (parts, gradient) = gate.read_together(z, grad)
        parts, gradient = gate.embedded(parts, algebra), gate.embedded(gradient, algebra)
        shape = (*broadcast(parts.shape[:-1], gradient.shape[:-1]), algebra.dim)
        dtype = gate.precision(parts, gradient)
        result = (
            gate.allocate_like(parts, dtype) if parts.shape == shape else allocate(shape, dtype)
        )
        shifts = self.shifts_for(shape)
        at_shifts = None if shifts is None else allocate((*shape[:-1], 1), dtype)
        self.compiled(algebra, dtype).backward(parts, gradient, result, shifts, at_shifts)
        return gate.wrap(algebra, result)

    def wirtinger(self, z: Numbers) -> tuple[Array, Array]:
        """(∂F/∂z, ∂F/∂z̄) at complex numbers."""
        j = self.jacobian(gate.wrap(COMPLEX, gate.embedded(gate.read_as(z, COMPLEX, "z"), COMPLEX)))
        (a, b), (c, d) = np.moveaxis(j / 2, (-2, -1), (0, 1))
        by_z, by_conjugate = np.stack([a + d, c - b], -1), np.stack([a - d, c + b], -1)
        return gate.wrap(COMPLEX, by_z), gate.wrap(COMPLEX, by_conjugate)

    def plot(self, algebra: str | Algebra | None = None, limit: float = 4, axes: Any = None) -> Any:
        """Draw the phase portrait, the modulus and the curve on the real axis, and return the axes.

        Args:
            algebra: Complex by default, or hyperbolic for a function that has no complex form.
                In higher dimensions the picture is the plane of the first two components.
            limit: The half-width of the square that is drawn.
            axes: Three Matplotlib axes to draw on.
        """
        from hyperkernels.activations.plots import plot_activation  # Matplotlib loads slowly

        default = "complex" if {"all", "complex"} & set(self.lifts) else "hyperbolic"
        limit = real_number("limit", limit, positive=True)
        return plot_activation(self, self.name, find_algebra(algebra or default), limit, axes)

    def description(self) -> dict[str, Any]:
        """Its name and parameters, as plain data that JSON can hold."""
        return {"name": self.name, **self.parameters}

    def __eq__(self, other: object) -> bool:
        return (
            isinstance(other, Activation)
            and self.name == other.name
            and self.parameters == other.parameters
        )

    def __hash__(self) -> int:
        return hash((self.name, self.definition))

    def __reduce__(self) -> tuple[Any, ...]:
        return from_description, (self.description(),)

    def __repr__(self) -> str:
        shown = [f"{name}={value!r}" for name, value in self.parameters.items()]
        if self.name == "partitioned":
            return f"partitioned({', '.join(shown)})"
        return f"activation({', '.join([repr(self.name), *shown])})"


class Formula(Activation):
    """A Python function as it was traced. Its one parameter is its steps."""

    @classmethod
    def of(cls, steps: tuple[tracing.Step, ...]) -> "Formula":
        return cls("formula", {"steps": steps}, {"all": "FORMULA"}, Definition("FORMULA"))

    def nodes(self, algebra: Algebra, shape: Shape = (1,)) -> list[Node]:
        return expand(self.parameters["steps"], algebra, Value(0, shape, algebra.dim), _OF_NUMPY)

    def lift(self, algebra: Algebra) -> str:
        self.compiled(algebra, FLOAT64)  # it raises if a step has no meaning there
        return "FORMULA"

    def compiled(self, algebra: Algebra, dtype: DType) -> "Activator":
        kernels = modules[dtype]
        if (algebra, kernels) not in self._compiled:
            operations = [node.compiled(dtype) for node in self.nodes(algebra)]
            model = kernels.Model(Value(0, (1,), algebra.dim), operations)
            self._compiled.setdefault((algebra, kernels), kernels.FormulaActivator(model))
        return self._compiled[algebra, kernels]

    def record(self, z: tracing.Traced) -> tracing.Traced:
        return tracing.replay(self.parameters["steps"], z)

    def description(self) -> dict[str, Any]:
        return {"name": self.name, "steps": tracing.as_data(self.parameters["steps"])}

    def __repr__(self) -> str:
        return f"activation(lambda z: {tracing.spelled(self.parameters['steps'])})"


_OF_NUMPY = {
    "exp": Activation("exp", {}, ANALYTIC, Definition("EXP")),
    "tanh": Activation("tanh", {}, ANALYTIC, Definition("TANH")),
    "log": Activation("log", {}, {"real": "SPLIT"}, Definition("LOG")),
    "sqrt": Activation("sqrt", {}, {"real": "SPLIT"}, Definition("ROOT")),
}

ActivationLike: TypeAlias = str | Activation | Callable[[Any], Any] | None


def activation(name: ActivationLike, **parameters: Any) -> Activation:
    """The activation of that name, or of one of the papers' symbols, such as "cLReLU".

    `hk.activations()` lists the names and parameters. None is the identity, and an `Activation`
    is returned as it is.

    A function of one number, such as `lambda z: z / (1 + abs(z))`, is called once and traced, so
    any value that it refers to is fixed at that moment. Keyword parameters are passed on to it.
    """
    if isinstance(name, Activation):
        if parameters:
            raise TypeError(f"parameters go with a name, got {list(parameters)} with {name!r}")
        return name
    if callable(name):
        return Formula.of(tracing.trace(partial(name, **parameters)))
    if not isinstance(name, str | None):
        raise TypeError(
            f"an activation must be a name or a function, or come from hk.activation, got {name!r}"
        )
    name = resolve("identity" if name is None else name)
    return _configured(name, parameters) if parameters else _default(name)


def _configured(name: str, given: dict[str, Any]) -> Activation:
    entry = CATALOGUE[name]
    parameters = dict(entry.defaults)
    for key, value in given.items():
        if key not in parameters:
            known = ", ".join(parameters) or "none"
            raise TypeError(f"{name} has no parameter {key!r}; its parameters: {known}")
        if isinstance(parameters[key], bool):
            parameters[key] = bool(whole_number(key, np.asarray(value).item(), 0, 1))
        elif isinstance(parameters[key], int):
            parameters[key] = whole_number(key, value, -(2**61))
        elif (name, key) == ("modrelu", "b") and np.ndim(value) == 1 and len(value):
            each = tuple(real_number(key, b) for b in value)
            parameters[key] = each if len(each) > 1 else each[0]
        else:
            parameters[key] = real_number(key, value)
    return Activation(name, parameters, entry.lifts, entry.define(**parameters))


@cache
def _default(name: str) -> Activation:
    return _configured(name, {})


def partitioned(
    pieces: Iterable[Piece], breaks: Iterable[float], gate: str, n: int = 0, sigma: float = 1
) -> Activation:
    """Extend a piecewise real function to complex numbers, quaternions and octonions.

    Args:
        pieces: From 2 to 16 `hk.Piece`s, from left to right.
        breaks: The increasing points between them. Each belongs to the piece on its right.
        gate: "exp", "cos" or "abs", which blend by angle and keep the real axis exact, or "erf",
            which is holomorphic and smooths it.
        n: An angle gate winds 2n + 1 times.
        sigma: The erf gate's width.
    """
    definition = partition(pieces, breaks, gate, n, sigma)
    assert definition.partition is not None
    return Activation("partitioned", definition.partition._asdict(), OF_COMPLEX, definition)


def from_description(description: Mapping[str, Any]) -> Activation:
    parameters = dict(description)
    if parameters["name"] == "formula":
        return Formula.of(tracing.from_data(parameters["steps"], from_description))
    if parameters["name"] != "partitioned":
        return activation(**parameters)
    del parameters["name"]
    return partitioned([Piece(*fields) for fields in parameters.pop("pieces")], **parameters)


class Listing(dict[str, dict[str, Any]]):
    """A dict of each activation's "parameters" and "algebras" that prints as a table."""

    def __repr__(self) -> str:
        return "\n".join(
            f"{name:15} {', '.join(row['algebras']):54} "
            + ", ".join(f"{key}={value:g}" for key, value in row["parameters"].items())
            for name, row in self.items()
        )


def activations(algebra: str | Algebra | None = None) -> Listing:
    """The names, default parameters and algebras of all activations, or of one algebra's."""
    wanted = None if algebra is None else {"all", find_algebra(algebra).name}
    return Listing(
        (name, {"parameters": dict(entry.defaults), "algebras": tuple(entry.lifts)})
        for name, entry in CATALOGUE.items()
        if wanted is None or wanted & set(entry.lifts)
    )
