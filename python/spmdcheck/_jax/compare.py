"""Compares the results of the two functions on one set of values, with room for their rounding."""

import math
from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Any

import numpy as np

from .case import Case, is_array, is_inexact, mapped, widened
from .difference import Piece, Wrong, distance, largest, wrong_in

_LEAST_RELATIVE = 1e-6
"""A constant may have been rounded to float32 before JAX saw it."""
_LEAST_EPSILON = 1e-12
_LARGEST = {52: math.inf, 10: 1e4}
"""By the bits of mantissa: results past this are near enough to overflow in that float."""
_NUDGES = 8
_WIDEST = 0.3
"""A tolerance past this fraction of an array's values would let faults through."""


class Comparison:
    def __init__(
        self,
        case: Case,
        arguments: dict[str, Any],
        reference: Callable[[dict[str, Any]], list[Any]],
        sharded: Callable[[dict[str, Any]], list[list[Piece]]],
        mantissa: int,
    ) -> None:
        self._case, self._arguments, self._reference, self._sharded = case, arguments, reference, sharded
        self._epsilon = max(2.0**-mantissa, _LEAST_EPSILON)
        # In 16 bits, a hundred roundings are as much as the value itself.
        self._roundings = 100 if mantissa > 16 else 3
        self._most = _LARGEST.get(mantissa, 1e30)
        self._wanted = list(map(widened, reference(arguments)))
        self._got = sharded(arguments)
        self.is_too_noisy = False
        """Whether something that differs was let pass by a tolerance too wide to mean anything."""

    @cached_property
    def _moves(self) -> list[float]:
        """How far each result of either function moves when the inputs are moved by about their rounding."""
        rng, moves = np.random.default_rng(self._case.seed), [0.0] * len(self._got)

        def nudged(value: Any) -> Any:
            if not is_array(value) or not is_inexact(value):
                return value
            return np.asarray(widened(value) * (1 + self._epsilon * rng.standard_normal(value.shape)), value.dtype)

        for _ in range(_NUDGES):
            arguments = mapped(self._arguments, nudged)
            for at, (whole, pieces) in enumerate(zip(self._reference(arguments), self._sharded(arguments))):  # noqa: B905
                pairs = [(each.values, own.values) for each, own in zip(pieces, self._got[at], strict=True)]
                for first, second in [(widened(whole), self._wanted[at]), *pairs]:
                    moved = distance(first, second).max(initial=0) if first.shape == second.shape else math.inf
                    moves[at] = max(moves[at], float(moved))
        return moves

    def wrongs(self, subjects: Sequence[str], outputs: int) -> list[Wrong]:
        """Those among the first `outputs` results, or else those among the gradients."""
        scale = max([1, *(largest(each) for each in self._wanted if is_inexact(each))])
        if scale > self._most:
            self.is_too_noisy = True
            return []
        has_nan = any(np.isnan(each).any() for each in self._wanted[:outputs])
        found: list[Wrong] = []
        for at, (subject, whole, pieces) in enumerate(zip(subjects, self._wanted, self._got, strict=False)):
            # A program may guard against what gives the reference NaN, and its gradients then mean something else.
            if at == outputs and (found or has_nan):
                break
            counts = np.asarray(~np.isnan(whole) if at < outputs else np.isfinite(whole))
            relative = max(self._roundings * self._epsilon, _LEAST_RELATIVE) * is_inexact(whole)
            if wrong_in(self._case, subject, pieces, whole, counts, allowed := relative * largest(whole)):
                # What is left when terms cancel has the rounding of the terms.
                allowed += self._roundings / 3 * self._epsilon * scale * is_inexact(whole)
                is_cancelled = largest(whole) < _LEAST_RELATIVE * scale
                if wrong := wrong_in(self._case, subject, pieces, whole, counts, allowed):
                    allowed += self._roundings * self._moves[at]
                    wrong = wrong_in(self._case, subject, pieces, whole, counts, allowed)
                found += [wrong] if wrong else []
                self.is_too_noisy |= not wrong and allowed > _WIDEST * (scale if is_cancelled else largest(whole))
        return found
