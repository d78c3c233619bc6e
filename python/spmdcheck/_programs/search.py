"""A program as a subject of the search: which cases it gets, and how one that fails is made small."""

import functools
import itertools
import math
import time
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass, field, replace

from .. import _core
from .._kernels.on_ranks import launches_triton
from .cases import IGNORED_LABEL, case_of
from .judge import Fault, Judge, Passed, Verdict
from .loop import SHRINKING_SECONDS, CaseSearch, Found, Tally, Unjudged
from .pieces import piece_of
from .reruns import Floats, Reruns, as_drawn
from .rule import NamedMesh
from .run import FunctionProgram, ModuleProgram, Program
from .sketch import Sketch, Sketcher, drawn_in, pattern_of
from .values import Case, tensors_in

_PASSING_TRIES = 8
_PASSING_SECONDS = 2.5
_RICHER_DRAWS = 40
_RICHER_SECONDS = 1.5
_RERUN_EVERY = 3


@dataclass
class ProgramTally(Tally):
    compared: set[str] = field(default_factory=set)
    random_ops: set[str] = field(default_factory=set)
    changed: set[str] = field(default_factory=set)
    collectives: int = 0


@dataclass(frozen=True)
class Failure(Found[Fault]):
    rerun: Callable[[Sketch, Case], Fault | None] | None = None
    """The one that found it."""


def _richness(sketch: Sketch) -> int:
    """In a case with small sizes, many steps do nothing."""
    return sum(min(size, 2 * max(sketch.mesh.shape)) for _, each in drawn_in(sketch.arguments) for size in each.shape)


