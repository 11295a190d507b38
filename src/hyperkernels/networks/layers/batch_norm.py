"""Batch normalisation that whitens the components of each channel."""

from typing import Any, Self

import numpy as np

from hyperkernels._checks import Array, DType, real_number, require_finite
from hyperkernels._nodes import Shape, Value
from hyperkernels.activations.activation import ActivationLike
from hyperkernels.algebras import gate
from hyperkernels.algebras.algebra import Algebra
from hyperkernels.algebras.gate import Numbers
from hyperkernels.networks.drawing import Drawing, Probe
from hyperkernels.networks.files.records import Reader, Record, Writer
from hyperkernels.networks.layers.trained import TrainedLayer, after_normalizing
from hyperkernels.networks.lowering import Builder, Parameters
from hyperkernels.networks.units import LayerUnits, Settling, Units

_ARRAYS = ("weight", "bias", "running_mean", "running_covariance")


def _array(name: str, description: str) -> property:
    def get(self: "BatchNorm") -> Numbers:
        self._part("weight")
        return self.as_numbers(name, (self._parts | self._constants)[name], self._algebra)

    def set_(self: "BatchNorm", value: Numbers) -> None:
        like = self._part("weight"), (self._parts | self._constants)[name]
        if name in self.real_parameters:
            parts = gate.read_reals(value, name)[..., None]
        else:
            parts = gate.embedded(gate.read_as(value, self._algebra, name), self._algebra)
        self._store(name, _broadcast(name, parts, like[1].shape, like[0].dtype))
        self.is_drawn = False

    return property(get, set_, doc=description)


def _broadcast(name: str, parts: Array, shape: Shape, dtype: DType) -> Array:
    if parts.shape not in (shape, shape[1:]):
        raise ValueError(f"{name} must have shape {shape[:-1]}, got {parts.shape[:-1]}")
    with np.errstate(over="ignore"):  # what overflows is refused as not finite
        copy = np.array(np.broadcast_to(parts, shape), dtype, order="C")
    require_finite(name, copy)
    return copy


