import compileall
import subprocess
import sys
import time

import numpy as np
import peers
import pytest
from models import SQUARE, name, network, normal
from threadpoolctl import threadpool_limits

import hyperkernels as hk

SIZES = [
    (1, 16, 4),
    (1, 32, 32, 4),
    (1, 128, 128, 10),
    (1, 23, 7),
    (1, 45, 51, 3),
    (1, 96, 96, 50, 12),
]


def random_network(algebra, sizes):
    layers = peers.random_layers(sizes, np.random.default_rng(0))
    return network(algebra, layers), layers


@pytest.mark.parametrize("sizes", SIZES, ids=name)
@pytest.mark.parametrize("algebra", ["complex", "hyperbolic"])
def test_dense(compare, algebra, sizes):
    net, layers = random_network(algebra, sizes)
    n = 512 if max(sizes) > 90 else 1024
    theirs = peers.sweep(algebra, layers, n)

    def ours():
        return hk.sweep(net, SQUARE, n, method="dense")

    assert np.mean(ours().labels.ravel() == np.ravel(theirs["tuned jax"]())) > 0.999
    compare("dense sweep", f"{algebra} {name(sizes)}, {n}²", ours, theirs)


def test_threads(compare):
    net = random_network("complex", (1, 32, 32, 4))[0]

    def on(threads):
        with threadpool_limits(threads, "openmp"):
            hk.sweep(net, SQUARE, 2048, method="dense")

    compare(
        "two threads", "complex 1-32-32-4, 2048²", lambda: on(2), {"one thread": lambda: on(1)}, 5
    )


def test_many_inputs(compare):
    def sweeping(inputs):
        net = random_network("complex", (inputs, 32, 32, 4))[0]
        plane = hk.Plane(*hk.array(normal(3, inputs, 2), "complex"), SQUARE)
        return lambda: hk.sweep(net, plane, 1024, method="dense")

    compare("784 inputs", "complex 784-32-32-4, 1024²", sweeping(784), {"2 inputs": sweeping(2)})


@pytest.mark.parametrize("method", ["dense", "auto"])
def test_memory(note, method):
    code = f"""
import hyperkernels as hk
def peak(): return int(open("/proc/self/status").read().split("VmHWM:")[1].split()[0]) * 1024
net = hk.Network.mlp("complex", [1, 16, 4], "exp_lrelu", seed=0)
before = peak()
labels = hk.sweep(net, {SQUARE}, 16384, method="{method}").labels
print(peak() - before - labels.nbytes)
"""
    extra = int(subprocess.check_output([sys.executable, "-c", code]))
    note("memory", f"16384² {method} sweep: {extra / 1e6:.1f} MB beyond its labels")


def test_import(note):
    compileall.compile_dir(hk.__path__[0], quiet=1)  # as installing does

    def seconds(module):
        code = (
            f"import time; t = time.perf_counter(); import {module}; print(time.perf_counter() - t)"
        )
        time.sleep(0.1)
        return float(subprocess.check_output([sys.executable, "-c", code]))

    ours, theirs = np.min([[seconds("hyperkernels"), seconds("numpy")] for _ in range(7)], axis=0)
    note("import", f"{ours * 1e3:.0f} ms, {ours / theirs:.2f} times NumPy's {theirs * 1e3:.0f} ms")
