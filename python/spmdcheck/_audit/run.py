"""Audits ops in worker processes, groups what they find, and runs each reproducer."""

import contextlib
import hashlib
import os
import re
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from multiprocessing.connection import wait
from pathlib import Path
from typing import Any

from .. import _core
from .._child import Child, Lost
from .findings import Audit, Budget, Finding, Framework, Outcome

_SEARCH_SHARE = 0.7
"""Of the time. The rest is for the reproducers."""
_SCRIPT_SECONDS = 180


def _search(framework: Framework, whole: Budget, jobs: int, progress: Callable[[float], None]) -> list[Outcome]:
    waiting = framework.ops[::-1]
    outcomes: dict[str, Outcome] = {}
    busy: dict[Any, tuple[Child, str]] = {}

    def start() -> Callable[[tuple[str, Budget]], Outcome]:
        auditor = framework.auditor(scratch)
        return lambda request: auditor(*request)

    def assign(worker: Child) -> None:
        now = time.monotonic()
        share = min(1, jobs / len(waiting))
        op = waiting.pop()
        worker.send((op, Budget(whole.seed, whole.cases, now + (whole.deadline - now) * share)))
        busy[worker.connection] = worker, op

    with tempfile.TemporaryDirectory(prefix="spmdcheck-") as scratch, contextlib.ExitStack() as stack:
        while waiting or busy:
            while waiting and len(busy) < jobs:
                assign(stack.enter_context(contextlib.closing(Child(start))))
            for connection in wait(list(busy)):
                worker, op = busy.pop(connection)
                answer = worker.receive()
                is_lost = isinstance(answer, Lost)
                outcomes[op] = Outcome(op, skipped=f"its worker {answer.how}") if is_lost else answer
                progress(len(outcomes) / len(framework.ops))
                while waiting and whole.is_spent():
                    op = waiting.pop()
                    outcomes[op] = Outcome(op, skipped="the time ran out")
                if waiting and not is_lost:
                    assign(worker)
    return [outcomes[op] for op in framework.ops]


def _groups(outcomes: list[Outcome]) -> list[list[Finding]]:
    """An exception is told by its place and message, whatever op led there. Silent faults come first."""
    groups: dict[tuple[bool, str, str], list[Finding]] = {}
    for finding in (finding for outcome in outcomes for finding in outcome.findings):
        raises = finding.kind == "exception"
        groups.setdefault((raises, "" if raises else finding.op, finding.cause), []).append(finding)
    ordered = [sorted(group, key=lambda finding: finding.size) for group in groups.values()]
    return sorted(ordered, key=lambda group: (group[0].kind == "exception", group[0].op, group[0].cause))


def reproduces(script: str) -> bool:
    with tempfile.TemporaryDirectory(prefix="spmdcheck-") as folder:
        path = Path(folder, "reproducer.py")
        path.write_text(script, encoding="utf-8")
        try:
            done = subprocess.run([sys.executable, path], capture_output=True, timeout=_SCRIPT_SECONDS, check=False)
        except subprocess.TimeoutExpired:
            return False
    return done.returncode == 1 and b"fault reproduced" in done.stdout


def _confirm(group: list[Finding], folder: str) -> Finding:
    """The finding has a reproducer only if that showed the fault."""
    for finding in group[:2]:
        if not reproduces(finding.script):
            continue
        digest = hashlib.sha256(finding.id.encode()).hexdigest()[:8]
        name = re.sub(r"\W", "_", finding.op)
        finding.reproducer = os.path.join(folder, f"{name}-{digest}.py")
        _core.write_file(finding.reproducer, finding.script)
        finding.cases = sum(each.cases for each in group)
        finding.other_ops = sorted({each.op for each in group} - {finding.op})
        return finding
    return group[0]


def run_audit(framework: Framework, budget: Budget, jobs: int, folder: str, progress: Callable[[float], None]) -> Audit:
    now = time.monotonic()
    search = Budget(budget.seed, budget.cases, now + (budget.deadline - now) * _SEARCH_SHARE)
    outcomes = _search(framework, search, jobs, lambda done: progress(done * _SEARCH_SHARE))
    groups = _groups(outcomes)
    findings = []
    pool = ThreadPoolExecutor(jobs)
    try:
        for finding in pool.map(lambda group: _confirm(group, folder), groups):
            findings.append(finding)
            progress(_SEARCH_SHARE + (1 - _SEARCH_SHARE) * len(findings) / len(groups))
    finally:
        pool.shutdown(cancel_futures=True)
    return Audit(
        framework.name,
        framework.version,
        budget.seed,
        outcomes,
        [finding for finding in findings if finding.reproducer],
        [finding for finding in findings if not finding.reproducer],
        framework.skipped | {outcome.op: outcome.skipped for outcome in outcomes if outcome.skipped},
        noun=framework.noun,
    )
