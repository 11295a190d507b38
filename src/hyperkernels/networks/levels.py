"""Where an activation's components reach their levels, in the plane of its net input."""

from typing import Any, NamedTuple

import numpy as np

from hyperkernels._checks import Array
from hyperkernels.activations.activation import Activation
from hyperkernels.algebras import gate
from hyperkernels.algebras.algebra import COMPLEX, REAL, Algebra
from hyperkernels.networks.layers.dense import Dense
from hyperkernels.networks.network import Network
from hyperkernels.networks.readouts import Quadrant, default_levels, is_split, levels_for, work_out


def angle_between(a: Array, b: Array) -> Any:
    """Along the last axis. Unlike an arccosine, this keeps its digits near 0 and π."""
    with np.errstate(invalid="ignore"):
        a, b = (v / np.abs(v).max(axis=-1, keepdims=True) for v in (a, b))
        a, b = (v / np.linalg.norm(v, axis=-1, keepdims=True) for v in (a, b))
    return 2 * np.arctan2(np.linalg.norm(a - b, axis=-1), np.linalg.norm(a + b, axis=-1))


class Levels(NamedTuple):
    f: Activation
    algebra: Algebra
    given: Array | None

    @staticmethod
    def of(net: Network) -> "Levels":
        is_plain = [type(layer) for layer in net.layers] == [Dense] and not net.layers[0].normalize
        if not is_plain or net.classifier()[1].kind != "QUADRANT":
            raise ValueError(
                "closed forms need one plain unit with a quadrant readout: give the points as at="
            )
        given = net.readout.levels if isinstance(net.readout, Quadrant) else None
        return Levels(net.layers[0].activation, net.algebra, given)

    def are_straight(self) -> bool:
        return is_split(self.f, self.algebra) or self._on_net_input()

    def _on_net_input(self) -> bool:
        return work_out(Quadrant(self.given), self.algebra, 1, self.f).on_net_input

    def _values(self) -> Array:
        return levels_for(self.given, self.f, self.algebra)

    def _no_closed_form(self) -> ValueError:
        return ValueError(
            f"the {self.algebra.name} {self.f.name} has no closed form here: "
            "use hk.boundary_normals(at=...) or a sweep's curves()"
        )

    def net_input(self) -> Array:
        """The net input at which every component is at its level."""
        levels, lift = self._values(), self.f.lift(self.algebra)
        if self._on_net_input() or (
            self.f.definition.function in ("SIGMOID", "TANH", "ATAN")
            and np.array_equal(levels, default_levels(self.f, self.algebra))
        ):
            return np.zeros(self.algebra.dim)
        if lift == "SPLIT":
            return self._real_inverse(levels)
        if lift == "HYPERBOLIC":
            plus, minus = self._real_inverse(levels[0] + levels[1] * np.array([1, -1]))
            return np.array([(plus + minus) / 2, (plus - minus) / 2])
        return gate.parts(self._complex_inverse(complex(*levels[:2])))

    def _real_inverse(self, levels: Array) -> Array:
        from scipy.optimize import brentq

        def real(x: float) -> float:
            out = np.empty(1)
            self.f.compiled(REAL, out.dtype).value(np.array([x]), out)
            return float(out[0])

        if not all(real(-1e15) < level < real(1e15) for level in levels):
            raise ValueError(
                f"the levels {self._values()} never meet: they are outside the range of the "
                f"{self.algebra.name} {self.f.name}"
            )
        roots = [
            brentq(lambda x, c: real(x) - c, -1e15, 1e15, (level,), 1e-16, maxiter=500)
            for level in levels
        ]
        return np.array(roots)

    def _complex_inverse(self, w: Any) -> Any:
        inverses: dict[str, Any] = {
            "sigmoid": lambda w: np.log(w / (1 - w)),
            "tanh": np.arctanh,
            "atan": np.tan,
        }
        if self.algebra is not COMPLEX or self.f.name not in inverses:
            raise self._no_closed_form()
        with np.errstate(divide="ignore", invalid="ignore"):
            return inverses[self.f.name](np.asarray(w))

    def slopes(self) -> Array:
        """The Jacobian where the levels meet; for a split activation, only its directions."""
        if is_split(self.f, self.algebra):
            return np.eye(self.algebra.dim)
        return self.f.jacobian(gate.wrap(self.algebra, self.net_input()))

    def curves(self, t: Array) -> list[Array]:
        """Each component's level curve, as (len(t), 2)."""
        if self.are_straight():
            first, second = (np.full_like(t, level) for level in self.net_input())
            return [np.stack([first, t], 1), np.stack([t, second], 1)]
        real, other = self._values()
        if self.algebra is COMPLEX:
            values = real + 1j * t, t + 1j * other
            return [gate.parts(self._complex_inverse(w)) for w in values]
        if self.f.lift(self.algebra) != "HYPERBOLIC" or self.f.name not in ("sigmoid", "tanh"):
            raise self._no_closed_form()
        rate = 1
        if self.f.name == "tanh":  # tanh z = 2 sigmoid(2z) - 1
            real, other, rate = (real + 1) / 2, other / 2, 2
        if not (0 < real < 1 and abs(other) < 0.5):
            raise ValueError(f"the levels {self._values()} are outside the range of {self.f.name}")
        cosh = np.cosh(rate * t)
        first = np.arctanh(2 * real - 1) + np.arcsinh((real - 0.5) * cosh / np.sqrt(real - real**2))
        second = np.arctanh(2 * other) + np.arcsinh(other * cosh / np.sqrt(0.25 - other**2))
        return [np.stack([first / rate, t], 1), np.stack([t, second / rate], 1)]
