"""Sweeps as lazy Dask arrays, for grids beyond one machine's memory."""

from functools import cache
from typing import Any

from hyperkernels._checks import Array, needing_extra
from hyperkernels.boundaries import sweeps
from hyperkernels.boundaries.callables import as_network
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
) -> Any:
    """A lazy array equal to `hk.sweep(model, plane, shape).labels`.

    `chunks` is as for `dask.array`, and the rest as for `hk.sweep`. A plain function needs
    `classes`, so that every chunk numbers them alike.
    """
    whole, net = Grid.of(shape).whole, as_network(model)
    if net is None and classes is None and not hasattr(model, "classes_"):
        raise ValueError("a function's chunks could number its labels differently: pass classes=")
    task = {"model": model, "plane": plane, "shape": whole, "method": method, "classes": classes}
    # One pixel checks the arguments now, and fixes the plane and the labels' type.
    probe = sweeps.sweep(**task, window=(slice(1), slice(1)), progress=False)
    task |= {"model": model if net is None else net.copy(), "plane": probe.plane}
    return dask.array.map_blocks(
        _chunk,
        dask.delayed(task, traverse=False),
        chunks=dask.array.core.normalize_chunks(chunks, whole, dtype=probe.labels.dtype),
        dtype=probe.labels.dtype,
        meta=probe.labels[:0, :0],
    )
