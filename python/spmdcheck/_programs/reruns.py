"""A case that has passed in float64 with nothing left to chance is run again, in the ways that this hides faults."""

from collections.abc import Callable, Iterable
from dataclasses import replace
from typing import Any, NamedTuple

import torch

from .._draw import Drawn
from .judge import Fault, Judge, Passed, Verdict
from .loop import Unjudged
from .sketch import Sketch
from .values import Case


class Floats(NamedTuple):
    """A program's own dtypes."""

    inputs: Any
    """Of those that are drawn as float64, which is what `draw.tensor` gives unless it is told otherwise."""
    default: Any


def _cast(value: Any, drawn: Any, floats: Floats) -> Any:
    if isinstance(drawn, dict):
        return {key: _cast(value[key], each, floats) for key, each in drawn.items()}
    if isinstance(drawn, list | tuple):
        return type(drawn)(_cast(*pair, floats) for pair in zip(value, drawn, strict=True))
    if isinstance(drawn, Drawn):
        return value.to(floats.inputs if drawn.dtype == "float64" else getattr(torch, drawn.dtype))
    return value.to(drawn.dtype) if isinstance(drawn, torch.Tensor) else value


def as_drawn(case: Case, sketch: Sketch) -> Case:
    """For a function whose kernels have no form in float64."""
    rounds = [_cast(each, sketch.arguments, Floats(torch.float64, torch.float32)) for each in case.rounds]
    return replace(case, rounds=rounds, default_dtype=torch.float32, launches=True)


def _name_of(dtype: Any) -> str:
    return str(dtype).removeprefix("torch.")


class Reruns:
    def __init__(self, judge: Judge, floats: Floats, others: Callable[[Sketch], Iterable[tuple[Sketch, Case]]]) -> None:
        """`others` gives more cases that pass in float64, on the mesh of this one."""
        self._judge, self._floats, self._others = judge, floats, others
        self._is_settled = floats.inputs != torch.float64
        self.own_dtypes = self.random = 0
        """How many have passed."""

    def _in(self, floats: Floats, sketch: Sketch, case: Case) -> Verdict:
        rounds = [_cast(each, sketch.arguments, floats) for each in case.rounds]
        return self._judge(replace(case, rounds=rounds, default_dtype=floats.default))

    def _settle(self, sketch: Sketch, case: Case, verdict: Verdict) -> Verdict:
        """float64 may be only the default of `draw`, so a program that never works on it is given what it needs."""
        for floats in (Floats(torch.float64, torch.float64), self._floats._replace(inputs=torch.float32)):
            other = self._in(floats, sketch, case)
            if isinstance(other, Passed) or (isinstance(other, Fault) and isinstance(verdict, Unjudged)):
                if not any(isinstance(self._in(self._floats, *each), Passed) for each in self._others(sketch)):
                    self._floats, verdict = floats, other
                self._is_settled = True
                break
            # Ranks that differ by a cast, and not by the default, are wrong whatever the inputs were meant to be.
            if isinstance(other, Fault) and other.status != "rank_error" and isinstance(verdict, Fault):
                break
        return verdict

    def in_own_dtypes(self, sketch: Sketch, case: Case) -> Fault | None:
        verdict = self._in(self._floats, sketch, case)
        is_unfit = isinstance(verdict, Unjudged) and (verdict.dense_raised or verdict.is_refusal)
        if not self._is_settled and (is_unfit or isinstance(verdict, Fault)):
            verdict = self._settle(sketch, case, verdict)
        if isinstance(verdict, Passed):
            self.own_dtypes += 1
            self._is_settled = True
        if not isinstance(verdict, Fault):
            return None
        inputs, default = map(_name_of, self._floats)
        note = f"it is right when all is float64; this is in its own dtypes, with {inputs} for an input that names none"
        return replace(verdict, notes=[f"{note}, and {default} as PyTorch's default", *verdict.notes])

    def with_random_numbers(self, _sketch: Sketch, case: Case) -> Fault | None:
        verdict = self._judge(replace(case, is_random=True))
        self.random += isinstance(verdict, Passed)
        # The dense form might raise as well, had it drawn the same.
        if not isinstance(verdict, Fault) or verdict.status == "rank_error":
            return None
        note = "it is right when random ops give constants; all ranks begin with one seed, and then draw differently"
        return replace(verdict, notes=[note, *verdict.notes])
