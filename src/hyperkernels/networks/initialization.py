"""Starting weights that keep the signal's size, and the care that each activation needs."""

from collections.abc import Sequence
from itertools import pairwise
from typing import Any

import numpy as np

from hyperkernels._checks import DType, require_memory, whole_number
from hyperkernels.activations.activation import Activation, ActivationLike
from hyperkernels.activations.activation import activation as find_activation
from hyperkernels.algebras import gate
from hyperkernels.algebras.algebra import Algebra
from hyperkernels.algebras.gate import Numbers
from hyperkernels.algebras.products import matmul
from hyperkernels.networks.dense import Dense

_SHALLOW = 4  # hidden layers over which a drift in the signal's size does no harm
_PROBES = 64  # samples of the unit signal by which each layer is scaled


def hidden_activation(given: ActivationLike, algebra: Algebra, depth: int) -> Activation:
    if given is None:
        # Split, because a hyperbolic network of lifted activations is just two real networks.
        return hidden_activation("split_relu" if _mixes(algebra) else "modrelu", algebra, depth)
    f = find_activation(given)
    if isinstance(given, str) and f.name.startswith("erf_"):
        return find_activation(f.name, sigma=3)
    if isinstance(given, str) and f.name == "modrelu" and depth > _SHALLOW:
        return find_activation(f.name, b=f.parameters["b"] * _SHALLOW / depth)  # as bent, in all
    return f


def _mixes(algebra: Algebra) -> bool:
    """Whether products can carry every component to the first. For dual numbers they cannot."""
    step = algebra.table.any(axis=0) | np.eye(algebra.dim, dtype=bool)
    return bool(np.linalg.matrix_power(step, algebra.dim)[:, 0].all())


def needs_normalizing(f: Activation, algebra: Algebra, depth: int) -> bool:
    """Whether large net inputs would meet poles, jumps, exponential growth or a dead slope."""
    if f.name == "zrelu":
        return True
    if f.name in ("modrelu", "split_gelu", "split_softplus"):
        # These pass more of a large signal than of a small one, so no gain holds its size.
        return depth > _SHALLOW
    if (partition := f.definition.partition) is not None:
        return partition.gate == "erf" or any(p.kind != "affine" for p in partition.pieces)
    return f.definition.function in ("SIGMOID", "TANH", "ATAN") and f.lift(algebra) != "RADIAL"


def _has_near_poles(f: Activation, algebra: Algebra) -> bool:
    """A unit signal often reaches ±iπ/2."""
    return f.name == "tanh" and f.lift(algebra) in ("COMPLEX", "SLICE")


def _rms(z: Numbers) -> float:
    return float(np.sqrt(np.square(gate.parts(z), dtype=np.float64).sum(axis=-1).mean()))


def layers_for(
    algebra: Algebra,
    sizes: Sequence[int],
    activation: ActivationLike,
    normalize: bool | None,
    dtype: DType,
    seed: Any,
) -> list[Dense]:
    if np.ndim(sizes) != 1 or len(sizes) < 2:
        raise ValueError(
            f"sizes must list the inputs, any hidden layers and the outputs, got {sizes}"
        )
    sizes = [whole_number("a layer's size", size, 1) for size in sizes]
    require_memory((sum(a * b for a, b in pairwise(sizes)), algebra.dim), 2 * dtype.itemsize)
    depth, rng = len(sizes) - 2, np.random.default_rng(seed)
    f = hidden_activation(activation, algebra, depth)
    normalize = needs_normalizing(f, algebra, depth) if normalize is None else normalize
    probe = np.random.default_rng(0).standard_normal((_PROBES, sizes[0], algebra.dim), dtype)
    signal = gate.wrap(algebra, probe / algebra.dim**0.5)
    zeros = np.zeros((len(f.unit_biases or [0]), algebra.dim), dtype)
    at_zero = gate.parts(f(gate.wrap(algebra, zeros)))[0]
    layers: list[Dense] = []
    for inputs, units in pairwise(sizes):
        is_hidden = len(layers) < depth
        # Gaussian components: for complex weights, a Rayleigh modulus and a uniform phase.
        weight = rng.standard_normal((units, inputs, algebra.dim), dtype)
        weight /= np.sqrt(inputs * algebra.spread)
        # With few inputs and no bias, every unit would bend at the same point.
        bias = rng.standard_normal((units, algebra.dim), dtype)
        bias *= is_hidden / np.sqrt(inputs * algebra.dim)
        if is_hidden and not layers and normalize and _has_near_poles(f, algebra):
            # The more inputs, the more surely a new sample lands on some unit's pole. A large
            # real bias takes most of the normalised size, and leaves the signal short of them.
            bias[:, 0] += rng.choice([-1, 1], units) * min(inputs**0.5 - 1, 6)
        if layers:
            # A sigmoid's offset carries no signal, and would drown it.
            offset = np.broadcast_to(at_zero * normalize, (inputs, algebra.dim))
            passed = _rms(signal - gate.wrap(algebra, offset))
            weight *= 1 / passed if 0 < passed < np.inf else 1
            bias -= gate.parts(matmul(gate.wrap(algebra, weight), gate.wrap(algebra, offset)))
        layer = Dense(
            gate.wrap(algebra, weight),
            gate.wrap(algebra, bias),
            f if is_hidden else None,
            normalize=is_hidden and normalize,
        )
        layer.is_drawn = True
        layers.append(layer)
        signal = layer(signal)
    return layers
