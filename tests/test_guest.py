"""Promise 6: callers' threads, other libraries, streams, the CPU and its floating-point mode."""

import io
import os
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import redirect_stderr
from pathlib import Path

import joblib
import numpy as np
import pytest
from support import numbers, run_python

import hyperkernels as hk

NET = hk.Network.mlp("complex", [1, 32, 32, 4], "cos_selu", seed=0)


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


def test_an_instruction_set_can_be_forced():
    code = "import hyperkernels as hk; print(hk.build_info()['simd'])"
    assert run_python(code, HYPERKERNELS_SIMD="baseline") == "baseline"
    with pytest.raises(AssertionError, match="this CPU runs only: baseline"):
        run_python(code, HYPERKERNELS_SIMD="mmx")


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_the_instruction_sets_are_those_that_the_system_enables():
    flags = set(Path("/proc/cpuinfo").read_text().split())
    avx512 = {f"avx512{name}" for name in ("f", "cd", "dq", "bw", "vl")}
    needs = {"baseline": set(), "avx2": {"avx2", "fma"}, "avx512": avx512}
    assert hk.build_info()["available"] == [name for name in needs if needs[name] <= flags]


class WriteOnly:
    text = ""

    def write(self, text):
        self.text += text


class BrokenTerminal(io.StringIO):
    def isatty(self):
        return True

    def write(self, text):
        raise BrokenPipeError


def closed_file():
    with open(os.devnull, "w") as file:
        return file


@pytest.mark.filterwarnings("error::pytest.PytestUnraisableExceptionWarning")
@pytest.mark.parametrize("progress", [None, True])
@pytest.mark.parametrize("stream", [WriteOnly, BrokenTerminal, closed_file, object, lambda: None])
def test_any_stderr_will_do(stream, progress):
    def results(progress):
        labels = hk.sweep(NET, (-2, 2, -2, 2), 20, progress=progress).labels
        history = NET.copy().fit([[1j], [1]], [0, 1], epochs=2, seed=0, progress=progress)
        return labels.tolist(), list(history.loss)

    with redirect_stderr(stream()) as stderr:
        found = results(progress)
    assert found == results(False)
    if stream is WriteOnly:
        assert ("sweep: 100%" in stderr.text) == bool(progress)


def test_importing_loads_nothing_heavy():
    heavy = {"matplotlib", "scipy", "joblib", "tqdm", "torch"}
    code = f"import sys, hyperkernels; print(*{heavy} & set(sys.modules))"
    assert run_python(code) == ""


@pytest.mark.parametrize("host", ["sklearn", "torch", "dask"])
def test_a_missing_host_names_its_extra(host):
    with pytest.raises(AssertionError, match=rf"hyperkernels\[{host}\]"):
        run_python(f"import sys; sys.modules[{host!r}] = None; import hyperkernels.{host}")
