"""Whether every device has its piece of one array, and if not, in what way they are wrong."""

import itertools
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from .case import Case, is_inexact, widened

_COMBINE = {"sum": (np.sum, "psum"), "avg": (np.mean, "pmean"), "max": (np.max, "pmax"), "min": (np.min, "pmin")}


class Piece(NamedTuple):
    device: int
    """Its place in the mesh, counted along the last axis first."""
    span: tuple[slice, ...]
    values: Any


@dataclass(frozen=True)
class Wrong:
    subject: str
    device: int
    message: str
    got: Any
    wanted: Any
    hint: str
    """How it would be right, if there is a simple way."""


def pieces_of(array: Any, devices: Sequence[Any]) -> list[Piece]:
    """Each device's own memory is read, since JAX takes it on trust that replicas are equal."""
    shards = (each for each in array.addressable_shards if each.device in devices)
    found = (Piece(devices.index(each.device), each.index, widened(each.data)) for each in shards)
    return sorted(found, key=lambda each: each.device)


def largest(array: Any) -> float:
    return float(np.abs(array * 1.0)[np.isfinite(array)].max(initial=0))


def distance(first: Any, second: Any) -> Any:
    """Of each element. It is infinite where only one is finite."""
    is_same = (first == second) | (np.isnan(first) & np.isnan(second))
    return np.where(is_same, 0, np.nan_to_num(np.abs(first * 1.0 - second * 1.0), nan=math.inf, posinf=math.inf))


def _numbers(first: Any, second: Any) -> tuple[str, str]:
    """With enough digits to tell them apart."""
    texts = [(f"{first:.{digits}g}", f"{second:.{digits}g}") for digits in (4, 8, 12, 17)]
    return next((each for each in texts if each[0] != each[1]), texts[-1])


def _hint(case: Case, pieces: list[Piece], whole: Any, fits: Callable[[list[Any]], bool]) -> str:
    places = np.array(list(np.ndindex(case.mesh)))
    spread = [axis for axis, count in enumerate(case.mesh) if count > 1]
    for axes in (each for count in range(len(spread)) for each in itertools.combinations(spread, count + 1)):
        names = [repr(case.axes[axis]) for axis in axes]
        text = f"axis {names[0]}" if len(names) == 1 else f"axes {' and '.join(names)}"
        count, others = math.prod(case.mesh[axis] for axis in axes), np.delete(places, axes, 1)
        for factor, word in ((1 / count, "large"), (count, "small")) if is_inexact(whole) else ():
            if fits([each.values * factor for each in pieces]):
                alike = [each for each in spread if case.mesh[each] == count and len(axes) == 1]
                where = "each axis" if len(alike) > 1 else text
                return f"is {count} times too {word}, which is the number of devices on {where}"
        groups = [[peer for peer in pieces if (others[peer.device] == others[each.device]).all()] for each in pieces]
        if any(peer.span != group[0].span for group in groups for peer in group):
            continue
        # Small integers would fit the others by chance.
        for reduction, (combine, collective) in list(_COMBINE.items())[: None if is_inexact(whole) else 1]:
            if fits([combine([peer.values for peer in group], axis=0) for group in groups]):
                return f"is right as P({reduction}); it lacks a {collective} over {text}"
    return ""


def wrong_in(case: Case, subject: str, pieces: list[Piece], whole: Any, counts: Any, allowed: float) -> Wrong | None:
    """Only the elements that `counts` marks are compared."""

    def misses(values: Any, piece: Piece) -> Any:
        return (distance(values, whole[piece.span]) > allowed) & counts[piece.span]

    def fits(guesses: list[Any]) -> bool:
        return not any(misses(guess, each).any() for guess, each in zip(guesses, pieces, strict=True))

    piece = next((each for each in pieces if misses(each.values, each).any()), None)
    if piece is None:
        return None
    at, wanted = tuple(np.argwhere(misses(piece.values, piece))[0]), np.asarray(whole[piece.span])
    element = [int(own) + (part.start or 0) for own, part in zip(at, piece.span, strict=True)]
    got, right = _numbers(piece.values[at].item(), wanted[at].item())
    message = f"{subject}{element or ''} is {got} on device {piece.device} and should be {right}"
    replicas = (each for each in pieces if each.span == piece.span)
    other = next((each for each in replicas if distance(each.values, piece.values)[at] > allowed), None)
    if other:
        message += f"\nit should be the same on device {other.device}, which has {other.values[at].item():.4g}"
    hint = _hint(case, pieces, whole, fits) if whole.dtype != bool and allowed < largest(whole) / 4 else ""
    return Wrong(subject, piece.device, message, piece.values, wanted, hint)
