"""From a whole tensor to a rank's piece, and from the terms of a Partial back."""

import itertools
from collections.abc import Sequence
from typing import Any

import torch
from torch.utils._python_dispatch import _disable_current_modes

Mesh = tuple[int, ...]
COMBINE = {"sum": torch.sum, "avg": torch.mean, "max": torch.amax, "min": torch.amin, "product": torch.prod}


def coordinates(mesh: Mesh) -> list[tuple[int, ...]]:
    return list(itertools.product(*map(range, mesh)))


def peers(mesh: Mesh, rank: int, axes: Sequence[int]) -> list[int]:
    """The ranks that differ from this one only along these axes, and itself."""
    places = coordinates(mesh)
    others = [axis for axis in range(len(mesh)) if axis not in axes]
    return [other for other, place in enumerate(places) if all(place[axis] == places[rank][axis] for axis in others)]


def normal(shape: Sequence[int], seed: int) -> Any:
    """Random, even where the program's own random ops are made to give constants."""
    with _disable_current_modes():
        return torch.randn(shape, generator=torch.Generator().manual_seed(seed), dtype=torch.float64)


def _term(whole: Any, reduction: str, ranks: int, at: int, seed: int) -> Any:
    noise = normal((ranks, *whole.shape), seed)
    is_holder = noise.argmax(0) == at
    if whole.dtype == torch.bool:
        return torch.where(is_holder, whole, reduction in ("min", "product"))
    noise = noise if whole.is_floating_point() else (3 * noise).to(whole.dtype)
    if reduction in ("max", "min"):
        gap = noise.abs()[at] * ~is_holder
        return whole - gap if reduction == "max" else whole + gap
    if reduction == "product":
        factors = (noise / 4).exp() if whole.is_floating_point() else torch.ones_like(noise)
        return factors[at] if at else (whole / factors[1:].prod(0)).to(whole.dtype)
    return noise[at] if at else whole * (ranks if reduction == "avg" else 1) - noise[1:].sum(0)


def is_shard(placement: Any) -> bool:
    """PyTorch's own `is_shard` leaves out a strided one."""
    return hasattr(placement, "dim")


def is_linear(placement: Any) -> bool:
    """Whether the whole's gradient says what a piece's is."""
    return getattr(placement, "reduce_op", "sum") in ("sum", "avg") and not hasattr(placement, "norm_type")


def _chunk(whole: Any, dim: int, count: int, at: int) -> Any:
    size = whole.shape[dim]
    chunk = -(-size // count)
    return whole.narrow(dim, min(chunk * at, size), max(min(chunk, size - chunk * at), 0))


def piece_of(whole: Any, placements: Sequence[Any], mesh: Mesh, rank: int, seed: int | None = None) -> Any:
    """Without a seed to draw its terms, a Partial counts as replicated."""
    for axis, (placement, ranks, at) in enumerate(zip(placements, mesh, coordinates(mesh)[rank], strict=True)):
        if is_shard(placement):
            dim, factor = placement.dim, getattr(placement, "split_factor", 1)
            parts = [_chunk(_chunk(whole, dim, factor, group), dim, ranks, at) for group in range(factor)]
            whole = torch.cat(parts, dim) if factor > 1 else parts[0]
        elif placement.is_partial() and seed is not None:
            with _disable_current_modes():
                if order := getattr(placement, "norm_type", None):
                    whole = (whole * normal((ranks, *whole.shape), seed + axis).softmax(0)[at] ** (1 / order)).to(
                        whole.dtype
                    )
                else:
                    whole = _term(whole, placement.reduce_op, ranks, at, seed + axis).to(whole.dtype)
    return whole


def _norm_along(order: float) -> Any:
    return lambda terms, dim: torch.linalg.vector_norm(terms, order, dim)


def combined(terms: list[Any], placements: Sequence[Any], mesh: Mesh) -> list[Any]:
    """Each rank's piece, once every Partial axis has been reduced."""
    for axis in reversed(range(len(mesh))):
        if placements[axis].is_partial():
            order = getattr(placements[axis], "norm_type", None)
            combine = _norm_along(order) if order else COMBINE[placements[axis].reduce_op]
            groups = [torch.stack([terms[peer] for peer in peers(mesh, rank, [axis])]) for rank in range(len(terms))]
            terms = [combine(group.double(), 0).to(group.dtype) for group in groups]
    return terms
