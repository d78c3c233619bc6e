"""The program's commands, as functions."""

import json
import math
import os
from collections.abc import Iterable, Mapping
from typing import Any, TypeAlias

from . import _core
from ._results import Inference, Plan, Report, report_of

Subject: TypeAlias = "str | os.PathLike[str] | Mapping[str, Any] | Iterable[Subject]"


def _plain(value: Any) -> Any:
    if isinstance(value, Mapping):
        return {key: _plain(each) for key, each in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(each) for each in value]
    return str(value) if isinstance(value, float) and not math.isfinite(value) else value


def claim_text(claim: Mapping[str, Any]) -> str:
    """JSON has no NaN or infinities, so claims spell them as strings."""
    return json.dumps(_plain(claim))


def _subjects(subject: Subject) -> list[tuple[str, str]]:
    if isinstance(subject, Mapping):
        return [("claims", claim_text(subject))]
    if isinstance(subject, str) and ("->" in subject or "(" in subject) and not os.path.exists(subject):
        return [("rules", subject)]
    if isinstance(subject, str | os.PathLike):
        return [("path", os.fspath(subject))]
    if not isinstance(subject, Iterable):
        raise TypeError(f"expected rules, a path or a claim, not {type(subject).__name__}")
    return [pair for each in subject for pair in _subjects(each)]


def options_of(
    seed: int = 0,
    cases: int | None = None,
    time: float | None = None,
    jobs: int | None = None,
    split: str = "chunk",
    fix: bool = True,
) -> _core.Options:
    if not 0 <= seed < 2**64:
        raise _core.InputError(f"seed must be from 0 to 2^64 - 1, not {seed}")
    for name, value, most in (("cases", cases, 2**63 - 1), ("time", time, 1e9), ("jobs", jobs, 1024)):
        if value is not None and not 0 < value <= most:
            raise _core.InputError(f"{name} must be above 0 and at most {most}, not {value}")
    return _core.Options(seed, cases or 0, float(time or 0), jobs or 0, split, fix)


def check(
    *subjects: Subject,
    seed: int = 0,
    cases: int | None = None,
    time: float | None = None,
    jobs: int | None = None,
    split: str = "chunk",
    fix: bool = True,
    missing: bool = False,
) -> Report:
    """Judges rules as text, claims as dicts, and files or folders; with none, the catalog. `time` is in seconds."""
    found = _subjects(subjects)
    if subjects and not found:
        raise _core.InputError("there are no rules or claims to check")
    return report_of(*_core.check(found, options_of(seed, cases, time, jobs, split, fix), missing, False))


def prove(
    *subjects: Subject,
    seed: int = 0,
    cases: int | None = None,
    jobs: int | None = None,
    split: str = "chunk",
    fix: bool = True,
) -> Report:
    """Takes what `check` does, and proves whatever a short search does not refute. True only if all are proved."""
    found = _subjects(subjects)
    if subjects and not found:
        raise _core.InputError("there are no rules or claims to prove")
    return report_of(*_core.check(found, options_of(seed, cases, None, jobs, split, fix), False, True))


def infer(op: str, *, seed: int = 0, jobs: int | None = None, split: str = "chunk") -> Inference:
    """The rules that hold for a built-in op, or a plugin's."""
    return Inference(*_core.infer(op, options_of(seed, jobs=jobs, split=split)))


def plan(claim: Mapping[str, Any], *, rules: Subject = (), cheapest: bool = False, split: str = "chunk") -> Plan:
    """Placements and collectives for a claim without outputs. `rules` stand in for the catalog's, for their ops."""
    if not isinstance(claim, Mapping):
        raise TypeError(f"expected a claim as a dict, not {type(claim).__name__}")
    [(text, explanation)] = _core.plan(_subjects(claim), _subjects(rules), cheapest, options_of(split=split))
    return Plan(json.loads(text), explanation)


def load_plugin(path: str | os.PathLike[str]) -> None:
    """Adds the ops of a library, as `--plugin` does."""
    _core.load_plugin(os.fspath(path))
