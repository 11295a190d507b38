"""A stand-in for a tensor, which notes the layers that lead to it from a module's input."""

from dataclasses import dataclass, field
from typing import Any

from hyperkernels._nodes import Shape
from hyperkernels.algebras.algebra import COMPLEX, REAL, Algebra
from hyperkernels.networks.chain import Chain
from hyperkernels.networks.layers.base import Layer

WIDENING = REAL, COMPLEX


class Refusal(BaseException):
    """Why no layers equal what the module is doing. Its own `except Exception` cannot hide one."""


class Batch:
    """Stands in for the number of samples."""

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Batch):
            raise Refusal("it depends on the number of samples")
        return True


@dataclass
class Trace:
    """What one run of a module has shown of its input.

    Attributes:
        on_reals: The layers that act on real numbers, each with the module that made it.
    """

    inputs: Shape | None
    axes: int | None  # of a sample
    algebra: Algebra | None = None
    has_complex: bool = False  # numbers, anywhere on the way
    on_reals: list[tuple[Layer, Any]] = field(default_factory=list)
    modules: list[Any] = field(default_factory=list)  # that are running, the innermost last


@dataclass(eq=False)
class Signal:
    """A tensor, as the layers that make it.

    Attributes:
        own_algebra: None while it is still the input's.
        own_axes: The same, for the number of a sample's axes.
        ones: Axes of length 1 that the tensor has after those, since it pooled all positions.
        memory: The signals that are views of one tensor share it, and it holds the valid ones.
    """

    trace: Trace
    layers: tuple[Layer, ...] = ()
    own_algebra: Algebra | None = None
    own_axes: int | None = None
    ones: int = 0
    memory: list["Signal"] = field(default_factory=list)

    def __post_init__(self) -> None:
        self.memory.append(self)

    @property
    def algebra(self) -> Algebra:
        """Numbers are real unless something has shown otherwise."""
        self.trace.algebra = self.trace.algebra or REAL
        return self.own_algebra or self.trace.algebra

    @property
    def has_components(self) -> bool:
        return (self.own_algebra or self.trace.algebra) not in (None, REAL, COMPLEX)

    @property
    def axes(self) -> int:
        axes = self.own_axes or self.trace.axes
        if axes is None:
            raise Refusal("it needs one sample's shape, so give from_torch inputs=")
        return axes

    def require(self, algebra: Algebra | None = None, axes: int | None = None) -> None:
        """Any change of algebra but from real to complex would read the tensor's axes anew."""
        self.trace.algebra = self.trace.algebra or algebra
        self.trace.axes = self.trace.axes or (None if self.own_axes else axes)
        self.trace.has_complex |= algebra is COMPLEX
        if algebra is not None and algebra != self.algebra and (self.algebra, algebra) != WIDENING:
            raise Refusal(f"it is {algebra.name}, and gets {self.algebra.name} numbers")
        if axes is not None and (self.axes != axes or self.ones):
            raise Refusal(f"it gets samples of {self.axes + self.ones} axes, and we need {axes}")

    def sample_shape(self) -> Shape:
        if self.trace.inputs is None:
            raise Refusal("it needs one sample's shape, so give from_torch inputs=")
        if not self.layers:
            return self.trace.inputs
        chain = Chain(self.layers, self.trace.algebra, self.trace.inputs, None, 0)
        return chain.program().graph.output.shape

    def checked_layers(self) -> tuple[Layer, ...]:
        if not any(signal is self for signal in self.memory):
            raise Refusal("it reads a tensor that was changed in place through a view")
        return self.layers

    def then(self, *layers: Layer, is_view: bool = False, **changes: Any) -> Any:
        memory = self.memory if is_view else []
        changes |= {"layers": (*self.checked_layers(), *layers), "memory": memory}
        return type(self)(**vars(self) | changes)

    def become(self, result: "Signal") -> "Signal":
        """After an operation in place."""
        self.layers, self.own_algebra, self.memory[:] = result.layers, result.own_algebra, [self]
        return self

    def on_reals(self, layer: Layer) -> Layer:
        """For one that would act otherwise in a complex network."""
        if self.algebra is REAL:
            self.trace.on_reals.append((layer, self.trace.modules[-1]))
        return layer


def joined(kind: Any, signals: list[Signal]) -> Any:
    """The layers that all paths share, and then the rest of each as a branch."""
    first, paths = signals[0], [signal.checked_layers() for signal in signals]
    algebra = next((s.algebra for s in signals if s.algebra is not REAL), REAL)
    for signal in signals:
        signal.require(algebra)
        if signal.ones != first.ones:
            raise Refusal("it broadcasts one tensor against another")
    shared = 0
    while all(shared < len(path) and path[shared] is paths[0][shared] for path in paths):
        shared += 1
    layers = (*paths[0][:shared], kind(*(list(path[shared:]) for path in paths)))
    axes = next((s.own_axes for s in signals if s.own_axes), None)
    return type(first)(first.trace, layers, algebra, axes, first.ones)
