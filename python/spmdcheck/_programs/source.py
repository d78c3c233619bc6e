"""Python expressions that give a user's functions again, in another process."""

import ast
import functools
import inspect
import linecache
import os
import pickle
import sys
from typing import Any

from .constants import methods_of, referenced
from .places import is_users

_MOST_DEPTH = 40
_MOST_BYTES = 200_000


class NoSource(Exception):
    """The text says of what."""


def _node_of(value: Any, code: Any) -> Any:
    """The definition of a function, or of the class that has `code` for a method."""
    text = "".join(linecache.getlines(code.co_filename))
    found: list[Any] = []
    for node in ast.walk(ast.parse(text)):
        if inspect.isclass(value):
            if isinstance(node, ast.ClassDef) and node.name == value.__name__:
                found += [node] * (node.lineno <= code.co_firstlineno <= (node.end_lineno or 0))
        elif isinstance(node, ast.Lambda) and code.co_name == "<lambda>" and node.lineno == code.co_firstlineno:
            found.append(node)
        elif isinstance(node, ast.FunctionDef) and node.name == code.co_name:
            found += [node] * (
                min([node.lineno, *(each.lineno for each in node.decorator_list)]) == code.co_firstlineno
            )

    def words(each: Any) -> set[str]:
        inner = (word for part in each.co_consts if inspect.iscode(part) for word in words(part))
        return {*each.co_names, *each.co_freevars, *each.co_varnames, *inner}

    if len(found) > 1:  # Several lambdas on one line.
        compiled = (compile(ast.Expression(node), "", "eval") for node in found if isinstance(node, ast.Lambda))
        found = [node for node, each in zip(found, compiled, strict=False) if words(each) == words(code)]
    if len({ast.dump(node) for node in found}) != 1:
        raise NoSource(f"the source of {value.__qualname__} cannot be found")
    return found[0]


def is_imported(names: dict[str, Any], name: str) -> bool:
    """What stands under `if __name__ == "__main__"` is not there once the file is imported."""
    if names.get("__name__") != "__main__" or not (file := names.get("__file__")):
        return True
    statements = ast.parse("".join(linecache.getlines(file))).body
    targets = (target for each in statements for target in getattr(each, "targets", [each]))
    return any(getattr(each, "name", getattr(each, "id", "")) == name for each in targets)


def _is_ours(value: Any) -> bool:
    return bool(value.__module__.partition(".")[0] == __name__.partition(".")[0])


