"""Memory: limits are known, large requests are refused at once, and nothing leaks."""

import os
import sys
import tracemalloc

import numpy as np
import pytest
from support import run_python

import hyperkernels as hk
from hyperkernels import _checks
from hyperkernels._limits import memory_limit

MACHINE = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
native = pytest.mark.skipif("ASAN_OPTIONS" in os.environ, reason="the sanitizer owns the memory")


@pytest.mark.parametrize(
    ("groups", "files", "wanted"),
    [
        (None, {}, MACHINE),
        ("0::/", {"memory.max": "max"}, MACHINE),
        ("0::/", {"memory.max": 5000}, 5000),
        ("0::/a/b:c", {"a/b:c/memory.max": 4000, "a/memory.max": "max"}, 4000),
        ("0::/a/b", {"a/b/memory.max": 9000, "a/memory.max": 3000, "z/memory.max": 1}, 3000),
        ("4:memory:/docker/f00\n0::/", {"memory/memory.limit_in_bytes": 6000}, 6000),
        ("4:cpu,memory:/job", {"memory/job/memory.limit_in_bytes": 7000}, 7000),
        ("4:memory:/\n1:cpu:/job", {"memory/job/memory.limit_in_bytes": 7000}, MACHINE),
        ("4:memory:/", {"memory/memory.limit_in_bytes": 2**63 - 4096}, MACHINE),
    ],
)
def test_the_limit_is_the_tightest_around_the_process(tmp_path, groups, files, wanted):
    tree = {f"sys/fs/cgroup/{name}": limit for name, limit in files.items()}
    if groups:
        tree["proc/self/cgroup"] = groups
    for name, content in tree.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(f"{content}\n")
    assert memory_limit(tmp_path) == wanted


def ones(*shape):
    return np.broadcast_to(np.float32(1), shape)


@pytest.mark.parametrize(
    "call",
    [
        lambda: hk.matmul(ones(5000, 1), ones(1, 5000)),
        lambda: hk.multiply(ones(5000, 1), ones(1, 5000)),
        lambda: hk.activation("tanh")(ones(5000, 5000)),
        lambda: hk.Network.mlp("real", [1, 5000])(ones(5000, 1)),
        lambda: hk.sweep(hk.Neuron([1j]), (0, 1, 0, 1), 5000),
    ],
)
def test_a_result_beyond_the_limit_is_refused(monkeypatch, call):
    monkeypatch.setattr(_checks, "MEMORY", 20_000_000)
    with pytest.raises(MemoryError, match="container has 0.02 GB"):
        call()


def test_scratch_beyond_the_limit_is_refused_and_the_network_is_kept(monkeypatch):
    net, x = hk.Network.mlp("real", [1, 5000, 1], "tanh", seed=0), ones(2048, 1)
    net.fit(x, 0.5 * x, epochs=1, batch_size=16)
    before = net(x)
    monkeypatch.setattr(_checks, "MEMORY", 20_000_000)
    with pytest.raises(MemoryError, match="scratch needs"):
        net.fit(x, 0.5 * x, epochs=1, batch_size=2048)
    assert np.array_equal(net(x), before)


def traced(call):
    """The bytes that a call leaves behind, and the most that it holds."""
    call()
    tracemalloc.start()
    try:
        call()
        return tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()


def test_tracemalloc_sees_scratch_come_and_go(simd):
    a, out = ones(256, 256), np.empty((256, 256), np.float32)
    left, peak = traced(lambda: hk.matmul(a, a, out=out))
    assert peak > out.nbytes / 2  # a block of sums, and NumPy allocates nothing here
    assert left < out.nbytes / 20


@native
def test_a_hundred_thousand_calls_leak_nothing():
    code = """
        import resource, numpy as np, hyperkernels as hk
        z, f = np.ones((9, 1), complex), hk.activation("tanh")
        net = hk.Network.mlp("complex", [1, 3, 2])
        def peak_after(rounds):
            for k in range(rounds):
                f(z), f.backward(z, z), hk.matmul(z, z.T), hk.multiply(z, z), net(z)
                if k % 20 == 0:
                    hk.sweep(net, (0, 1, 0, 1), 9), net.fit(z, z * [1, 1], epochs=1)
            return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
        before = peak_after(2000)
        print(peak_after(20000) / before)
    """
    assert float(run_python(code)) < 1.01


@native
@pytest.mark.skipif(sys.platform != "linux", reason="needs RLIMIT_AS")
def test_under_a_cap_on_memory_large_requests_are_memory_errors():
    code = """
        import resource, numpy as np, hyperkernels as hk
        net = hk.Network.mlp("octonion", [1, 50000, 1], "tanh")
        tall = np.broadcast_to(1.0, (10**6, 1))
        resource.setrlimit(resource.RLIMIT_AS, (2**31, 2**31))
        for call in (
            lambda: hk.sweep(hk.Neuron([1j]), (0, 1, 0, 1), 60000),
            lambda: hk.matmul(tall, tall.T),
            lambda: hk.Network.mlp("real", [10**6, 10**6]),
            lambda: net.fit(tall, tall + 0.5, batch_size=10**6),
        ):
            try:
                call()
            except MemoryError:
                print("refused")
    """
    assert run_python(code).split() == ["refused"] * 4
