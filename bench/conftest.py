"""Races ours against its peers, and prints the table."""

import statistics
from collections import defaultdict

import pytest
from timing import race

ROWS = defaultdict(list)


@pytest.fixture
def compare(benchmark):
    """compare(group, case, ours, peers): a row with the fastest peer's time over ours."""

    def run(group, case, ours, peers, rounds=3):
        times = race({"ours": ours, **peers}, rounds)
        benchmark.extra_info.update(times)
        benchmark.pedantic(ours, rounds=1)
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
    for group, rows in ROWS.items():
        write(f"\n{group:48} {'ours':>10}   {'fastest peer':22} {'':10}  ratio", bold=True)
        ratios = []
        for row in rows:
            if isinstance(row, str):
                write(f"  {row}")
                continue
            case, ours, peer, theirs = row
            ratios.append(theirs / ours)
            write(f"  {case:46} {shown(ours)}   {peer:22} {shown(theirs)} {ratios[-1]:6.2f}")
        if len(ratios) > 1:
            write(
                f"  geometric mean {statistics.geometric_mean(ratios):.2f}, least {min(ratios):.2f}"
            )
