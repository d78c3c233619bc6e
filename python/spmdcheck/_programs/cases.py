"""Draws the values of a case."""

import math
import random
from collections.abc import Collection
from typing import Any

import torch

from .. import _core
from .._draw import Drawn, slots_of
from .sketch import Sketch, drawn_in, pattern_of
from .values import Case

IGNORED_LABEL = -100
_ROUNDS = 2


def _run_of(count: int, rng: random.Random) -> Any:
    """Marks a start, an end or a scattering, as padding does."""
    cut, places = rng.randint(0, count), torch.arange(count)
    return rng.choice([places >= cut, places >= cut, places < cut, torch.rand(count) < 0.4])


def _indices(count: int, slots: int, pattern: str, rng: random.Random) -> Any:
    uniform, one = torch.randint(max(slots, 1), [count]), rng.randrange(max(slots, 1))
    return {
        "uniform": uniform,
        "skewed": torch.where(torch.rand(count) < 0.6, one, uniform),
        "one_slot": torch.full([count], one),
        "boundaries": torch.where(uniform % 2 == 0, 0, slots - 1),
        "distinct": torch.randperm(max(count, slots))[:count] % max(slots, 1),
        "within_rank": uniform.sort(descending=rng.random() < 0.5).values,
        "across_ranks": uniform[torch.arange(count) % rng.randint(2, 3)],
    }[pattern]


def _values(drawn: Drawn, pattern: str, label: int | None, rng: random.Random) -> Any:
    count, dtype = math.prod(drawn.shape), getattr(torch, drawn.dtype, None)
    if not isinstance(dtype, torch.dtype):
        raise _core.InputError(f"draw.tensor: {drawn.dtype!r} is no dtype")
    if drawn.domain == "index":
        values = _indices(count, slots_of(drawn), pattern, rng)
        return values if label is None else values.masked_fill(_run_of(count, rng), label)
    if dtype == torch.bool:
        return _run_of(count, rng) ^ (rng.random() < 0.5)
    if not dtype.is_floating_point:
        return torch.randint(1 if drawn.domain == "positive" else -9 * dtype.is_signed, 10, [count]).to(dtype)
    # No two are equal, since a tie may be broken either way. A shared part sends every token the same way.
    scale, mean, shared = rng.choice([(1, 0, 0)] * 4 + [(3, 0, 0), (0.1, 0, 0), (1, -4, 0), (1, 4, 0), (0.1, 0, 1)])
    values = scale * torch.randn(drawn.shape) + mean + shared * torch.randn(drawn.shape[-1:])
    return values.abs() + 0.1 if drawn.domain == "positive" else values


def case_of(sketch: Sketch, seed: int, labels: Collection[str], input_gradients: bool) -> Case:
    """The indices named in `labels` may be IGNORED_LABEL."""
    rng = random.Random(-1 - seed)
    torch.default_generator.manual_seed(seed + 1000)
    tensors: dict[int, Any] = {}

    def filled(value: Any) -> Any:
        if isinstance(value, dict):
            return {key: filled(each) for key, each in value.items()}
        if isinstance(value, list | tuple):
            return type(value)(map(filled, value))
        if isinstance(value, torch.Tensor) and value.is_floating_point():
            return value.detach().double()
        return tensors[id(value)] if isinstance(value, Drawn) else value

    rounds = []
    for _ in range(_ROUNDS):
        for name, drawn in drawn_in(sketch.arguments):
            label = (IGNORED_LABEL if name in labels else drawn.ignore) if rng.random() < 0.6 else None
            tensors[id(drawn)] = _values(drawn, pattern_of(seed), label, rng).reshape(drawn.shape)
        rounds.append(filled(sketch.arguments))
    return Case(*sketch.mesh, seed, rounds, sketch.positional, input_gradients)
