"""A user's own op, made an op of the library's: dense PyTorch is its oracle, and the user's function its generator."""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

import torch

from ... import _core
from ..operand import Input, Tensor
from .arguments import Parameter, parameters_of
from .bindings import OracleSource
from .case import Call, overload_named
from .isolated import IsolatedOracle, with_deadline
from .tensors import dtype_name, from_torch, outputs_in, to_torch

_T = TypeVar("_T")
_ATTR_KINDS = {"bool": "boolean", "int": "integer", "float": "real", "number": "real", "str": "text"}
_TRIES = 40


@dataclass(frozen=True)
class Drawn:
    """A tensor's type. Its values are drawn later, to suit the placements."""

    shape: tuple[int, ...]
    dtype: str
    domain: str = "any"
    into: Drawn | None = None


class Draw:
    """What a function that draws an op's arguments is given. It must take every choice from here."""

    def __init__(self, choices: _core.Choices) -> None:
        self._choices = choices

    def size(self, least: int = 0) -> int:
        return self._choices.size(least)

    def shape(self, least_dims: int = 0, most_dims: int = 4) -> tuple[int, ...]:
        return self._choices.shape(least_dims, most_dims)

    def dim_of(self, shape: Sequence[int]) -> int:
        return self._choices.dim_of(shape)

    def integer(self, least: int, most: int) -> int:
        return self._choices.integer(least, most)

    def one_of(self, *options: _T) -> _T:
        """The first is the simplest."""
        return options[self._choices.option(len(options))]

    def tensor(self, *sizes: int, dtype: Any = "float64", positive: bool = False) -> Drawn:
        return Drawn(sizes, dtype_name(dtype), "positive" if positive else "any")

    def index(self, *sizes: int, into: Drawn) -> Drawn:
        """Of int64, along the op's `dim` of `into`, or its first dim if the op has no `dim`."""
        return Drawn(sizes, "int64", "index", into)


def overload_of(op: Any) -> str:
    """Of an overload, of a packet, or of what `torch.library.custom_op` returns."""
    op = getattr(op, "_opoverload", None) or getattr(op, "default", op)
    if not isinstance(op, torch._ops.OpOverload):
        raise TypeError(f"expected an op, such as torch.ops.mylib.scale, not {type(op).__name__}")
    return str(op)


def _attr_kind(parameter: Parameter) -> str:
    if parameter.name == "dim" and parameter.type == "int":
        return "dims" if parameter.is_list or parameter.is_optional else "dim"
    if parameter.is_list or parameter.is_optional or parameter.type not in _ATTR_KINDS:
        raise _core.InputError(f"argument '{parameter.name}' is not a tensor, a number, a bool, a string or a dim")
    return _ATTR_KINDS[parameter.type]


def _run_wide(function: Callable[..., Any], tensors: list[Tensor | None]) -> list[Tensor] | str:
    """In float64, as the oracles compute. An exception is a rejection of the call."""
    try:
        wide = [each and to_torch((each[0], "float64" if "float" in each[1] else each[1], each[2])) for each in tensors]
        return [from_torch(output) for output in outputs_in(function(*wide))]
    except Exception as error:
        return f"{type(error).__name__}: {error}"


def define(op: str, draw: Callable[[Draw], Any], lost: dict[str, str] | None) -> OracleSource:
    """It changes the registry for good, so call it in a child process.

    With `lost`, the op runs as an IsolatedOracle. Without, a call that crashes or hangs ends this process.
    """
    parameters = parameters_of(op)
    tensors = [each for each in parameters if each.type == "Tensor" and not each.is_list]
    attrs = [(each.name, _attr_kind(each)) for each in parameters if each not in tensors]

    def arguments(choices: _core.Choices) -> dict[str, Any]:
        drawn = draw(Draw(choices))
        if not isinstance(drawn, dict):
            values = drawn if isinstance(drawn, tuple | list) else [drawn]
            if len(values) > len(parameters):
                raise _core.InputError(f"{op} takes {len(parameters)} arguments, and {len(values)} were drawn")
            drawn = dict(zip((each.name for each in parameters), values, strict=False))
        for each in parameters:
            value = drawn.setdefault(each.name, each.default)
            if (value is None and not each.is_optional) or (
                value is not None and isinstance(value, Drawn) != (each in tensors)
            ):
                wanted = "draw.tensor(...) or draw.index(...)" if each in tensors else "a value"
                raise _core.InputError(f"argument '{each.name}' of {op} needs {wanted}, not {type(value).__name__}")
        return drawn

    def sketch(choices: _core.Choices) -> tuple[list[Any], dict[str, Any]]:
        drawn = arguments(choices)
        types = [drawn[each.name] and (drawn[each.name].shape, drawn[each.name].dtype) for each in tensors]
        return types, {name: drawn[name] for name, _ in attrs}

    def run(inputs: list[Tensor | None], values: dict[str, Any]) -> list[Tensor] | str:
        names = [each.name for each in tensors]
        call = Call(op, {name: Input(name) for name in names} | values)
        return _run_wide(lambda *real: call.run(dict(zip(names, real, strict=True))), inputs)

    rows = {each.name: (each.name, "any", "", each.is_optional) for each in tensors}
    for seed in range(_TRIES):
        drawn = _core.Tape().read(arguments, seed)[1]
        for each in tensors:
            if tensor := drawn[each.name]:
                into = next((name for name, other in drawn.items() if tensor.into and other is tensor.into), "")
                rows[each.name] = (each.name, tensor.domain, into, each.is_optional)
    parts, count = op.split("."), len(overload_named(op)._schema.returns)
    if not count or Call(op, {}).writes:
        raise _core.InputError(f"{op} must return its results, and not write to its inputs")
    name = parts[1] if parts[1] not in _core.op_names() else re.sub(r"\W", "_", f"{parts[0]}_{parts[1]}")
    outputs = [f"output{number}" if count > 1 else "output" for number in range(count)]
    oracle = with_deadline(run) if lost is None else IsolatedOracle(name, run, lost)
    _core.define_op(name, list(rows.values()), attrs, outputs, oracle, sketch)
    return OracleSource(name, (op,))
