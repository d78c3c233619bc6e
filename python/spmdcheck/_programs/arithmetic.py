"""How a program computes: in float64 with nothing left to chance, unless a case asks for its own dtypes or draws."""

import itertools
import os
import sys
from types import FrameType
from typing import Any

import torch
from torch.distributed.fsdp import MixedPrecisionPolicy
from torch.utils._python_dispatch import TorchDispatchMode, _get_current_dispatch_mode_stack

TORCH_FOLDER = os.path.dirname(torch.__file__) + os.sep
NARROW_DTYPES = (torch.float32, torch.float16, torch.bfloat16)
# These lie between a call and its op. Any other part of PyTorch asks for a dtype for reasons of its own.
_PASSAGES = ("eval_frame.py", "_compile.py", "_python_dispatch.py", "functional.py", "_tensor.py", "_ops.py")
_MIXERS = tuple(os.path.join(TORCH_FOLDER, "distributed", each) for each in ("fsdp", "algorithms"))
_UNIFORM = ("rand", "rand_like", "uniform", "exponential")
_WHOLE = ("randint", "randint_like", "random")
_NORMAL = ("randn", "randn_like", "normal")


def configure_torch() -> None:
    """For a process that does nothing else."""
    torch.set_num_threads(1)
    torch.set_default_dtype(torch.float64)
    torch.compiler.set_stance("force_eager")
    # On CPU DTensors, the fused attention takes a minute to be planned.
    torch.backends.cuda.enable_flash_sdp(False)
    torch.backends.mha.set_fastpath_enabled(False)
    for name in ("param_dtype", "reduce_dtype", "output_dtype"):
        setattr(MixedPrecisionPolicy, name, _dtype_unless_widened(name))


def _dtype_unless_widened(name: str) -> property:
    def get(policy: Any) -> Any:
        is_own = any(isinstance(each, Arithmetic) and not each.widens for each in _get_current_dispatch_mode_stack())
        return vars(policy).get(name) if is_own else None

    return property(get, lambda policy, dtype: vars(policy).update({name: dtype}))


def _torch_caller(frame: FrameType | None) -> str:
    """The file of PyTorch's that makes a call, or nothing if the user does."""
    while frame and (file := frame.f_code.co_filename).startswith(TORCH_FOLDER):
        if not file.endswith(_PASSAGES):
            return file
        frame = frame.f_back
    return ""


def _is_in_autocast() -> bool:
    """It does not count as enabled while it makes a cast."""
    torch.autocast_increment_nesting()
    return bool(torch.autocast_decrement_nesting())


def _drawn(op: Any, args: Any, kwargs: Any) -> Any:
    """A call moves its generator by the same amount whatever its size, much as on a GPU, or in a DTensor there."""
    given = (each for each in (*args, *kwargs.values()) if isinstance(each, torch.Generator))
    generator = next(given, torch.default_generator)
    seed = int(torch.randint(2**62, (), generator=generator))
    state = generator.get_state()
    generator.manual_seed(seed)
    try:
        return op(*args, **kwargs)
    finally:
        generator.set_state(state)


def _grouped_mm(left: Any, right: Any, offs: Any = None, bias: Any = None, out_dtype: Any = None) -> Any:
    """PyTorch has none for float64."""
    if offs is None:
        return left @ right
    parts = [slice(start, end) for start, end in itertools.pairwise([0, *offs.tolist()])]
    if left.ndim == right.ndim:
        return torch.stack([left[:, part] @ right[part] for part in parts])
    result = left.new_zeros(left.shape[-2], right.shape[-1])
    for group, part in enumerate(parts):
        if left.ndim == 2:
            result[part] = left[part] @ right[group]
        else:
            result[:, part] = left[group] @ right[:, part]
    return result


