"""Tells a clear refusal from a fault, and one fault from another."""

import re
import traceback
from dataclasses import dataclass

REFUSAL = r"(?i)NotImplementedError|IndivisibleError|unimplemented|not (yet )?(supported|implemented)|unsupported"
"""Of an exception's type and message. Reproducers have it too."""
TYPE_REFUSAL = r"^ShardingTypeError|^(Value|Type|DuplicateSpec)Error.*(shard|spec|mesh)"
"""In explicit mode, a sharding is part of an array's type, and JAX rejects calls whose types do not fit."""


@dataclass(frozen=True)
class Failed:
    message: str
    cause: str
    """Without what varies from case to case."""
    is_refusal: bool = False
    is_hang: bool = False


def _first_words(line: str) -> str:
    bare = re.sub(
        r"during context|%\S+|\w+\[[^][]*\](\{[^{}]*\})?|\([^()]*\d[^()]*\)|\S*/|\b\w*\d\w*|'[ab]'|\bNone\b", " ", line
    )
    return " ".join(re.findall(r"[A-Za-z_]+(?:\.cc|\.h\b)?", bare)[:10])


def raised(error: Exception, is_explicit: bool) -> Failed:
    text = f"{type(error).__name__}: {' '.join(str(error).split())}"
    if not str(error).strip():
        text = f"{type(error).__name__} in {traceback.extract_tb(error.__traceback__)[-1].name}"
    is_refusal = bool(re.search(f"{REFUSAL}|{TYPE_REFUSAL}" if is_explicit else REFUSAL, text))
    return Failed(re.sub(r",? (metadata=|Suspected Python).*", "", text)[:400], _first_words(text), is_refusal)


def lost(how: str, log: str) -> Failed:
    """XLA logs the check that failed before it aborts."""
    if check := re.search(r"^F\d{4} [\d:.]+ +\d+ ([\w.]+):\d+\] (.*)", log, re.MULTILINE):
        line = f"{check[1]}: {check[2][:300].strip()}"
        return Failed(f"the process {how}: {line}", f"aborts in {_first_words(line)}")
    return Failed(
        f"the process {how}", "hangs" if how == "hung" else how.replace("crashed", "crashes"), False, how == "hung"
    )
