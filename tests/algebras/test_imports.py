import ast
from graphlib import TopologicalSorter
from pathlib import Path

import pytest

import hyperkernels as hk


def imported_names(path):
    for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
        if isinstance(node, ast.ImportFrom):
            yield node.module
            yield from (f"{node.module}.{alias.name}" for alias in node.names)
        elif isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)


@pytest.mark.parametrize("folder", ["algebras", "activations"])
def test_imports_run_one_way(folder):
    paths = (Path(hk.__file__).parent / folder).glob("*.py")
    graph = {f"hyperkernels.{folder}.{path.stem}": set(imported_names(path)) for path in paths}
    assert len(graph) > 3
    TopologicalSorter(graph).prepare()  # raises CycleError, which lists the circle
