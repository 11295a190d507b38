"""Inputs for models of signals."""

import numpy as np

from hyperkernels._checks import allocate, whole_number
from hyperkernels.algebras import gate
from hyperkernels.algebras.gate import Numbers


def delay_line(signal: Numbers, taps: int, ahead: int = 0) -> Numbers:
    """(samples, taps): row n holds signal[n + ahead], signal[n + ahead - 1], ..., and 0 outside.

    The signal is (samples,), one column or one row.
    The result is a read-only view of one padded copy of the signal.
    """
    algebra, parts = gate.read(signal, "signal")
    taps = whole_number("taps", taps, 1)
    ahead = whole_number("ahead", ahead, 0, taps - 1)
    if parts.ndim == 3 and 1 in parts.shape[:2]:
        parts = parts.reshape(-1, algebra.dim)
    if parts.ndim != 2:
        raise ValueError(
            "the signal must be one-dimensional, one column or one row, "
            f"got shape {parts.shape[:-1]}"
        )
    # Stored backwards, so that each row's taps lie side by side in their own order.
    padded = allocate((len(parts) + taps, algebra.dim), parts.dtype)
    padded[:ahead] = padded[ahead + len(parts) :] = 0
    padded[ahead : ahead + len(parts)] = parts[::-1]
    windows = np.lib.stride_tricks.sliding_window_view(padded, taps, axis=0)
    return gate.wrap(algebra, windows[: len(parts)][::-1].swapaxes(1, 2))
