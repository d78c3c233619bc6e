"""Says where the first wrong op is: its line, its module, and what else points at the fault."""

import linecache
from collections.abc import Sequence

import torch

from .._results import FirstWrong
from .difference import axes_text
from .graph import Graph, Node
from .places import Place, short_path
from .suspects import is_half
from .trace import Op
from .twins import is_misplaced

_MOST_INDEX_LINES = 6


def first_wrong_at(op: str, module: str, phase: str, place: Place, clues: Sequence[str] = ()) -> FirstWrong:
    source = linecache.getline(place.file, place.line).strip()
    return FirstWrong(op, module, phase, short_path(place.file), place.line, source, list(clues))


def _callers(node: Node) -> tuple[Place, ...]:
    """The innermost first. The backward of an autograd.Function counts as called from where that was applied."""
    forward = node.op.forward
    return node.op.stack.places + forward.places[forward.helpers :]


def _is_in_plumbing(graph: Graph, op: Op) -> bool:
    """Whether it is in an autograd.Function that only moves data, which is right or wrong by where it is applied."""
    stack = op.stack if op.stack.helpers else op.forward
    call = stack.places[stack.helpers :]
    within = (each.op for each in graph.nodes if each.op.stack.helpers and each.standing != "constant")
    return all(each.is_move for each in within if each.stack.places[each.stack.helpers :] == call)


def _place_of(graph: Graph, node: Node) -> Place | None:
    op, callers = node.op, _callers(node)
    if op.stack.helpers and not op.is_move:
        return callers[0]
    if not op.stack.places or not (op.is_collective or op.phase == "backward"):
        return op.stack.place or op.forward.place
    # A helper that is right for its other callers is not the place.
    others = [_callers(each) for each in graph.nodes if each.op.name == op.name and graph.standing(each) == "right"]
    for depth in range(1 + op.stack.helpers * _is_in_plumbing(graph, op), len(callers)):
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
    if graph.case.is_random:
        seeds = [each.seed for each in node.ops.values() if each.seed is not None]
        clues += [f"the ranks' generators were seeded with {seeds}"] * (len(set(seeds)) > 1)
    elif graph.case.default_dtype:
        clues += [f"it rounds to {op.value.dtype}, which is narrower than in the dense form"] if is_half(node) else []
    elif graph.standing(node) == "partial" and op.phase == "backward":
        name, axes = node.partial
        clues.append(f"from here the gradient is P({name}) over {axes_text(axes, graph.case)}, and nothing reduces it")
    else:
        right = [each for each in node.inputs if graph.standing(each) in ("right", "partial") and each.is_users]
        for each in sorted(right, key=lambda each: (graph.standing(each) != "partial", -each.time))[:1]:
            source = each.op.stack if each.op.stack.place else each.op.forward
            where = f" of {source.module}" * bool(source.module) + f" at {source.place}" * bool(source.place)
            if not is_misplaced(graph, each):
                clues.append(f"{each.op.name}{where} was still right{graph.placement_text(each)}")
        clues += _index_clues(graph, node, place)
    module = op.forward.module if op.stack.module is None else op.stack.module
    return first_wrong_at(op.name, module or "", op.phase, place, clues)
