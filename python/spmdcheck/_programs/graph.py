"""The ops that the ranks ran, joined across ranks, and whether each value is one that it should be.

A value is **accounted for** if the dense program computed it too: element by element, or once it is reduced over some
mesh axes. Values are random doubles, so that does not happen by chance.
"""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

import torch

from .compare import axes_text, axis_sets
from .pieces import peers
from .run import Case, Label
from .trace import Op, Trace

_NEAR = 1e-9
_REDUCTIONS: dict[str, Callable[[Any], Any]] = {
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
    return op.name, op.output, op.phase, op.stack, op.forward


def _telling(value: Any) -> Any:
    """The elements that depend on the random values. Constants, masks and padding have few digits."""
    if value is None or not value.is_floating_point():
        return torch.empty(0)
    flat = value.flatten().double()
    return flat[flat.isfinite() & (flat.float() != flat)]


class Graph:
    def __init__(self, case: Case, dense: Sequence[Trace], ranks: Sequence[Trace]) -> None:
        """`dense` has the dense program, and if it gives the same, the parallel one on a single rank."""
        self.case, self._ranks, self.has_alone = case, ranks, len(dense) > 1
        self._wholes = [value for each in dense for value in (*each.given, *(op.value for op in each.ops))]
        self._known = torch.cat([torch.tensor([-torch.inf, torch.inf]), *map(_telling, self._wholes)]).sort().values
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
        alone = defaultdict(list)
        for op in dense[1].ops if self.has_alone else ():
            alone[_key(op)].append(op.value)
        # An op in a loop over the ranks has no twin.
        for (key, count), node in nodes.items():
            if (key, len(alone[key])) in nodes and (key, len(alone[key]) + 1) not in nodes:
                node.alone = alone[key][count - 1]
        for node in self.nodes:
            self.standing(node)

    def _link_messages(self) -> None:
        """Ranks may reach one exchange by different lines. What one received, another's op had made."""
        exchanges = [node for node in self.nodes if node.op.is_collective]
        for node in exchanges:
            values = [op.value for op in node.ops.values() if op.value is not None]
            for other in exchanges if len(node.ops) < len(self._ranks) or node.op.name == "recv" else ():
                sent = [op.value for op in other.ops.values() if op.value is not None]
                if any(a.dtype == b.dtype and a.flatten().equal(b.flatten()) for a in values for b in sent):
                    node.inputs += [each for each in other.inputs if each not in node.inputs and each is not node]

    def _is_known(self, value: Any) -> bool:
        if value is not None and value.is_floating_point() and value.isnan().any():
            return False
        values = _telling(value)
        if not values.numel():
            return True
        above = torch.searchsorted(self._known, values)
        gap = torch.minimum(self._known[above] - values, values - self._known[above - 1])
        return bool((gap <= _NEAR * values.abs() + 1e-13 * max(float(values.abs().max()), 1)).all())

    def standing(self, node: Node) -> str:
        if node.standing:
            return node.standing
        values = {rank: op.value for rank, op in node.ops.items() if op.value is not None}
        if all(map(self._is_known, values.values())):
            node.standing = "right" if any(_telling(each).numel() for each in values.values()) else "constant"
            return node.standing
        node.standing = "wrong"
        for axes in axis_sets(self.case.mesh):
            groups = {tuple(peer for peer in peers(self.case.mesh, rank, axes) if peer in values) for rank in values}
            if any(len({values[peer].shape for peer in group}) > 1 for group in groups):
                continue
            stacks = [torch.stack([values[peer].double() for peer in group]) for group in groups]
            # What ranks share after a collective is no term of a sum, even if it is too small by their number.
            is_settled = node.op.is_collective or any(each.standing == "wrong" for each in node.inputs)
            if is_settled and all((terms == terms[0]).all() for terms in stacks):
                continue
            for name, reduce in _REDUCTIONS.items():
                # The larger of two values that are known is known too, so it takes an op that reduces that way.
                is_likely = name in ("sum", "avg") or name.rstrip("2") in node.op.name
                is_likely |= any(each.partial[0] == name for each in node.inputs)
                if is_likely and all(self._is_known(reduce(terms)) for terms in stacks):
                    node.standing, node.partial = "partial", (name, axes)
                    return node.standing
        return node.standing

    def unaccounted_lines(self) -> set[tuple[Any, ...]]:
        return {node.line for node in self.nodes if self.standing(node) == "wrong" or self.is_misplaced(node)}

    def is_misplaced(self, node: Node) -> bool:
        """Whether the pieces, in any order, fail to make what the same op gave when the program ran on one rank."""
        whole, values = node.alone, [op.value for op in node.ops.values()]
        if whole is None or len(values) < len(self._ranks) or any(each is None for each in values):
            return False
        if not (whole.is_floating_point() or whole.dtype == torch.bool):
            return False
        guesses = []
        for axes in [(), *axis_sets(self.case.mesh)]:
            own = [values[peer].flatten().double() for peer in peers(self.case.mesh, 0, axes)]
            guesses.append(torch.cat(own))
            if len({each.shape for each in own}) == 1:
                guesses += [reduce(torch.stack(own)) for reduce in _REDUCTIONS.values()]
        wanted = whole.flatten().double().sort().values
        fitting = [each.sort().values for each in guesses if each.shape == wanted.shape]
        is_alike = any(each.allclose(wanted, _NEAR, 1e-12, equal_nan=True) for each in fitting)
        return bool(fitting) and not is_alike and len(axis_sets(self.case.mesh)) == 1

    def writers_of(self, label: Label, first: int) -> list[Node]:
        """On each rank, starting with `first`."""
        ranks = sorted(range(len(self._ranks)), key=lambda rank: rank != first)
        places = ((self._nodes[rank], self._ranks[rank].writers.get(label)) for rank in ranks)
        return [nodes[at] for nodes, at in places if at is not None and at < len(nodes)]

    def reach(self, starts: Iterable[Node], admits: Callable[[Node], bool]) -> list[Node]:
        """Those that they follow from, through only such nodes. The earliest comes first."""
        found: dict[Node, None] = {}
        waiting = list(starts)
        while waiting:
            if (node := waiting.pop()) not in found and admits(node):
                found[node] = None
                waiting += node.inputs
        return sorted(found, key=lambda node: node.time)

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
