"""Gradients at a kink, such as that of `relu` at 0 or of `max` at a tie, where more than one is right."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import torch

from .run import Label, Results

_TINY = 1e-12
_TRIALS = 16


def off_zero(inputs: dict[str, Any], size: float, trial: int) -> dict[str, Any]:
    """With each 0 moved by about `size` of an ordinary value: all up, all down, and then in pairs of opposites."""
    generator = torch.Generator().manual_seed(trial // 2)

    def moved(tensor: Any) -> Any:
        draws = torch.rand(tensor.shape, generator=generator, dtype=torch.float64) - 0.5 * (trial > 1)
        return torch.where(tensor.double() == 0, (-1) ** trial * size * (draws + draws.sign() / 2), tensor.double())

    return {name: moved(each) if each.is_floating_point() else each for name, each in inputs.items()}


def _jumps(exact: Any, shaken: Callable[[float, int], Any]) -> Any:
    """How far an element moves under errors that do nothing but break ties."""
    jumps = torch.stack([shaken(_TINY, trial) - exact for trial in range(2)]).abs().amax(0).nan_to_num(0, 0)
    return jumps * (jumps > 1e-3 * exact.abs() + 1e-9)


def stake_in_ties(values: Any, gradient: Any, shaken: Callable[[float, int], Any]) -> Any:
    """What each element's gradient may gain or lose in a tie. Any of the equal values may be the one that wins."""
    _, group = values.double().abs().flatten().unique(return_inverse=True)
    jumps = _jumps(gradient, shaken).flatten()
    return torch.zeros_like(jumps).scatter_reduce(0, group, jumps, "amax")[group].reshape(gradient.shape)


@dataclass(frozen=True)
class WrongShares:
    places: list[tuple[Label, tuple[int, ...]]]
    got: float
    wanted: float


def wrong_shares(
    inputs: dict[str, Any], got: Results, wanted: Results, error: float, shaken: Callable[[float, int], Results]
) -> WrongShares | None:
    """Tied elements may share a gradient in any way, but the shares must add up to it.

    `shaken(size, trial)` is the reference's results with errors of that size, which break ties.
    """
    labels = [label for label in got if label.kind == "gradient" and label in wanted]
    values = torch.cat([inputs[label.name].double().flatten() for label in labels])
    # A maximum of magnitudes ties x with -x.
    _, group = values.abs().unique(return_inverse=True)

    def flat(results: Results) -> Any:
        return torch.cat([results[label].double().flatten() for label in labels]) * torch.where(values < 0, -1, 1)

    def by_group(each: Any, reduce: str = "sum") -> Any:
        return each.new_zeros(int(group.max()) + 1).scatter_reduce(0, group, each, reduce)

    exact = flat(wanted)
    jumps = _jumps(exact, lambda size, trial: flat(shaken(size, trial)))
    is_tied, largest = jumps > 0, by_group(jumps, "amax")
    gap = by_group(flat(got) - exact).abs()
    allowed = largest / 4 + 4 * error * by_group(exact.abs() + jumps)
    is_wrong = (largest > 0) & (gap > allowed)
    # Only a sum that no rounding and no way of breaking ties moves is held against the kernel.
    for size, trial in ((size, trial) for trial in range(_TRIALS) for size in (_TINY, error)):
        if not is_wrong.any():
            return None
        moves = flat(shaken(size, trial)) - exact
        is_wrong &= by_group(moves).abs() < allowed / 8
        is_wrong &= gap > allowed + 4 * by_group(moves.abs() * ~is_tied * (size > _TINY))
    if not is_wrong.any():
        return None
    members = group == is_wrong.nonzero()[0, 0]
    pieces = (members & (is_tied | (flat(got) != exact))).split([got[label].numel() for label in labels])
    places = [
        (label, tuple(at))
        for label, piece in zip(labels, pieces, strict=True)
        for at in piece.reshape(got[label].shape).nonzero().tolist()
    ]
    sums = (sum(float(each[label][at]) for label, at in places) for each in (got, wanted))
    return WrongShares(places, *sums)