class Arithmetic(TorchDispatchMode):  # type: ignore[misc]
    """Ranks cannot draw what one device does, so while there is a `chance`, random ops give a constant near that."""

    supports_higher_order_operators = True

    def __init__(self, default_dtype: Any = None, is_random: bool = False) -> None:
        """These are as in a case. It sets the default dtype of the process."""
        super().__init__()
        torch.set_default_dtype(default_dtype or torch.float64)
        self.widens, self._is_random = default_dtype is None, is_random
        self.round = -1
        self.chance: float | None = None
        self.random_ops: set[str] = set()
        self.is_training = False
        """Whether autograd has been asked to follow a parameter."""
        self.epsilon = self.forward_epsilon = torch.finfo(torch.float64).eps
        """Of the narrowest floats that were computed: at all, and outside a backward pass."""
        self.is_mixed = False
        """Whether PyTorch has been told to narrow them, by autocast, a policy of FSDP's or a hook of DDP's."""

    def __torch_dispatch__(self, op: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        is_planning = torch._C._get_dispatch_mode(torch._C._TorchDispatchModeKey.FAKE) is not None
        if is_planning or not isinstance(op, torch._ops.OpOverload):
            return op(*args, **kwargs)
        if not self.is_training and self.round >= 0 and torch.is_grad_enabled() and "detach" not in op.name():
            self.is_training = any(isinstance(each, torch.nn.Parameter) and each.requires_grad for each in args)
        if kwargs.get("dtype") in NARROW_DTYPES:
            caller = _torch_caller(sys._getframe(1))
            if self.widens and not caller:
                with self:
                    return op(*args, **kwargs | {"dtype": torch.float64})
            is_asked = caller.startswith(_MIXERS) or _is_in_autocast()
            self.is_mixed |= is_asked and kwargs["dtype"] != torch.float32
        is_narrow_literal = op is torch.ops.aten.lift_fresh.default and args[0].dtype in NARROW_DTYPES
        if is_narrow_literal and self.widens and not _torch_caller(sys._getframe(1)):
            return args[0].double()
        # A DTensor then makes its calls on plain tensors, which come back here.
        if any(each.__torch_dispatch__ is not torch.Tensor.__torch_dispatch__ for each in types):
            return NotImplemented
        return self.compute(op, args, kwargs)

    def _note_rounding(self, op: Any, args: Any, result: Any) -> None:
        if op.namespace == "c10d" and "reduce" in op.name():
            result = args[0][0] if isinstance(args[0], list) else args[0]
        is_narrow = isinstance(result, torch.Tensor) and result.dtype in NARROW_DTYPES and result.numel()
        if is_narrow and self.round >= 0 and not op.is_view and op.name() != "aten::clone":
            self.epsilon = max(self.epsilon, epsilon := torch.finfo(result.dtype).eps)
            if torch._C._current_graph_task_id() == -1:
                self.forward_epsilon = max(self.forward_epsilon, epsilon)

    def compute(self, op: Any, args: Any, kwargs: Any) -> Any:
        if self._is_random and self.round >= 0 and torch.Tag.nondeterministic_seeded in op.tags:
            return _drawn(op, args, kwargs)
        result = (_grouped_mm if op.name() == "aten::_grouped_mm" else op)(*args, **kwargs)
        self._note_rounding(op, args, result)
        if self.chance is None or torch.Tag.nondeterministic_seeded not in op.tags:
            return result
        name = op.overloadpacket.__name__.rstrip("_")
        if name == "bernoulli":
            result.fill_(1)
        elif name == "native_dropout" and args[2] is not False and args[1] < 1:
            result = args[0] / (1 - args[1]), torch.ones_like(result[1])
        elif name == "normal" and any(isinstance(each, torch.Tensor) for each in args[: 2 * (op.name()[-1] != "_")]):
            result.copy_(args[0] + self.chance * (args[1] if len(args) > 1 else 1))
        elif name in _UNIFORM or name in _NORMAL:
            low, high = (*args[1:3], *(0, 1)[len(args) - 1 :])[:2] if name == "uniform" else (0, 1)
            result.fill_(low + self.chance * (high - low))
        elif name in _WHOLE and (bounds := [each for each in args if type(each) is int]):
            low, high = [0, *bounds][-2:]
            result.fill_(low + int(self.chance * (high - low)))
        elif name == "randperm":
            result.copy_(torch.arange(len(result)))
        elif name == "multinomial":
            likeliest = args[0].argsort(dim=-1, descending=True)
            result.copy_(likeliest[..., : 1 if args[2:3] == (True,) else result.shape[-1]])
        else:
            return result
        self.random_ops.add(name)
        return result
