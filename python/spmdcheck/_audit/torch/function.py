"""A plain Python function, made to look like an op."""

import inspect
import re
from collections.abc import Callable
from typing import Any

import torch
from torch.distributed.tensor import DTensor, Replicate

from .case import FUNCTIONS, mapped

_MOST_POSITIONAL = 32


class Function:
    def __init__(self, function: Callable[..., Any], keywords: list[str]) -> None:
        """With `keywords`, it is given those arguments by name. Without, it is given all in order."""
        self._function = function
        try:
            parameters = list(inspect.signature(function).parameters.values())
        except (TypeError, ValueError):
            parameters = []
        names = [each.name for each in parameters if each.kind <= each.POSITIONAL_OR_KEYWORD and each.name.isascii()]
        names += [f"input{at}" for at in range(len(names), _MOST_POSITIONAL)]
        listed = ", ".join(["*"] * bool(keywords) + [f"Any {name}" for name in keywords or names])
        self._schema = torch._C.parse_schema(f"function({listed}) -> Any")

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        return self._function(*args, **kwargs)


def register(function: Callable[..., Any], keywords: list[str]) -> str:
    """Gives the name by which a Call finds it."""
    name = re.sub(r"(?a)\W", "", getattr(function, "__name__", "")) or "function"
    FUNCTIONS[name] = Function(function, keywords)
    return name


def on_one_rank(run: Callable[[dict[str, Any]], Any], tensors: dict[str, Any], mesh: Any) -> Any:
    """The dense result of a function that uses what only DTensors have."""
    whole = [Replicate()] * mesh.ndim
    result = run({name: DTensor.from_local(each, mesh, whole) for name, each in tensors.items()})
    return mapped(result, lambda each: each.full_tensor() if isinstance(each, DTensor) else each)
