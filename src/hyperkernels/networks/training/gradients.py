"""`Network.gradients`."""

from typing import Any, NamedTuple

from hyperkernels._checks import Array
from hyperkernels.algebras.gate import Numbers
from hyperkernels.networks.predictor import Predictor
from hyperkernels.networks.training.data import pose, read_data
from hyperkernels.networks.training.objective import Objective
from hyperkernels.networks.training.standard import in_callers_units
from hyperkernels.networks.training.validation import Part

_BATCH_SIZE = 512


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
    loss: str | None = None,
    sample_weight: Any = None,
    class_weight: Any = None,
) -> tuple[float, list[Gradient]]:
    """The mean loss, and a gradient for each layer with parameters, depth first.

    Each has `.weight`, `.bias` and `.activation_bias`. The arguments are those of `fit`. It sees
    the network as it predicts. For complex numbers the convention is PyTorch's.
    """
    problem = pose(self, y, loss)
    data = read_data(problem, x, y, sample_weight, class_weight)
    training, program = in_callers_units(self, only_trainable=False), problem.program
    graphs = self.lowered().graphs
    if "gradients" not in graphs:
        graphs["gradients"] = self.graph_for(training)
    objective = Objective(
        graphs["gradients"], training, program.rule, min(len(data.x), _BATCH_SIZE)
    )
    value = objective.loss(objective.samples(Part.whole(data)), differentiating=True)
    found, results = objective.by_layer(objective.read("GRADIENT")), []
    for layer in self.trained_layers():
        numbers = {
            name: layer.as_numbers(name, parts, program.algebra)
            for name, parts in found[layer].items()
        }
        results.append(Gradient(**numbers))
    return value, results
