"""Imports run one way, and each kernel file says what it takes from the others."""

import ast
import runpy
from graphlib import TopologicalSorter
from pathlib import Path

ROOT = Path(__file__).parents[1]
FOLDERS = ["_kernels", "algebras", "activations", "networks", "boundaries"]
ADAPTERS = ["sklearn", "torch", "dask"]


def imported_names(path):
    """Wherever the import stands: in a function, or only for the type checker."""
    for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
        if isinstance(node, ast.ImportFrom):
            yield node.module
            yield from (f"{node.module}.{alias.name}" for alias in node.names)
        elif isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)


IMPORTS = {
    ".".join(path.relative_to(ROOT / "src").with_suffix("").parts): set(imported_names(path))
    for path in (ROOT / "src").rglob("*.py")
}


def test_there_is_no_import_circle():
    assert "hyperkernels.networks.layers.dense" in IMPORTS["hyperkernels.networks.neuron"]
    TopologicalSorter(IMPORTS).prepare()  # raises CycleError, which lists the circle


def test_imports_point_down_the_folders():
    for rank, folder in enumerate(FOLDERS):
        above = tuple(f"hyperkernels.{name}." for name in FOLDERS[rank + 1 :] + ADAPTERS)
        for module, names in IMPORTS.items():
            if module.startswith(f"hyperkernels.{folder}."):
                upward = [name for name in names if f"{name}.".startswith(above)]
                if module == "hyperkernels.networks.network":  # from_torch and to_torch
                    upward = [name for name in upward if ".torch.to_" not in name]
                assert not upward, module


def test_each_kernel_file_lists_what_it_uses():
    updated = list(runpy.run_path(str(ROOT / "tools/uses.py"))["updated_files"]())
    assert len(updated) == len(list((ROOT / "src").rglob("*.pxi")))
    stale = [path.name for path, text in updated if path.read_text() != text]
    assert not stale, "run python tools/uses.py"
