"""What a user's `inputs` function is given."""

import inspect
import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Protocol, TypeVar

from . import _core

_T = TypeVar("_T")


class Answers(Protocol):
    def option(self, count: int, /) -> int: ...
    def integer(self, least: int, most: int, /) -> int: ...
    def size(self, least: int, /) -> int: ...
    def shape(self, least_dims: int, most_dims: int, /) -> tuple[int, ...]: ...
    def dim_of(self, shape: Sequence[int], /) -> int: ...


@dataclass(frozen=True)
class Drawn:
    """A tensor's type. Its values are drawn later, to suit the placements."""

    shape: tuple[int, ...]
    dtype: str
    domain: str = "any"
    into: "Drawn | int | None" = None
    dim: int | None = None
    ignore: int | None = None
    placements: tuple[str, ...] = ()
    least: float = -math.inf
    most: float = math.inf
    is_finite: bool = False
    is_distinct: bool = False
    is_contiguous: bool = False
    is_scratch: bool = False
    has_gradient: bool = True


def slots_of(index: Drawn) -> int:
    """How many values it may have."""
    into = index.into
    return into if isinstance(into, int) else into.shape[index.dim or 0] if into and into.shape else 1


def _shape_of(sizes: tuple[Any, ...]) -> tuple[int, ...]:
    shape = tuple(sizes[0]) if len(sizes) == 1 and isinstance(sizes[0], list | tuple) else sizes
    if not all(isinstance(size, int) and size >= 0 for size in shape):
        raise _core.InputError(f"a tensor's sizes are whole numbers from 0 up, not {list(shape)}")
    return shape


def _name_of(dtype: Any) -> str:
    """JAX's and NumPy's scalar types are classes."""
    return dtype.__name__ if isinstance(dtype, type) else str(dtype).removeprefix("torch.")


def _pinned(placements: Any, ndim: int) -> tuple[str, ...]:
    """From text, or from PyTorch's placements, which print as that text."""
    texts = [str(each) for each in (placements if isinstance(placements, list | tuple) else [placements])]
    for text in texts:
        if (placement := _core.Placement(text)).is_shard and not -ndim <= placement.dim < ndim:
            raise _core.InputError(f"placed: a tensor with {ndim} dims cannot be {text}")
    return tuple(_core.Placement(text).wrapped(ndim) for text in texts)


class Draw:
    """What a function that draws arguments is given. It must take every choice from here."""

    def __init__(self, answers: Answers) -> None:
        self._answers = answers

    def size(self, least: int = 0, most: int | None = None) -> int:
        if most is not None and most < least:
            raise _core.InputError(f"draw.size: no size is at least {least} and at most {most}")
        size = self._answers.size(least)
        return size if most is None else min(size, most)

    def shape(self, least_dims: int = 0, most_dims: int = 4) -> tuple[int, ...]:
        return self._answers.shape(least_dims, most_dims)

    def dim_of(self, shape: Sequence[int]) -> int:
        return self._answers.dim_of(shape)

    def integer(self, least: int, most: int) -> int:
        return self._answers.integer(least, most)

    def one_of(self, *options: _T) -> _T:
        """The first is the simplest."""
        return options[self._answers.option(len(options))]

    def tensor(
        self,
        *sizes: int,
        dtype: Any = "float64",
        positive: bool = False,
        placed: Any = (),
        least: float = -math.inf,
        most: float = math.inf,
        finite: bool = False,
        contiguous: bool = False,
        scratch: bool = False,
        grad: bool = True,
    ) -> Drawn:
        """For `verify`, `placed` is its placement, or those that it may have. The rest are for `check_kernel`."""
        if not least <= most:
            raise _core.InputError(f"draw.tensor: no value is at least {least} and at most {most}")
        shape, name = _shape_of(sizes), _name_of(dtype)
        drawn = Drawn(shape, name, "positive" if positive else "any", placements=_pinned(placed, len(shape)))
        limits = {"is_finite": finite, "is_contiguous": contiguous, "is_scratch": scratch, "has_gradient": grad}
        return replace(drawn, least=least, most=most, **limits)  # type: ignore[arg-type]

    def index(
        self,
        *sizes: int,
        into: Drawn | int,
        dim: int | None = None,
        ignore: int | None = None,
        placed: Any = (),
        dtype: Any = "int64",
        distinct: bool = False,
        contiguous: bool = False,
    ) -> Drawn:
        """Along `dim` of `into`, or below a number. In a program or a kernel, some may be the label `ignore`."""
        if isinstance(into, Drawn) and not -max(len(into.shape), 1) <= (dim or 0) < max(len(into.shape), 1):
            raise _core.InputError(f"draw.index: a tensor of shape {list(into.shape)} has no dim {dim}")
        shape, name = _shape_of(sizes), _name_of(dtype)
        if name not in ("int64", "int32"):
            raise _core.InputError(f"draw.index: its dtype is int64 or int32, not {name}")
        drawn = Drawn(shape, name, "index", into, dim, ignore, _pinned(placed, len(shape)))
        return replace(drawn, is_distinct=distinct, is_contiguous=contiguous)


def require_functions(**given: Any) -> None:
    for name, value in given.items():
        if not callable(value):
            raise TypeError(f"{name}: expected a function, not {type(value).__name__}")
        if name in ("inputs", "draw"):
            try:
                inspect.signature(value).bind(None)
            except TypeError:
                raise TypeError(f"{name}: expected a function of one argument, the Draw") from None
