"""Product, bias and activation in one pass."""

import math

import numpy as np

from hyperkernels._checks import Array, allocate
from hyperkernels._kernels import modules
from hyperkernels.activations.activation import ActivationLike
from hyperkernels.activations.activation import activation as find_activation
from hyperkernels.algebras import gate
from hyperkernels.algebras.algebra import Algebra
from hyperkernels.algebras.gate import Numbers
from hyperkernels.algebras.products import schemes_for


def linear(
    x: Numbers,
    weight: Numbers,
    bias: Numbers = None,
    activation: ActivationLike = None,
    out: Numbers = None,
) -> Numbers:
    """f(sum_k weight[o, k] * x[..., k] + bias[o]), with the weight on the left.

    Args:
        x: (..., inputs).
        weight: (outputs, inputs).
        bias: (outputs,) or one number.
        activation: A name or an `hk.activation`.
        out: (..., outputs); it may overlap the inputs.
    """
    f = find_activation(activation)
    if f.unit_biases is not None or f.name == "formula":
        return f(linear(x, weight, bias), out)
    algebra, operands = gate.read_together(x, weight, *([] if bias is None else [bias]))
    samples, weights = operands[:2]
    if weights.ndim != 3 or samples.shape[-2:-1] != weights.shape[1:2]:
        raise ValueError(
            "linear needs x of shape (..., inputs) and weight of shape (outputs, inputs), "
            f"got {samples.shape[:-1]} and {weights.shape[:-1]}"
        )
    if samples.shape[-1] == weights.shape[-1]:
        weights = gate.embedded(weights, algebra)
    units, dtype = len(weights), gate.precision(*operands)
    offsets = None if bias is None else per_unit(gate.embedded(operands[2], algebra), units)
    kernel = None if f.name == "identity" else f.compiled(algebra, dtype)
    shape = (*samples.shape[:-2], units)
    if out is None:
        result = allocate((*shape, algebra.dim), dtype)
    else:
        destination = gate.Destination(out, algebra, shape, dtype, operands, elementwise=False)
        result = destination.parts
    if samples.size and weights.size:
        kernels, (rows, results) = modules[dtype], _as_matrices(samples, result)
        fast, direct = (
            s.opposite.compiled(kernels) for s in schemes_for(algebra, weights, samples)
        )
        kernels.matmul(fast, direct, rows, weights.swapaxes(0, 1), results, offsets, kernel)
    else:
        result[...] = 0 if offsets is None else offsets
        f.compiled(algebra, dtype).value(result, result)
    return gate.wrap(algebra, result) if out is None else destination.result()


def linear_gradients(
    algebra: Algebra, x: Array, weight: Array, gradient: Array
) -> tuple[Array, Array]:
    """At x and at the weight, from the gradient at the product. All are matrices of parts."""
    kernels, results = modules[x.dtype], []
    for scheme, a, b in (
        (algebra.scheme.for_right_gradient.opposite, gradient, weight),
        (algebra.scheme.for_left_gradient, gradient.swapaxes(0, 1), x),
    ):
        results.append(np.zeros((len(a), *b.shape[1:]), x.dtype))
        if a.size and b.size:
            fast, direct = scheme.compiled(kernels), scheme.as_direct.compiled(kernels)
            kernels.matmul(fast, direct, a, b, results[-1])
    return results[0], results[1]


def per_unit(bias: Array, units: int) -> Array:
    if bias.shape[:-1] == (units,):
        return bias
    if bias.shape[:-1] not in ((), (1,)):
        raise ValueError(f"the bias must have shape ({units},), got {bias.shape[:-1]}")
    return bias.reshape(1, -1).repeat(units, axis=0)


def _as_matrices(*arrays: Array) -> list[Array]:
    """One tall matrix each where that needs no copy; otherwise they stay stacks."""
    if arrays[0].ndim == 2 or (arrays[0].ndim > 3 and all(a.flags.c_contiguous for a in arrays)):
        return [a.reshape(math.prod(a.shape[:-2]), *a.shape[-2:]) for a in arrays]
    return list(arrays)
