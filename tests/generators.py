"""Random activations and networks, from the ordinary to the steep, wide and far."""

import numpy as np
from support import numbers

import hyperkernels as hk

GATES = ("exp", "cos", "abs", "erf")


def magnitude(rng, low, high):
    return float(10 ** rng.uniform(low, high))


def signed(rng, low, high):
    return magnitude(rng, low, high) * int(rng.choice([-1, 1]))


def random_piece(rng):
    centre = signed(rng, -1, 2.8) if rng.random() < 0.4 else 0
    scale, rate, offset = signed(rng, -2, 3), signed(rng, -2, 1.7), signed(rng, -2, 2)
    kind = rng.integers(7)
    if kind == 0:
        return hk.Piece.constant(scale)
    if kind == 1:
        return hk.Piece.affine(scale, offset, centre=centre)
    if kind == 2:
        return hk.Piece.polynomial(rng.standard_normal(rng.integers(1, 7)), centre=centre)
    if kind == 3:  # of ordinary size at 0, where the exponential alone is tiny
        lift = rng.uniform(0, 85)
        return hk.Piece.exponential(np.exp(lift), rate, centre=lift / rate)
    make = [hk.Piece.exponential, hk.Piece.sigmoid, hk.Piece.tanh][kind - 4]
    return make(scale, rate, rng.choice([0, -scale, offset]), centre=centre)


def random_partition(rng):
    count = int(rng.choice([2, 2, 3, 5]))
    breaks = np.sort(rng.standard_normal(count - 1)) * magnitude(rng, -1, 2)
    if rng.random() < 0.4:
        breaks -= breaks[0]
    pieces = [random_piece(rng) for _ in range(count)]
    winding = int(rng.choice([0, 0, 1, -2, 9]))
    return hk.partitioned(pieces, breaks, GATES[rng.integers(4)], winding, magnitude(rng, -1, 2.5))


def random_formula(rng):
    """A few steps, each on any earlier values. It has a meaning in every algebra."""
    constant, gate = signed(rng, -2, 2), hk.activation("sigmoid")
    steps = [
        lambda a, b: a + b,
        lambda a, b: a * b,
        lambda a, b: constant - a.conj(),
        lambda a, b: a / abs(b),
        lambda a, b: a / (constant + b),
        lambda a, b: a / (1 + abs(b) ** 2),
        lambda a, b: a * gate(constant * b.real),
        lambda a, b: a * np.exp(-abs(b)),
        lambda a, b: a * np.log(abs(b)),
        lambda a, b: a * np.sqrt(np.maximum(b.real, abs(constant))),
    ]

    def formula(z):
        values = [z]
        for step in rng.choice(steps, rng.integers(1, 4)):
            values.append(step(values[-1], values[rng.integers(len(values))]))
        return values[-1]

    return hk.activation(formula)


def random_activation(rng, algebra):
    if rng.random() < 0.15:
        return random_formula(rng)
    listing = hk.activations(algebra)
    if "cardioid" in listing and rng.random() < 0.4:
        return random_partition(rng)
    name = list(listing)[rng.integers(len(listing))]
    choices = {
        "alpha": signed(rng, -2, 1),
        "b": signed(rng, -2, 2),
        "c": magnitude(rng, -3, 3),
        "n": int(rng.integers(-3, 4)),
        "radius": magnitude(rng, -3, 3),
        "sigma": magnitude(rng, -1, 2),
    }
    changed = [key for key in listing[name]["parameters"] if key in choices and rng.random() < 0.6]
    return hk.activation(name, **{key: choices[key] for key in changed})


def random_layer(rng, algebra, dtype, inputs, units, f):
    """One in four has net inputs in the tens or hundreds."""
    size = magnitude(rng, 1, 2.7) if rng.random() < 0.25 else magnitude(rng, -0.5, 0.5)
    return hk.Dense(
        numbers(rng, algebra, (units, inputs), dtype, size / inputs**0.5),
        numbers(rng, algebra, (units,), dtype, size / 2),
        f,
        normalize=rng.random() < 0.2,
    )


def random_readout(rng, algebra):
    """A readout, and the number of outputs that it reads."""
    outputs = int(rng.integers(2, 5))
    codes = hk.Nearest(numbers(rng, algebra, (5, outputs), scale=magnitude(rng, -3, 1)))
    levels = hk.Quadrant(rng.standard_normal(hk.algebra(algebra).dim))
    options = [("real", outputs), ("modulus", outputs), (codes, outputs)]
    options += [("real", 1), ("quadrant", 1), (levels, 1)]
    return options[rng.integers(len(options))]


def random_network(rng, algebra, dtype):
    readout, outputs = random_readout(rng, algebra)
    sizes = [2, *rng.integers(1, 8, rng.integers(0, 3)), outputs]
    layers = [
        random_layer(rng, algebra, dtype, inputs, units, random_activation(rng, algebra))
        for inputs, units in zip(sizes, sizes[1:], strict=False)
    ]
    if rng.random() < 0.3:
        place, join = rng.integers(len(layers)), rng.choice([hk.Sum, hk.Product, hk.Concat])
        units = sizes[place]
        branch = [random_layer(rng, algebra, dtype, units, units, random_activation(rng, algebra))]
        layers.insert(place, join([], branch))
        if join is hk.Concat:
            layers.insert(place + 1, random_layer(rng, algebra, dtype, 2 * units, units, None))
    return hk.Network(layers, readout)


def random_convolutional(rng, algebra, dtype):
    """It takes one channel of six positions."""
    readout, outputs = random_readout(rng, algebra)
    weight = numbers(rng, algebra, (3, 1, 3), dtype, magnitude(rng, -0.5, 1))
    layers = [hk.Conv(weight, 1, random_activation(rng, algebra), fill=signed(rng, -1, 2))]
    layers += [hk.BatchNorm()] * int(rng.integers(2))
    layers += [rng.choice([hk.AvgPool, hk.MaxPool])(3), hk.Flatten()]
    layers += [random_layer(rng, algebra, dtype, 6, outputs, None)]
    return hk.Network(layers, readout, inputs=(1, 6))
