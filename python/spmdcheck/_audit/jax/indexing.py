"""Gathers and scatters, in the modes for which JAX defines what an index out of bounds does."""

import math
from dataclasses import dataclass

from ..operand import Shape
from .draw import Draw
from .values import Domain, Starts


@dataclass(frozen=True)
class _Windows:
    """In the words of a gather."""

    shape: Shape
    sizes: Shape
    indexed: Shape
    collapsed: Shape
    batching: Shape
    rows: Shape
    """The shape of the indices, but for their last dim. The batching dims come first."""
    at: int
    """How many of those dims come before the window's in the result."""

    @property
    def kept(self) -> Shape:
        return tuple(size for dim, size in enumerate(self.sizes) if dim not in self.collapsed + self.batching)

    @property
    def most(self) -> Shape:
        return tuple(self.shape[dim] - self.sizes[dim] for dim in self.indexed)

    @property
    def numbers(self) -> str:
        offsets = tuple(range(self.at, self.at + len(self.kept)))
        batching = [self.batching, tuple(range(len(self.batching)))] if self.batching else []
        return ", ".join(map(str, [offsets, self.collapsed, self.indexed, *batching]))


def _windows(g: Draw) -> _Windows:
    dims = [
        (size := g.size(8), g.between(1, size), g.among("point", "whole", "point", "whole", "window", "batch", "part"))
        for _ in g.dims()
    ]
    if not any(role in ("point", "window") for _, _, role in dims):
        dims[0] = (*dims[0][:2], "point")

    def having(*roles: str) -> Shape:
        return tuple(dim for dim, (_, _, role) in enumerate(dims) if role in roles)

    shape = tuple(size for size, _, _ in dims)
    sizes = tuple({"whole": size, "window": part, "part": part}.get(role, 1) for size, part, role in dims)
    g.note(window=having("window"), part_of_a_dim=any(sizes[dim] < shape[dim] for dim in having("part")))
    g.note(batching=having("batch"))
    rows = (*(shape[dim] for dim in having("batch")), *(g.size(6), g.size(4))[: g.among(0, 1, 1, 1, 2)])
    indexed = having("point", "window")[:: g.among(1, 1, -1)]
    return _Windows(shape, sizes, indexed, having("point"), having("batch"), rows, g.between(0, len(rows)))


def gather(g: Draw) -> str:
    windows, mode = _windows(g), g.among("promise_in_bounds", "clip", "fill")
    x = g.array("x", windows.shape)
    starts = Starts(windows.most, margin=2 * (mode != "promise_in_bounds"))
    indices = g.array("indices", (*windows.rows, len(windows.indexed)), starts)
    numbers, fill = f"lax.GatherDimensionNumbers({windows.numbers})", ", fill_value=99" * (mode == "fill")
    return f"lax.gather({x}, {indices}, {numbers}, {windows.sizes}, mode={mode!r}{fill})"


def scatter(g: Draw, name: str, domain: Domain) -> str:
    """Which of two colliding updates `scatter` keeps is not defined, so its windows never overlap."""
    windows, mode = _windows(g), g.among("promise_in_bounds", "drop", "clip")
    is_unique = g.among(False, False, True)
    apart: Shape = ()
    group = math.prod(windows.rows[len(windows.batching) :])
    if is_unique or name == "scatter":
        apart = tuple(windows.sizes[dim] for dim in windows.indexed)
        room = math.prod(most // size + 1 for most, size in zip(windows.most, apart, strict=True))
        mode = "drop" if mode == "clip" or room < group else mode
    x = g.array("x", windows.shape, domain)
    starts = Starts(windows.most, 2 * (mode != "promise_in_bounds"), apart, group)
    indices = g.array("indices", (*windows.rows, len(windows.indexed)), starts)
    updates = g.array("updates", (*windows.rows[: windows.at], *windows.kept, *windows.rows[windows.at :]), domain)
    numbers, unique = f"lax.ScatterDimensionNumbers({windows.numbers})", ", unique_indices=True" * is_unique
    return f"lax.{name}({x}, {indices}, {updates}, {numbers}, mode={mode!r}{unique})"
