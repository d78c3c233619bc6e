"""Cases that have been drawn and not yet run. Drawing is cheap, so the next is the one with most that is new for its cost."""

import heapq
import random
from collections.abc import Sequence
from dataclasses import dataclass, field

from ... import _core
from .case import Case
from .decisions import Strategy
from .draw import Source, draw_case, placed, with_same_call
from .novelty import Features, Novelty, pattern_of

_FIRST_DRAWS, _NEW_CALLS, _SAME_CALLS = 24, 5, 2
_MOST_KEPT = 300
_MESH_COSTS = {(2,): 1.0, (3,): 1.5, (4,): 1.8, (2, 2): 2.4}


def cost_of(case: Case) -> float:
    """About how long it takes, against a forward on two ranks. A clock would make runs differ."""
    cost = _MESH_COSTS[case.mesh] * (2.3 if case.backward else 1) * (1.3 if case.earlier else 1)
    if len(case.mesh) == 1:
        return cost * (1.5 if case.ranks_decide_alone else 1)
    is_strided = any(_core.Placement(text).factor > 1 for each in case.operands for text in each.placements)
    return cost * (2.5 if case.ranks_decide_alone else 1) * (1.6 if is_strided else 1)


@dataclass(order=True)
class Candidate:
    rank: float
    """Lower is better. It is as of when it was last looked at."""
    tape: _core.Tape = field(compare=False)
    case: Case = field(compare=False)
    features: Features = field(compare=False)
    cost: float = field(compare=False)


class Candidates:
    def __init__(self, sources: Sequence[Source]) -> None:
        self._sources = sources
        self._novelty = Novelty()
        self._heap: list[Candidate] = []
        self._last: _core.Tape | None = None
        self._offered: dict[tuple[str, ...], Strategy] = {}
        self.spent = 0.0
        """In the units of `cost_of`."""
        self.promise = 100.0
        """What is new for each such unit, lately."""

    def _draw(self, choices: _core.Choices) -> Case | None:
        return draw_case(self._sources, choices)

    def note_offered(self, strategies: Sequence[Strategy]) -> None:
        """Other calls are then placed in the same way. That is the only way to a Partial `out=` that is not refused."""
        for strategy in strategies:
            if len(strategy.inputs[0]) == 1:
                self._offered[pattern_of(each[0] for each in (*strategy.inputs, *strategy.outputs))] = strategy

    def _add(self, tape: _core.Tape, seed: int, discount: float = 1) -> None:
        tape, case = tape.read(self._draw, seed)
        dice, is_offered = random.Random(seed), False
        if case and self._offered and len(case.mesh) == 1 and dice.random() < (0.7 if "out" in case.extras else 0.3):
            strategy = dice.choice(list(self._offered.values()))
            wanted = (*strategy.inputs, *strategy.outputs)[: len(case.operands)]
            tape, case = placed(tape, wanted).read(self._draw, seed)
            is_offered = case is not None and wanted == tuple(each.placements for each in case.operands)
        if case:
            features, cost = Features.of(case, is_offered=is_offered), cost_of(case) * discount
            heapq.heappush(self._heap, Candidate(-self._novelty.of(features) / cost, tape, case, features, cost))

    def draw_more(self, seed: int) -> None:
        dice = random.Random(seed)
        for _ in range(_NEW_CALLS if self._heap else _FIRST_DRAWS):
            self._add(_core.Tape(), dice.getrandbits(63))
        # DTensor has worked out the types for this call already, which is a third of the work.
        for _ in range(_SAME_CALLS if self._last else 0):
            assert self._last
            self._add(with_same_call(self._sources, self._last, dice), dice.getrandbits(63), discount=0.7)
        if len(self._heap) > 2 * _MOST_KEPT:
            self._heap = heapq.nsmallest(_MOST_KEPT, self._heap)

    def take(self) -> Candidate | None:
        """A candidate seldom gets more new as others are run, so only the best few need another look."""
        while self._heap:
            best = heapq.heappop(self._heap)
            best.rank = -self._novelty.of(best.features) / best.cost
            if not self._heap or best.rank <= self._heap[0].rank:
                return best
            heapq.heappush(self._heap, best)
        self.promise /= 2
        return None

    def note_run(self, candidate: Candidate, *, is_compared: bool, is_judged: bool) -> None:
        self._novelty.note(candidate.features, is_compared=is_compared)
        self._last = candidate.tape if is_compared else None
        self.spent += candidate.cost if is_judged else 0.2
        self.promise += (-candidate.rank - self.promise) / 5
