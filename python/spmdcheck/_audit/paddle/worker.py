"""What runs in a child process: Paddle's rule, and its kernels under the library's check of a claim."""

import functools
import math
import re
from dataclasses import dataclass
from typing import Any

import numpy as np
import paddle
from paddle.base import core

from ... import _core
from ..._api import claim_text
from ..installed import first_line
from ..operand import Input, Operand, Shape, Tensor
from ..search import Refused, Unjudged
from .case import Case, is_filled

Placements = tuple[str, ...]


@dataclass(frozen=True)
class Decision:
    inputs: list[Placements]
    outputs: list[Placements]


@dataclass(frozen=True)
class Malformed:
    message: str


def dims_mapping(operand: Operand) -> list[int]:
    axes = {each: axis for axis, each in enumerate(operand.placements)}
    return [axes.get(f"S({dim})", -1) for dim in range(len(operand.shape))]


def partial_axes(operand: Operand) -> list[int]:
    return [axis for axis, each in enumerate(operand.placements) if _core.Placement(each).is_partial]


def _spec(operand: Operand, mesh: Shape) -> Any:
    attr = core.TensorDistAttr()
    attr.dims_mapping = dims_mapping(operand)
    attr.process_mesh = paddle.distributed.ProcessMesh(np.arange(math.prod(mesh)).reshape(mesh).tolist())
    attr._set_partial_dims(partial_axes(operand))
    return core.DistTensorSpec(list(operand.shape), attr)


def _flat(items: Any) -> list[Any]:
    return [each for item in items for each in _flat(item)] if isinstance(items, list | tuple) else [items]


def _placements(name: str, attr: Any, shape: Shape, mesh: Shape) -> Placements | Malformed:
    mapping = attr.dims_mapping
    taken = [(axis, f"S({dim})") for dim, axis in enumerate(mapping) if axis >= 0]
    taken += [(int(axis), f"P({kind.lower()})") for axis, kind in re.findall(r"Partial\(dims:(\d+), (\w+)", str(attr))]
    if len(dict(taken)) < len(taken):
        return Malformed(f"one mesh axis is used twice, for {name}")
    if any(axis >= 0 for axis in mapping[len(shape) :]):
        return Malformed(f"a dim that is not there is sharded, for {name}")
    return tuple(dict(taken).get(axis, "R") for axis in range(len(mesh)))


class Worker:
    def __init__(self) -> None:
        paddle.disable_signal_handler()
        self._case: Case
        self._shapes: list[Shape] = []

    def __call__(self, request: tuple[str, Any]) -> Any:
        return getattr(self, request[0])(request[1])

    def _kernel(self, tensors: list[Any], attrs: dict[str, Any]) -> list[Tensor] | str:
        names = {"paddle": paddle, "ops": paddle._C_ops, **attrs}
        for operand, (shape, dtype, values) in zip(self._case.operands, tensors, strict=True):
            names[operand.name] = paddle.to_tensor(np.array(values, dtype).reshape(shape))
        try:
            outputs = [each.numpy() for each in _flat(eval(self._case.call.kernel, names))]
        except Exception as error:
            return first_line(error)
        return [(each.shape, each.dtype.name, each.flatten().tolist()) for each in outputs]

    @functools.cache  # noqa: B019 (there is one worker in a process)
    def _op(self, inputs: int, outputs: int, has_shape: bool) -> str:
        """An op of the library's that runs the current kernel."""

        def draw(_: _core.Choices) -> Any:
            raise NotImplementedError("claims are given whole")

        name = f"paddle_{inputs}_{outputs}_{int(has_shape)}"
        rows = [(f"input{number}", "any", "", False) for number in range(inputs)]
        names = [f"output{number}" if outputs > 1 else "output" for number in range(outputs)]
        _core.define_op(name, rows, [("shape", "output_shape")] * has_shape, names, self._kernel, draw)
        return name

    def _attrs(self) -> dict[str, Any]:
        return {"shape": self._case.call.arguments[1]} if self._case.call.takes_shape else {}

    def dense(self, case: Case) -> Unjudged | None:
        self._case = case
        outputs = self._kernel([each.whole for each in case.operands], self._attrs())
        if isinstance(outputs, str):
            return Unjudged(f"its kernel rejects the calls that were drawn ({outputs[:80]})")
        self._shapes = [shape for shape, _, _ in outputs]
        return None if all(values for _, _, values in outputs) else Unjudged("its results are empty")

    def decide(self, case: Case) -> Decision | Malformed | Refused | Unjudged:
        specs = {each.name: _spec(each, case.mesh) for each in case.operands}

        def real(value: Any) -> Any:
            if isinstance(value, list):
                return list(map(real, value))
            return specs[value.name] if isinstance(value, Input) else value

        rule = core.get_phi_spmd_rule(case.call.rule)
        try:
            answer = (rule.infer_backward if case.call.is_gradient else rule.infer_forward)(*real(case.call.arguments))
        except Exception as error:
            return Refused(first_line(error)[:200])
        inputs, outputs = map(_flat, answer)
        if len(inputs) < len(case.operands) or len(outputs) < len(self._shapes):
            return Unjudged("its rule does not place all of the kernel's tensors")
        tensors = [(each.name, each.shape) for each in case.operands]
        tensors += [(f"output{number}", shape) for number, shape in enumerate(self._shapes)]
        placed: list[Placements] = []
        for (name, shape), attr in zip(tensors, inputs[: len(case.operands)] + outputs, strict=False):
            placements = _placements(name, attr, shape, case.mesh)
            if isinstance(placements, Malformed):
                return placements
            is_swapped = any(
                case.call.unsharded == (name, dim) for dim, axis in enumerate(attr.dims_mapping) if axis >= 0
            )
            if is_swapped or (len(placed) < len(case.operands) and not is_filled(shape, case.mesh, placements)):
                return Unjudged("its decisions need another kernel, or leave a rank nothing")
            placed.append(placements)
        return Decision(placed[: len(case.operands)], placed[len(case.operands) :])

    def refute(self, decision: Decision) -> tuple[int, str, str] | Unjudged | None:
        case, attrs = self._case, self._attrs()
        inputs = [
            {"shape": each.shape, "dtype": each.dtype, "values": each.values, "placements": placements}
            for each, placements in zip(case.operands, decision.inputs, strict=True)
        ]
        claim = {
            "op": self._op(len(inputs), len(decision.outputs), bool(attrs)),
            "attrs": attrs,
            "mesh": case.mesh,
            "split": "paddle",
            "inputs": inputs,
            "outputs": [{"placements": each} for each in decision.outputs],
        }
        try:
            return _core.refute(claim_text(claim), 0, 2)
        except (_core.InputError, _core.OpError) as error:
            return Unjudged(f"its decision is no claim ({first_line(error)[:80]})")
