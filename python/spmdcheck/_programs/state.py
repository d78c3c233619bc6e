"""What ranks may hold in a way of their own: buffers, a step's result, and the module's output within a step.

No placement is known for these, so each is compared only where it is plain what it should be.
"""

import math
from collections.abc import Iterator, Sequence
from typing import Any

import torch

from .difference import Difference, Held, Wrong, axis_sets, largest
from .pieces import Mesh
from .values import Label, Values


def places_among(known: Any, values: Any, gap: float = 0) -> Any:
    """For each of the values, which of the known ones it is; -1 for none, and -2 for several."""
    (ordered, order), values = known.flatten().double().sort(), values.flatten().double()
    first = torch.searchsorted(ordered, values - gap)
    count = torch.searchsorted(ordered, values + gap, right=True) - first
    found = torch.cat([order, order.new_zeros(1)])[first]
    return torch.where(count == 1, found, torch.where(count == 0, -1, -2))


def _buffer_offsets(stored: Any, own: Any) -> Any:
    """Where a rank's buffer lies in a dense one, going by how both began; or None."""
    if stored.shape == own.shape and stored.double().equal(own.double()):
        return torch.arange(stored.numel())
    # Integers and round numbers may be alike by chance.
    is_telling = own.is_floating_point() and bool((own.float() != own).all())
    return offsets if is_telling and (offsets := places_among(stored, own)).ge(0).all() else None


def buffer_wrongs(
    difference: Difference, dense: Values, ranks: Sequence[Values], number: int
) -> Iterator[Wrong | None]:
    def pairs(values: Values) -> list[tuple[Label, Any, Any]]:
        stored = (
            (Label(number, "buffer", label.name), each) for label, each in values.items() if label.kind == "stored"
        )
        return [
            (label, each, values[label])
            for label, each in stored
            if label in values and values[label].shape == each.shape and each.numel() and not each.is_complex()
        ]

    wholes, own = pairs(dense), [pairs(values) for values in ranks]
    if all(before.equal(after) for each in (wholes, *own) for _, before, after in each):
        return
    held: dict[Label, list[tuple[Held, Any]]] = {label: [] for label, _, _ in wholes}
    for rank, (label, before, after) in ((rank, each) for rank, pieces in enumerate(own) for each in pieces):
        # Wrappers and stages change a path. Of those that it may be, it is taken for the nearest.
        fits = [
            (largest(whole.flatten()[offsets].double() - after.flatten().double()), name, offsets)
            for name, stored, whole in wholes
            if name.name.rpartition(".")[2] == label.name.rpartition(".")[2]
            and (offsets := _buffer_offsets(stored, before)) is not None
        ]
        if fits:
            _, name, offsets = min(fits, key=lambda each: each[0])
            held[name].append((Held(rank, label, offsets, after.flatten()), (after != before).flatten()))
    for label, pieces in held.items():
        # A rank may keep a copy that it never uses, so long as another keeps its own up to date.
        kept = torch.cat([torch.arange(0), *(each.offsets[has_moved] for each, has_moved in pieces)])
        used = [(each, has_moved | ~torch.isin(each.offsets, kept)) for each, has_moved in pieces]
        parts = [Held(each.rank, each.label, each.offsets[mask], each.values[mask]) for each, mask in used]
        yield difference.judge(label, label.name, dense[label], parts)


def returned_wrong(
    difference: Difference, dense: Values, ranks: Sequence[Values], label: Label, mesh: Mesh
) -> Wrong | None:
    """A rank may return its own loss. But a value that all of them agree on stands for the whole."""
    whole, pieces = dense[label], [each.get(label) for each in ranks]
    if any(each is None or each.shape != whole.shape or not each.is_floating_point() for each in (whole, *pieces)):
        return None
    first: Any = pieces[0]
    # Counts and their ratios may agree by chance.
    is_ratio = all(bool((each * 720720 - (each * 720720).round()).abs().le(1e-6).all()) for each in (whole, first))
    if is_ratio or not all(first.double().allclose(each.double(), 1e-9, 0) for each in pieces if each is not None):
        return None
    subject, offsets = label.name.replace("output", "the step's result", 1), torch.arange(whole.numel())
    # Ranks that have the same data have equal terms of a sum.
    counts = [1, *(math.prod(mesh[axis] for axis in axes) for axes in axis_sets(mesh))]
    wrongs = [
        difference.judge(label, subject, whole, [Held(0, label, offsets, first.flatten() * count)]) for count in counts
    ]
    return wrongs[0] if all(wrongs) else None


def evaluated_wrong(difference: Difference, dense: Values, ranks: Sequence[Values]) -> Wrong | None:
    """Which elements a rank has in eval mode is told by those that it had in the first step."""
    first, label = Label(0, "forwarded", "output"), Label(0, "forwarded in eval", "output")

    def has_both(values: Values) -> bool:
        return first in values and label in values and values[first].shape == values[label].shape

    held = []
    for rank, values in enumerate(ranks if has_both(dense) else ()):
        if has_both(values):
            offsets = places_among(dense[first], values[first], 1e-11 * max(largest(dense[first]), 1))
            is_known = (offsets >= 0) & (values[first].float() != values[first])
            held += [Held(rank, label, offsets[is_known], values[label][is_known])] * bool((offsets != -1).all())
    return difference.judge(label, "the module's flattened output", dense[label], held) if held else None
