"""How much a case has that an op has not been given yet. Most faults need two or three things at once."""

import itertools
import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any

from ... import _core
from ..operand import Input, Operand
from .case import Case

_NOT_COMPARED = 0.4
"""What a case counts for that was refused or raised, and so may have hidden a wrong value."""


def _kind_of(value: Any) -> Any:
    if isinstance(value, list):
        return "list", min(len(value), 2)
    if isinstance(value, int | float) and not isinstance(value, bool):
        return value if value in (0, 1) or math.isinf(value) else value > 0
    return str(value)


def _placed(operand: Operand, text: str, ranks: int, dims: Any) -> Iterator[Any]:
    placement, ndim = _core.Placement(text), len(operand.shape)
    if not placement.is_shard:
        yield operand.name, text, operand.is_masked
        return
    size = operand.shape[placement.dim]
    is_named = any(isinstance(dim, int) and dim % ndim == placement.dim for dim in dims)
    yield operand.name, "S", placement.factor > 1, is_named, size < ranks
    yield operand.name, "at", placement.dim == 0, placement.dim == ndim - 1, size % ranks == 0


def _of_call(case: Case) -> set[Any]:
    arguments = case.call.arguments
    found: set[Any] = {case.call.op, ("float", "float" in case.operands[0].dtype)}
    found |= {(name, _kind_of(value)) for name, value in arguments.items() if not isinstance(value, Input)}
    found |= {("no dim",)} if arguments.get("dim") is None else set()
    if case.earlier:
        found |= {("after", name) for name, value in case.earlier.arguments.items() if arguments.get(name) != value}
    return found


def _of_layout(case: Case) -> set[Any]:
    dim = case.call.arguments.get("dim")
    found: set[Any] = {("mesh", len(case.mesh), case.mesh[0] > 2)}
    for each in case.operands:
        found.add((each.name, "ndim", min(len(each.shape), 3)))
        for text, ranks in zip(each.placements, case.mesh, strict=True):
            found.update(_placed(each, text, ranks, dim if isinstance(dim, list) else [dim]))
    return found


def _splits(case: Case) -> set[str]:
    """The ways in which a rank may have only a part of what it needs."""

    def way(operand: Operand, placement: _core.Placement, ranks: int) -> str:
        if not placement.is_shard:
            return "partial" if placement.is_partial else ""
        return "uneven" if operand.shape[placement.dim] % ranks else "even"

    ways = {
        way(each, _core.Placement(text), ranks)
        for each in case.operands
        for text, ranks in zip(each.placements, case.mesh, strict=True)
    }
    return ways - {""}


def pattern_of(placements: Iterable[str]) -> tuple[str, ...]:
    """Without the dims."""
    return tuple("S" if _core.Placement(each).is_shard else each for each in placements)


@dataclass(frozen=True)
class Features:
    singles: list[Any]
    groups: list[Any]
    """Pairs of them, and pairs of the call's with each way that the inputs are split."""
    weight: float

    @classmethod
    def of(cls, case: Case, *, is_offered: bool) -> "Features":
        """`is_offered` says that its placements are like those of one of the op's strategies."""
        call, splits = sorted(map(repr, _of_call(case))), sorted(_splits(case))
        if is_offered:
            call.append(repr(pattern_of(each.placements[0] for each in case.operands)))
        singles = call + sorted(map(repr, _of_layout(case)))
        groups: list[Any] = list(itertools.combinations(singles, 2))
        groups += itertools.product(itertools.combinations(call, 2), splits)
        # A backward runs other code than its forward, so each is new again there.
        groups += [(each,) for each in groups] if case.backward else []
        groups += [("alone", each) for each in singles] if case.ranks_decide_alone else []
        return cls(singles, groups, 1 / 4 if any(not each.numel for each in case.operands) else 1)


class Novelty:
    def __init__(self) -> None:
        self._seen: defaultdict[Any, float] = defaultdict(float)
        self._tried: Counter[Any] = Counter()
        self._compared: Counter[Any] = Counter()

    def of(self, features: Features) -> float:
        """How many of its groups are new, where one that is rare counts for a little, times its chance to be compared."""
        new = sum((1 + self._seen.get(each, 0)) ** -2 for each in features.groups)
        chance = min((self._compared[each] + 2) / (self._tried[each] + 2) for each in features.singles)
        return new * chance * features.weight

    def note(self, features: Features, *, is_compared: bool) -> None:
        for each in features.groups:
            self._seen[each] += 1 if is_compared else _NOT_COMPARED
        self._tried.update(features.singles)
        self._compared.update(features.singles * is_compared)
