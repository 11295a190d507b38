"""`Network.gradients` and `Network.fit`."""

import math
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from hyperkernels._checks import Array, one_of, real_number, require_memory, whole_number
from hyperkernels._progress import progress_bar
from hyperkernels.algebras import gate
from hyperkernels.algebras.frames import column_names
from hyperkernels.algebras.gate import Numbers
from hyperkernels.networks.data import pose, read_data
from hyperkernels.networks.history import History
from hyperkernels.networks.patience import Patience
from hyperkernels.networks.run import OptimizerState, Run
from hyperkernels.networks.standard import Standard
from hyperkernels.networks.trainer import Parameters, Trainer
from hyperkernels.networks.validation import Part, split

if TYPE_CHECKING:
    from hyperkernels.networks.network import Network


class Gradient(NamedTuple):
    """The loss's gradient at one layer, real component by real component."""

    weight: Numbers
    bias: Numbers
    activation_bias: Array | None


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
    samples = Standard(self.layers, problem, data, wanted=False).samples(Part.whole(data))
    value = trainer.kernel.evaluate(samples, True)
    return value, [
        Gradient(
            gate.wrap(program.algebra, weight),
            gate.wrap(program.algebra, bias) if layer.has_bias else None,
            None if shifts is None else shifts[:, 0],
        )
        for layer, (weight, bias, shifts) in zip(self.layers, trainer.read("GRADIENT"), strict=True)
    ]


