"""How much memory and how many cores this process may use."""

import os
from contextlib import suppress
from pathlib import Path, PurePosixPath


def memory_limit(root: Path = Path("/")) -> int:
    """In bytes: the machine's memory, or the tightest limit of a control group around us."""
    limits = [os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")]
    for file in _memory_limit_files(root):
        with suppress(OSError, ValueError):  # a group with no limit has no file, or says "max"
            limits.append(int(file.read_text()))
    return min(limits)


def _memory_limit_files(root: Path) -> list[Path]:
    """Of our groups and all above them. A container sees its own group as the topmost."""
    try:
        memberships = os.fsdecode((root / "proc/self/cgroup").read_bytes()).splitlines()
    except OSError:
        return []
    files = []
    for membership in memberships:
        controllers, _, path = membership.partition(":")[2].partition(":")
        if not controllers:  # version 2
            top, name = root / "sys/fs/cgroup", "memory.max"
        elif "memory" in controllers.split(","):
            top, name = root / "sys/fs/cgroup/memory", "memory.limit_in_bytes"
        else:
            continue
        group = PurePosixPath(path.lstrip("/"))
        files += [top / folder / name for folder in (group, *group.parents)]
    return files


def requested_threads() -> int:
    """What OMP_NUM_THREADS asks for at the outermost level; 1 if it is unset or malformed."""
    try:
        threads = int(os.environ.get("OMP_NUM_THREADS", "").partition(",")[0])
    except ValueError:
        return 1
    return threads if 0 < threads < 2**31 else 1


def cpu_quota(cores: int) -> int:
    """How many of OpenMP's `cores` the process may keep busy."""
    import joblib

    allowed = os.sched_getaffinity(0) if hasattr(os, "sched_getaffinity") else range(cores)
    if len(allowed) >= cores:
        return int(joblib.cpu_count())
    # OMP_PROC_BIND has pinned this thread, and joblib would take that for the whole process.
    os.sched_setaffinity(0, range(os.sysconf("SC_NPROCESSORS_CONF")))
    try:
        return min(cores, int(joblib.cpu_count()))
    finally:
        os.sched_setaffinity(0, allowed)
