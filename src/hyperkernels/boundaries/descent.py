"""Looks for near points of another class, by following the slopes of the leads."""

import numpy as np

from hyperkernels._checks import Array
from hyperkernels.boundaries.leads import Classifier

_MOST_RIVALS = 9  # the nearest by score
_CROSSING_STEPS, _SLIDING_STEPS, _HALVINGS = 50, 4, 16
_OVERSHOOT = 1e-3  # of a step, so that it ends past the boundary and not on it


class Descent:
    """Moves that take rows to another class: along `basis` (orthonormal rows), or anywhere.

    Attributes:
        moves: The shortest that is known for each row, or NaN.
    """

    def __init__(
        self, classifier: Classifier, rows: Array, numbers: Array, norm: float, basis: Array | None
    ) -> None:
        self.classifier, self.rows, self.numbers = classifier, rows, numbers
        self.norm, self.basis = norm, basis
        self.moves, self.lengths = np.full_like(rows, np.nan), np.full(len(rows), np.inf)
        # A step that the network's precision would round away gets nowhere.
        self.least_step = 4 * classifier.epsilon * self.length(rows) + 1e-30

    def length(self, moves: Array) -> Array:
        return np.asarray(np.linalg.norm(moves, self.norm, axis=-1))

    def search(self) -> None:
        with np.errstate(all="ignore"):  # a lead without a slope leads nowhere, which is NaN
            self._cross()
            self._scan(np.flatnonzero(np.isinf(self.lengths)))
            for _ in range(_SLIDING_STEPS):
                self._slide()
            self._shorten()

    def offer(self, chosen: Array, moves: Array) -> Array:
        """Keeps those that are the shortest so far, and returns which reach another class."""
        crosses = self.classifier.is_other(self.rows[chosen] + moves, self.numbers[chosen])
        lengths = np.where(crosses, self.length(moves), np.inf)
        order = np.argsort(-lengths)  # where a row has several, the last one written stays
        order = order[lengths[order] < self.lengths[chosen[order]]]
        self.moves[chosen[order]], self.lengths[chosen[order]] = moves[order], lengths[order]
        return crosses

    def _steepest(self, slopes: Array) -> tuple[Array, Array]:
        """The move of length 1 that lowers each lead most, and by how much."""
        if self.basis is not None:
            downhill = -slopes @ self.basis.T @ self.basis
        else:
            downhill = -slopes if self.norm == 2 else -np.sign(slopes)
        downhill = downhill / self.length(downhill)[..., None]
        return downhill, -(downhill * slopes).sum(axis=-1)

    def _cross(self) -> None:
        """Steps to the leads' nearest tangent plane, as in DeepFool, until one is passed."""
        chosen, moves = np.arange(len(self.rows)), np.zeros_like(self.rows)
        for step in range(_CROSSING_STEPS):
            points, numbers = self.rows[chosen] + moves, self.numbers[chosen]
            leads = self.classifier.leads(points, numbers)
            count = min(_MOST_RIVALS, leads.shape[1] - (not self.classifier.reads_bits))
            rivals = np.argsort(leads, axis=1)[:, :count]
            repeated = points.repeat(count, axis=0), numbers.repeat(count)
            slopes = self.classifier.slopes(*repeated, rivals.ravel())
            downhill, rates = self._steepest(slopes.reshape(len(points), count, -1))
            gaps = np.take_along_axis(leads, rivals, axis=1) / rates
            # A bit that is already passed left the class as it was, so it takes another.
            gaps = np.where(gaps >= 0, gaps, np.inf)
            nearest = np.arange(len(points)), gaps.argmin(axis=1)
            lengths = gaps[nearest] * (1 + _OVERSHOOT * 1.2**step) + self.least_step[chosen]
            moves = moves + lengths[:, None] * downhill[nearest]
            goes_on = ~self.offer(chosen, moves) & np.isfinite(lengths)
            chosen, moves = chosen[goes_on], moves[goes_on]
            if not len(chosen):
                return

    def _scan(self, chosen: Array) -> None:
        """Where slopes fail, as behind a step: rays in a few directions, at every scale."""
        rng = np.random.default_rng(0)
        for _ in range(16 if len(chosen) else 0):
            ray = self._steepest(rng.standard_normal(size=(1, self.rows.shape[1])))[0]
            for share in 2.0 ** np.arange(-8, 12, 2):
                size = share * (self.length(self.rows[chosen]) + 1)
                self.offer(chosen, size[:, None] * ray)

    def _slide(self) -> None:
        """From the sample straight to the tangent plane at the best point, and then a bit past."""
        chosen = np.flatnonzero(np.isfinite(self.lengths))
        moves, numbers = self.moves[chosen], self.numbers[chosen]
        leads = self.classifier.leads(self.rows[chosen] + moves, numbers)
        slopes = self.classifier.slopes(self.rows[chosen] + moves, numbers, leads.argmin(axis=1))
        downhill, rates = self._steepest(slopes)
        straight = ((leads.min(axis=1) - (slopes * moves).sum(axis=1)) / rates)[:, None] * downhill
        for share, beyond in ((1, _OVERSHOOT), (1, 0.02), (0.5, 0.005)):
            self.offer(chosen, (moves + share * (straight - moves)) * (1 + beyond))

    def _shorten(self) -> None:
        """Bisects each move. The result stays a little past, where rounding cannot undo it."""
        chosen = np.flatnonzero(np.isfinite(self.lengths))
        moves, low = self.moves[chosen], np.zeros(len(chosen))
        rows, numbers = self.rows[chosen], self.numbers[chosen]
        for halving in range(1, _HALVINGS + 3):
            middle = low + 0.5**halving
            stays = ~self.classifier.is_other(rows + middle[:, None] * moves, numbers)
            low = np.where(stays, middle, low)
        beyond = 0.5**_HALVINGS + self.least_step[chosen] / self.lengths[chosen]
        self.offer(chosen, (low + beyond)[:, None] * moves)
