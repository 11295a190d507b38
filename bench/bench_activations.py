import numpy as np
import peers
import pytest
from models import normal
from timing import race

import hyperkernels as hk

HEADLINE = {
    "hyperbolic sigmoid": ("hyperbolic", "sigmoid"),
    "complex sigmoid": ("complex", "sigmoid"),
    "exp_lrelu": ("complex", "exp_lrelu"),
    "cos_selu": ("complex", "cos_selu"),
    "erf_lrelu": ("complex", "erf_lrelu"),
}
precisions = pytest.mark.parametrize("dtype", ["float32", "float64"])


@pytest.mark.parametrize("power", [14, 18, 22])
@pytest.mark.parametrize("title", HEADLINE)
@precisions
def test_value(compare, title, power, dtype):
    algebra, name = HEADLINE[title]
    parts, f = normal(2**power, 2, dtype=dtype), hk.activation(name)
    z, group = hk.array(parts, algebra), "erf gate" if name == "erf_lrelu" else "activations"
    compare(
        f"{group}, {dtype}", f"{title}, 2^{power}", lambda: f(z), peers.activation(title, parts)
    )


@pytest.mark.parametrize("title", HEADLINE)
@precisions
def test_small_call(compare, title, dtype):
    algebra, name = HEADLINE[title]
    parts, f = normal(16, 2, dtype=dtype), hk.activation(name)
    z, plain = hk.array(parts, algebra), peers.as_complex(parts)
    compare("16 numbers", f"{title}, {dtype}", lambda: f(z), {"np.exp": lambda: np.exp(plain)}, 2)


@precisions
def test_every_activation(note, dtype):
    """Nanoseconds a number, then each other time as a multiple of that."""
    for name, row in hk.activations().items():
        algebras = [a for a in ("complex", "hyperbolic", "quaternion") if a in row["algebras"]]
        for algebra in algebras or ["complex"]:
            parts, f = normal(2**16, hk.algebra(algebra).dim, dtype=dtype), hk.activation(name)
            z, g, zero = (hk.array(p, algebra) for p in (parts, parts[::-1].copy(), 0 * parts))
            real = hk.array(parts * (np.arange(parts.shape[1]) == 0), algebra)
            calls = {
                "value": lambda f=f, z=z: f(z),
                "backward": lambda f=f, z=z, g=g: f.backward(z, g),
                "zeros": lambda f=f, zero=zero: f(zero),
                "reals": lambda f=f, real=real: f(real),
            }
            times = race(calls, 2, 0.01, pause=0)
            others = "  ".join(f"{k} {times[k] / times['value']:.2f}" for k in list(calls)[1:])
            each = times["value"] / len(parts) * 1e9
            note(f"every activation, {dtype}", f"{algebra:11}{name:15}{each:6.2f} ns  {others}")
