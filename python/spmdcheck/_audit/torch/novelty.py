"""Which of several calls has most that an op has not been given yet. Most faults need two or three things at once."""

import itertools
import math
from collections import Counter
from collections.abc import Iterator
from typing import Any

from ... import _core
from ..operand import Operand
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
        yield operand.name, text, operand.is_masked
        return
    size = operand.shape[placement.dim]
    is_named = any(isinstance(dim, int) and dim % ndim == placement.dim for dim in dims)
    yield operand.name, "S", placement.factor > 1, is_named, size < ranks
    yield operand.name, "at", placement.dim == 0, placement.dim == ndim - 1, size % ranks == 0


def _features(case: Case) -> list[Any]:
    arguments = case.call.arguments
    dims = arguments["dim"] if isinstance(arguments.get("dim"), list) else [arguments.get("dim")]
    found: set[object] = {
        case.call.op,
        ("mesh", case.mesh),
        ("float", "float" in case.operands[0].dtype),
    }
    found |= {(name, _kind_of(value)) for name, value in arguments.items()}
    found |= {("no dim",)} if arguments.get("dim") is None else set()
    if case.earlier:
        found |= {("after", name) for name, value in case.earlier.arguments.items() if arguments.get(name) != value}
    for each in case.operands:
        found.add((each.name, "ndim", min(len(each.shape), 3)))
        for text, ranks in zip(each.placements, case.mesh, strict=True):
            found.update(_placed(each, text, ranks, dims))
    return sorted(map(repr, found))


def _pairs(case: Case) -> list[tuple[bool, str, str]]:
    """A backward runs other code than its forward, so each pair is new again there."""
    pairs = list(itertools.combinations(_features(case), 2))
    return [(is_backward, *pair) for is_backward in {False, case.backward} for pair in pairs]


def cost_of(case: Case) -> float:
    """About how long it takes, against a forward on two ranks."""
    return float(math.prod(case.mesh) / 2 * len(case.mesh) * (1 + 2 * case.backward) * (2 if case.earlier else 1))


class Novelty:
    def __init__(self) -> None:
        self._seen: Counter[tuple[bool, str, str]] = Counter()

    def of(self, case: Case) -> float:
        """How many of its pairs of features are new, where one that is rare counts for a little."""
        is_empty = any(not each.numel for each in case.operands)
        return sum(1 / (1 + self._seen[pair]) ** 2 for pair in _pairs(case)) / (1 + 3 * is_empty)

    def note(self, case: Case) -> None:
        self._seen.update(_pairs(case))
