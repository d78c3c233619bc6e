"""Each rank tells of a collective before it makes it, so that ranks that disagree are found with no timeout."""

import functools
import math
import sys
from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import torch
import torch.distributed as dist
from torch.utils._python_dispatch import _disable_current_modes

from .places import Place
from .stack import path_of, phase_of, stack_at
from .values import tensors_in

# The start of an op's name, and what a user calls it.
_KINDS = {
    "allreduce": "all_reduce",
    "allgather": "all_gather",
    "reduce_scatter": "reduce_scatter",
    "alltoall": "all_to_all",
    "broadcast": "broadcast",
    "barrier": "barrier",
    "gather": "gather",
    "scatter": "scatter",
    "reduce": "reduce",
    "send": "send",
    "recv": "recv",
}
_REDUCTIONS = ("sum", "avg", "product", "min", "max", "band", "bor", "bxor", "premul_sum")
_CARRIERS = ("all_reduce", "all_gather", "reduce_scatter", "all_to_all", "send")


def kind_of(op: str) -> str | None:
    return next((kind for start, kind in _KINDS.items() if op.lstrip("_").startswith(start)), None)


@dataclass(frozen=True)
class Call:
    kind: str
    group: str
    members: tuple[int, ...]
    rank: int
    shapes: tuple[tuple[int, ...], ...]
    dtypes: str
    detail: str
    """Its reduction and its root."""
    peer: int | None
    tag: int
    sent: tuple[int, ...]
    expected: tuple[int, ...]
    """Of an all_to_all: the elements for each member, and from each."""
    places: tuple[Place, ...]
    place: Place | None
    module: str
    phase: str
    round: int
    digest: float | None
    """Of the floats that the rank puts in, in a forward pass."""

    @property
    def terms(self) -> tuple[Any, ...]:
        """What the others must share."""
        sizes = [] if self.sent else [math.prod(shape) for shape in self.shapes]
        return (sizes, self.dtypes) if self.kind in ("send", "recv") else (self.kind, sizes, self.dtypes, self.detail)

    def __str__(self) -> str:
        tensors = f" of {self.dtypes} {', '.join(str(list(each)) for each in self.shapes)}" if self.shapes else ""
        sizes = f", sending {list(self.sent)} elements and expecting {list(self.expected)}" if self.sent else ""
        peer = "" if self.peer is None else f" {'to' if self.kind == 'send' else 'from'} rank {self.peer}"
        group = f" among ranks {list(self.members)}" if self.is_in_subgroup else ""
        where = ", from ".join(map(str, self.places[:3]))
        return f"{self.kind}{tensors}{self.detail}{sizes}{peer}{group}{f', at {where}' if where else ''}"

    @property
    def is_in_subgroup(self) -> bool:
        return self.peer is None and self.members != tuple(range(len(self.members)))


