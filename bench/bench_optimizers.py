"""From the same weights, the time until the loss is within 5% of the noise in the targets."""

import contextlib

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import scipy.optimize
import torch
import torch_levenberg_marquardt as tlm
from jax.flatten_util import ravel_pytree

import hyperkernels as hk

jax.config.update("jax_enable_x64", True)
SAMPLES, NOISE, MOST_STEPS = 20_000, 0.03, 200
SIZES = {"complex": [10, 20, 1], "real": [10, 42, 1]}  # 482 and 505 real parameters


class Reached(Exception):
    pass


def outputs(xp, weights, x):
    """Split tanh on real arrays: the first axis of a weight holds its components."""
    for k in (0, 2):
        w, b = weights[k : k + 2]
        if len(w) == 2:
            w = [
                xp.concatenate([xp.concatenate([w[0], -w[1]], 1), xp.concatenate([w[1], w[0]], 1)])
            ]
        x = (xp.tanh(x) if k else x) @ w[0].T + b.reshape(-1)
    return x


def by_scipy(weights, x, y, goal):
    """Its default method. MINPACK's, method="lm", takes about five times as long."""
    start, unravel = ravel_pytree(weights)
    residuals = jax.jit(lambda p: (outputs(jnp, unravel(p), x) - y).ravel())
    one = jax.jacrev(lambda p, sample: outputs(jnp, unravel(p), sample))
    jacobian = jax.jit(lambda p: jax.vmap(one, (None, 0))(p, x).reshape(-1, len(p)))

    def checked(p):
        found = np.asarray(residuals(p))
        if found @ found / SAMPLES < goal:
            raise Reached
        return found

    def run():
        with contextlib.suppress(Reached):
            scipy.optimize.least_squares(checked, start, jacobian)
            raise AssertionError("it stopped short")

    return run


class Module(torch.nn.Module):
    def __init__(self, weights):
        super().__init__()
        self.weights = torch.nn.ParameterList(map(torch.tensor, weights))

    def forward(self, x):
        return outputs(torch, list(self.weights), x)


def by_torch(weights, x, y, goal, slice_size):
    x, y = torch.from_numpy(x), torch.from_numpy(y)

    def run():
        module = Module(weights)
        trainer = tlm.training.LevenbergMarquardtModule(
            module, solve_method="cholesky", max_batch_size=slice_size
        )
        for _ in range(MOST_STEPS):
            trainer.training_step(x, y)
            if (module(x) - y).square().sum() / SAMPLES < goal:
                return
        raise AssertionError("it stopped short")

    return run


@pytest.mark.parametrize("dtype, seed", [("float32", 10), ("float32", 11), ("float64", 12)])
@pytest.mark.parametrize("algebra", SIZES)
def test_levenberg_marquardt(compare, note, algebra, dtype, seed):
    rng, dim, sizes = np.random.default_rng(seed), hk.algebra(algebra).dim, SIZES[algebra]
    teacher, start = (
        hk.Network.mlp(algebra, s, "split_tanh", normalize=False, dtype=dtype, seed=rng)
        for s in ([10, 8, 1], sizes)
    )
    x = hk.array(rng.standard_normal((SAMPLES, 10, dim), dtype) / dim**0.5, algebra)
    y = teacher(x) + NOISE * hk.array(rng.standard_normal((SAMPLES, 1, dim), dtype), algebra)
    goal = 1.05 * dim * NOISE**2

    def ours():
        options = {"epochs": MOST_STEPS, "callback": lambda _, history: history.loss[-1] < goal}
        assert start.copy().fit(x, y, optimizer="lm", **options).loss[-1] < goal

    def planes(z, axis):
        return np.moveaxis(hk.parts(z), -1, axis).copy()

    weights = [planes(a, 0) for layer in start.layers for a in (layer.weight, layer.bias)]
    problem = weights, *(planes(z, 1).reshape(SAMPLES, -1) for z in (x, y)), goal
    np.testing.assert_allclose(outputs(np, *problem[:2]), hk.parts(start(x))[:, 0], atol=1e-5)
    theirs = {f"torch-lm, {size}": by_torch(*problem, size) for size in (1000, SAMPLES)}
    if dtype == "float64":
        theirs["scipy"] = by_scipy(*problem)
    case = f"{algebra}, {dtype}, seed {seed}"
    times = compare("Levenberg–Marquardt", case, ours, theirs, rounds=1)
    ratios = ", ".join(f"{name}: {times[name] / times['ours']:.1f}" for name in theirs)
    note("Levenberg–Marquardt, each peer", f"{case}: {ratios}")
