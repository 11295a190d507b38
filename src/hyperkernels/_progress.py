"""A progress bar for long kernel calls."""

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, TypeAlias

Report: TypeAlias = Callable[[float], None] | None


@contextmanager
def progress_bar(wanted: bool | None, title: str) -> Iterator[Report]:
    """Yields a function of the share done. With None, shows after a second if someone can see."""
    watched = "ipykernel" in sys.modules or (sys.stderr is not None and sys.stderr.isatty())
    if not (watched if wanted is None else wanted):
        yield None
        return
    due = time.monotonic() + (0 if wanted else 1)
    bar: Any = None

    def report(share: float) -> None:
        nonlocal bar
        if bar is None and time.monotonic() >= due:
            from tqdm.auto import tqdm

            layout = "{l_bar}{bar}| {elapsed}<{remaining}"
            bar = tqdm(total=1000, initial=int(1000 * share), desc=title, bar_format=layout)
        if bar is not None:
            bar.update(max(0, int(1000 * share) - bar.n))

    try:
        report(0)
        yield report
        if bar is not None:
            report(1)
    finally:
        if bar is not None:
            bar.close()