def fit(
    self: "Network",
    x: Numbers,
    y: Any,
    *,
    loss: str | None = None,
    optimizer: str = "adam",
    learning_rate: float | None = None,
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
    patience: int | str | None = "auto",
    shuffle: bool = True,
    standardize: bool = True,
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
        learning_rate: The rate at the first step: 0.01, or 0.01 (8 / n)² for n > 8 layers.
        schedule: "cosine" lowers the rate to 0 over this call; "constant" keeps it.
        epochs: By default 100, or as many as make 2,000 steps on a small data set.
        batch_size: Samples in each step.
        momentum: SGD's momentum, or Adam's β₁.
        second_momentum: Adam's β₂.
        weight_decay: Each step scales weights, not biases, by 1 - rate × weight_decay.
        clip_norm: The greatest length of the whole gradient.
        sample_weight: One weight for each sample.
        class_weight: A dict or Series by label, one weight for each class, or "balanced".
        classes: All the labels, if `y` may lack some.
        validation: (x, y), (x, y, weights), or the share of samples to hold out at random, the
            same of each class. The weights of the epoch with the least validation loss are kept.
        patience: With validation, stop after this many epochs without a better loss. Under the
            cosine schedule the rate halves each time that a quarter of them pass. "auto" is 20
            under a constant rate. Under the cosine schedule it trains in rounds of the default
            length, each with its own cosine, and stops after one that gains nothing.
        shuffle: Whether each epoch has a new order.
        standardize: Whether weights that we drew take on the data's centre and spread, and
            training acts in those units.
        resume: Go on from the optimiser's state after the last fit.
        seed: For the shuffling and the held-out share.
        progress: Whether to show a bar; by default, on long fits in a terminal or notebook.

    Raises:
        DivergenceError: If the loss or a weight blows up.

    Warns:
        NoProgressWarning: If a fit that does not resume ends no better than a constant.
    """
    problem = pose(self, y, loss, classes)
    data = read_data(problem, x, y, sample_weight, class_weight)
    shuffle_key, split_key = np.random.default_rng(seed).integers(1, 2**62, 2).tolist()
    columns = problem.program.columns or column_names(x)
    problem = problem._replace(program=problem.program._replace(columns=columns))
    part, held_out = split(problem, data, validation, split_key)
    count = len(part.chosen)
    batch_size = min(whole_number("batch_size", batch_size, 1), count)
    usual_epochs = max(100, math.ceil(2000 / math.ceil(count / batch_size)))
    epochs = usual_epochs if epochs is None else whole_number("epochs", epochs, 0)
    require_memory((epochs,), 16)
    waiting = Patience(patience, epochs, usual_epochs, anneals=schedule == "cosine")
    state = self.optimizer_state if resume else None
    if learning_rate is None:  # every layer's step moves the outputs, and each amplifies the last
        learning_rate = 0.01 * min(1, 8 / len(self.layers)) ** 2
    recipe = {
        "adam": one_of("optimizer", optimizer, ("adam", "sgd")) == "adam",
        "cosine": one_of("schedule", schedule, ("cosine", "constant")) == "cosine",
        "learning_rate": real_number("learning_rate", learning_rate, least=0),
        "momentum": _fraction("momentum", momentum),
        "second_momentum": _fraction("second_momentum", second_momentum),
        "weight_decay": real_number("weight_decay", weight_decay, least=0),
        "clip_norm": 0 if clip_norm is None else real_number("clip_norm", clip_norm, positive=True),
        "period": epochs if held_out is None else waiting.period,
        "shuffle": bool(shuffle),
        "seed": shuffle_key + (state.epochs if state else 0),
    }
    standard = Standard(self.layers, problem, data, bool(standardize))
    trainer = _start(standard, batch_size, state, optimizer)
    run = Run(trainer, standard, part, recipe, epochs)
    try:
        with progress_bar(progress, "fit") as report:
            history = run.all(report) if held_out is None else run.best(held_out, waiting, report)
        run.judge(history, warns=not resume)
    finally:
        trained = run.kept or trainer.read("CURRENT")
        standard.keep(trained)
        self.columns, self.targets = columns, problem.targets
        if problem.classes is not None:
            self.fixed_classes = problem.classes
        self.optimizer_state = None
        if not run.diverged:
            finished = trainer.kernel.steps // math.ceil(count / batch_size)
            self.optimizer_state = OptimizerState(
                optimizer,
                standard.loss_unit,
                trainer.kernel.updates,
                finished + (state.epochs if state else 0),
                trained,
                trainer.read("FIRST_MOMENT"),
                trainer.read("SECOND_MOMENT"),
            )
    return history


def _fraction(name: str, value: Any) -> float:
    if real_number(name, value, least=0) >= 1:
        raise ValueError(f"{name} must be below 1, got {value!r}")
    return float(value)


def _start(
    standard: Standard, batch_size: int, state: OptimizerState | None, optimizer: str
) -> Trainer:
    layers, program = standard.layers, standard.program
    trainable = [bool(layer.trainable) for layer in layers]
    if not any(trainable):
        raise ValueError("every layer is frozen (trainable=False), so there is nothing to fit")
    if len({id(layer) for layer in layers if layer.trainable}) < sum(trainable):
        raise ValueError("a trainable layer appears twice in the network: give each its own Dense")
    initial = [Parameters(s.weight, s.bias, s.shifts) for s in program.steps]
    if state is not None:
        same_shapes = _shapes(state.parameters) == _shapes(initial)
        if (state.optimizer, state.loss_unit) != (optimizer, standard.loss_unit) or not same_shapes:
            raise ValueError(
                f"cannot resume: the last fit used {state.optimizer!r}, and the optimizer, the "
                "units and the layers' shapes must stay the same"
            )
        for index, left in enumerate(standard.in_callers_units(state.parameters)):
            now: Any = (
                layers[index].weight_parts,
                layers[index].bias_parts,
                layers[index].shift_parts,
            )
            if all(np.array_equal(now[k], left[k]) for k in range(3)):  # type: ignore[arg-type]
                initial[index] = state.parameters[index]
    steps = [step._replace(**p._asdict()) for step, p in zip(program.steps, initial, strict=True)]
    trainer = Trainer(program._replace(steps=steps), trainable, batch_size, fitting=True)
    trainer.write("CURRENT", initial)
    trainer.write("PREVIOUS", initial)
    if state is not None:
        trainer.kernel.updates = state.updates
        trainer.write("FIRST_MOMENT", state.first_moments)
        trainer.write("SECOND_MOMENT", state.second_moments)
    return trainer


def _shapes(layers: list[Parameters]) -> list[Any]:
    return [(layer.weight.shape, layer.shifts is None) for layer in layers]
