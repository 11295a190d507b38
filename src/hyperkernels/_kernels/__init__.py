"""Picks the compiled kernels for this CPU: one module per precision."""

import importlib
import os
from typing import TYPE_CHECKING, Any

import numpy as np

from hyperkernels._kernels import runtime

if TYPE_CHECKING:
    from hyperkernels._kernels.core import Kernels, Limits

FLOAT32: np.dtype[Any] = np.dtype("float32")
FLOAT64: np.dtype[Any] = np.dtype("float64")
modules: "dict[np.dtype[Any], Kernels]" = {}
simd = ""


def use(name: str) -> None:
    """Run every later call on one instruction set."""
    global simd
    if name not in runtime.instruction_sets():
        known = ", ".join(runtime.instruction_sets())
        raise ImportError(f"HYPERKERNELS_SIMD is {name!r}, but this CPU runs only: {known}")
    for dtype in (FLOAT32, FLOAT64):
        module: Any = importlib.import_module(f"{__name__}.{name}_{dtype}")
        modules[dtype] = module
    simd = name


def build_info() -> dict[str, Any]:
    """The instruction set in use, those that this CPU has, and the threads a kernel may take."""
    return {
        "simd": simd,
        "available": runtime.instruction_sets(),
        "threads": runtime.thread_count(),
        "openmp": True,
    }


use(os.environ.get("HYPERKERNELS_SIMD") or runtime.instruction_sets()[-1])
limits: "Limits" = modules[FLOAT32]  # every module has the same
