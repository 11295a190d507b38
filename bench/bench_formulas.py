import jax
import jax.numpy as jnp
import numpy as np
import peers
import pytest
import torch
from models import normal
from timing import race

import hyperkernels as hk

sigmoid = hk.activation("sigmoid")
# Ours, and the real factor of z as an expert writes it on components.
FORMULAS = {
    "z sigmoid|z|": (
        lambda z: z * sigmoid(abs(z)),
        lambda xp, x, y: 1 / (1 + xp.exp(-xp.sqrt(x * x + y * y))),
    ),
    "z / (1 + |z|²)": (lambda z: z / (1 + abs(z) ** 2), lambda xp, x, y: 1 / (1 + x * x + y * y)),
    "z |z|²": (lambda z: z * abs(z) ** 2, lambda xp, x, y: x * x + y * y),
    "cardioid": (
        lambda z: 0.5 * (1 + z.real / abs(z)) * z,
        lambda xp, x, y: 0.5 * (1 + x / xp.sqrt(x * x + y * y + 1e-30)),
    ),
}


def contenders(factor, parts, gradient=None):
    """Compiled, on the same array of parts as ours and on an array for each component."""

    def on_planes(xp, x, y):
        k = factor(xp, x, y)
        return k * x, k * y

    def work(xp, vjp, x, y, *given):
        if not given:
            return on_planes(xp, x, y)
        return vjp(lambda x, y: on_planes(xp, x, y), x, y)[1](given)

    def on_parts(xp, vjp, *arrays):
        return xp.stack(work(xp, vjp, *(a[:, c] for a in arrays for c in range(2))), -1)

    torch.compiler.reset()
    arrays, found = [parts] if gradient is None else [parts, gradient], {}
    planes = [a[:, c].copy() for a in arrays for c in range(2)]
    for layout, f, given in (("parts", on_parts, arrays), ("planes", work, planes)):
        compiled = torch.compile(lambda *a, f=f: f(torch, torch.func.vjp, *a), dynamic=False)
        tensors = [*map(torch.from_numpy, given)]
        found[f"torch.compile, {layout}"] = lambda f=compiled, t=tensors: f(*t)
        found[f"jax, {layout}"] = peers.jitted(lambda *a, f=f: f(jnp, jax.vjp, *a), *given)
    return found


@pytest.mark.parametrize("power", [14, 18, 22])
@pytest.mark.parametrize("title", FORMULAS)
@pytest.mark.parametrize("call", ["value", "backward"])
def test_arrays(compare, note, call, title, power):
    formula, factor = FORMULAS[title]
    f, parts = hk.activation(formula), normal(2**power, 2)
    arrays = [parts] if call == "value" else [parts, parts[::-1].copy()]
    method, numbers = f if call == "value" else f.backward, [*map(peers.as_complex, arrays)]
    theirs = contenders(factor, *arrays)
    np.testing.assert_allclose(hk.parts(method(*numbers)), theirs["jax, parts"](), 1e-4, 1e-4)
    case = f"{title}, 2^{power}"
    times = compare(f"formulas, {call}", case, lambda: method(*numbers), theirs)
    same = min(time for name, time in times.items() if name.endswith("parts"))
    note(f"formulas, {call}, beside peers on our array", f"{case}: {same / times['ours']:.2f}")


@pytest.mark.parametrize("sizes", [[5, 32, 32, 16], [64, 128, 128, 10]], ids=str)
def test_training(note, sizes):
    x, y = peers.as_complex(normal(4096, sizes[0], 2)), np.arange(4096) % sizes[-1]

    def epochs(f):
        return lambda: hk.Network.mlp("complex", sizes, f, seed=0).fit(x, y, epochs=5, seed=0)

    formulas = {title: epochs(formula) for title, (formula, _) in FORMULAS.items()}
    times = race({"named": epochs("cardioid"), **formulas})
    ratios = ", ".join(f"{title} {times[title] / times['named']:.2f}" for title in formulas)
    note("a fit's time over that with cardioid", f"{sizes}: {ratios}")
