"""Compares what the ranks gave with what one device did, and says in what way it is wrong."""

import itertools
import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import torch

from .pieces import Mesh, combined, peers, piece_of
from .run import Case, FunctionProgram, Label, Program, tensors_in

Values = Mapping[Label, Any]

_RELATIVE = 1e-9
_RELATIVE_TO_ALL = 1e-11
# An optimiser that divides by a gradient's size makes much of the rounding in one that should be 0.
_RELATIVE_TO_UPDATE = 1e-7
_NOISE_FACTOR = 100
_WIDEST = 1e-2
"""A tolerance past this fraction of a tensor's values would let faults through."""


@dataclass(frozen=True)
class Wrong:
    status: str
    label: Label
    """As the rank gave it."""
    rank: int
    subject: str
    """As in "norm.weight.grad"."""
    message: str
    got: Any = None
    wanted: Any = None
    is_unreduced: bool = False

    @property
    def phase(self) -> str:
        return "forward" if self.label.is_output else "step" if self.label.kind == "stepped" else "backward"


@dataclass(frozen=True)
class _Held:
    """Some elements of a whole tensor, as a rank has them."""

    rank: int
    label: Label
    offsets: Any
    values: Any


def largest(tensor: Any) -> float:
    if tensor is None or not tensor.numel():
        return 0.0
    return float(
        (torch.view_as_real(tensor) if tensor.is_complex() else tensor).double().nan_to_num(0, 0, 0).abs().max()
    )


def axes_text(axes: Sequence[int], case: Case) -> str:
    names = [case.axes[axis] if case.axes else str(axis) for axis in axes]
    return f"axis {names[0]}" if len(names) == 1 else f"axes {' and '.join(names)}"


def axis_sets(mesh: Mesh) -> list[tuple[int, ...]]:
    axes = [axis for axis, ranks in enumerate(mesh) if ranks > 1]
    return [each for count in range(1, len(axes) + 1) for each in itertools.combinations(axes, count)]


def _offsets(whole: Any) -> Any:
    return torch.arange(whole.numel()).reshape(whole.shape)


