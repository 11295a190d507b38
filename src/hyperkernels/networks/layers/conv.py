"""A convolution of signals or images."""

import math
from typing import Any, Self

import numpy as np

from hyperkernels._checks import Array, one_of, require_finite, whole_number
from hyperkernels._nodes import Shape, Value, Window
from hyperkernels.activations.activation import ActivationLike
from hyperkernels.algebras import gate
from hyperkernels.algebras.algebra import Algebra
from hyperkernels.algebras.gate import Numbers
from hyperkernels.networks.drawing import Drawing, Probe
from hyperkernels.networks.files.records import Reader, Record, Writer
from hyperkernels.networks.layers.sizes import (
    Sizes,
    per_axis,
    positions_after,
    read_sizes,
    require_positions,
)
from hyperkernels.networks.layers.weighted import WeightedLayer
from hyperkernels.networks.lowering import ANY_SIZE, Builder, Parameters
from hyperkernels.networks.units import LayerUnits, Settling, Units

_SETTINGS = ("stride", "padding", "dilation", "groups")
# Winograd's outputs along an axis. Of two, each reads only its own window. Four are cheaper,
# but rounding errors and NaN spread among them, which only a fit can afford.
_LOCAL_CELL, _FITTING_CELL = 2, 4


class Conv(WeightedLayer):
    """A cross-correlation, as in PyTorch, with the weight on the left; then a bias and activation.

    A sample is (channels, length) or (channels, rows, columns). Each size is one number, or one for
    each axis.

    Args:
        weight: (outputs, inputs / groups, *kernel), in any algebra; or the number of output
            channels, for which the network draws weights.
        bias: (outputs,) or one number; 0 by default. False means none.
        activation: A name, a function or an `hk.activation`; the identity by default.
        kernel: Its size, if `weight` is a number.
        stride: The step between windows.
        padding: "same" gives ⌈n / stride⌉ positions, with any odd element of padding at the end.
            "valid" adds none, and "causal" pads a signal's start only. Numbers pad both ends; for a
            signal, a pair is the padding before and after.
        dilation: The step between the kernel's taps.
        groups: Inputs and outputs are split into this many groups, which do not mix.
        fill: What it pads with: one number, or one for each input channel.
        trainable: Whether `fit` may change this layer.

    Each argument but `kernel` and `groups` is also an attribute, which you may set.
    """

    kind = "conv"

    def __init__(
        self,
        weight: Numbers,
        bias: Numbers = None,
        activation: ActivationLike = None,
        *,
        kernel: Sizes | None = None,
        stride: Sizes = 1,
        padding: str | Sizes = "same",
        dilation: Sizes = 1,
        groups: int = 1,
        fill: Numbers = 0,
        trainable: bool = True,
    ) -> None:
        self._groups = whole_number("groups", groups, 1)
        super().__init__(weight, bias, activation, trainable)
        self._kernel = None if kernel is None else read_sizes("kernel", kernel)
        if not self._parts and kernel is None:
            raise ValueError(f"Conv({weight}) needs the size of its kernel, such as kernel=3")
        if self._parts and kernel is not None and (np.asarray(self.kernel) != self._kernel).any():
            raise ValueError(f"kernel is {kernel}, but the weight's is {self.kernel}")
        self._require_groups_divide(self.outputs)
        self.stride, self.padding, self.dilation, self.fill = stride, padding, dilation, fill

    def __setattr__(self, name: str, value: Any) -> None:
        if name in ("stride", "dilation"):
            value = read_sizes(name, value)
        elif name == "padding" and isinstance(value, str):
            value = one_of(name, value, ("same", "valid", "causal"))
        elif name == "padding":
            value = read_sizes(name, value, least=0)
        super().__setattr__(name, value)

    def _require_groups_divide(self, outputs: int) -> None:
        if outputs % self._groups:
            raise ValueError(
                f"groups={self._groups} does not divide {outputs} output channels: "
                "choose a divisor of both the inputs and the outputs"
            )

    def _check_weight(self, shape: Shape) -> None:
        if len(shape) not in (3, 4) or 0 in shape:
            raise ValueError(
                "weight must have shape (outputs, inputs / groups, *kernel) with one or two kernel "
                f"axes, or be a whole number of outputs, got shape {shape}"
            )
        self._require_groups_divide(shape[0])

    @property
    def groups(self) -> int:
        return self._groups

    @property
    def inputs(self) -> int:
        """Channels."""
        return int(self._part("weight").shape[1]) * self._groups

    @property
    def kernel(self) -> Sizes | None:
        return self._parts["weight"].shape[2:-1] if self._parts else self._kernel

    @property
    def fill(self) -> Numbers:
        if not self._parts:
            return gate.wrap(self._fill_algebra, self._constants["fill"])
        return gate.wrap(self._algebra, self._fill_of(self._constants, self._algebra).copy())

    @fill.setter
    def fill(self, fill: Numbers) -> None:
        algebra, parts = gate.read(fill, "fill")
        if self._parts and parts.any():
            gate.read_as(fill, self._algebra, "fill")
        shapes = [(), (1,), (self.inputs,) if self._parts else parts.shape[:1]]
        if parts.shape[:-1] not in shapes:
            raise ValueError(
                f"fill must be one number, or one for each channel, got {np.shape(fill)}"
            )
        require_finite("fill", parts)
        self._fill_algebra, self._constants = (
            algebra,
            {"fill": parts.reshape(-1, algebra.dim).copy()},
        )

    def _fill_of(self, held: Parameters, algebra: Algebra) -> Array:
        fill, dtype = held["fill"], self._part("weight").dtype
        if not fill.any():
            return np.zeros((self.inputs, algebra.dim), dtype)
        if len(fill) not in (1, self.inputs) or fill.shape[1] not in (1, algebra.dim):
            raise ValueError(f"fill must be one {algebra.name} number, or {self.inputs} of them")
        return np.broadcast_to(gate.embedded(fill, algebra), (self.inputs, algebra.dim)).astype(
            dtype
        )

    def input_shape(self) -> Shape | None:
        return (
            (self.inputs, *[ANY_SIZE] * (self._parts["weight"].ndim - 3)) if self._parts else None
        )

    def _windows(self, builder: Builder, x: Value) -> tuple[Window, ...]:
        assert self.kernel is not None
        sizes = (
            per_axis(builder, name, getattr(self, name), x)
            for name in ("kernel", "stride", "dilation")
        )
        windows = [Window(*each) for each in zip(*sizes, strict=True)]
        padding, is_signal = self.padding, len(windows) == 1
        if padding == "same":
            return tuple(w.padded_to_same(n) for w, n in zip(windows, x.shape[1:], strict=True))
        if padding == "causal" and not is_signal:
            raise builder.error(f"is causal, which is for signals, but gets shape {x.shape}")
        if padding == "causal":
            padding = (windows[0].extent - 1, 0)
        if is_signal and isinstance(padding, tuple):
            return (windows[0]._replace(before=padding[0], after=padding[-1]),)
        both = per_axis(builder, "padding", 0 if isinstance(padding, str) else padding, x)
        return tuple(w._replace(before=n, after=n) for w, n in zip(windows, both, strict=True))

    def _check_channels(self, builder: Builder, x: Value) -> None:
        given = f"{builder.maker_of(x)} has shape {x.shape}"
        if not self._parts and x.shape[0] % self._groups:
            raise builder.error(
                f"has groups={self._groups}, but {given}: choose a divisor of its channels"
            )
        if self._parts and x.shape[0] != self.inputs:
            remedy = "the channels come first"
            if x.number == 0 and x.shape[-1] == self.inputs:
                remedy += f", so use np.moveaxis(x, -1, {-len(x.shape)})"
            elif x.number == 0 and self.inputs == 1:
                remedy += ", so give one channel its axis with x[:, None]"
            raise builder.error(f"takes {self.inputs} channels, but {given}: {remedy}")

    def lower(self, builder: Builder, x: Value) -> Value:
        require_positions(builder, x)
        self._check_channels(builder, x)
        windows = self._windows(builder, x)
        shape = (
            self.outputs,
            *positions_after(builder, x, windows, "pad it, or use a smaller kernel"),
        )
        if not self._parts:
            return builder.postpone(x, shape, self._weight_shape(x.shape))
        fill = self._fill_of(self._constants | builder.parameters(), builder.algebra)
        y = builder.add(
            "Convolution",
            [builder.to_standard(x, builder.units().inputs)],
            shape,
            constants={"fill": fill[None]},
            windows=windows,
            groups=self._groups,
            largest_cell=_FITTING_CELL if builder.training.is_fit else _LOCAL_CELL,
            **self._product_arguments(builder),
        )
        return self._lower_activation(builder, builder.to_callers(y, builder.units().outputs))

    def _weight_shape(self, given: Shape) -> Shape:
        kernel = np.broadcast_to(self._kernel or 1, len(given) - 1).tolist()
        return (self.outputs, given[0] // self._groups, *kernel)

    def draw(self, drawing: Drawing, probe: Probe) -> None:
        self._draw(drawing, probe, self._weight_shape(drawing.shapes[self][0]))

    def _by_rows(self, units: LayerUnits) -> list[tuple[slice, LayerUnits]]:
        taps = math.prod(self._part("weight").shape[2:-1])
        inputs, outputs, found = self.inputs // self._groups, self.outputs // self._groups, []
        for group in range(self._groups):
            rows = slice(group * outputs, (group + 1) * outputs)
            columns = np.repeat(np.arange(group * inputs, (group + 1) * inputs), taps)
            own = (
                each and each.of(index) for each, index in zip(units, (columns, rows), strict=True)
            )
            found.append((rows, LayerUnits(*own)))
        return found

    def settle(self, settling: Settling, given: Units | None, wanted: Units | None) -> Units | None:
        written = super().settle(settling, given, wanted)
        units = settling.units.get(self, LayerUnits()).inputs
        if units is not None:
            fill = self._fill_of(self._constants, settling.algebra)
            is_centre = self.is_drawn and not fill.any()
            standard = fill if is_centre else units.to_standard(fill, settling.algebra)
            settling.parameters[self] = settling.parameters[self] | {"fill": standard}
        return written

    def in_callers_units(
        self, trained: Parameters, units: LayerUnits, algebra: Algebra
    ) -> Parameters:
        folded = super().in_callers_units(trained, units, algebra)
        if units.inputs is not None and "fill" in folded:
            folded["fill"] = units.inputs.to_callers(folded["fill"], algebra)
        return folded

    def record(self, writer: Writer) -> Record:
        fill = writer.array("fill", self._fill_of(self._constants, self._algebra))
        return (
            super().record(writer)
            | {name: getattr(self, name) for name in _SETTINGS}
            | {"fill": fill}
        )

    @classmethod
    def from_record(cls, reader: Reader, record: Record) -> Self:
        settings = {name: record[name] for name in _SETTINGS}
        layer = cls(
            *cls._saved_numbers(reader, record), fill=reader.numbers(record, "fill"), **settings
        )
        layer._restore(reader, record, layer.inputs)
        return layer

    def __repr__(self) -> str:
        defaults = zip(_SETTINGS, (1, "same", 1, 1), strict=True)
        shown = [
            f", {k}={getattr(self, k)!r}" for k, usual in defaults if getattr(self, k) != usual
        ]
        return self._describe(f", kernel={self.kernel}{''.join(shown)}")
