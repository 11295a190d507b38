"""An operation on numbered values, as data. Value 0 is the input, and node k makes value k + 1."""

from collections.abc import Iterable, Mapping, Sequence
from functools import lru_cache
from typing import TYPE_CHECKING, Any, NamedTuple, TypeAlias

import numpy as np

from hyperkernels._checks import Array, DType
from hyperkernels._kernels import modules
from hyperkernels.algebras.algebra import Algebra
from hyperkernels.algebras.schemes import Scheme

if TYPE_CHECKING:
    from hyperkernels._kernels.core import Activator, Bilinear, Kernels

Shape: TypeAlias = tuple[int, ...]  # of one sample: units or channels, then any positions


class Value(NamedTuple):
    number: int
    shape: Shape
    dim: int


class Window(NamedTuple):
    """Where a convolution or a pooling reads, along one axis."""

    kernel: int
    stride: int = 1
    dilation: int = 1
    before: int = 0  # padding
    after: int = 0

    @property
    def extent(self) -> int:
        return (self.kernel - 1) * self.dilation + 1

    def outputs(self, size: int) -> int:
        return (size + self.before + self.after - self.extent) // self.stride + 1

    def padded_to_same(self, size: int) -> "Window":
        padding = max(0, (size - 1) // self.stride * self.stride + self.extent - size)
        return self._replace(before=padding // 2, after=padding - padding // 2)


class Node(NamedTuple):
    """The kernels make it into their class `kind + "Operation"`."""

    kind: str
    sources: tuple[Value, ...]
    result: Value
    settings: Mapping[str, Any]  # keyword arguments, each `.compiled(dtype)` if it can be
    parameters: tuple[Array, ...] = ()  # (rows, columns, dim) views of the layer's own arrays
    names: tuple[str, ...] = ()  # of the parameters, in the layer
    trainable: bool = False
    is_affine: bool = False
    layer: Any = None
    constant_names: tuple[str, ...] = ()  # of the parameters after `names`
    place: Any = None  # where that layer stands, for errors

    @property
    def has_matrix(self) -> bool:
        """Of weights, as its first parameter."""
        return self.kind in ("Product", "Convolution")

    def compiled(self, dtype: DType) -> Any:
        settings = {
            name: value.compiled(dtype) if hasattr(value, "compiled") else value
            for name, value in self.settings.items()
        }
        return getattr(modules[dtype], self.kind + "Operation")(self, **settings)


class SchemeFamily(NamedTuple):
    forward: "Bilinear"
    backward: "Bilinear"
    outer: "Bilinear"
    outer_opposite: "Bilinear"


class Products(NamedTuple):
    """A setting: a scheme, with those for its two gradients."""

    scheme: Scheme

    def compiled(self, dtype: DType) -> SchemeFamily:
        return _family(self.scheme, modules[dtype])  # type: ignore[arg-type]


@lru_cache(256)
def _family(scheme: Scheme, kernels: "Kernels") -> SchemeFamily:
    outer = scheme.for_left_gradient
    members = scheme, scheme.for_right_gradient, outer, outer.opposite
    return SchemeFamily(*(member.compiled(kernels) for member in members))


class Lifted(NamedTuple):
    """A setting: an activation, and the algebra that gives it its meaning."""

    activation: Any  # an `Activation`, which needs this module
    algebra: Algebra

    def compiled(self, dtype: DType) -> "Activator":
        kernel: Activator = self.activation.compiled(self.algebra, dtype)
        return kernel


class Frames(NamedTuple):
    """A setting: a value on some planes, as (planes, 3, units, dim) images of origin, u and v."""

    images: Array

    def compiled(self, dtype: DType) -> Array:
        with np.errstate(over="ignore", invalid="ignore"):
            return np.ascontiguousarray(self.images.transpose(0, 3, 2, 1), dtype)


def renumbered(nodes: Iterable[Node], given: int = 0) -> list[Node]:
    """Numbers the results in order again, after some nodes were dropped or moved."""
    numbers = {given: 0}
    result: list[Node] = []
    for node in nodes:
        sources = tuple(value._replace(number=numbers[value.number]) for value in node.sources)
        numbers[node.result.number] = number = len(result) + 1
        result.append(node._replace(sources=sources, result=node.result._replace(number=number)))
    return result


def leading_to(nodes: Sequence[Node], number: int) -> list[Node]:
    """Just the nodes that one value depends on."""
    needed, kept = {number}, []
    for node in reversed(nodes[:number]):
        if node.result.number in needed:
            needed.update(value.number for value in node.sources)
            kept.append(node)
    return renumbered(reversed(kept))
