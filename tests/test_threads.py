"""The kernels' own threads: how many, equal results, fork, exit and Ctrl-C."""

import ast
import re
import sys
from pathlib import Path

import joblib
import pytest
from support import run_python
from threadpoolctl import threadpool_limits

import hyperkernels as hk
from hyperkernels._kernels import runtime

linux = pytest.mark.skipif(sys.platform != "linux", reason="needs affinity and ELF files")
HAS_GOMP = b"libgomp" in Path(runtime.__file__).read_bytes()
gomp = pytest.mark.skipif(not HAS_GOMP, reason="built with another OpenMP")


def test_the_thread_count_changes_no_bit(simd):
    code = """
        import numpy as np, hyperkernels as hk
        from threadpoolctl import threadpool_limits

        rng = np.random.default_rng(0)
        x = hk.array(rng.standard_normal((2500, 20, 2), np.float32), "hyperbolic")
        y, f = rng.integers(5, size=2500), hk.activation("split_gelu")
        square = hk.array(rng.standard_normal((400, 400, 2), np.float32), "hyperbolic")
        net = hk.Network.mlp("hyperbolic", [20, 130, 70, 5], "split_gelu", seed=0)
        planar = hk.Network.mlp("complex", [1, 32, 32, 4], seed=0)

        def wide():
            return [hk.Dense(301, activation="modrelu"), hk.Dropout(0.1)]

        joins = [hk.Sum([], wide()), hk.Product([], wide()), hk.Concat(wide(), [], ["sigmoid"])]
        branched = hk.Network([*wide(), *joins, hk.Dense(5)], algebra="hyperbolic", inputs=20)

        def fit(batch_size, net=net, count=2500):
            own = net.copy()
            loss = own.fit(x[:count], y[:count], epochs=1, batch_size=batch_size, seed=0).loss
            return np.concatenate([loss, own(x[:9]).parts], axis=None)

        calls = {
            "fit, one tile in bands": lambda: fit(61, branched, 200),
            "fit, small batches": lambda: fit(32),
            "fit": lambda: fit(200),
            "fit, one batch": lambda: fit(5000),
            "net(x)": lambda: net(x).parts,
            "matmul": lambda: (square @ square).parts,
            "deep matmul": lambda: (x.reshape(100, 500) @ x.reshape(500, 100)).parts,
            "thin matmul": lambda: (x @ x[:3].T).parts,
            "activation": lambda: f(square).parts,
            "backward": lambda: f.backward(square, square).parts,
            "sweep": lambda: hk.sweep(planar, (-2, 2, -2, 2), 200).labels,
            "dense sweep": lambda: hk.sweep(planar, (-2, 2, -2, 2), 200, method="dense").labels,
        }
        kernels = hk._kernels.modules[np.dtype("float32")]
        kernels.ignore_crowding(True)

        def run(call):
            before = kernels.helped_tasks()
            return call().tobytes(), kernels.helped_tasks() - before

        for name, call in calls.items():
            with threadpool_limits(1, "openmp"):
                alone, helped = run(call)
            assert not helped, name
            for _ in range(2000):  # on one core, the caller often takes every task first
                together, helped = run(call)
                assert together == alone, name
                if helped:
                    break
            assert helped, name
        print("equal")
    """
    settings = {"OMP_NUM_THREADS": "3", "OMP_WAIT_POLICY": "passive", "HYPERKERNELS_SIMD": simd}
    assert run_python(code, **settings) == "equal"


def threads_after(change="pass", **environment):
    """In an interpreter that makes `change` after the import. Its affinity must be kept."""
    code = f"""
        import os, threadpoolctl, hyperkernels as hk
        {change}
        threadpoolctl.threadpool_info()  # LLVM's OpenMP starts, and binds, only at its first call
        affinity = os.sched_getaffinity(0)
        print(hk.build_info()["threads"])
        assert os.sched_getaffinity(0) == affinity
    """
    return int(run_python(code, **{"OMP_NUM_THREADS": None} | environment))


