"""Formulas that use the whole vocabulary, and their meaning in PyTorch's real operations."""

import numpy as np
import torch
from support import table

import hyperkernels as hk

sigmoid, split_tanh = hk.activation("sigmoid"), hk.activation("split_tanh")
ANYWHERE = {
    "gate": lambda z: z * sigmoid(abs(z)),
    "rational": lambda z: z / (1 + abs(z) ** 2),
    "cubic": lambda z: z * abs(z) ** 2,
    "cardioid": lambda z: 0.5 * (1 + z.real / abs(z)) * z,
    "order": lambda z: (z * split_tanh(z) - z.conj() * 3) * (2 - z),
    "powers": lambda z: z**3 - z**2 + z**0 - abs(z) ** 3,
    "inverse": lambda z: (z - 1) / (z / 8 + 2) + (z / 4 - 3) ** -2,
    "reals": lambda z: np.log(1 + abs(z)) * z - np.sqrt(np.exp(z.real) + 1) + np.tanh(-z.real),
    "clipped": lambda z: z / np.maximum(abs(z), 0.7) + np.minimum(z.real, 1 - abs(z) / 2),
    "shared": lambda z: (z + z) * (z / z) + abs(z) / abs(z),
    "itself": lambda z: z,
    "constant": lambda z: 2,
}
COMPLEX = {
    "parts": lambda z: z.imag * (1 - 2j) + 1j * z * (0.5 + 1j) + z / (3 - 1j),
    "exp": lambda z: np.exp(z / 2) - np.exp(-1j * abs(z)),
}


class Number:
    """Tensors with the components last. Inverses and exponentials are those of real matrices."""

    def __init__(self, parts, algebra):
        self.parts, self.algebra, self.table = parts, algebra, torch.tensor(table(algebra))

    def of(self, x):
        if isinstance(x, Number):
            return x.parts
        x = torch.tensor(hk.parts(x), dtype=torch.float64) if np.isscalar(x) else x[..., None]
        return torch.nn.functional.pad(x, (0, len(self.table) - x.shape[-1]))

    def new(self, x):
        return Number(self.of(x), self.algebra)

    def whole(self, parts):
        return Number(parts, self.algebra)

    def matrix(self):
        return torch.einsum("...i,ijk->...kj", self.parts, self.table)

    def __mul__(self, other):
        return self.whole((self.matrix() @ self.of(other)[..., None])[..., 0])

    def __rmul__(self, other):
        return self.new(other) * self

    def __add__(self, other):
        return self.whole(self.parts + self.of(other))

    __radd__ = __add__

    def __sub__(self, other):
        return self + -self.new(other)

    def __rsub__(self, other):
        return -self + other

    def __neg__(self):
        return self * -1

    def __truediv__(self, other):
        return self * self.whole(self.new(other).matrix().inverse()[..., 0])

    def __pow__(self, n):
        if n < 0:
            return self.new(1) / self**-n
        return self ** (n - 1) * self if n else self.new(1)

    def __abs__(self):
        return self.new(self.parts.norm(dim=-1))

    real = property(lambda self: self.new(self.parts[..., 0]))
    imag = property(lambda self: self.new(self.parts[..., 1]))

    def conj(self):
        return 2 * self.real - self

    def __array_ufunc__(self, ufunc, method, *inputs):
        if ufunc is np.exp:
            return self.whole(self.matrix().matrix_exp()[..., 0])
        return self.new(getattr(torch, ufunc.__name__)(*(self.of(x)[..., 0] for x in inputs)))


def in_torch(formula, algebra, parts):
    """The formula's own code, with PyTorch's functions in place of our activations."""
    theirs = {
        "sigmoid": lambda z: z.new(z.parts[..., 0].sigmoid()),
        "split_tanh": lambda z: z.whole(z.parts.tanh()),
    }
    z = Number(parts, algebra)
    return z.of(type(formula)(formula.__code__, globals() | theirs)(z)) + 0 * parts
