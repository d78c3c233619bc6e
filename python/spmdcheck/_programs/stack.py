"""Where in the user's code a rank is."""

import os
from types import FrameType
from typing import Any, NamedTuple

import torch

from .places import Place, is_users

_ENTRY = os.path.join(os.path.dirname(__file__), "run.py")


class Stack(NamedTuple):
    places: tuple[Place, ...] = ()
    """The innermost first."""
    helpers: int = 0
    """How many of them are within the forward of an autograd.Function."""
    module: Any = None
    root: Any = None
    """The innermost module that is being called, and the outermost."""

    @property
    def place(self) -> Place | None:
        return next(iter(self.places[self.helpers :] or self.places), None)


def path_of(module: Any, root: Any) -> str:
    return "" if root is None else next((name for name, each in root.named_modules() if each is module), "")


def phase_of(round: int) -> str:
    return "backward" if torch._C._current_graph_task_id() != -1 else "loading" if round < 0 else "forward"


def engine_at(frame: FrameType | None) -> FrameType | None:
    """The frame that started the backward pass."""
    while frame and frame.f_code.co_name != "_engine_run_backward":
        frame = frame.f_back
    return frame


def stack_at(frame: FrameType | None, end: FrameType | None = None) -> Stack:
    places: list[Place] = []
    helpers, modules = 0, []
    while frame and frame is not end and (code := frame.f_code).co_filename != _ENTRY:
        if is_users(code.co_filename):
            places.append(Place(code.co_filename, frame.f_lineno))
            # That of an autograd.Function is static.
            if code.co_name == "forward" and code.co_varnames[:1] != ("self",):
                helpers = len(places)
        elif code is torch.nn.Module._call_impl.__code__:
            modules.append(frame.f_locals["self"])
        frame = frame.f_back
    return Stack(tuple(places), helpers, *modules[:1], *modules[-1:])
