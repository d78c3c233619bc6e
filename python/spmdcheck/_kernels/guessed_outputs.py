"""A CUDA file with no reference, whose outputs nobody has described."""

from typing import Any

import torch

from .. import _core
from .cases import Sketch
from .judge import Fault, Judge, Unjudged
from .values import Case, leaves_of, specs_of

NOTE = "its outputs were taken to be like its first input; if they are not, give `outputs`"
_MOST_OUTPUTS = 4
_MAY_BE_OF_THE_GUESS = ("bad_access", "unwritten_output", "uninitialised_read", "crash")


def guess_outputs(judge: Judge, smallest: Sketch | None) -> bool:
    """Gives the judge as many as the kernel asks for. False if that is none."""
    for count in range(_MOST_OUTPUTS + 1 if smallest else 0):

        def outputs(*args: Any, count: int = count, **kwargs: Any) -> list[Any]:
            return [next(leaves_of([args, kwargs], torch.Tensor))[1]] * count

        assert smallest
        judge.outputs = outputs
        verdict = judge.verdict(smallest.case)
        if isinstance(verdict, Unjudged) and count:
            break
        if not isinstance(verdict, Fault) or verdict.status != "crash":
            return count > 0
    raise _core.InputError("it does not run with outputs like its first input, so give `outputs`, or a reference")


def is_sure(fault: Fault) -> bool:
    """Where every input has one element, so has nearly any op's output."""
    case: Case = fault.case
    return fault.status not in _MAY_BE_OF_THE_GUESS or all(set(each.shape) <= {1} for each in specs_of(case).values())
