"""One op of any framework as a subject: it draws cases, shrinks each new fault, and groups faults by cause."""

from __future__ import annotations

import time
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Generic, Protocol, TypeVar

from .. import _core
from .findings import Budget, Finding, Kind, Outcome
from .operand import Mismatch, tensors_json

OF_ANY_OP = "any op"
"""The symptom of a fault that lies beneath the op."""
_DRAWS_EACH = 8
_SHRINKING_RUNS = {"wrong_value": 120, "exception": 20}
_SHRINKING_GRACE = 3
"""Seconds past the deadline."""


class _Case(Protocol):
    @property
    def cost(self) -> list[int]: ...
    @property
    def key(self) -> str: ...


C = TypeVar("C", bound=_Case)


@dataclass(frozen=True)
class Fault:
    kind: Kind
    case: Any
    message: str
    traits: frozenset[str]
    """What it took to get there. Another fault with all of these is put down to the same cause."""
    is_hang: bool = False
    tolerance: tuple[float, float] = (0, 0)
    """The tolerance and the scale that values were compared with."""
    output: Mismatch | None = None
    symptom: str = ""
    """Faults that differ in this have different causes."""

    def is_like(self, verdict: Verdict) -> bool:
        if not isinstance(verdict, Fault) or (verdict.kind, verdict.symptom) != (self.kind, self.symptom):
            return False
        if self.kind != "wrong_value":
            return verdict.traits == self.traits
        # With another kind of input it may be another fault, which would hide this one.
        return not any(each.endswith("-input") for each in verdict.traits - self.traits)


@dataclass(frozen=True)
class Refused:
    message: str


@dataclass(frozen=True)
class Unjudged:
    reason: str


Verdict = Fault | Refused | Unjudged | None
"""None if the case passes."""


@dataclass
class _Cause:
    fault: Fault
    traits: list[frozenset[str]]
    """Of the shrunk case, and of others that shrank to it."""
    cases: int = 1

    def explains(self, fault: Fault) -> bool:
        is_alike = (fault.kind, fault.symptom) == (self.fault.kind, self.fault.symptom)
        return is_alike and any(traits <= fault.traits for traits in self.traits)


class Search(ABC, Generic[C]):
    shrinking_runs = _SHRINKING_RUNS

    def __init__(self, op: str, budget: Budget) -> None:
        self.budget = budget
        self.outcome = Outcome(op)
        self._causes: list[_Cause] = []
        self._unjudged: Counter[str] = Counter()
        self._failures: list[tuple[_core.Tape, Fault, int]] = []

    @abstractmethod
    def draw(self, choices: _core.Choices) -> C | None: ...

    @abstractmethod
    def verdict(self, case: C, seed: int) -> Verdict:
        """With values from the seed."""

    @abstractmethod
    def texts(self, fault: Fault) -> tuple[str, str]:
        """The example and the script."""

    def look_further(self, tape: _core.Tape, case: C, seed: int) -> None:
        """Called after each drawn case that was valid."""

    def simplified(self, fault: Fault) -> Fault:
        """With simpler values."""
        return fault

    def shortcuts(self, tape: _core.Tape, fault: Fault) -> Iterator[_core.Tape]:
        """Cases that are quicker to run. Shrinking starts from the first that fails too."""
        return iter(())

    def may_shrink(self, fault: Fault) -> bool:
        """Each run of a hang costs its whole time limit."""
        return not fault.is_hang and not self.budget.is_spent(_SHRINKING_GRACE)

    def candidates(self, first: int) -> Iterator[tuple[_core.Tape, C, int]]:
        """With their seeds, which start at `first`. The first that can be judged is the case."""
        for seed in range(first, first + _DRAWS_EACH):
            tape, case = _core.Tape().read(self.draw, seed)
            if case:
                yield tape, case, seed

    def is_spent(self) -> bool:
        """Whether more cases are unlikely to find more."""
        return False

    def fails(self, number: int) -> bool:
        for tape, case, seed in self.candidates(self.budget.seed_of(self.outcome.op, number)):
            if not isinstance(self.attempt(tape, case, seed), Unjudged):
                self.look_further(tape, case, seed)
                break
        return bool(self._failures) or self.is_spent()

    def learn(self) -> bool:
        while self._failures:
            self._file(*self._failures.pop(0))
        return not self.is_spent()

    def run(self) -> Outcome:
        outcome = self.outcome
        # A budget of 0 would stand for no limit.
        _core.search(self, self.budget.cases, max(self.budget.deadline - time.monotonic(), 1e-9))
        for cause in self._causes:
            fault, words = cause.fault, " ".join(sorted(cause.fault.traits)) or "replicated"
            example, script = self.texts(fault)
            finding = Finding(outcome.op, fault.kind, words, fault.message, example, script, fault.case.cost)
            finding.cases, finding.is_hang = cause.cases, fault.is_hang
            finding.is_of_any_op = fault.symptom == OF_ANY_OP
            finding.tensors = tensors_json(fault.case.mesh, fault.case.operands, fault.output)
            outcome.findings.append(finding)
        if not outcome.cases:
            commonest = max(self._unjudged, key=self._unjudged.__getitem__, default="no call could be drawn")
            outcome.skipped = "every call is refused" if outcome.unsupported else commonest
        return outcome

    def attempt(self, tape: _core.Tape, case: C, seed: int) -> Verdict:
        verdict = self.verdict(case, seed)
        if isinstance(verdict, Unjudged):
            self._unjudged[verdict.reason] += 1
        elif isinstance(verdict, Refused):
            self.outcome.unsupported[verdict.message] += 1
        else:
            self.outcome.cases += 1
        if isinstance(verdict, Fault):
            self._failures.append((tape, verdict, seed))
        return verdict

    def _cause_of(self, fault: Fault) -> _Cause | None:
        return next((cause for cause in self._causes if cause.explains(fault)), None)

    def _file(self, tape: _core.Tape, fault: Fault, seed: int) -> None:
        if cause := self._cause_of(fault):
            cause.cases += 1
            return
        shrunk = self.simplified(self._shrunk(tape, fault, seed))
        if cause := self._cause_of(shrunk):
            cause.cases += 1
            cause.traits.append(fault.traits)
            cause.fault = min(cause.fault, shrunk, key=lambda each: each.case.cost)
            return
        # Earlier ones that this explains had only stopped shrinking sooner.
        new = _Cause(shrunk, [shrunk.traits, fault.traits])
        new.cases += sum(each.cases for each in self._causes if new.explains(each.fault))
        self._causes = [*(each for each in self._causes if not new.explains(each.fault)), new]

    def _shrunk(self, tape: _core.Tape, fault: Fault, seed: int) -> Fault:
        best, runs = fault, self.shrinking_runs[fault.kind]

        def fails(case: C) -> bool | None:
            nonlocal best, runs
            if runs <= 0 or not self.may_shrink(fault):
                return None
            # Whether values come out wrong depends on the values.
            for each in range(seed, seed + (2 if fault.kind == "wrong_value" and "shape" not in fault.symptom else 1)):
                verdict = self.verdict(case, each)
                runs -= each == seed and not isinstance(verdict, Unjudged)
                if isinstance(verdict, Fault) and fault.is_like(verdict):
                    best = verdict
                    return True
                if verdict is not None:
                    break
            return False

        shorter = (each.read(self.draw) for each in self.shortcuts(tape, fault))
        next((each for each, case in shorter if case and fails(case)), tape).shrink(self.draw, fails)
        return best
