"""`Network.gradients`."""

from typing import Any, NamedTuple

from hyperkernels._checks import Array
from hyperkernels.algebras.gate import Numbers
from hyperkernels.networks.predictor import Predictor
from hyperkernels.networks.training.data import pose, read_data
from hyperkernels.networks.training.objective import WHOLE_DATA_ROUND, Objective
from hyperkernels.networks.training.own_loss import LossFunction
from hyperkernels.networks.training.standard import in_callers_units
from hyperkernels.networks.training.validation import Part


class Gradient(NamedTuple):
    """The loss's gradient at one layer, real component by real component."""

    weight: Numbers
    bias: Numbers = None
    activation_bias: Array | None = None


def gradients(
    self: Predictor,
    x: Numbers,
    y: Any,
    *,
    loss: str | LossFunction | None = None,
    sample_weight: Any = None,
    class_weight: Any = None,
    training: bool = False,
) -> tuple[float, list[Gradient]]:
    """The mean loss, and a gradient for each layer with parameters, depth first.

    Each has `.weight`, `.bias` and `.activation_bias`. The arguments are those of `fit`. It sees
    the network as it predicts; with `training`, a `BatchNorm` takes the statistics of x, and still
    nothing is updated. For complex numbers the convention is PyTorch's.
    """
    problem = pose(self, x, y, loss)
    data = read_data(problem, x, y, sample_weight, class_weight)
    program = problem.program
    how = in_callers_units(self, only_trainable=False)._replace(by_batch=bool(training))
    lowered = self.lowered(program.graph.given.shape)
    if how.by_batch not in lowered.graphs:
        lowered.graphs[how.by_batch] = self.graph_for(how, lowered.program.graph)
    batch_size = data.size if how.by_batch or problem.own_loss else min(data.size, WHOLE_DATA_ROUND)
    objective = Objective(problem, lowered.graphs[how.by_batch], how, Part.whole(data), batch_size)
    value = objective.loss(
        objective.samples(Part.whole(data)), differentiating=True, by_batch=how.by_batch
    )
    found, results = objective.by_layer(objective.read("GRADIENT")), []
    for layer in self.trained_layers():
        numbers = {
            name: layer.as_numbers(name, parts, program.algebra)
            for name, parts in found[layer].items()
        }
        results.append(Gradient(**numbers))
    return value, results
