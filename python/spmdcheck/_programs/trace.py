"""Records each op of a run: its values, where they came from, and the line that made it."""

import linecache
import re
import sys
from dataclasses import dataclass, field
from typing import Any

import torch
from torch.utils._python_dispatch import _disable_current_modes

from .arithmetic import Arithmetic
from .collectives import kind_of
from .fused import values_within
from .stack import Stack, engine_at, phase_of, stack_at
from .values import Label, tensors_in

_MOST_ELEMENTS = 8_000_000
_UNWRITTEN = ("empty", "new_empty", "resize", "set_")
_UNREAD = ("_like", "new_zeros", "new_ones", "new_full", "zero_", "wait_tensor")


@dataclass
class Op:
    """One output of one call."""

    name: str
    output: int
    round: int
    phase: str
    stack: Stack
    """In a backward pass, there is one only where the user's own code runs."""
    forward: Stack
    """In a backward pass, that of the op whose gradient this computes, or else of the call of backward()."""
    inputs: list[int]
    is_collective: bool
    value: Any = None
    cuts: bool = False
    """Whether it reads a tensor that autograd follows, and gives one that autograd does not."""
    seed: int | None = None
    """Of the default generator, if it is a random op."""
    overload: str = ""

    @property
    def is_move(self) -> bool:
        """Whether it only copies values, or is a collective."""
        return self.is_collective or bool(re.search(r"clone|copy|cat$|stack$|pad_nd", self.name))


@dataclass
class Trace:
    ops: list[Op] = field(default_factory=list)
    given: list[Any] = field(default_factory=list)
    """What ops read that no op had written, and what fused ops compute on the way."""
    writers: dict[Label, int] = field(default_factory=dict)
    """For a loaded parameter, the op that first reads it."""


def _storage(tensor: Any) -> Any:
    return tensor.untyped_storage() if tensor.layout == torch.strided and not tensor.is_meta else None


def _written(op: Any, args: Any, kwargs: Any, result: Any) -> list[Any]:
    """The tensors to which a call gives new values."""
    if op.namespace == "c10d":
        return list(tensors_in(args[0]).values())
    arguments = op._schema.arguments
    given = dict(zip((each.name for each in arguments), args, strict=False)) | kwargs
    changed = [given.get(each.name) for each in arguments if each.alias_info and each.alias_info.is_write]
    return list(tensors_in(changed or result).values())


def _is_written_out(stack: Stack) -> bool:
    """Autograd detaches tensors of its own accord too, when it saves them."""
    return bool(re.search(r"\.(detach|data)\b", linecache.getline(*stack.places[0])))


