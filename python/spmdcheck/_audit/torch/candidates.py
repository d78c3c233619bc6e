"""Cases that have been drawn and not yet run. The next is the one with most that is new for its cost."""

import functools
import heapq
import math
import random
from collections.abc import Sequence
from dataclasses import dataclass, field

import torch

from ... import _core
from ..search import Fault, Unjudged, Verdict
from .case import FUNCTIONS, Case, overload_named
from .decisions import Strategy, ops_with_strategies
from .draw import Source, draw_case, placed, with_same_call
from .novelty import Features, Novelty, pattern_of

_FIRST_DRAWS, _NEW_CALLS, _SAME_CALLS = 24, 5, 2
_MOST_KEPT = 300
_MESH_COSTS = {(2,): 1.0, (3,): 1.5, (4,): 1.8, (2, 2): 2.4}


@functools.cache
def _is_decomposed(name: str) -> bool:
    """For such an op, DTensor tries every placement of every input on the ops that it is made of."""
    op = overload_named(name)
    is_composite = name in FUNCTIONS or op.has_kernel_for_dispatch_key(torch._C.DispatchKey.CompositeImplicitAutograd)
    return not is_composite and op in torch._decomp.decomposition_table and op not in ops_with_strategies()


def cost_of(case: Case) -> float:
    """About how long it takes, against a forward on two ranks. A clock would make runs differ."""
    is_strided = any(_core.Placement(text).factor > 1 for each in case.operands for text in each.placements)
    cost = _MESH_COSTS[case.mesh] * (2.3 if case.backward else 1) * (1.3 if case.earlier else 1)
    cost *= 1.6 if is_strided and len(case.mesh) > 1 else 1
    if _is_decomposed(case.call.op):
        cost += math.prod(len(each.shape) * (1 + is_strided) + 2 for each in case.operands) / 10
    return cost * (0.5 + len(case.mesh) if case.ranks_decide_alone else 1)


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

    def draw(self, choices: _core.Choices) -> Case | None:
        return draw_case(self._sources, choices)

    def _likely_placements(self, case: Case, dice: random.Random) -> list[tuple[str, ...]] | None:
        """Some cases are placed as programs often are, and as chance seldom has it."""
        if dice.random() > (0.7 if "out" in case.extras else 0.5):
            return None
        if len(case.mesh) > 1:
            return [tuple(f"S({dice.randrange(len(each.shape) or 1)})" for _ in case.mesh) for each in case.operands]
        if not self._offered or dice.random() < 0.3:
            one = dice.choice(case.operands)
            split = dice.choice(["P(sum)", f"S({dice.randrange(len(one.shape) or 1)})"])
            return [(split if each is one else "R",) for each in case.operands]
        strategy = dice.choice(list(self._offered.values()))
        return [*strategy.inputs, *strategy.outputs][: len(case.operands)]

    def note_offered(self, strategies: Sequence[Strategy]) -> None:
        """Other calls are then placed in the same way. That is the only way to a Partial `out=` that is not refused."""
        for strategy in strategies:
            if len(strategy.inputs[0]) == 1:
                self._offered[pattern_of(each[0] for each in (*strategy.inputs, *strategy.outputs))] = strategy

    def _add(self, tape: _core.Tape, seed: int, discount: float = 1) -> None:
        tape, case = tape.read(self.draw, seed)
        is_likely = False
        if case and (wanted := self._likely_placements(case, random.Random(seed))):
            tape, case = placed(tape, wanted).read(self.draw, seed)
            is_likely = bool(case and len(case.mesh) == 1 and wanted == [each.placements for each in case.operands])
        if case:
            features, cost = Features.of(case, is_likely=is_likely), cost_of(case) * discount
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

    def note_run(self, candidate: Candidate, verdict: Verdict) -> None:
        is_compared = verdict is None or (isinstance(verdict, Fault) and verdict.kind == "wrong_value")
        is_judged = not isinstance(verdict, Unjudged)
        # A refusal or an exception may have hidden a wrong value.
        self._novelty.note(candidate.features, 1 if is_compared else 0.4 if is_judged else 0.1)
        self._last = candidate.tape if is_compared else None
        self.spent += candidate.cost if is_compared else candidate.cost * 0.6 if is_judged else 0.3
        self.promise += (-candidate.rank - self.promise) / 8
