"""The constants in a program's code, which tell what sizes and labels it is ready for."""

import functools
import inspect
from collections.abc import Iterator
from types import CodeType
from typing import Any

from .places import is_users


def codes_in(code: CodeType) -> Iterator[CodeType]:
    yield code
    for each in code.co_consts:
        yield from codes_in(each) if isinstance(each, CodeType) else ()


def referenced(function: Any) -> dict[str, Any]:
    """The globals and the enclosing variables that a function uses."""
    names = {name for code in codes_in(function.__code__) for name in code.co_names}
    found = {name: function.__globals__[name] for name in sorted(names) if name in function.__globals__}
    for name, cell in zip(function.__code__.co_freevars, function.__closure__ or (), strict=True):
        if "empty" not in repr(cell).rpartition(":")[2]:
            found[name] = cell.cell_contents
    return found


def methods_of(kind: type) -> list[Any]:
    members = (getattr(each, "__func__", getattr(each, "fget", each)) for each in vars(kind).values())
    return [inspect.unwrap(each) for each in members if inspect.isfunction(each)]


def constants_in(*roots: Any) -> set[int | str]:
    """Of these functions and classes, and of the user's own that they use. Keywords count."""
    found: set[int | str] = set()
    seen: dict[int, Any] = {}
    waiting = list(roots)
    while waiting:
        value = waiting.pop()
        if seen.setdefault(id(value), waiting) is not waiting:
            continue
        seen[id(value)] = value
        if isinstance(value, int | str):
            found.add(value)
        elif isinstance(value, tuple):
            waiting += value
        elif isinstance(value, functools.partial):
            waiting += [value.func, *value.args, *value.keywords.values()]
        elif inspect.isclass(value):
            waiting += methods_of(value)
        elif inspect.isfunction(value) or inspect.ismethod(value):
            value = inspect.unwrap(value)
            if is_users(file := value.__code__.co_filename) and "-packages" not in file:
                waiting += [each for code in codes_in(value.__code__) for each in code.co_consts]
                waiting += [*referenced(value).values(), value.__defaults__]
    return found
