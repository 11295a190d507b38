"""What NumPy's own functions do with a HyperArray: what they do with complex numbers.

Each handler names its parameters as NumPy does. A function that is not listed here is refused.
"""

import inspect
from collections.abc import Callable, Iterable
from functools import partial, reduce
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index, normalize_axis_tuple

from hyperkernels._checks import Array, DType, allocate, float_type
from hyperkernels.algebras import frames, gate, ufuncs
from hyperkernels.algebras.algebra import Algebra
from hyperkernels.algebras.gate import Numbers
from hyperkernels.algebras.hyperarray import HANDLERS, HyperArray


def _full_parts(values: Iterable[Numbers]) -> tuple[Algebra, list[Array]]:
    algebra, pieces = gate.read_together(*values)
    return algebra, [gate.embedded(piece, algebra) for piece in pieces]


def _returned(result: Numbers, out: Numbers) -> Numbers:
    """Unlike a ufunc's, a function's result does not broadcast to `out`."""
    if out is not None and np.shape(out) != result.shape:
        raise ValueError(f"out must have shape {result.shape}, got {np.shape(out)}")
    return ufuncs.stored(result, out)


def _precision(dtype: Any, out: Numbers) -> DType | None:
    dtype = getattr(out, "dtype", None) if dtype is None else dtype
    return None if dtype is None else float_type(dtype)


def _by_component(function: Callable[..., Any], *operands: str) -> Callable[..., Any]:
    """For a function that is linear in its first argument and in the named ones, together."""
    names = list(inspect.signature(function).parameters)

    def apply(*args: Any, **options: Any) -> Numbers:
        options.update(zip(names, args, strict=False))
        out = options.pop("out", None)
        if "dtype" in names:
            options["dtype"] = _precision(options.get("dtype"), out)
        present = [name for name in (names[0], *operands) if options.get(name) is not None]
        given = {name: gate.read(options.pop(name), name) for name in present}
        for name, value in options.items():
            if isinstance(value, HyperArray):
                raise TypeError(f"{name} of numpy.{function.__name__} cannot be a HyperArray")
        algebra = reduce(gate.common_algebra, [own for own, _ in given.values()])
        full = {name: gate.embedded(parts, algebra) for name, (_, parts) in given.items()}
        # One component at a time, NumPy also sums pairwise, as it does for complex numbers.
        results = [
            function(**{name: parts[..., k] for name, parts in full.items()}, **options)
            for k in range(algebra.dim)
        ]
        parts = allocate((*results[0].shape, algebra.dim), results[0].dtype)
        for k, component in enumerate(results):
            parts[..., k] = component
        return _returned(gate.wrap(algebra, parts), out)

    return apply


def _joined(
    join: Callable[..., Array],
    arrays: Iterable[Numbers],
    axis: int | None = 0,
    out: Numbers = None,
    *,
    dtype: Any = None,
    casting: str = "same_kind",
) -> Numbers:
    if frames.is_frame(arrays):  # a loop over it would not give its rows
        arrays = gate.wrap(*gate.read(arrays))
    algebra, pieces = _full_parts(arrays)
    if axis is None and join is np.concatenate:
        pieces, axis = [piece.reshape(-1, algebra.dim) for piece in pieces], 0
    if pieces:
        ndim = pieces[0].ndim if join is np.stack else pieces[0].ndim - 1
        axis = normalize_axis_index(axis, ndim)  # type: ignore[arg-type]
    parts = join(pieces, axis, dtype=_precision(dtype, out), casting=casting)
    return _returned(gate.wrap(algebra, parts), out)


def stack(arrays: Iterable[Numbers], axis: int = 0) -> Numbers:
    """`numpy.stack` for numbers of one algebra."""
    return _joined(np.stack, arrays, axis)


def concatenate(arrays: Iterable[Numbers], axis: int | None = 0) -> Numbers:
    """`numpy.concatenate` for numbers of one algebra."""
    return _joined(np.concatenate, arrays, axis)


def _filled_like(
    value: int | None,
    a: HyperArray,
    dtype: Any = None,
    order: str = "K",
    subok: bool = True,
    shape: Any = None,
    **options: Any,
) -> Numbers:
    made = np.empty_like(a.real, dtype, a._memory_order(order or "K"), shape=shape, **options)
    if made.dtype.kind in "fc":  # any other type asks for a plain array, such as a mask
        layout = np.broadcast_to(made[..., None], (*made.shape, a.algebra.dim))
        made = gate.wrap(a.algebra, gate.allocate_like(layout, float_type(made.dtype)))
    if value is not None:
        gate.storage(made)[...] = 0
    if value:
        made[...] = value
    return made


