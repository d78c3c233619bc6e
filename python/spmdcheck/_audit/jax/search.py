"""The audit of one of JAX's ops."""

import itertools
import math
import random
import time
from collections.abc import Iterator
from dataclasses import replace

import jax

from ... import _core
from ..findings import Budget, Outcome
from ..search import Fault, Search, Unjudged, Verdict
from .case import Case, draw_case
from .errors import Failed
from .judge import judge, with_pieces
from .ops import OPS
from .source import example_text, script_text
from .values import simpler_values
from .worker import Runner

_MOST_RESULTS = 6000
_INDEX_DRAWS = 8
"""A run costs a fiftieth of a compilation, and a fault may need one index in particular."""
_SHRINKING_SECONDS = 20


def _part_of(budget: Budget, effort: float) -> Budget:
    if budget.cases is None:
        # The root, since the time that simple ops leave adds to the shares of the others.
        now = time.monotonic()
        return replace(budget, deadline=now + (budget.deadline - now) * math.sqrt(effort))
    return replace(budget, cases=math.ceil(budget.cases * effort)) if budget.is_usual else budget


class _Search(Search[Case]):
    shrinking_runs = {"wrong_value": 100, "exception": 70}  # noqa: RUF012

    def __init__(self, runner: Runner, op: str, budget: Budget) -> None:
        super().__init__(op, budget)
        self._runner = runner

    def draw(self, choices: _core.Choices) -> Case | None:
        return draw_case(OPS[self.outcome.op], choices)

    def verdict(self, case: Case, seed: int) -> Verdict:
        types = self._runner.run("types", [case])
        if isinstance(types, Failed):
            return Unjudged(f"it rejects the calls that were drawn ({types.cause})")
        if not 0 < sum(math.prod(shape) for shape, _ in types[0]) <= _MOST_RESULTS:
            return Unjudged("its results are empty or large")
        case, rng = case.completed(types[0]), random.Random(seed)
        return judge(self._runner, [case.filled(rng) for _ in range(_INDEX_DRAWS if case.has_indices else 1)])

    def simplified(self, fault: Fault) -> Fault:
        for edit in simpler_values(fault.case.operands):
            case = replace(fault.case, operands=tuple(edit.get(each.name, each) for each in fault.case.operands))
            verdict = judge(self._runner, [case]) if case != fault.case and self.may_shrink(fault) else None
            if isinstance(verdict, Fault) and fault.is_like(verdict) and verdict.traits <= fault.traits:
                fault = verdict
        operands = tuple(with_pieces(each, fault.case.mesh) for each in fault.case.operands)
        return replace(fault, case=replace(fault.case, operands=operands))

    def texts(self, fault: Fault) -> tuple[str, str]:
        return example_text(fault.case), script_text(fault, jax.__version__)


class OpSearch(_Search):
    """Leaves exceptions unshrunk, since many ops meet the same ones."""

    def __init__(self, runner: Runner, op: str, budget: Budget, most_effort: float) -> None:
        """`most_effort` is that of the most intricate op in the run."""
        super().__init__(runner, op, _part_of(budget, OPS[op].effort / most_effort))
        self._grace = min(budget.deadline - time.monotonic(), _SHRINKING_SECONDS)
        self._first_seeds: dict[str, int] = {}

    def attempt(self, tape: _core.Tape, case: Case, seed: int) -> Verdict:
        verdict = super().attempt(tape, case, seed)
        if isinstance(verdict, Fault) and verdict.kind == "exception":
            self._first_seeds.setdefault(min(verdict.traits), seed)
        return verdict

    def may_shrink(self, fault: Fault) -> bool:
        """Each step is a compilation, so the usual grace is too short."""
        return fault.kind == "wrong_value" and (super().may_shrink(fault) or not self.budget.is_spent(self._grace))

    def run(self) -> Outcome:
        outcome = super().run()
        for finding in outcome.findings:
            finding.unshrunk_seed = self._first_seeds.get(finding.cause)
        return outcome


class Shrinking(_Search):
    """Of the one case that a seed draws."""

    def __init__(self, runner: Runner, op: str, budget: Budget, seed: int) -> None:
        super().__init__(runner, op, replace(budget, cases=1))
        self._seed = seed

    def candidates(self, first: int) -> Iterator[tuple[_core.Tape, Case, int]]:
        return itertools.islice(super().candidates(self._seed), 1)
