"""Elementwise and matrix products, with NumPy's shape rules."""

import numpy as np

from hyperkernels._checks import Array
from hyperkernels.algebras import gate
from hyperkernels.algebras.algebra import Algebra
from hyperkernels.algebras.gate import Numbers
from hyperkernels.algebras.schemes import Scheme


def schemes_for(algebra: Algebra, a: Array, b: Array) -> tuple[Scheme, Scheme]:
    """The fast and the direct scheme for operands of which one may be real."""
    if a.shape[-1] == b.shape[-1]:
        return algebra.scheme, algebra.direct
    scaling = algebra.real_times if a.shape[-1] == 1 else algebra.times_real
    return scaling, scaling


def broadcast(*shapes: tuple[int, ...]) -> tuple[int, ...]:
    if shapes.count(shapes[0]) == len(shapes):
        return shapes[0]
    try:
        return np.broadcast_shapes(*shapes)
    except ValueError:
        raise ValueError(f"shapes {' and '.join(map(str, shapes))} do not broadcast") from None


def _multiply(call: gate.Call, out: Numbers) -> Numbers:
    if out is None:
        return call.multiply(None)
    shape = broadcast(*[parts.shape[:-1] for parts in call.parts], getattr(out, "shape", ()))
    destination = gate.Destination(out, call.algebra, shape, call.dtype, call.parts, True)
    call.multiply(destination.parts)
    return destination.result()


def multiply_add(a: Numbers, b: Numbers, c: Numbers, out: Numbers = None) -> Numbers:
    """a * b + c, number by number, with broadcasting. `out` may be one of the operands."""
    return _multiply(gate.pair(a, b) if c is None else gate.Call(a, b, c), out)


def multiply(a: Numbers, b: Numbers, out: Numbers = None) -> Numbers:
    """a * b, number by number, with broadcasting."""
    return _multiply(gate.pair(a, b), out)


def matmul(a: Numbers, b: Numbers, out: Numbers = None) -> Numbers:
    """a @ b, with the rules of `numpy.matmul` for vectors and stacks. One operand may be real."""
    call = gate.pair(a, b)
    if out is None:
        return call.matmul(None)
    shape = call.product_shape()
    destination = gate.Destination(out, call.algebra, shape, call.dtype, call.parts, False)
    call.matmul(destination.parts)
    return destination.result()
