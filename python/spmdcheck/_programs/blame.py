"""Finds the first wrong op, from the traces of a case that fails.

It is the earliest from which the wrong result follows with no value in between that is accounted for.
"""

import linecache
from collections.abc import Sequence
from typing import Any

import torch

from .._results import FirstWrong
from .compare import Wrong, axes_text
from .graph import Graph, Node
from .places import Place, short_path
from .run import Label

_MOST_INDEX_LINES = 6


def first_wrong_at(op: str, module: str, phase: str, place: Place, clues: Sequence[str] = ()) -> FirstWrong:
    source = linecache.getline(place.file, place.line).strip()
    return FirstWrong(op, module, phase, short_path(place.file), place.line, source, list(clues))


def _maker(node: Node) -> Node:
    """Of a result whose values are all right, but are the wrong ones for their places."""

    def is_copy_of(other: Node) -> bool:
        pairs = [(op.value, other.ops[rank].value) for rank, op in node.ops.items() if rank in other.ops]
        return bool(pairs) and all(
            a is not None and b is not None and a.dtype == b.dtype and a.flatten().equal(b.flatten()) for a, b in pairs
        )

    own = [each for each in node.ancestry() if each.is_users]
    return next((each for each in reversed(own) if is_copy_of(each)), own[0] if own else node)


def _cut_of(graph: Graph, wrong: Wrong) -> Node | None:
    """For a gradient that is missing: the last op to leave autograd, or else the first to use the parameter."""
    uses = graph.writers_of(Label(0, "loaded", wrong.label.name), wrong.rank)[:1]
    cuts = [node for node in graph.nodes if node.op.cuts and wrong.phase == "backward"]
    return next(iter(cuts[-1:] + uses), None)


def culprit(graph: Graph, wrong: Wrong, innocent: set[tuple[Any, ...]]) -> Node | None:
    """`innocent` are the lines whose values are not accounted for even in a case that passes."""
    if not (ends := graph.writers_of(wrong.label, wrong.rank)):
        return _cut_of(graph, wrong)
    wrongs = graph.reach(ends, lambda node: graph.standing(node) == "wrong")
    # Where none is the user's, a wrapper such as DDP has reduced the gradient.
    suspects = [node for node in wrongs if node.is_users] or [node for node in wrongs if node.op.is_collective]
    first = next((node for node in suspects if node.line not in innocent), next(iter(suspects), None))
    is_deliberate = first and (first.op.is_collective or (first.op.phase == "backward" and first.op.stack.places))
    # A gradient that is left unreduced goes wrong far from where it should have been reduced.
    starts = [] if is_deliberate else first.inputs if first else wrongs + ends
    for node in graph.reach(starts, lambda node: graph.standing(node) == "partial"):
        if node.op.phase == "backward" and node.is_users:
            return node
    first = first or _maker(ends[0])
    misplaced = graph.reach([first, *first.inputs], lambda node: graph.is_misplaced(node) and node.line not in innocent)
    return next((node for node in misplaced if node.is_users), first)


def _callers(node: Node) -> tuple[Place, ...]:
    """The innermost first. The backward of an autograd.Function counts as called from where that was applied."""
    forward = node.op.forward
    return node.op.stack.places + forward.places[forward.helpers :]


def _place_of(graph: Graph, node: Node) -> Place | None:
    op, callers = node.op, _callers(node)
    if op.stack.helpers and not op.is_collective and op.name not in ("aten.clone", "aten.copy_"):
        return callers[0]
    if not op.stack.places or not (op.is_collective or op.phase == "backward"):
        return op.stack.place or op.forward.place
    # A helper that is right for its other callers is not the place.
    others = [_callers(each) for each in graph.nodes if each.op.name == op.name and graph.standing(each) == "right"]
    for depth in range(op.stack.helpers + 1, len(callers)):
        if not any(other[:depth] == callers[:depth] and other != callers for other in others):
            return callers[depth - 1]
    return callers[-1]


def _index_clues(graph: Graph, node: Node, place: Place) -> list[str]:
    """Whether an integer is right cannot be told from its value."""

    def is_index(each: Node) -> bool:
        return each.op.value is not None and not each.op.value.is_floating_point() and each.op.value.dtype != torch.bool

    near = [*node.inputs, *(each for one in node.inputs if one.op.stack.place == place for each in one.inputs)]
    places = (each.op.stack.place for each in graph.reach(near, is_index))
    lines = sorted({each.line for each in places if each and each.file == place.file} - {place.line})
    listed = ", ".join(map(str, lines[-_MOST_INDEX_LINES:]))
    return [f"its indices come from line{'s' * (len(lines) > 1)} {listed}"] if lines else []


def describe(graph: Graph, node: Node, fallback: Place) -> FirstWrong:
    op, callers, place = node.op, _callers(node), _place_of(graph, node) or fallback
    at = callers.index(place) if place in callers else 0
    clues = [f"by way of {each}" for each in callers[:at][:1]]
    clues += [f"called from {each}" for each in callers[at + 1 :][:1]]
    if graph.standing(node) == "partial" and op.phase == "backward":
        name, axes = node.partial
        clues.append(f"from here the gradient is P({name}) over {axes_text(axes, graph.case)}, and nothing reduces it")
    else:
        right = [each for each in node.inputs if graph.standing(each) in ("right", "partial") and each.is_users]
        for each in sorted(right, key=lambda each: (graph.standing(each) != "partial", -each.time))[:1]:
            source = each.op.stack if each.op.stack.place else each.op.forward
            where = f" of {source.module}" * bool(source.module) + f" at {source.place}" * bool(source.place)
            if not graph.is_misplaced(each):
                clues.append(f"{each.op.name}{where} was still right{graph.placement_text(each)}")
        clues += _index_clues(graph, node, place)
    module = op.forward.module if op.stack.module is None else op.stack.module
    return first_wrong_at(op.name, module or "", op.phase, place, clues)
