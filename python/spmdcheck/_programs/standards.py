"""What a case is held to, which depends on how both forms have computed it."""

import math
from collections.abc import Callable

import torch

from .difference import Standard
from .rank import Done
from .ranks import Run
from .run import FunctionProgram, Program
from .trace import Trace
from .values import Case

_COARSE = 1e-3
# These give NaN for an argument outside their domain, or because they are told to. Any other has met 0 / 0 or
# inf - inf, as in the mean of nothing or a row that is all masked, against which right code often guards.
_NAN_MAKERS = (
    "log log2 log10 log1p logit xlogy sqrt rsqrt pow acos asin acosh atanh full fill masked_fill scalar_tensor"
)


def _means_its_nans(trace: Trace) -> bool:
    has_nan = [op.value is not None and bool(op.value.isnan().any()) for op in trace.ops]
    origins = (op for at, op in enumerate(trace.ops) if has_nan[at] and not any(has_nan[each] for each in op.inputs))
    names = {op.name.removeprefix("aten.").removesuffix("_like").rstrip("_") for op in origins if op.phase == "forward"}
    return names <= set(_NAN_MAKERS.split())


def _rounding(dense: Done, ranks: list[Done]) -> tuple[float, float]:
    """Another order of operations may cost any number of digits, so values count only where the ranks have chosen
    narrower floats than the dense form. float32 is always allowed."""
    held_to = [max(each, torch.finfo(torch.float32).eps) for each in dense.epsilons]
    if not ranks:
        # For the reproducer, in which gloo may let ranks with different dtypes finish, with values that are far off.
        return (max(held_to[1], _COARSE),) * 2
    if any(each.is_mixed for each in ranks):
        return math.inf, math.inf
    outputs, rest = (
        own if any(each.epsilons[at] > own for each in ranks) else math.inf for at, own in enumerate(held_to)
    )
    return outputs, rest


def standard_for(program: Program, case: Case, dense: Run, run: Run, traced_dense: Callable[[], Run]) -> Standard:
    ranks = [each for each in run.endings if isinstance(each, Done)]
    if case.is_random:
        if isinstance(program, FunctionProgram):
            return Standard(teams=(tuple(range(len(run.endings))),))
        # Data-parallel ranks rightly draw their own. Within a step, they cannot be told from the others.
        return Standard(teams=() if program.step else run.ledger.teams(len(run.endings)))
    if case.launches:
        epsilon = max(each.epsilons[1] for each in (*dense.done, *ranks))
        return Standard(nudge=min(epsilon, 1e-3), rounding=(epsilon, epsilon))
    if case.default_dtype:
        rounding = _rounding(dense.done[0], ranks)
        return Standard(nudge=min(*rounding, _COARSE), rounding=rounding)
    has_nan = any(value.isnan().any() for label, value in dense.values[0].items() if label.is_output)
    keeps_nan = has_nan and any(each.trace and _means_its_nans(each.trace) for each in traced_dense().done)
    return Standard(max(Standard.nudge, *(each.epsilons[1] for each in (*dense.done, *ranks))), keeps_nan=keeps_nan)
