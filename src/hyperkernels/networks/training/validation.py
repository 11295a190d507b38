"""Parts the data into samples to train on and samples to validate on."""

import math
from typing import Any, NamedTuple

import numpy as np

from hyperkernels._checks import Array, real_number
from hyperkernels.networks.predictor import Predictor
from hyperkernels.networks.training.data import Data, Problem, read_data


class Part(NamedTuple):
    """Indices into the data, or a range in the shuffle of it that `key` picks (0 for none)."""

    data: Data
    chosen: range | Array
    key: int = 0

    @staticmethod
    def whole(data: Data) -> "Part":
        return Part(data, range(data.size))


def split(
    net: Predictor, problem: Problem, data: Data, validation: Any, key: int
) -> tuple[Part, Part | None]:
    if validation is None:
        return Part.whole(data), None
    if isinstance(validation, tuple | list) and len(validation) in (2, 3):
        x, y, weights = (*validation, None)[:3]
        if problem.targets is not None:  # signals may have another length
            graph = net.program_for(x).graph
            problem = problem._replace(program=problem.program._replace(graph=graph))
        return Part.whole(data), Part.whole(read_data(problem, x, y, weights, data.by_class))
    total = data.size
    held = held_count("validation, if not (x, y) or (x, y, weights),", validation, total)
    if problem.classes is None:
        return Part(data, range(total - held), key), Part(data, range(total - held, total), key)
    is_held = stratified(data.y[:, 0, 0], held, key)
    return Part(data, np.flatnonzero(~is_held)), Part(data, np.flatnonzero(is_held))


def held_count(name: str, share: Any, total: int) -> int:
    if real_number(name, share, least=0) >= 1:
        raise ValueError(f"{name} must be below 1, got {share!r}")
    held: int = math.ceil(total * share)
    if not 0 < held < total:
        raise ValueError(f"validation={share} of {total} samples leaves one side empty")
    return held


def stratified(numbers: Array, held: int, key: int) -> Array:
    """Marks about `held` samples: the same share of each class, but never the whole of one."""
    counts = np.bincount(numbers)
    exact = counts * (held / len(numbers))
    quotas = np.floor(exact).astype(np.int64)
    quotas[np.argsort(quotas - exact, kind="stable")[: held - quotas.sum()]] += 1
    order = np.random.default_rng(key).permutation(len(numbers))
    order = order[np.argsort(numbers[order], kind="stable")]
    is_held = np.zeros(len(numbers), bool)
    for start, count, quota in zip(np.cumsum(counts) - counts, counts, quotas, strict=True):
        is_held[order[start : start + max(0, min(quota, count - 1))]] = True
    if not is_held.any():
        raise ValueError("validation needs a class with two samples or more, and y has none")
    return is_held
