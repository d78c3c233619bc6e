"""A call, with a mesh and the shardings of its inputs and results."""

from __future__ import annotations

import math
import random
from collections.abc import Sequence
from dataclasses import dataclass, replace

from ... import _core
from ..operand import Shape, cost_of
from .draw import LAST_SECTION, Draw, Op
from .values import Array, Starts

_MESHES = [(2, 1), (1, 2), (3, 1), (1, 3), (4, 1), (1, 4), (2, 2), (2, 2), (2, 1), (2, 2), (2, 3), (4, 2)]
"""An axis of 1 is left out. So shrinking can drop either axis, and the other keeps what it shards."""
MOST_DEVICES = 8
_MOST_ELEMENTS = 1200
NEXT_STEPS = {"copy": "result", "transpose": "result.T", "sum": "result.sum(0)"}
"""What may be done with a sharded result. A sum shows what is left in the padding of uneven pieces."""

Type = tuple[Shape, str]


@dataclass(frozen=True)
class Wish:
    """A sharding that is drawn before the shape is known."""

    dims: tuple[int | None, ...]
    """For each mesh axis."""
    is_minor_first: bool
    is_constrained: bool

    def applied(self, array: Array, mesh: Shape, is_explicit: bool) -> Array:
        ndim = len(array.shape)
        placements = tuple("R" if dim is None or not ndim else f"S({dim % ndim})" for dim in self.dims)
        is_shared = len(set(placements)) < len(placements) and "R" not in placements
        array = replace(array, placements=placements, is_minor_first=self.is_minor_first and is_shared)
        if array.is_even(mesh):
            return replace(array, is_constrained=self.is_constrained)
        # Explicit mode has no uneven arrays.
        return replace(array, placements=("R",) * len(mesh)) if is_explicit else replace(array, is_constrained=True)


@dataclass(frozen=True)
class Case:
    call: str
    features: frozenset[str]
    mesh: Shape
    operands: tuple[Array, ...]
    is_explicit: bool = False
    is_gradient: bool = False
    next_step: str = ""
    wishes: tuple[Wish | None, Wish | None] = (None, None)
    """For the result, and for that of the next step. None leaves it to the compiler."""
    results: tuple[Array | None, Array | None] = (None, None)
    """The same, once `completed`."""
    takes_out_sharding: bool = False
    gathers_uneven: bool = True

    @property
    def key(self) -> str:
        return repr(replace(self, features=frozenset()))

    @property
    def cost(self) -> list[int]:
        steps = self.is_gradient + bool(self.next_step)
        return [steps, *cost_of(self.mesh, self.operands), len(self.traits), sum(map(bool, self.wishes))]

    @property
    def is_64_bit(self) -> bool:
        return any(each.dtype == "float64" for each in self.operands)

    @property
    def has_indices(self) -> bool:
        return any(isinstance(each.domain, Starts) for each in self.operands)

    @property
    def traits(self) -> frozenset[str]:
        traits = {
            "two-axes": len(self.mesh) > 1,
            "explicit": self.is_explicit,
            "gradient": self.is_gradient,
            f"then-{self.next_step}": bool(self.next_step),
            "out-of-bounds": any(each.is_out_of_bounds for each in self.operands),
        }
        return self.features | {"sharded"} | {name for name, holds in traits.items() if holds}

    def completed(self, types: Sequence[Type]) -> Case:
        """Given the types of the call's results. Only the first has a next step or a gradient."""
        shape, dtype = types[0]
        step = self.next_step if shape and len(types) == 1 else ""
        last = {"transpose": shape[::-1], "sum": shape[1:]}.get(step, shape)
        first, second = (
            wish.applied(Array("result", each, dtype), self.mesh, self.is_explicit) if wish else None
            for wish, each in zip(self.wishes, (shape, last), strict=True)
        )
        is_gradient = self.is_gradient and "float" in dtype
        if first and (step or is_gradient or len(types) > 1):
            first = replace(first, is_constrained=True)
        if second and is_gradient:
            second = replace(second, is_constrained=True)
        grad = [Array("grad", last, dtype, placements=("R",) * len(self.mesh))] * is_gradient
        results = (first, second if step else None)
        return replace(self, operands=(*self.operands, *grad), is_gradient=is_gradient, next_step=step, results=results)

    def filled(self, rng: random.Random) -> Case:
        return replace(self, operands=tuple(each.filled(rng) for each in self.operands))


def _wish(g: Draw, sizes: Shape, ndim: int, lead: Wish | None) -> Wish:
    """Arrays that are sharded alike need no resharding, so they are what reaches most of the partitioner."""
    dims: list[int | None] = []
    for size in sizes:
        own = g.among(0, *range(ndim))
        like = lead.dims[len(dims)] if lead and size > 1 else own
        dims += [g.among(None, like, like, own, own, None if lead else own)] * (size > 1)
    return Wish(tuple(dims), g.among(False, False, True), g.among(False, False, False, True))


def draw_case(op: Op, choices: _core.Choices) -> Case | None:
    g = Draw(choices, "")
    is_gradient = g.among(False, False, False, op.has_gradient)
    next_step = g.among(*[""] * 9, *NEXT_STEPS)
    is_explicit, sizes, is_even = g.among(*[False] * 5, True), g.among(*_MESHES), g.among(False, False, False, True)
    mesh = tuple(size for size in sizes if size > 1)
    dtype, is_tiny = g.among(*op.dtypes), g.among(False, False, True)
    choices.section(1)
    g = Draw(choices, dtype, math.prod(mesh) if is_even or is_explicit else 1, is_tiny)
    call = op.draw(g)
    g.note(**{dtype: dtype != op.dtypes[0]})
    if any(each.numel > _MOST_ELEMENTS for each in g.arrays):
        return None

    operands, lead = [], None
    for number, array in enumerate(g.arrays):
        choices.section(LAST_SECTION + 1 + number)
        wish = _wish(g, sizes, len(array.shape), lead)
        lead = lead or (wish if array.shape else None)
        operands.append(wish.applied(array, mesh, is_explicit))
    choices.section(2 * LAST_SECTION)
    first, second = (g.among(None, *[_wish(g, sizes, 3, lead)] * 2) for _ in range(2))
    wishes = (first, second if next_step else None)
    is_sharded = any(set(each.placements) != {"R"} for each in operands)
    if not is_sharded and not any(wish and set(wish.dims) != {None} for wish in wishes):
        return None
    case = Case(call, frozenset(g.traits), mesh, tuple(operands), is_explicit, is_gradient, next_step, wishes)
    return replace(case, takes_out_sharding=op.takes_out_sharding, gathers_uneven=op.gathers_uneven)
