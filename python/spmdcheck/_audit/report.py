"""An audit as text, JSON and JUnit."""

import json
import shlex
import textwrap
from collections import Counter, defaultdict
from typing import Any

from .. import _core
from .findings import Audit, Finding


def printable(text: str) -> str:
    return "\n".join(_core.printable(line) for line in text.encode(errors="replace").decode().split("\n"))


def _counted(count: int, noun: str) -> str:
    return f"{count} {noun}{'' if count == 1 else 's'}"


def finding_text(finding: Finding) -> str:
    what = "wrong result, no error raised" if finding.kind == "wrong_value" else "it fails on a valid call"
    lines = [finding.example, finding.message, "", f"id         {finding.id}"]
    if finding.other_ops:
        lines.append(f"also in    {', '.join(finding.other_ops)}")
    if finding.reproducer:
        lines.append(f"reproduce  python {shlex.quote(finding.reproducer)}")
    if finding.is_intermittent:
        lines.append("note       it is intermittent, so its script may need several runs")
    heading = f"{finding.op}: {what} ({_counted(finding.cases, 'case')}{', known' if finding.known else ''})"
    return printable(heading + "\n" + textwrap.indent("\n".join(lines), "  "))


def _sections(audit: Audit) -> dict[str, list[str]]:
    by_reason = defaultdict(list)
    for op, reason in audit.skipped.items():
        by_reason[reason].append(op)
    refused = [f"{each.op} ({each.unsupported.total()})" for each in audit.outcomes if each.unsupported]

    def wrapped(words: list[str], start: str = "") -> list[str]:
        return textwrap.wrap(start + ", ".join(words), 110, subsequent_indent="  " if start else "")

    return {
        "Wrong strategies that are offered, but were not chosen in any call tried": [
            f"{claim['label']}" for each in audit.outcomes for claim in each.latent
        ],
        "Sound rules that it lacks": [rule for each in audit.outcomes for rule in each.missing],
        "Cases refused as unsupported": wrapped(refused),
        "Skipped": [line for reason, ops in by_reason.items() for line in wrapped(sorted(ops), f"{reason}: ")],
        "Seen, but not by its script, and so not counted": [finding.id for finding in audit.unconfirmed],
        "Known, and not found in this run": [f"line {line}: {entry}" for line, entry in audit.stale_known],
    }


def summary_text(audit: Audit) -> str:
    kinds = Counter(finding.kind for finding in audit.findings)
    known = sum(finding.known for finding in audit.findings)
    counts = [
        _counted(sum(not each.skipped for each in audit.outcomes), audit.noun),
        _counted(sum(each.cases for each in audit.outcomes), "case"),
        _counted(sum(each.claims for each in audit.outcomes), "claim"),
    ][: 3 if audit.noun == "op" else 2]
    return (
        f"{audit.framework} {audit.version}: {_counted(kinds['wrong_value'], 'silent fault')}, "
        f"{_counted(kinds['exception'], 'exception')}{f', {known} of them known' if known else ''} "
        f"({', '.join(counts)} in {audit.seconds:.0f} s, seed {audit.seed})"
    )


def text_report(audit: Audit) -> str:
    parts = [finding_text(finding) for finding in audit.findings]
    parts += [printable("\n  ".join([f"{title}:", *lines])) for title, lines in _sections(audit).items() if lines]
    return "\n\n".join([*parts, summary_text(audit)]) + "\n"


def _finding_json(finding: Finding) -> dict[str, Any]:
    names = ("op", "kind", "reproducer", "id", "message", "example", "cases", "other_ops", "known", "tensors")
    return {name: getattr(finding, name) for name in names} | {"intermittent": finding.is_intermittent}


def json_report(audit: Audit) -> str:
    report = {
        "format": 1,
        "kind": "audit",
        "framework": audit.framework,
        "version": audit.version,
        "seed": audit.seed,
        "seconds": round(audit.seconds, 3),
        "findings": [_finding_json(finding) for finding in audit.findings],
        "ops": [
            {"op": each.op, "cases": each.cases, "claims": each.claims, "unsupported": each.unsupported}
            for each in audit.outcomes
            if not each.skipped
        ],
        "latent": [claim for each in audit.outcomes for claim in each.latent],
        "missing": [{"op": each.op, "rule": rule} for each in audit.outcomes for rule in each.missing],
        "skipped": [{"op": op, "reason": reason} for op, reason in audit.skipped.items()],
        "unconfirmed": [
            {"id": each.id, "message": each.message, "example": each.example} for each in audit.unconfirmed
        ],
        "stale_known": [{"line": line, "entry": entry} for line, entry in audit.stale_known],
    }
    return json.dumps(report, indent=1) + "\n"


def write_junit(audit: Audit, path: str) -> None:
    """A test case for each finding, and for each op that has none."""
    cases = [
        (each.id, "skipped" if each.known else "failure", each.message, finding_text(each)) for each in audit.findings
    ]
    faulty = {op for finding in audit.findings for op in (finding.op, *finding.other_ops)}
    cases += [(each.op, "", "", "") for each in audit.outcomes if each.op not in faulty and not each.skipped]
    cases += [(op, "skipped", reason, "") for op, reason in audit.skipped.items()]
    suite = f"spmdcheck audit {audit.framework} {audit.version}"
    _core.write_junit(path, suite, audit.framework, audit.seconds, [tuple(map(printable, case)) for case in cases])
