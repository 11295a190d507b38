"""A progress bar for long kernel calls."""

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, TypeAlias

Report: TypeAlias = Callable[[float], None] | None


class _Stderr:
    """sys.stderr, which may be None, closed, broken or half a file. That never costs a result."""

    def __init__(self) -> None:
        self._stream = sys.stderr
        self.encoding = getattr(self._stream, "encoding", None)

    def _attempt(self, method: str, *arguments: str) -> Any:
        try:
            return getattr(self._stream, method)(*arguments)
        except (AttributeError, OSError, ValueError):
            return None

    def isatty(self) -> bool:
        return bool(self._attempt("isatty"))

    def fileno(self) -> Any:
        return self._attempt("fileno")

    def write(self, text: str) -> None:
        self._attempt("write", text)

    def flush(self) -> None:
        self._attempt("flush")


@contextmanager
def progress_bar(wanted: bool | None, title: str) -> Iterator[Report]:
    """Yields a function of the share done. With None, shows after a second if someone can see."""
    stream = _Stderr()
    watched = "ipykernel" in sys.modules or stream.isatty()
    if not (watched if wanted is None else wanted):
        yield None
        return
    due = time.monotonic() + (0 if wanted else 1)
    bar: Any = None

    def report(share: float) -> None:
        nonlocal bar
        if bar is None and time.monotonic() >= due:
            from tqdm.auto import tqdm

            bar = tqdm(
                total=1000,
                initial=int(1000 * share),
                desc=title,
                bar_format="{l_bar}{bar}| {elapsed}<{remaining}",
                file=stream,
                dynamic_ncols=True,  # or tqdm would measure only the real sys.stderr
            )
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
