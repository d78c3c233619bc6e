"""Puts a drawn call on a mesh."""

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
_ODDS = (8, 2, 4, 8)
"""One case in so many has ties, a backward, an earlier call, and ranks that decide alone."""
_MOST_ELEMENTS = 4000


class Source(Protocol):
    def draw(self, choices: _core.Choices, /) -> Case | None:
        """A case with no mesh, from sections 1 and 2."""


def _section(operand: int, axis: int) -> int:
    return 4 + 2 * operand + axis


def _unstrided(text: str) -> str:
    placement = _core.Placement(text)
    return f"S({placement.dim})" if placement.factor > 1 else text


def mesh_choice(mesh: Shape) -> int:
    return [each for each, _ in _MESHES].index(mesh)


def simply_run(tape: _core.Tape, *, is_tied: bool, backward: bool, mesh: int | None = None) -> _core.Tape:
    """The same call with nothing else that slows it. A `mesh` of 0 or 1 is two ranks, placed as on that axis."""
    return tape.with_values([is_tied * (_ODDS[0] - 1), backward, 0, 0, *([] if mesh is None else [mesh])])


def draw_case(sources: Sequence[Source], choices: _core.Choices) -> Case | None:
    is_tied, backward, is_sequence, is_alone = [choices.option(odds) == odds - 1 for odds in _ODDS]
    mesh, axes = one_of(choices, _MESHES)
    case: Case | None = one_of(choices, [sources[0], *sources]).draw(choices)
    if case is None or not case.operands or sum(each.numel for each in case.operands) > _MOST_ELEMENTS:
        return None
    choices.section(3)
    is_masked = choices.option(4) == 3 and not case.is_users
    ndim = max(len(each.shape) for each in case.operands)
    earlier = with_one_changed(choices, case.call, ndim) if is_sequence and "out" not in case.extras else None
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
