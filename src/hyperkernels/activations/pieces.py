"""The vocabulary from which a partitioned activation's pieces are built."""

from collections.abc import Sequence
from typing import NamedTuple

from hyperkernels._checks import real_number, whole_number
from hyperkernels._kernels import limits


class Piece(NamedTuple):
    """One piece for `hk.partitioned`. Make it with one of the class methods."""

    kind: str
    offset: float = 0.0
    scale: float = 1.0
    rate: float = 1.0
    centre: float = 0.0
    coefficients: tuple[float, ...] = ()

    @classmethod
    def constant(cls, value: float) -> "Piece":
        """value"""
        return cls.affine(0, value)

    @classmethod
    def affine(cls, slope: float = 1, offset: float = 0, *, centre: float = 0) -> "Piece":
        """offset + slope (z - centre)"""
        return cls("affine", offset, slope, 1, centre).checked()

    @classmethod
    def polynomial(cls, coefficients: Sequence[float], *, centre: float = 0) -> "Piece":
        """The sum of coefficients[k] (z - centre)^k, with up to 16 terms."""
        return cls("polynomial", centre=centre, coefficients=tuple(coefficients)).checked()

    @classmethod
    def exponential(
        cls, scale: float = 1, rate: float = 1, offset: float = 0, *, centre: float = 0
    ) -> "Piece":
        """offset + scale exp(rate (z - centre)), which keeps its digits when offset = -scale."""
        piece = cls("exp", offset, scale, rate, centre).checked()
        return piece._replace(kind="expm1", offset=0.0) if offset == -scale else piece

    @classmethod
    def sigmoid(
        cls, scale: float = 1, rate: float = 1, offset: float = 0, *, centre: float = 0
    ) -> "Piece":
        """offset + scale sigmoid(rate (z - centre))"""
        return cls("sigmoid", offset, scale, rate, centre).checked()

    @classmethod
    def tanh(
        cls, scale: float = 1, rate: float = 1, offset: float = 0, *, centre: float = 0
    ) -> "Piece":
        """offset + scale tanh(rate (z - centre))"""
        return cls("tanh", offset, scale, rate, centre).checked()

    def checked(self) -> "Piece":
        if self.kind not in ("affine", "polynomial", "exp", "expm1", "sigmoid", "tanh"):
            raise ValueError(f"unknown kind of piece {self.kind!r}: use a method of hk.Piece")
        least = int(self.kind == "polynomial")
        whole_number("the number of coefficients", len(self.coefficients), least, limits.MAX_TERMS)
        offset, scale, rate, centre = (
            real_number(f"a piece's {name}", getattr(self, name)) for name in self._fields[1:5]
        )
        coefficients = tuple(real_number("a coefficient", c) for c in self.coefficients)
        return Piece(self.kind, offset, scale, rate, centre, coefficients)