class Comparison:
    """`nudged` is a second run of the dense program, on floats moved a little. It shows what rounding can do."""

    def __init__(self, program: Program, case: Case, dense: Values, ranks: Sequence[Values], nudged: Values | None):
        self._program, self._case, self._dense, self._ranks, self._nudged = program, case, dense, ranks, nudged
        self._scale = max([1, *map(largest, dense.values())])
        self.is_too_noisy = False
        """Whether something that differs was let pass by a tolerance too wide to mean anything."""
        self._loaded = {label.name: value for label, value in dense.items() if label.kind == "loaded"}
        self._values, self._order = torch.cat(
            [torch.empty(0), *(each.flatten() for each in self._loaded.values())]
        ).sort()
        self.origins = [
            {label.name: self._origins(value) for label, value in each.items() if label.kind == "loaded"}
            for each in ranks
        ]
        """For each rank's parameters: where each element is among all the dense ones, or -1."""
        self.is_held = torch.zeros(len(self._values), dtype=torch.bool)
        self.changed: set[str] = set()
        """The parameters with values that the dense module lacks. Zeros are padding."""
        for values, own in zip(ranks, self.origins, strict=True):
            for name, origins in own.items():
                self.is_held[origins[origins >= 0]] = True
                self.changed |= {name} if values[Label(0, "loaded", name)].flatten()[origins < 0].any() else set()

    def _origins(self, piece: Any) -> Any:
        if not self._values.numel():
            return torch.full([piece.numel()], -1)
        at = torch.searchsorted(self._values, piece.flatten().double()).clamp(max=self._values.numel() - 1)
        is_alone = torch.searchsorted(self._values, self._values[at], right=True) == at + 1
        return torch.where((self._values[at] == piece.flatten()) & is_alone, self._order[at], -1)

    def spans(self) -> Iterator[tuple[str, int, int]]:
        """Where each dense parameter lies among all of them."""
        ends = itertools.accumulate(each.numel() for each in self._loaded.values())
        return ((name, end - each.numel(), end) for (name, each), end in zip(self._loaded.items(), ends, strict=True))

    def wrongs(self) -> list[Wrong]:
        """All that is wrong at the first point where anything is."""
        for number in range(len(self._case.rounds)):
            for check in (self._outputs, self._gradients, self._inferred):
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
        return (self._placed(label, label.name, []) for label in self._labels(self._dense, number, "inferred"))

    def _gradients(self, number: int) -> Iterator[Wrong | None]:
        for kind, suffix in (("gradient", ".grad"), ("stepped", "")):
            for name, start, end in self.spans() if self._labels(self._dense, number, kind) else ():
                yield self._parameter(Label(number, kind, name), name + suffix, start, end)
        program, names = self._program, list(tensors_in(self._case.rounds[number]))
        for label in self._labels(self._dense, number, "input gradient"):
            placements = program.inputs[names.index(label.name)] if isinstance(program, FunctionProgram) else []
            if all(getattr(each, "reduce_op", "sum") in ("sum", "avg") for each in placements):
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
        if pieces and not given and largest(whole) > self._allowed(label):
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
            given = {rank: given.get(rank, torch.zeros(offsets[rank].shape)) for rank in pieces}
        if is_output and any(each.is_partial() for each in placements):
            given = (
                dict(enumerate(combined(list(given.values()), placements, mesh))) if len(given) == len(offsets) else {}
            )
        held = [_Held(rank, label, offsets[rank].flatten(), piece.flatten()) for rank, piece in given.items()]
        wrongs = [self._judge(label, subject, whole * factor, held) for factor in self._factors(label, placements)]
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
                        lacking.append(_Held(rank, own, origins[is_its] - start, None))
                    else:
                        held.append(_Held(rank, own, origins[is_its] - start, piece.flatten()[is_its]))
        # A rank may keep a copy that it never uses, so long as another has the gradient.
        for each in lacking:
            alone = each.offsets[~torch.isin(each.offsets, torch.cat([each.offsets[:0], *(h.offsets for h in held)]))]
            if largest(whole.flatten()[alone]) > self._allowed(label):
                return self._lost(each.label, subject, each.rank)
        if self._is_dropped(label, start, end):
            message = f"{label.name} is trained in the plain module, and some of it is no parameter on any rank"
            return Wrong("wrong_values", label, 0, subject, message)
        return self._judge(label, subject, whole, held)

    def _is_dropped(self, label: Label, start: int, end: int) -> bool:
        """Where a parameter has been given new values, any other may be hidden in it."""
        given = [value for each in self._ranks for own, value in each.items() if own[:2] == label[:2]]
        if self._dense[label] is None or self.changed or all(each is None for each in given):
            return False
        loaded = self._loaded[label.name].flatten()
        effect = self._dense[label].flatten() - (loaded if label.kind == "stepped" else 0)
        return largest(effect[~self.is_held[start:end] & (loaded != 0)]) > self._allowed(label)

    def _lost(self, label: Label, subject: str, rank: int) -> Wrong:
        message = f"{subject} is None on rank {rank}, and should not be 0: the gradient is cut off on the way"
        return Wrong("wrong_values", label, rank, subject, message)

    def _allowed(self, label: Label) -> float:
        whole = self._dense[label]
        if whole is not None and not (whole.is_floating_point() or whole.is_complex()):
            return 0
        allowed = _RELATIVE * largest(whole) + _RELATIVE_TO_ALL * self._scale
        if label.kind == "stepped":
            updates = (self._dense[label._replace(name=name)] - each for name, each in self._loaded.items())
            allowed = _RELATIVE_TO_ALL * self._scale + _RELATIVE_TO_UPDATE * max(map(largest, updates))
        return allowed

    def _judge(self, label: Label, subject: str, whole: Any, held: list[_Held]) -> Wrong | None:
        flat, allowed = whole.flatten(), self._allowed(label)

        def misses(values: Any, wanted: Any) -> Any:
            if not allowed:
                return values != wanted
            return ~((values == wanted) | ((values - wanted).abs() <= allowed) | (values.isnan() & wanted.isnan()))

        if not any(misses(each.values, flat[each.offsets]).any() for each in held):
            return None
        if self._nudged is not None and self._dense[label] is not None:
            other: Any = self._nudged.get(label)
            is_alike = other is not None and other.shape == whole.shape
            allowed += _NOISE_FACTOR * (largest(other * 1.0 - self._dense[label] * 1.0) if is_alike else math.inf)
        each = next((each for each in held if misses(each.values, flat[each.offsets]).any()), None)
        if each is None:
            self.is_too_noisy |= allowed > _WIDEST * max(largest(whole), _WIDEST * self._scale)
            return None
        wanted = flat[each.offsets]
        at = int(misses(each.values, wanted).nonzero()[0])
        index = [int(part) for part in torch.unravel_index(each.offsets[at], whole.shape)] if whole.ndim else ""
        got, right = each.values[at].item(), wanted[at].item()
        digits = next((count for count in (4, 8, 12) if f"{got:.{count}g}" != f"{right:.{count}g}"), 17)
        when = {
            "stepped": f" after step {label.round + 1}",
            "inferred": " under no_grad()",
            "gradient": " after the second backward pass" * label.round,
        }
        message = f"{subject}{index} is {got:.{digits}g} on rank {each.rank} and should be {right:.{digits}g}"
        message += when.get(label.kind, " in the second round" * label.round)

        def fits(guesses: list[Any]) -> bool:
            return not any(misses(guess, flat[one.offsets]).any() for guess, one in zip(guesses, held, strict=True))

        may_hint = 0 < allowed < _WIDEST * largest(whole) and label.kind != "stepped"
        hint, is_unreduced = self._hint(flat, held, fits) if may_hint else ("", False)
        message += f"\n{subject} {hint}" if hint else ""
        is_whole = each.offsets.numel() == whole.numel() and each.offsets.equal(torch.arange(whole.numel()))
        shape = whole.shape if is_whole else [-1]
        got, wanted = each.values.reshape(shape), wanted.reshape(shape)
        return Wrong("wrong_values", each.label, each.rank, subject, message, got, wanted, is_unreduced)

    def _hint(self, flat: Any, held: list[_Held], fits: Any) -> tuple[str, bool]:
        mesh = self._case.mesh
        for axes in axis_sets(mesh):
            ranks = math.prod(mesh[axis] for axis in axes)
            for factor, word in ((1 / ranks, "large"), (ranks, "small")):
                if fits([each.values * factor for each in held]):
                    return (
                        f"is {ranks} times too {word}, which is the number of ranks on {axes_text(axes, self._case)}",
                        False,
                    )
        terms = [torch.zeros_like(flat) for _ in self._ranks]
        for each in held:
            terms[each.rank].index_add_(0, each.offsets, each.values.to(flat.dtype))
        if fits([terms[each.rank][each.offsets] for each in held]):
            return "is right only as the sum of its copies, which are no longer tied", False
        for axes, reduction in itertools.product(axis_sets(mesh), ("sum", "mean", "amax", "amin")):
            groups = (
                torch.stack([terms[peer][each.offsets] for peer in peers(mesh, each.rank, axes)]) for each in held
            )
            if fits([getattr(group, reduction)(0) for group in groups]):
                partial = "avg" if reduction == "mean" else reduction.removeprefix("a")
                return f"is right as P({partial}); it lacks an all-reduce over {axes_text(axes, self._case)}", True
        return "", False
