"""Rewrites of a list of nodes that leave its function as it is."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from functools import cache

import numpy as np

from hyperkernels.algebras.algebra import HYPERBOLIC, REAL
from hyperkernels.algebras.schemes import Scheme
from hyperkernels.networks.nodes import Frames, Lifted, Node, Products

TO_IDEMPOTENT = np.array([[1.0, 1.0], [1.0, -1.0]])


def renumbered(nodes: Iterable[Node], given: int = 0) -> list[Node]:
    """Numbers the results in order again, after some nodes were dropped or moved."""
    numbers = {given: 0}
    result: list[Node] = []
    for node in nodes:
        sources = tuple(value._replace(number=numbers[value.number]) for value in node.sources)
        numbers[node.result.number] = number = len(result) + 1
        result.append(node._replace(sources=sources, result=node.result._replace(number=number)))
    return result


def leading_to(nodes: Sequence[Node], number: int) -> list[Node]:
    """Just the nodes that one value depends on."""
    needed, kept = {number}, []
    for node in reversed(nodes[:number]):
        if node.result.number in needed:
            needed.update(value.number for value in node.sources)
            kept.append(node)
    return renumbered(reversed(kept))


def readers_of(nodes: Sequence[Node]) -> dict[int, list[int]]:
    """For each value, the indices of the nodes that read it."""
    readers = defaultdict(list)
    for index, node in enumerate(nodes):
        for value in node.sources:
            readers[value.number].append(index)
    return readers


def provable(node: Node) -> Node:
    """In a form whose rounding has a bound, if it also has a faster one."""
    if "largest_cell" in node.settings:
        return node._replace(settings={**node.settings, "largest_cell": 1})
    return node


def dropping_in_standard_units(nodes: Sequence[Node]) -> list[Node]:
    """Dropout goes after a change of units that follows it, so that it drops to the centre."""
    result, readers = list(nodes), readers_of(nodes)
    for index in range(len(result) - 1, 0, -1):
        first, second = result[index - 1 : index + 1]
        is_chain = readers[first.result.number] == [index]
        if (first.kind, second.kind) == ("Dropout", "Rescaling") and is_chain:
            result[index - 1] = second._replace(sources=first.sources, result=first.result)
            result[index] = first._replace(sources=second.sources, result=second.result)
    return result


def in_idempotent_basis(nodes: Sequence[Node]) -> list[Node]:
    """A hyperbolic lift between products stays as x + y and x - y, where it is split."""
    result, readers = list(nodes), readers_of(nodes)
    entering, leaving = set(), set()
    for index, node in enumerate(nodes):
        if node.kind != "Activation":
            continue
        f, algebra = node.settings["function"]
        source, after = node.sources[0].number, readers[node.result.number]
        if (
            f.lift(algebra) == "HYPERBOLIC"
            and source > 0
            and nodes[source - 1].kind in ("Product", "Frame")
            and readers[source] == [index]
            and {nodes[reader].kind for reader in after} == {"Product"}
        ):
            result[index] = node._replace(settings={**node.settings, "function": Lifted(f, REAL)})
            leaving.add(source - 1)
            entering.update(after)
    for index in entering | leaving:
        result[index] = _rebased(nodes[index], index in entering, index in leaving)
    return result


def _rebased(node: Node, entering: bool, leaving: bool) -> Node:
    if node.kind == "Frame":
        with np.errstate(over="ignore", invalid="ignore"):
            images = node.settings["frames"].images @ TO_IDEMPOTENT
        return node._replace(settings={"frames": Frames(images)})
    scheme, basis = Products(_rebased_scheme(entering, leaving)), TO_IDEMPOTENT if leaving else None
    return node._replace(
        settings={**node.settings, "fast": scheme, "direct": scheme, "basis": basis}
    )


@cache
def _rebased_scheme(entering: bool, leaving: bool) -> Scheme:
    scheme = HYPERBOLIC.scheme
    right = scheme.right @ TO_IDEMPOTENT / 2 if entering else scheme.right
    return Scheme(scheme.left, right, TO_IDEMPOTENT @ scheme.out if leaving else scheme.out)
