"""Whether a fit that ran to its end has blown up, or learned nothing."""

import math
import warnings

import numpy as np

from hyperkernels._checks import Array
from hyperkernels.networks.training.data import Data
from hyperkernels.networks.training.history import History
from hyperkernels.networks.training.run import Run
from hyperkernels.networks.training.validation import Part

_BLOWN_UP = 10  # times the loss of a constant, and that of the starting weights
_LEARNED = 0.98  # of a constant's loss; fitting noise alone gets about this far


class NoProgressWarning(UserWarning):
    """A fit ended no better than a model that ignores its inputs."""


def judge(run: Run, history: History, warns: bool) -> None:
    """A loss can blow up and stay finite, or never fall."""
    if not len(history.loss) or run.objective.own:  # of which no level is known to be bad
        return
    last = history.loss[-1 if history.best_epoch is None else history.best_epoch]
    constant = run.data.constant_loss()
    # No later step has tried the last update, which in a short fit may be the fatal one.
    if last > _BLOWN_UP * constant or run.steps <= 10:
        _require_no_blow_up(run, last, constant)
    if warns and last >= _LEARNED * constant > 0:
        _warn_unless_learned(run)


def _loss(run: Run, data: Data, weights: list[Array] | None = None) -> float:
    """At the current weights, or at others."""
    samples = run.objective.samples(Part.whole(data))
    if weights is None:
        return run.objective.loss(samples)
    current = run.objective.read("CURRENT")
    try:
        run.objective.write("CURRENT", weights)
        return run.objective.loss(samples)
    finally:
        run.objective.write("CURRENT", current)


def _require_no_blow_up(run: Run, last: float, guessing: float) -> None:
    ended = _loss(run, run.data)
    if run.data.y_moments is None:
        guessing = max(guessing, math.log(2))
    elif run.objective.target_unit == 1:  # outputs near 0 have not blown up, either
        guessing += float(np.square(run.data.y_moments.mean).sum(axis=-1).mean())
    if ended <= _BLOWN_UP * guessing:
        return
    limit = _BLOWN_UP * max(guessing, _loss(run, run.data, run.objective.initial()))
    if not ended <= limit and (run.kept is None or last > limit):
        if not math.isfinite(ended):
            run.kept = run.kept or run.objective.read("PREVIOUS")
        largest = np.argmax([np.abs(array).max() for array in run.objective.read("CURRENT")])
        reason = f"it has the largest weights, and the loss has grown to {ended:.3g}"
        run.fail(run.steps, run.objective.entries[largest][0], reason)


def _warn_unless_learned(run: Run) -> None:
    """An epoch's mean lags behind its end, so look at the kept weights on a few samples."""
    few = run.data.thinned(
        min(max(256, run.data.size // 32), 4096), run.objective.problem.program.graph
    )
    ended = _loss(run, few, run.kept)
    if ended >= _LEARNED * few.constant_loss():
        warnings.warn(
            "the fit ended no better than a constant. Likely causes: y does not depend on x, "
            "or their rows are not aligned; too few epochs; a learning_rate that is too high "
            "or too low; weights that you gave do not suit the data's scale; or the "
            "activation or the readout cannot see what matters",
            NoProgressWarning,
            stacklevel=4,
        )
