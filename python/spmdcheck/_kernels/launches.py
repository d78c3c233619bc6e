"""Triton, with the emulator for its driver."""

import ctypes
import importlib.metadata
import os
import re
import struct
import sys
import time
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from types import SimpleNamespace
from typing import Any

import torch

from .. import _core
from .._programs.places import is_users, short_path
from .stand_ins import CAPABILITY, MULTIPROCESSORS, SHARED_BYTES, Settings, install_stand_ins

_OLDEST = (3, 6)
_MOST_BYTES = 2**35
_FORMATS = {"fp16": "e", "fp32": "f", "f32": "f", "fp64": "d"}


class Stopped(BaseException):
    """A launch has ended with a failure's name and its message. No wrapper may catch this."""


@dataclass
class Launches:
    """How those of one call are run, and what they showed."""

    garbage: int = 0xFF
    reverses_warps: bool = False
    reverses_blocks: bool = False
    schedule: int = 0
    most_steps: int = 0
    fresh: dict[int, Any] = field(default_factory=dict)
    names: dict[int, str] = field(default_factory=dict)
    patterns: dict[int, bytes] = field(default_factory=dict)
    """These three are by storage."""
    on_launch: Callable[[list[Any], list[Any]], None] | None = None
    """It is given the tensors that a launch has changed, and its others."""

    count: int = 0
    steps: int = 0
    races: list[str] = field(default_factory=list)
    has_race_between_blocks: bool = False
    garbage_read: str = ""
    constants: Counter[int] = field(default_factory=Counter)
    codes: set[str] = field(default_factory=set)
    pinned: dict[int, Any] = field(default_factory=dict)
    """Tensors whose addresses the wrapper has asked for. Any launch may use them."""


class Current:
    launches = Launches()
    is_in_triton = False
    compiling = 0.0
    """The processor's seconds so far in launches that had to be compiled."""


def require_triton() -> Any:
    try:
        import triton
    except ImportError:
        raise _core.InputError("checking a function needs Triton: pip install 'spmdcheck[triton]'") from None
    version = getattr(triton, "__version__", "") or importlib.metadata.version("triton")
    if tuple(map(int, re.findall(r"\d+", version)[:2])) < _OLDEST:
        raise _core.InputError(f"Triton {version} is too old; spmdcheck needs {'.'.join(map(str, _OLDEST))} or later")
    if triton.knobs.runtime.interpret:
        raise _core.InputError("TRITON_INTERPRET is set, so Triton compiles nothing that could be checked; unset it")
    return triton


def watch_triton() -> None:
    """Notes the code and the constants of each launch."""
    function = require_triton().runtime.jit.JITFunction
    launch = function.run
    compiled: set[str] = set()

    def run(*args: Any, **kwargs: Any) -> Any:
        began = time.process_time()
        was_in_triton, Current.is_in_triton = Current.is_in_triton, True
        try:
            kernel = launch(*args, **kwargs)
        finally:
            Current.is_in_triton = was_in_triton
        if kernel is not None and not kwargs.get("warmup"):
            Current.compiling += (time.process_time() - began) * (kernel.hash not in compiled)
            compiled.add(kernel.hash)
            Current.launches.count += 1
            Current.launches.codes.add(kernel.asm["ptx"])
            Current.launches.constants.update(each for each in kernel.src.constants.values() if type(each) is int)
        return kernel

    function.run = run


def _flattened(name: str, kind: Any, value: Any) -> Iterator[tuple[str, str, Any]]:
    if isinstance(kind, tuple):
        for at, (own, each) in enumerate(zip(kind, value, strict=True)):
            yield from _flattened(f"{name}[{at}]", own, each)
    elif kind.startswith("tensordesc"):
        # Before sm_90 it is a pointer and numbers. Only newer versions have the second flag.
        flags = [value.padding == "nan", *([value.round_f32_to_tf32] if hasattr(value, "round_f32_to_tf32") else [])]
        yield name, "*", value.base
        for number in (*value.shape, *value.strides, *flags, *value.shape, *value.strides):
            yield name, "i64", number
    elif kind != "constexpr":
        yield name, kind, value


def _bits(kind: str, value: Any) -> int:
    if kind == "bf16":
        return int(torch.tensor(value, dtype=torch.bfloat16).view(torch.uint16))
    if kind in _FORMATS:
        dtype = {"e": torch.float16, "f": torch.float32, "d": torch.float64}[_FORMATS[kind]]
        return int.from_bytes(struct.pack(_FORMATS[kind], torch.tensor(value, dtype=dtype).item()), "little")
    return int(value or 0) % 2**64


def _bytes_in(tensor: Any) -> bytes:
    return ctypes.string_at(tensor.untyped_storage().data_ptr(), tensor.untyped_storage().nbytes())


def _site() -> str:
    frame: Any = sys._getframe(1)
    while frame.f_back and not is_users(frame.f_code.co_filename):
        frame = frame.f_back
    return f"{short_path(frame.f_code.co_filename)}:{frame.f_lineno}"


