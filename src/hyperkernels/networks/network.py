"""The network that users hold: one that predicts, with the ways to make, fit and save it."""

from collections.abc import Sequence
from os import PathLike
from typing import Any, Self

from numpy.typing import DTypeLike

from hyperkernels.activations.activation import ActivationLike
from hyperkernels.algebras.algebra import Algebra
from hyperkernels.algebras.algebra import algebra as find_algebra
from hyperkernels.networks import conversion
from hyperkernels.networks.chain import read_shape
from hyperkernels.networks.files.models import save
from hyperkernels.networks.mlp import layers_for
from hyperkernels.networks.predictor import Predictor
from hyperkernels.networks.readouts import Readout
from hyperkernels.networks.tables import Targets
from hyperkernels.networks.training.fit import fit
from hyperkernels.networks.training.gradients import gradients


class Network(Predictor):
    """Layers of one algebra, and a readout that turns their outputs into classes.

    Inputs are (samples, inputs), or (..., inputs), in the network's algebra or real. It computes
    in the precision of its weights. A network is a layer too, and shares its layers with the
    network that holds it.

    Args:
        layers: Layers, activations or their names, and networks.
        readout: "real", "modulus", "quadrant", an `hk.Quadrant` or an `hk.Nearest`.
        classes: A label for each class. Otherwise the first `fit` on labels fixes them.
        algebra: That of the weights that it draws; by default the other layers', or real.
        inputs: The shape of one sample, if the first layer does not fix it.
        dtype: That of the weights that it draws: float32, unless this or another layer is float64.
        seed: For the weights that it draws.

    Attributes:
        columns: The column names of the data frame that it was fitted on, or None.
    """

    @staticmethod
    def mlp(
        algebra: str | Algebra,
        sizes: Sequence[int],
        activation: ActivationLike = None,
        *,
        readout: Readout = "real",
        classes: Any = None,
        normalize: bool | None = None,
        dtype: DTypeLike = "float32",
        seed: Any = None,
    ) -> "Network":
        """A new network with hidden layers of one activation and a linear last layer.

        Args:
            algebra: A name or an `hk.Algebra`.
            sizes: The inputs, each hidden layer's units, and the outputs.
            activation: "split_relu" by default. An erf gate given by name gets sigma = 3.
            readout: As for `Network`.
            classes: As for `Network`.
            normalize: Whether hidden layers normalise; by default, where the activation needs it.
            dtype: float32 or float64.
            seed: For the starting weights.
        """
        layers = layers_for(find_algebra(algebra), sizes, activation, normalize)
        return Network(
            layers, readout, classes, algebra=algebra, inputs=sizes[0], dtype=dtype, seed=seed
        )

    @staticmethod
    def from_sklearn(mlp: Any) -> "Network":
        """A copy of a fitted `MLPClassifier`, with its classes, or of an `MLPRegressor`."""
        net = Network(conversion.sklearn_layers(mlp), classes=getattr(mlp, "classes_", None))
        if not hasattr(mlp, "classes_"):
            net.targets = Targets(is_flat=mlp.n_outputs_ == 1, is_real=True)
        if hasattr(mlp, "feature_names_in_"):
            net.columns = tuple(mlp.feature_names_in_)
        return net

    @staticmethod
    def from_torch(
        module: Any, readout: Readout = "real", classes: Any = None, *, inputs: Any = None
    ) -> "Network":
        """A copy of a PyTorch module as it is in evaluation mode, or an error that names a part.

        Args:
            module: Of PyTorch's or our linear layers, convolutions, batch norms, pools and
                activations, with sums, products and concatenations.
            readout: As for `Network`.
            classes: As for `Network`.
            inputs: The shape of one sample, if the module needs it.
        """
        from hyperkernels.torch.to_layers import layers_of

        layers, algebra = layers_of(module, None if inputs is None else read_shape(inputs))
        return Network(layers, readout, classes, algebra=algebra, inputs=inputs)

    def to_torch(self) -> Any:
        """An equal `torch.nn.Sequential` in evaluation mode, with its own copy of the weights."""
        from hyperkernels.torch.to_module import module_of

        return module_of(self)

    gradients = gradients
    fit = fit

    def copy(self) -> Self:
        """A network with its own copy of the layers."""
        from copy import deepcopy

        return deepcopy(self)

    def save(self, path: str | PathLike[str]) -> None:
        """Write the model to exactly this path, atomically. `hk.load` reads it."""
        save(self, path)