def _counts(tensors: Any, splits: list[int] | None, ranks: int) -> tuple[int, ...]:
    if splits is None:
        return tuple(each.numel() for each in tensors)
    row = math.prod(tensors.shape[1:])
    return tuple(size * row for size in splits) if splits else (tensors.numel() // ranks,) * ranks


def _digest(tensors: list[Any]) -> float | None:
    floats = [each.detach() for each in tensors if each.is_floating_point()]
    with _disable_current_modes():
        return sum(float(each.nan_to_num(0, 0, 0).sum()) for each in floats) if floats else None


def _call_of(kind: str, given: dict[str, Any], round: int) -> Call:
    group = dist.ProcessGroup.unbox(given["process_group"])
    members = tuple(dist.get_process_group_ranks(group))
    first, second = list(given.values())[:2]
    # The side that every member has, and has alike.
    own = [] if kind == "barrier" else second if kind in ("all_gather", "gather", "all_to_all") else first
    tensors = list(tensors_in(own).values())
    detail = f" by {_REDUCTIONS[given['reduce_op'].op()]}" if "reduce_op" in given else ""
    detail += f" with root {members[given['root_rank']]}" if 0 <= given.get("root_rank", -1) < len(members) else ""
    peer = given.get("dst", given.get("src", -1))
    stack, phase = stack_at(sys._getframe()), phase_of(round)
    sent: tuple[int, ...] = ()
    expected = sent
    if kind == "all_to_all":
        sent = _counts(second, given.get("input_split_sizes"), len(members))
        expected = _counts(first, given.get("output_split_sizes"), len(members))
    return Call(
        kind,
        group.group_name,
        members,
        dist.get_rank(),
        tuple(tuple(each.shape) for each in tensors),
        ", ".join(dict.fromkeys(str(each.dtype).removeprefix("torch.") for each in tensors)),
        detail,
        members[peer] if 0 <= peer < len(members) else None,
        given.get("tag", 0),
        sent,
        expected,
        stack.places,
        stack.place,
        path_of(stack.module, stack.root),
        phase,
        round,
        _digest(tensors) if phase == "forward" and kind in _CARRIERS else None,
    )


def watch(tell: Callable[[Call], None], round: Callable[[], int]) -> Any:
    """Every way to communicate ends in one of these ops. They are watched for as long as the result is kept."""
    library = torch.library.Library("c10d", "IMPL")
    below = torch._C._dispatch_keyset_full_after(torch._C.DispatchKey.BackendSelect)

    def kernel(op: Any, kind: str, keys: Any, *args: Any, **kwargs: Any) -> Any:
        names = (each.name for each in op._schema.arguments)
        tell(_call_of(kind, dict(zip(names, args, strict=False)) | kwargs, round()))
        return op.redispatch(keys & below, *args, **kwargs)

    for name in torch._C._dispatch_get_all_op_names():
        namespace, _, name = name.partition("::")
        if namespace == "c10d" and (kind := kind_of(name)):
            op = getattr(torch.ops.c10d, name).default
            library.impl(name, functools.partial(kernel, op, kind), "BackendSelect", with_keyset=True)
    return library


@dataclass(frozen=True)
class Disagreement:
    message: str
    call: Call
    """The one that is most likely at fault."""


def _listed(calls: list[Call], verb: str = "calls") -> list[str]:
    alike = defaultdict(list)
    for call in sorted(calls, key=lambda each: each.rank):
        alike[str(call)].append(call.rank)
    return [
        f"rank {ranks[0]} {verb} {text}" if len(ranks) == 1 else f"ranks {ranks} {_PLURALS[verb]} {text}"
        for text, ranks in alike.items()
    ]


_PLURALS = {"calls": "call", "waits in": "wait in"}


class Ledger:
    """Matches the calls of one run."""

    def __init__(self) -> None:
        self._queues: dict[Any, dict[Any, list[Call]]] = defaultdict(lambda: defaultdict(list))
        self._digests: dict[tuple[int, ...], dict[int, set[float]]] = defaultdict(lambda: defaultdict(set))
        self.count = 0
        self.conflict: Disagreement | None = None
        self.divergence: Disagreement | None = None
        """The first calls that matched, and yet came from different lines."""

    def add(self, call: Call) -> None:
        self.count += 1
        if call.digest is not None:
            self._digests[call.members if call.peer is None else (call.rank, call.peer)][call.round].add(call.digest)
        if call.kind in ("send", "recv"):
            receiver = call.rank if call.kind == "recv" else call.peer
            queues = self._queues[call.group, receiver, call.tag]
            queues[call.kind].append(call)
            for send, recv in ((send, recv) for recv in queues["recv"] for send in queues["send"]):
                if recv.peer in (None, send.rank):
                    queues["send"].remove(send)
                    queues["recv"].remove(recv)
                    return self._match([send, recv])
            return None
        queues = self._queues[call.group, call.members]
        queues[call.rank].append(call)
        if all(queues[member] for member in call.members):
            self._match([queues[member].pop(0) for member in call.members])
        return None

    def _match(self, calls: list[Call]) -> None:
        first = calls[0]
        odd = next((each for each in calls if each.terms != first.terms), None)
        if not odd and first.sent:
            fits = (
                a.sent[j : j + 1] == b.expected[i : i + 1] for i, a in enumerate(calls) for j, b in enumerate(calls)
            )
            odd = None if all(fits) else first
        behind = min(calls, key=lambda each: (each.round, each.phase == "backward"))
        if first.kind != "send" and (ahead := [each.rank for each in calls if each.round > behind.round]):
            lines = [*_listed([each for each in calls if each.round == behind.round]), _finished_text(ahead)]
            self.conflict = self.conflict or self._with_divergence(["only some ranks make a call:", *lines], behind)
        elif odd:
            odd = odd if odd.phase == behind.phase == first.phase else behind
            self.conflict = self.conflict or Disagreement("\n".join(["the ranks' calls differ:", *_listed(calls)]), odd)
        elif first.kind == "send":
            return
        elif not self.divergence and any(each.places != first.places for each in calls):
            self.divergence = Disagreement("\n".join(_listed(calls)), first)

    def _with_divergence(self, lines: list[str], call: Call) -> Disagreement:
        if self.divergence:
            lines += ["before that, these calls were paired:", self.divergence.message]
        return Disagreement("\n".join(lines), self.divergence.call if self.divergence else call)

    def teams(self, ranks: int) -> tuple[tuple[int, ...], ...]:
        """The sets of ranks that exchange activations. Unlike parameters, those differ between the two rounds."""
        teams = [{rank} for rank in range(ranks)]
        for members in (members for members, rounds in self._digests.items() if rounds[0] - rounds[1]):
            joined = {rank for team in teams if team & set(members) for rank in team}
            teams = [joined, *(team for team in teams if not team & joined)]
        return tuple(tuple(sorted(team)) for team in teams)

    def unmatched(self) -> Iterator[Call]:
        return (call for queues in self._queues.values() for queue in queues.values() for call in queue)

    def is_stranded(self, finished: set[int]) -> bool:
        """Whether a call needs a rank that has finished without making its own."""
        for call in self.unmatched():
            if call.kind in ("send", "recv"):
                if finished >= ({call.peer} if call.peer is not None else set(call.members) - {call.rank}):
                    return True
            elif any(not self._queues[call.group, call.members].get(rank) for rank in finished & set(call.members)):
                return True
        return False

    def stall(self, finished: set[int]) -> Disagreement | None:
        waiting = list({call.rank: call for call in reversed(list(self.unmatched()))}.values())
        if not waiting:
            return None
        done = sorted(finished - {call.rank for call in waiting})
        lines = ["the ranks would wait for ever:", *_listed(waiting, "waits in"), *[_finished_text(done)] * bool(done)]
        return self._with_divergence(lines, waiting[0])


def _finished_text(ranks: list[int]) -> str:
    return f"rank {ranks[0]} has finished without it" if len(ranks) == 1 else f"ranks {ranks} have finished without it"
