"""The inputs of a call, and their values. These leave one right answer, and in 32 bits no rounding."""

import itertools
import math
import random
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal

from ..operand import Operand, Shape

Domain = Literal["small", "distinct", "tied", "factors", "fractions", "bits", "bool"]

_POOLS: dict[Domain, list[float]] = {
    "small": [*range(-9, 0), *range(1, 10)],
    "tied": [1, 2, 3],
    "factors": [1, -1, 2, -2, 0.5, -0.5],
    "fractions": [each / 32 for each in range(2, 31)],
    "bits": [*range(1, 16)],
    "bool": [0, 1],
}


@dataclass(frozen=True)
class Starts:
    """Rows of indices, each the start of a window."""

    most: Shape
    """For each column, the last start that is in bounds."""
    margin: int = 0
    """How far out of bounds one may be."""
    apart: Shape = ()
    """If given, the sizes of windows that may not overlap."""
    group: int = 1
    """How many rows in turn go to the same batch, and so could overlap."""

    def values(self, count: int, rng: random.Random) -> list[int]:
        if not self.apart:
            margin = rng.choice([0, self.margin, self.margin])
            return [rng.randint(-margin, most + margin) for most in self.most * (count // len(self.most))]
        rows = list(itertools.product(*map(range, itertools.repeat(0), [each + 1 for each in self.most], self.apart)))
        if self.margin:
            beyond = range(1, max(self.margin, self.group - len(rows)) + 1)
            rows += [(self.most[0] + by * self.apart[0], *self.most[1:]) for by in beyond]
        groups = [rng.sample(rows, self.group) for _ in range(count // len(self.most) // self.group)]
        return [each for group in groups for row in group for each in row]


@dataclass(frozen=True)
class Array(Operand):
    domain: Domain | Starts = "small"
    is_minor_first: bool = False
    """Of a dim on two mesh axes: whether the second axis is the major one."""
    is_constrained: bool = False
    """Whether it comes in replicated and is sharded inside `jit`, as an uneven one must be."""

    @property
    def is_out_of_bounds(self) -> bool:
        return isinstance(self.domain, Starts) and any(
            not 0 <= value <= most for value, most in zip(self.values or [], itertools.cycle(self.domain.most))
        )

    def axes_of(self, dim: int) -> list[int]:
        """The major one first."""
        axes = [axis for axis, each in enumerate(self.placements) if each == f"S({dim})"]
        return axes[::-1] if self.is_minor_first else axes

    def is_even(self, mesh: Shape) -> bool:
        return all(
            size % math.prod(mesh[axis] for axis in self.axes_of(dim)) == 0 for dim, size in enumerate(self.shape)
        )

    def holding(self, values: list[Any]) -> "Array":
        return replace(self, values=[(float if "float" in self.dtype else int)(each) for each in values])

    def filled(self, rng: random.Random) -> "Array":
        if isinstance(self.domain, Starts):
            return self.holding(self.domain.values(self.numel, rng))
        if self.domain == "distinct":
            # With one sign, a stray zero changes a maximum or a minimum.
            least = rng.choice([1, -self.numel, -self.numel // 2])
            return self.holding(rng.sample(range(least, least + self.numel), self.numel))
        if self.domain == "bool":
            # Nearly all alike, or `and` and `or` would have one answer.
            return self.holding(rng.choices([0, 1], rng.choice([(1, 1), (1, 12), (12, 1)]), k=self.numel))
        return self.holding(rng.choices(_POOLS[self.domain], k=self.numel))


def simpler_values(arrays: Sequence[Array]) -> list[dict[str, Array]]:
    """Replacements to try in turn, by name. Counting goes on across the inputs, so that a result tells them apart."""
    counted, indices, first = {}, [], 1
    for each in arrays:
        if isinstance(each.domain, Starts) and not each.domain.apart:
            rows, most = each.numel // len(each.domain.most), each.domain.most
            edges = [[last + 1 for last in most]] * bool(each.domain.margin) + [list(most), [0] * len(most)]
            indices += [{each.name: each.holding(row * rows)} for row in edges]
        elif each.domain == "distinct" or (each.domain == "small" and first + each.numel < 40):
            counted[each.name] = each.holding(list(range(first, first + each.numel)))
            first += each.numel
    return [*({name: each} for name, each in counted.items()), counted, *indices]
