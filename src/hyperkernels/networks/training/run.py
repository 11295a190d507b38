"""The epochs of one fit, and the verdict on how it ended."""

import math
import warnings
from typing import Any, NamedTuple

import numpy as np

from hyperkernels._checks import Array
from hyperkernels._progress import Report
from hyperkernels.networks.chain import Chain
from hyperkernels.networks.lowering import AnyLayer, walk
from hyperkernels.networks.training.data import Data
from hyperkernels.networks.training.history import History
from hyperkernels.networks.training.objective import Objective
from hyperkernels.networks.training.patience import Patience
from hyperkernels.networks.training.validation import Part
from hyperkernels.networks.units import LayerUnits

_BLOWN_UP = 10  # times the loss of a constant, and that of the starting weights
_ESTIMATING_SAMPLES = 256, 4096  # between these, a sixteenth of all that the fit has seen
_LEARNED = 0.98  # of a constant's loss; fitting noise alone gets about this far


class DivergenceError(FloatingPointError, RuntimeError, ValueError):
    """Training diverged. The network keeps its last finite weights, or its best validated ones."""


class NoProgressWarning(UserWarning):
    """A fit ended no better than a model that ignores its inputs."""


class OptimizerState(NamedTuple):
    """What `resume=True` goes on from: each layer's arrays by name, in standard units."""

    settings: tuple[str, bool]  # the optimiser, and `standardize`
    updates: int
    epochs: int
    slots: dict[str, dict[tuple[AnyLayer, str], Array]]


