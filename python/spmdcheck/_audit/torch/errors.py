"""Tells a clear refusal from a fault, and one fault from another."""

import dis
import os
import re
import traceback
from dataclasses import dataclass, replace
from types import CodeType

import torch

REFUSAL = (
    r"(?i)not (yet |currently )?(support|implemented)|unsupported|only supports?|n't support"
    r"|no (valid )?sharding strategy|please (re)?(distribute|shard)|redistribute the tensor"
    r"|requires? redistribution|without redistribution|cannot use ReduceOp"
)
"""Of an exception's type and message. Reproducers have it too."""
_TORCH = os.path.dirname(torch.__file__) + os.sep
_DESCRIPTION = "spmdcheck_description"
_WRAPPER = re.compile(r"Sharding propagation failed (for|on)")


@dataclass(frozen=True)
class Raised:
    message: str
    cause: str
    """The type, the function that raised it, and the first words, without what varies from case to case."""
    is_refusal: bool
    is_deliberate: bool = False
    """Whether a strategy or a function of the user's raised it on purpose."""


def first_words(line: str) -> str:
    """Without what varies from case to case."""
    bare = re.sub(
        r"^[\w.]+\(\):|\([^()]*\)|\[[^][]*\]|aten[.:]+[\w.]+|\w*\d\w*|\b(Long|Int|Bool|Float|Double|Half)\b", " ", line
    )
    return " ".join(re.findall(r"[A-Za-z_]+", bare)[:6])


def is_raised_by_statement(error: BaseException) -> bool:
    """By a `raise` or an `assert`, as opposed to a slip that ends in an exception."""
    last = error.__traceback__
    while last and last.tb_next:
        last = last.tb_next
    return last is not None and last.tb_frame.f_code.co_code[last.tb_lasti] == dis.opmap["RAISE_VARARGS"]


def _codes(error: BaseException) -> list[CodeType]:
    return [frame.f_code for frame, _ in traceback.walk_tb(error.__traceback__)]


def _is_deliberate(error: BaseException) -> bool:
    """An op's own complaint about its pieces is not: a wrong strategy gave it those."""
    files = [code.co_filename for code in _codes(error)]
    between = [file.removeprefix(_TORCH) for file in files if file.startswith(_TORCH) and "/nn/" not in file]
    is_strategy = "distributed/tensor/_sharding_prop.py" in between and not any("fake" in each for each in between)
    return is_raised_by_statement(error) and not files[-1].startswith(_TORCH) and (is_strategy or not between)


def keep_description(error: Exception) -> Exception:
    """A copy of it on another rank has no traceback, and is to be described in the same way."""
    vars(error).setdefault(_DESCRIPTION, raised(error))
    return error


def raised(error: BaseException) -> Raised:
    is_refusal = bool(re.search(REFUSAL, f"{type(error).__name__} {error}".replace("NotImpl", "not impl")))
    while error.__cause__ is not None and _WRAPPER.search(str(error)):
        error = error.__cause__
    if isinstance(kept := vars(error).get(_DESCRIPTION), Raised):
        return replace(kept, is_refusal=is_refusal)
    kind = type(error).__name__
    line = next(iter(str(error).strip().splitlines()), "")
    frames = [code for code in _codes(error) if "distributed/tensor" in code.co_filename]
    # Whether dispatch is on the stack when a local op fails depends only on what was cached.
    place = f" in {frames[-1].co_name}" if frames and not frames[-1].co_filename.endswith("_dispatch.py") else ""
    cause = f"{kind}{place} {first_words(line)}".strip()
    return Raised(f"{kind}: {line[:300]}", cause, is_refusal, _is_deliberate(error))
