"""The ops that the ranks ran, joined across ranks, and whether each value is one that it should be.

A value is **accounted for** if the dense program computed it too: element by element, or once it is reduced over some
mesh axes.
"""

import functools
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

import torch

from .difference import axes_text, axis_sets
from .known import Known, telling
from .pieces import peers
from .trace import Op, Trace
from .values import Case, Label

REDUCTIONS: dict[str, Callable[[Any], Any]] = {
    "sum": lambda terms: terms.sum(0),
    "avg": lambda terms: terms.mean(0),
    "max": lambda terms: terms.amax(0),
    "min": lambda terms: terms.amin(0),
    "norm2": lambda terms: terms.norm(dim=0),
}


@dataclass(eq=False)
class Node:
    """The same op on each rank that runs it."""

    ops: dict[int, Op]
    time: float
    inputs: list["Node"] = field(default_factory=list)
    standing: str = ""
    """One of constant, right, partial and wrong, once it has been worked out."""
    partial: tuple[str, tuple[int, ...]] = ("", ())
    alone: Any = None
    """What it gave when the program ran on one rank."""
    is_lacking: bool = False
    """Whether its values are right, and yet no rank gets some that its line gave on one rank."""
    is_overreduced: bool = False
    """Whether it follows from a reduction of what was right already."""
    users: list["Node"] = field(default_factory=list)

    @property
    def op(self) -> Op:
        return next(iter(self.ops.values()))

    @property
    def line(self) -> tuple[Any, ...]:
        return self.op.name, self.op.stack.places, self.op.forward.places

    @property
    def is_users(self) -> bool:
        """As opposed to the copying of inputs and results."""
        return any(stack.places or stack.module is not None for stack in (self.op.stack, self.op.forward))

    def ancestry(self) -> Iterator["Node"]:
        """It, and then what it follows from, the latest first."""
        seen, waiting = {self}, [self]
        while waiting:
            waiting.sort(key=lambda each: each.time)
            yield (node := waiting.pop())
            waiting += [each for each in node.inputs if each not in seen]
            seen.update(node.inputs)


def _key(op: Op) -> tuple[Any, ...]:
    return op.name, op.overload, op.output, op.round, op.phase, op.stack, op.forward


def _mark_if_lacking(nodes: list[Node], wholes: list[Any]) -> None:
    values = [op.value for node in nodes for op in node.ops.values()]
    if (
        values
        and all(each is not None for each in values)
        and all(node.standing in ("right", "constant") for node in nodes)
    ):
        # Each rank may add up its own share of a sum.
        last = [op.value for op in nodes[-1].ops.values()]
        sums = [torch.stack(last).sum(0)] if len({each.shape for each in last}) == 1 else []
        is_running = len(nodes) > 1 and nodes[-2] in nodes[-1].inputs
        is_lacking = not all(map(Known(values + sums).has, wholes[-1:] if is_running else wholes))
        for node in nodes:
            node.is_lacking = is_lacking and node.standing == "right"


def _walk(starts: Iterable[Node], admits: Callable[[Node], bool], onward: Callable[[Node], list[Node]]) -> list[Node]:
    found: dict[Node, None] = {}
    waiting = list(starts)
    while waiting:
        if (node := waiting.pop()) not in found and admits(node):
            found[node] = None
            waiting += onward(node)
    return sorted(found, key=lambda node: node.time)


