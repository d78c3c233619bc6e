"""Tells a clear refusal from a fault, and one fault from another."""

import re
import traceback
from dataclasses import dataclass

REFUSAL = (
    r"(?i)not (yet |currently )?(support|implemented)|unsupported|only supports?|n't support"
    r"|no (valid )?sharding strategy|please (re)?(distribute|shard)|redistribute the tensor"
    r"|requires? redistribution|without redistribution|cannot use ReduceOp"
)
"""Of an exception's type and message. Reproducers have it too."""
_WRAPPER = re.compile(r"Sharding propagation failed (for|on)")


@dataclass(frozen=True)
class Raised:
    message: str
    cause: str
    """The type, the function that raised it, and the first words, without what varies from case to case."""
    is_refusal: bool


def raised(error: BaseException) -> Raised:
    is_refusal = bool(re.search(REFUSAL, f"{type(error).__name__} {error}".replace("NotImpl", "not impl")))
    while error.__cause__ is not None and _WRAPPER.search(str(error)):
        error = error.__cause__
    kind = type(error).__name__
    line = next(iter(str(error).strip().splitlines()), "")
    frames = [frame for frame in traceback.extract_tb(error.__traceback__) if "distributed/tensor" in frame.filename]
    bare = re.sub(
        r"^[\w.]+\(\):|\([^()]*\)|\[[^][]*\]|aten[.:]+[\w.]+|\w*\d\w*|\b(Long|Int|Bool|Float|Double|Half)\b", " ", line
    )
    words = re.findall(r"[A-Za-z_]+", bare)[:6]
    # Whether dispatch is on the stack when a local op fails depends only on what was cached.
    place = f" in {frames[-1].name}" if frames and not frames[-1].filename.endswith("_dispatch.py") else ""
    return Raised(f"{kind}: {line[:300]}", " ".join([f"{kind}{place}", *words]), is_refusal)
