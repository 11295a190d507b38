"""Multiplication tables: e_i e_j = sum_k table[i, j, k] e_k."""

import numpy as np

from hyperkernels._checks import Array

# Each named algebra adjoins new units to the reals, in this order: (square, anticommutes).
NAMED: dict[str, tuple[tuple[int, bool], ...]] = {
    "real": (),
    "complex": ((-1, False),),
    "hyperbolic": ((1, False),),
    "dual": ((0, False),),
    "quaternion": ((-1, False), (-1, True)),
    "split_quaternion": ((-1, False), (1, True)),
    "bicomplex": ((-1, False), (-1, False)),
    "tessarine": ((-1, False), (1, False)),
    "klein": ((1, False), (1, False)),
    "octonion": ((-1, False), (-1, True), (-1, True)),
}


def named_table(name: str) -> Array:
    """By doubling: numbers p + q e, with Cayley and Dickson's twist where e anticommutes."""
    table = np.ones((1, 1, 1))
    for square, twisted in NAMED[name]:
        n = len(table)
        swapped = table.swapaxes(0, 1) if twisted else table
        conjugating = np.where(twisted & (np.arange(n) > 0), -1, 1)[:, None]
        doubled = np.zeros((2 * n,) * 3)
        doubled[:n, :n, :n] = table
        doubled[n:, n:, :n] = square * conjugating * swapped
        doubled[:n, n:, n:] = swapped
        doubled[n:, :n, n:] = conjugating * table
        table = doubled
    return table


def clifford_table(squares: list[int]) -> Array:
    """Basis element i is the product of the generators whose bits are set in i."""
    dim = 2 ** len(squares)
    table = np.zeros((dim, dim, dim))
    for i, j in np.ndindex(dim, dim):
        sign = 1
        for bit, square in enumerate(squares):
            if j >> bit & 1:
                sign *= (-1) ** (i >> bit + 1).bit_count() * (square if i >> bit & 1 else 1)
        table[i, j, i ^ j] = sign
    return table
