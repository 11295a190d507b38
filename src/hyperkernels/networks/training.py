"""`Network.gradients` and `Network.fit`."""

import math
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from hyperkernels._checks import Array, one_of, real_number, require_memory, whole_number
from hyperkernels._progress import Report, progress_bar
from hyperkernels.algebras import gate
from hyperkernels.algebras.gate import Numbers
from hyperkernels.networks.data import Data, Problem, pose, read_data
from hyperkernels.networks.history import History
from hyperkernels.networks.trainer import Parameters, Trainer

if TYPE_CHECKING:
    from hyperkernels._kernels.core import Samples
    from hyperkernels.networks.network import Network


class DivergenceError(FloatingPointError, RuntimeError, ValueError):
    """Training diverged. The network keeps its last finite weights."""


class Gradient(NamedTuple):
    """The loss's gradient at one layer, real component by real component."""

    weight: Numbers
    bias: Numbers
    activation_bias: Array | None


class OptimizerState(NamedTuple):
    optimizer: str
    updates: int
    epochs: int
    first_moments: list[Parameters]
    second_moments: list[Parameters]


def gradients(
    self: "Network",
    x: Numbers,
    y: Any,
    *,
    loss: str | None = None,
    sample_weight: Any = None,
    class_weight: Any = None,
) -> tuple[float, list[Gradient]]:
    """The mean loss, and each layer's gradient as `.weight`, `.bias` and `.activation_bias`.

    The arguments are those of `fit`. For complex numbers the convention is PyTorch's.
    """
    problem = pose(self, y, loss)
    data, program = read_data(problem, x, y, sample_weight, class_weight), problem.program
    trainer = Trainer(program, [True] * len(self.layers), min(len(data.x), 512))
    value = trainer.kernel.evaluate(data.compiled(program), True)
    return value, [
        Gradient(
            gate.wrap(program.algebra, weight),
            gate.wrap(program.algebra, bias),
            None if shifts is None else shifts[:, 0],
        )
        for weight, bias, shifts in trainer.read("GRADIENT")
    ]


def fit(
    self: "Network",
    x: Numbers,
    y: Any,
    *,
    loss: str | None = None,
    optimizer: str = "adam",
    learning_rate: float = 0.01,
    schedule: str = "cosine",
    epochs: int | None = None,
    batch_size: int = 64,
    momentum: float = 0.9,
    second_momentum: float = 0.999,
    weight_decay: float = 0,
    clip_norm: float | None = None,
    sample_weight: Any = None,
    class_weight: Any = None,
    classes: Any = None,
    validation: Any = None,
    patience: int | None = 20,
    shuffle: bool = True,
    resume: bool = False,
    seed: Any = None,
    progress: bool | None = None,
) -> History:
    """Train from the current weights, and return the `History`.

    Args:
        x: (samples, inputs). It is read a batch at a time, in either precision, with any strides.
        y: Class labels (one-dimensional integers, booleans or strings), or targets.
        loss: "cross_entropy" or "squared", if `y` does not make it plain.
        optimizer: "adam" or "sgd".
        learning_rate: The rate at the first step.
        schedule: "cosine" lowers the rate to 0 over this call; "constant" keeps it.
        epochs: By default 100, or as many as make 2,000 steps on a small data set.
        batch_size: Samples in each step.
        momentum: SGD's momentum, or Adam's β₁.
        second_momentum: Adam's β₂.
        weight_decay: Each step scales weights, not biases, by 1 - rate × weight_decay.
        clip_norm: The greatest length of the whole gradient.
        sample_weight: One weight for each sample.
        class_weight: A dict by label, one weight for each class, or "balanced".
        classes: All the labels, if `y` may lack some.
        validation: A pair (x, y), or the share of samples to hold out at random. The weights of
            the epoch with the least validation loss are kept.
        patience: With validation, stop after this many epochs without a better loss.
        shuffle: Whether each epoch has a new order.
        resume: Go on from the optimiser's state after the last fit.
        seed: For the shuffling and the held-out share.
        progress: Whether to show a bar; by default, on long fits in a terminal or notebook.

    Raises:
        DivergenceError: If the loss or a weight blows up.
    """
    problem = pose(self, y, loss, classes)
    data = read_data(problem, x, y, sample_weight, class_weight)
    shuffle_key, split_key = np.random.default_rng(seed).integers(1, 2**62, 2).tolist()
    samples, count, held_out = _split(problem, data, validation, split_key)
    batch_size = min(whole_number("batch_size", batch_size, 1), count)
    if epochs is None:
        epochs = max(100, math.ceil(2000 / math.ceil(count / batch_size)))
    epochs = whole_number("epochs", epochs, 0)
    require_memory((epochs,), 16)
    patience = epochs if patience is None else whole_number("patience", patience, 1)
    state = self.optimizer_state if resume else None
    recipe = {
        "adam": one_of("optimizer", optimizer, ("adam", "sgd")) == "adam",
        "cosine": one_of("schedule", schedule, ("cosine", "constant")) == "cosine",
        "learning_rate": real_number("learning_rate", learning_rate, least=0),
        "momentum": _fraction("momentum", momentum),
        "second_momentum": _fraction("second_momentum", second_momentum),
        "weight_decay": real_number("weight_decay", weight_decay, least=0),
        "clip_norm": 0 if clip_norm is None else real_number("clip_norm", clip_norm, positive=True),
        "shuffle": bool(shuffle),
        "seed": shuffle_key + (state.epochs if state else 0),
    }
    trainer = _start(self, problem, batch_size, state, optimizer)
    run = _Run(trainer, samples, recipe, epochs)
    try:
        with progress_bar(progress, "fit") as report:
            history = run.all(report) if held_out is None else run.best(held_out, patience, report)
        run.require_sane_end(history, problem, data)
    finally:
        _keep(self, problem, run.kept or trainer.read("CURRENT"))
        self.optimizer_state = (
            None
            if run.diverged
            else OptimizerState(
                optimizer,
                trainer.kernel.updates,
                (state.epochs if state else 0)
                + trainer.kernel.steps // math.ceil(count / batch_size),
                trainer.read("FIRST_MOMENT"),
                trainer.read("SECOND_MOMENT"),
            )
        )
    return history


