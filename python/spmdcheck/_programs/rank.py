"""What one gloo rank does: it runs cases, and tells of each collective and each tensor as it goes."""

import contextlib
import ctypes
import datetime
import faulthandler
import io
import math
import os
import pickle
import re
import signal
import traceback
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import torch
import torch.distributed as dist
from torch.distributed.tensor import init_device_mesh
from torch.utils._python_dispatch import _disable_current_modes

from .._audit.torch.errors import REFUSAL, is_raised_by_statement
from .._kernels.launches import Stopped
from .._kernels.on_ranks import emulated
from .arithmetic import Arithmetic
from .collectives import watch
from .places import Place, is_users
from .run import Program
from .stack import path_of, phase_of
from .trace import Trace, Tracer
from .values import Case, Label

_DELIBERATE = (AssertionError, ValueError, NotImplementedError)
_ABOUT_SIZES = r"(?i)divisible|evenly|multiple of|must be|must have|requires?|at least|at most"
_NEEDS_A_GPU = r"not compiled with CUDA|NVIDIA driver|No CUDA GPUs|0 active drivers|require[sd]? CUDA"


@dataclass(frozen=True)
class Done:
    random_ops: set[str]
    epsilons: tuple[float, float]
    """Of the narrowest floats outside a backward pass, and of any."""
    is_mixed: bool
    trace: Trace | None


@dataclass(frozen=True)
class Raised:
    text: str
    places: tuple[Place, ...]
    """The innermost first."""
    module: str
    phase: str
    is_refusal: bool
    status: str = "rank_error"
    """Or how a kernel failed."""


def _is_refusal(error: BaseException) -> bool:
    """A `raise` or an `assert` that is about what the program takes, and no slip that ends in an exception."""
    text = f"{type(error).__name__} {error}".replace("NotImpl", "not impl")
    if not is_raised_by_statement(error):
        return bool(re.search(f"{REFUSAL}|{_NEEDS_A_GPU}", text))
    if is_users(traceback.extract_tb(error.__traceback__)[-1].filename):
        return isinstance(error, _DELIBERATE) or any(re.search(each, text) for each in (REFUSAL, _ABOUT_SIZES))
    return bool(re.search(f"{REFUSAL}|{_NEEDS_A_GPU}|divisible|evenly", text))


def raised(error: BaseException, round: int) -> Raised:
    frames = traceback.extract_tb(error.__traceback__)
    places = tuple(Place(each.filename, each.lineno or 0) for each in reversed(frames) if is_users(each.filename))
    line = next(iter(str(error).strip().splitlines()), "")[:300]
    phase = "backward" if any(each.name == "_engine_run_backward" for each in frames) else phase_of(round)
    calls = [each for each, _ in traceback.walk_tb(error.__traceback__) if each.f_code.co_name == "_call_impl"]
    module = path_of(calls[-1].f_locals["self"], calls[0].f_locals["self"]) if calls else ""
    if isinstance(error, Stopped):
        return Raised(error.args[1], places, module, phase, error.args[0] == "skipped", error.args[0])
    return Raised(f"{type(error).__name__}{': ' * bool(line)}{line}", places, module, phase, _is_refusal(error))


def _tensor_from(shape: tuple[int, ...], dtype: Any, data: bytearray) -> Any:
    return torch.frombuffer(data, dtype=dtype).reshape(shape) if data else torch.empty(shape, dtype=dtype)


class _Pickler(pickle.Pickler):
    """PyTorch's own way takes a millisecond for each tensor."""

    def reducer_override(self, value: Any) -> Any:
        if not isinstance(value, torch.Tensor):
            return NotImplemented
        plain = value.detach().resolve_conj().contiguous()
        data = bytearray(ctypes.string_at(plain.data_ptr(), plain.nbytes)) if plain.numel() else bytearray()
        return _tensor_from, (tuple(plain.shape), plain.dtype, data)


def pickled(value: Any) -> bytes:
    file = io.BytesIO()
    with _disable_current_modes():
        _Pickler(file).dump(value)
    return file.getvalue()


class Rank:
    def __init__(self, program: Program, rank: int, size: int, store: str, events: Any) -> None:
        self._stack_file = open(f"{store}.{rank}", "w")  # noqa: SIM115 (it lasts as long as the process)
        faulthandler.enable(self._stack_file, all_threads=False)
        faulthandler.register(signal.SIGUSR1, self._stack_file, all_threads=False)
        os.environ.update(GLOO_SOCKET_IFNAME="lo", RANK=str(rank), LOCAL_RANK=str(rank), WORLD_SIZE=str(size))
        patience = datetime.timedelta(hours=1)
        dist.init_process_group("gloo", init_method=f"file://{store}", rank=rank, world_size=size, timeout=patience)
        self._program, self._events, self._scratch = program, events, os.path.dirname(store)
        self._meshes: dict[Any, Any] = {}
        self._arithmetic = Arithmetic()
        self._watcher = watch(self._tell, lambda: self._arithmetic.round)

    def _tell(self, event: Any) -> None:
        self._events.send_bytes(pickled(event))

    def _mesh_of(self, case: Case) -> Any:
        if (key := (case.mesh, case.axes)) not in self._meshes:
            assert math.prod(case.mesh) == dist.get_world_size()
            self._meshes[key] = init_device_mesh("cpu", case.mesh, mesh_dim_names=case.axes)
        return self._meshes[key]

    def __call__(self, request: bytes) -> None:
        """Without the shapes that the dense program gave, it runs that."""
        case: Case
        shapes: Mapping[Label, Any] | None
        case, shapes, is_traced = pickle.loads(request)
        mesh = None if shapes is None else self._mesh_of(case)
        arithmetic = self._arithmetic = (Tracer if is_traced else Arithmetic)(case.default_dtype, case.is_random)
        device = emulated(case.seed, arithmetic, self._scratch) if case.launches else contextlib.nullcontext()
        try:
            with device, arithmetic:
                for label, value in self._program.run(case, mesh, shapes or {}, arithmetic):
                    if isinstance(arithmetic, Tracer):
                        arithmetic.observe(label, value)
                    self._tell((label, value))
        except BaseException as error:
            self._tell(raised(error, arithmetic.round))
        else:
            trace = arithmetic.finish() if isinstance(arithmetic, Tracer) else None
            epsilons = arithmetic.forward_epsilon, arithmetic.epsilon
            self._tell(Done(arithmetic.random_ops, epsilons, arithmetic.is_mixed, trace))
