"""The epochs of one fit, and the verdict on how it ended."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from hyperkernels._checks import Array
from hyperkernels._progress import Report
from hyperkernels.networks.chain import Chain
from hyperkernels.networks.lowering import AnyLayer, Training, walk
from hyperkernels.networks.training.history import History
from hyperkernels.networks.training.objective import Objective
from hyperkernels.networks.training.patience import Patience
from hyperkernels.networks.training.pieces import FEW_SAMPLES
from hyperkernels.networks.training.validation import Part
from hyperkernels.networks.training.whole_data import Landscape, descend
from hyperkernels.networks.units import LayerUnits

_ESTIMATING_SAMPLES = 256, 4096  # between these, a sixteenth of all that the fit has seen

Callback: TypeAlias = Callable[[int, History], Any]


class DivergenceError(FloatingPointError, RuntimeError, ValueError):
    """Training diverged. The network keeps its last finite weights, or its best validated ones."""


class OptimizerState(NamedTuple):
    """What `resume=True` goes on from: each layer's arrays by name, in standard units."""

    settings: tuple[str, bool]  # the optimiser, and `standardize`
    updates: int
    epochs: int
    loss_unit: float | None  # of a user's loss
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
        self.epochs = self.steps = 0  # that are done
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
        if objective.own is not None:
            objective.own.unit = state.loss_unit or objective.own.unit

    def _units(self, layer: AnyLayer) -> LayerUnits:
        return self.objective.training.units.get(layer, LayerUnits())

    def _holds(self, layer: AnyLayer, trained: dict[str, Array]) -> bool:
        folded = layer.in_callers_units(trained, self._units(layer), self.objective.graph.algebra)
        return all(np.array_equal(parts, layer.parameters()[k]) for k, parts in folded.items())

    def settle_statistics(self) -> None:
        """Estimate the running ones afresh, once: they lag behind the weights."""
        if self.estimates and self.objective.measuring_nodes:
            self.estimates = False
            self.objective.write("CURRENT", self.kept or self.objective.read("CURRENT"))
            self._estimate()

    def _estimate(self) -> None:
        least, most = _ESTIMATING_SAMPLES
        count = min(max(least, self.steps * self.objective.batch_size // 16), most, self.count)
        self.objective.kernel.estimate(self.samples.kernel, count, self.recipe["seed"] | 1)

    def _keep(self, weights: list[Array]) -> None:
        objective = self.objective
        trained, statistics = objective.by_layer(weights), objective.statistics()
        for layer in self.net.trained_layers():
            own = objective.training.parameters.get(layer)
            own = own and {**own, **trained[layer], **statistics.get(layer, {})}
            layer.keep(own, self._units(layer), objective.graph.algebra)

    def finish(self) -> OptimizerState | None:
        """Put the weights into the layers, however the fit ended."""
        objective = self.objective
        weights = self.kept or objective.read("CURRENT")
        try:
            self.settle_statistics()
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
            self.earlier_epochs + self.epochs,
            objective.own.unit if objective.own else None,
            {slot: dict(zip(keys, arrays, strict=True)) for slot, arrays in slots.items()},
        )

    def train(
        self, held_out: Part | None, patience: Patience, callback: Callback | None, report: Report
    ) -> History:
        validate = held_out and self._validator(held_out)

        def history() -> History:
            losses = self.losses[: self.epochs] * self.objective.loss_unit
            if validate is None:
                return History(losses)
            return History(losses, np.array(patience.losses), patience.best)

        def goes_on() -> bool:
            """Called after each epoch."""
            if validate is not None and patience.note(validate()):
                self.kept = self.objective.read("CURRENT")
            if callback is not None:
                self._keep(self.objective.read("CURRENT"))
                if callback(self.epochs - 1, history()):
                    return False
            return self.epochs < len(self.losses) and (validate is None or patience.goes_on())

        if not len(self.losses):
            pass
        elif self.settings[0] in ("lbfgs", "lm"):
            self._by_whole_steps(goes_on, report)
        elif validate is None and callback is None:
            self._until(len(self.losses), report)
        else:
            rate = self.recipe["learning_rate"]
            self._until(1, report)
            while goes_on():
                self.recipe["learning_rate"] = rate * patience.factor
                self._until(self.epochs + 1, report)
        return history()

    def _validator(self, held_out: Part) -> Callable[[], float]:
        objective, problem = self.objective, self.objective.problem
        shape = held_out.data.x.shape[-1 - len(objective.graph.given.shape) : -1]
        if shape == problem.program.graph.given.shape:
            samples = objective.samples(held_out)
            return lambda: objective.loss(samples)

        def of_another_size() -> float:
            self._keep(objective.read("CURRENT"))
            graph, size = self.net.program(shape).graph, held_out.data.size
            size = min(size, max(objective.batch_size, FEW_SAMPLES))
            other = Objective(problem, graph, Training(), held_out, size)
            return other.loss(other.samples(held_out))

        return of_another_size

    def _until(self, epoch: int, report: Report) -> None:
        samples = self.objective.about_to_pass(self.samples)
        try:
            self.kernel.train(samples, self.recipe, self.losses, epoch, report)
        finally:
            self.steps = self.kernel.steps
            self.epochs = self.steps // math.ceil(self.count / self.objective.batch_size)
        if self.kernel.failed_operation >= 0:
            layer = self.objective.graph.operations[self.kernel.failed_operation].layer
            self.fail(self.steps + 1, layer, "its numbers are no longer finite")

    def _by_whole_steps(self, goes_on: Callable[[], bool], report: Report) -> None:
        def after_step(loss: float) -> bool:
            self.losses[self.epochs] = loss
            self.epochs = self.steps = self.steps + 1
            if self.objective.measuring_nodes:  # nothing else moves the running statistics
                self._estimate()
            if report is not None:
                report(self.epochs / len(self.losses))
            return goes_on()

        if not math.isfinite(self.objective.loss(self.samples, by_batch=True)):
            self.diverged = True
            raise DivergenceError(
                "the loss is not finite at the starting weights: scale the inputs or the weights "
                "down, or use normalize=True"
            )
        landscape = Landscape(self.objective, self.samples, self.recipe["weight_decay"])
        descend(self.settings[0], landscape, len(self.losses), after_step)

    def fail(self, step: int, layer: AnyLayer, reason: str) -> None:
        place = dict(walk(self.net))[layer]
        self.diverged = True
        raise DivergenceError(
            f"training diverged at step {step}, in {place}: {reason}. "
            f"The {'last finite' if self.kept is None else 'best'} weights are kept. "
            "Lower learning_rate, set clip_norm, or use normalize=True"
        )
