"""Draws a case: sizes that the mesh mostly divides, and then values."""

import math
from typing import Any

import jax.numpy as jnp
import numpy as np

from .. import _core
from .._draw import Drawn, slots_of
from .._programs.sketch import FreshAnswers, Sketch, drawn_in, pattern_of
from .case import Case, arrays_in, is_array, is_inexact, mapped

_ROUNDS = 8


class DivisibleAnswers(FreshAnswers):
    """JAX shards only what the devices divide, and which sizes it will shard is not known as they are drawn."""

    def size(self, least: int) -> int:
        size, way = super().size(least), self._choices.option(4)
        if way == 3 and self.mode != "even":
            return size
        # So that a device has more than one row.
        return size + -size % self._ranks + self._ranks * (way if size else 0)


def _indices(count: int, slots: int, pattern: str, rng: Any) -> Any:
    uniform, one = rng.integers(max(slots, 1), size=count), rng.integers(max(slots, 1))
    return {
        "uniform": uniform,
        "skewed": np.where(rng.random(count) < 0.6, one, uniform),
        "one_slot": np.full(count, one),
        "boundaries": np.where(uniform % 2 == 0, 0, slots - 1),
        "distinct": rng.permutation(max(count, slots))[:count] % max(slots, 1),
        "within_rank": np.sort(uniform)[:: rng.choice([1, -1])],
        "across_ranks": uniform[np.arange(count) % rng.integers(2, 4)],
    }[pattern]


def _marks(count: int, rng: Any) -> Any:
    """A start, an end or a scattering, as padding is."""
    is_late = np.arange(count) >= rng.integers(count + 1)
    return [is_late, is_late, ~is_late, rng.random(count) < 0.4][rng.integers(4)]


def _floats(drawn: Drawn, rng: Any) -> Any:
    """No two are equal, since a tie may be broken either way."""
    scale, mean = rng.choice([(1, 0)] * 4 + [(3, 0), (0.1, 0), (1, -4), (1, 4)])
    values = scale * rng.standard_normal(drawn.shape) + mean
    least = max(drawn.least, min(0.1, drawn.most / 2)) if drawn.domain == "positive" else drawn.least
    if least > -math.inf and drawn.most < math.inf:
        return rng.uniform(least, drawn.most, drawn.shape)
    return least + abs(values) if least > -math.inf else drawn.most - abs(values) if drawn.most < math.inf else values


def _values(drawn: Drawn, pattern: str, rng: Any) -> Any:
    try:
        dtype, count = jnp.dtype(drawn.dtype), math.prod(drawn.shape)
    except TypeError:
        raise _core.InputError(f"draw.tensor: {drawn.dtype!r} is no dtype") from None
    if drawn.domain == "index":
        values = _indices(count, slots_of(drawn), "distinct" if drawn.is_distinct else pattern, rng)
        if drawn.ignore is not None and rng.random() < 0.6:
            values = np.where(_marks(count, rng), drawn.ignore, values)
    elif dtype.kind == "b":
        values = _marks(count, rng) ^ (rng.random() < 0.5)
    elif dtype.kind in "iu":
        least = max(drawn.least, 1 if drawn.domain == "positive" else min(-9 * (dtype.kind == "i"), drawn.most))
        values = rng.integers(math.ceil(least), math.floor(min(drawn.most, max(least, 0) + 9)) + 1, count)
    else:
        values = _floats(drawn, rng) + (1j * _floats(drawn, rng) if dtype.kind == "c" else 0)
    return np.asarray(values).astype(dtype).reshape(drawn.shape)


def case_of(sketch: Sketch, seed: int) -> Case:
    rng = np.random.default_rng(seed)

    def arguments(pattern: str) -> dict[str, Any]:
        arrays: dict[int, Any] = {}

        def filled(value: Any) -> Any:
            if isinstance(value, Drawn):
                return arrays.setdefault(id(value), _values(value, pattern, rng))
            return np.asarray(value) if is_array(value) else value

        return dict(mapped(sketch.arguments, filled))

    rounds = [arguments(pattern_of(seed + number)) for number in range(_ROUNDS)]
    fixed = {name for name, each in drawn_in(sketch.arguments) if not each.has_gradient}
    floats = tuple(name for name, each in arrays_in(rounds[0]).items() if is_inexact(each) and name not in fixed)
    return Case(sketch.mesh.shape, sketch.mesh.axes or (), seed, rounds, sketch.positional, floats)
