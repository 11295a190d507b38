"""Inputs and conditions that nothing was tuned to."""

import multiprocessing
import tracemalloc

import numpy as np
import peers
import pytest
import quaternion
from models import SQUARE, layers_of, network, normal
from timing import race

import hyperkernels as hk

LAYOUTS = {
    "Fortran order": np.asfortranarray,
    "every other column": lambda a: a.repeat(2, axis=1)[:, ::2],
    "reversed": lambda a: a[::-1, ::-1],
}


def complex_numbers(*shape, dtype=np.float32):
    return peers.as_complex(normal(*shape, 2, dtype=dtype))


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_layouts(compare, layout, dtype):
    a, b = (LAYOUTS[layout](complex_numbers(*s, dtype=dtype)) for s in ((301, 211), (211, 173)))
    f, group = hk.activation("exp_lrelu"), f"{layout}, {dtype}"
    compare(group, "matmul", lambda: hk.matmul(a, b), {"numpy": lambda: a @ b}, 2)
    compare(group, "exp_lrelu", lambda: f(a), {"numpy": lambda: peers.COMPLEX[f.name](np, a)}, 2)


@pytest.mark.parametrize(
    "left, right",
    [
        ((7, 9), (9, 5)),
        ((33, 47), (47, 29)),
        ((100_003,), (100_003,)),
        ((700, 1), (1, 900)),
        ((3, 50_001), (50_001, 3)),
        ((9, 700), (700, 900)),
        ((900, 700), (700, 9)),
        ((900, 7), (7, 700)),
        ((500, 11, 13), (500, 13, 9)),
        ((60, 50, 70), (70, 30)),
        ((2000, 20, 20), (2000, 20, 1)),
    ],
    ids=str,
)
def test_odd_products(compare, left, right):
    a, b = complex_numbers(*left), complex_numbers(*right)
    peer = {"numpy": lambda: a @ b}
    compare("odd complex products", f"{left} @ {right}", lambda: hk.matmul(a, b), peer, 2)


@pytest.mark.parametrize("shape", [(99,), (1001, 99), (300_001, 3)], ids=str)
def test_multiply_add(compare, shape):
    a, b = complex_numbers(*shape), complex_numbers(shape[-1])
    peer = {"numpy": lambda: a * b + a}
    compare("complex multiply_add", f"{shape} by a row", lambda: hk.multiply_add(a, b, a), peer, 2)


@pytest.mark.parametrize("count", [100, 100_003])
@pytest.mark.parametrize(
    "operation",
    ["a + b", "a * b", "a * 2.5", "a / b", "a ** 3", "a.conj()", "abs(a)", "np.exp(a)", "a.sum()"],
)
def test_hyperarray(compare, operation, count):
    a, b = normal(2, count, 4, dtype=np.float64)
    call = eval(f"lambda a, b: {operation}")
    ours, theirs = hk.array([a, b], "quaternion"), quaternion.as_quat_array([a, b])
    (x, y), (p, q) = ours, theirs
    peer = {"numpy-quaternion": lambda: call(p, q)}
    compare(f"HyperArray, {count} quaternions", operation, lambda: call(x, y), peer, 2)


def everyday_jobs():
    """{name: (ours, peers)}"""
    a, parts, f = normal(203, 203, 2), normal(50_021, 2), hk.activation("cos_selu")
    z, w = peers.as_complex(a), peers.as_complex(parts)
    layers = peers.random_layers((1, 29, 37, 5), np.random.default_rng(0))
    net, big = (
        network("complex", layers),
        peers.random_layers((40, 90, 7), np.random.default_rng(0)),
    )
    x, y = normal(4000, 40, 2), np.arange(4000) % 7

    def fit():
        network("complex", big).fit(peers.as_complex(x), y, epochs=1, batch_size=100)

    return {
        "matmul": (lambda: hk.matmul(z, z), peers.matmul("complex", a, a)),
        "cos_selu": (lambda: f(w), peers.activation("cos_selu", parts)),
        "dense sweep": (
            lambda: hk.sweep(net, SQUARE, 448, method="dense"),
            peers.sweep("complex", layers_of(net), 448),
        ),
        "epoch": (fit, peers.epoch("complex", big, x, y, 100)),
    }


def spin():
    while True:
        pass


def test_conditions(compare):
    jobs, a = everyday_jobs(), normal(200, 200)
    for case, (ours, theirs) in jobs.items():
        compare("everyday jobs", case, ours, theirs, 2)
    for case, (ours, theirs) in jobs.items():
        after_blas = {name: lambda call=call: (a @ a, call()) for name, call in theirs.items()}
        compare("alternating with BLAS", case, lambda ours=ours: (a @ a, ours()), after_blas, 2)
    busy = multiprocessing.get_context("spawn").Process(target=spin, daemon=True)
    busy.start()
    try:
        for case, (ours, theirs) in jobs.items():
            compare("one core kept busy", case, ours, theirs, 2)
    finally:
        busy.kill()


@pytest.mark.parametrize("job", ["activation", "matmul", "fit", "dense sweep"])
def test_ten_times_the_size(note, job):
    net, f = hk.Network.mlp("complex", [1, 32, 32, 4], seed=0), hk.activation("cos_selu")

    def sized(n):
        z, a, y = (
            complex_numbers(n * 2**22),
            complex_numbers(n * 4096, 512),
            np.arange(n * 10**5) % 4,
        )
        return {
            "activation": lambda: f(z),
            "matmul": lambda: hk.matmul(a, a[:512]),
            "fit": lambda: net.fit(z[: len(y)], y, epochs=1),
            "dense sweep": lambda: hk.sweep(net, SQUARE, (n * 1024, 2048), method="dense"),
        }[job]

    calls, peaks = {n: sized(n) for n in (1, 10)}, {}
    times = race(calls, 2)
    for n, call in calls.items():
        tracemalloc.start()
        call()
        peaks[n] = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
    growth = f"time × {times[10] / times[1]:.1f}, arrays' memory × {peaks[10] / peaks[1]:.1f}"
    note("ten times the size", f"{job}: {growth}")
