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
from hyperkernels.networks.training.data import Problem, pose, read_data
from hyperkernels.networks.training.history import History
from hyperkernels.networks.training.objective import WHOLE_DATA_ROUND, Objective
from hyperkernels.networks.training.own_loss import LossFunction
from hyperkernels.networks.training.patience import Patience
from hyperkernels.networks.training.run import Callback, Run
from hyperkernels.networks.training.standard import in_callers_units, in_standard_units
from hyperkernels.networks.training.validation import split
from hyperkernels.networks.training.verdict import judge
from hyperkernels.networks.training.whole_data import MOST_LM_PARAMETERS


def fit(
    self: Predictor,
    x: Numbers,
    y: Any,
    *,
    loss: str | LossFunction | None = None,
    optimizer: str = "adam",
    learning_rate: float | None = None,
    schedule: str = "cosine",
    epochs: int | None = None,
    batch_size: int = 64,
    momentum: float = 0.9,
    second_momentum: float = 0.999,
    epsilon: float = 1e-8,
    weight_decay: float = 0,
    clip_norm: float | None = None,
    sample_weight: Any = None,
    class_weight: Any = None,
    classes: Any = None,
    validation: Any = None,
    patience: int | str | None = "auto",
    callback: Callback | None = None,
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
        loss: "cross_entropy" or "squared", if `y` does not make it plain. Or a function of a
            batch's outputs and targets that returns their mean loss and its gradient at the
            outputs. For labels it gets their indices in `classes`.
        optimizer: "adam" or "sgd". Or "lbfgs" or, for the squared error, "lm"
            (Levenberg–Marquardt): each of their epochs is one step on all the data, they have no
            rate, batches or dropout, and they stop early once no step gains anything.
        learning_rate: The rate at the first step: 0.01, or 0.01 (8 / n)² at a depth of n > 8.
        schedule: "cosine" lowers the rate to 0 over this call; "constant" keeps it.
        epochs: By default 100, or as many as make 2,000 batches on a small data set.
        batch_size: Samples in each step.
        momentum: SGD's momentum, or Adam's β₁.
        second_momentum: Adam's β₂.
        epsilon: What Adam adds to the gradient's size before it divides by it.
        weight_decay: Each step scales weights, not biases, by 1 - rate × weight_decay.
            "lbfgs" and "lm" minimise the loss plus ½ weight_decay |weights|².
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
        callback: Called after each epoch with its index and the `History` so far, while the
            network holds that epoch's weights. A true result stops the fit.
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
    part, held_out = split(self, problem, data, validation, split_key)
    count = len(part.chosen)
    batch_size = min(whole_number("batch_size", batch_size, 1), count)
    usual_epochs = max(100, math.ceil(2000 / math.ceil(count / batch_size)))
    one_of("optimizer", optimizer, ("adam", "sgd", "lbfgs", "lm"))
    takes_batches = optimizer in ("adam", "sgd")
    if not takes_batches:
        _require_suited(self, problem, optimizer, learning_rate=learning_rate, clip_norm=clip_norm)
        is_one_batch = problem.own_loss or _trains_statistics(self)
        batch_size, usual_epochs = count if is_one_batch else min(count, WHOLE_DATA_ROUND), 100
    if not (callback is None or callable(callback)):
        raise TypeError(f"callback must be a function of (epoch, history), got {callback!r:.80}")
    epochs = usual_epochs if epochs is None else whole_number("epochs", epochs, 0)
    require_memory((epochs,), 16)
    waiting = Patience(
        patience, epochs, usual_epochs, anneals=takes_batches and schedule == "cosine"
    )
    state = self.optimizer_state if resume else None
    if learning_rate is None:  # every layer's step moves the outputs, and each amplifies the last
        learning_rate = 0.01 * min(1, 8 / _depth(problem.program.graph)) ** 2
    recipe = {
        "adam": optimizer == "adam",
        "cosine": one_of("schedule", schedule, ("cosine", "constant")) == "cosine",
        "learning_rate": real_number("learning_rate", learning_rate, least=0),
        "momentum": _fraction("momentum", momentum),
        "second_momentum": _fraction("second_momentum", second_momentum),
        "epsilon": real_number("epsilon", epsilon, positive=True),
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
    training = training._replace(rebased=optimizer != "lm")
    graph = self.graph_for(training, problem.program.graph)
    objective = Objective(problem, graph, training, part, batch_size, unit)
    run = Run(self, objective, part, recipe, epochs, settings=(optimizer, bool(standardize)))
    run.estimates = not resume  # a fit in many short calls is better served by the moving ones
    if state is not None:
        run.resume(state)
    self.columns, self.targets = columns, problem.targets
    if problem.classes is not None:
        self.fixed_classes = problem.classes
    try:
        with progress_bar(progress, "fit") as report:
            history = run.train(held_out, waiting, callback, report)
        run.settle_statistics()
        judge(run, history, warns=not resume)
    finally:
        self.optimizer_state = run.finish()
    return history


def _trains_statistics(net: Predictor) -> bool:
    return any(layer.whitens and layer.trainable for layer in net.trained_layers())


def _require_suited(net: Predictor, problem: Problem, optimizer: str, **unused: Any) -> None:
    for name, value in unused.items():
        if value is not None:
            raise ValueError(f"{optimizer!r} finds its own step lengths, so it takes no {name}")
    if optimizer != "lm":
        return
    remedy = 'use optimizer="lbfgs"'
    if problem.own_loss or problem.targets is None:
        came = "a loss function" if problem.own_loss else 'class labels (or pass loss="squared")'
        raise ValueError(f'"lm" is for the squared error: {remedy} for {came}')
    if _trains_statistics(net):
        raise ValueError(f'"lm" cannot train a BatchNorm: freeze it, or {remedy}')
    if net.parameter_count > MOST_LM_PARAMETERS:
        raise ValueError(
            f'"lm" trains at most {MOST_LM_PARAMETERS:,} real parameters, and this network has '
            f"{net.parameter_count:,}: {remedy}"
        )


def _fraction(name: str, value: Any) -> float:
    if real_number(name, value, least=0) >= 1:
        raise ValueError(f"{name} must be below 1, got {value!r}")
    return float(value)


def _depth(graph: Graph) -> int:
    """The most matrices of weights that a signal goes through."""
    depths = [0]
    for node in graph.nodes:
        depths.append(max(depths[x.number] for x in node.sources) + node.has_matrix)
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