class _Device:
    def __init__(self, library: str) -> None:
        self._emulator, self._library = _core.Emulator(), library

    def load(self, name: str, ptx: bytes, shared: int, device: int) -> tuple[int, Any, int, int, int]:
        """As Triton wants it: a module, a function, registers, spills and the most threads."""
        return 1, (name, self._emulator.load(ptx.decode(), self._library)), 32, 0, 1024

    def address_of(self, tensor: Any, among: dict[int, Any]) -> int:
        among.setdefault(key := tensor.untyped_storage()._cdata, tensor)
        try:
            start = self._emulator.address_of(list(among).index(key))
        except ValueError as error:
            raise Stopped("skipped", str(error)) from None
        return int(start + tensor.storage_offset() * tensor.itemsize)

    def data_ptr(self, tensor: Any) -> int:
        return self.address_of(tensor, {} if Current.is_in_triton else Current.launches.pinned)

    def launch(self, kernel: Any, grid: tuple[int, ...], metadata: Any, arguments: list[tuple[str, str, Any]]) -> None:
        state = Current.launches
        tensors, values = dict(state.pinned), []
        names: dict[int, str] = {}
        for name, kind, value in arguments:
            value = getattr(value, "base", value) if kind.startswith("*") else value
            if isinstance(value, torch.Tensor):
                values.append(self.address_of(value, tensors))
                names.setdefault(value.untyped_storage()._cdata, name)
            else:
                values.append(_bits(kind, value))
        is_sampled = Settings.device == "meta"
        buffers = []
        for key, tensor in tensors.items():
            storage, name = tensor.untyped_storage(), names.get(key, "a tensor")
            if storage.nbytes() > _MOST_BYTES:
                raise Stopped("skipped", "a tensor is larger than any device")
            is_whole = tensor.is_contiguous() and storage.nbytes() == tensor.numel() * tensor.itemsize
            name = "the storage of " * (not is_whole) + name
            address = 0 if is_sampled else storage.data_ptr()
            is_fresh = key in state.fresh and tensor.dtype != torch.bool
            pattern = state.patterns.get(key, b"")
            buffers.append(_core.PtxBuffer(name, storage.nbytes(), tensor.itemsize, address, is_fresh, pattern))
        threads, order = 32 * metadata.num_warps, (state.reverses_warps, state.reverses_blocks)
        left = state.most_steps - state.steps * (not is_sampled)
        settings = (*order, state.garbage, state.schedule, left, is_sampled)
        launch = _core.PtxLaunch(kernel[0], grid, threads, metadata.shared, values, buffers, _site(), *settings)
        before = {key: _bytes_in(each) for key, each in tensors.items() if state.on_launch}
        ending, steps, races, is_between_blocks, garbage_read = self._emulator.run(kernel[1], launch)
        state.steps += steps
        state.races += [each for each in races if each not in state.races]
        state.has_race_between_blocks |= is_between_blocks
        state.garbage_read = state.garbage_read or garbage_read
        if ending:
            is_too_long = ending[0] == "skipped" and steps >= left
            raise Stopped(ending[0], "the launches were more work than a case is given" if is_too_long else ending[1])
        if state.on_launch:
            changed = {key for key, each in tensors.items() if _bytes_in(each) != before[key]}
            state.on_launch(
                [tensors[key] for key in tensors if key in changed],
                [tensors[key] for key in tensors if key not in changed],
            )


def emulate_triton(scratch: str) -> None:
    """From here on, this process has a GPU. `scratch` is a folder for what it compiles."""
    triton = require_triton()
    from triton.backends.compiler import GPUTarget
    from triton.backends.driver import DriverBase
    from triton.backends.nvidia.compiler import CUDABackend

    device = _Device(os.path.realpath(os.path.dirname(triton.__file__)))
    properties = {"max_shared_mem": SHARED_BYTES, "multiprocessor_count": MULTIPROCESSORS, "max_num_regs": 65536}

    class Launcher:
        def __init__(self, source: Any, metadata: Any) -> None:
            self._signature, self._metadata = source.signature, metadata

        def __call__(self, x: int, y: int, z: int, stream: int, kernel: Any, *rest: Any) -> None:
            if self._metadata.global_scratch_size:
                raise _core.InputError(f"{kernel[0]} needs global scratch memory, so there is no verdict")
            given = zip(self._signature.items(), rest[4:], strict=True)
            arguments = [each for (name, kind), value in given for each in _flattened(name, kind, value)]
            if min(x, y, z) > 0:
                device.launch(kernel, (int(x), int(y), int(z)), self._metadata, arguments)

    class Driver(DriverBase):  # type: ignore[misc]
        launcher_cls = Launcher
        utils = SimpleNamespace(
            load_binary=device.load,
            unload_module=lambda module: None,
            get_device_properties=lambda device: properties | {"warpSize": 32},
        )
        is_active = classmethod(lambda cls: True)
        map_python_to_cpp_type = staticmethod(str)
        get_current_target = staticmethod(lambda: GPUTarget("cuda", 10 * CAPABILITY[0] + CAPABILITY[1], 32))
        get_active_torch_device = staticmethod(lambda: torch.device("cuda", 0))
        get_current_device = get_current_stream = staticmethod(lambda device=0: 0)
        get_benchmarker = staticmethod(lambda: None)

    triton.runtime.driver.set_active(Driver())
    # Triton's own cache must not get PTX for machine code. Nor does it tell a file from a copy elsewhere.
    triton.knobs.cache.dir = os.path.join(scratch, "triton")
    triton.knobs.compilation.disable_line_info = False
    CUDABackend.make_cubin = lambda self, source, *rest: source.encode()
    install_stand_ins()
    Settings.address_of = device.data_ptr
    watch_triton()
