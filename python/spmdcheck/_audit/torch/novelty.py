"""How much a case has that an op has not been given yet. Most faults need two or three things at once."""

import itertools
import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any

from ... import _core
from ..operand import Input, Operand
from .arguments import parameters_of
from .case import Case


def _kind_of(value: Any) -> Any:
    if isinstance(value, list):
        return "list", min(len(value), 2)
    if isinstance(value, int | float) and not isinstance(value, bool):
        return value if value in (0, 1) or math.isinf(value) else value > 0
    return str(value)


def _placed(operand: Operand, text: str, ranks: int, dims: Any) -> Iterator[Any]:
    placement, ndim = _core.Placement(text), len(operand.shape)
    if not placement.is_shard:
        kind = text if text in ("R", "P(sum)") else "P"
        yield operand.name, kind, operand.is_masked, placement.is_partial and "float" in operand.dtype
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
    outs = [case.call.arguments.get(each.name) for each in parameters_of(case.call.op) if each.is_out]
    for each in case.operands:
        if Input(each.name) in outs:
            found.add(("out", pattern_of(each.placements)))
            continue
        found.add((each.name, "ndim", min(len(each.shape), 3)))
        for text, ranks in zip(each.placements, case.mesh, strict=True):
            found.update(_placed(each, text, ranks, dim if isinstance(dim, list) else [dim]))
    return found


def _splits(case: Case) -> set[str]:
    """The ways in which a rank may have only a part of what it needs."""

    def way(operand: Operand, placement: _core.Placement, ranks: int) -> str:
        if not placement.is_shard:
            return "partial" if placement.is_partial else ""
        size = operand.shape[placement.dim]
        return "strided" if placement.factor > 1 else "empty" if size < ranks else "uneven" if size % ranks else "even"

    ways = {
        way(each, _core.Placement(text), ranks)
        for each in case.operands
        for text, ranks in zip(each.placements, case.mesh, strict=True)
    }
    return ways - {""}


def is_split_across(case: Case) -> bool:
    """Whether an op that works along a dim, or along all, has an input sharded there."""
    if all(each.name != "dim" for each in parameters_of(case.call.op)):
        return False
    dim = case.call.arguments.get("dim")
    dims = [each for each in (dim if isinstance(dim, list) else [dim]) if isinstance(each, int)]
    return any(
        placement.is_shard and (not dims or placement.dim in [each % len(operand.shape) for each in dims])
        for operand in case.operands
        for placement in map(_core.Placement, operand.placements)
    )


def pattern_of(placements: Iterable[str]) -> tuple[str, ...]:
    """Without the dims."""
    return tuple("S" if _core.Placement(each).is_shard else each for each in placements)


@dataclass(frozen=True)
class Features:
    singles: list[Any]
    groups: list[Any]
    """Pairs of them; and, twice over, pairs of the call's with each way that the inputs are split."""
    weight: float

    @classmethod
    def of(cls, case: Case, *, is_likely: bool) -> "Features":
        """`is_likely` says that it was placed after a pattern, which is then a feature too."""
        call, splits = sorted(map(repr, _of_call(case))), sorted(_splits(case))
        if is_likely:
            call.append(repr(pattern_of(each.placements[0] for each in case.operands)))
        singles: list[Any] = call + sorted(map(repr, _of_layout(case)))
        groups: list[Any] = list(itertools.combinations(singles, 2))
        groups += list(itertools.product(itertools.combinations(call, 2), splits)) * 2
        # A backward runs other code than its forward, so each is new again there.
        groups += [(each,) for each in groups] if case.backward else []
        groups += [("alone", each) for each in singles] if case.ranks_decide_alone else []
        # A tensor that is written to cannot be redistributed, so most placements of it are refused.
        singles += [("writes", is_likely, len(case.mesh))] if case.call.writes else []
        return cls(singles, groups, 1 / 4 if any(not each.numel for each in case.operands) else 1)


class Novelty:
    def __init__(self) -> None:
        self._seen: defaultdict[Any, float] = defaultdict(float)
        self._tried: Counter[Any] = Counter()
        self._compared: Counter[Any] = Counter()

    def of(self, features: Features) -> float:
        """How many of its groups are new or rare, by its chance to get as far as a comparison."""
        new = sum((1 + self._seen.get(each, 0)) ** -2 for each in features.groups)
        chance = min((self._compared[each] + 2) / (self._tried[each] + 2) for each in features.singles)
        return new * chance**2 * features.weight

    def note(self, features: Features, share: float) -> None:
        """`share` is 1 if its values were compared, and less if it did not get so far."""
        for each in set(features.groups):
            self._seen[each] += share
        self._tried.update(features.singles)
        self._compared.update(features.singles * (share == 1))
