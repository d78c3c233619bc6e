"""What an audit is asked for, and what it finds."""

import time
import zlib
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, Literal, Protocol, runtime_checkable

Kind = Literal["wrong_value", "exception"]


class Unusable(Exception):
    """The framework is missing, or cannot be driven. The text is one sentence."""


@dataclass(frozen=True)
class Budget:
    """For one op. With no `cases` it goes on until the deadline."""

    seed: int
    cases: int | None
    deadline: float = float("inf")
    is_usual: bool = False
    """Nobody asked for so many cases, so an op that gives no reason to go on may get fewer."""

    def seed_of(self, op: str, number: int) -> int:
        return ((self.seed * 2**32 + zlib.crc32(op.encode())) * 1_000_003 + 16 * number) % 2**63

    def is_spent(self, grace: float = 0) -> bool:
        return time.monotonic() > self.deadline + grace


@dataclass
class Finding:
    """One cause, with the smallest case that shows it."""

    op: str
    kind: Kind
    cause: str
    """A few words that stay the same from run to run."""
    message: str
    example: str
    script: str
    size: list[int]
    cases: int = 1
    other_ops: list[str] = field(default_factory=list)
    reproducer: str = ""
    is_hang: bool = False
    is_intermittent: bool = False
    """Its script shows it in some runs only."""
    is_of_any_op: bool = False
    """Its cause lies beneath the op, so that others lead there too."""
    known: bool = False
    tensors: dict[str, Any] | None = None
    """The case, for the dashboard to draw."""
    unshrunk_seed: int | None = None
    """Of a case that is left for `ShrinksLate`."""

    @property
    def id(self) -> str:
        return f"{self.op} {self.kind} {self.cause}"


@dataclass
class Outcome:
    """Of one op."""

    op: str
    cases: int = 0
    """Those that were compared, or that failed."""
    claims: int = 0
    findings: list[Finding] = field(default_factory=list)
    unsupported: Counter[str] = field(default_factory=Counter)
    """The number of cases that met each refusal."""
    latent: list[dict[str, Any]] = field(default_factory=list)
    """Refuted claims that the framework offers and did not choose."""
    missing: list[str] = field(default_factory=list)
    skipped: str = ""
    """Why nothing was checked."""


@dataclass
class Audit:
    framework: str
    version: str
    seed: int
    outcomes: list[Outcome]
    findings: list[Finding]
    unconfirmed: list[Finding]
    """Their scripts did not reproduce them."""
    skipped: dict[str, str]
    stale_known: list[tuple[int, str]] = field(default_factory=list)
    seconds: float = 0
    noun: str = "op"


class Framework(Protocol):
    name: str
    noun: str
    """What it calls an op."""
    version: str
    ops: list[str]
    skipped: dict[str, str]
    usual_cases: int
    forks_scripts: bool
    """Whether a reproducer can run in a fork of this process, which has imported the framework already."""

    def auditor(self, scratch: str) -> Callable[[str, Budget], Outcome]:
        """Called once in each worker process, with a folder that is removed afterwards."""


@runtime_checkable
class ShrinksLate(Protocol):
    def shrunk(self, finding: Finding, budget: Budget) -> Finding:
        """For the smallest of a group, so that a cause which many ops share is shrunk only once."""


@runtime_checkable
class WithSamples(Protocol):
    def add_samples(self, progress: Callable[[float], None]) -> None:
        """Adds the ops that have no oracle here."""
