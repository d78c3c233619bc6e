"""Whether the ranks' pieces of one tensor are what they should be, and if not, in what way they are wrong."""

import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import torch

from .pieces import Mesh, peers
from .values import Case, Label, Values

_RELATIVE = 1e-9
_RELATIVE_TO_ALL = 1e-11
# An optimiser that divides by a gradient's size makes much of the rounding in one that should be 0.
_RELATIVE_TO_UPDATE = 1e-7
_RELATIVE_AFTER_STEP = 1e-6
_NOISE_FACTOR = 100
_WIDEST = 1e-2
"""A tolerance past this fraction of a tensor's values would let faults through."""
_ASIDE = ("stored", "buffer", "returned", "forwarded", "forwarded in eval")
"""These may be huge or infinite, as a mask or a perplexity is, and say nothing of the rest by that."""


@dataclass(frozen=True)
class Standard:
    """What a case is held to."""

    nudge: float = 1e-12
    rounding: tuple[float, float] = (0, 0)
    """In the program's own dtypes: the epsilon that outputs are held to, and that for the rest. Either may be inf."""
    keeps_nan: bool = False
    """Whether an output must be NaN just where the dense one is. Otherwise a program may guard against it."""
    teams: tuple[tuple[int, ...], ...] = ()
    """With real random numbers: the sets of ranks that compute one result together."""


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
    peer: int | None = None
    """With real random numbers, the rank that it differs from."""

    @property
    def phase(self) -> str:
        return "backward" if "gradient" in self.label.kind else "step" if self.label.kind == "stepped" else "forward"


@dataclass(frozen=True)
class Held:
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


def _element_text(subject: str, offset: Any, shape: Any) -> str:
    return subject + (str([int(part) for part in torch.unravel_index(offset, shape)]) if shape else "")


def _number_texts(first: Any, second: Any) -> tuple[str, str]:
    """With enough digits to tell them apart."""
    texts = [(f"{first.item():.{digits}g}", f"{second.item():.{digits}g}") for digits in (4, 8, 12, 17)]
    return next((each for each in texts if each[0] != each[1]), texts[-1])


def _when(label: Label) -> str:
    after_step = f" after step {label.round + 1}"
    return {
        "stepped": after_step,
        "returned": after_step,
        "buffer": f" after round {label.round + 1}",
        "inferred": " under no_grad()",
        "evaluated": " in eval mode",
        "forwarded in eval": " in eval mode",
        "gradient": " after the second backward pass" * label.round,
    }.get(label.kind, " in the second round" * label.round)


def _misses(values: Any, wanted: Any, allowed: float) -> Any:
    if not allowed:
        return values != wanted
    return ~((values == wanted) | ((values - wanted * 1.0).abs() <= allowed) | (values.isnan() & wanted.isnan()))


