"""Finds the first wrong op, from the traces of a case that fails.

It is the earliest from which the wrong result follows with no value in between that is accounted for, leaving out
those that something else shows to be innocent.
"""

from typing import Any

import torch

from .difference import Wrong
from .graph import Graph, Node
from .known import telling
from .twins import is_in_place, is_misplaced, is_shuffled

Lines = set[tuple[Any, ...]]

_MOST_SCALED = 60
_SCALERS = ("aten.mul", "aten.div", "aten.mean", "aten._foreach_mul", "aten._foreach_div")
_MAXIMA = ("aten.amax", "aten.max", "aten.maximum")
_ALONG_A_DIM = ("softmax", "logsumexp", "cumsum", "cumprod", "amax", "aten.max", "topk", "aten.var", "aten.mean")


def is_half(node: Node) -> bool:
    return node.op.value is not None and node.op.value.dtype in (torch.float16, torch.bfloat16)


def _first_rounding(ends: list[Node]) -> Node | None:
    """Of a result that is too far off only in the program's own dtypes."""
    halves = (node for node in ends[0].ancestry() if node.is_users and is_half(node))
    return min(halves, key=lambda node: node.time, default=None)


def _first_draw(ends: list[Node], pair: tuple[int, int]) -> Node | None:
    """Of two replicas that have drifted apart: the draw that differs, where their values had been the same."""

    def is_alike(node: Node) -> bool:
        first, second = (node.ops[rank].value if rank in node.ops else None for rank in pair)
        return first is not None and second is not None and first.shape == second.shape and first.allclose(second)

    def meets_replicas(node: Node) -> bool:
        while node.users:
            node, others = node.users[0], [each for each in node.users[0].inputs if each is not node]
            if data := [each for each in others if telling(each.op.value).numel()]:
                return all(map(is_alike, data))
        return False

    ancestry = sorted({node for end in ends for node in end.ancestry()}, key=lambda node: node.time)
    draws = [node for node in ancestry if node.op.seed is not None and not is_alike(node)]
    return next(filter(meets_replicas, draws), next(iter(draws), None))


def _maker(node: Node) -> Node:
    """Of a result whose values are all right, but are the wrong ones for their places."""

    def is_copy_of(other: Node) -> bool:
        pairs = [(op.value, other.ops[rank].value) for rank, op in node.ops.items() if rank in other.ops]
        return bool(pairs) and all(
            a is not None and b is not None and a.dtype == b.dtype and a.flatten().equal(b.flatten()) for a, b in pairs
        )

    own = [each for each in node.ancestry() if each.is_users]
    return next((each for each in reversed(own) if is_copy_of(each)), own[0] if own else node)


def _cuts(graph: Graph) -> list[Node]:
    """The ops that leave autograd, but for those that the dense form has too, and those that usually should: a maximum
    that is only there for stability, and what a stage of a pipeline sends on."""
    usual = {node.op.stack.places for node in graph.nodes if node.op.name in (*_MAXIMA, "send")}
    cuts = (node for node in graph.nodes if node.op.cuts and node.op.stack.places not in usual)
    return [node for node in cuts if node.op.stack.places[0] not in graph.dense_cuts]


def _cut_of(graph: Graph, wrong: Wrong) -> Node | None:
    """For a gradient that is missing: the last op to leave autograd, or else the first to use the parameter."""
    uses = graph.users_of(wrong.label.name, wrong.rank)[:1]
    cuts = (_cuts(graph) or [node for node in graph.nodes if node.op.cuts]) if wrong.phase == "backward" else []
    return next(iter(cuts[-1:] + uses), None)


def _is_suspect(node: Node) -> bool:
    return node.standing == "wrong" or node.is_lacking


def _is_computed(node: Node) -> bool:
    """Whether it has new values, and not just some of its inputs'."""
    if node.op.is_move and "reduce" not in node.op.name:
        return False
    for rank, op in node.ops.items():
        given = [telling(each.ops[rank].value) for each in node.inputs if rank in each.ops]
        if not torch.isin(telling(op.value), torch.cat([torch.empty(0), *given])).all():
            return True
    return False


