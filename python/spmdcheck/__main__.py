"""The `spmdcheck` command. `audit` is written in Python, and the rest is the program that the package brings."""

import os
import signal
import sys
from pathlib import Path
from typing import NoReturn

from . import _core

_VALUED_FLAGS = {"--seed", "--cases", "--time", "--jobs", "--split", "--plugin", "--junit"}


def _command_at(words: list[str]) -> int:
    """Common flags may come before the command."""
    at = 0
    while at < len(words) and words[at].startswith("--"):
        at += 2 if words[at] in _VALUED_FLAGS else 1
    return at


def main() -> NoReturn:
    words = sys.argv[1:]
    at = _command_at(words)
    if words[at : at + 1] == ["audit"]:
        from ._audit.cli import audit_command

        sys.exit(audit_command(words[:at] + words[at + 1 :]))
    # Python ignores these, and the program would inherit that.
    for number in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(number, signal.SIG_DFL)
    os.environ.setdefault("SPMDCHECK_PYTHON", sys.executable)
    os.execv(Path(_core.__file__).with_name("spmdcheck"), ["spmdcheck", *words])


if __name__ == "__main__":
    main()
