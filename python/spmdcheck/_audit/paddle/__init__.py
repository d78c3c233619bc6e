"""The audit of Paddle's SPMD rules. Every other module here imports paddle."""

from ..findings import Framework
from ..installed import driving


def load() -> Framework:
    with driving("paddle", "Paddle", "paddlepaddle") as paddle:
        if not hasattr(paddle.base.core, "get_phi_spmd_rule"):
            raise RuntimeError("it does not expose its rules, so write its decisions as claims and `check` those")
        from .search import Paddle

        return Paddle()
