"""Whether a class occurs anywhere in a box: bound its leads, shrink the box by them, and split."""

import time
from collections import deque
from typing import Any

import numpy as np

from hyperkernels._checks import Array, real_number, require_finite
from hyperkernels.algebras.gate import Numbers
from hyperkernels.boundaries.leads import Bounder, Classifier, Leads
from hyperkernels.networks.labels import encode

_BATCH_REALS, _MOST_BOXES = 2**17, 4096
_BATCH_SECONDS = 0.1  # the clock is read between batches
# The largest boxes go first, which finds a small island soonest. Past the first of these counts of
# waiting reals the smallest do, and past the second just one at a time, so that memory is bounded.
_BROAD_REALS, _MOST_REALS = 2**22, 2**24


def find_class(
    model: Any, label: Any, low: Numbers, high: Numbers, *, seconds: float = 60
) -> Numbers:
    """A point of the box that has this class, or None if there is provably none.

    Args:
        model: A network, or a model that converts to one.
        label: One of its classes.
        low: One sample: the least value of each component.
        high: The greatest. It may equal `low` in some.
        seconds: How long to search.

    Raises:
        TimeoutError: If the time runs out. It gives the share of the box that is settled.
    """
    deadline = time.monotonic() + real_number("seconds", seconds, positive=True)
    classifier, least, greatest = _read_box(model, low, high)
    wanted = encode(np.array([label], object), classifier.classes)[0]
    numbers = np.flatnonzero(classifier.owners == wanted)
    for done, number in enumerate(numbers.tolist()):
        search = Search(classifier, number, least, greatest)
        while search.waiting:
            point = search.step()
            if point is not None:
                return classifier.as_numbers(point.clip(least, greatest), ())
            if search.waiting and time.monotonic() > deadline:
                raise TimeoutError(
                    f"after {seconds:g} s, {(done + search.settled()) / len(numbers):.2%} of the "
                    f"box is proved to hold no {label!r}: allow more seconds, or take a smaller box"
                )
    return None


def _read_box(model: Any, low: Numbers, high: Numbers) -> tuple[Classifier, Array, Array]:
    read = [Classifier.reading(model, "a search", corner) for corner in (low, high)]
    classifier = max((each[0] for each in read), key=lambda c: c.dim)
    corners = []
    for name, (own, rows, _) in zip(("low", "high"), read, strict=True):
        if len(rows) != 1 or own.shape != classifier.shape:
            raise ValueError(f"{name} must be one sample of shape {classifier.shape}")
        require_finite(name, rows)
        corners.append(np.pad(rows.reshape(-1, own.dim), ((0, 0), (0, classifier.dim - own.dim))))
    for index, component in np.argwhere(corners[0] > corners[1])[:1]:
        where = f"input {index}" + f", component {component}" * (classifier.dim > 1)
        raise ValueError(
            f"the box is reversed at {where}: low is {corners[0][index, component]}, "
            f"and high {corners[1][index, component]}"
        )
    if np.abs(corners).max() > np.finfo(classifier.dtype).max / 4:
        raise ValueError(f"the box is beyond the range of {classifier.dtype}")
    return classifier, corners[0].ravel(), corners[1].ravel()