def _broadcast_to(array: HyperArray, shape: Any, subok: bool = False) -> Numbers:
    wanted = np.broadcast_to(array.real, shape).shape
    return gate.wrap(array.algebra, np.broadcast_to(array.parts, (*wanted, array.algebra.dim)))


def _flip(m: HyperArray, axis: Any = None) -> Numbers:
    axes = normalize_axis_tuple(range(m.ndim) if axis is None else axis, m.ndim)
    return gate.wrap(m.algebra, np.flip(m.parts, axes))


def _moveaxis(a: HyperArray, source: Any, destination: Any) -> Numbers:
    source, destination = (normalize_axis_tuple(axes, a.ndim) for axes in (source, destination))
    return gate.wrap(a.algebra, np.moveaxis(a.parts, source, destination))


def _where(condition: Any, *choices: Numbers) -> Any:
    if isinstance(condition, HyperArray):
        return np.where(condition.parts.any(axis=-1), *choices)
    algebra, pieces = _full_parts(choices)
    return gate.wrap(algebra, np.where(np.asarray(condition)[..., None], *pieces))


def _isclose(
    a: Numbers, b: Numbers, rtol: Any = 1e-5, atol: Any = 1e-8, equal_nan: bool = False
) -> Any:
    if isinstance(rtol, HyperArray) or isinstance(atol, HyperArray):
        raise TypeError("rtol and atol must be real, got a HyperArray")
    algebra, pieces = _full_parts((a, b))
    a, b = (gate.wrap(algebra, piece) for piece in pieces)
    with np.errstate(invalid="ignore"):
        is_near = abs(a - b) <= np.add(atol, np.multiply(rtol, abs(b)))
    return is_near & np.isfinite(b) | _same(a, b, equal_nan)


def _same(a: Numbers, b: Numbers, equal_nan: bool) -> Any:
    return (a == b) | (np.isnan(a) & np.isnan(b)) if equal_nan else a == b


def _array_equal(a1: Numbers, a2: Numbers, equal_nan: bool = False) -> bool:
    if ufuncs.is_no_number(a1) or ufuncs.is_no_number(a2):
        return False
    a, b = (gate.wrap(*gate.read(value)) for value in (a1, a2))
    return a.shape == b.shape and bool(_same(a, b, equal_nan).all())


_LINEAR: list[Any] = [np.cumsum, np.mean, np.repeat, np.roll, np.take, np.tile, np.trace]

HANDLERS.update({function: _by_component(function) for function in _LINEAR})
HANDLERS.update(
    {
        np.sum: _by_component(np.sum, "initial"),
        np.diff: _by_component(np.diff, "prepend", "append"),
        np.stack: partial(_joined, np.stack),
        np.concatenate: partial(_joined, np.concatenate),
        np.empty_like: partial(_filled_like, None),
        np.zeros_like: partial(_filled_like, 0),
        np.ones_like: partial(_filled_like, 1),
        np.broadcast_to: _broadcast_to,
        np.flip: _flip,
        np.moveaxis: _moveaxis,
        np.reshape: lambda a, shape, order="C", **options: a.reshape(shape, order=order, **options),
        np.ravel: lambda a, order="C": a.ravel(order),
        np.transpose: lambda a, axes=None: a.transpose(axes),
        np.swapaxes: lambda a, axis1, axis2: a.swapaxes(axis1, axis2),
        np.squeeze: lambda a, axis=None: a.squeeze(axis),
        np.expand_dims: lambda a, axis: a.reshape(np.expand_dims(a.real, axis).shape),
        np.copy: lambda a, order="K", subok=False: a.copy(order),
        np.shape: lambda a: a.shape,
        np.ndim: lambda a: a.ndim,
        np.size: lambda a, axis=None: np.size(a.real, axis),
        np.real: lambda val: val.real,
        np.where: _where,
        np.isclose: _isclose,
        np.allclose: lambda *args, **options: bool(_isclose(*args, **options).all()),
        np.array_equal: _array_equal,
    }
)
