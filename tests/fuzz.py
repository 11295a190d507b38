"""Looks for a false proof: sweeps random networks both ways, ever closer to a boundary.

python tests/fuzz.py --minutes 10 runs that long on each instruction set. A failure names its seed,
and --seed starts there.
"""

import argparse
import itertools
import os
import subprocess
import sys
import time

import numpy as np
from generators import magnitude, random_activation, random_convolutional, random_network
from support import ALGEBRAS, numbers

import hyperkernels as hk

SHAPE = (150, 170)
MOST_ZOOMS = 12
# Most lifts and gates live in these, so they come up more often.
FAVOURED = ["real", "complex", "quaternion", "hyperbolic", "dual", "real", "complex"]


def thresholded_unit(rng, algebra, dtype, plane):
    """One activation, parted at a value that it takes, so that a boundary crosses its tails too."""
    unit = hk.Dense(numbers(rng, algebra, (1, 2), dtype), 0, random_activation(rng, algebra))
    weight = numbers(rng, algebra, (1, 1), dtype)
    net = hk.Network([unit, hk.Dense(weight)])
    x, y = rng.uniform(plane.extent[::2], plane.extent[1::2])
    level = hk.parts(net((plane.origin + x * plane.u + y * plane.v)[None]))[0, 0, 0]
    if np.isfinite(level):
        net.layers[1].bias = -level
    return net


def closer(rng, regions, extent):
    """A smaller extent around two neighbours that differ, or None if there are none to part."""
    labels = regions.labels
    edges = (labels[1:, 1:] != labels[:-1, 1:]) | (labels[1:, 1:] != labels[1:, :-1])
    if not edges.any():
        return None
    row, column = rng.choice(np.argwhere(edges)) + 0.5
    low, size = np.array(extent[::2]), np.subtract(extent[1::2], extent[::2])
    centre = low + size * [column / (SHAPE[1] - 1), row / (SHAPE[0] - 1)]
    before, after = size / magnitude(rng, 0.3, 1.8) * rng.uniform(0.3, 1, (2, 2))
    start, stop = centre - before, centre + after
    return (start[0], stop[0], start[1], stop[1]) if (start < stop).all() else None


def trial(seed):
    """The share that was proved in each sweep of one network."""
    rng = np.random.default_rng(seed)
    algebra, dtype = str(rng.choice(ALGEBRAS + FAVOURED)), [np.float32, np.float64][seed % 2]
    has_positions = rng.random() < 0.1
    origin, u, v = numbers(rng, algebra, (3, 1, 6) if has_positions else (3, 2))
    size = magnitude(rng, *[(-1, 1), (1, 3), (-6, 12)][rng.choice(3, p=[0.45, 0.45, 0.1])])
    plane = hk.Plane(origin, u, v, size * rng.uniform(0.1, 1, 4) * [-1, 1, -1, 1])
    if has_positions:
        net = random_convolutional(rng, algebra, dtype)
    elif rng.random() < 0.5:
        net = thresholded_unit(rng, algebra, dtype, plane)
    else:
        net = random_network(rng, algebra, dtype)
    shares = []
    for _ in range(MOST_ZOOMS):
        auto, dense = (hk.sweep(net, plane, SHAPE, method=m) for m in ("auto", "dense"))
        wrong = np.count_nonzero(auto.labels != dense.labels)
        assert not wrong, f"seed {seed}: {wrong} pixels differ on {plane.extent} for {net.layers}"
        shares.append(auto.proved)
        extent = closer(rng, dense, plane.extent)
        if extent is None:
            break
        plane = hk.Plane(origin, u, v, extent)
    return shares


def run(first_seed, minutes):
    stop, shares = time.monotonic() + 60 * minutes, []
    for seed in itertools.count(first_seed):
        shares += trial(seed)
        if time.monotonic() > stop:
            break
    print(
        f"{hk.build_info()['simd']}: seeds {first_seed} to {seed}, {len(shares)} sweeps, "
        f"{np.mean(shares):.0%} of their pixels proved, none wrongly"
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--minutes", type=float, default=10)
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    if os.environ.get("HYPERKERNELS_SIMD"):
        run(options.seed, options.minutes)
    else:
        for simd in hk.build_info()["available"]:
            environment = os.environ | {"HYPERKERNELS_SIMD": simd}
            subprocess.run([sys.executable, *sys.argv], env=environment, check=True)
