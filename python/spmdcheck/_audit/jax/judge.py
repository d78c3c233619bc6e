"""Compares what each device holds with the unsharded result."""

import itertools
import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from ..operand import Mismatch, Shape, Tensor
from ..search import Fault, Refused, Unjudged, Verdict
from .case import Case
from .errors import Failed
from .source import output_name
from .values import Array
from .worker import Output, Runner

_TOLERANCE = 1e-7


def _tensor(array: Any) -> Tensor:
    return array.shape, array.dtype.name, array.flatten().tolist()


def _scale(arrays: Sequence[Any]) -> float:
    return max(float(np.abs(each[np.isfinite(each)].astype(float)).max(initial=1)) for each in arrays)


def _is_off(got: Any, expected: Any, scale: float) -> Any:
    within = _TOLERANCE * scale if expected.dtype.kind == "f" else 0
    return ~np.isclose(got.astype(float), expected.astype(float), 0, within, equal_nan=True)


def _difference(case: Case, outputs: list[Output], expected: list[Any]) -> Fault | None:
    scale = _scale(expected)

    def fault(message: str, output: Mismatch | None = None) -> Fault:
        return Fault("wrong_value", case, message, case.traits, tolerance=(_TOLERANCE, scale), output=output)

    for number, (((shape, dtype), shards), want) in enumerate(zip(outputs, expected, strict=True)):
        name = output_name(case, number, len(expected))
        if (shape, dtype) != (want.shape, want.dtype.name):
            return fault(f"{name} is {dtype}{list(shape)} and should be {want.dtype}{list(want.shape)}")
        wrong = [shard for shard in shards if _is_off(shard[2], want[shard[1]], scale).any()]
        if wrong:
            got = want.copy()
            for _, where, piece in wrong[::-1]:
                got[where] = piece
            at = tuple(np.argwhere(_is_off(got, want, scale))[0].tolist())
            is_one_copy = sum(each[1] == wrong[0][1] for each in shards) > sum(each[1] == wrong[0][1] for each in wrong)
            message = f"{name}{list(at) or ''} is {got[at].item():.9g} and should be {want[at].item():.9g}"
            message += f", on device {wrong[0][0]} but not on all that hold it" * is_one_copy
            return fault(message, Mismatch(name, _tensor(got), _tensor(want), _TOLERANCE * scale))
    return None


def _agree(ones: list[Any], others: list[Any]) -> bool:
    return not any(_is_off(one, other, _scale(ones)).any() for one, other in zip(ones, others, strict=True))


def judge(runner: Runner, cases: Sequence[Case]) -> Verdict:
    """The cases differ only in their values, so they cost one compilation."""
    sharded = runner.run("sharded", cases)
    if isinstance(sharded, Failed):
        if sharded.is_refusal:
            return Refused(sharded.cause)
        if isinstance(unsharded := runner.run("unsharded", cases[:1]), Failed):
            return Unjudged(f"its calls fail without sharding too ({unsharded.cause})")
        return Fault("exception", cases[0], sharded.message, frozenset([sharded.cause]), sharded.is_hang)

    folded = runner.run("folded", cases) if len(cases) == 1 else None
    if isinstance(folded, list) and not _difference(cases[0], sharded[0], folded[0]):
        return None
    if isinstance(unsharded := runner.run("unsharded", cases), Failed):
        return Unjudged(f"its calls fail without sharding ({unsharded.cause})")
    runs = zip(cases, sharded, unsharded, strict=True)
    faults = [(fault, want) for case, got, want in runs if (fault := _difference(case, got, want))]
    if not faults:
        return None
    fault, expected = min(faults, key=lambda each: len(each[0].traits))
    folded = folded or runner.run("folded", [fault.case])
    if isinstance(folded, list) and not _agree(expected, folded[0]):
        return Unjudged("its unsharded result depends on how it is compiled")
    return fault


def with_pieces(array: Array, mesh: Shape) -> Array:
    """As XLA deals them, for the dashboard."""
    whole = np.array(array.values, array.dtype).reshape(array.shape)

    def part(dim: int, device: Shape) -> slice:
        axes, number = array.axes_of(dim), 0
        for axis in axes:
            number = number * mesh[axis] + device[axis]
        size = -(-array.shape[dim] // math.prod(mesh[axis] for axis in axes))
        return slice(number * size, (number + 1) * size)

    devices = itertools.product(*map(range, mesh))
    pieces = (whole[tuple(part(dim, device) for dim in range(whole.ndim))] for device in devices)
    return replace(array, pieces=tuple(map(_tensor, pieces)))
