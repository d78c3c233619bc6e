"""Whether the dense program computed some values too. They are random doubles, so that does not happen by chance."""

from collections.abc import Iterable
from typing import Any

import torch

_NEAR = 1e-9
_ROUNDING = 1e-14
_COUNTS = 720720
"""Every number up to 16 divides it."""
_MOST_DIVISOR = 1024


def _is_ratio(values: Any) -> Any:
    whole = (values * _COUNTS).round()
    return (whole != 0) & ((values * _COUNTS - whole).abs() < 1e-6)


def _tells(flat: Any) -> Any:
    return flat.isfinite() & (flat.float() != flat) & ~_is_ratio(flat) & (flat.abs() > _ROUNDING)


def telling(value: Any) -> Any:
    """The elements that depend on the random values. Constants, masks and padding have few digits, or are ratios."""
    if value is None or not value.is_floating_point():
        return torch.empty(0)
    flat = value.flatten().double()
    return flat[_tells(flat)]


def is_alike(first: Any, second: Any) -> bool:
    return bool(first.shape == second.shape and first.double().allclose(second.double(), _NEAR, 1e-12, equal_nan=True))


def in_order(value: Any) -> Any:
    return value.flatten().double().sort().values


class Known:
    def __init__(self, wholes: Iterable[Any]) -> None:
        floats = [each.flatten().double() for each in wholes if each is not None and each.is_floating_point()]
        flat = torch.cat([torch.empty(0), *floats])
        self._has_nan = bool(flat.isnan().any())
        self._values = torch.cat([torch.tensor([-torch.inf, torch.inf]), telling(flat)]).sort().values

    def marks(self, value: Any) -> Any:
        """For each element, flattened: whether it is one of them, or tells nothing."""
        flat = value.flatten().double()
        found, tells = ~flat.isnan() | self._has_nan, _tells(flat)
        if (values := flat[tells]).numel():
            above = torch.searchsorted(self._values, values)
            gap = torch.minimum(self._values[above] - values, values - self._values[above - 1])
            found[tells] = gap <= _NEAR * values.abs() + 1e-13 * max(float(values.abs().max()), 1)
        return found

    def has(self, value: Any) -> bool:
        return value is None or not value.is_floating_point() or bool(self.marks(value).all())

    def has_multiple_of(self, value: Any) -> bool:
        """By a ratio of counts."""
        if not (values := telling(value)).numel():
            return True
        ratios = self._values / values[values.abs().argmax()]
        ratios = ratios[(ratios > 1e-3) & (ratios < 1e3)]
        ratios = ratios[_is_ratio(ratios) | _is_ratio(1 / ratios)].unique()
        multiples = ratios[:, None] * torch.arange(1, _MOST_DIVISOR + 1)
        return any(self.has(values * each) for each in ratios[((multiples - multiples.round()).abs() < 1e-9).any(1)])
