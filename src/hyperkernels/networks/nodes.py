"""An operation on numbered values, as data. Value 0 is the input, and node k makes value k + 1."""

from collections.abc import Mapping
from functools import lru_cache
from typing import TYPE_CHECKING, Any, NamedTuple, TypeAlias

import numpy as np

from hyperkernels._checks import Array, DType
from hyperkernels._kernels import modules
from hyperkernels.activations.activation import Activation
from hyperkernels.algebras.algebra import Algebra
from hyperkernels.algebras.schemes import Scheme

if TYPE_CHECKING:
    from hyperkernels._kernels.core import Activator, Bilinear, Kernels

Shape: TypeAlias = tuple[int, ...]  # of one sample: units or channels, then any positions


class Value(NamedTuple):
    number: int
    shape: Shape
    dim: int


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
    place: Any = None  # where that layer stands, for errors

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


class Products(NamedTuple):
    """A setting: a scheme, with those for its two gradients."""

    scheme: Scheme

    def compiled(self, dtype: DType) -> SchemeFamily:
        return _family(self.scheme, modules[dtype])  # type: ignore[arg-type]


@lru_cache(256)
def _family(scheme: Scheme, kernels: "Kernels") -> SchemeFamily:
    members = scheme, scheme.for_right_gradient, scheme.for_left_gradient
    return SchemeFamily(*(member.compiled(kernels) for member in members))


class Lifted(NamedTuple):
    """A setting: an activation, and the algebra that gives it its meaning."""

    activation: Activation
    algebra: Algebra

    def compiled(self, dtype: DType) -> "Activator":
        return self.activation.compiled(self.algebra, dtype)


class Frames(NamedTuple):
    """A setting: a value on some planes, as (planes, 3, units, dim) images of origin, u and v."""

    images: Array

    def compiled(self, dtype: DType) -> Array:
        with np.errstate(over="ignore", invalid="ignore"):
            return np.ascontiguousarray(self.images.transpose(0, 3, 2, 1), dtype)