class BatchNorm(TrainedLayer):
    """Centres each channel and whitens its components; then weight @ z + bias, and an activation.

    Whitening multiplies by the symmetric inverse root of the components' covariance plus eps I.
    `fit` takes the statistics of each batch, and ends by estimating the running ones afresh. Every
    other call takes the running ones, and so does a frozen layer.

    Args:
        activation: A name or an `hk.activation`; the identity by default. An erf gate given by
            name gets sigma = 3, as in `mlp`.
        momentum: The share of each batch in the running statistics.
        eps: What is added to each variance.
        trainable: Whether `fit` may change this layer.
    """

    kind, whitens = "batch_norm", True
    real_parameters = ("weight", "running_covariance", *TrainedLayer.real_parameters)

    weight = _array("weight", "Real, (channels, dim, dim); at first I / √dim.")
    bias = _array("bias", "(channels,).")
    running_mean = _array("running_mean", "(channels,).")
    running_covariance = _array("running_covariance", "Real, (channels, dim, dim).")

    def __init__(
        self,
        activation: ActivationLike = None,
        *,
        momentum: float = 0.1,
        eps: float = 1e-5,
        trainable: bool = True,
    ) -> None:
        self._parts = {}
        super().__init__(after_normalizing(activation), trainable)
        self.momentum, self.eps = momentum, eps

    @property
    def momentum(self) -> float:
        return self._momentum

    @momentum.setter
    def momentum(self, momentum: float) -> None:
        if real_number("momentum", momentum, least=0) > 1:
            raise ValueError(f"momentum must be at most 1, got {momentum!r}")
        self._momentum = float(momentum)

    @property
    def eps(self) -> Any:
        """One number; or one for each channel, once it has taken on the data's units."""
        eps = self._constants["eps"][:, 0]
        return float(eps[0]) if (eps == eps[0]).all() else eps.copy()

    @eps.setter
    def eps(self, eps: Any) -> None:
        parts = gate.read_reals(eps, "eps").astype(np.float64)[..., None]
        parts = _broadcast("eps", parts, (len(self._parts.get("bias", [0])), 1), parts.dtype)
        if not (parts > 0).all():
            raise ValueError(f"eps must be positive, got {eps!r:.80}")
        self._store("eps", parts)

    def _store(self, name: str, parts: Array) -> None:
        if name in ("weight", "bias"):
            self._set_parts(**{name: parts})
        else:
            self._constants = self._constants | {name: parts}

    def _start(self, algebra: Algebra, dtype: DType, channels: int) -> None:
        eye = np.tile(np.eye(algebra.dim, dtype=dtype)[..., None], (channels, 1, 1, 1))
        zeros = np.zeros((channels, algebra.dim), dtype)
        self._algebra = algebra
        for name, parts in zip(_ARRAYS, (eye * algebra.dim**-0.5, zeros, zeros, eye), strict=True):
            self._store(name, parts.copy())
        self.eps, self.activation, self.is_drawn = self.eps, self._activation, True

    @classmethod
    def started(cls, algebra: Algebra, dtype: DType, channels: int, eps: Any) -> Self:
        """One with its starting arrays, outside any network."""
        layer = cls()
        layer._start(algebra, dtype, channels)
        layer.eps = eps
        return layer

    def draw(self, drawing: Drawing, probe: Probe) -> None:
        self._start(drawing.algebra, drawing.dtype, drawing.shapes[self][0][0])

    def keeps_channels(self) -> bool:
        return True

    def lower(self, builder: Builder, x: Value) -> Value:
        if not self._parts:
            return builder.postpone(
                x, x.shape, (x.shape[0], builder.algebra.dim), needs_probe=False
            )
        held = self._constants | builder.parameters()
        channels = len(held["bias"])
        if x.shape[0] != channels and not builder.guesses_units:
            raise builder.error(
                f"has {channels} channels, but {builder.maker_of(x)} has shape {x.shape}: "
                "the channels come first"
            )
        if self._algebra != builder.algebra:
            raise builder.error(f"is {self._algebra.name}, but the network {builder.algebra.name}")
        y = builder.add(
            "Whitening",
            [builder.to_standard(x, builder.units().inputs)],
            parameters={
                "weight": held["weight"].reshape(channels, -1, 1),
                "bias": held["bias"][None],
            },
            constants={
                "running_mean": held["running_mean"][None],
                "running_covariance": held["running_covariance"].reshape(channels, -1, 1),
                "eps": np.maximum(held["eps"][None], np.finfo(builder.dtype).tiny),
            },
            is_affine=True,
            momentum=self._momentum,
            by_batch=builder.training.by_batch and bool(self.trainable),
        )
        return self._lower_activation(builder, y)

    def wants(self, wanted: Units | None) -> Units | None:
        return self.units.inputs

    def settle(self, settling: Settling, given: Units | None, wanted: Units | None) -> Units | None:
        if not self.trainable:
            return None
        held = self._parts | self._constants
        units = given.usable(has_bias=True) if given and self.is_drawn else self.units.inputs
        if units is not None and not self.is_drawn:
            held["running_mean"] = units.to_standard(held["running_mean"], self._algebra)
            held |= _scaled_variances(held, units.spread**-2)
        settling.units[self], settling.parameters[self] = LayerUnits(units), held
        return None

    def in_callers_units(
        self, trained: Parameters, units: LayerUnits, algebra: Algebra
    ) -> Parameters:
        folded = {name: parts.copy() for name, parts in trained.items()}
        if units.inputs is not None and "eps" in folded:
            folded["running_mean"] = units.inputs.to_callers(folded["running_mean"], algebra)
            folded |= _scaled_variances(folded, units.inputs.spread**2)
        return folded

    def record(self, writer: Writer) -> Record:
        held = self._parts | self._constants
        arrays = {name: writer.array(name, held[name]) for name in _ARRAYS}
        eps = writer.array("eps", held["eps"][:, 0])
        return super().record(writer) | arrays | {"eps": eps, "momentum": self._momentum}

    @classmethod
    def from_record(cls, reader: Reader, record: Record) -> Self:
        layer, algebra = cls(momentum=record["momentum"]), reader.algebra(record["algebra"])
        arrays = {name: reader.array(record[name]) for name in _ARRAYS}
        if arrays["weight"].shape[1:] != (algebra.dim, algebra.dim, 1):
            raise ValueError(f"a batch norm's weight cannot have shape {arrays['weight'].shape}")
        layer._start(algebra, gate.precision(arrays["weight"]), len(arrays["weight"]))
        for name, parts in arrays.items():
            setattr(layer, name, layer.as_numbers(name, parts, algebra))
        layer.eps = reader.array(record["eps"])
        layer._restore(reader, record, len(arrays["weight"]))
        return layer

    def __repr__(self) -> str:
        size = f"{self._algebra.name}, {len(self._parts['bias'])}, " if self._parts else ""
        return (
            f"BatchNorm({size}{self._activation.name}{', trainable=False' * (not self.trainable)})"
        )


def _scaled_variances(held: Parameters, factors: Array) -> Parameters:
    covariance = held["running_covariance"]
    return {
        "running_covariance": (covariance * factors[:, None, None, None]).astype(covariance.dtype),
        "eps": held["eps"] * factors[:, None],
    }
