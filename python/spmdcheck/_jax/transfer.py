"""Pickles functions for a new process, with their code and what it refers to, so that they need not be importable."""

import importlib
import io
import marshal
import pickle
import sys
import types
from typing import Any

import jax
import jax.extend.core

from .._programs.constants import codes_in
from .._programs.places import is_users

_ATTRIBUTES = ("__defaults__", "__kwdefaults__", "__dict__", "__name__", "__qualname__", "__module__")


def _is_installed(module: Any) -> bool:
    """Such a module is taken to be the same in every process."""
    file = getattr(module, "__file__", None)
    name = getattr(module, "__name__", "__main__")
    return name != "__main__" and (not file or "-packages" in file or not is_users(file))


def _member(module: str, name: str) -> Any:
    return getattr(importlib.import_module(module), name)


def _function(code: types.CodeType, names: dict[str, Any] | str, cells: tuple[Any, ...] | None) -> Any:
    return types.FunctionType(
        code, vars(importlib.import_module(names)) if isinstance(names, str) else names, closure=cells
    )


def _tuple(kind: Any, items: tuple[Any, ...]) -> Any:
    return tuple.__new__(kind, items)


def _cell() -> Any:
    return types.CellType()


def _fill(made: Any, state: tuple[dict[str, Any], dict[str, Any], list[tuple[Any, str, Any]]]) -> None:
    attributes, names, members = state
    for name, value in attributes.items():
        setattr(made, name, value)
    if names:
        made.__globals__.update(names)
    for module, name, value in members:
        setattr(module, name, value)


def _device(number: int) -> Any:
    return jax.devices()[number]


class _Pickler(pickle.Pickler):
    def __init__(self, file: io.BytesIO) -> None:
        super().__init__(file)
        self._globals: dict[int, dict[str, Any]] = {}

    def reducer_override(self, value: Any) -> Any:
        if isinstance(value, type):
            if value.__module__ == "__main__" or "<locals>" in value.__qualname__:
                raise pickle.PicklingError(f"the class {value.__name__} cannot be imported")
            return NotImplemented
        if isinstance(value, types.ModuleType):
            if value.__name__ == "__main__":
                raise pickle.PicklingError("__main__ cannot be imported")
            return importlib.import_module, (value.__name__,)
        if isinstance(value, types.CodeType):
            return marshal.loads, (marshal.dumps(value),)
        if isinstance(value, types.CellType):
            is_empty = repr(value).endswith(": empty>")
            return _cell, (), ({} if is_empty else {"cell_contents": value.cell_contents}, {}, []), None, None, _fill
        if isinstance(value, tuple) and "__new__" in vars(type(value)) and type(value).__module__.startswith("jax."):
            # Pickle would give all the items as one to a `__new__` that takes each by itself, as a sharding rule's do.
            return _tuple, (type(value), tuple(value)), getattr(value, "__dict__", None)
        if isinstance(value, jax.Device):
            return _device, (value.id,)
        if isinstance(value, jax.sharding.Mesh):
            return jax.sharding.Mesh, (value.devices, value.axis_names, value.axis_types)
        if isinstance(value, jax.extend.core.Primitive):
            return self._primitive(value)
        if callable(value) and isinstance(name := getattr(value, "__name__", None), str):
            module = sys.modules.get(getattr(value, "__module__", None) or "")
            if module and _is_installed(module) and vars(module).get(name) is value:
                is_plain = isinstance(value, types.FunctionType | types.BuiltinFunctionType)
                return NotImplemented if is_plain else (_member, (module.__name__, name))
        return self._by_value(value) if isinstance(value, types.FunctionType) else NotImplemented

    def _primitive(self, value: Any) -> Any:
        """Its rules are in JAX's tables, where a copy would have none."""
        for module in list(sys.modules.values()):
            for name, each in vars(module).items() if isinstance(module, types.ModuleType) else ():
                if each is value and module.__name__ != "__main__":
                    return _member, (module.__name__, name)
        raise pickle.PicklingError(f"the primitive {value} cannot be imported")

    def _by_value(self, function: types.FunctionType) -> Any:
        own = function.__globals__
        module = sys.modules.get(own.get("__name__", ""))
        words = sorted({word for code in codes_in(function.__code__) for word in code.co_names})
        names: dict[str, Any] | str
        if module and vars(module) is own and _is_installed(module):
            names, used = module.__name__, {}
        else:
            about = {key: own[key] for key in ("__name__", "__package__", "__file__") if key in own}
            names, used = self._globals.setdefault(id(own), about), {word: own[word] for word in words if word in own}
        # A module of the user's is imported anew, and so lacks whatever has been assigned to it since.
        modules = [each for each in used.values() if isinstance(each, types.ModuleType) and not _is_installed(each)]
        members = [(each, word, vars(each)[word]) for each in modules for word in words if word in vars(each)]
        state = {name: getattr(function, name) for name in _ATTRIBUTES}, used, members
        return _function, (function.__code__, names, function.__closure__), state, None, None, _fill


def pickled(value: Any) -> bytes:
    _Pickler(file := io.BytesIO()).dump(value)
    return file.getvalue()