class ProgramSearch(CaseSearch[Failure]):
    tally: ProgramTally

    def __init__(
        self,
        program: Program,
        judge: Judge,
        sketcher: Sketcher,
        meshes: Sequence[NamedMesh],
        seed: int,
        constants: Collection[int | str],
        floats: Floats,
    ) -> None:
        # New sizes cost DTensor several times what new values do.
        super().__init__(sketcher, meshes, seed, ProgramTally(), 2 if isinstance(program, ModuleProgram) else 1)
        self._program, self._judge = program, judge
        self._takes_labels = IGNORED_LABEL in constants or "ignore_index" in constants
        self.launches = isinstance(program, FunctionProgram) and launches_triton(program.sharded)
        self._not_labels: set[str] = set()
        self._input_gradients = True
        self._passing: dict[NamedMesh, tuple[Sketch, Case]] = {}
        self._rerun_kinds: set[tuple[NamedMesh, bool, bool]] = set()
        self._needs_gradients = False
        self._without_gradients: list[tuple[Sketch, int, _core.Tape | None]] = []
        self.reruns = Reruns(judge, floats, lambda sketch: self._others_that_pass(sketch.mesh))

    def _verdict(self, sketch: Sketch, seed: int) -> tuple[Case, Verdict]:
        indices = [name for name, each in drawn_in(sketch.arguments) if each.domain == "index" and each.ignore is None]
        labels = [name for name in indices if self._takes_labels and name not in self._not_labels]
        labels = labels[seed % len(labels) :][:1] if labels else []

        def made(labels: list[str]) -> Case:
            case = replace(case_of(sketch, seed, labels, self._input_gradients), needs_gradients=self._needs_gradients)
            return as_drawn(case, sketch) if self.launches else case

        verdict = self._judge(case := made(labels))
        if labels and isinstance(verdict, Unjudged) and verdict.dense_raised:
            verdict = self._judge(case := made([]))
            self._not_labels |= set() if isinstance(verdict, Unjudged) else set(labels)
        if self._may_lack_gradients(verdict):
            other = self._judge(plain := replace(case, input_gradients=False))
            if isinstance(other, Passed) or (isinstance(other, Fault) and other.status != "rank_error"):
                self._input_gradients = False
                return plain, other
        return case, verdict

    def _may_lack_gradients(self, verdict: Verdict) -> bool:
        """Code for inference may do what autograd forbids, such as to write into `out=`."""
        if not self._input_gradients or "input gradient" in self.tally.compared:
            return False
        if isinstance(verdict, Fault):
            return (
                verdict.status == "rank_error"
                and verdict.first_wrong is not None
                and verdict.first_wrong.phase == "forward"
            )
        return isinstance(verdict, Unjudged) and (verdict.dense_raised or verdict.is_refusal) and not self.tally.passed

    def _attempt(self, sketch: Sketch, seed: int, tape: _core.Tape | None = None) -> None:
        case, verdict = self._verdict(sketch, seed)
        if isinstance(verdict, Fault):
            self.failure = Failure(verdict, sketch, seed, tape)
        elif isinstance(verdict, Unjudged):
            self.tally.unjudged[verdict] += 1
        else:
            self._go_on(sketch, case, verdict, tape)

    def _go_on(self, sketch: Sketch, case: Case, passed: Passed, tape: _core.Tape | None) -> None:
        """From a case that has passed in float64. Without a tape, it is a saved one."""
        sizes = self._piece_sizes(case, passed)
        kind = sketch.mesh, any(len(each) > 1 for each in sizes), any(0 in each for each in sizes)
        _, is_uneven, is_empty = kind
        is_new, self._rerun_kinds = kind not in self._rerun_kinds or not tape, self._rerun_kinds | {kind}
        if not self.launches and (is_new or self.tally.passed % _RERUN_EVERY == 0):
            # Dropout draws nothing for an empty piece, which no real run has. Python's own draws are not seen.
            is_random = (is_new or bool(passed.random_ops)) and not (is_empty and tape)
            for rerun in (self.reruns.in_own_dtypes, self.reruns.with_random_numbers)[: 1 + is_random]:
                if fault := rerun(sketch, case):
                    self.failure = Failure(fault, sketch, case.seed, tape, rerun)
                    return
        self.tally.kinds.update(uneven=is_uneven, empty=is_empty)
        self._count(sketch, case, passed)
        if isinstance(self._program, FunctionProgram) and not self._needs_gradients:
            # A function may have no gradients. But if it has them for some sizes, it must for all.
            self._without_gradients += [(sketch, case.seed, tape)] * passed.lacks_gradients
            self._needs_gradients = "input gradient" in passed.compared and passed.collectives > 0 and not is_empty
            for earlier, seed, its_tape in self._without_gradients if self._needs_gradients else ():
                if not self.failure and isinstance(verdict := self._verdict(earlier, seed)[1], Fault):
                    self.failure = Failure(verdict, earlier, seed, its_tape)

    def _piece_sizes(self, case: Case, passed: Passed) -> list[set[int]]:
        if not isinstance(self._program, FunctionProgram):
            return passed.piece_sizes
        return [
            {piece_of(whole, placements, case.mesh, rank).numel() for rank in range(math.prod(case.mesh))}
            for whole, placements in zip(tensors_in(case.rounds[0]).values(), self._program.inputs, strict=True)
        ]

    def _count(self, sketch: Sketch, case: Case, passed: Passed) -> None:
        tally, tensors = self.tally, tensors_in(case.rounds[0])
        indices = [tensors[name] for name, each in drawn_in(sketch.arguments) if each.domain == "index"]
        tally.passed += 1
        tally.collectives += passed.collectives
        tally.meshes[sketch.mesh] += 1
        tally.kinds["colliding"] += any(each.unique().numel() < each.numel() for each in indices)
        tally.kinds["padded"] += any((each < 0).any() for each in indices)
        tally.patterns.update([pattern_of(case.seed)] if indices else [])
        tally.compared |= passed.compared
        tally.random_ops |= passed.random_ops
        tally.changed |= set(passed.changed)
        self._keep_if_richest(sketch, case)

    def _keep_if_richest(self, sketch: Sketch, case: Case) -> None:
        if sketch.mesh not in self._passing or _richness(sketch) > _richness(self._passing[sketch.mesh][0]):
            self._passing[sketch.mesh] = sketch, case

    def _others_that_pass(self, mesh: NamedMesh, seconds: float = math.inf) -> Iterator[tuple[Sketch, Case]]:
        deadline = time.monotonic() + seconds
        for seed in itertools.takewhile(lambda _: time.monotonic() < deadline, range(_PASSING_TRIES)):
            sketch = _core.Tape().read(functools.partial(self._sketcher.draw, mesh), seed)[1]
            if sketch and isinstance((tried := self._verdict(sketch, seed))[1], Passed):
                yield sketch, tried[0]

    def _passing_case(self, mesh: NamedMesh) -> Case | None:
        """It shows which values are not accounted for even when all is well."""
        for each in self._others_that_pass(mesh, _PASSING_SECONDS) if self.tally.meshes[mesh] < _PASSING_TRIES else ():
            self._keep_if_richest(*each)
        # Some faults show in every case on three ranks, and in none on two.
        alike = [each for each in self._passing if len(each.shape) == len(mesh.shape)]
        return self._passing[max(alike, key=lambda each: (each == mesh, math.prod(each.shape)))][1] if alike else None

    def _again(self, failure: Failure, sketch: Sketch, seed: int) -> Verdict | None:
        """Another case, run as that which failed was. None, if it does not get so far."""
        case, verdict = self._verdict(sketch, seed)
        if not failure.rerun:
            return verdict
        return (failure.rerun(sketch, case) or verdict) if isinstance(verdict, Passed) else None

    def _retried(self, failure: Failure, sketch: Sketch, seed: int) -> Failure | bool:
        verdict = self._again(failure, sketch, seed)
        if isinstance(verdict, Fault) and verdict.status == failure.fault.status:
            return replace(failure, fault=verdict, sketch=sketch, seed=seed)
        return isinstance(verdict, Passed)

    def _richer(self, failure: Failure) -> Failure:
        """The same fault in a case with fewer sizes of 1, which hide steps such as a softmax."""
        draw, deadline = functools.partial(self._sketcher.draw, failure.sketch.mesh), time.monotonic() + _RICHER_SECONDS
        sketches = (_core.Tape().read(draw, seed)[1] for seed in range(_RICHER_DRAWS if failure.fault.wrongs else 0))
        better = [each for each in sketches if each and _richness(each) > _richness(failure.sketch)]
        subjects = {each.subject for each in failure.fault.wrongs}
        for sketch in sorted(better, key=lambda each: (-_richness(each), each.cost))[:_PASSING_TRIES]:
            verdict = self._again(failure, sketch, failure.seed) if time.monotonic() < deadline else None
            if isinstance(verdict, Fault) and subjects <= {each.subject for each in verdict.wrongs}:
                return replace(failure, fault=verdict, sketch=sketch)
        return failure

    def shrink(self, seconds: float = SHRINKING_SECONDS) -> None:
        """Makes the failure small, and finds its first wrong op."""
        assert self.failure
        found, best = self.failure, self._smallest(self.failure, seconds)
        is_same = {each.subject for each in found.fault.wrongs} >= {each.subject for each in best.fault.wrongs}
        traced = self._richer(found if is_same else best)
        passing = self._passing_case(traced.sketch.mesh) if best.fault.wrongs and not best.rerun else None
        fault = self._judge.explained(best.fault, traced.fault, passing)
        self.failure = replace(best, fault=fault)
