"""Elementwise and matrix products, with NumPy's shape rules."""

import numpy as np

from hyperkernels._checks import Array, allocate
from hyperkernels._kernels import modules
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


def multiply_add(a: Numbers, b: Numbers, c: Numbers, out: Numbers = None) -> Numbers:
    """a * b + c, number by number, with broadcasting. `out` may be one of the operands."""
    algebra, operands = gate.read_together(a, b) if c is None else gate.read_together(a, b, c)
    left, right = operands[:2]
    if left.shape[-1] == right.shape[-1]:
        right = gate.embedded(right, algebra)
    addend = None if c is None else gate.embedded(operands[2], algebra)
    shape = broadcast(*[parts.shape[:-1] for parts in operands])
    dtype = gate.precision(*operands)
    if out is not None:
        shape = broadcast(shape, getattr(out, "shape", ()))
        destination = gate.Destination(out, algebra, shape, dtype, operands, elementwise=True)
        result = destination.parts
    elif left.shape == (*shape, algebra.dim):
        result = gate.allocate_like(left, dtype)
    else:
        result = allocate((*shape, algebra.dim), dtype)
    kernels = modules[dtype]
    table = schemes_for(algebra, left, right)[1].compiled(kernels)
    kernels.multiply_add(table, left, right, addend, result)
    return gate.wrap(algebra, result) if out is None else destination.result()


def multiply(a: Numbers, b: Numbers, out: Numbers = None) -> Numbers:
    """a * b, number by number, with broadcasting."""
    (algebra, left), (other, right) = gate.read(a), gate.read(b)
    dtype = left.dtype
    if not (
        out is None and algebra is other and left.shape == right.shape and dtype is right.dtype
    ):
        return multiply_add(a, b, None, out)
    kernels, result = modules[dtype], gate.allocate_like(left, dtype)
    kernels.multiply_add(algebra.direct.compiled(kernels), left, right, None, result)
    return gate.wrap(algebra, result)


def _product_shape(first: tuple[int, ...], second: tuple[int, ...]) -> tuple[int, ...]:
    if not (first and second and first[-1] == second[max(-2, -len(second))]):
        raise ValueError(
            f"matmul needs shapes (..., m, k) and (..., k, n), or vectors of length k, "
            f"got {first} and {second}"
        )
    return (*broadcast(first[:-2], second[:-2]), *first[-2:-1], *second[1:][-1:])


def matmul(a: Numbers, b: Numbers, out: Numbers = None) -> Numbers:
    """a @ b, with the rules of `numpy.matmul` for vectors and stacks. One operand may be real."""
    own, left = gate.read(a, "a")
    other, right = gate.read(b, "b")
    if out is None and own is other and left.ndim == right.ndim == 3:  # the usual small call
        (m, k, dim), (depth, n, _), dtype = left.shape, right.shape, left.dtype
        if k == depth and k > 0 and 0 < m * n < 2**18 and dtype is right.dtype:
            kernels, result = modules[dtype], np.empty((m, n, dim), dtype)
            fast, direct = own.scheme.compiled(kernels), own.direct.compiled(kernels)
            kernels.matmul(fast, direct, left, right, result)
            return gate.wrap(own, result)
    algebra, dtype = gate.common_algebra(own, other), gate.precision(left, right)
    shape = _product_shape(left.shape[:-1], right.shape[:-1])
    if out is None:
        result = allocate((*shape, algebra.dim), dtype)
    else:
        destination = gate.Destination(out, algebra, shape, dtype, [left, right], elementwise=False)
        result = destination.parts
    matrices = result
    if right.ndim == 2:
        right, matrices = right[:, None], matrices[..., None, :]
    if left.ndim == 2:
        left, matrices = left[None], matrices[..., None, :, :]
    if left.size and right.size:
        kernels = modules[dtype]
        fast, direct = (s.compiled(kernels) for s in schemes_for(algebra, left, right))
        kernels.matmul(fast, direct, left, right, matrices)
    else:
        result[...] = 0
    return gate.wrap(algebra, result) if out is None else destination.result()
