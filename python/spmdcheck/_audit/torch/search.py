"""The audit of one of PyTorch's ops: real dispatch, and the decisions behind it."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace

from ... import _core
from ..findings import Budget, Outcome
from ..operand import Tensor
from ..search import Fault, Search, Unjudged, Verdict
from .bindings import OracleSource
from .case import Case
from .claims import claim_of, decision_for, missing_rules, refute, strategy_text
from .decisions import Strategy
from .draw import Source, draw_case, placed
from .judge import Judge
from .novelty import Novelty, cost_of
from .script import example_text, script_text

_SIMPLIFYING_RUNS = {"wrong_value": 20, "exception": 3}
_CANDIDATES = 16
_LEAST_NEWNESS = 9
"""In pairs of features that a case is the first to have."""
_MOST_STRATEGIES = 40
_LEADS_EACH = 2
"""For strategies with the same kinds of placement."""


class TorchSearch(Search[Case]):
    def __init__(self, judge: Judge, op: str, sources: Sequence[Source], budget: Budget) -> None:
        super().__init__(op, budget)
        self._judge, self._sources = judge, sources
        self._novelty, self._newness = Novelty(), 100.0
        self._usable: defaultdict[str, float] = defaultdict(lambda: 1.0)
        self._leads: Counter[tuple[bool, frozenset[str]]] = Counter()

    def run(self) -> Outcome:
        for source in self._sources:
            if isinstance(source, OracleSource):
                self.outcome.missing += missing_rules(self._judge, source, self.budget.seed)
        outcome = super().run()
        self._judge.exceptions |= {frozenset([each.cause]) for each in outcome.findings if each.kind == "exception"}
        return outcome

    def candidates(self, first: int) -> Iterator[tuple[_core.Tape, Case, int]]:
        drawn = [(*_core.Tape().read(self.draw, seed), seed) for seed in range(first, first + _CANDIDATES)]
        scored = [(self._promise(case), tape, case, seed) for tape, case, seed in drawn if case]
        scored.sort(key=lambda each: -each[0] / cost_of(each[2]) ** 0.5)
        self._newness += ((self._novelty.of(scored[0][2]) if scored else 0) - self._newness) / 5
        for _, tape, case, seed in scored[: _CANDIDATES // 2]:
            self._novelty.note(case)
            yield tape, case, seed

    def _promise(self, case: Case) -> float:
        return self._novelty.of(case) * self._usable[case.call.op]

    def attempt(self, tape: _core.Tape, case: Case, seed: int) -> Verdict:
        """An overload that mostly refuses or raises is given less and less."""
        verdict = super().attempt(tape, case, seed)
        is_compared = verdict is None or (isinstance(verdict, Fault) and verdict.kind == "wrong_value")
        self._usable[case.call.op] += (is_compared - self._usable[case.call.op]) / 4
        return verdict

    def is_spent(self) -> bool:
        """An op that has gone wrong is searched for longer."""
        least = _LEAST_NEWNESS / (2 if self.has_silent_fault() else 1)
        return self.budget.is_usual and self._newness < least

    def may_shrink(self, fault: Fault) -> bool:
        return super().may_shrink(fault) and not (fault.kind == "exception" and fault.traits in self._judge.exceptions)

    def draw(self, choices: _core.Choices) -> Case | None:
        return draw_case(self._sources, choices)

    def verdict(self, case: Case, seed: int) -> Verdict:
        try:
            filled = case.filled(seed)
        except (_core.InputError, _core.OpError):
            return Unjudged("no values could be drawn")
        return self._judge(filled)

    def texts(self, fault: Fault) -> tuple[str, str]:
        return example_text(fault.case), script_text(fault)

    def look_further(self, tape: _core.Tape, case: Case, seed: int) -> None:
        """A refuted claim says where to look. Only a real run makes it a finding."""
        decision = decision_for(self._judge, case)
        if decision is None:
            return
        stride = len(decision.candidates) // _MOST_STRATEGIES + 1
        for strategy in dict.fromkeys([decision.chosen, *decision.candidates[seed // 16 % stride :: stride]]):
            self.outcome.claims += strategy is not None
            if strategy and (refutation := refute(case, strategy, seed)):
                self._follow(tape, strategy, *refutation)

    def _follow(self, tape: _core.Tape, strategy: Strategy, seed: int, status: str, message: str) -> None:
        is_silent = status != "rank_error"
        placements = (each for tensor in (*strategy.inputs, *strategy.outputs) for each in tensor)
        kinds = is_silent, frozenset("S" if _core.Placement(each).is_shard else each for each in placements)
        if self._leads[kinds] >= _LEADS_EACH:
            return
        tape, case = placed(tape, strategy.inputs).read(self.draw)
        if not case or tuple(each.placements for each in case.operands) != strategy.inputs:
            return
        self._leads[kinds] += 1
        if self.attempt(tape, case, seed) is not None or not is_silent or len(case.mesh) > 1:
            return
        decision = decision_for(self._judge, case)
        if decision and decision.chosen != strategy and strategy in decision.candidates:
            label = f"{strategy_text(case, strategy)}: {message}"
            self.outcome.latent.append(claim_of(case, strategy) | {"label": label})
            self._leads[kinds] = _LEADS_EACH

    def simplified(self, fault: Fault) -> Fault:
        best, runs = fault, _SIMPLIFYING_RUNS[fault.kind]
        case: Case = fault.case

        def fails(filled: list[tuple[Tensor, tuple[Tensor, ...]]]) -> bool:
            nonlocal best, runs
            runs -= 1
            if runs < 0 or not self.may_shrink(fault):
                return False
            pairs = zip(case.operands, filled, strict=True)
            operands = tuple(replace(each, values=whole[2], pieces=pieces) for each, (whole, pieces) in pairs)
            verdict = self._judge(replace(case, operands=operands))
            if isinstance(verdict, Fault) and fault.is_like(verdict):
                best = verdict
            return best is verdict

        _core.simplify(case.mesh, [(o.placements, o.whole, o.pieces, o.is_free) for o in case.operands], fails)
        return best
