"""Activations in vectorised long double: fewer digits than the oracle, on far more points.

Arrays hold their components last.
"""

from functools import partial
from itertools import pairwise
from typing import NamedTuple

import numpy as np

PI = 4 * np.arctan(np.longdouble(1))
ROOT_TWO = np.sqrt(np.longdouble(2))


def erfc(z):
    """The trapezoidal rule with its pole's correction, on nodes that keep away from the pole."""
    step, right = np.longdouble(0.4375), np.where(z.real < 0, -z, z) + 0j
    halfway = abs(abs(right.imag) / step % 1 - 0.5) > 0.25
    square, total = right * right, 0
    for k in range(17):
        nodes = step * np.array([k, k + 0.5])
        heights = np.exp(-nodes * nodes) * [2 if k else 1, 2]
        total = total + heights[halfway * 1] / (square + nodes[halfway * 1] ** 2)
    pole = 2 / (1 + np.where(halfway, 1, -1) * np.exp(2 * PI * right / step))
    tail = step * right / PI * np.exp(-square) * total + np.where(right.real < PI / step, pole, 0)
    return np.where(z.real < 0, 2 - tail, tail)


def sigmoid(z):
    return 1 / (1 + np.exp(-z))


def leaky(x, alpha=0):
    return np.where(x < 0, alpha * x, x)


def elu(x, alpha, scale):
    return scale * np.where(x < 0, alpha * np.expm1(x), x)


CURVES = {
    "identity": lambda x: x,
    "step": lambda x: (x >= 0) + 0 * x,
    "sigmoid": sigmoid,
    "tanh": np.tanh,
    "atan": np.arctan,
    "relu": leaky,
    "lrelu": leaky,
    "elu": elu,
    "selu": elu,
    "gelu": lambda x: x * erfc(-x / ROOT_TWO).real / 2,
    "softplus": lambda x: np.logaddexp(0, x),
}
SLOPES = {
    "sigmoid": lambda x: sigmoid(x) * sigmoid(-x),
    "tanh": lambda x: np.cosh(x) ** -2,
    "atan": lambda x: 1 / (1 + x * x),
    "relu": lambda x: x >= 0,
    "lrelu": lambda x, alpha: np.where(x < 0, alpha, 1),
    "selu": lambda x, alpha, scale: scale * np.where(x < 0, alpha * np.exp(x), 1),
}
RADIAL = {
    "modrelu": lambda r, b: np.maximum(r + b, 0),
    "amplitude_tanh": np.tanh,
    "georgiou": lambda r, c, radius: r / (c + r / radius),
}


class Factor(NamedTuple):
    """A weight or a piece, with the summed sizes of its terms and of its derivatives' terms."""

    value: np.ndarray
    terms: np.ndarray
    first: np.ndarray
    second: np.ndarray


def piece_at(piece, z):
    z = z - piece.centre
    if piece.kind == "polynomial":
        sizes = np.polynomial.Polynomial(np.abs(piece.coefficients))
        value = np.polyval(piece.coefficients[::-1], z)
        return Factor(value, *(np.polyval(sizes.deriv(k).coef[::-1], abs(z)) for k in range(3)))
    t = z * piece.rate
    if piece.kind == "affine":
        g, first, second = t, 1, 0
    elif piece.kind == "sigmoid":
        g, first = sigmoid(t), abs(SLOPES["sigmoid"](t))
        second = first * abs(1 - 2 * g)
    elif piece.kind == "tanh":
        g, first = np.tanh(t), abs(np.cosh(t)) ** -2
        second = first * abs(2 * g)
    else:
        g, first = np.exp(t) if piece.kind == "exp" else np.expm1(t), np.exp(t.real)
        second = first
    scale, rate = abs(piece.scale), abs(piece.rate)
    terms = abs(piece.offset) + scale * abs(g)
    return Factor(
        piece.offset + piece.scale * g, terms, scale * rate * first, scale * rate**2 * second
    )


def erf_weights(p, z):
    offsets = [(z - x) / p.sigma for x in p.breaks]
    below, above = ([erfc(side * t / ROOT_TWO) / 2 for t in offsets] for side in (1, -1))
    inner = [
        np.where(z.real < p.breaks[k], above[k] - above[k + 1], below[k + 1] - below[k])
        for k in range(len(offsets) - 1)
    ]
    first = [np.exp(-(t * t).real / 2) / np.sqrt(2 * PI) / p.sigma for t in offsets]
    second = [slope * abs(t) / p.sigma for slope, t in zip(first, offsets, strict=True)]
    return [below[0], *inner, above[-1]], first, second


def angle_weights(p, z):
    winding = 2 * p.n + 1
    angles = [0, *(np.angle(z.real - x + 1j * abs(z.imag)) for x in p.breaks), PI]
    part = {"exp": np.asarray, "cos": np.real, "abs": np.abs}[p.gate]
    weights = []
    for a, b in pairwise(angles):  # (exp(ima) - exp(imb)) / 2, with no cancellation
        w = 1j * np.exp(0.5j * winding * (a + b)) * np.sin(winding * (a - b) / 2)
        weights.append(part(np.where(z.imag < 0, w.conj(), w)))
    first = [abs(winding) / 2 / abs(z - x) for x in p.breaks]
    return weights, first, [4 * slope**2 for slope in first]


def blend(p, z):
    """A partitioned activation at complex numbers."""
    weights, first, second = (erf_weights if p.gate == "erf" else angle_weights)(p, z)
    total = np.zeros((4, len(z)), z.dtype)
    for k, (w, piece) in enumerate(zip(weights, p.pieces, strict=True)):
        f, beside = piece_at(piece, z), slice(max(k - 1, 0), k + 1)
        slope, bend = sum(first[beside]), sum(second[beside])
        total += [
            np.where(w == 0, 0, w * f.value),
            abs(w) * f.terms,
            abs(w) * f.first + slope * f.terms,
            abs(w) * f.second + 2 * slope * f.first + bend * f.terms,
        ]
    return Factor(total[0], *total[1:].real)


def on_slice(z):
    """The complex number that stands for each one, and the axis of its vector part."""
    length = np.sqrt((z[:, 1:] ** 2).sum(axis=1, keepdims=True))
    return z[:, 0] + 1j * length[:, 0], z[:, 1:] / np.where(length > 0, length, 1)


def evaluate(f, algebra, z):
    name, z = f.name.removeprefix("split_"), z.astype(np.longdouble)
    partition = f.definition.partition
    if name == "zrelu":
        return z * (z >= 0).all(axis=1, keepdims=True)
    if name in RADIAL:
        length = np.sqrt((z * z).sum(axis=1, keepdims=True))
        return RADIAL[name](length, **f.parameters) * z / length
    curve = partial(CURVES[name], **f.parameters) if name in CURVES else None
    if curve and (name != f.name or name == "identity" or algebra == "real"):
        return curve(z)
    if algebra == "hyperbolic":
        plus, minus = curve(z[:, 0] + z[:, 1]), curve(z[:, 0] - z[:, 1])
        return np.stack([plus + minus, plus - minus], axis=1) / 2
    if algebra == "dual":
        return np.stack([curve(z[:, 0]), z[:, 1] * SLOPES[name](z[:, 0], **f.parameters)], axis=1)
    point, axis = on_slice(z)
    value = (curve(point) if curve else blend(partition, point).value)[:, None]
    return np.hstack([value.real, value.imag * axis])
