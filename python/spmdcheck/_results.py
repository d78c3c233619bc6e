"""What the functions return. Each prints as the program does, and has a form for notebooks."""

import json
import os
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from html import escape
from typing import Any, Literal

from . import _core

_COLOURS = {"holds": "#2da44e", "refuted": "#e5534b", "vacuous": "#bf8700"}


def preformatted(text: str) -> str:
    return f'<pre style="text-align: left">{escape(text)}</pre>'


@dataclass(frozen=True)
class FirstWrong:
    """Where a parallel program first goes wrong."""

    op: str
    module: str
    """Its path, as in "layers.0.mlp". Empty for the outermost module, and outside any."""
    phase: str
    """One of forward, backward, step and loading."""
    file: str
    line: int
    source: str
    clues: list[str]

    def __str__(self) -> str:
        module = f" of {self.module}" if self.module else ""
        return f"{self.op} in the {self.phase}{module}, at {self.file}:{self.line}: {self.source}"


@dataclass(frozen=True, repr=False)
class Result:
    """The verdict on one rule, claim, function or program. `data` is its entry in the JSON report."""

    data: dict[str, Any]
    text: str
    seed: int = field(default=0, compare=False)
    seconds: float = field(default=0, compare=False)

    @property
    def verdict(self) -> Literal["holds", "refuted", "vacuous"]:
        return self.data["verdict"]  # type: ignore[no-any-return]

    @property
    def rule(self) -> str:
        return str(self.data["rule"])

    @property
    def op(self) -> str:
        return str(self.data["op"])

    @property
    def checks(self) -> int:
        return int(self.data["checks"])

    @property
    def counterexample(self) -> dict[str, Any] | None:
        """A claim with values, which `check` replays."""
        return self.data.get("counterexample")

    @property
    def fix(self) -> str | None:
        return self.data.get("fix")

    @property
    def proved(self) -> bool:
        return bool(self.data.get("proved"))

    @property
    def proof(self) -> str | None:
        """What the proof covers."""
        return self.data.get("proof")

    @property
    def first_wrong(self) -> FirstWrong | None:
        return FirstWrong(**self.data["first_wrong"]) if "first_wrong" in self.data else None

    @property
    def reproducer(self) -> str | None:
        """Of a program: the path of a script that shows the fault."""
        return self.data.get("reproducer")

    def __bool__(self) -> bool:
        return self.verdict == "holds"

    def __repr__(self) -> str:
        return self.text.rstrip()

    def _repr_html_(self) -> str:
        verdict = f'<b style="color: {_COLOURS[self.verdict]}">{self.verdict}</b>'
        summary = f"<summary>{verdict} <code>{escape(self.rule)}</code></summary>"
        return f"<details{'' if self else ' open'}>{summary}{preformatted(repr(self))}</details>"


@dataclass(frozen=True, repr=False)
class Report:
    """Results in input order. It is true if all hold, and from `prove` if all are proved. `data` is the JSON report."""

    results: list[Result]
    data: dict[str, Any]
    summary: str

    @staticmethod
    def of(results: Iterable[Result]) -> "Report":
        listed = list(results)
        seed, seconds = listed[0].seed if listed else 0, sum(each.seconds for each in listed)
        return report_of(*_core.report([json.dumps(each.data) for each in listed], seed, seconds))

    def write_json(self, path: str | os.PathLike[str]) -> None:
        """As `--json` prints it, for `spmdcheck report`."""
        _core.require_replaceable("write_json", os.fspath(path), "a report", '"results"', [])
        _core.write_file(os.fspath(path), json.dumps(self.data) + "\n")

    def write_junit(self, path: str | os.PathLike[str]) -> None:
        _core.require_replaceable("write_junit", os.fspath(path), "a JUnit report", "<testsuite", [])
        _core.write_report_junit(os.fspath(path), json.dumps(self.data))

    def __bool__(self) -> bool:
        return all(each.proved if self.data["kind"] == "prove" else each for each in self.results)

    def __len__(self) -> int:
        return len(self.results)

    def __iter__(self) -> Iterator[Result]:
        return iter(self.results)

    def __getitem__(self, index: int) -> Result:
        return self.results[index]

    def __repr__(self) -> str:
        return "\n\n".join([*map(repr, self.results), self.summary.strip()])

    def _repr_html_(self) -> str:
        failures_first = sorted(self.results, key=bool)
        return preformatted(self.summary.strip()) + "".join(result._repr_html_() for result in failures_first)


def report_of(text: str, texts: list[str], summary: str) -> Report:
    data = json.loads(text)
    pairs = zip(data["results"], texts, strict=True)
    return Report([Result(*each, data["seed"], data["seconds"] / len(texts)) for each in pairs], data, summary)


@dataclass(frozen=True, repr=False)
class Inference:
    """The rules that hold for an op. As text it is a rule file."""

    signature: str
    rules: list[str]
    checks: int
    proved: list[str]
    """Those of the rules that are proved."""

    def __iter__(self) -> Iterator[str]:
        return iter(self.rules)

    def __repr__(self) -> str:
        rules = [each if each in self.proved else f"{each}  # not proved" for each in self.rules]
        return "\n".join([f"# {self.signature}", *rules])

    def _repr_html_(self) -> str:
        return preformatted(repr(self))


@dataclass(frozen=True, repr=False)
class Plan:
    """`claim` is what `spmdcheck plan` prints, and the text is its explanation."""

    claim: dict[str, Any]
    text: str = field(compare=False)

    @property
    def inputs(self) -> list[list[str] | None]:
        """The placements to move each input to."""
        return [each and each["placements"] for each in self.claim["inputs"]]

    @property
    def outputs(self) -> list[list[str]]:
        return [each["placements"] for each in self.claim["outputs"]]

    @property
    def collectives(self) -> list[dict[str, Any]]:
        return list(self.claim["collectives"])

    def __repr__(self) -> str:
        return self.text.rstrip()

    def _repr_html_(self) -> str:
        return preformatted(repr(self))
