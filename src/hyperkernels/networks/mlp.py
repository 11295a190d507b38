"""The layers of `Network.mlp`, and the care that each activation needs."""

from collections.abc import Sequence

import numpy as np

from hyperkernels._checks import whole_number
from hyperkernels.activations.activation import Activation, ActivationLike
from hyperkernels.activations.activation import activation as find_activation
from hyperkernels.algebras.algebra import Algebra
from hyperkernels.networks.layers.dense import Dense
from hyperkernels.networks.layers.trained import after_normalizing

_SHALLOW = 4  # hidden layers over which a drift in the signal's size does no harm


def hidden_activation(given: ActivationLike, algebra: Algebra, depth: int) -> Activation:
    if given is None:
        # Split, because a hyperbolic network of lifted activations is just two real networks.
        return hidden_activation("split_relu" if _mixes(algebra) else "modrelu", algebra, depth)
    f = after_normalizing(given)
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


def layers_for(
    algebra: Algebra, sizes: Sequence[int], activation: ActivationLike, normalize: bool | None
) -> list[Dense]:
    if np.ndim(sizes) != 1 or len(sizes) < 2:
        raise ValueError(
            f"sizes must list the inputs, any hidden layers and the outputs, got {sizes}"
        )
    _, *hidden, outputs = (whole_number("a layer's size", size, 1) for size in sizes)
    f = hidden_activation(activation, algebra, len(hidden))
    f.lift(algebra)
    normalize = needs_normalizing(f, algebra, len(hidden)) if normalize is None else normalize
    return [*(Dense(units, None, f, normalize=normalize) for units in hidden), Dense(outputs)]
