"""One neuron, and Nitta & Buchholz's closed forms for its decision boundaries."""

import math
from typing import Any

import numpy as np

from hyperkernels._checks import Array, real_number, whole_number
from hyperkernels.activations.activation import Activation, ActivationLike
from hyperkernels.activations.activation import activation as find_activation
from hyperkernels.algebras import gate
from hyperkernels.algebras.algebra import HYPERBOLIC
from hyperkernels.algebras.gate import Numbers
from hyperkernels.algebras.hyperbolic import hyperbolic
from hyperkernels.networks.layers.dense import Dense
from hyperkernels.networks.levels import Levels, angle_between
from hyperkernels.networks.network import Network
from hyperkernels.networks.readouts import Quadrant, Readout, read_levels


class Neuron(Network):
    """A network of one unit, whose output's quadrant is its class.

    Args:
        weights: One number for each input.
        bias: One number.
        activation: A name or an `hk.activation`.
        readout: An `hk.Quadrant` sets the levels and the quadrants' labels.
        classes: As for `Network`.
    """

    is_neuron = True

    def __init__(
        self,
        weights: Numbers,
        bias: Numbers = 0,
        activation: ActivationLike = "split_step",
        readout: Readout = "quadrant",
        classes: Any = None,
    ) -> None:
        algebra, parts = gate.read(weights, "weights")
        if parts.ndim > 2 and parts.shape[:-2] != (1,):
            raise ValueError(
                f"a neuron's weights must have shape (inputs,), got {parts.shape[:-1]}"
            )
        row = gate.wrap(algebra, parts.reshape(1, -1, algebra.dim))
        super().__init__([Dense(row, bias, activation)], readout, classes)

    @staticmethod
    def with_angle(
        angle: float,
        inputs: int = 1,
        activation: ActivationLike = "split_step",
        levels: Numbers = None,
    ) -> "Neuron":
        """A hyperbolic neuron whose boundaries' normals are `angle` radians apart (0 to π)."""
        if not 0 <= real_number("angle", angle) <= math.pi:
            raise ValueError(f"angle must be in radians, from 0 to π, got {angle}")
        f, readout = find_activation(activation), Quadrant(levels)
        (diagonal, other), _ = Levels(f, HYPERBOLIC, readout.levels).slopes()
        plus = math.cos(angle / 2) * (diagonal - other)
        minus = math.sin(angle / 2) * (diagonal + other)
        size = math.hypot(plus, minus) * math.sqrt(2 * whole_number("inputs", inputs, 1))
        weights = hyperbolic(np.full(int(inputs), (plus + minus) / size), (plus - minus) / size)
        return Neuron(weights, 0, f, "quadrant" if levels is None else readout)

    @property
    def weights(self) -> Numbers:
        return self.layers[0].weight[0]

    @property
    def bias(self) -> Numbers:
        bias = self.layers[0].bias
        return None if bias is None else bias[0]

    @property
    def activation(self) -> Activation:
        return self.layers[0].activation  # type: ignore[no-any-return]

    def _levels(self, levels: Numbers) -> Levels:
        found = Levels.of(self)
        return found if levels is None else found._replace(given=read_levels(levels))

    def _real_layer(self) -> tuple[Array, Array]:
        (layer,) = self.layers
        bias = np.zeros(layer.algebra.dim) if self.bias is None else gate.parts(self.bias)
        return layer.real_matrix().astype(float), bias.astype(float)

    def crossing(self, levels: Numbers = None) -> Numbers:
        """The input, of shape (inputs,), nearest to 0 at which all the boundaries meet.

        `levels` are the readout's by default.
        """
        matrix, bias = self._real_layer()
        point, _, rank, _ = np.linalg.lstsq(matrix, self._levels(levels).net_input() - bias)
        if rank < len(matrix):
            raise ValueError("the boundaries are parallel, so they have no single crossing")
        return gate.wrap(self.algebra, point.reshape(-1, self.algebra.dim))

    def boundary_kind(self, levels: Numbers = None, tolerance: float = 1e-6) -> str:
        """One of "orthogonal", "parallel" and "neither", to within `tolerance` radians."""
        normals = self._levels(levels).slopes() @ self._real_layer()[0]
        if len(normals) != 2 or not normals.any(axis=1).all():
            raise ValueError(
                "this needs two boundaries: two components, and weights that are not 0"
            )
        angle = angle_between(normals[0], normals[1])
        if abs(angle - math.pi / 2) <= tolerance:
            return "orthogonal"
        return "parallel" if min(angle, math.pi - angle) <= tolerance else "neither"

    def level_curves(
        self, levels: Numbers = None, span: float = 4, points: int = 201
    ) -> list[Array]:
        """For one input x + uy, each component's level curve as a (points, 2) array of (x, y).

        The curves are traced while the other component of the net input runs over ±span.
        """
        matrix, bias = self._real_layer()
        if matrix.shape != (2, 2):
            raise ValueError(
                f"level curves need two real coordinates in all, got {matrix.shape[1]}"
            )
        found = self._levels(levels)
        t = np.linspace(-1, 1, whole_number("points", points, 2)) * real_number("span", span)
        if np.linalg.matrix_rank(matrix) == 2:
            return [np.linalg.solve(matrix, (curve - bias).T).T for curve in found.curves(t)]
        if not (found.are_straight() and matrix.any(axis=1).all()):
            raise ValueError("the weight has no inverse, so these curves have no closed form")
        return [
            (offset * normal + t[:, None] * [-normal[1], normal[0]]) / (normal @ normal)
            for normal, offset in zip(matrix, found.net_input() - bias, strict=True)
        ]
