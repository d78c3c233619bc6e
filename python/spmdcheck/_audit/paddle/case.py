"""A call to one of Paddle's rules, with the placements that its inputs have."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

from ... import _core
from ..operand import Input, Operand, Shape, Sketch, cost_of
from .calls import Call, Entry, Given

_MESHES = [(2,), (2,), (3,), (4,), (2, 2)]
_MOST_ELEMENTS = 4000


@dataclass(frozen=True)
class Case:
    call: Call
    sketch: Sketch
    mesh: Shape
    operands: tuple[Operand, ...]
    """In the order of the rule's arguments."""

    @property
    def key(self) -> str:
        return repr((self.call, self.mesh, [(each.shape, each.placements) for each in self.operands]))

    @property
    def cost(self) -> list[int]:
        return cost_of(self.mesh, self.operands)

    def filled(self, seed: int) -> Case:
        drawn = self.sketch.values(self.mesh, {}, seed)

        def values(each: Operand) -> list[Any]:
            return drawn[each.name][0][2] if each.name in drawn else [i * 3 % 7 + 1.0 for i in range(each.numel)]

        return replace(self, operands=tuple(replace(each, values=values(each)) for each in self.operands))


def is_filled(shape: Shape, mesh: Shape, placements: Sequence[str]) -> bool:
    """Whether Paddle's split leaves every rank something, and no dim has two axes, which a dims_mapping cannot say."""
    shards = [
        (each.dim, ranks) for each, ranks in zip(map(_core.Placement, placements), mesh, strict=True) if each.is_shard
    ]
    is_once = len({dim for dim, _ in shards}) == len(shards)
    return is_once and all(-(-shape[dim] // ranks) * (ranks - 1) < shape[dim] for dim, ranks in shards)


def _typed(sketch: Sketch) -> Sketch:
    """Paddle's CPU kernels all take float64 and int64."""
    domains = [domain for _, domain, _, _ in _core.describe(sketch.op)[0]]
    dtypes = ["int64" if "index" in domain else "bool" if domain == "mask" else "float64" for domain in domains]
    inputs = tuple(each and replace(each, dtype=dtype) for each, dtype in zip(sketch.inputs, dtypes, strict=True))
    return replace(sketch, inputs=inputs)


def draw_case(entries: Sequence[Entry], choices: _core.Choices) -> Case | None:
    mesh = _MESHES[choices.option(len(_MESHES))]
    oracle, make_call = entries[choices.option(len(entries))]
    choices.section(1)
    given = Given(_typed(Sketch.of(oracle, *choices.sketch(oracle))))
    if not all(each.shape and 0 < each.numel <= _MOST_ELEMENTS for each in given.operands.values()):
        return None
    try:
        call = make_call(given)
    except (AttributeError, _core.InputError, _core.OpError):
        return None
    if call is None or any(0 in shape for shape in call.shapes.values()):
        return None
    types = given.operands | {name: Operand(name, shape, "float64") for name, shape in call.shapes.items()}
    passed = [each for argument in call.arguments for each in (argument if isinstance(argument, list) else [argument])]
    operands: list[Operand] = []
    for operand in (types[each.name] for each in passed if isinstance(each, Input)):
        choices.section(2 + len(operands))
        drawn = choices.placements(
            (operand.shape, operand.dtype), len(mesh), operands[0].placements if operands else ()
        )
        # From Python, a Partial can only be a sum.
        placements = tuple(
            each if not _core.Placement(each).is_partial else "P(sum)" if operand.dtype == "float64" else "R"
            for each in drawn
        )
        fits = is_filled(operand.shape, mesh, placements)
        operands.append(replace(operand, placements=placements if fits else ("R",) * len(mesh)))
    return Case(call, given.sketch, mesh, tuple(operands))
