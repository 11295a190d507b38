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
from hyperkernels.networks.dense import Dense


def hidden_activation(given: ActivationLike) -> Activation:
    # Split, because a hyperbolic network of lifted activations is just two real networks.
    f = find_activation("split_relu" if given is None else given)
    if isinstance(given, str) and f.name.startswith("erf_"):
        return find_activation(f.name, sigma=3)
    return f


def needs_normalizing(f: Activation, algebra: Algebra) -> bool:
    """Whether large net inputs would meet poles, jumps, exponential growth or a dead slope."""
    if f.name == "zrelu":
        return True
    if (partition := f.definition.partition) is not None:
        return partition.gate == "erf" or any(p.kind != "affine" for p in partition.pieces)
    return f.definition.function in ("SIGMOID", "TANH", "ATAN") and f.lift(algebra) != "RADIAL"


def _gain(f: Activation, algebra: Algebra) -> float:
    """He's √2 for a rectifier, from how much of a unit signal the activation lets through."""
    signal = np.random.default_rng(0).standard_normal((512, algebra.dim)) / algebra.dim**0.5
    passed = np.mean(gate.parts(f(gate.wrap(algebra, signal))) ** 2) * algebra.dim
    return float(np.clip(max(passed, 1e-6) ** -0.5, 1, 2**0.5))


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
    f, rng = hidden_activation(activation), np.random.default_rng(seed)
    normalize = needs_normalizing(f, algebra) if normalize is None else normalize
    gain = _gain(f, algebra)
    layers: list[Dense] = []
    for depth, (inputs, units) in enumerate(pairwise(sizes), 2):
        require_memory((units, inputs, algebra.dim), 16)
        is_hidden = depth < len(sizes)
        # Gaussian components: for complex weights, a Rayleigh modulus and a uniform phase.
        weight = rng.standard_normal((units, inputs, algebra.dim), dtype)
        weight *= (gain if layers else 1) / np.sqrt(inputs * algebra.spread)
        # With few inputs and no bias, every unit would bend at the same point.
        bias = rng.standard_normal((units, algebra.dim), dtype)
        bias *= is_hidden / np.sqrt(inputs * algebra.dim)
        layers.append(
            Dense(
                gate.wrap(algebra, weight),
                gate.wrap(algebra, bias),
                f if is_hidden else None,
                normalize=is_hidden and normalize,
            )
        )
    return layers