class Search:
    """For one number. A box's corners are in the network's precision, as any point will be.

    Attributes:
        waiting: Groups of boxes that are not settled, each as (boxes, 2, axes), the oldest first.
    """

    def __init__(self, classifier: Classifier, number: int, low: Array, high: Array) -> None:
        self.classifier, self.number = classifier, number
        corners = np.array([low, high], classifier.dtype)
        self.axes, self.origin = np.flatnonzero(corners[0] < corners[1]), low
        self.waiting, self.count = deque([corners[None, :, self.axes]]), 1
        self.sides = np.ptp(corners, axis=0)[self.axes]
        self.bounder = Bounder(classifier, self.axes, is_ball=False, from_above=True)
        self.most = min(_MOST_BOXES, max(8, _BATCH_REALS // classifier.reals))
        self.batch = 8

    def settled(self) -> float:
        shares = np.ptp(np.concatenate(self.waiting), axis=1) / self.sides
        return float(1 - shares.prod(axis=1).sum())

    def _take(self) -> Array:
        reals, groups = self.count * 2 * len(self.axes), []
        wanted, is_broad = 1 if reals > _MOST_REALS else self.batch, reals < _BROAD_REALS
        while wanted and self.waiting:
            group = self.waiting.popleft() if is_broad else self.waiting.pop()
            if len(group) > wanted:
                (self.waiting.appendleft if is_broad else self.waiting.append)(group[:-wanted])
            groups.append(group[-wanted:])
            wanted, self.count = wanted - len(groups[-1]), self.count - len(groups[-1])
        return np.concatenate(groups)

    def _rows(self, moving: Array) -> Array:
        rows = np.tile(self.origin, (len(moving), 1))
        rows[:, self.axes] = moving
        return rows

    def step(self) -> Array | None:
        """Settles or splits some boxes, and returns a point if it meets one."""
        start, (low, high) = time.monotonic(), self._take().swapaxes(0, 1)
        centres = low.astype(np.float64) / 2 + high.astype(np.float64) / 2
        halves = np.maximum(high - centres, centres - low) * (1 + 1e-15)
        leads = self.bounder.bound(self._rows(centres), halves, np.full(len(low), self.number))
        if self.bounder.kept:
            low, high, hopeful = _shrunk(low, high, centres, halves, leads)
        else:
            hopeful = centres
        with np.errstate(invalid="ignore"):
            best = leads.centre + leads.slack + np.abs(leads.slopes).sum(axis=2) * (1 + 1e-9)
        is_open = ~(best < 0).any(axis=1) & (low <= high).all(axis=1)
        low, high = low[is_open], high[is_open]
        trials = np.concatenate([low / 2 + high / 2, hopeful[is_open]])
        trials = self._rows(trials.clip(np.tile(low, (2, 1)), np.tile(high, (2, 1))))
        found = np.flatnonzero(self.classifier.numbers(trials) == self.number)
        if len(found):
            margins = self.classifier.leads(trials[found], np.full(len(found), self.number))
            return np.asarray(trials[found[margins.min(axis=1).argmax()]])
        shares = (high - low) / (2 * halves[is_open] + np.finfo(np.float64).tiny)
        blame = leads.blame[is_open] * shares if self.bounder.kept else shares * 0
        if len(parts := _split(low, high, blame, self.sides)):
            self.waiting.append(parts)
            self.count += len(parts)
        is_quick = time.monotonic() - start < _BATCH_SECONDS
        self.batch = min(self.most, 2 * self.batch) if is_quick else max(8, self.batch // 2)
        return None


def _shrunk(
    low: Array, high: Array, centres: Array, halves: Array, leads: Leads
) -> tuple[Array, Array, Array]:
    """The part of each box where every lead can reach 0, and the corner that favours the worst.

    A lead is at most its best value less |slope_k| times the way from its best side on axis k.
    """
    sizes = np.abs(leads.slopes)
    with np.errstate(all="ignore"):
        best = leads.centre + leads.slack + sizes.sum(axis=2) * (1 + 1e-9)
        way = np.nan_to_num(best[..., None] / sizes, nan=2).clip(-1, 2) + 1e-9
        first = np.where(leads.slopes > 0, 1 - way, -1).max(axis=1)
        last = np.where(leads.slopes < 0, way - 1, 1).min(axis=1)
        ends = [(centres + halves * t).astype(low.dtype) for t in (first, last)]
    worst = np.take_along_axis(leads.slopes, leads.centre.argmin(axis=1)[:, None, None], 1)[:, 0]
    return (
        np.maximum(low, np.nextafter(ends[0], -np.inf)),
        np.minimum(high, np.nextafter(ends[1], np.inf)),
        centres + halves * np.sign(np.nan_to_num(worst)),
    )


def _split(low: Array, high: Array, blame: Array, sides: Array) -> Array:
    """Each box in two, across the axis most to blame. A single point has been tried, and goes."""
    low, high, blame = (each[(low < high).any(axis=1)] for each in (low, high, blame))
    if not len(low):
        return np.stack([low, high], axis=1)
    widths = (high - low) / sides
    blame = np.where(np.isfinite(blame).all(axis=1, keepdims=True), blame, 0)
    urge = blame / (blame.max(axis=1, keepdims=True) + 1e-300)
    urge += 1e-3 * widths / widths.max(axis=1, keepdims=True)  # so that no axis waits for ever
    cut = np.arange(len(low)), np.where(low < high, urge, -1).argmax(axis=1)
    middle = np.minimum(low[cut] / 2 + high[cut] / 2, np.nextafter(high[cut], -np.inf))
    first, second = np.stack([low, high], axis=1), np.stack([low, high], axis=1)
    first[cut[0], 1, cut[1]], second[cut[0], 0, cut[1]] = middle, np.nextafter(middle, np.inf)
    return np.stack([first, second], axis=1).reshape(-1, *first.shape[1:])
