"""The audit of one of PyTorch's ops: real dispatch, and the decisions behind it."""

from collections import Counter
from collections.abc import Sequence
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
from .script import example_text, script_text

_SIMPLIFYING_RUNS = {"wrong_value": 20, "exception": 3}
_MOST_CANDIDATES = 40
_LEADS_EACH = 2
"""For strategies with the same kinds of placement."""


class TorchSearch(Search[Case]):
    def __init__(self, judge: Judge, op: str, sources: Sequence[Source], budget: Budget) -> None:
        super().__init__(op, budget)
        self._judge, self._sources = judge, sources
        self._leads: Counter[tuple[bool, frozenset[str]]] = Counter()

    def run(self) -> Outcome:
        for source in self._sources:
            if isinstance(source, OracleSource):
                self.outcome.missing += missing_rules(self._judge, source, self.budget.seed)
        return super().run()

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
        stride = len(decision.candidates) // _MOST_CANDIDATES + 1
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