class Tracer(Arithmetic):
    def __init__(self, default_dtype: Any, is_random: bool) -> None:
        super().__init__(default_dtype, is_random)
        self._trace = Trace()
        self._writers: dict[Any, int | None] = {}
        """By storage, which this keeps alive."""
        self._pending: dict[Any, list[tuple[Op, Any]]] = {}
        """A collective's result is there only once it is waited for, so it is copied when it is next read."""
        self._forward: dict[int, Stack] = {}
        self._unread: dict[Any, Label] = {}
        self._numbers: list[int] = []
        """The ops whose values were last read as Python floats."""
        self._numbers_at: Stack | None = None
        self._root: Any = None
        self._stepping_in = -1
        self._room = _MOST_ELEMENTS

    def _copy(self, tensor: Any) -> Any:
        self._room -= tensor.numel()
        if self._room < 0 or tensor.untyped_storage().nbytes() == 0 or tensor.is_complex():
            return None
        return tensor.detach().clone()

    def _settle(self, storage: Any) -> None:
        for op, tensor in self._pending.pop(storage, ()):
            op.value = self._copy(tensor)

    def _read(self, tensor: Any) -> int | None:
        if (storage := _storage(tensor)) is None:
            return None
        self._settle(storage)
        if storage not in self._writers:
            self._writers[storage] = None
            self._trace.given.append(self._copy(tensor))
        return self._writers[storage]

    def _phase(self, stack: Stack) -> str:
        if (phase := phase_of(self.round)) == "backward":
            self._stepping_in = self.round
        return "step" if phase == "forward" and self._stepping_in == self.round and stack.module is None else phase

    def compute(self, op: Any, args: Any, kwargs: Any) -> Any:
        engine = engine_at(sys._getframe()) if phase_of(self.round) == "backward" else None
        stack = stack_at(sys._getframe(), engine)
        phase, name = self._phase(stack), op.overloadpacket.__name__
        self._forward.setdefault(torch.autograd._get_sequence_nr() - 1, stack)
        if self._root is None and phase == "forward":
            self._root = stack.root
        is_followed = phase == "forward" and torch.is_grad_enabled() and bool(stack.places)
        if is_followed and name == "detach" and args[0].requires_grad and _is_written_out(stack):
            source = [writer for writer in [self._read(args[0])] if writer is not None]
            self._trace.ops.append(
                Op("aten.detach", 0, self.round, phase, stack, Stack(), source, is_collective=False, cuts=True)
            )
        # gloo ends some collectives by copying from a buffer of its own.
        is_delivery = name == "copy_" and _storage(args[0]) in self._pending and _storage(args[1]) not in self._writers
        if op.is_view or is_delivery or name in ("_unsafe_view", "wait_tensor", "_wrap_tensor_autograd", "lift_fresh"):
            return super().compute(op, args, kwargs)
        read = (
            []
            if name.endswith(_UNREAD)
            else tensors_in([args, {k: v for k, v in kwargs.items() if k != "out"}]).values()
        )
        inputs = [writer for tensor in read if (writer := self._read(tensor)) is not None]
        if name == "_local_scalar_dense" and args[0].is_floating_point() and stack.places:
            self._numbers = (self._numbers if stack == self._numbers_at else []) + inputs
            self._numbers_at = stack
        # Python's arithmetic is not seen, so a float with many digits is taken to come from the last that were read.
        elif any(type(each) is float and float(f"{each:.9g}") != each for each in (*args, *kwargs.values())):
            inputs += self._numbers
        for tensor in read if stack.module is not None or stack.places else ():
            if label := self._unread.pop(_storage(tensor), None):
                self._trace.writers[label] = len(self._trace.ops)
        result = super().compute(op, args, kwargs)
        if op.namespace == "aten" and self.round >= 0:
            self._trace.given += map(self._copy, values_within(name, args))
        node = torch._C._current_autograd_node() if phase == "backward" else None
        forward = self._forward.get(node._sequence_nr(), Stack()) if node else Stack()
        if engine and not forward.places and forward.module is None:
            forward = stack_at(engine)
        is_collective = op.namespace in ("c10d", "_c10d_functional", "_c10d_functional_autograd", "_dtensor")
        title = (
            (kind_of(name.replace("all_", "all").replace("to_", "to")) or name)
            if is_collective
            else f"{op.namespace}.{name}"
        )
        for output, tensor in enumerate(_written(op, args, kwargs, result)):
            if (storage := _storage(tensor)) is None:
                continue
            if name.startswith(_UNWRITTEN):
                self._writers.setdefault(storage, None)
                continue
            # A piece of a buffer may be written while the rest keeps its values.
            earlier = [writer for writer in [self._writers.get(storage)] if writer is not None and writer not in inputs]
            record = Op(title, output, self.round, phase, stack, forward, inputs + earlier, is_collective)
            record.overload = op._overloadname
            record.seed = torch.initial_seed() if torch.Tag.nondeterministic_seeded in op.tags else None
            record.cuts = (
                is_followed
                and op.namespace == "c10d"
                and not tensor.requires_grad
                and any(each.requires_grad for each in read)
            )
            if title == "reduce" and torch.distributed.ProcessGroup.unbox(args[1]).rank() != args[3]:
                pass  # Only the root is left with anything that has a meaning.
            elif is_collective and title != "send":
                self._pending.setdefault(storage, []).append((record, tensor))
            else:
                record.value = self._copy(tensor)
            if title != "send":
                self._writers[storage] = len(self._trace.ops)
            self._trace.ops.append(record)
        return result

    def observe(self, label: Label, tensor: Any) -> None:
        with _disable_current_modes():
            if label.kind == "loaded":
                self._unread[_storage(tensor)] = label
            elif tensor is not None and (writer := self._read(tensor)) is not None:
                self._trace.writers[label] = writer
            elif label.kind == "returned" and self._numbers:
                self._trace.writers[label] = self._numbers[-1]

    def finish(self) -> Trace:
        """Modules are then named by their paths."""
        for storage in list(self._pending):
            self._settle(storage)
        names = {id(module): name for name, module in self._root.named_modules()} if self._root is not None else {}

        def named(stack: Stack) -> Stack:
            return stack._replace(module=None if stack.module is None else names.get(id(stack.module), ""), root=None)

        for op in self._trace.ops:
            op.stack, op.forward = named(op.stack), named(op.forward)
        return self._trace
