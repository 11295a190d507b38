"""Rewrites of a list of nodes that leave its function as it is."""

from collections import defaultdict
from collections.abc import Sequence
from functools import cache
from operator import is_

import numpy as np

from hyperkernels._nodes import Frames, Lifted, Node, Products, renumbered
from hyperkernels.activations.activation import Formula
from hyperkernels.algebras.algebra import HYPERBOLIC, REAL
from hyperkernels.algebras.schemes import Scheme

TO_IDEMPOTENT = np.array([[1.0, 1.0], [1.0, -1.0]])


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


def with_formulas_expanded(nodes: Sequence[Node]) -> list[Node]:
    """Each traced activation gives way to the nodes of its steps."""
    result: list[Node] = []
    for node in nodes:
        f, algebra = node.settings.get("function", (None, None))
        if not isinstance(f, Formula):
            result.append(node)
            continue
        steps = f.nodes(algebra, node.result.shape)
        spare = len(nodes) + len(result)  # later numbers are not in use
        numbers = [
            node.sources[0].number,
            *range(spare + 1, spare + len(steps)),
            node.result.number,
        ]
        for step, number in zip(steps, numbers[1:], strict=True):
            soft = {"soft": node.settings["soft"]} if step.kind == "Activation" else {}
            result.append(
                step._replace(
                    sources=tuple(x._replace(number=numbers[x.number]) for x in step.sources),
                    result=step.result._replace(number=number),
                    settings={**step.settings, **soft},
                    layer=node.layer,
                )
            )
    return result if all(map(is_, result, nodes)) else renumbered(result)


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