class Difference:
    """`nudged` is a second run of the dense program, on floats moved a little. It shows what rounding can do."""

    def __init__(self, case: Case, dense: Values, nudged: Values | None, standard: Standard) -> None:
        self._case, self._dense, self._nudged, self._standard = case, dense, nudged, standard
        own = {label: value for label, value in dense.items() if value is not None and label.kind not in _ASIDE}
        self._scale = max([1, *map(largest, own.values())])
        self._has_steps = any(label.kind == "stepped" for label in dense)
        nans = [value.isnan() for label, value in own.items() if label.is_output and value.numel()]
        self._may_guard_outputs = any(each.any() for each in nans) and not standard.keeps_nan
        self._may_guard_the_rest = any(each.any() for each in nans) or not all(
            value.isfinite().all() for label, value in own.items() if not label.is_output
        )
        # A guard against a loss of 0 / 0 may drop all of the loss.
        self._may_drop_the_rest = self._may_guard_outputs and any(each.all() for each in nans)
        self.is_too_noisy = False
        """Whether something that differs was let pass by a tolerance too wide to mean anything."""

    def allowed(self, label: Label) -> float:
        whole, rounding = self._dense[label], self._standard.rounding[not label.is_output]
        if rounding == math.inf or (self._may_drop_the_rest and not label.is_output):
            return math.inf
        if whole is not None and not (whole.is_floating_point() or whole.is_complex()):
            return 0
        allowed = _RELATIVE_TO_ALL * self._scale + _NOISE_FACTOR * rounding * largest(whole) + rounding * self._scale
        if label.kind == "stepped":
            loaded = ((own.name, each) for own, each in self._dense.items() if own.kind == "loaded")
            updates = (self._dense[label._replace(name=name)] - each for name, each in loaded)
            return allowed + _RELATIVE_TO_UPDATE * max(map(largest, updates))
        return allowed + (_RELATIVE_AFTER_STEP if self._has_steps and label.kind in _ASIDE else _RELATIVE) * largest(
            whole
        )

    def judge(self, label: Label, subject: str, whole: Any, held: list[Held]) -> Wrong | None:
        flat, allowed = whole.flatten(), self.allowed(label)
        may_guard = self._may_guard_outputs if label.is_output else self._may_guard_the_rest

        def misses(values: Any, wanted: Any) -> Any:
            found = _misses(values, wanted, allowed)
            found = found & wanted.isfinite() if label.kind in _ASIDE else found
            return found & values.isfinite() & wanted.isfinite() if may_guard else found

        if allowed == math.inf or not any(misses(each.values, flat[each.offsets]).any() for each in held):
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
        got, right = _number_texts(each.values[at], wanted[at])
        element = _element_text(subject, each.offsets[at], whole.shape)
        message = f"{element} is {got} on rank {each.rank} and should be {right}{_when(label)}"

        def fits(guesses: list[Any]) -> bool:
            return not any(misses(guess, flat[one.offsets]).any() for guess, one in zip(guesses, held, strict=True))

        may_hint = allowed < _WIDEST * largest(whole) and whole.dtype != torch.bool and label.kind != "stepped"
        hint, is_unreduced = self._hint(flat, held, fits) if may_hint else ("", False)
        message += f"\n{subject} {hint}" if hint else ""
        is_whole = each.offsets.numel() == whole.numel() and each.offsets.equal(torch.arange(whole.numel()))
        shape = whole.shape if is_whole else [-1]
        got, wanted = each.values.reshape(shape), wanted.reshape(shape)
        return Wrong("wrong_values", each.label, each.rank, subject, message, got, wanted, is_unreduced)

    def _hint(self, flat: Any, held: list[Held], fits: Any) -> tuple[str, bool]:
        mesh = self._case.mesh
        # Small integers would fit the others by chance.
        is_count = not (flat.is_floating_point() or flat.is_complex())
        reductions = ("sum",) if is_count else ("sum", "mean", "amax", "amin")
        for axes in () if is_count else axis_sets(mesh):
            ranks = math.prod(mesh[axis] for axis in axes)
            for factor, word in ((1 / ranks, "large"), (ranks, "small")):
                if fits([each.values * factor for each in held]):
                    return (
                        f"is {ranks} times too {word}, which is the number of ranks on {axes_text(axes, self._case)}",
                        False,
                    )
        terms = [torch.zeros_like(flat) for _ in range(math.prod(mesh))]
        for each in held:
            terms[each.rank].index_add_(0, each.offsets, each.values.to(flat.dtype))
        if fits([terms[each.rank][each.offsets] for each in held]):
            return "is right only as the sum of its copies, which are no longer tied", False
        for axes, reduction in itertools.product(axis_sets(mesh), reductions):
            groups = (
                torch.stack([terms[peer][each.offsets] for peer in peers(mesh, each.rank, axes)]) for each in held
            )
            if fits([getattr(group, reduction)(0) for group in groups]):
                partial = "avg" if reduction == "mean" else reduction.removeprefix("a")
                return f"is right as P({partial}); it lacks an all-reduce over {axes_text(axes, self._case)}", True
        return "", False


class Divergence(Difference):
    """With real random numbers the dense values mean nothing, but ranks that hold one element must still agree."""

    def allowed(self, label: Label) -> float:
        """So nothing is missed for being other than in the dense form."""
        return math.inf

    def judge(self, label: Label, subject: str, whole: Any, held: list[Held]) -> Wrong | None:
        everyone = [range(math.prod(self._case.mesh))]
        allowed = _RELATIVE_AFTER_STEP * max([self._scale, *(largest(each.values) for each in held)])
        for team in everyone if label.kind in ("gradient", "stepped") else self._standard.teams:
            first, holders = torch.zeros(whole.numel()), torch.full([whole.numel()], -1)
            for each in (each for each in held if each.rank in team and not each.values.is_complex()):
                values, wanted = each.values.double(), first[each.offsets]
                is_new = holders[each.offsets] < 0
                for at in (_misses(values, wanted, allowed) & ~is_new).nonzero()[:1, 0]:
                    got, other = _number_texts(values[at], wanted[at])
                    peer = int(holders[each.offsets[at]])
                    message = (
                        f"{_element_text(subject, each.offsets[at], whole.shape)} is {got} on rank {each.rank} and"
                        f" {other} on rank {peer}{_when(label)}, and should be the same"
                    )
                    return Wrong("wrong_values", each.label, each.rank, subject, message, peer=peer)
                first[each.offsets[is_new]], holders[each.offsets[is_new]] = values[is_new], each.rank
        return None