def _scales(node: Node) -> bool:
    """Whether it can be the source of a wrong factor."""
    if node.op.is_collective:
        return all(each.standing != "wrong" for each in node.inputs)
    return node.op.name.rstrip("_") in _SCALERS and sum(each.standing != "constant" for each in node.inputs) < 2


def _within(graph: Graph, starts: list[Node], phase: str) -> list[Node]:
    return graph.reach(starts, lambda node: _is_suspect(node) and node.op.phase == phase)


def _cleared(graph: Graph, wrongs: list[Node]) -> set[Node]:
    """Steps that the dense form lacks, as those of an online softmax, and yet from which a right value is computed."""
    rights = (node for node in graph.nodes if node.standing in ("right", "partial") and not _is_suspect(node))
    witnesses = [node for node in rights if any(map(_is_suspect, node.inputs)) and _is_computed(node)]
    # A gradient may be right whatever a forward value was, as that of a bias before a softmax is.
    starts = [each for node in witnesses for each in node.inputs if each.op.phase == node.op.phase]
    cleared = {node for phase in ("forward", "backward", "step") for node in _within(graph, starts, phase)}
    # What leads to a value that is right but for a factor is right too, unless it brings in a factor.
    scaled = [node for node in wrongs[:_MOST_SCALED] if node.standing == "wrong" and graph.is_scaled(node)]
    leading = [node for node in graph.reach(scaled, _is_suspect) if node not in cleared]
    if any(_scales(each) for node in leading for each in (node, *node.users)):
        cleared |= {node for node in leading if not _scales(node)}
    cleared |= {node for node in scaled if _is_formula(node) and _scales(node) and _was_right(graph, node)}
    return {node for node in cleared if not node.is_lacking}


def _was_right(graph: Graph, node: Node) -> bool:
    """Whether the line whose gradient it computes gave the right value."""
    line = (
        each for each in reversed(graph.nodes) if (each.op.round, each.op.stack) == (node.op.round, node.op.forward)
    )
    return next((each.standing == "right" for each in line if each.op.phase == "forward"), False)


def _is_formula(node: Node) -> bool:
    return node.op.phase == "backward" and not node.op.stack.places and not node.op.is_collective


def _differs_from_alone(node: Node) -> bool:
    values = (op.value for op in node.ops.values() if op.value is not None)
    return node.alone is None or any(each.shape != node.alone.shape or not each.equal(node.alone) for each in values)


def _wrong_factor(graph: Graph, first: Node) -> Node | None:
    """Of a gradient that is off by a factor. PyTorch's own formulas are right, so one of them was given that factor.
    And so is a collective, if the fault is there on one rank too."""
    is_carrier = _is_formula(first) or (first.op.is_collective and not graph.has_alone)
    if not is_carrier or first.standing != "wrong" or not graph.is_scaled(first):
        return None
    constants = (node for node in first.ancestry() if node.standing == "constant" and node.op.phase == "backward")
    factors = [
        node for node in constants if _scales(node) and _differs_from_alone(node) and not _was_right(graph, node)
    ]
    return factors[-1] if factors else first if _scales(first) else None


def _unreduced(graph: Graph, first: Node | None, ends: list[Node]) -> Node | None:
    """A gradient that is left unreduced goes wrong far from where it should have been reduced."""
    if first and (first.op.is_collective or (first.op.phase == "backward" and first.op.stack.places)):
        return None
    starts = [node for node in (first.inputs if first else ends) if node.standing == "partial"]
    axes = {axis for node in starts for axis in node.partial[1]}
    partials = graph.reach(starts, lambda node: node.standing == "partial" and bool(axes & set(node.partial[1])))
    own = [node for node in partials if node.is_users]
    # Where the backward pass leaves every gradient so, as under data parallelism, the step should have reduced it.
    if own and not any(node.op.is_collective for node in own):
        step = (node for node in graph.nodes if (node.op.round, node.op.phase) == (own[0].op.round, "step"))
        gradients = [each for node in step if node.is_users for each in node.inputs if each.op.phase == "backward"]
        if gradients and all(each.standing != "right" for each in gradients):
            return first or next((node for node in own if node.op.phase == "step"), None)
    return next((node for node in own if node.op.phase == "backward"), None)


