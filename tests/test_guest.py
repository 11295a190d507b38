"""Promise 6: threads, forks, signals, limits and the floating-point mode."""

import ast
import os
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import joblib
import numpy as np
import pytest
from support import numbers, run_python
from threadpoolctl import threadpool_limits

import hyperkernels as hk

NET = hk.Network.mlp("complex", [1, 32, 32, 4], "cos_selu", seed=0)
native = pytest.mark.skipif("ASAN_OPTIONS" in os.environ, reason="the sanitizer owns the memory")


def work(net):
    x = numbers(np.random.default_rng(0), "complex", (5000, 1))
    return net(x).tobytes() + hk.sweep(net, (-2, 2, -2, 2), 300).labels.tobytes()


def test_eight_threads_and_joblib_workers_share_one_network():
    with ThreadPoolExecutor(8) as pool:
        assert set(pool.map(work, [NET] * 32)) == {work(NET)}
    labels = joblib.Parallel(2)(joblib.delayed(hk.sweep)(NET, (-2, 2, -2, 2), 300) for _ in "ab")
    assert all(work(NET).endswith(r.labels.tobytes()) for r in labels)


def test_kernels_release_the_gil():
    thread = threading.Thread(
        target=hk.sweep, args=(NET, (0, 1, 0, 1), 1500), kwargs={"method": "dense"}
    )
    thread.start()
    turns = 0
    while thread.is_alive():
        turns += 1
        time.sleep(0.0002)
    assert turns > 20


def test_a_kernel_runs_after_fork():
    code = """
        import os, numpy as np, hyperkernels as hk
        a = np.ones((300, 300), complex)
        hk.matmul(a, a)
        if os.fork() == 0:
            os._exit(int(hk.matmul(a, a)[0, 0] != 300))
        print(os.wait()[1], hk.matmul(a, a)[0, 0].real)
    """
    assert run_python(code, OMP_NUM_THREADS="3") == "0 300.0"


@pytest.mark.parametrize(
    "call",
    [
        "hk.sweep(net, (0, 1, 0, 1), 20000, method='dense')",
        "hk.matmul(*[np.broadcast_to(1j, s) for s in ((500, 10**8), (10**8, 500))])",
        "net.fit(np.ones((999, 1)), np.arange(999) % 4, epochs=10**6)",
    ],
)
def test_ctrl_c_stops_a_kernel_that_would_run_for_minutes(call):
    code = f"""
        import signal, numpy as np, hyperkernels as hk
        net = hk.Network.mlp("complex", [1, 400, 400, 4], seed=0)
        signal.signal(signal.SIGALRM, signal.default_int_handler)
        signal.setitimer(signal.ITIMER_REAL, 0.7)
        try:
            {call}
        except KeyboardInterrupt:
            print(np.isfinite(net([[1]])).all())
    """
    assert run_python(code) == "True"


@pytest.mark.parametrize("order", ["torch, hyperkernels as hk", "hyperkernels as hk, torch"])
def test_pytorch_may_be_imported_before_or_after(order):
    code = f"""
        import {order}
        a = torch.ones(300, 300)
        print((a @ a)[0, 0].item(), hk.matmul(a, a)[0, 0], (a @ a)[0, 0].item())
    """
    assert run_python(code) == "300.0 300.0 300.0"


def test_the_floating_point_mode_is_left_alone():
    work(NET)
    NET.copy().fit([[1j]], [0], epochs=2)
    assert sys.float_info.min / 2 != 0


def test_thread_limits_and_forced_paths():
    with threadpool_limits(1, "openmp"):
        assert hk.build_info()["threads"] == 1
    code = "import hyperkernels as hk; print('{simd} {threads}'.format(**hk.build_info()))"
    assert run_python(code, HYPERKERNELS_SIMD="baseline", OMP_NUM_THREADS="5") == "baseline 5"
    unset = "import os; os.environ.pop('OMP_NUM_THREADS', None); "
    assert run_python(unset + code, LOKY_MAX_CPU_COUNT="1").endswith(" 1")
    with pytest.raises(AssertionError, match="this CPU runs only: baseline"):
        run_python(code, HYPERKERNELS_SIMD="mmx")


def test_importing_loads_nothing_heavy():
    heavy = {"matplotlib", "scipy", "joblib", "tqdm", "torch"}
    code = f"import sys, hyperkernels; print(*{heavy} & set(sys.modules))"
    assert run_python(code) == ""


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


def test_imports_point_one_way():
    order = [
        "_kernels",
        "algebras",
        "activations",
        "networks",
        "boundaries",
        "sklearn",
        "torch",
        "dask",
    ]
    for rank, package in enumerate(order[:5]):
        for path in (Path(hk.__file__).parent / package).glob("*.py"):
            imports = [
                n.module
                for n in ast.walk(ast.parse(path.read_text()))
                if isinstance(n, ast.ImportFrom)
            ]
            assert not {name.split(".")[1] for name in imports if "." in name} & set(
                order[rank + 1 :]
            )


@pytest.mark.parametrize("host", ["sklearn", "torch", "dask"])
def test_a_missing_host_names_its_extra(host):
    with pytest.raises(AssertionError, match=rf"hyperkernels\[{host}\]"):
        run_python(f"import sys; sys.modules[{host!r}] = None; import hyperkernels.{host}")
