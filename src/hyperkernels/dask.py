"""Sweeps as lazy Dask arrays, for grids beyond one machine's memory."""

from functools import cache
from typing import Any

from hyperkernels._checks import Array, needing_extra
from hyperkernels.boundaries import sweeps, torch_modules
from hyperkernels.boundaries.callables import Predictions, as_network
from hyperkernels.boundaries.planes import Grid

with needing_extra("dask"):
    import dask
    import dask.array
    from threadpoolctl import ThreadpoolController

__all__ = ["sweep"]


@cache
def _openmp() -> Any:
    return ThreadpoolController().select(user_api="openmp")


def _chunk(task: dict[str, Any], block_info: Any = None) -> Array:
    rows, columns = (slice(*bounds) for bounds in block_info[None]["array-location"])
    with _openmp().limit(limits=1):  # Dask already runs one task on each core
        return sweeps.sweep(**task, window=(rows, columns), progress=False).labels


def sweep(
    model: Any,
    plane: Any,
    shape: int | tuple[int, int] = 1024,
    chunks: Any = 4096,
    *,
    method: str = "auto",
    classes: Any = None,
    threshold: float | None = None,
) -> Any:
    """A lazy array equal to `hk.sweep(model, plane, shape).labels`.

    `chunks` is as for `dask.array`, and the rest as for `hk.sweep`. A function that returns
    labels needs `classes`, so that every chunk numbers them alike.
    """
    whole, net = Grid.of(shape).whole, as_network(model, plane)
    task: dict[str, Any] = {"plane": plane, "shape": whole, "method": method}
    task |= {"classes": classes, "threshold": threshold}
    # One pixel checks the arguments now, and fixes the plane and the labels' type.
    probe = sweeps.sweep(model, **task, window=(slice(1), slice(1)), progress=False)
    if isinstance(probe.source, Predictions) and not probe.source.has_fixed_classes:
        raise ValueError("a function's chunks could number its labels differently: pass classes=")
    if net is not None:
        model = net.copy()
    elif torch_modules.is_module(model):
        model = torch_modules.evaluation_copy(model)
    task |= {"model": model, "plane": probe.plane}
    return dask.array.map_blocks(
        _chunk,
        dask.delayed(task, traverse=False),
        chunks=dask.array.core.normalize_chunks(chunks, whole, dtype=probe.labels.dtype),
        dtype=probe.labels.dtype,
        meta=probe.labels[:0, :0],
    )
