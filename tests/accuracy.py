"""Measures activations against the oracle, in the units of the accuracy promise.

Run it for the worst errors that docs/activations.md lists: python tests/accuracy.py [points]
"""

import math
import sys
from functools import cache, partial

import numpy as np
import oracle
from oracle import mp

import hyperkernels as hk

REAL = {
    "identity": lambda x: x,
    "step": oracle.step,
    "sigmoid": oracle.sigmoid,
    "tanh": mp.tanh,
    "atan": mp.atan,
    "relu": oracle.relu,
    "lrelu": oracle.leaky,
    "elu": oracle.elu,
    "selu": oracle.real_selu,
    "gelu": lambda x: oracle.gelu(x) if abs(x) < 100 else oracle.relu(x),
    "softplus": oracle.softplus,
}
SLOPES = {
    "sigmoid": oracle.sigmoid_slope,
    "tanh": oracle.tanh_slope,
    "atan": lambda x: 1 / (1 + x * x),
    "relu": oracle.step,
    "lrelu": lambda x: 1 if x >= 0 else mp.mpf(0.01),
    "selu": lambda x: oracle.SELU_SCALE * (1 if x >= 0 else oracle.SELU_ALPHA * mp.exp(x)),
}


def reference(name, algebra, **parameters):
    def real(x):
        return REAL[name.removeprefix("split_")](x, **parameters)

    if name == "identity" or name.startswith("split_") or (algebra == "real" and name in REAL):
        return partial(oracle.split, real)
    if name in ("modrelu", "amplitude_tanh", "georgiou", "zrelu"):
        return partial(getattr(oracle, name), **parameters)
    if algebra == "hyperbolic":
        return partial(oracle.hyperbolic_lift, real)
    if algebra == "dual":
        return partial(oracle.dual_lift, real, SLOPES[name])
    return lifted(partial(oracle.ACTIVATIONS[f"complex_{name}"][1], **parameters), algebra)


def lifted(on_complex, algebra):
    if algebra == "real":
        return lambda z: on_complex((z[0], 0))[:1]
    return on_complex if algebra == "complex" else partial(oracle.slice_lift, on_complex)


def hard_inputs(dim, dtype, count, seed=0):
    """Ordinary numbers, all magnitudes, axes, zeros, breakpoints, poles, cuts and overflows."""
    rng, info = np.random.default_rng(seed), np.finfo(dtype)
    shape, top = (count, dim), math.log10(info.max) - 0.1
    bottom = math.log10(info.smallest_subnormal)

    def signs():
        return rng.choice([-1, 1], shape)

    marks = [0.0, -0.0, 1, -1, 0.5, np.pi, np.pi / 2, 3 * np.pi, 13.4, 37.7, 88.5, 100, 709, 1e4]
    special = (rng.choice(marks, shape) * signs()).astype(dtype)
    nudged = np.nextafter(special, (signs() * np.inf).astype(dtype))
    pools = [
        rng.standard_normal(shape) * 10 ** rng.uniform(-1, 2.2, (count, 1)),
        rng.uniform(-1, 1, shape) * 10 ** rng.uniform(bottom, top, (count, 1)),
        signs() * 10 ** rng.uniform(bottom, top, shape),
        special,
        np.where(rng.random(shape) < 0.5, nudged, special + 10 ** rng.uniform(-12, 0, shape)),
    ]
    mixed = np.choose(rng.integers(len(pools), size=shape), pools)
    points = np.concatenate([*pools, mixed]).astype(dtype)
    if dim > 2:  # many on the axis of one imaginary unit
        points[::2, 2:] = 0
    return points


def _digits(z):
    sizes = [abs(math.log10(abs(c))) for c in z if c] or [0]
    decay = max(
        [0, *(abs(float(c)) for c in z if abs(c) < 800)]
    )  # digits that hide a saturated slope
    return 60 + 6 * math.ceil(max(sizes)) + 2 * math.ceil(decay)