def _behind_formula(graph: Graph, first: Node, suspects: list[Node]) -> Node:
    """For one of PyTorch's own backward formulas, which is wrong only by what it is given."""
    if cuts := [each for each in _cuts(graph) if each.time < first.time]:
        return cuts[-1]
    source = graph.reach([first], lambda node: node is first or (_is_formula(node) and node.standing == "wrong"))[0]
    # From the mean of a rank's own batch come gradients that the dense form never has, and that are right
    # so long as the ranks' batches are of one size.
    if graph.has_one_factor(source):
        return next((node for node in suspects if node.time > first.time and not _is_formula(node)), first)
    return _wrong_factor(graph, source) or source


def _correction(graph: Graph, first: Node) -> Node | None:
    """A softmax or a scan of a rank's own piece is wrong until what the others have is brought in. If the program does
    bring that in, the fault is in how."""
    near = [first, *(each for each in first.inputs if each.standing == "wrong")]
    locals_ = [node for node in near if node.op.phase == "forward" and any(n in node.op.name for n in _ALONG_A_DIM)]
    if not locals_:
        return None
    kin = set(graph.following([each for each in locals_[0].inputs if each.standing != "constant"], lambda _: True))
    exchanges = [node for node in kin if node.op.is_collective and node not in locals_[0].inputs]
    brought = set(graph.following(exchanges, lambda node: node.op.phase == "forward"))
    for node in graph.following(locals_, lambda node: node.op.phase == "forward" and not node.op.is_collective):
        if node in brought and any(each not in brought and each.standing == "wrong" for each in node.inputs):
            steps = graph.reach([node], lambda each: each in brought and not each.op.is_collective)
            steps = [each for each in steps if not each.op.is_move and each.standing != "constant"]
            return next((each for each in steps[:-1] if each.standing != "right"), next(iter(steps), None))
    return None


def _misplacer(graph: Graph, first: Node, innocent: Lines) -> Node:
    """Values that are right may have been in the wrong places for some time before anything wrong is made of them."""
    loose = graph.reach(first.inputs, lambda node: node.standing == "right" and not is_in_place(graph, node))
    starts = [first, *first.inputs, *(node for node in loose if is_shuffled(graph, node))]
    misplaced = graph.reach(starts, lambda node: is_misplaced(graph, node) and node.line not in innocent)
    return next((node for node in misplaced if node.is_users and (node is first or node.standing != "wrong")), first)


def unaccounted_lines(graph: Graph) -> Lines:
    return {node.line for node in graph.nodes if _is_suspect(node) or is_misplaced(graph, node)}


def culprit(graph: Graph, wrong: Wrong, innocent: Lines) -> Node | None:
    """`innocent` are the lines whose values are not accounted for even in a case that passes."""
    if not (ends := graph.writers_of(wrong.label, wrong.rank)):
        return _cut_of(graph, wrong)
    if wrong.peer is not None:
        return _first_draw(ends, (wrong.rank, wrong.peer))
    if graph.case.default_dtype:
        return _first_rounding(ends)
    if wrong.phase == "backward" and wrong.label not in graph.labels_of(wrong.rank) and (cut := _cut_of(graph, wrong)):
        return cut
    wrongs = graph.reach(ends, _is_suspect)
    # Where none is the user's, a wrapper such as DDP has reduced the gradient.
    suspects = [node for node in wrongs if node.is_users] or [node for node in wrongs if node.op.is_collective]
    cleared = _cleared(graph, suspects)
    first = min(suspects, key=lambda node: (node in cleared) + (node.line in innocent), default=None)
    if first and (factor := _wrong_factor(graph, first)):
        return factor
    if unreduced := _unreduced(graph, first, wrongs + ends):
        return unreduced
    first = first or (ends[0] if wrong.label.kind == "buffer" else _maker(ends[0]))
    first = _behind_formula(graph, first, suspects) if _is_formula(first) else first
    if first.op.cuts:
        return first
    if correction := _correction(graph, first):
        return correction
    return _misplacer(graph, first, innocent)
