"""Puts a drawn call on a mesh."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Protocol

from ... import _core
from ..operand import Input, Shape
from .arguments import one_of, parameters_of, with_one_changed
from .case import Case

# Each is a mesh, and the axes whose placements it takes. So a case on two axes can shrink to either of them.
_MESHES: list[tuple[Shape, list[int]]] = [
    ((2,), [0]),
    ((2,), [1]),
    ((2,), [0]),
    ((2,), [0]),
    ((3,), [0]),
    ((3,), [1]),
    ((4,), [0]),
]
_MESHES += [((2, 2), [0, 1])] * 2
MESHES = sorted({mesh for mesh, _ in _MESHES})
_MOST_ELEMENTS = 4000


class Source(Protocol):
    def draw(self, choices: _core.Choices, /) -> Case | None:
        """A case with no mesh, from sections 1 and 2."""


def _section(operand: int, axis: int) -> int:
    return 4 + 2 * operand + axis


def draw_case(sources: Sequence[Source], choices: _core.Choices) -> Case | None:
    mesh, axes = one_of(choices, _MESHES)
    backward, is_sequence = choices.option(2) == 1, choices.option(4) == 3
    case: Case | None = one_of(choices, [sources[0], *sources]).draw(choices)
    if case is None or not case.operands or sum(each.numel for each in case.operands) > _MOST_ELEMENTS:
        return None
    choices.section(3)
    ndim = max(len(each.shape) for each in case.operands)
    earlier = with_one_changed(choices, case.call, ndim) if is_sequence else None
    # What an out= tensor holds is never read, so it has no terms to be Partial of.
    destinations = [case.call.arguments.get(each.name) for each in parameters_of(case.call.op) if each.is_out]
    operands = []
    leads: list[tuple[str, ...]] = [(), ()]
    for number, operand in enumerate(case.operands):
        drawn: list[tuple[str, ...]] = []
        for axis in range(2):
            choices.section(_section(number, axis))
            if operand.pinned:
                drawn.append((one_of(choices, operand.pinned),))
            else:
                drawn.append(choices.placements((operand.shape, operand.dtype), 1, leads[axis]))
        leads = leads if number else drawn
        if Input(operand.name) in destinations:
            drawn = [("R",) if _core.Placement(each[0]).is_partial else each for each in drawn]
        operands.append(replace(operand, placements=tuple(drawn[axis][0] for axis in axes)))
    backward &= not case.call.writes and any("float" in each.dtype for each in operands)
    return replace(case, operands=tuple(operands), mesh=mesh, backward=backward, earlier=earlier)


def placed(tape: _core.Tape, placements: Sequence[Sequence[str]]) -> _core.Tape:
    """The tape of the same case, with these placements for its operands."""
    for number, each in enumerate(placements):
        for axis in range(2):
            tape = tape.placed(_section(number, axis), each[axis % len(each)])
    return tape