def _fraction(name: str, value: Any) -> float:
    if real_number(name, value, least=0) >= 1:
        raise ValueError(f"{name} must be below 1, got {value!r}")
    return float(value)


def _split(
    problem: Problem, data: Data, validation: Any, key: int
) -> tuple["Samples", int, "Samples | None"]:
    """The samples to train on, their number, and those to validate on."""
    program, total = problem.program, len(data.x)
    if validation is None:
        return data.compiled(program), total, None
    if isinstance(validation, tuple | list) and len(validation) == 2:
        return data.compiled(program), total, read_data(problem, *validation).compiled(program)
    count = total - math.ceil(total * _fraction("validation, if not a pair (x, y),", validation))
    if not 0 < count < total:
        raise ValueError(f"validation={validation} of {total} samples leaves one side empty")
    held_out = data.compiled(program, range(count, total), key)
    return data.compiled(program, range(count), key), count, held_out


def _start(
    net: "Network", problem: Problem, batch_size: int, state: OptimizerState | None, optimizer: str
) -> Trainer:
    trainable = [bool(layer.trainable) for layer in net.layers]
    if not any(trainable):
        raise ValueError("every layer is frozen (trainable=False), so there is nothing to fit")
    if len({id(layer) for layer in net.layers if layer.trainable}) < sum(trainable):
        raise ValueError("a trainable layer appears twice in the network: give each its own Dense")
    trainer = Trainer(problem.program, trainable, batch_size)
    trainer.write("CURRENT", trainer.initial)
    trainer.write("PREVIOUS", trainer.initial)
    if state is not None:
        if state.optimizer != optimizer or _shapes(state.first_moments) != _shapes(trainer.initial):
            raise ValueError(
                f"cannot resume: the last fit used {state.optimizer!r}, and the optimizer and the "
                "layers' shapes must stay the same"
            )
        trainer.kernel.updates = state.updates
        trainer.write("FIRST_MOMENT", state.first_moments)
        trainer.write("SECOND_MOMENT", state.second_moments)
    return trainer


def _shapes(layers: list[Parameters]) -> list[Any]:
    return [(layer.weight.shape, layer.shifts is None) for layer in layers]


def _keep(net: "Network", problem: Problem, layers: list[Parameters]) -> None:
    for layer, parameters in zip(net.layers, layers, strict=True):
        if layer.trainable:
            layer.algebra = problem.program.algebra
            layer.weight_parts, layer.bias_parts, layer.shift_parts = parameters
    net.predicts_targets = problem.classes is None
    if problem.classes is not None:
        net.fixed_classes = problem.classes


class _Run:
    """The epochs of one fit."""

    def __init__(
        self, trainer: Trainer, samples: "Samples", recipe: dict[str, Any], epochs: int
    ) -> None:
        self.trainer, self.samples, self.recipe = trainer, samples, recipe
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
        return History(self.losses)

    def best(self, held_out: "Samples", patience: int, report: Report) -> History:
        scores: list[float] = []
        best, least, weights = 0, math.inf, None
        for epoch in range(len(self.losses)):
            self.until(epoch + 1, report)
            scores.append(self.trainer.kernel.evaluate(held_out, False))
            if scores[-1] < least:
                best, least, weights = epoch, scores[-1], self.trainer.read("CURRENT")
            elif epoch - best >= patience:
                break
        self.kept = weights
        return History(self.losses[: len(scores)], np.array(scores), best)

    def require_sane_end(self, history: History, problem: Problem, data: Data) -> None:
        """A loss can blow up and stay finite. It is judged against guessing and the start."""
        if not len(history.loss):
            return
        if problem.classes is None:
            rows = data.y[:: len(data.y) // 4096 + 1]
            guessing = np.square(rows, dtype=np.float64).sum(-1).mean()
        else:
            guessing = math.log(max(2, len(problem.classes)))
        last = history.loss[-1 if history.best_epoch is None else history.best_epoch]
        # No later step has tried the last update, which in a short fit may be the fatal one.
        if last <= 10 * guessing and self.trainer.kernel.steps > 10:
            return
        start = Trainer(problem.program, [False] * len(self.trainer.initial), 256)
        ended = self.trainer.kernel.evaluate(self.samples, False)
        limit = 10 * max(guessing, start.kernel.evaluate(self.samples, False))
        if not ended <= limit and (self.kept is None or last > limit):
            if not math.isfinite(ended):
                self.kept = self.kept or self.trainer.read("PREVIOUS")
            sizes = [np.abs(layer.weight).max() for layer in self.trainer.read("CURRENT")]
            reason = f"it has the largest weights, and the loss has grown to {ended:.3g}"
            self.fail(self.trainer.kernel.steps, int(np.argmax(sizes)), reason)

    def fail(self, step: int, layer: int, reason: str) -> None:
        self.diverged = True
        raise DivergenceError(
            f"training diverged at step {step}, in layer {layer}: {reason}. "
            "The last finite weights are kept. "
            "Lower learning_rate, set clip_norm, scale the data, or use normalize=True"
        )
