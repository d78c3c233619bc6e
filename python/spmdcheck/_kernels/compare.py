"""Whether a kernel's results are the reference's, but for what rounding explains."""

import contextlib
import dataclasses
import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import torch

from .arithmetic import Noise
from .kinks import off_zero, stake_in_ties, wrong_shares
from .run import Label, Results, run_in_own_dtypes, run_reference
from .values import Case, Spec, inputs_of, mapped, specs_of

GLARING = 100.0
"""An element that is off by so many times its bound leaves a reader in no doubt."""
_STEPS = 16
"""How many roundings in its working precision a kernel may spend on one of the reference's."""
_MOST_TRIALS = 16
_PLAIN_CASES = 3


@dataclass(frozen=True)
class Precision:
    """Unit roundoffs: of the narrowest floats that a kernel may keep, of its arithmetic, and of its running sums."""

    kept: float
    working: float
    summing: float

    @property
    def error(self) -> float:
        return self.kept + _STEPS * self.working


@dataclass(frozen=True)
class Wrong:
    label: Label
    status: str
    message: str
    excess: float = math.inf
    """How many times its bound the worst element is off."""
    at: tuple[int, ...] = ()


def roundoff_of(dtype: Any) -> float:
    return float(torch.finfo(dtype).eps) / 2 if dtype.is_floating_point else 0.0


def _typical(tensor: Any) -> float:
    finite = tensor[tensor.isfinite()].double()
    return float(finite.abs().mean()) if finite.numel() else 0.0


def _aligned(got: Results, wanted: Results) -> Results:
    """Outputs are matched by their order."""
    outputs = ([label for label in each if label.kind == "output"] for each in (got, wanted))
    return wanted | {own: wanted[other] for own, other in zip(*outputs, strict=False)}


def element_text(label: Label, at: tuple[int, ...]) -> str:
    return f"{label}{list(at) if at else ''}"


