"""Puts a drawn call on a mesh."""

import random
from collections.abc import Sequence
from dataclasses import replace
from typing import Protocol

from ... import _core
from ..operand import Shape
from .arguments import one_of, with_one_changed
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
_WAYS = (8, len(_MESHES), 2, 4, 8)
"""One in so many has ties; the mesh; and likewise a backward, an earlier call, and ranks that decide alone."""
_MOST_ELEMENTS = 4000


class Source(Protocol):
    def draw(self, choices: _core.Choices, /) -> Case | None:
        """A case with no mesh, from sections 1 and 2."""


def _section(operand: int, axis: int) -> int:
    return 4 + 2 * operand + axis


def _unstrided(text: str) -> str:
    placement = _core.Placement(text)
    return f"S({placement.dim})" if placement.factor > 1 else text


def _draw_call(sources: Sequence[Source], choices: _core.Choices) -> tuple[list[int], Case | None]:
    """First the ways to run it, since those are what a shrinker gains most by."""
    ways = [choices.option(count) for count in _WAYS]
    return ways, one_of(choices, [sources[0], *sources]).draw(choices)


def with_same_call(sources: Sequence[Source], tape: _core.Tape, dice: random.Random) -> _core.Tape:
    """A tape that lacks the placements, and has other ways to run it."""
    start, _ = tape.read(lambda choices: _draw_call(sources, choices))
    return start.with_values([dice.randrange(count) for count in _WAYS])


def with_ties(tape: _core.Tape) -> _core.Tape:
    return tape.with_values([_WAYS[0] - 1])


def on_two_ranks(tape: _core.Tape, case: Case, *, backward: bool) -> list[_core.Tape]:
    """The same call with the placements of either axis, and nothing else that slows it."""
    return [tape.with_values([case.is_tied * (_WAYS[0] - 1), axis, backward, 0, 0]) for axis in range(2)]


def draw_case(sources: Sequence[Source], choices: _core.Choices) -> Case | None:
    ways, case = _draw_call(sources, choices)
    mesh, axes = _MESHES[ways[1]]
    is_tied, _, backward, is_sequence, is_alone = (way == count - 1 for way, count in zip(ways, _WAYS, strict=True))
    if case is None or not case.operands or sum(each.numel for each in case.operands) > _MOST_ELEMENTS:
        return None
    choices.section(3)
    is_masked = choices.option(4) == 3 and not case.is_users
    ndim = max(len(each.shape) for each in case.operands)
    earlier = with_one_changed(choices, case.call, ndim) if is_sequence else None
    # A call may leave its mark on the rank that worked it out, and a user's strategy may ask for the rank.
    is_alone |= earlier is not None or case.is_users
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
        placements = tuple(drawn[axis][0] for axis in axes)
        # FSDP2 and flattening stride one axis of a tensor, and no more.
        if len(axes) > 1 and all(_core.Placement(each).factor > 1 for each in placements) and not operand.pinned:
            placements = placements[0], _unstrided(placements[1])
        may_be_masked = placements == ("P(sum)",) and "float" in operand.dtype and operand.shape and operand.numel
        operands.append(replace(operand, placements=placements, is_masked=is_masked and bool(may_be_masked)))
    backward &= not case.call.writes and any("float" in each.dtype for each in operands)
    return replace(
        case,
        operands=tuple(operands),
        mesh=mesh,
        backward=backward,
        earlier=earlier,
        is_tied=is_tied,
        ranks_decide_alone=is_alone,
    )


def placed(tape: _core.Tape, placements: Sequence[Sequence[str]]) -> _core.Tape:
    """The tape of the same case, with these placements for its operands."""
    for number, each in enumerate(placements):
        for axis in range(2):
            tape = tape.placed(_section(number, axis), each[axis % len(each)])
    return tape
