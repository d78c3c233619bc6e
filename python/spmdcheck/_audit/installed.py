"""Importing a framework, with one sentence for whatever goes wrong."""

import contextlib
import importlib
import importlib.util
import sys
import warnings
from collections.abc import Iterator
from types import ModuleType

from .findings import Unusable


def first_line(error: BaseException) -> str:
    return next(iter(str(error).strip().splitlines()), type(error).__name__).rstrip(".")


@contextlib.contextmanager
def driving(module: str, title: str, package: str) -> Iterator[ModuleType]:
    """Whatever the block raises is put down to the framework's version."""
    if importlib.util.find_spec(module) is None:
        raise Unusable(f"{title} is not installed for {sys.executable}; `pip install {package}` installs it.")
    version = ""
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            framework = importlib.import_module(module)
            version = f" {framework.__version__}"
            yield framework
    except Exception as error:
        raise Unusable(f"cannot drive {title}{version}: {first_line(error)}.") from error