def _jacobian(f, z, size):
    return mp.matrix(oracle.jacobian(f, z, size * mp.mpf(10) ** (25 - mp.dps // 2 - 15)))


def _norm(matrix):
    """The spectral norm, to the few digits that a tolerance needs."""
    scale = max(abs(entry) for entry in matrix) or 1
    return scale * float(np.linalg.norm(np.array((matrix / scale).tolist(), float), 2))


def expectations(f, point, extra=0):
    """Value, its error scale, and the Jacobians on either side with their error scales."""
    with mp.workdps(_digits(point)):
        z = oracle.exact(point.tolist())
        length = mp.norm(z)
        step = min([abs(c) for c in z if c] + [mp.one]) * mp.mpf(10) ** -18
        value, sides = mp.matrix(f(z)), []
        jacobians = [
            _jacobian(f, [c + k * step * (1 + i / 7) for i, c in enumerate(z)], step * 1e10)
            for k in (1, 2, -1, -2)
        ]
        for near, far in (jacobians[:2], jacobians[2:]):
            sides.append((near, _norm(near) + _norm(far - near) / step * (length + extra)))
        steepest = max(_norm(near) for near, _ in sides)
        return value, mp.norm(value) + steepest * (length + extra), sides


def _units(found, wanted, scale, dtype):
    info = np.finfo(dtype)
    if not np.isfinite(found).all():
        allowed = (
            mp.norm(list(wanted)) + 16 * float(info.eps) * scale >= mp.mpf(float(info.max)) / 16
        )
        return 0.0 if allowed else math.inf
    error = mp.norm([mp.mpf(a) - b for a, b in zip(found.ravel().tolist(), wanted, strict=True)])
    error = max(0, error - 16 * float(info.tiny))
    return float(error / (float(info.eps) * scale)) if scale else math.inf if error else 0.0


def _is_singular(name, point):
    """Poles, jumps and kinks, where the oracle's differences say nothing about the Jacobian."""
    a, rest = point[0], math.hypot(*point[1:].tolist())
    if name in ("atan",) and len(point) > 1:
        return a == 0 and rest >= 1
    if name.startswith("abs_") or name.endswith("srelu"):
        return rest == 0 and (name.startswith("abs_") or abs(a) == 1) or (a == 0 and rest == 0)
    return rest == 0 and a == 0


def worst_errors(f, points, expected, algebra):
    """The largest errors of values and of Jacobians, each with the point where it occurs."""
    z = hk.array(points, algebra)
    values, jacobians, dtype = hk.parts(f(z)), f.jacobian(z), points.dtype
    assert not np.isnan(values).any(), points[np.isnan(values).any(axis=1)]
    of_values, of_slopes = [(0.0, None)], [(0.0, None)]
    for point, value, jacobian, case in zip(points, values, jacobians, expected, strict=True):
        if case is None:
            continue
        wanted, scale, sides = case
        of_values.append((_units(value, wanted, scale, dtype), point))
        if not _is_singular(f.name, point):
            # Components may sit on kinks independently, so each entry may take either side.
            mixed = [
                min(pair, key=lambda e: abs(e - j) if np.isfinite(j) else -abs(e))
                for j, *pair in zip(
                    jacobian.ravel().tolist(), sides[0][0], sides[1][0], strict=True
                )
            ]
            of_slopes.append((_units(jacobian, mixed, max(s for _, s in sides), dtype), point))
    return max(of_values, key=lambda e: e[0]), max(of_slopes, key=lambda e: e[0])


def _can_judge(name, algebra, point):
    """The oracle has no signed zero for atan's cut, and is too slow for erf of huge numbers."""
    if name == "atan" and algebra in ("complex", "quaternion", "octonion"):
        rest = math.hypot(*point[1:].tolist())
        return not (point[0] == 0 and (abs(rest - 1) < 1e-6 or (rest > 1 and np.signbit(point[0]))))
    sizes = np.abs(point[point != 0]).astype(float)
    limit = 1e30 if name.startswith("erf_") else math.inf
    return bool(((sizes < limit) & (sizes > 1 / limit)).all())


@cache
def cases(name, algebra, dtype, count, parameters=()):
    points = hard_inputs(hk.algebra(algebra).dim, dtype, count)
    f, extra = reference(name, algebra, **dict(parameters)), int(name == "erf_srelu")
    return points, [
        expectations(f, point, extra) if _can_judge(name, algebra, point) else None
        for point in points
    ]


def measure(name, algebra, dtype, count, **parameters):
    points, expected = cases(name, algebra, dtype, count, tuple(parameters.items()))
    return worst_errors(hk.activation(name, **parameters), points, expected, algebra)


def pairs():
    for name, row in hk.activations().items():
        everywhere = row["algebras"] == ("all",)
        for algebra in ("real", "complex", "quaternion") if everywhere else row["algebras"]:
            yield name, algebra


if __name__ == "__main__":
    from hyperkernels import _kernels

    for name, algebra in pairs():
        count = int(sys.argv[1]) // 6 // hk.algebra(algebra).dim + 1
        for dtype in (np.float32, np.float64):
            errors = []
            for simd in hk.build_info()["available"]:
                _kernels.use(simd)
                errors.append(measure(name, algebra, dtype, count))
            value, slope = (max(e, key=lambda e: e[0]) for e in zip(*errors, strict=True))
            print(f"{name} {algebra} {dtype.__name__} {value[0]:.1f} {slope[0]:.1f}", end=" ")
            print(value[1] if value[0] > 16 else "", slope[1] if slope[0] > 64 else "", flush=True)