class Sources:
    """The expressions use `load`, `define`, `instance` and `unpickle`, which a reproducer in that folder has."""

    def __init__(self, folder: str) -> None:
        self._folder = folder
        self._within: list[Any] = []

    def of(self, value: Any) -> str:
        if len(self._within) > _MOST_DEPTH or any(value is each for each in self._within):
            raise NoSource(f"{value!r:.60} refers to itself")
        self._within.append(value)
        try:
            return self._expression(value)
        finally:
            self._within.pop()

    def _expression(self, value: Any) -> str:
        torch = sys.modules.get("torch")
        if type(value) is float:
            return repr(value) if value - value == 0 else f"float('{value}')"
        if value is None or type(value) in (bool, int, str, bytes) or (torch and isinstance(value, torch.dtype)):
            return repr(value)
        if type(value) in (list, tuple):
            items = ", ".join(map(self.of, value))
            return f"[{items}]" if isinstance(value, list) else f"({items}{',' * (len(value) == 1)})"
        if type(value) is dict:
            return "{" + ", ".join(f"{self.of(key)}: {self.of(each)}" for key, each in value.items()) + "}"
        if torch and isinstance(value, torch.Tensor):
            return (
                f"torch.tensor({self.of(value.flatten().tolist())}, dtype={value.dtype}).reshape({tuple(value.shape)})"
            )
        if isinstance(value, functools.partial):
            return f"functools.partial({self.of(value.func)}, *{self.of(value.args)}, **{self.of(value.keywords)})"
        if inspect.ismodule(value):
            return self._module(vars(value))
        if inspect.ismethod(value) or (inspect.isbuiltin(value) and inspect.isclass(value.__self__)):
            return f"{self.of(value.__self__)}.{value.__name__}"
        name = getattr(value, "__name__", "")
        if inspect.isbuiltin(value) and hasattr(sys.modules.get(value.__module__), name):
            return f"load({value.__module__!r}).{name}"
        if inspect.isfunction(value) or inspect.isclass(value):
            return self._definition(value)
        # What `torch.library.custom_op` gives stands under the name of the function that it was given.
        if (made_of := getattr(value, "_init_fn", None)) and inspect.isfunction(made_of := inspect.unwrap(made_of)):
            for holder in (made_of.__globals__, *(vars(each) for each in list(sys.modules.values()) if each)):
                if found := [own for own, each in holder.items() if each is value]:
                    return f"{self._module(holder)}.{found[0]}"
        if type(value).__module__ == "__main__" and hasattr(value, "__dict__"):
            return f"instance({self.of(type(value))}, {self.of(vars(value))})"
        try:
            data = pickle.dumps(value)
        except Exception as error:
            raise NoSource(f"{value!r:.60} cannot be written down") from error
        if len(data) > _MOST_BYTES or type(value).__module__ == "__main__":
            raise NoSource(f"{value!r:.60} cannot be written down")
        return f"unpickle({data!r}, {self.of(type(value))})"

    def _module(self, names: dict[str, Any]) -> str:
        name, file = names.get("__name__", ""), names.get("__file__")
        if not file or "-packages" in file or not is_users(file):
            return f"load({name!r})"
        # Outside a package, its name depends on how it was run.
        stem = os.path.splitext(os.path.basename(file))[0]
        name = name if names.get("__package__") and name != "__main__" else stem
        return f"load({name!r}, {os.path.relpath(file, self._folder)!r})"

    def _definition(self, value: Any) -> str:
        functions = methods_of(value) if inspect.isclass(value) else [inspect.unwrap(value)]
        own = [each for each in functions if inspect.isfunction(each) and each.__module__ == value.__module__]
        names = own[0].__globals__ if own else vars(sys.modules.get(value.__module__, sys))
        first, *rest = value.__qualname__.split(".")
        is_reachable = (
            functools.reduce(lambda holder, name: getattr(holder, name, None), rest, names.get(first)) is value
        )
        if (
            is_reachable
            and is_imported(names, first)
            and not _is_ours(value)
            and (names.get("__file__") or names.get("__name__") != "__main__")
        ):
            return f"{self._module(names)}.{value.__qualname__}"
        if not own:
            raise NoSource(f"the source of {value.__qualname__} cannot be found")
        return self._copy(value, own)

    def _node(self, value: Any, code: Any) -> Any:
        return _node_of(value, code)

    def _copy(self, value: Any, functions: list[Any]) -> str:
        """For what cannot be imported: a lambda, a local definition, or one in a notebook."""
        node = self._node(value, functions[0].__code__)
        for part in ast.walk(node):
            for hint in ("annotation", "returns") if isinstance(part, ast.arg | ast.FunctionDef) else ():
                setattr(part, hint, None)
        if not inspect.isclass(value):
            given = [*(functions[0].__defaults__ or ()), *(functions[0].__kwdefaults__ or {}).values()]
            defaults = (ast.parse(self.of(each), mode="eval").body for each in given)
            node.args.defaults = [next(defaults) for _ in node.args.defaults]
            node.args.kw_defaults = [each and next(defaults) for each in node.args.kw_defaults]
        known = functions[0].__globals__ | {name: each for one in functions for name, each in referenced(one).items()}
        known |= {base.__name__: base for base in getattr(value, "__bases__", ())}
        locals_ = {name for each in functions for name in each.__code__.co_varnames} if len(functions) == 1 else set()
        used = sorted({part.id for part in ast.walk(node) if isinstance(part, ast.Name)} & known.keys() - locals_)
        names = {name: known[name] for name in used if known[name] is not value}
        parts = [repr(ast.unparse(node)), self.of(names)]
        if not isinstance(node, ast.Lambda) and ", " in (module := self._module(functions[0].__globals__)):
            parts += [module, repr(value.__qualname__.replace(".<locals>", ""))] * (not _is_ours(value))
        return f"define({', '.join(parts)})"
