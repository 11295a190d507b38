import jax.numpy as jnp
import numpy as np
import peers
import pytest
import quaternion
import torch
from models import normal
from timing import race

import hyperkernels as hk

SHAPES = [
    (64, 64, 64),
    (128, 128, 128),
    (256, 256, 256),
    (512, 512, 512),
    (1024, 1024, 1024),
    (8192, 64, 64),
    (20000, 16, 16),
    (64, 4096, 64),
    (1024, 1024, 1),
    (1, 1024, 1024),
    (333, 257, 129),
    (20000, 24, 40),
    (333, 401, 277),
    (900, 1100, 700),
]
precisions = pytest.mark.parametrize("dtype", ["float32", "float64"])


@pytest.mark.parametrize("shape", SHAPES, ids=str)
@precisions
@pytest.mark.parametrize("algebra", ["complex", "hyperbolic", "quaternion"])
def test_matmul(compare, algebra, shape, dtype):
    (m, k, n), dim = shape, hk.algebra(algebra).dim
    a, b = normal(m, k, dim, dtype=dtype), normal(k, n, dim, dtype=dtype)
    x, y, theirs = hk.array(a, algebra), hk.array(b, algebra), peers.matmul(algebra, a, b)
    compare(f"matmul, {algebra} {dtype}", f"{m} × {k} × {n}", lambda: hk.matmul(x, y), theirs, 2)


@precisions
def test_share_of_blas(note, dtype):
    a = normal(1024, 1024, dtype=dtype)
    t = torch.from_numpy(a)
    calls = {"numpy": lambda: a @ a, "torch": lambda: t @ t, "jax": peers.jitted(jnp.matmul, a, a)}
    for name in hk.algebras.tables.NAMED:
        z = hk.array(normal(1024, 1024, hk.algebra(name).dim, dtype=dtype), name)
        calls[name] = lambda z=z: hk.matmul(z, z)
    times = race(calls)
    blas, group = min(map(times.pop, ("numpy", "torch", "jax"))), f"share of BLAS at 1024³, {dtype}"
    note(group, f"BLAS: {2 * 1024**3 / blas / 1e9:.0f} GFLOP/s")
    for name, seconds in times.items():
        products = hk.algebra(name).scheme.products
        note(group, f"{name:17}{products:3} products {products * blas / seconds:5.0%}")


@pytest.mark.parametrize("shape", [(16, 16), (24, 24), (10000, 4, 4)], ids=str)
@precisions
def test_small(compare, shape, dtype):
    z = peers.as_complex(normal(*shape, 2, dtype=dtype))
    compare(
        "small complex products",
        f"{shape}, {dtype}",
        lambda: hk.matmul(z, z),
        {"numpy": lambda: z @ z},
    )


@pytest.mark.parametrize("count", [2**12, 2**14, 2**16])
def test_elementwise(compare, count):
    a, b = normal(2, count, 4, dtype=np.float64)
    p, q, x, y = (
        *map(quaternion.as_quat_array, (a, b)),
        *(hk.array(c, "quaternion") for c in (a, b)),
    )
    compare(
        "quaternion a * b", f"{count} numbers", lambda: x * y, {"numpy-quaternion": lambda: p * q}
    )
