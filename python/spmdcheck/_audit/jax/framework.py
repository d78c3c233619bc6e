"""JAX, as the audit sees a framework."""

import contextlib
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import jax

from ..findings import Budget, Finding, Outcome
from .case import Case
from .judge import judge
from .ops import OPS
from .search import OpSearch, Shrinking
from .values import Array
from .worker import QUICK_OPTIONS, Runner


def _usable_options() -> dict[str, Any]:
    """Raises unless a simple call can be run. XLA's options come and go between versions."""
    case = Case("x + x", frozenset(), (2,), (Array("x", (2,), "float32", [1.0, 2.0], ("S(0)",)),))
    for count in range(len(QUICK_OPTIONS), -1, -1):
        options = dict(list(QUICK_OPTIONS.items())[:count])
        with contextlib.closing(Runner(options)) as runner:
            if (verdict := judge(runner, [case])) is None:
                return options
    raise RuntimeError(f"on a sharded sum, {getattr(verdict, 'message', None) or getattr(verdict, 'reason', '')}")


class Jax:
    name = "jax"
    noun = "op"
    forks_scripts = True
    usual_cases = 300

    def __init__(self) -> None:
        self.version = str(jax.__version__)
        self.ops = list(OPS)
        self.skipped: dict[str, str] = {}
        self._options = _usable_options()

    def auditor(self, scratch: str) -> Callable[[str, Budget], Outcome]:
        return self._audit

    def _audit(self, op: str, budget: Budget) -> Outcome:
        with contextlib.closing(Runner(self._options)) as runner:
            return OpSearch(runner, op, budget, max(OPS[each].effort for each in self.ops)).run()

    def shrunk(self, finding: Finding, budget: Budget) -> Finding:
        if finding.unshrunk_seed is None or finding.is_hang:
            return finding
        with contextlib.closing(Runner(self._options)) as runner:
            again = Shrinking(runner, finding.op, budget, finding.unshrunk_seed).run().findings
        return next((replace(each, cases=finding.cases) for each in again if each.id == finding.id), finding)
