"""The epochs of one fit, and the verdict on how it ended."""

import math
import warnings
from typing import Any, NamedTuple

import numpy as np

from hyperkernels._progress import Report
from hyperkernels.networks.data import Data
from hyperkernels.networks.history import History
from hyperkernels.networks.patience import Patience
from hyperkernels.networks.standard import Standard
from hyperkernels.networks.trainer import Parameters, Trainer
from hyperkernels.networks.validation import Part

_BLOWN_UP = 10  # times the loss of a constant, and that of the starting weights
_LEARNED = 0.98  # of a constant's loss; fitting noise alone gets about this far


class DivergenceError(FloatingPointError, RuntimeError, ValueError):
    """Training diverged. The network keeps its last finite weights, or its best validated ones."""


class NoProgressWarning(UserWarning):
    """A fit ended no better than a model that ignores its inputs."""


class OptimizerState(NamedTuple):
    """What `resume=True` goes on from, in standard units."""

    optimizer: str
    loss_unit: float
    updates: int
    epochs: int
    parameters: list[Parameters]  # exact, where the layers' own were rounded in the caller's units
    first_moments: list[Parameters]
    second_moments: list[Parameters]


class Run:
    def __init__(
        self, trainer: Trainer, standard: Standard, part: Part, recipe: dict[str, Any], epochs: int
    ) -> None:
        self.trainer, self.standard, self.recipe = trainer, standard, recipe
        self.data, self.samples = part.data, standard.samples(part)
        self.losses = np.zeros(epochs)
        self.kept: list[Parameters] | None = None
        self.diverged = False

    def until(self, epoch: int, report: Report) -> None:
        kernel = self.trainer.kernel
        kernel.train(self.samples, self.recipe, self.losses, epoch, report)
        if kernel.failed_layer >= 0:
            self.fail(kernel.steps + 1, kernel.failed_layer, "its numbers are no longer finite")

    def all(self, report: Report) -> History:
        self.until(len(self.losses), report)
        return History(self.losses * self.standard.loss_unit)

    def best(self, held_out: Part, patience: Patience, report: Report) -> History:
        samples, rate = self.standard.samples(held_out), self.recipe["learning_rate"]
        while patience.goes_on():
            self.recipe["learning_rate"] = rate * patience.factor
            self.until(len(patience.losses) + 1, report)
            if patience.note(self.trainer.kernel.evaluate(samples, False)):
                self.kept = self.trainer.read("CURRENT")
        unit, done = self.standard.loss_unit, len(patience.losses)
        return History(self.losses[:done] * unit, np.array(patience.losses) * unit, patience.best)

    def judge(self, history: History, warns: bool) -> None:
        """A loss can blow up and stay finite, or never fall."""
        if not len(history.loss):
            return
        last = history.loss[-1 if history.best_epoch is None else history.best_epoch]
        constant = self.data.constant_loss()
        # No later step has tried the last update, which in a short fit may be the fatal one.
        if last > _BLOWN_UP * constant or self.trainer.kernel.steps <= 10:
            self._require_no_blow_up(last)
        if warns and last >= _LEARNED * constant > 0:
            self._warn_unless_learned()

    def _loss(self, trainer: Trainer, data: Data) -> float:
        samples = self.standard.samples(Part.whole(data))
        return trainer.kernel.evaluate(samples, False) * self.standard.loss_unit

    def _trainer_at(self, weights: list[Parameters]) -> Trainer:
        program = self.standard.program
        steps = [s._replace(**w._asdict()) for s, w in zip(program.steps, weights, strict=True)]
        return Trainer(program._replace(steps=steps), [False] * len(steps), 256)

    def _require_no_blow_up(self, last: float) -> None:
        ended = self._loss(self.trainer, self.data)
        guessing = self.data.constant_loss()
        if self.data.y_moments is None:
            guessing = max(guessing, math.log(2))
        elif self.standard.loss_unit == 1:  # outputs near 0 have not blown up, either
            guessing = float(self.data.y_moments.about_zero().variance.mean())
        if ended <= _BLOWN_UP * guessing:
            return
        limit = _BLOWN_UP * self._loss(self._trainer_at(self.trainer.initial), self.data)
        if not ended <= limit and (self.kept is None or last > max(limit, _BLOWN_UP * guessing)):
            if not math.isfinite(ended):
                self.kept = self.kept or self.trainer.read("PREVIOUS")
            sizes = [np.abs(layer.weight).max() for layer in self.trainer.read("CURRENT")]
            reason = f"it has the largest weights, and the loss has grown to {ended:.3g}"
            self.fail(self.trainer.kernel.steps, int(np.argmax(sizes)), reason)

    def _warn_unless_learned(self) -> None:
        """An epoch's mean lags behind its end, so look at the kept weights on a few samples."""
        few = self.data.thinned(max(256, len(self.data.x) // 32))
        ended = self._loss(self._trainer_at(self.kept) if self.kept else self.trainer, few)
        if ended >= _LEARNED * few.constant_loss():
            warnings.warn(
                "the fit ended no better than a constant. Likely causes: y does not depend on x, "
                "or their rows are not aligned; too few epochs; a learning_rate that is too high "
                "or too low; weights that you gave do not suit the data's scale; or the "
                "activation or the readout cannot see what matters",
                NoProgressWarning,
                stacklevel=4,
            )

    def fail(self, step: int, layer: int, reason: str) -> None:
        self.diverged = True
        raise DivergenceError(
            f"training diverged at step {step}, in layer {layer}: {reason}. "
            f"The {'last finite' if self.kept is None else 'best'} weights are kept. "
            "Lower learning_rate, set clip_norm, or use normalize=True"
        )