def test_threadpoolctl_limits_the_threads():
    with threadpool_limits(1, "openmp"):
        assert hk.build_info()["threads"] == 1


@linux
@pytest.mark.parametrize("binding", [{}, {"OMP_PROC_BIND": "true"}, {"OMP_PLACES": "threads"}])
def test_bound_or_not_threads_take_every_core_within_the_quota(binding):
    assert threads_after(**binding) == joblib.cpu_count()
    assert threads_after(**binding, LOKY_MAX_CPU_COUNT="1") == 1


@linux
@pytest.mark.parametrize(
    ("before", "change", "wanted"),
    [
        ("5", "pass", 5),
        ("5,2", "threadpoolctl.threadpool_info(); del os.environ['OMP_NUM_THREADS']", 5),
        pytest.param("many", "pass", 1, marks=gomp),  # LLVM 14's may abort on it
        (None, "os.environ['OMP_NUM_THREADS'] = '5'", 1),
    ],
)
def test_omp_num_threads_overrules_the_quota_only_if_openmp_read_it(before, change, wanted):
    assert threads_after(change, OMP_NUM_THREADS=before, LOKY_MAX_CPU_COUNT="1") == wanted


@linux
def test_an_affinity_set_after_the_import_is_obeyed():
    assert threads_after("os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])") == 1


FORK = """
    import os, signal, numpy as np, hyperkernels as hk
    a = np.ones((300, 300), complex)
    hk.matmul(a, a)
    if os.fork() == 0:
        signal.alarm(60)
        os._exit(hk.build_info()["threads"] if hk.matmul(a, a)[0, 0] == 300 else 99)
    print(os.waitstatus_to_exitcode(os.wait()[1]), hk.build_info()["threads"])
    assert hk.matmul(a, a)[0, 0] == 300
"""


def test_a_forked_child_has_threads_of_its_own():
    assert run_python(FORK, OMP_NUM_THREADS="3", KMP_INIT_AT_FORK=None) == "3 3"


def test_a_forked_child_answers_where_scikit_learn_has_turned_off_llvms_restart():
    threads = 3 if HAS_GOMP else 1
    assert run_python(FORK, OMP_NUM_THREADS="3", KMP_INIT_AT_FORK="FALSE") == f"{threads} 3"


@linux
def test_no_module_needs_more_than_openmp_4():
    """PyTorch 2.6 brings an old libgomp, which then serves the whole process."""
    for module in Path(runtime.__file__).parent.glob("*.so"):
        versions = re.findall(rb"\0G?OMP_(\d)\.(\d)", module.read_bytes())
        assert all(version <= (b"4", b"0") for version in versions), module.name


@linux
@gomp
def test_under_an_openmp_that_cannot_end_its_threads_a_forked_child_runs_alone(tmp_path):
    libraries = re.findall(r"/\S*/libgomp\.so\S*", Path("/proc/self/maps").read_text())
    old = Path(libraries[0]).read_bytes().replace(b"omp_pause_resource", b"omp_never_heard_of")
    (tmp_path / "libgomp.so.1").write_bytes(old)
    assert run_python(FORK, OMP_NUM_THREADS="3", LD_PRELOAD=str(tmp_path / "libgomp.so.1")) == "1 3"


@pytest.mark.parametrize(
    "call",
    [
        "hk.matmul(ones(500, 10**8), ones(10**8, 500))",
        "net.fit(ones(2048, 1), np.arange(2048) % 4, epochs=10**6, batch_size=2048)",
        "hk.sweep(net, (0, 1, 0, 1), 20000, method='dense')",
        "hk.sweep(net, (0, 1, 0, 1), 2000, method='dense', progress=True)",
    ],
)
def test_python_exits_cleanly_while_a_daemon_thread_is_in_a_kernel(call):
    code = f"""
        import io, sys, threading, time, numpy as np, hyperkernels as hk

        class SlowToGo:
            def __del__(self, sleep=time.sleep):
                sleep(0.2)  # the kernel looks for signals several times while Python exits

        class StuckStream(io.StringIO):
            def write(self, text):
                while "%" in text and " 0%" not in text:  # a bar that the kernel is moving
                    stuck.set()
                    time.sleep(0.01)

        def ones(*shape):
            return np.broadcast_to(np.complex64(1j), shape)

        net = hk.Network.mlp("complex", [1, 400, 400, 4], seed=0)
        sys.modules["slow_to_go"], sys.stderr = SlowToGo(), StuckStream()
        stuck = threading.Event()
        thread = threading.Thread(target=lambda: {call}, daemon=True)
        busy = time.process_time() + 0.6
        thread.start()
        while thread.is_alive() and not stuck.wait(0.01):
            if time.process_time() > busy and {"progress" not in call}:
                break
        print(thread.is_alive())
    """
    assert run_python(code, OMP_NUM_THREADS="2") == "True"


