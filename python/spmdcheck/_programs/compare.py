"""Finds which elements of each dense tensor the ranks hold, and compares them."""

import itertools
import math
from collections.abc import Iterator, Sequence
from typing import Any

import torch

from .difference import Difference, Divergence, Held, Standard, Wrong, largest
from .pieces import combined, is_linear, piece_of
from .run import FunctionProgram, Program
from .state import buffer_wrongs, evaluated_wrong, places_among, returned_wrong
from .values import Case, Label, Values, tensors_in


def _offsets(whole: Any) -> Any:
    return torch.arange(whole.numel()).reshape(whole.shape)


class Comparison:
    def __init__(
        self,
        program: Program,
        case: Case,
        dense: Values,
        ranks: Sequence[Values],
        standard: Standard,
        nudged: Values | None = None,
    ) -> None:
        self._program, self._case, self._dense, self._ranks = program, case, dense, ranks
        self.difference = (Divergence if case.is_random else Difference)(case, dense, nudged, standard)
        self._loaded = {label.name: value for label, value in dense.items() if label.kind == "loaded"}
        self._values = torch.cat([torch.empty(0), *(each.flatten() for each in self._loaded.values())])
        self.origins = [self._origins(each) for each in ranks]
        """For each rank's parameters: where each element is among all the dense ones; negative if that is unknown."""
        self.is_held = torch.zeros(len(self._values), dtype=torch.bool)
        self.changed: set[str] = set()
        """The parameters with values that the dense module lacks. Zeros are padding."""
        for values, own in zip(ranks, self.origins, strict=True):
            for name, origins in own.items():
                self.is_held[origins[origins >= 0]] = True
                self.changed |= {name} if values[Label(0, "loaded", name)].flatten()[origins < 0].any() else set()

    def _origins(self, values: Values) -> dict[str, Any]:
        own = {label.name: value.flatten() for label, value in values.items() if label.kind == "loaded"}
        places = places_among(self._values, torch.cat([torch.empty(0), *own.values()]))
        return dict(zip(own, places.split([len(each) for each in own.values()]), strict=True)) if own else {}

    def spans(self) -> Iterator[tuple[str, int, int]]:
        """Where each dense parameter lies among all of them."""
        ends = itertools.accumulate(each.numel() for each in self._loaded.values())
        return ((name, end - each.numel(), end) for (name, each), end in zip(self._loaded.items(), ends, strict=True))

    def wrongs(self) -> list[Wrong]:
        """All that is wrong at the first point where anything is."""
        for number in range(len(self._case.rounds)):
            for check in (self._outputs, self._gradients, self._state, self._inferred):
                if found := [each for each in check(number) if each]:
                    return found
        return []

    def _labels(self, values: Values, number: int, kind: str) -> list[Label]:
        return [label for label in values if label[:2] == (number, kind)]

    def _outputs(self, number: int) -> Iterator[Wrong | None]:
        labels = self._labels(self._dense, number, "output")
        for rank, values in enumerate(self._ranks):
            own = self._labels(values, number, "output")
            if own and set(own) != set(labels):
                names = [", ".join(label.name for label in each) for each in (own, labels)]
                message = f"rank {rank} returns {names[0]}, and should return {names[1]}"
                yield Wrong("wrong_shape", own[0], rank, "output", message)
                return
        for at, label in enumerate(labels):
            placements = self._program.outputs[at] if isinstance(self._program, FunctionProgram) else []
            yield self._placed(label, label.name, placements)

    def _inferred(self, number: int) -> Iterator[Wrong | None]:
        for kind in ("inferred", "evaluated"):
            yield from (self._placed(label, label.name, []) for label in self._labels(self._dense, number, kind))
        if number == len(self._case.rounds) - 1:
            yield evaluated_wrong(self.difference, self._dense, self._ranks)

    def _state(self, number: int) -> Iterator[Wrong | None]:
        yield from buffer_wrongs(self.difference, self._dense, self._ranks, number)
        for label in self._labels(self._dense, number, "returned"):
            yield returned_wrong(self.difference, self._dense, self._ranks, label, self._case.mesh)

    def _gradients(self, number: int) -> Iterator[Wrong | None]:
        for kind, suffix in (("gradient", ".grad"), ("stepped", "")):
            for name, start, end in self.spans() if self._labels(self._dense, number, kind) else ():
                yield self._parameter(Label(number, kind, name), name + suffix, start, end)
        program, names = self._program, list(tensors_in(self._case.rounds[number]))
        for label in self._labels(self._dense, number, "input gradient"):
            placements = program.inputs[names.index(label.name)] if isinstance(program, FunctionProgram) else []
            if all(map(is_linear, placements)):
                yield self._placed(label, f"{label.name}.grad", placements)

    def _placed(self, label: Label, subject: str, placements: Sequence[Any]) -> Wrong | None:
        """Without placements it is replicated, and only some ranks need have it, as in a pipeline."""
        mesh, is_output = self._case.mesh, label.is_output
        pieces = {rank: each[label] for rank, each in enumerate(self._ranks) if label in each}
        whole = self._dense[label]
        whole = torch.zeros_like(tensors_in(self._case.rounds[label.round])[label.name]) if whole is None else whole
        offsets = [_offsets(whole)] * len(self._ranks)
        if placements:
            offsets = [piece_of(each, placements, mesh, rank) for rank, each in enumerate(offsets)]
        given = {rank: piece for rank, piece in pieces.items() if piece is not None}
        if pieces and not given and largest(whole) > self.difference.allowed(label):
            return self._lost(label, subject, next(iter(pieces)))
        for rank, piece in given.items():
            if piece.shape != offsets[rank].shape:
                got, wanted = list(piece.shape), list(offsets[rank].shape)
                message = f"{subject} has shape {got} on rank {rank}, and should have {wanted}"
                return Wrong("wrong_shape", label, rank, subject, message)
            if is_output and piece.is_floating_point() != whole.is_floating_point():
                message = f"{subject} is {piece.dtype} on rank {rank}, and should be {whole.dtype}"
                return Wrong("wrong_shape", label, rank, subject, message)
        if placements and not is_output:
            # A rank with no backward pass loses a gradient too, unless the others hold those elements.
            held_at = torch.cat([torch.arange(0), *(offsets[rank].flatten() for rank in pieces)])
            owing = [rank for rank, own in enumerate(offsets) if rank in pieces or not torch.isin(own, held_at).all()]
            given = {rank: given.get(rank, torch.zeros(offsets[rank].shape)) for rank in owing if pieces}
        if is_output and any(each.is_partial() for each in placements):
            given = (
                dict(enumerate(combined(list(given.values()), placements, mesh))) if len(given) == len(offsets) else {}
            )
        held = [Held(rank, label, offsets[rank].flatten(), piece.flatten()) for rank, piece in given.items()]
        wrongs = [
            self.difference.judge(label, subject, whole * factor, held) for factor in self._factors(label, placements)
        ]
        return wrongs[0] if all(wrongs) else None

    def _factors(self, label: Label, placements: Sequence[Any]) -> list[float]:
        """A term of P(avg) may get the gradient of the whole, or its own share of that. Both are in use."""

        def ranks(each: Sequence[Any]) -> int:
            sizes = zip(each, self._case.mesh, strict=False)
            return math.prod(size for placement, size in sizes if getattr(placement, "reduce_op", "") == "avg")

        if label.is_output or not isinstance(self._program, FunctionProgram):
            return [1]
        seeded = max(map(ranks, self._program.outputs))
        return list(dict.fromkeys([1, seeded, 1 / ranks(placements), seeded / ranks(placements)]))

    def _parameter(self, label: Label, subject: str, start: int, end: int) -> Wrong | None:
        whole = self._dense[label]
        whole = torch.zeros_like(self._loaded[label.name]) if whole is None else whole
        held, lacking = [], []
        for rank, values in enumerate(self._ranks):
            for name, origins in self.origins[rank].items():
                own, is_its = label._replace(name=name), (origins >= start) & (origins < end)
                if own in values and is_its.any():
                    piece = values[own]
                    if piece is None or piece.numel() != origins.numel():
                        lacking.append(Held(rank, own, origins[is_its] - start, None))
                    else:
                        held.append(Held(rank, own, origins[is_its] - start, piece.flatten()[is_its]))
        # A rank may keep a copy that it never uses, so long as another has the gradient.
        for each in lacking:
            alone = each.offsets[~torch.isin(each.offsets, torch.cat([each.offsets[:0], *(h.offsets for h in held)]))]
            if largest(whole.flatten()[alone]) > self.difference.allowed(label):
                return self._lost(each.label, subject, each.rank)
        if self._is_dropped(label, start, end):
            message = f"{label.name} is trained in the plain module, and some of it is no parameter on any rank"
            return Wrong("wrong_values", label, 0, subject, message)
        return self.difference.judge(label, subject, whole, held)

    def _is_dropped(self, label: Label, start: int, end: int) -> bool:
        """Where a parameter has been given new values, any other may be hidden in it."""
        given = [value for each in self._ranks for own, value in each.items() if own[:2] == label[:2]]
        if self._dense[label] is None or self.changed or all(each is None for each in given):
            return False
        loaded = self._loaded[label.name].flatten()
        effect = self._dense[label].flatten() - (loaded if label.kind == "stepped" else 0)
        return largest(effect[~self.is_held[start:end] & (loaded != 0)]) > self.difference.allowed(label)

    def _lost(self, label: Label, subject: str, rank: int) -> Wrong:
        message = f"{subject} is None on rank {rank}, and should not be 0: the gradient is cut off on the way"
        return Wrong("wrong_values", label, rank, subject, message)
