"""Which code is the user's, and where it is."""

import functools
import inspect
import os
import sys
import sysconfig
from typing import Any, NamedTuple

_OWN_FOLDER = os.path.dirname(os.path.dirname(__file__)) + os.sep
_FRAMEWORKS = ("torch", "triton", "jax", "jaxlib")


class Place(NamedTuple):
    file: str
    line: int

    def __str__(self) -> str:
        return f"{short_path(self.file)}:{self.line}"


def short_path(file: str) -> str:
    relative = os.path.relpath(file)
    return file if relative.startswith("..") else relative


@functools.cache
def is_users(file: str) -> bool:
    """A library of models counts as the user's, but not one through which PyTorch makes its own calls."""
    if os.path.basename(os.path.dirname(file)) == "optree" or os.path.basename(file) == "typing_extensions.py":
        return False
    is_standard = file.startswith(sysconfig.get_path("stdlib")) and "-packages" not in file
    starts = (getattr(sys.modules.get(name), "__file__", None) for name in _FRAMEWORKS)
    frameworks = [os.path.dirname(start) + os.sep for start in starts if start]
    return not (is_standard or file.startswith((*frameworks, _OWN_FOLDER, "<frozen", "<string>")))


def unwrapped(function: Any) -> Any:
    function = inspect.unwrap(function)
    if isinstance(function, functools.partial):
        return unwrapped(function.func)
    # JAX's custom_partitioning does not say what it wraps.
    return unwrapped(function.fun) if type(function).__name__ == "custom_partitioning" else function


def place_of(function: Any) -> Place:
    plain = unwrapped(function)
    methods = [plain, plain.__init__ if inspect.isclass(plain) else plain.__call__]
    code = next((each.__code__ for each in methods if hasattr(each, "__code__")), None)
    return Place(code.co_filename, code.co_firstlineno) if code else Place("program", 1)


def name_of(function: Any) -> str:
    return str(getattr(unwrapped(function), "__name__", type(function).__name__)).strip("<>")
