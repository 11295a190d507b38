"""When a fit with validation stops, and how its rate falls before that.

The noise of a high rate looks like a plateau. So a fit whose schedule would have ended at a low
rate never stops at a high one.
"""

import math
from typing import Any

from hyperkernels._checks import whole_number

_UNDER_A_CONSTANT_RATE = 20  # stale epochs
_RESTART = 0.25  # of the first round's rate, with which each later round begins


class Patience:
    """After each epoch, `note` its validation loss; `factor` then scales the scheduled rate.

    Attributes:
        period: The epochs in one round of the cosine schedule.
    """

    def __init__(self, given: Any, epochs: int, usual_epochs: int, anneals: bool) -> None:
        is_auto = isinstance(given, str) and given == "auto"
        self.in_rounds = is_auto and anneals
        self.limit: float = _UNDER_A_CONSTANT_RATE if is_auto else math.inf
        if not (is_auto or given is None):
            self.limit = whole_number("patience", given, 1)
        # The first round is a fit of the usual length, so asking for more can only gain.
        rounds = max(1, epochs // usual_epochs) if self.in_rounds else 1
        self.epochs, self.period, self.anneals = epochs, math.ceil(epochs / rounds), anneals
        self.losses: list[float] = []
        self.best, self.least = 0, math.inf
        self.factor = 1.0

    def note(self, loss: float) -> bool:
        """Returns whether this is the best epoch so far."""
        is_best = loss < self.least
        if is_best:
            self.best, self.least = len(self.losses), loss
        self.losses.append(loss)
        return is_best

    def goes_on(self) -> bool:
        done = len(self.losses)
        stale = done - 1 - self.best
        if done == self.epochs:
            return False
        if self.in_rounds:
            self.factor = 1 if done < self.period else _RESTART
            return done % self.period > 0 or stale < self.period
        if self.anneals and 0 < stale < self.limit < math.inf:
            self.factor /= 2 if stale % math.ceil(self.limit / 4) == 0 else 1
        return stale < self.limit
