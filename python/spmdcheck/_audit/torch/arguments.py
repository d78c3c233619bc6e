"""Values for the arguments of a schema, by their types and names."""

import functools
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

from ... import _core
from .case import Call, Case, Constant, overload_named

_BY_TYPE: dict[str, Sequence[Any]] = {
    "bool": (False, True),
    "int": (0, 1, 2, -1),
    "float": (0.25, 0.5, 1.0),
    "number": (2, -1, 0, 1, 0.5),
    "ScalarType": [Constant(name) for name in ("float64", "int64", "float32", "int32", "bool", "bfloat16")],
    "MemoryFormat": (Constant("contiguous_format"), Constant("preserve_format")),
}
_BY_NAME: dict[str, Sequence[Any]] = {
    "reduce": ("sum", "prod", "mean", "amax", "amin", "add", "multiply"),
    "rounding_mode": ("floor", "trunc"),
    "approximate": ("none", "tanh"),
    "reduction": (0, 1, 2),
    # These ask for a tensor of a kind that DTensor does not wrap, or say nothing about the result.
    **dict.fromkeys(("sparse", "sparse_grad", "pin_memory", "cudnn_enabled", "cudnn_enable"), ()),
    **dict.fromkeys(("dropout_p", "return_debug_mask", "implicit"), ()),
}


@dataclass(frozen=True)
class Parameter:
    name: str
    type: str
    """Without Optional or List."""
    is_list: bool
    is_optional: bool
    is_required: bool
    is_out: bool
    default: Any

    @property
    def options(self) -> Sequence[Any]:
        return () if self.is_list else _BY_NAME.get(self.name, _BY_TYPE.get(self.type, ()))


@functools.cache
def parameters_of(op: str) -> tuple[Parameter, ...]:
    def parameter(argument: Any) -> Parameter:
        words = re.findall(r"\w+", str(argument.real_type))
        kind = {"SymInt": "int", "Scalar": "number"}.get(words[-1], words[-1])
        is_required = not argument.has_default_value()
        optional = words[0] == "Optional"
        return Parameter(
            argument.name, kind, "List" in words, optional, is_required, argument.is_out, argument.default_value
        )

    return tuple(map(parameter, overload_named(op)._schema.arguments))


def one_of(choices: _core.Choices, options: Sequence[Any]) -> Any:
    return options[choices.option(len(options))]


def with_extras(choices: _core.Choices, case: Case) -> Case:
    """Sets some of the arguments that the call leaves out, and all of those that it must have."""
    arguments, extras = dict(case.call.arguments), set(case.extras)
    for parameter in parameters_of(case.call.op):
        if parameter.name in arguments or not parameter.options:
            continue
        is_set, value = choices.option(4) == 3, one_of(choices, parameter.options)
        if parameter.is_required or (is_set and value != parameter.default):
            arguments[parameter.name] = value
            extras.add(parameter.name)
    is_plain = case.is_plain and not extras
    return replace(case, call=Call(case.call.op, arguments), extras=frozenset(extras), is_plain=is_plain)


def with_one_changed(choices: _core.Choices, call: Call, ndim: int) -> Call | None:
    """The call with another value for one argument that is not a tensor."""

    def others(parameter: Parameter) -> list[Any]:
        value = call.arguments.get(parameter.name, parameter.default)
        options = list(parameter.options)
        if parameter.type == "int" and "dim" in parameter.name:
            options = [[dim] if parameter.is_list else dim for dim in range(ndim)]
        elif parameter.type == "int" and isinstance(value, list):
            options = [value[::-1], [each + 1 for each in value], [0] * len(value)]
        elif parameter.type == "int" and isinstance(value, int):
            options += [value - 1, value + 1]
        return [option for option in options + [None] * parameter.is_optional * bool(options) if option != value]

    changes = [(each.name, options) for each in parameters_of(call.op) if (options := others(each))]
    if not changes:
        return None
    name, options = one_of(choices, changes)
    return Call(call.op, call.arguments | {name: one_of(choices, options)})
