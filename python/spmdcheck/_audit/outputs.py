"""Refuses an output flag that would cost the user a file."""

from __future__ import annotations

import argparse
import os
import re
from pathlib import Path

from .. import _core

_JUNIT_START = re.compile(rb"(\xef\xbb\xbf)?\s*(<\?xml[^>]*>\s*)?<testsuite")


def _is_replaceable(path: Path) -> bool:
    with path.open("rb") as file:
        start = file.read(1024)
    # An empty file may have been made to be written, as by mktemp.
    return bool(_JUNIT_START.match(start)) if start else path.suffix not in (".py", ".txt", ".rules", ".json", ".jsonl")


def _vet_junit(flags: argparse.Namespace) -> None:
    path = Path(flags.junit)
    if flags.junit == "-":
        if flags.json:
            raise _core.InputError("--junit - and --json cannot both have standard output")
    elif path.is_dir() or os.path.abspath(path) == os.path.abspath(flags.failures):
        raise _core.InputError("--junit: expected a file's name")
    elif not path.is_file():
        path.parent.mkdir(parents=True, exist_ok=True)
    elif flags.known is not None and path.samefile(flags.known):
        raise _core.InputError(f"--junit would overwrite {path}, which is an input")
    elif not _is_replaceable(path):
        raise _core.InputError(
            f"--junit would overwrite {path}, which is not a JUnit report; name another file, or remove it first"
        )


def vet_outputs(flags: argparse.Namespace) -> None:
    """It is better to fail before the run than after it."""
    if flags.failures == "-":
        raise _core.InputError("--failures: expected a folder, which standard output is not")
    if os.path.exists(flags.failures) and not os.path.isdir(flags.failures):
        raise _core.InputError(f"--failures: expected a folder, and {flags.failures} is a file")
    if flags.junit is not None:
        _vet_junit(flags)
