"""The flags of `spmdcheck audit`."""

import argparse
import difflib
import importlib
import math
import os
import re
import sys
import time
import traceback
from collections.abc import Callable

from .. import _core
from .findings import Budget, Framework, Unusable, WithSamples
from .known import mark_known, read_known
from .report import json_report, printable, text_report, write_junit
from .run import run_audit

_EXAMPLES = """examples:
  spmdcheck audit torch --ops gather,scatter_add
  spmdcheck audit torch --all --time 1h --known known.txt --junit audit.xml
  spmdcheck audit jax --time 10m
  spmdcheck audit paddle
  spmdcheck audit transformers --models llama,qwen3

Exit status: 0 if nothing is found but what is known, 1 for a finding, 2 for bad usage,
3 if the framework is missing or cannot be driven, or for a fault of spmdcheck."""
_QUIET_SECONDS = 30


def _whole_number(least: int, most: int) -> Callable[[str], int]:
    def parse(text: str) -> int:
        if not re.fullmatch(r"[0-9]{1,20}", text) or not least <= int(text) <= most:
            raise argparse.ArgumentTypeError(f"expected a whole number from {least} to {most}, not {text!r}")
        return int(text)

    return parse


def _seconds(text: str) -> float:
    match = re.fullmatch(r"([0-9]*\.?[0-9]+)([smh]?)", text)
    if not match or not 0 < float(match[1]) < 1e9:
        raise argparse.ArgumentTypeError(f"expected a time such as 30s, 10m or 8h, not {text!r}")
    return float(match[1]) * {"": 1, "s": 1, "m": 60, "h": 3600}[match[2]]


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        "spmdcheck audit",
        description="Check the sharding rules or the parallel plans of an installed framework.",
        epilog=_EXAMPLES,
        formatter_class=argparse.RawDescriptionHelpFormatter,
        allow_abbrev=False,
    )
    add = parser.add_argument
    add("framework", choices=["torch", "jax", "paddle", "transformers"])
    add("--ops", "--models", metavar="A,B", action="append", help="only these ops, or these model types")
    add("--all", action="store_true", help="also every op that PyTorch has a strategy and sample inputs for")
    add("--seed", metavar="N", type=_whole_number(0, 2**64 - 1), default=0, help="(default: 0)")
    add("--cases", metavar="N", type=_whole_number(1, 2**62), help="for each op")
    add("--time", metavar="30s|10m|8h", type=_seconds, help="take about this long; with --cases, at most this long")
    add("--jobs", metavar="N", type=_whole_number(1, 1024), help="ops at a time (default: one for each core)")
    add("--known", metavar="FILE", help="findings to accept: on each line an op, an op and a kind, or an id")
    add("--failures", metavar="DIR", default=".spmdcheck/failures", help="where the reproducers go")
    add("--junit", metavar="FILE", help="also write a JUnit XML report; - for standard output")
    add("--json", action="store_true", help="print JSON")
    return parser


def _select(framework: Framework, lists: list[str]) -> None:
    known = [*framework.ops, *framework.skipped]
    wanted = []
    for given in (name.strip() for text in lists for name in text.split(",")):
        # A backward op is audited with its forward op.
        name = given if given in known else re.sub("_(backward|grad)$", "", given)
        if name not in known and framework.name == "torch":
            name = "_foreach" if name.startswith("_foreach_") else _core.own_name(name) or name
        if name not in known:
            near = difflib.get_close_matches(name, known, 1)
            hint = f"; did you mean '{near[0]}'?" if near else ""
            raise _core.InputError(
                f"--{framework.noun}s: there is no {framework.noun} {given!r} to audit in {framework.name}{hint}"
            )
        wanted.append(name)
    framework.ops = [op for op in framework.ops if op in wanted]
    framework.skipped = {op: reason for op, reason in framework.skipped.items() if op in wanted}


def _vet_outputs(flags: argparse.Namespace) -> None:
    """It is better to fail before the run than after it."""
    if flags.failures == "-":
        raise _core.InputError("--failures: expected a folder, which standard output is not")
    if os.path.exists(flags.failures) and not os.path.isdir(flags.failures):
        raise _core.InputError(f"--failures: expected a folder, and {flags.failures} is a file")
    if flags.junit == "-" and flags.json:
        raise _core.InputError("--junit - and --json cannot both have standard output")
    if flags.junit is None:
        return
    if os.path.abspath(flags.junit) in (os.path.abspath(flags.failures), os.getcwd()):
        raise _core.InputError("--junit: expected a file's name")
    _core.require_replaceable("--junit", flags.junit, "a JUnit report", "<testsuite", [flags.known or ""])
    os.makedirs(os.path.dirname(flags.junit) or ".", exist_ok=True)


def _audit(flags: argparse.Namespace, line: _core.ProgressLine) -> int:
    start = time.monotonic()

    def progress(done: float) -> None:
        line.show(f"spmdcheck: {done:.0%} done after {time.monotonic() - start:.0f} s")

    known = read_known(flags.known) if flags.known is not None else {}
    if flags.all and flags.framework != "torch":
        raise _core.InputError("--all: only PyTorch has sample inputs")
    _vet_outputs(flags)
    framework: Framework = importlib.import_module(f".{flags.framework}", __package__).load()
    if isinstance(framework, WithSamples) and flags.all:
        framework.add_samples(lambda done: line.show(f"spmdcheck: {done:.0%} of PyTorch's sample inputs are traced"))
    if flags.ops:
        _select(framework, flags.ops)
    cases = flags.cases or (None if flags.time else framework.usual_cases)
    budget = Budget(flags.seed, cases, start + (flags.time or math.inf), is_usual=not flags.cases and not flags.time)
    folder = os.path.join(flags.failures, re.sub(r"[^\w.-]", "_", f"{framework.name}-{framework.version}"))
    audit = run_audit(framework, budget, flags.jobs or len(os.sched_getaffinity(0)), folder, progress)
    audit.seconds = time.monotonic() - start
    mark_known(audit, known)
    line.clear()
    (sys.stderr if flags.junit == "-" else sys.stdout).write(json_report(audit) if flags.json else text_report(audit))
    if flags.junit:
        sys.stdout.flush()
        write_junit(audit, flags.junit)
    if all(outcome.skipped for outcome in audit.outcomes):
        raise Unusable(f"no {framework.noun} could be checked.")
    return int(any(not finding.known for finding in audit.findings))


def audit_command(words: list[str]) -> int:
    flags, line = _parser().parse_args(words), _core.ProgressLine(_QUIET_SECONDS)
    try:
        return _audit(flags, line)
    except KeyboardInterrupt:
        message, status = "interrupted", 130
    except _core.InputError as error:
        message, status = str(error), 2
    except (Unusable, OSError) as error:
        message, status = str(error), 3
    except Exception:
        message, status = traceback.format_exc(), 3
    line.clear()
    print(f"spmdcheck: {printable(message).removeprefix('spmdcheck: ')}", file=sys.stderr)
    return status
