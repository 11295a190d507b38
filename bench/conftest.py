"""Races ours against its peers, and prints the table."""

import os
import statistics
import subprocess
import sys
from collections import defaultdict

import pytest
from timing import race

ROWS = defaultdict(list)
PEER_SETTINGS = {
    "avx512": {"OPENBLAS_CORETYPE": "SkylakeX"},
    "avx2": {
        "OPENBLAS_CORETYPE": "Haswell",
        "NPY_DISABLE_CPU_FEATURES": "X86_V4 AVX512_ICL AVX512_SPR",
        "ATEN_CPU_CAPABILITY": "avx2",
        "MKL_ENABLE_INSTRUCTIONS": "AVX2",
        "ONEDNN_MAX_CPU_ISA": "AVX2",
        "XLA_FLAGS": "--xla_cpu_max_isa=AVX2",
        "NUMBA_CPU_NAME": "haswell",
    },
}

# The peers get our instruction set. They read these settings as they load, so ask another process.
ASK = "import hyperkernels as hk; print(hk.build_info()['simd'])"
SIMD = subprocess.check_output([sys.executable, "-c", ASK], text=True).strip()
assert "numpy" not in sys.modules
os.environ.update(PEER_SETTINGS.get(SIMD, {}))


def pytest_addoption(parser):
    parser.addoption("--acas", metavar="FOLDER", help="with ACAS Xu's networks.npz")


@pytest.fixture
def compare(benchmark):
    """compare(group, case, ours, peers): a row with the fastest peer's time over ours."""

    def run(group, case, ours, peers, rounds=3):
        times = race({"ours": ours, **peers}, rounds)
        if not benchmark.extra_info:  # a test may run several races, but only one benchmark
            benchmark.pedantic(ours, rounds=1)
        benchmark.extra_info[f"{group}: {case}"] = times
        fastest = min(peers, key=times.get)
        ROWS[group].append((case, times["ours"], fastest, times[fastest]))
        return times

    return run


@pytest.fixture
def note():
    """note(group, text): a figure that is not a race."""
    return lambda group, text: ROWS[group].append(text)


def shown(seconds):
    unit, size = next(u for u in (("s", 1), ("ms", 1e-3), ("µs", 0)) if seconds >= u[1])
    return f"{seconds / (size or 1e-6):7.1f} {unit:2}"


def pytest_terminal_summary(terminalreporter):
    write = terminalreporter.write_line
    races = []
    write(f"instruction set: {SIMD}")
    for group, rows in ROWS.items():
        write(f"\n{group:48} {'ours':>10}   {'fastest peer':22} {'':10}  ratio", bold=True)
        ratios = []
        for row in rows:
            if isinstance(row, str):
                write(f"  {row}")
                continue
            case, ours, peer, theirs = row
            ratios.append(theirs / ours)
            races.append((theirs / ours, f"{group}: {case}"))
            write(f"  {case:46} {shown(ours)}   {peer:22} {shown(theirs)} {ratios[-1]:6.2f}")
        if len(ratios) > 1:
            mean, median = statistics.geometric_mean(ratios), statistics.median(ratios)
            write(f"  geometric mean {mean:.2f}, median {median:.2f}, least {min(ratios):.2f}")
    write("\nthe lowest ratios", bold=True)
    for ratio, title in sorted(races)[:20]:
        write(f"  {ratio:5.2f}  {title}")