class Run:
    def __init__(
        self,
        net: Chain,
        objective: Objective,
        part: Part,
        recipe: dict[str, Any],
        epochs: int,
        settings: tuple[str, bool],
    ) -> None:
        self.net, self.objective, self.recipe, self.settings = net, objective, recipe, settings
        self.data, self.samples = part.data, objective.samples(part)
        self.count = len(part.chosen)
        self.kernel = objective.kernels.Epochs(objective.kernel)
        self.losses = np.zeros(epochs)
        self.earlier_epochs = 0
        self.kept: list[Array] | None = None
        self.diverged = False
        self.estimates = True

    def resume(self, state: OptimizerState) -> None:
        """A layer that the last fit did not train starts afresh."""
        objective = self.objective
        keys = [(layer, name) for layer, name, _ in objective.entries]
        slots = {slot: objective.read(slot) for slot in state.slots}
        left = state.slots["CURRENT"]
        shapes = zip(keys, slots["CURRENT"], strict=True)
        if state.settings != self.settings or any(
            key in left and left[key].shape != now.shape for key, now in shapes
        ):
            raise ValueError(
                f"cannot resume: the last fit used {state.settings[0]!r}, and the optimizer, "
                "standardize and the layers' shapes must stay the same"
            )
        dtype, current = objective.graph.dtype, slots["CURRENT"]
        for slot, saved in state.slots.items():
            pairs = zip(keys, slots[slot], strict=True)
            slots[slot] = [saved.get(key, now).astype(dtype, copy=False) for key, now in pairs]
        # The layers' own weights were rounded in the caller's units. Unless those have been
        # changed since, go on from the exact ones.
        exact = objective.by_layer(slots["CURRENT"])
        is_unchanged = {layer: self._holds(layer, trained) for layer, trained in exact.items()}
        for index, (layer, _) in enumerate(keys):
            if not is_unchanged[layer]:
                slots["CURRENT"][index] = current[index]
        for slot, arrays in slots.items():
            objective.write(slot, arrays)
        self.kernel.updates, self.earlier_epochs = state.updates, state.epochs

    def _units(self, layer: AnyLayer) -> LayerUnits:
        return self.objective.training.units.get(layer, LayerUnits())

    def _holds(self, layer: AnyLayer, trained: dict[str, Array]) -> bool:
        folded = layer.in_callers_units(trained, self._units(layer), self.objective.graph.algebra)
        return all(np.array_equal(parts, layer.parameters()[k]) for k, parts in folded.items())

    def settle_statistics(self, batch_size: int) -> None:
        """Estimate the running ones afresh, once: they lag behind the weights."""
        if not (self.estimates and self.objective.measuring_nodes):
            return
        self.estimates, (least, most) = False, _ESTIMATING_SAMPLES
        count = min(max(least, self.kernel.steps * batch_size // 16), most, self.count)
        self.objective.write("CURRENT", self.kept or self.objective.read("CURRENT"))
        self.objective.kernel.estimate(self.samples, count, self.recipe["seed"] | 1)

    def _keep(self, weights: list[Array]) -> None:
        objective = self.objective
        trained, statistics = objective.by_layer(weights), objective.statistics()
        for layer in self.net.trained_layers():
            own = objective.training.parameters.get(layer)
            own = own and {**own, **trained[layer], **statistics.get(layer, {})}
            layer.keep(own, self._units(layer), objective.graph.algebra)

    def finish(self, batch_size: int) -> OptimizerState | None:
        """Put the weights into the layers, however the fit ended."""
        objective = self.objective
        weights = self.kept or objective.read("CURRENT")
        try:
            self.settle_statistics(batch_size)
        finally:
            self._keep(weights)
        if self.diverged:
            return None
        keys = [(layer, name) for layer, name, _ in objective.entries]
        slots = {"CURRENT": weights}
        slots |= {slot: objective.read(slot) for slot in ("FIRST_MOMENT", "SECOND_MOMENT")}
        return OptimizerState(
            self.settings,
            self.kernel.updates,
            self.earlier_epochs + self.kernel.steps // math.ceil(self.count / batch_size),
            {slot: dict(zip(keys, arrays, strict=True)) for slot, arrays in slots.items()},
        )

    def until(self, epoch: int, report: Report) -> None:
        self.kernel.train(self.samples, self.recipe, self.losses, epoch, report)
        if self.kernel.failed_operation >= 0:
            layer = self.objective.graph.operations[self.kernel.failed_operation].layer
            self.fail(self.kernel.steps + 1, layer, "its numbers are no longer finite")

    def all(self, report: Report) -> History:
        self.until(len(self.losses), report)
        return History(self.losses * self.objective.target_unit**2)

    def best(self, held_out: Part, patience: Patience, report: Report) -> History:
        samples, rate = self.objective.samples(held_out), self.recipe["learning_rate"]
        while patience.goes_on():
            self.recipe["learning_rate"] = rate * patience.factor
            self.until(len(patience.losses) + 1, report)
            if patience.note(self.objective.loss(samples)):
                self.kept = self.objective.read("CURRENT")
        losses = self.losses[: len(patience.losses)] * self.objective.target_unit**2
        return History(losses, np.array(patience.losses), patience.best)

    def judge(self, history: History, warns: bool) -> None:
        """A loss can blow up and stay finite, or never fall."""
        if not len(history.loss):
            return
        last = history.loss[-1 if history.best_epoch is None else history.best_epoch]
        constant = self.data.constant_loss()
        # No later step has tried the last update, which in a short fit may be the fatal one.
        if last > _BLOWN_UP * constant or self.kernel.steps <= 10:
            self._require_no_blow_up(last, constant)
        if warns and last >= _LEARNED * constant > 0:
            self._warn_unless_learned()

    def _loss(self, data: Data, weights: list[Array] | None = None) -> float:
        """At the current weights, or at others."""
        samples = self.objective.samples(Part.whole(data))
        if weights is None:
            return self.objective.loss(samples)
        current = self.objective.read("CURRENT")
        try:
            self.objective.write("CURRENT", weights)
            return self.objective.loss(samples)
        finally:
            self.objective.write("CURRENT", current)

    def _require_no_blow_up(self, last: float, guessing: float) -> None:
        ended = self._loss(self.data)
        if self.data.y_moments is None:
            guessing = max(guessing, math.log(2))
        elif self.objective.target_unit == 1:  # outputs near 0 have not blown up, either
            guessing += float(np.square(self.data.y_moments.mean).sum(axis=-1).mean())
        if ended <= _BLOWN_UP * guessing:
            return
        limit = _BLOWN_UP * max(guessing, self._loss(self.data, self.objective.initial()))
        if not ended <= limit and (self.kept is None or last > limit):
            if not math.isfinite(ended):
                self.kept = self.kept or self.objective.read("PREVIOUS")
            largest = np.argmax([np.abs(array).max() for array in self.objective.read("CURRENT")])
            reason = f"it has the largest weights, and the loss has grown to {ended:.3g}"
            self.fail(self.kernel.steps, self.objective.entries[largest][0], reason)

    def _warn_unless_learned(self) -> None:
        """An epoch's mean lags behind its end, so look at the kept weights on a few samples."""
        few = self.data.thinned(min(max(256, self.data.size // 32), 4096), self.objective.graph)
        ended = self._loss(few, self.kept)
        if ended >= _LEARNED * few.constant_loss():
            warnings.warn(
                "the fit ended no better than a constant. Likely causes: y does not depend on x, "
                "or their rows are not aligned; too few epochs; a learning_rate that is too high "
                "or too low; weights that you gave do not suit the data's scale; or the "
                "activation or the readout cannot see what matters",
                NoProgressWarning,
                stacklevel=4,
            )

    def fail(self, step: int, layer: AnyLayer, reason: str) -> None:
        place = dict(walk(self.net))[layer]
        self.diverged = True
        raise DivergenceError(
            f"training diverged at step {step}, in {place}: {reason}. "
            f"The {'last finite' if self.kept is None else 'best'} weights are kept. "
            "Lower learning_rate, set clip_norm, or use normalize=True"
        )
