"""Triton kernels that a parallel program launches between its collectives."""

import contextlib
import functools
import inspect
import sys
from collections.abc import Iterator
from typing import Any

import torch

from .._programs.constants import codes_in, methods_of, referenced
from .._programs.places import is_users
from .judge import GARBAGE, MOST_STEPS, precision_of
from .launches import Current, Launches, emulate_triton
from .run import Run, chosen_config, garbage_in_empty
from .stand_ins import lend_cuda_kernels


def launches_triton(function: Any) -> bool:
    """Whether a Triton kernel is among all that it refers to, outside PyTorch."""
    waiting, seen = [function] * ("triton" in sys.modules), {}
    while waiting:
        value = waiting.pop()
        if id(value) in seen:
            continue
        seen[id(value)] = value
        if type(value).__module__.startswith("triton.runtime."):
            return True
        if isinstance(value, functools.partial):
            waiting += [value.func, *value.args, *value.keywords.values()]
        elif inspect.isclass(value) and not value.__module__.startswith("torch."):
            waiting += methods_of(value)
        elif inspect.isfunction(value := inspect.unwrap(getattr(value, "_init_fn", value))):
            used = list(referenced(value).values()) if is_users(value.__code__.co_filename) else []
            names = {name for code in codes_in(value.__code__) for name in code.co_names}
            waiting += [each for each in used if not inspect.ismodule(each)]
            waiting += [
                vars(each)[name] for each in filter(inspect.ismodule, used) for name in names & vars(each).keys()
            ]
        elif inspect.isclass(owner := getattr(value, "__self__", None)):
            waiting.append(owner)
    return False


@functools.cache
def _emulate(scratch: str) -> Any:
    """A trace sees a launch as this op, which changes nothing itself."""
    emulate_triton(scratch)
    library = torch.library.Library("triton", "FRAGMENT")
    library.define("launch(Tensor(a!)[] written, Tensor[] read) -> ()")
    library.impl("launch", lambda written, read: None, "CPU")
    return library


def _tell_trace(written: list[Any], read: list[Any]) -> None:
    torch.ops.triton.launch([each.detach() for each in written], [each.detach() for each in read])


@contextlib.contextmanager
def emulated(seed: int, arithmetic: Any, scratch: str) -> Iterator[None]:
    """For one case on one rank. Cases differ in their garbage, their order of warps and their autotune configs."""
    _emulate(scratch)
    lend_cuda_kernels()
    run = Run()
    launches = Launches(GARBAGE[seed % 2], seed % 4 > 1, False, seed, MOST_STEPS, run.fresh, on_launch=_tell_trace)
    Current.launches = launches
    with garbage_in_empty(launches.garbage, run), chosen_config(seed // 4, run):
        yield
    precision = precision_of([], launches.codes)
    arithmetic.epsilon = max(arithmetic.epsilon, precision.kept, precision.summing)