@pytest.mark.parametrize("loss", ["None", "lambda a, b: (0, a)"])
def test_a_daemon_threads_fit_may_outlast_python(loss):
    """A C library that is slow to exit leaves the thread time for many more batches."""
    code = f"""
        import ctypes, threading, numpy as np, hyperkernels as hk
        libc, started = ctypes.CDLL(None), threading.Event()
        libc.__cxa_atexit(libc.usleep, ctypes.c_void_p(300_000), None)
        net = hk.Network.mlp("complex", [1, 400, 400, 4], seed=0)
        x, y = np.ones((2048, 1)), np.arange(2048) % 4
        options = dict(loss={loss}, epochs=10**6, batch_size=2048, learning_rate=0)
        threading.Thread(target=lambda: net.fit(x, y, **options), daemon=True).start()
        print(started.wait(0.3))
    """
    assert run_python(code, OMP_NUM_THREADS="2") == "False"


@pytest.mark.parametrize("threads", [1, 2])
def test_ctrl_c_is_answered_within_half_a_second(threads):
    """In CPU time, which other work on the machine does not stretch.

    A signal is always pending, so the longest wait for its handler is that of the worst moment.
    """
    code = f"""
        import signal, time, numpy as np, hyperkernels as hk

        def ones(*shape):
            return np.broadcast_to(np.complex64(1 + 1j), shape)

        wide = hk.Network.mlp("complex", [1, 2048, 2048, 5], seed=0)
        costly = hk.partitioned([hk.Piece.exponential()] * 16, np.arange(15.0), "erf")
        y = np.arange(10**5) % 5
        calls = {{
            "matmul": lambda: hk.matmul(ones(500, 10**8), ones(10**8, 500)),
            "narrow matmul": lambda: hk.matmul(ones(2, 10**11), ones(10**11, 1)),
            "activation": lambda: costly(ones(10**8)),
            "net(x)": lambda: wide(ones(10**6, 1)),
            "fit": lambda: wide.fit(ones(len(y), 1), y, epochs=999),
            "large batch": lambda: wide.fit(ones(len(y), 1), y, epochs=999, batch_size=2048),
            "sweep": lambda: hk.sweep(wide, (0, 1, 0, 1), 20000, method="dense"),
        }}

        def on_tick(*_):
            global armed
            if armed and time.process_time() > ticks[0] + 0.6 * {threads}:
                armed = False
                raise KeyboardInterrupt
            ticks.append(time.process_time())

        armed, ticks, waits = False, [], {{}}
        signal.signal(signal.SIGPROF, on_tick)
        signal.setitimer(signal.ITIMER_PROF, 0.01, 0.01)
        for name, call in calls.items():
            ticks = [time.process_time()]
            try:
                armed = True
                call()
            except KeyboardInterrupt:
                waits[name] = float(np.diff([*ticks, time.process_time()]).max()) / {threads}
        signal.setitimer(signal.ITIMER_PROF, 0)
        assert list(waits) == list(calls) and np.isfinite(wide([[1]])).all()
        print(waits)
    """
    settings = {"OMP_WAIT_POLICY": "passive", "OPENBLAS_NUM_THREADS": "1"}
    waits = ast.literal_eval(run_python(code, OMP_NUM_THREADS=str(threads), **settings))
    assert max(waits.values()) < 0.5, waits