class Comparison:
    """Of one case. The reference is run again only as far as a difference makes that necessary."""

    def __init__(self, reference: Any, case: Case, inputs: dict[str, Any]) -> None:
        self._reference, self._case, self._inputs = reference, case, inputs
        self.wanted = run_reference(reference, case, inputs)
        self.compared = 0
        """How many elements of outputs and gradients the reference had a value for."""
        self._has_infinities = any(each.is_floating_point() and each.double().isinf().any() for each in inputs.values())
        self._has_zeros = any(spec.values == "zeros" for spec in specs_of(case).values())
        self._narrow: Results | None = None
        self._may_have_ties = False
        self._has_nan = any(each.isnan().any() for label, each in self.wanted.items() if label.kind == "output")

    def changes(self, label: Label) -> bool:
        """Whether the reference changes that input."""
        now = self.wanted.get(Label("input", label.name))
        return now is not None and not torch.equal(now.double(), self._inputs[label.name].double())

    def wrongs(self, got: Results, precision: Precision) -> list[Wrong]:
        found: list[Wrong] = []
        wanted = _aligned(got, self.wanted)
        for label, own in got.items():
            if label.kind in ("input", "backward") and not self.changes(label):
                found += self._changed(label, own)
            elif label.kind == "backward" or label not in wanted or (label.kind == "gradient" and self._has_nan):
                continue
            elif own.shape != wanted[label].shape:
                message = f"{label} has shape {list(own.shape)} and should have {list(wanted[label].shape)}"
                found.append(Wrong(label, "wrong_shape", message))
            else:
                found += self._differing(label, got, wanted[label], precision)
            if found:
                break
        return found or list(self._shared_wrongly(got, precision))

    def _shaken(self, size: float, trial: int) -> Results:
        with contextlib.suppress(Exception):
            return run_reference(
                self._reference, self._case, off_zero(self._inputs, size, trial + 2), Noise(size, trial)
            )
        return self.wanted

    def _shared_wrongly(self, got: Results, precision: Precision) -> Iterator[Wrong]:
        if self._may_have_ties and (
            wrong := wrong_shares(self._inputs, got, self.wanted, precision.error, self._shaken)
        ):
            names = ", ".join(element_text(*each) for each in wrong.places[:4]) + ", …" * (len(wrong.places) > 4)
            message = (
                f"{names} belong to tied values, and add up to {wrong.got:.7g} where they should to {wrong.wanted:.7g}"
            )
            yield Wrong(wrong.places[0][0], "wrong_values", message, at=wrong.places[0][1])

    def _changed(self, label: Label, own: Any) -> Iterator[Wrong]:
        before = self._inputs[label.name].double()
        for at in map(tuple, (own.double() != before).nonzero()[:1].tolist()):
            when = "the backward" if label.kind == "backward" else "it"
            message = (
                f"{when} changes {element_text(label, at)} from {before[at]:.6g} to {own[at].double():.6g}, and the "
                f"reference does not\nif it is meant to, draw {label.name} with scratch=True"
            )
            yield Wrong(label, "wrong_values", message, at=at)

    def _differing(self, label: Label, got: Results, wanted: Any, precision: Precision) -> Iterator[Wrong]:
        own = got[label]
        is_float = own.is_floating_point() and wanted.is_floating_point()
        limits = torch.finfo(own.dtype if is_float else torch.float64)
        gap = (own.double() - wanted.double()).abs()
        if not own.is_floating_point() and not wanted.is_floating_point():
            gap = torch.maximum(gap, (own.long() != wanted.long()).double())
        own, wanted = own.double(), wanted.double()
        # An infinity that comes of one in the inputs is NaN in another order of the same arithmetic.
        is_excused = wanted.isnan() | (own == wanted) & (gap != 1)
        is_excused |= wanted.isinf() & own.isnan() & (self._has_infinities or self._has_zeros)
        # A slope that is infinite at 0 is often capped.
        is_excused |= wanted.isinf() & own.isfinite() & (self._has_zeros and label.kind == "gradient")
        is_excused |= (wanted.abs() > 0.9 * limits.max) & ((own * wanted.sign() >= 0.9 * limits.max) | own.isnan())
        self.compared += int((~wanted.isnan()).sum())
        size = wanted.abs().nan_to_num(0, 0) + _typical(wanted)
        bound = is_float * ((limits.eps / 2 + precision.error) * size + limits.tiny * max(limits.eps, 2**-10))
        if (is_excused | (gap <= bound)).all():
            return
        self._may_have_ties |= label.kind == "gradient" and bool((~is_excused & (gap > 4 * bound)).any())
        for more in self._allowances(label, got, size * is_float, precision, is_float):
            wrong = ~(is_excused | (gap <= (allowed := bound + more)) | allowed.isinf())
            if not wrong.any():
                return
        # The reference may depend on the dtype, as a default eps does.
        narrow = _aligned(got, self._narrow or {}).get(label)
        if narrow is not None and narrow.shape == own.shape and ((own - narrow.double()).abs() <= bound)[wrong].all():
            return
        excess = (gap / allowed).nan_to_num(math.inf, math.inf).masked_fill(~wrong, 0)
        at = tuple((excess >= min(excess.max(), GLARING)).nonzero()[0].tolist())
        within = (
            f", within {allowed[at]:.{2 if excess[at] > 1.1 else 5}g}" if allowed[at] > 0 and gap[at].isfinite() else ""
        )
        digits = 7 if is_float else 19
        message = f"{element_text(label, at)} is {own[at]:.{digits}g} and should be {wanted[at]:.{digits}g}{within}"
        count = int(wrong.sum())
        message += f"; {count} of {wrong.numel()} are wrong" * (count > 1)
        yield Wrong(label, "wrong_values", message, float(excess[at]), at)

    def _allowances(self, label: Label, got: Results, size: Any, precision: Precision, is_float: bool) -> Iterator[Any]:
        """Ever wider bounds on each element, as more is learnt about the reference on this input."""

        def again(run: Any, *args: Any) -> Any:
            with contextlib.suppress(Exception):
                other = _aligned(got, run(self._reference, *args))[label].double()
                return other if other.shape == size.shape else None

        wanted = _aligned(got, self.wanted)[label].double()
        terms = max([1, *(max(*each.shape, 1, each.numel() // max(size.numel(), 1)) for each in self._inputs.values())])
        allowed = max(2 * math.sqrt(terms), terms / 8) * precision.summing * size
        moved = torch.zeros_like(size)

        def conditioning() -> Any:
            """An element may happen to be far less sensitive than its row, with which it shares sums."""
            return 2 * (moved + moved.mean(-1, keepdim=True)) if is_float else moved

        first_run: list[Any] | None = [] if label.kind == "gradient" else None
        if first_run is not None:
            again(run_reference, self._case, self._inputs, Noise(0, 0, first_run))
        # The last two have no error, and only break exact ties.
        for error, trial in [*((precision.error, trial) for trial in range(_MOST_TRIALS)), (0, 0), (0, 1)]:
            other = again(run_reference, self._case, self._inputs, Noise(error, trial, first_run))
            if other is not None:
                moved = torch.maximum(moved, (other - wanted).abs().nan_to_num(0, 0))
            yield allowed + conditioning()
        # Many functions have a kink at 0, and a relative error leaves a 0 where it is.
        for trial in range(_MOST_TRIALS * (self._has_zeros and label.kind == "gradient")):
            other = again(run_reference, self._case, off_zero(self._inputs, precision.error, trial))
            if other is not None:
                moved = torch.maximum(moved, (other - wanted).abs().nan_to_num(0, 0))
            yield allowed + conditioning()
        allowed = allowed + conditioning()
        if label.kind == "gradient":
            allowed = allowed + stake_in_ties(self._inputs[label.name], wanted, lambda *how: self._shaken(*how)[label])
            yield allowed

        # tanh(x) is often made of exp(x), so near 0 it is as exact as it is for ordinary values, and no more.
        plain = mapped(self._case.arguments, Spec, lambda _, spec: dataclasses.replace(spec, values="normal"))
        cases = [dataclasses.replace(self._case, arguments=plain, seed=seed) for seed in range(_PLAIN_CASES * is_float)]
        ordinary = [again(run_reference, each, inputs_of(each)) for each in cases]
        allowed = allowed + precision.error * max((_typical(each) for each in ordinary if each is not None), default=0)
        with contextlib.suppress(Exception):
            self._narrow = self._narrow or run_in_own_dtypes(self._reference, self._case, self._inputs)
        if (narrow := again(lambda reference: self._narrow)) is not None:
            allowed = allowed.masked_fill(wanted.isfinite() & ~narrow.isfinite(), math.inf)
        yield allowed


def first_difference(one: Results, other: Results, precision: Precision) -> tuple[Label, tuple[int, ...]] | None:
    """Of two runs of a kernel, beyond what another order of its atomics may do."""
    for label, own in one.items():
        if label not in other or other[label].shape != own.shape:
            return label, ()
        a, b = own.double(), other[label].double()
        bound = own.is_floating_point() * (4 * precision.error + 64 * precision.summing) * (a.abs() + _typical(a))
        differs = ~((a == b) | (a.isnan() & b.isnan()) | ((a - b).abs() <= bound.nan_to_num(0, 0)))
        if differs.any():
            return label, tuple(differs.nonzero()[0].tolist())
    return None
