"""What layers with a matrix share: a weight and a bias, given or drawn, and their units."""

import math
import numbers
from typing import Any

import numpy as np

from hyperkernels._checks import Array, require_finite, whole_number
from hyperkernels._nodes import Products, Shape
from hyperkernels.activations.activation import ActivationLike
from hyperkernels.algebras import gate
from hyperkernels.algebras.algebra import Algebra
from hyperkernels.algebras.gate import Numbers
from hyperkernels.algebras.products import matmul
from hyperkernels.networks.drawing import Drawing, Probe
from hyperkernels.networks.files.records import Reader, Record, Writer, flag
from hyperkernels.networks.layers.trained import TrainedLayer
from hyperkernels.networks.linear import per_unit
from hyperkernels.networks.lowering import Builder, Parameters
from hyperkernels.networks.units import LayerUnits, Settling, Units

_THIN = 2  # inputs or outputs, up to which mixing costs what a fast scheme saves


class WeightedLayer(TrainedLayer):
    def __init__(
        self, weight: Numbers, bias: Numbers, activation: ActivationLike, trainable: bool
    ) -> None:
        self._parts = {}
        if isinstance(weight, numbers.Integral) and not isinstance(weight, bool):
            self._size = whole_number("a layer's size", weight, 1)
            self._first_bias = bias
            if not _is_zero_or_none(bias):
                self._first_bias = gate.wrap(*_own_copy(bias, self._size))
        else:
            self._set_numbers(weight, bias)
        super().__init__(activation, trainable)

    def _check_weight(self, shape: Shape) -> None:
        raise NotImplementedError

    def _set_numbers(self, weight: Numbers, bias: Numbers) -> None:
        if _is_zero_or_none(bias):
            algebra, weights = gate.read(weight, "weight")
            offsets = np.zeros(algebra.dim, weights.dtype)  # an algebra without a unit has a 0 too
        else:
            algebra, (weights, offsets) = gate.read_together(weight, bias)
        self._check_weight(weights.shape[:-1])
        offsets = per_unit(offsets, len(weights))
        dtype = gate.precision(weights, offsets)
        require_finite("weight", weights)
        require_finite("bias", offsets)
        weights, offsets = (
            np.array(gate.embedded(parts, algebra), dtype, order="C")
            for parts in (weights, offsets)
        )
        self._set_parts(weight=weights, bias=None if _is_false(bias) else offsets)
        self._algebra, self._size, self.is_drawn = algebra, len(weights), False

    @property
    def weight(self) -> Numbers:
        return self.as_numbers("weight", self._part("weight"), self._algebra)

    @weight.setter
    def weight(self, weight: Numbers) -> None:
        weight, before = self._own(weight, "weight"), self._part("weight").shape[:-1]
        self._check_weight(weight.shape)
        bias, shifts = self.bias, self.activation_bias
        if len(weight) != before[0]:  # only a value that all the units share can carry over
            for name, parts in self._parts.items():
                if name != "weight" and (parts != parts[0]).any():
                    raise ValueError(
                        f"a weight with {len(weight)} outputs does not fit this layer's {name}, "
                        f"which has {len(parts)}: set that to one number first, or make a new layer"
                    )
            bias, shifts = (None if each is None else each[:1] for each in (bias, shifts))
        self._set_numbers(weight, False if bias is None else bias)
        if shifts is not None:
            self.activation_bias = shifts
        if weight.shape != before:
            self.units = LayerUnits()

    @property
    def bias(self) -> Numbers:
        self._part("weight")
        parts = self._parts.get("bias")
        return None if parts is None else self.as_numbers("bias", parts, self._algebra)

    @bias.setter
    def bias(self, bias: Numbers) -> None:
        self._set_numbers(self.weight, bias if _is_zero_or_none(bias) else self._own(bias, "bias"))
        if "bias" not in self._parts:  # centres fold into a bias
            self.units = LayerUnits()

    def _own(self, value: Numbers, name: str) -> Numbers:
        parts = gate.embedded(gate.read_as(value, self.algebra, name), self.algebra)
        with np.errstate(over="ignore"):  # what overflows is refused as not finite
            return gate.wrap(self.algebra, parts.astype(self._part("weight").dtype))

    @property
    def inputs(self) -> int:
        raise NotImplementedError

    @property
    def outputs(self) -> int:
        return self._size

    def _bias_or_zeros(self, parameters: Parameters) -> Array:
        weight = parameters["weight"]
        return parameters.get("bias", np.zeros((len(weight), weight.shape[-1]), weight.dtype))

    def _product_arguments(self, builder: Builder) -> dict[str, Any]:
        """For `builder.add`: the weights as a matrix, the bias as a row, and the schemes."""
        held, algebra = builder.parameters(), builder.algebra
        if self._algebra is not algebra and self._algebra != algebra:
            algebra.require_unit("real numbers")
        weight = held["weight"].reshape(self._size, -1, held["weight"].shape[-1])
        parameters = {"weight": weight} | ({"bias": held["bias"][None]} if "bias" in held else {})
        fast = algebra.direct if min(weight.shape[:2]) <= _THIN else algebra.scheme
        schemes = {"fast": Products(fast), "direct": Products(algebra.direct)}
        return {"parameters": parameters, "is_affine": True, **schemes}

    # Starting weights.

    def _draw(self, drawing: Drawing, probe: Probe, shape: Shape, lean: float = 0) -> None:
        """`lean` is the size of a real part, of either sign, that is added to each bias."""
        algebra, rng, inputs = drawing.algebra, drawing.rng, math.prod(shape[1:])
        # Gaussian components: for complex weights, a Rayleigh modulus and a uniform phase.
        weight = rng.standard_normal((*shape, algebra.dim), drawing.dtype)
        weight /= math.sqrt(inputs * algebra.spread) * probe.size()
        # With few inputs and no bias, every unit would bend at the same point.
        bias = rng.standard_normal((self._size, algebra.dim), drawing.dtype)
        is_hidden = self is not drawing.last or not self._is_linear()
        bias *= is_hidden / math.sqrt(inputs * algebra.dim)
        if lean:
            bias[:, 0] += rng.choice([-lean, lean], self._size)
        if probe.offset.any():
            rows = gate.wrap(algebra, weight.reshape(self._size, inputs, -1))
            offsets = np.broadcast_to(probe.offset, (inputs, algebra.dim))
            bias -= gate.parts(matmul(rows, gate.wrap(algebra, offsets)))
        given = self._first_bias
        is_ours = given is None or isinstance(given, bool | np.bool_)
        drawn = gate.wrap(algebra, bias) if is_ours and not _is_false(given) else given
        self._set_numbers(gate.wrap(algebra, weight), drawn)
        self._parts = {k: v.astype(drawing.dtype, copy=False) for k, v in self._parts.items()}
        self.activation, self.is_drawn = self._activation, is_ours or _is_zero_or_none(given)

    # Units.

    def _is_linear(self) -> bool:
        return self._activation.name == "identity"

    def _by_rows(self, units: LayerUnits) -> list[tuple[slice, LayerUnits]]:
        """Groups of rows of the weight's matrix, each with the units of its columns and rows."""
        return [(slice(None), units)]

    def wants(self, wanted: Units | None) -> Units | None:
        return self.units.inputs

    def can_write_units(self) -> bool:
        return bool(self.trainable) and self._is_linear() and self.is_drawn

    def settle(self, settling: Settling, given: Units | None, wanted: Units | None) -> Units | None:
        algebra, is_linear = settling.algebra, self._is_linear()
        units = LayerUnits(self.units.inputs, self.units.outputs if is_linear else None)
        if not self.trainable:
            return units.outputs
        takes_units = (given or wanted) and self.is_drawn
        if not (takes_units or any(units)):
            settling.parameters[self] = self._parts
            return None
        weight, bias = (a.astype(np.float64) for a in self._as_matrices(self._parts, algebra))
        if takes_units:  # such weights are meant for standard units
            taken = (given, wanted if is_linear else None)
            units = LayerUnits(*(each and each.usable("bias" in self._parts) for each in taken))
            for rows, (columns, _) in self._by_rows(LayerUnits(given)):
                if columns and "bias" in self._parts:  # a constant column's would never train
                    weight[rows, columns.spread == 0] = 0
        else:
            for rows, own in self._by_rows(units):
                weight[rows], bias[rows] = own.to_standard(algebra, weight[rows], bias[rows])
        settling.units[self] = units
        settling.parameters[self] = self._from_matrices(self._parts, weight, bias)
        return units.outputs

    def _as_matrices(self, parameters: Parameters, algebra: Algebra) -> tuple[Array, Array]:
        weight = gate.embedded(parameters["weight"], algebra)
        bias = gate.embedded(self._bias_or_zeros(parameters), algebra)
        return weight.reshape(self._size, -1, algebra.dim), bias

    def _from_matrices(self, like: Parameters, weight: Array, bias: Array) -> Parameters:
        changed = {"weight": weight.reshape(*like["weight"].shape[:-1], -1), "bias": bias}
        return {name: np.ascontiguousarray(changed.get(name, like[name])) for name in like}

    def in_callers_units(
        self, trained: Parameters, units: LayerUnits, algebra: Algebra
    ) -> Parameters:
        if any(units):
            weight, bias = (a.copy() for a in self._as_matrices(trained, algebra))
            for rows, own in self._by_rows(units):
                weight[rows], bias[rows] = own.to_callers(algebra, weight[rows], bias[rows])
            trained = self._from_matrices(trained, weight, bias)
        return {name: parts.copy() for name, parts in trained.items()}

    # Files.

    def record(self, writer: Writer) -> Record:
        return super().record(writer) | {
            "weight": writer.array("weight", self._part("weight")),
            "bias": writer.array("bias", self._bias_or_zeros(self._parts)),
            "has_bias": "bias" in self._parts,
        }

    @staticmethod
    def _saved_numbers(reader: Reader, record: Record) -> tuple[Numbers, Numbers]:
        weight = reader.numbers(record, "weight")
        return weight, reader.numbers(record, "bias") if flag(record, "has_bias") else False

    def _describe(self, options: str) -> str:
        size = f"{self._algebra.name}, {self.inputs} -> " if self._parts else ""
        has_bias = "bias" in self._parts if self._parts else not _is_false(self._first_bias)
        options += ", bias=False" * (not has_bias) + ", trainable=False" * (not self.trainable)
        return f"{type(self).__name__}({size}{self.outputs}, {self._activation.name}{options})"


def _own_copy(bias: Numbers, units: int) -> tuple[Algebra, Array]:
    algebra, parts = gate.read(bias, "bias")
    return algebra, per_unit(parts, units).copy()


def _is_false(bias: Numbers) -> bool:
    return bias is False or bias is np.False_


def _is_zero_or_none(bias: Numbers) -> bool:
    is_zero = type(bias) in (int, float) and bias == 0
    return is_zero or bias is None or isinstance(bias, bool | np.bool_)
