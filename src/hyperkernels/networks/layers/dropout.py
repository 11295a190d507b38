"""Dropout."""

from typing import Self

from hyperkernels._checks import real_number
from hyperkernels._nodes import Value
from hyperkernels.networks.files.records import Reader, Record, Writer
from hyperkernels.networks.layers.base import UnitKeeper
from hyperkernels.networks.lowering import Builder


class Dropout(UnitKeeper):
    """In `fit`, zeroes each whole number with probability `rate`, and scales up the rest.

    Every other call sees it as the identity.
    """

    kind = "dropout"

    def __init__(self, rate: float) -> None:
        self.rate = rate

    @property
    def rate(self) -> float:
        return self._rate

    @rate.setter
    def rate(self, rate: float) -> None:
        if real_number("rate", rate, least=0) >= 1:
            raise ValueError(f"rate must be below 1, got {rate!r}")
        self._rate = float(rate)

    def lower(self, builder: Builder, x: Value) -> Value:
        if not (builder.training.is_fit and self._rate):
            return x
        return builder.add("Dropout", [x], rate=self._rate)

    def keeps_channels(self) -> bool:
        return True

    def record(self, writer: Writer) -> Record:
        return {"rate": self._rate}

    @classmethod
    def from_record(cls, reader: Reader, record: Record) -> Self:
        return cls(record["rate"])

    def __repr__(self) -> str:
        return f"Dropout({self._rate:g})"
