"""A parallel program as a subject of the search, in any framework: the order of its cases, and their shrinking."""

import functools
import math
import time
import zlib
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, Generic, TypeVar

from .. import _core
from .rule import NamedMesh
from .saved import Failures, SavedCase
from .sketch import Sketch, Sketcher

SHRINKING_SECONDS = 6
_SHRINKING_RUNS = 80
_USUAL_SECONDS = 25
_FIRST_CASES = 6
"""That each mesh gets before any gets more."""
_LATER_CASES = 16
"""In a row on one mesh, since another needs new ranks."""
_SEED_BITS = 2**53

_Fault = TypeVar("_Fault")


@dataclass(frozen=True)
class Unjudged:
    reason: str
    is_refusal: bool = False
    dense_raised: bool = False


TOO_NOISY = Unjudged("it differs, but rounding or random numbers could explain that")


@dataclass
class Tally:
    passed: int = 0
    unjudged: Counter[Unjudged] = field(default_factory=Counter)
    meshes: Counter[NamedMesh] = field(default_factory=Counter)
    kinds: Counter[str] = field(default_factory=Counter)
    """How many cases were uneven, empty, colliding or padded."""
    patterns: Counter[str] = field(default_factory=Counter)
    replayed: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class Found(Generic[_Fault]):
    fault: _Fault
    sketch: Sketch
    seed: int
    tape: _core.Tape | None = None
    """A saved case has none."""

    @property
    def saved(self) -> SavedCase:
        return SavedCase(self.sketch.mesh, self.sketch.answers, self.seed)


_Found = TypeVar("_Found", bound=Found[Any])


class CaseSearch(ABC, Generic[_Found]):
    _DRAWS_EACH = 8

    def __init__(
        self, sketcher: Sketcher, meshes: Sequence[NamedMesh], seed: int, tally: Tally, repeats: int = 1
    ) -> None:
        """`repeats` cases in a row have the same sizes."""
        self._sketcher, self._meshes, self._seed, self._repeats = sketcher, meshes, seed, repeats
        self._first = 0
        self.tally = tally
        self.failure: _Found | None = None

    @abstractmethod
    def _attempt(self, sketch: Sketch, seed: int, tape: _core.Tape | None = None) -> None:
        """Counts the case, or sets `failure`."""

    @abstractmethod
    def _retried(self, failure: _Found, sketch: Sketch, seed: int) -> _Found | bool:
        """The same failure in another case, or else whether that case passes."""

    def _refusal(self, sketch: Sketch) -> Unjudged | None:
        """Of sizes that need no run to be refused. Others are then drawn."""
        return None

    def replay(self, path: str, saved: SavedCase) -> None:
        if not self.failure and saved.mesh in self._meshes and (sketch := self._sketcher.replay(*saved[:2])):
            self.tally.replayed.append(path)
            self._attempt(sketch, saved.seed)

    def run(self, cases: int | None, seconds: float) -> None:
        """It goes on from where it last stopped."""
        if not self.failure:
            _core.search(self, cases, max(seconds, 1e-9))
        self._first += cases or 0

    def run_all(
        self, failures: Failures, cases: int | None, seconds: float | None, usual_cases: int, start: float
    ) -> None:
        """The saved cases, and then new ones until `seconds` after `start`."""
        for path, saved in failures.load().items():
            self.replay(path, saved)
        if cases is None and seconds is None:
            self.run(first := _FIRST_CASES * len(self._meshes), math.inf)
            self.run(max(usual_cases - first, first), start + _USUAL_SECONDS - time.monotonic())
        else:
            self.run(cases, start + (seconds or math.inf) - time.monotonic())

    def _mesh_of(self, number: int) -> NamedMesh:
        later = number - _FIRST_CASES * len(self._meshes)
        return self._meshes[(number // _FIRST_CASES if later < 0 else later // _LATER_CASES - 1) % len(self._meshes)]

    def fails(self, number: int) -> bool:
        number += self._first
        draw = functools.partial(self._sketcher.draw, self._mesh_of(number))
        first = self._seed * 1_000_003 + zlib.crc32(b"%d" % (number // self._repeats)) * self._DRAWS_EACH
        refusal = None
        for seed in range(first, first + self._DRAWS_EACH):
            tape, sketch = _core.Tape().read(draw, seed % _SEED_BITS)
            if sketch and not (refusal := self._refusal(sketch)):
                self._attempt(sketch, (seed + 17 * number) % _SEED_BITS, tape)
                return self.failure is not None
        none_fit = Unjudged("no inputs could be drawn that are small enough, and have something to index")
        self.tally.unjudged[refusal or none_fit] += 1
        return False

    def learn(self) -> bool:
        return False

    def _smallest(self, best: _Found, seconds: float) -> _Found:
        runs, deadline = _SHRINKING_RUNS, time.monotonic() + seconds

        def fails(sketch: Sketch) -> bool | None:
            nonlocal best, runs
            # Whether it fails may depend on the values.
            for seed in () if self._refusal(sketch) else range(best.seed, best.seed + 3):
                if (runs := runs - 1) < 0 or time.monotonic() > deadline:
                    return None
                again = self._retried(best, sketch, seed)
                if not isinstance(again, bool):
                    best = again
                    return True
                if not again:
                    break
            return False

        if tape := best.tape:
            ranks = math.prod(best.sketch.mesh.shape)
            for mesh in sorted(
                (each for each in self._meshes if math.prod(each.shape) < ranks), key=lambda each: math.prod(each.shape)
            ):
                sketch = tape.read(functools.partial(self._sketcher.draw, mesh))[1]
                if sketch and fails(sketch):
                    break
            tape.shrink(functools.partial(self._sketcher.draw, best.sketch.mesh), fails)
        return best
