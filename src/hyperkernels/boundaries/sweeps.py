"""Sweeps: the class of every pixel of a grid on a plane."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple, overload

import numpy as np

from hyperkernels._checks import Array, DType, allocate, one_of, require_memory
from hyperkernels._kernels import modules
from hyperkernels._progress import Report, progress_bar
from hyperkernels.activations.activation import ActivationLike
from hyperkernels.algebras import gate
from hyperkernels.algebras.gate import Numbers
from hyperkernels.algebras.hyperarray import HyperArray
from hyperkernels.boundaries.callables import Predictions, plane_of, swept_network
from hyperkernels.boundaries.planes import Grid, Plane, plane_for
from hyperkernels.boundaries.regions import Regions
from hyperkernels.boundaries.sections import (
    COORDINATES,
    Chart,
    Group,
    Section,
    chart_vectors,
    frame_node,
    images_of,
    on_one_plane,
    on_planes,
)
from hyperkernels.networks.graph import Graph
from hyperkernels.networks.layers.dense import Dense
from hyperkernels.networks.network import Network
from hyperkernels.networks.neuron import Neuron
from hyperkernels.networks.program import Program


class _Series(NamedTuple):
    """Pictures whose programs differ only in their frames."""

    program: Program
    classes: Array
    planes: list[Plane]  # one for all, or one each
    pictures: int

    @staticmethod
    def of(net: Network, planes: list[Plane]) -> "_Series":
        program, _, classes = net.classifier(net.program(planes[0].shape))
        if len({plane.shape for plane in planes}) > 1:
            raise ValueError("one model's planes must hold samples of one shape")
        return _Series(on_planes(program, chart_vectors(planes)), classes, planes, len(planes))

    def group(self, grid: Grid, labels: Array) -> Group:
        local = {e: Chart.of(e).local(*grid.axes(e)) for e in {p.extent for p in self.planes}}
        xs, ys = (np.array([local[p.extent][axis] for p in self.planes]) for axis in (0, 1))
        return Group.of(self.program, xs, ys, labels)

    def regions(self, grid: Grid, labels: Array, proved: Array, index: int) -> Regions:
        plane, share = self.planes[index % len(self.planes)], proved[index] / max(1, labels[0].size)
        program = self.program if self.pictures == 1 else on_one_plane(self.program, index)
        section = Section(program, Chart.of(plane.extent))
        return Regions(labels[index], self.classes, plane, grid, section, float(share))


def _run(
    series: list[_Series], labels: list[Array], grid: Grid, method: str, report: Report
) -> list[Array]:
    """Fill in the labels, with one threaded call for each precision. Returns the pixels proved."""
    proving = one_of("method", method, ("auto", "dense")) == "auto"
    proved = [np.zeros(len(stack), np.int64) for stack in labels]
    for dtype, kernels in modules.items():
        chosen = [k for k, s in enumerate(series) if s.program.dtype == dtype and labels[k].size]
        if chosen:
            groups = [series[k].group(grid, labels[k]) for k in chosen]
            counts = kernels.sweep(groups, *grid.shape, proving, report)
            for k in chosen:
                proved[k], counts = counts[: len(labels[k])], counts[len(labels[k]) :]
    return proved


def _check_out(out: Any, shape: tuple[int, ...], dtype: DType | None) -> None:
    if not isinstance(out, np.ndarray):
        raise TypeError(f"out must be a NumPy array or memmap, got {type(out).__name__}")
    if out.shape != shape or (dtype is not None and out.dtype != dtype):
        raise ValueError(
            f"out must have shape {shape} and dtype {dtype or 'uint8'}, "
            f"got {out.shape} and {out.dtype}"
        )
    if not out.flags.writeable:
        raise ValueError("out must be writeable, got a read-only array")


def sweep(
    model: Any,
    plane: Plane | Sequence[float],
    shape: int | tuple[int, int] = 1024,
    *,
    method: str = "auto",
    window: tuple[slice, slice] | None = None,
    out: Array | None = None,
    classes: Any = None,
    threshold: float | None = None,
    progress: bool | None = None,
) -> Regions:
    """The model's class at every pixel of a grid on a plane.

    Args:
        model: An `hk.Network`, a fitted estimator, a PyTorch module, or a function from
            (points, inputs) to labels or scores.
        plane: An `hk.Plane`; or (x0, x1, y0, y1), for a model with two real coordinates in all.
        shape: n, or (rows, columns).
        method: "auto" fills whole blocks where it can prove their class; "dense" evaluates every
            pixel. The labels are the same.
        window: (rows, columns), two slices: sweep only that part of the grid.
        out: An array or `numpy.memmap` for the labels.
        classes: A function's labels, so that all its sweeps number them alike.
        threshold: For a model with one score: the second class is where it exceeds this. By
            default 0, or ½ behind a sigmoid; a function that looks like a probability needs it.
        progress: Whether to show a bar; by default, on long sweeps in a terminal or notebook.
    """
    one_of("method", method, ("auto", "dense"))
    grid, net = Grid.of(shape, window), swept_network(model, plane, threshold)
    found = plane_of(model, net, plane)
    if net is None:
        return _sweep_callable(Predictions(model, found, classes, threshold), grid, out, progress)
    series = _Series.of(net if classes is None else Network([net], net.readout, classes), [found])
    assert series.program.rule is not None
    dtype = series.program.rule.label_type
    if out is not None:
        _check_out(out, grid.shape, dtype)
    is_direct = out is not None and out.flags.aligned and out.strides[1] == out.itemsize
    labels = out if out is not None and is_direct else allocate(grid.shape, dtype)
    with progress_bar(progress, "sweep") as report:
        (proved,) = _run([series], [labels[None]], grid, method, report)
    return _stored(series.regions(grid, labels[None], proved, 0), out, is_direct)


def _stored(regions: Regions, out: Array | None, is_there: bool) -> Regions:
    if out is not None:
        if not is_there:
            _check_out(out, regions.labels.shape, regions.labels.dtype)
            out[...] = regions.labels
        regions.labels = out
    return regions


def _sweep_callable(source: Predictions, grid: Grid, out: Any, progress: bool | None) -> Regions:
    if out is not None:
        _check_out(out, grid.shape, None)
    require_memory(grid.shape, 1)
    with progress_bar(progress, "sweep") as report:
        labels, classes = source.sweep(grid, report)
    return _stored(Regions(labels, classes, source.plane, grid, source, 0.0), out, False)


class ManyRegions(Sequence[Regions]):
    """The results of `sweep_many`: a sequence of `Regions`, each made when it is asked for."""

    def __init__(self, stacks: list[Array], makers: list[Callable[[int], Regions]]) -> None:
        self._stacks, self._makers = stacks, makers
        self._starts = np.cumsum([0, *map(len, stacks)])

    @property
    def labels(self) -> Array:
        """All the labels, as (pictures, rows, columns)."""
        if len(self._stacks) == 1:
            return self._stacks[0]
        if len({stack.dtype for stack in self._stacks}) > 1:
            raise ValueError("these pictures' labels differ in type: take each one's .labels")
        return np.concatenate(self._stacks)

    def __len__(self) -> int:
        return int(self._starts[-1])

    @overload
    def __getitem__(self, index: int) -> Regions: ...
    @overload
    def __getitem__(self, index: slice) -> list[Regions]: ...
    def __getitem__(self, index: int | slice) -> Regions | list[Regions]:
        chosen = range(len(self))[index]
        if isinstance(chosen, range):
            return [self[k] for k in chosen]
        group = int(np.searchsorted(self._starts, chosen, side="right")) - 1
        return self._makers[group](chosen - int(self._starts[group]))

    def __repr__(self) -> str:
        return f"ManyRegions({len(self)} pictures)"


def sweep_many(
    models: Any,
    planes: Any,
    shape: int | tuple[int, int] = 256,
    *,
    bias: Numbers = None,
    activation: ActivationLike = None,
    method: str = "auto",
    threshold: float | None = None,
    progress: bool | None = None,
) -> ManyRegions:
    """Many sweeps in one threaded call: one model on many planes, many on one, or pairs.

    Args:
        models: A model, a list of them, or neurons' weights stacked as (neurons, inputs).
        planes: A plane or extent, or a list of them.
        shape: n, or (rows, columns).
        bias: With stacked weights, (neurons,) or one number.
        activation: With stacked weights; "split_step" by default.
        method: As for `sweep`.
        threshold: As for `sweep`.
        progress: As for `sweep`.
    """
    grid = Grid.of(shape)
    planes = [planes] if isinstance(planes, Plane) else list(planes)
    if planes and np.isscalar(planes[0]):
        planes = [planes]
    if isinstance(models, HyperArray) or (
        isinstance(models, np.ndarray) and models.dtype != object
    ):
        if threshold is not None:
            raise TypeError("threshold= goes with models: stacked neurons are read by quadrant")
        series = [_stacked_neurons(models, bias, activation or "split_step", planes)]
    elif bias is not None or activation is not None:
        raise TypeError("bias and activation go with stacked weights, not with models")
    else:
        models = list(models) if isinstance(models, list | tuple | np.ndarray) else [models]
        _require_pairing(len(models), len(planes))
        pairs = [
            (m, planes if len(models) == 1 else [planes[k % len(planes)]])
            for k, m in enumerate(models)
        ]
        nets = [swept_network(model, own[0], threshold) for model, own in pairs]
        if None in nets:
            found = [
                sweep(m, p, shape, method=method, threshold=threshold, progress=progress)
                for m, ps in pairs
                for p in ps
            ]
            return ManyRegions([r.labels[None] for r in found], [[r].__getitem__ for r in found])
        series = [
            _Series.of(net, [plane_of(model, net, plane) for plane in own])
            for net, (model, own) in zip(nets, pairs, strict=True)
            if net is not None
        ]
    require_memory((sum(s.pictures for s in series), *grid.shape), 1)
    labels = [
        allocate((s.pictures, *grid.shape), s.program.rule.label_type)
        for s in series
        if s.program.rule
    ]
    with progress_bar(progress, "sweep") as report:
        proved = _run(series, labels, grid, method, report)
    results = zip(series, labels, proved, strict=True)
    return ManyRegions(labels, [partial(s.regions, grid, own, n) for s, own, n in results])


def _require_pairing(models: int, planes: int) -> None:
    if not (models and planes) or (1 not in (models, planes) and models != planes):
        raise ValueError(
            "wanted one model, one plane or as many of each, "
            f"got {models} models and {planes} planes"
        )


def _stacked_neurons(
    weights: Numbers, bias: Numbers, f: ActivationLike, planes: list[Any]
) -> _Series:
    """The neurons are the units of one layer, and each unit becomes a picture."""
    weights = weights.reshape(-1, 1) if weights.ndim == 1 else weights
    layer = Dense(weights, None if bias is False else bias)
    _require_pairing(layer.outputs, len(planes))
    algebra, found = layer.algebra, [plane_for(p, layer.algebra, (layer.inputs,)) for p in planes]
    vectors = chart_vectors(found)
    if len(found) == 1 or layer.outputs == 1:
        images = images_of(Network([layer]).program().graph, 1, vectors).swapaxes(1, 2)
    else:
        images = gate.parts(layer.weight[:, None] @ gate.wrap(algebra, vectors.swapaxes(1, 2)))
        images[:, 0, 0] += gate.parts(layer.bias)
    images = images.reshape(-1, 3, 1, algebra.dim)
    program, _, classes = Neuron(layer.weight[0], 0, f).classifier()
    product, *rest = program.graph.nodes
    graph = Graph(algebra, program.dtype, COORDINATES, [frame_node(product.result, images), *rest])
    return _Series(program._replace(graph=graph), classes, found, len(images))
