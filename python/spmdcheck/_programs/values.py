"""What goes into a run and what comes out of it."""

import dataclasses
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import torch
from torch.distributed._functional_collectives import AsyncCollectiveTensor
from torch.distributed.tensor import DTensor

from .pieces import Mesh, normal


class Label(NamedTuple):
    """Of a tensor that a run gives. The kinds are:

    - loaded, stored: a parameter and a buffer, before the first round
    - output, input gradient, gradient, buffer
    - inferred, evaluated: an output with gradients off, and with the module in eval mode too
    - stepped, returned: a parameter after a step, and what the step returns
    - forwarded, forwarded in eval: all that the module gives within a step
    """

    round: int
    kind: str
    name: str

    @property
    def is_output(self) -> bool:
        return self.kind in ("output", "inferred", "evaluated")


Values = Mapping[Label, Any]


@dataclass(frozen=True)
class Case:
    mesh: Mesh
    axes: tuple[str, ...] | None
    seed: int
    rounds: list[dict[str, Any]]
    """The whole arguments of each round, by name."""
    positional: int
    """How many of them are passed in order."""
    input_gradients: bool = True
    nudge: float = 0
    """Every float is moved by about this fraction of itself, and random numbers differ."""
    default_dtype: Any = None
    """With one, the program computes in its own dtypes, and not in float64."""
    is_random: bool = False
    """Whether random ops draw from the generators as the program has seeded them, and give no constants."""
    needs_gradients: bool = False
    """Whether the function has had gradients in another case."""
    launches: bool = False
    """Whether the function launches Triton kernels. It then has its own dtypes, and its values are compared in them."""


def tensors_in(value: Any, name: str = "") -> dict[str, Any]:
    """By their paths."""
    if dataclasses.is_dataclass(value) and not isinstance(value, Mapping):
        value = vars(value)
    if isinstance(value, Mapping):
        parts = [(f"{name}.{key}" if name else str(key), each) for key, each in value.items()]
    elif isinstance(value, list | tuple):
        parts = [(f"{name}[{at}]", each) for at, each in enumerate(value)]
    else:
        return {name: value} if isinstance(value, torch.Tensor) else {}
    return {path: tensor for part, each in parts for path, tensor in tensors_in(each, part).items()}


def with_tensors(value: Any, tensors: Iterator[Any]) -> Any:
    if isinstance(value, dict):
        return {key: with_tensors(each, tensors) for key, each in value.items()}
    if isinstance(value, list | tuple):
        return type(value)(with_tensors(each, tensors) for each in value)
    return next(tensors) if isinstance(value, torch.Tensor) else value


def local_of(tensor: Any) -> Any:
    tensor = tensor.to_local() if isinstance(tensor, DTensor) else tensor
    return tensor.clone() if isinstance(tensor, AsyncCollectiveTensor) else tensor


def outputs_in(result: Any) -> dict[str, Any]:
    def tensor(value: Any) -> Any:
        return torch.tensor(value) if isinstance(value, int | float) else value

    return tensors_in(list(map(tensor, result)) if isinstance(result, list | tuple) else tensor(result), "output")


def whole_outputs(result: Any) -> dict[str, Any]:
    outputs = outputs_in(result).items()
    return {name: local_of(each.full_tensor() if isinstance(each, DTensor) else each) for name, each in outputs}


def nudged_for(tensor: Any, case: Case) -> Any:
    if not case.nudge or not tensor.is_floating_point():
        return tensor
    return (tensor * (1 + case.nudge * normal(tensor.shape, 1))).to(tensor.dtype)
