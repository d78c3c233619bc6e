"""The findings that a user accepts for now. Each line is an op, then optionally a kind, then optionally a cause."""

import re
from typing import get_args

from .. import _core
from .findings import Audit, Kind

Entries = dict[tuple[str, ...], int]


def read_known(path: str) -> Entries:
    """Each entry's words, and its line."""
    entries: Entries = {}
    for number, entry in _core.read_lines(path):
        words = tuple(entry.decode(errors="replace").partition("#")[0].split())
        if words and not (re.fullmatch(r"[\w.]+", words[0]) and set(words[1:2]) <= set(get_args(Kind))):
            raise _core.InputError(f"{path}:{number}: expected an op, then wrong_value or exception, then a cause")
        if words:
            entries.setdefault(words, number)
    return entries


def mark_known(audit: Audit, entries: Entries) -> None:
    used: set[tuple[str, ...]] = set()
    for finding in audit.findings:
        # One cause is one finding, whichever op gave its smallest case.
        for op in (finding.op, *finding.other_ops):
            whole = (op, finding.kind, *finding.cause.split())
            # In format 1, an id does not say whether the shape is wrong.
            matches = {whole[:1], whole[:2], whole, tuple(word for word in whole if word != "shape")} & entries.keys()
            finding.known |= bool(matches)
            used |= matches
    audited = {outcome.op for outcome in audit.outcomes if not outcome.skipped}
    audit.stale_known = [
        (line, " ".join(words)) for words, line in entries.items() if words not in used and words[0] in audited
    ]
