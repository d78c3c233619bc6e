"""What goes into a run."""

import inspect
import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import jax
import numpy as np


class Placement(NamedTuple):
    """By default it is replicated."""

    dim: int | None = None
    reduction: str | None = None
    factor: int = 1
    """Above 1, later axes with so many devices shard the dim first."""

    def __str__(self) -> str:
        if self.factor > 1:
            return f"SS({self.dim}, {self.factor})"
        return f"P({self.reduction})" if self.reduction else "R" if self.dim is None else f"S({self.dim})"


@dataclass(frozen=True)
class Form:
    """How the sharded function is to be called."""

    is_whole: bool = False
    """Whether it takes whole arrays and shards them itself. Otherwise it is the body of a shard_map."""
    is_partitioned: bool = False
    """Whether it has a custom_partitioning rule, which is told how the outputs are placed."""
    device_ids: tuple[int, ...] = ()
    is_explicit: tuple[bool, ...] = ()
    """These two are of a mesh that the user has made."""


@dataclass(frozen=True)
class Program:
    sharded: Callable[..., Any]
    reference: Callable[..., Any]
    inputs: Sequence[Sequence[Placement]]
    outputs: Sequence[Sequence[Placement]]
    check_vma: bool | None
    form: Form


@dataclass(frozen=True)
class Case:
    mesh: tuple[int, ...]
    axes: tuple[str, ...]
    seed: int
    rounds: list[dict[str, Any]]
    """The whole arguments by name, several times over with other values, since compiling is what takes time."""
    positional: int
    """How many of them are passed in order."""
    differentiated: tuple[str, ...]
    """The arrays whose gradients are compared."""


def devices_needed(form: Form, case: Case) -> int:
    return max(form.device_ids) + 1 if form.device_ids else math.prod(case.mesh)


def is_array(value: Any) -> bool:
    """A random key is passed on as it is."""
    return isinstance(value, np.ndarray | jax.Array) and not jax.dtypes.issubdtype(value.dtype, jax.dtypes.prng_key)


def is_float(array: Any) -> bool:
    return bool(jax.dtypes.issubdtype(array.dtype, np.floating))


def is_inexact(array: Any) -> bool:
    return bool(jax.dtypes.issubdtype(array.dtype, np.inexact))


def widened(array: Any) -> Any:
    array = np.asarray(array)
    return array.astype(np.result_type(np.float64, array.dtype)) if is_inexact(array) else array


def leaves_in(value: Any, name: str = "") -> dict[str, Any]:
    """By their paths, and in the order in which they are written, where JAX would sort a dict."""
    if isinstance(value, Mapping):
        parts = [(f"{name}.{key}" if name else str(key), each) for key, each in value.items()]
    elif isinstance(value, list | tuple):
        parts = [(f"{name}[{at}]", each) for at, each in enumerate(value)]
    else:
        return {name + jax.tree_util.keystr(path): each for path, each in jax.tree_util.tree_leaves_with_path(value)}
    return {path: leaf for part, each in parts for path, leaf in leaves_in(each, part).items()}


def arrays_in(value: Any) -> dict[str, Any]:
    return {name: each for name, each in leaves_in(value).items() if is_array(each)}


def mapped(value: Any, change: Callable[[Any], Any]) -> Any:
    """In the order of `leaves_in`."""
    if isinstance(value, Mapping):
        return {key: mapped(each, change) for key, each in value.items()}
    if isinstance(value, list | tuple):
        return getattr(type(value), "_make", type(value))([mapped(each, change) for each in value])
    return jax.tree.map(change, value)


def bound(function: Callable[..., Any], case: Case, arrays: Sequence[Any], mesh: Any) -> tuple[Any, Any]:
    """The arguments, with those arrays for the case's own, and the mesh if it is wanted. Raises TypeError."""
    given: Iterator[Any] = iter(arrays)
    arguments = list(mapped(case.rounds[0], lambda each: next(given) if is_array(each) else each).items())
    listed, named = [value for _, value in arguments[: case.positional]], dict(arguments[case.positional :])
    try:
        signature = inspect.signature(function)
    except (TypeError, ValueError):
        return listed, named
    needed = [
        each.name
        for each in signature.parameters.values()
        if each.default is each.empty and each.kind not in (each.VAR_POSITIONAL, each.VAR_KEYWORD)
    ]
    if mesh is not None and "mesh" in needed[1:] and "mesh" not in named:
        named["mesh"] = mesh
    elif mesh is not None and (needed[:1] == ["mesh"] or len(needed) == len(arguments) + 1):
        listed.insert(0, mesh)
    # What shard_map gives has the signature of its body, and takes no keywords.
    taken = signature.bind(*listed, **named)
    return taken.args, taken.kwargs


def call(function: Callable[..., Any], case: Case, arrays: Sequence[Any], mesh: Any = None) -> Any:
    listed, named = bound(function, case, arrays, mesh)
    return function(*listed, **named)
