"""How the pieces of a value compare with what the same op gave when the program ran on one rank."""

import math
from typing import Any

import torch

from .difference import axis_sets
from .graph import REDUCTIONS, Graph, Node
from .known import in_order, is_alike
from .pieces import peers


def _pieces_and_whole(graph: Graph, node: Node) -> tuple[list[Any], Any]:
    """No pieces, unless every rank has one that can be compared with what the op gave on one rank."""
    whole, values = node.alone, [op.value for op in node.ops.values()]
    if whole is None or len(values) < math.prod(graph.case.mesh) or any(each is None for each in values):
        return [], None
    return (values, whole) if whole.is_floating_point() or whole.dtype == torch.bool else ([], None)


def is_in_place(graph: Graph, node: Node) -> bool:
    """Whether it is known to be what the op gave on one rank, whole or in pieces along a dim."""
    values, whole = _pieces_and_whole(graph, node)
    if not values or any(each.ndim != whole.ndim for each in values):
        return False
    dims = (d for d in range(whole.ndim) if len({each.shape[:d] + each.shape[d + 1 :] for each in values}) == 1)
    ways = [values, *([torch.cat(values, dim)] for dim in dims)]
    return any(all(is_alike(each, whole) for each in way) for way in ways)


def is_shuffled(graph: Graph, node: Node) -> bool:
    """Whether each rank has all that the op gave on one rank, and some rank has it in another order."""
    values, whole = _pieces_and_whole(graph, node)
    is_all = all(each.shape == whole.shape and is_alike(in_order(each), in_order(whole)) for each in values)
    return is_all and not all(is_alike(each, whole) for each in values)


def is_misplaced(graph: Graph, node: Node) -> bool:
    """Whether it is shuffled, or its pieces, in any order, fail to make what the op gave on one rank."""
    values, whole = _pieces_and_whole(graph, node)
    if not values or is_shuffled(graph, node):
        return bool(values)
    guesses = []
    for axes in [(), *axis_sets(graph.case.mesh)]:
        own = [values[peer].flatten().double() for peer in peers(graph.case.mesh, 0, axes)]
        guesses.append(torch.cat(own))
        if len({each.shape for each in own}) == 1:
            guesses += [reduce(torch.stack(own)) for reduce in REDUCTIONS.values()]
    fitting = [each for each in guesses if len(each) == whole.numel()]
    fits = any(is_alike(in_order(each), in_order(whole)) for each in fitting)
    return bool(fitting) and not fits and len(axis_sets(graph.case.mesh)) == 1