class Graph:
    def __init__(self, case: Case, dense: Sequence[Trace], ranks: Sequence[Trace]) -> None:
        """`dense` has the dense program, and if it gives the same, the parallel one on a single rank."""
        self.case, self._ranks, self.has_alone = case, ranks, len(dense) > 1
        self._wholes = [value for each in dense for value in (*each.given, *(op.value for op in each.ops))]
        self._dense, self._known = dense[0], Known(self._wholes)
        self.dense_cuts = {op.stack.places[0] for op in dense[0].ops if op.cuts}
        nodes: dict[Any, Node] = {}
        self._nodes: list[list[Node]] = []
        for rank, trace in enumerate(ranks):
            seen: Counter[Any] = Counter()
            own: list[Node] = []
            for at, op in enumerate(trace.ops):
                seen[key := _key(op)] += 1
                node = nodes.setdefault((key, seen[key]), Node({}, at / len(trace.ops)))
                node.ops[rank] = op
                node.inputs += [own[each] for each in op.inputs if own[each] not in node.inputs]
                own.append(node)
            self._nodes.append(own)
        self.nodes = list(nodes.values())
        self._link_messages()
        for node in self.nodes:
            self.standing(node)
            for each in node.inputs:
                each.users.append(node)
        if self.has_alone:
            self._link_twins(dense[1])

    def _link_twins(self, alone: Trace) -> None:
        own, twins = defaultdict(list), defaultdict(list)
        for node in self.nodes:
            own[_key(node.op)].append(node)
        # What these give is as many pieces as there are ranks.
        for op in (op for op in alone.ops if op.name not in ("all_gather", "gather", "all_to_all")):
            twins[_key(op)].append(op.value)
        for key, wholes in twins.items():
            _mark_if_lacking(own[key], wholes)
            # An op in a loop over the ranks has no twin of its own.
            for node, whole in zip(own[key], wholes, strict=True) if len(own[key]) == len(wholes) else ():
                # Nor has one in a loop over microbatches, which are others on one rank.
                is_moved = len(wholes) > 1 and node.standing == "right" and not node.is_lacking
                if not is_moved or all(map(Known([whole]).has, (op.value for op in node.ops.values()))):
                    node.alone = whole

    def _link_messages(self) -> None:
        """Ranks may reach one exchange by different lines. What one received, another's op had made."""
        exchanges = [node for node in self.nodes if node.op.is_collective]
        for node in exchanges:
            values = [op.value for op in node.ops.values() if op.value is not None]
            for other in exchanges if len(node.ops) < len(self._ranks) or node.op.name == "recv" else ():
                sent = [op.value for op in other.ops.values() if op.value is not None]
                if any(a.dtype == b.dtype and a.flatten().equal(b.flatten()) for a in values for b in sent):
                    node.inputs += [each for each in other.inputs if each not in node.inputs and each is not node]

    def _stacks(self, node: Node, axes: Sequence[int]) -> dict[tuple[int, ...], Any]:
        """Of the values of each set of ranks that differ only along these axes. Empty, if their shapes differ."""
        values = {rank: op.value for rank, op in node.ops.items() if op.value is not None}
        groups = {tuple(peer for peer in peers(self.case.mesh, rank, axes) if peer in values) for rank in values}
        if any(len({values[peer].shape for peer in group}) > 1 for group in groups):
            return {}
        return {group: torch.stack([values[peer].double() for peer in group]) for group in groups}

    def is_scaled(self, node: Node) -> bool:
        """Whether it is accounted for but for a factor that is a ratio of counts."""
        ways = (self._stacks(node, axes).values() for axes in [(), *axis_sets(self.case.mesh)])
        return any(stacks and all(self._known.has_multiple_of(terms.sum(0)) for terms in stacks) for stacks in ways)

    def has_one_factor(self, node: Node) -> bool:
        """Whether it is off by the same ratio on every rank."""
        return self._known.has_multiple_of(torch.cat([telling(op.value) for op in node.ops.values()]))

    def _reductions(self, node: Node, axes: tuple[int, ...]) -> Iterator[tuple[str, Callable[[Any], Any]]]:
        """Those that its values may be waiting for."""
        for name, reduce in REDUCTIONS.items():
            # The larger of two values that are known is known too, so it takes an op that reduces that way.
            is_likely = name.rstrip("2") in node.op.name or any(each.partial[0] == name for each in node.inputs)
            # The terms of a sum that has been reduced once too often would pass for those of a mean.
            if is_likely or name == "sum" or (name == "avg" and not node.is_overreduced):
                yield name, reduce
        # Data parallelism takes the mean of what tensor parallelism sums.
        for axis in axes if len(axes) > 1 and not node.is_overreduced else ():
            yield "sum", functools.partial(lambda terms, ranks: terms.sum(0) / ranks, ranks=self.case.mesh[axis])

    def standing(self, node: Node) -> str:
        if node.standing:
            return node.standing
        values = {rank: op.value for rank, op in node.ops.items() if op.value is not None}
        if all(map(self._known.has, values.values())):
            node.standing = "right" if any(telling(each).numel() for each in values.values()) else "constant"
            return node.standing
        node.standing = "wrong"
        wrongs = [each for each in node.inputs if each.standing == "wrong"]
        is_needless = node.op.is_collective and all(each.standing != "partial" for each in node.inputs) and not wrongs
        node.is_overreduced = is_needless or any(each.is_overreduced for each in wrongs)
        # A bucket of several gradients may have some that are reduced already, and others that are not.
        is_bucket = (node.op.is_move or len(node.inputs) == 1) and any(
            each.standing == "partial" for each in node.inputs
        )
        marks = {rank: self._known.marks(value) & is_bucket for rank, value in values.items()}
        for axes in axis_sets(self.case.mesh):
            stacks = self._stacks(node, axes)
            # What ranks share after a collective is no term of a sum, even if it is too small by their number.
            if (node.op.is_collective or wrongs) and all((terms == terms[0]).all() for terms in stacks.values()):
                continue
            for name, reduce in self._reductions(node, axes) if stacks else ():
                wholes = {group: reduce(terms) for group, terms in stacks.items()}
                if any(telling(each).numel() for each in wholes.values()):
                    found = {rank: marks[rank] | self._known.marks(wholes[group]) for group in wholes for rank in group}
                    if all(each.all() for each in found.values()):
                        node.standing, node.partial = "partial", (name, axes)
                        return node.standing
                    marks = found if is_bucket else marks
        return node.standing

    def writers_of(self, label: Label, first: int) -> list[Node]:
        """On each rank, starting with `first`."""
        ranks = sorted(range(len(self._ranks)), key=lambda rank: rank != first)
        places = ((self._nodes[rank], self._ranks[rank].writers.get(label)) for rank in ranks)
        return [nodes[at] for nodes, at in places if at is not None and at < len(nodes)]

    def users_of(self, name: str, first: int) -> list[Node]:
        """The first ops to read a parameter; or if the ranks have none such, those that do what that op does."""
        if nodes := self.writers_of(label := Label(0, "loaded", name), first):
            return nodes
        at = self._dense.writers.get(label)
        known = Known([] if at is None else [op.value for op in self._dense.ops[at : at + 1]])
        return [node for node in self.nodes if node.standing == "right" and known.has(node.op.value)]

    def labels_of(self, rank: int) -> Collection[Label]:
        """Those that an op has written there."""
        return self._ranks[rank].writers.keys()

    def reach(self, starts: Iterable[Node], admits: Callable[[Node], bool]) -> list[Node]:
        """They and those that they follow from, through only such nodes. The earliest comes first."""
        return _walk(starts, admits, lambda node: node.inputs)

    def following(self, starts: Iterable[Node], admits: Callable[[Node], bool]) -> list[Node]:
        """The same, of those that follow from them."""
        return _walk(starts, admits, lambda node: node.users)

    def placement_text(self, node: Node) -> str:
        if self.standing(node) == "partial":
            return f", as P({node.partial[0]})" + f" over {axes_text(node.partial[1], self.case)}" * (
                len(self.case.mesh) > 1
            )
        values = [op.value for op in node.ops.values()]
        if len(values) < len(self._ranks) or any(each is None or each.ndim != values[0].ndim for each in values):
            return ""
        if all(each.shape == values[0].shape and each.allclose(values[0]) for each in values):
            return ", as R"
        for dim in range(values[0].ndim if len(self.case.mesh) == 1 else 0):
            if len({each.shape[:dim] + each.shape[dim + 1 :] for each in values}) == 1:
                whole = torch.cat(values, dim)
                alike = (
                    each
                    for each in self._wholes
                    if each is not None and (each.shape, each.dtype) == (whole.shape, whole.dtype)
                )
                if any(each.allclose(whole) for each in alike):
                    return f", as S({dim})"
        return ""
