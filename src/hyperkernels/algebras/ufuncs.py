"""NumPy's ufuncs, and so Python's operators, on a HyperArray."""

import operator
from collections.abc import Callable
from numbers import Number
from typing import Any

import numpy as np

from hyperkernels._checks import Array, float_type
from hyperkernels.algebras import functions, gate, products
from hyperkernels.algebras.gate import Numbers
from hyperkernels.algebras.hyperarray import HANDLERS, HyperArray, unsupported


def is_no_number(value: Any) -> bool:
    """Whether it is one thing of another kind, such as None or a string."""
    if isinstance(value, HyperArray | np.ndarray | list | tuple | Number):
        return False
    array = np.asarray(value)
    return array.ndim == 0 and array.dtype.kind in "OSU"


def stored(result: Numbers, out: Numbers, where: Any = True) -> Numbers:
    """`out`, with the result written to it; without one, the result."""
    if out is None:
        return result
    if isinstance(out, np.ndarray) and not isinstance(result, HyperArray):
        np.copyto(out, result, where=where)
        return out
    algebra, parts = gate.read(result)
    if isinstance(out, HyperArray):
        algebra = gate.common_algebra(algebra, out.algebra)
    shape = products.broadcast(parts.shape[:-1], getattr(out, "shape", ()))
    target = gate.checked_out(out, algebra, shape)
    if where is True:
        target[...] = gate.embedded(parts, algebra)
    else:
        np.copyto(target, gate.embedded(parts, algebra), where=where[..., None])
    return out


def _on_parts(operation: Callable[[Array], Array]) -> Callable[..., Any]:
    return lambda z: gate.wrap(z.algebra, operation(z.parts))


def _equal(a: Numbers, b: Numbers) -> Any:
    if is_no_number(a) or is_no_number(b):
        return np.zeros(np.shape(a) or np.shape(b), bool)[()]
    return functions.equal(a, b)


_UFUNCS: dict[np.ufunc, Callable[..., Any]] = {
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
    np.equal: _equal,
    np.not_equal: lambda a, b: ~_equal(a, b),
    np.isfinite: lambda z: np.isfinite(z.parts).all(axis=-1),
    np.isnan: lambda z: np.isnan(z.parts).any(axis=-1),
    np.isinf: lambda z: np.isinf(z.parts).any(axis=-1),
}


def _with_options(
    ufunc: np.ufunc,
    inputs: tuple[Numbers, ...],
    out: tuple[Numbers] = (None,),
    where: Any = True,
    dtype: Any = None,
    **others: Any,
) -> Numbers:
    if others:
        raise unsupported(f"{ufunc.__name__} with {', '.join(f'{name}=' for name in others)}")
    where = where if where is True else np.asarray(where, bool)
    if not (isinstance(inputs[0], HyperArray) or isinstance(inputs[-1], HyperArray)):  # out is one
        return stored(ufunc(*inputs, dtype=dtype), out[0], where)
    if dtype is not None:
        inputs = tuple(_in_precision(value, dtype) for value in inputs)
    if ufunc in (np.multiply, np.matmul) and where is True:
        return _UFUNCS[ufunc](*inputs, out[0])
    if where is True or out[0] is None:
        return stored(_UFUNCS[ufunc](*inputs), out[0])
    # Only the chosen numbers are computed, so that a division by 0 that is left out is silent.
    chosen = np.broadcast_to(where, out[0].shape)
    picked = [_picked(value, chosen) for value in inputs]
    out[0][chosen] = stored(_UFUNCS[ufunc](*picked), out[0][chosen])
    return out[0]


def _in_precision(value: Numbers, dtype: Any) -> Numbers:
    if isinstance(value, int):  # it takes the others' precision, and may be an exponent
        return value
    return gate.wrap(*gate.read(value)).astype(float_type(dtype))


def _picked(value: Numbers, chosen: Array) -> Numbers:
    if isinstance(value, Number):
        return value
    return np.broadcast_to(gate.wrap(*gate.read(value)), chosen.shape)[chosen]


def _assign(z: HyperArray, index: tuple[Any, ...], value: Numbers) -> None:
    z.parts[index] = gate.embedded(gate.read_as(value, z.algebra, "the assigned value"), z.algebra)


HANDLERS.update(_UFUNCS.items())
HANDLERS.update({np.ufunc: _with_options, operator.setitem: _assign})
