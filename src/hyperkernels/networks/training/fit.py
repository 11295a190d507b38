"""`Network.fit`."""

import math
from collections import Counter
from typing import Any

import numpy as np

from hyperkernels._checks import one_of, real_number, require_memory, whole_number
from hyperkernels._progress import progress_bar
from hyperkernels.algebras.frames import column_names
from hyperkernels.algebras.gate import Numbers
from hyperkernels.networks.graph import Graph
from hyperkernels.networks.lowering import walk
from hyperkernels.networks.predictor import Predictor
from hyperkernels.networks.training.data import pose, read_data
from hyperkernels.networks.training.history import History
from hyperkernels.networks.training.objective import Objective
from hyperkernels.networks.training.patience import Patience
from hyperkernels.networks.training.run import Run
from hyperkernels.networks.training.standard import in_callers_units, in_standard_units
from hyperkernels.networks.training.validation import split


def fit(
    self: Predictor,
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
        x: (samples, inputs), or (samples, channels, *positions). It is read a batch at a time, in
            either precision, with any strides. Samples may lie on several leading axes.
        y: Class labels (one-dimensional integers, booleans or strings), or targets.
        loss: "cross_entropy" or "squared", if `y` does not make it plain.
        optimizer: "adam" or "sgd".
        learning_rate: The rate at the first step: 0.01, or 0.01 (8 / n)² at a depth of n > 8.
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
    problem = pose(self, x, y, loss, classes)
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
        learning_rate = 0.01 * min(1, 8 / _depth(problem.program.graph)) ** 2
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
    _require_trainable(self)
    if standardize:
        training, unit = in_standard_units(self, problem.program.graph.given.shape, data)
    else:
        training, unit = in_callers_units(self, only_trainable=True), 1.0
        training = training._replace(is_fit=True, by_batch=True)
    objective = Objective(
        self.graph_for(training, problem.program.graph),
        training,
        problem.program.rule,
        batch_size,
        unit,
    )
    run = Run(self, objective, part, recipe, epochs, settings=(optimizer, bool(standardize)))
    run.estimates = not resume  # a fit in many short calls is better served by the moving ones
    if state is not None:
        run.resume(state)
    try:
        with progress_bar(progress, "fit") as report:
            history = run.all(report) if held_out is None else run.best(held_out, waiting, report)
        run.settle_statistics(batch_size)
        run.judge(history, warns=not resume)
    finally:
        self.optimizer_state = run.finish(batch_size)
        self.columns, self.targets = columns, problem.targets
        if problem.classes is not None:
            self.fixed_classes = problem.classes
    return history


def _fraction(name: str, value: Any) -> float:
    if real_number(name, value, least=0) >= 1:
        raise ValueError(f"{name} must be below 1, got {value!r}")
    return float(value)


def _depth(graph: Graph) -> int:
    """The most matrices of weights that a signal goes through."""
    depths = [0]
    for node in graph.nodes:
        depths.append(max(depths[x.number] for x in node.sources) + ("fast" in node.settings))
    return max(1, depths[-1])


def _require_trainable(net: Predictor) -> None:
    appearances = Counter(layer for layer in net.trained_layers() if layer.trainable)
    if not appearances:
        raise ValueError(
            "every layer is frozen (trainable=False) or has no parameters: there is nothing to fit"
        )
    for layer, count in appearances.items():
        if count > 1:
            place = next(place for held, place in walk(net) if held is layer)
            raise ValueError(
                f"{type(layer).__name__} {place} is trainable and appears twice in the network: "
                "give each place its own copy, or freeze it"
            )
