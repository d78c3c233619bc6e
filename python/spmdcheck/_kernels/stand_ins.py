"""Makes a PyTorch without CUDA pass for one with it. Only a process that ends with the check may call this."""

import contextlib
import functools
import os
import sys
from collections.abc import Callable
from types import SimpleNamespace
from typing import Any

import torch
from torch._library.custom_ops import OPDEFS
from torch.utils._device import _device_constructors

CAPABILITY = (8, 9)
"""The first whose Triton has both kinds of fp8."""
MULTIPROCESSORS = 2
SHARED_BYTES = 163 << 10

_NAME, _MEMORY = "spmdcheck emulator", 80 << 30
_PROPERTIES = SimpleNamespace(
    name=_NAME,
    major=CAPABILITY[0],
    minor=CAPABILITY[1],
    multi_processor_count=MULTIPROCESSORS,
    total_memory=_MEMORY,
    warp_size=32,
    regs_per_multiprocessor=65536,
    max_threads_per_multi_processor=2048,
    max_threads_per_block=1024,
    shared_memory_per_block=48 << 10,
    shared_memory_per_block_optin=SHARED_BYTES,
    shared_memory_per_multiprocessor=164 << 10,
    L2_cache_size=40 << 20,
)
_LIKE = ("empty", "zeros", "ones", "full", "rand", "randn", "randint")
_NEW = ("empty", "empty_strided", "zeros", "ones", "full", "tensor")
_NOT_FOOLED = (os.path.dirname(torch.__file__) + os.sep, os.path.dirname(os.path.dirname(__file__)) + os.sep)


class Settings:
    device = "cpu"
    """What takes the place of "cuda". It is "meta" for tensors that are too large to store."""
    address_of: Callable[[Any], int] | None = None


class _Idle(contextlib.nullcontext[None]):
    """A device, a stream or an event. All work is done when its call returns."""

    cuda_stream = 0

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__()

    def __getattr__(self, name: str) -> Callable[..., Any]:
        return lambda *args, **kwargs: self


def _for_users(own: Callable[..., Any], stand_in: Callable[..., Any]) -> Callable[..., Any]:
    """PyTorch's own Python needs the truth."""

    def call(*args: Any, **kwargs: Any) -> Any:
        return (own if sys._getframe(1).f_code.co_filename.startswith(_NOT_FOOLED) else stand_in)(*args, **kwargs)

    return call


def _moved(value: Any, is_device: bool = False) -> Any:
    is_cuda = isinstance(value, str | torch.device) and str(value).startswith("cuda")
    return Settings.device if is_cuda or (is_device and type(value) is int) else value


def _without_cuda(function: Callable[..., Any], has_positional_device: bool = False) -> Callable[..., Any]:
    @functools.wraps(function)
    def call(*args: Any, **kwargs: Any) -> Any:
        kwargs = {name: _moved(each, True) if name == "device" else each for name, each in kwargs.items()}
        kwargs.pop("pin_memory", None)
        return function(*(map(_moved, args) if has_positional_device else args), **kwargs)

    return call


def install_stand_ins() -> None:
    tensor, plain = torch.Tensor, torch._C.TensorBase
    own = {id(each) for each in _device_constructors()}
    makers = {name for name, each in vars(torch).items() if id(each) in own}
    for name in {*makers, "normal", "asarray", *(f"{each}_like" for each in _LIKE)}:
        setattr(torch, name, _without_cuda(getattr(torch, name)))
    for name in _NEW:
        setattr(tensor, f"new_{name}", _without_cuda(getattr(tensor, f"new_{name}")))
    tensor.to = _without_cuda(plain.to, has_positional_device=True)
    tensor.cuda = lambda self, *args, **kwargs: self.to(Settings.device)
    tensor.pin_memory = lambda self: self
    tensor.get_device = _for_users(plain.get_device, lambda self: 0)
    tensor.data_ptr = _for_users(plain.data_ptr, lambda self: (Settings.address_of or plain.data_ptr)(self))
    tensor.is_cuda = property(_for_users(plain.is_cuda.__get__, lambda self: True))
    tensor.is_cpu = property(_for_users(plain.is_cpu.__get__, lambda self: False))
    tensor.device = property(_for_users(plain.device.__get__, lambda self: torch.device("cuda", 0)))
    answers = {
        "is_available": True,
        "is_bf16_supported": True,
        "is_current_stream_capturing": False,
        "device_count": 1,
        "current_device": 0,
        "get_device_capability": CAPABILITY,
        "get_device_name": _NAME,
        "get_device_properties": _PROPERTIES,
        "mem_get_info": (_MEMORY, _MEMORY),
    }
    answers |= dict.fromkeys(("synchronize", "set_device", "empty_cache"))
    answers |= dict.fromkeys(("current_stream", "default_stream", "stream"), _Idle())
    for name, answer in answers.items():
        setattr(torch.cuda, name, _for_users(getattr(torch.cuda, name), functools.partial(_give, answer)))
    torch.cuda.device = torch.cuda.device_of = torch.cuda.Stream = torch.cuda.Event = _Idle


def _give(answer: Any, *args: Any, **kwargs: Any) -> Any:
    return answer


def lend_cuda_kernels() -> None:
    """Each custom op that has a kernel for CUDA runs that on the CPU's tensors too."""
    for op in list(OPDEFS.values()):
        if (own := op._backend_fns.get("cuda")) and op._backend_fns.get("cpu") is not own:
            op.register_kernel("cpu", own)
            op._backend_fns["cpu"] = own
