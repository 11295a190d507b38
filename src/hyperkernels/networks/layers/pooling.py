"""Pooling over windows of positions."""

from typing import Any, ClassVar, Self

from hyperkernels._nodes import Value, Window
from hyperkernels.networks.files.records import Reader, Record, Writer
from hyperkernels.networks.layers.base import UnitKeeper
from hyperkernels.networks.layers.sizes import (
    Sizes,
    per_axis,
    positions_after,
    read_sizes,
    require_positions,
)
from hyperkernels.networks.lowering import Builder


class Pool(UnitKeeper):
    operation: ClassVar[str]

    def __init__(self, size: Sizes | None = None, stride: Sizes | None = None) -> None:
        if size is None and stride is not None:
            raise ValueError("a pool over all positions has no stride: give it a size")
        self.size, self.stride = size, stride

    def __setattr__(self, name: str, value: Any) -> None:
        is_size = name in ("size", "stride") and value is not None
        super().__setattr__(name, read_sizes(name, value) if is_size else value)

    def keeps_channels(self) -> bool:
        return self.size is not None

    def lower(self, builder: Builder, x: Value) -> Value:
        require_positions(builder, x)
        sizes = per_axis(builder, "size", self.size or x.shape[1:], x)
        strides = per_axis(builder, "stride", self.stride or sizes, x)
        windows = tuple(Window(*each) for each in zip(sizes, strides, strict=True))
        shape = (x.shape[0], *positions_after(builder, x, windows, "use a smaller size"))
        y = builder.add(
            self.operation, [x], shape, is_affine=self.operation == "Average", windows=windows
        )
        return y if self.size else builder.add("Flattening", [y], shape[:1], is_affine=True)

    def record(self, writer: Writer) -> Record:
        return {"size": self.size, "stride": self.stride}

    @classmethod
    def from_record(cls, reader: Reader, record: Record) -> Self:
        return cls(record["size"], record["stride"])

    def __repr__(self) -> str:
        sizes = ", ".join(str(each) for each in (self.size, self.stride) if each)
        return f"{type(self).__name__}({sizes})"


class AvgPool(Pool):
    """The mean of each window. Positions that do not fill a window are dropped.

    Args:
        size: One number, or one for each axis. By default it takes all positions, and leaves one
            number for each channel.
        stride: By default, the size.
    """

    kind, operation = "avg_pool", "Average"


class MaxPool(Pool):
    """The longest number of each window, the first on ties; of real numbers, the greatest.

    The arguments are those of `AvgPool`.
    """

    kind, operation = "max_pool", "Maximum"
