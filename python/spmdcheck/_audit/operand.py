"""The inputs of a call to a framework: how they are drawn, weighed and shown."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from .. import _core
from .._api import claim_text

Shape = tuple[int, ...]
Tensor = tuple[Shape, str, list[Any]]
"""A shape, a dtype's name, and flat values."""

_MOST_DIMS = 8
_MOST_KEPT = 4096


@dataclass(frozen=True)
class Operand:
    name: str
    shape: Shape
    dtype: str
    values: list[Any] | None = None
    placements: tuple[str, ...] = ()
    pieces: tuple[Tensor, ...] = ()
    is_free: bool = True
    """Whether any values make a call whose result is defined."""
    slots: int = 0
    """Of an index whose oracle does not know what it indexes: its values are below this."""
    pinned: tuple[str, ...] = ()
    """If any, the only placements that it may have on an axis."""
    is_masked: bool = False
    """Of a P(sum): it is what an embedding gives whose table is sharded by rows."""

    @property
    def whole(self) -> Tensor:
        return self.shape, self.dtype, self.values or []

    @property
    def numel(self) -> int:
        return math.prod(self.shape)

    @property
    def is_partial(self) -> bool:
        return any(_core.Placement(placement).is_partial for placement in self.placements)


@dataclass(frozen=True)
class Input:
    """Among a call's arguments, stands for the operand of this name."""

    name: str

    def __repr__(self) -> str:
        return self.name


@dataclass(frozen=True)
class Sketch:
    """A call of an oracle, which can draw values for it."""

    op: str
    attrs: dict[str, Any]
    inputs: tuple[Operand | None, ...]

    @classmethod
    def of(cls, op: str, types: Sequence[tuple[Shape, str] | None], attrs: dict[str, Any]) -> Sketch:
        inputs, defaults, _ = _core.describe(op)
        operands = (
            Operand(name, tuple(each[0]), each[1], is_free=domain in ("any", "keys")) if each else None
            for (name, domain, _, _), each in zip(inputs, types, strict=True)
        )
        return cls(op, defaults | attrs, tuple(operands))

    def claim(self, mesh: Shape, placements: Mapping[str, Sequence[str]]) -> dict[str, Any]:
        def entry(each: Operand) -> dict[str, Any]:
            placed = list(placements.get(each.name, ["R"] * len(mesh)))
            return {"shape": list(each.shape), "dtype": each.dtype, "placements": placed}

        inputs = [each and entry(each) for each in self.inputs]
        return {"op": self.op, "attrs": self.attrs, "mesh": list(mesh), "inputs": inputs}

    def values(
        self, mesh: Shape, placements: Mapping[str, Sequence[str]], seed: int
    ) -> dict[str, tuple[Tensor, tuple[Tensor, ...]]]:
        """Each input's whole and pieces, with collisions and ties across ranks."""
        filled = _core.fill(claim_text(self.claim(mesh, placements)), seed)
        return {each.name: values for each, values in zip(self.inputs, filled, strict=True) if each and values}

    def output_shapes(self) -> list[Shape]:
        return [shape for shape, _ in _core.output_types(claim_text(self.claim((1,), {})))]


@dataclass(frozen=True)
class Mismatch:
    """An output that is not the dense one."""

    name: str
    got: Tensor
    expected: Tensor
    within: float
    """How far an element may be off."""


def tensors_json(mesh: Shape, operands: Sequence[Operand], output: Mismatch | None) -> dict[str, Any] | None:
    """None if an input is too large to be worth keeping."""

    def is_kept(tensor: Tensor) -> bool:
        return len(tensor[0]) <= _MOST_DIMS and len(tensor[2]) == math.prod(tensor[0]) <= _MOST_KEPT

    def entry(tensor: Tensor) -> dict[str, Any]:
        values = [float(value) if math.isfinite(value) else str(value) for value in tensor[2]]
        return {"shape": tensor[0], "values": values}

    def described(each: Operand) -> dict[str, Any]:
        about = {"name": each.name, "dtype": each.dtype, "placements": each.placements}
        return about | entry(each.whole) | {"pieces": list(map(entry, each.pieces))}

    if not all(is_kept(each.whole) for each in operands):
        return None
    tensors: dict[str, Any] = {"mesh": mesh, "inputs": list(map(described, operands))}
    if output and is_kept(output.got) and is_kept(output.expected):
        compared = {"got": entry(output.got), "expected": entry(output.expected)}
        tensors["output"] = {"name": output.name, "within": output.within} | compared
    return tensors


def cost_of(mesh: Shape, operands: Sequence[Operand]) -> list[int]:
    """What shrinking lowers, the weightiest first."""
    placements = [placement for each in operands for placement in each.placements]
    return [
        len(mesh),
        sum(each.is_partial + each.is_masked for each in operands),
        sum(_core.Placement(each).factor > 1 or "norm" in each for each in placements),
        sum(each.numel == 0 for each in operands),
        sum(max(each.numel, sum(each.shape)) + len(each.shape) for each in operands),
        math.prod(mesh),
        len(placements) - placements.count("R"),
    ]


def nested(tensor: Tensor) -> Any:
    """As lists of lists, for a script."""
    shape, dtype, values = tensor
    if not shape:
        return bool(values[0]) if dtype == "bool" else values[0]
    step = math.prod(shape[1:])
    return [nested((shape[1:], dtype, values[i * step : (i + 1) * step])) for i in range(shape[0])]


def operands_text(operands: Sequence[Operand]) -> list[str]:
    rows = []
    for each in operands:
        values = _core.show(each.whole) if each.numel else f"of shape {list(each.shape)}"
        if each.is_masked:
            values += ", masked by an embedding"
        elif each.is_partial and each.numel and each.pieces:
            values += ", from " + " and ".join(map(_core.show, each.pieces))
        rows.append((each.name, " ".join(each.placements), each.dtype, values))
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return ["  ".join(cell.ljust(width) for cell, width in zip(row, widths, strict=True)).rstrip() for row in rows]
