"""What NumPy's own functions do with a HyperArray. One that is not listed here is refused."""

from collections.abc import Callable, Iterable
from functools import cache
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index

from hyperkernels._checks import Array
from hyperkernels.algebras import functions, gate, products
from hyperkernels.algebras.algebra import Algebra

if TYPE_CHECKING:
    from hyperkernels.algebras.gate import Numbers


def _full_parts(values: "Iterable[Numbers]") -> tuple[Algebra, list[Array]]:
    algebra, pieces = gate.read_together(*values)
    return algebra, [gate.embedded(piece, algebra) for piece in pieces]


def _by_component(function: Callable[..., Any]) -> Callable[..., Any]:
    """For functions that only move numbers about, or are linear in them."""

    def apply(z: "Numbers", *args: Any, **kwargs: Any) -> "Numbers":
        algebra, parts = gate.read(z)
        planes = [function(plane, *args, **kwargs) for plane in np.moveaxis(parts, -1, 0)]
        return gate.array(np.stack(planes, axis=-1), algebra)

    return apply


def stack(arrays: "Iterable[Numbers]", axis: int = 0) -> "Numbers":
    """`numpy.stack` for numbers of one algebra."""
    algebra, pieces = _full_parts(arrays)
    axis = normalize_axis_index(axis, pieces[0].ndim) if pieces else 0
    return gate.wrap(algebra, np.stack(pieces, axis))


def concatenate(arrays: "Iterable[Numbers]", axis: int | None = 0) -> "Numbers":
    """`numpy.concatenate` for numbers of one algebra."""
    algebra, pieces = _full_parts(arrays)
    if axis is None:
        pieces, axis = [piece.reshape(-1, algebra.dim) for piece in pieces], 0
    axis = normalize_axis_index(axis, pieces[0].ndim - 1) if pieces else 0
    return gate.wrap(algebra, np.concatenate(pieces, axis))


def _where(condition: Any, a: "Numbers", b: "Numbers") -> "Numbers":
    algebra, pieces = _full_parts((a, b))
    return gate.wrap(algebra, np.where(np.asarray(condition)[..., None], *pieces))


def _isclose(a: "Numbers", b: "Numbers", *args: Any, **kwargs: Any) -> Any:
    first, second = _full_parts((a, b))[1]
    return np.isclose(first, second, *args, **kwargs).all(axis=-1)


def _on_parts(operation: Callable[[Array], Array]) -> Callable[..., Any]:
    return lambda z: gate.wrap(z.algebra, operation(z.parts))


@cache
def _ufuncs() -> dict[np.ufunc, Callable[..., Any]]:
    return {
        np.add: functions.add,
        np.subtract: functions.subtract,
        np.multiply: products.multiply,
        np.matmul: products.matmul,
        np.divide: functions.divide,
        np.power: functions.power,
        np.square: lambda z: products.multiply(z, z),
        np.reciprocal: functions.inverse,
        np.negative: _on_parts(np.negative),
        np.positive: _on_parts(np.positive),
        np.conjugate: functions.conjugate,
        np.absolute: functions.norm,
        np.exp: functions.exp,
        np.equal: functions.equal,
        np.not_equal: lambda a, b: ~functions.equal(a, b),
        np.isfinite: lambda z: np.isfinite(z.parts).all(axis=-1),
        np.isnan: lambda z: np.isnan(z.parts).any(axis=-1),
        np.isinf: lambda z: np.isinf(z.parts).any(axis=-1),
    }


@cache
def _functions() -> dict[Any, Any]:
    moving: list[Any] = [np.broadcast_to, np.cumsum, np.diff, np.flip, np.moveaxis, np.repeat]
    moving += [np.roll, np.take, np.tile, np.trace, np.zeros_like, np.empty_like]
    return {function: _by_component(function) for function in moving} | {
        np.sum: lambda z, *args, **kwargs: z.sum(*args, **kwargs),
        np.mean: lambda z, *args, **kwargs: z.mean(*args, **kwargs),
        np.reshape: lambda z, shape, order="C": z.reshape(shape, order=order),
        np.ravel: lambda z, order="C": z.ravel(order),
        np.transpose: lambda z, axes=None: z.transpose(axes),
        np.swapaxes: lambda z, axis1, axis2: z.swapaxes(axis1, axis2),
        np.squeeze: lambda z, axis=None: z.squeeze(axis),
        np.expand_dims: lambda z, axis: z.reshape(np.expand_dims(z.real, axis).shape),
        np.copy: lambda z: z.copy(),
        np.shape: lambda z: z.shape,
        np.ndim: lambda z: z.ndim,
        np.size: lambda z, axis=None: np.size(z.real, axis),
        np.real: lambda z: z.real,
        np.ones_like: lambda z: functions.power(z, 0),
        np.stack: stack,
        np.concatenate: concatenate,
        np.where: _where,
        np.isclose: _isclose,
        np.allclose: lambda *args, **kwargs: bool(_isclose(*args, **kwargs).all()),
        np.array_equal: lambda a, b: (
            np.shape(a) == np.shape(b) and bool(functions.equal(a, b).all())
        ),
    }


def _unsupported(name: str) -> TypeError:
    return TypeError(
        f"numpy.{name} is not defined for a HyperArray: hk.parts(z) gives its real components"
    )


def call_function(function: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    if function not in _functions() or "out" in kwargs:
        raise _unsupported(function.__name__ + "(out=...)" * ("out" in kwargs))
    return _functions()[function](*args, **kwargs)


def call_ufunc(ufunc: np.ufunc, method: str, inputs: tuple[Any, ...], options: Any) -> Any:
    (out,) = options.pop("out", (None,))
    function = _ufuncs().get(ufunc)
    if function is None or method != "__call__" or options:
        detail = "".join(f" with {name}=" for name in options)
        raise _unsupported(ufunc.__name__ + ("" if method == "__call__" else f".{method}") + detail)
    if ufunc in (np.equal, np.not_equal) and any(x is None or isinstance(x, str) for x in inputs):
        return ufunc is np.not_equal
    if out is None:
        return function(*inputs)
    if ufunc in (np.multiply, np.matmul):
        return function(*inputs, out)
    algebra, parts = gate.read(function(*inputs))
    shape = products.broadcast(parts.shape[:-1], out.shape)
    destination = gate.Destination(out, algebra, shape, parts.dtype, [], elementwise=True)
    destination.parts[...] = parts
    return destination.result()
