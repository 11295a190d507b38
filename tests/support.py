"""Plain NumPy references, built on the oracle's products alone."""

import os
import subprocess
import sys
import textwrap
from functools import cache

import numpy as np
import oracle

import hyperkernels as hk

ALGEBRAS = list(oracle.ALGEBRAS)


@cache
def table(algebra):
    if not isinstance(algebra, str):
        return algebra.table
    dim, product = oracle.ALGEBRAS[algebra]
    eye = np.eye(dim).tolist()
    return np.array([[product(a, b) for b in eye] for a in eye], float)


def numbers(rng, algebra, shape, dtype=np.float64, scale=1.0):
    parts = scale * rng.standard_normal((*shape, len(table(algebra))))
    return hk.array(parts.astype(dtype), algebra)


def wide(z):
    return hk.parts(z).astype(np.float64)


def multiply(algebra, a, b):
    return np.einsum("...i,...j,ijk->...k", wide(a), wide(b), table(algebra))


def matmul(algebra, a, b):
    a, b, t = wide(a), wide(b), table(algebra)
    pairs = zip(*np.nonzero(t.any(axis=2)), strict=True)
    return sum((a[..., i] @ b[..., j])[..., None] * t[i, j] for i, j in pairs)


def forward(net, x):
    """Layer by layer in float64. Activations are checked against the oracle elsewhere."""
    algebra = net.algebra
    for layer in net.layers:
        z = matmul(algebra, layer.weight, x.T).swapaxes(0, 1) + wide(layer.bias)
        if layer.normalize:
            z /= np.sqrt((z**2).sum(-1).mean(-1) + 1e-6)[:, None, None]
        if layer.activation_bias is None:
            x = layer.activation(hk.array(z, algebra))
        else:
            r = np.linalg.norm(z, axis=-1, keepdims=True)
            x = hk.array(np.maximum(r + layer.activation_bias[:, None], 0) * z / r, algebra)
    return hk.parts(x)


def assert_close(found, wanted, dtype=np.float64, factor=32):
    """In norm, to within `factor` ε."""
    found = found if np.shape(found) == np.shape(wanted) else hk.parts(found)
    assert found.shape == np.shape(wanted)
    error = np.linalg.norm(found - wanted)
    assert error <= factor * np.finfo(dtype).eps * np.linalg.norm(wanted)


def run_python(code, **environment):
    """Its output, from a fresh interpreter. A variable that is None is unset."""
    done = subprocess.run(
        [sys.executable, "-c", textwrap.dedent(code)],
        env={k: v for k, v in (os.environ | environment).items() if v is not None},
        capture_output=True,
        text=True,
        timeout=120,
    )
    assert done.returncode == 0, done.stderr
    return done.stdout.strip()
