"""The audit of PyTorch's DTensor. Every other module here imports torch."""

from ..findings import Framework
from ..installed import driving

_OLDEST = (2, 8)


def require_torch() -> None:
    with driving("torch", "PyTorch", "torch") as torch:
        if tuple(int(part) for part in torch.__version__.split(".")[:2]) < _OLDEST:
            raise RuntimeError("the oldest that can be audited is {}.{}".format(*_OLDEST))
        if not torch.distributed.is_available() or not torch.distributed.is_gloo_available():
            raise RuntimeError("it was built without gloo")
        from .framework import try_out

        try_out()


def load() -> Framework:
    require_torch()
    with driving("torch", "PyTorch", "torch"):
        from .framework import Torch

        return Torch()
