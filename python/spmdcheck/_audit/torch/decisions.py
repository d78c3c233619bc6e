"""Asks DTensor's sharding propagator what it would do with a call, and what else it weighed."""

import contextlib
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any
from unittest import mock

import torch
from torch.distributed.tensor import DTensor, _sharding_prop
from torch.utils._python_dispatch import TorchDispatchMode

from ..operand import Shape
from .case import Case, mapped
from .tensors import distributed, outputs_in, placement_text

Placements = tuple[str, ...]


@dataclass(frozen=True)
class Strategy:
    inputs: tuple[Placements, ...]
    """For each operand of the case."""
    outputs: tuple[Placements, ...]


@dataclass(frozen=True)
class Decision:
    chosen: Strategy | None
    """None if it has a placement that a claim cannot express."""
    candidates: list[Strategy]
    output_shapes: list[Shape]


def propagator() -> Any:
    return DTensor._op_dispatcher.sharding_propagator


def ops_with_strategies() -> set[Any]:
    tables = ("op_strategy_funcs", "op_single_dim_strategy_funcs", "op_to_rules")
    return {op for table in tables for op in getattr(propagator(), table, ())} | set(_handled())


def _handled() -> Any:
    return DTensor._op_dispatcher._custom_op_handlers


class Tracer(TorchDispatchMode):  # type: ignore[misc]
    """The ops that DTensor would be handed: each with its arguments, keywords and result."""

    def __init__(self) -> None:
        super().__init__()
        self.calls: list[tuple[Any, Any, Any, Any]] = []

    def __torch_dispatch__(self, op: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        result = op(*args, **(kwargs or {}))
        self.calls.append((op, args, kwargs or {}, result))
        return result


@contextlib.contextmanager
def _selections() -> Iterator[list[tuple[Any, Any]]]:
    """Each strategy that the propagator selects from, and what it selects."""
    holder, name = _sharding_prop, "_select_min_cost_strategy"
    if not hasattr(holder, name):
        holder, name = propagator(), "_select_strategy"
    select = getattr(holder, name)
    seen: list[tuple[Any, Any]] = []

    def record(strategy: Any, *rest: Any, **named: Any) -> Any:
        seen.append((strategy, select(strategy, *rest, **named)))
        return seen[-1][1]

    with mock.patch.object(holder, name, record):
        yield seen


def _places(among: list[Any], tensors: list[Any]) -> list[int] | None:
    places = {id(each): place for place, each in enumerate(among)}
    return [places[id(each)] for each in tensors] if all(id(each) in places for each in tensors) else None


def _placements(spec: Any) -> Placements | None:
    texts = [placement_text(placement) for placement in spec.placements] if spec is not None else [None]
    return None if None in texts else tuple(map(str, texts))


def _strategy(option: Any, input_places: list[int], output_places: list[int]) -> Strategy | None:
    inputs = [spec for spec in option.input_specs or () if spec is not None] or [option.output_specs] * len(
        input_places
    )
    outputs = option.output_specs
    if not isinstance(outputs, list | tuple):
        outputs = [outputs] * (max(output_places) + 1)
    if len(inputs) != len(input_places) or max(output_places) >= len(outputs):
        return None
    own: list[Any] = [_placements(inputs[place]) for place in input_places]
    results: list[Any] = [_placements(outputs[place]) for place in output_places]
    return None if None in own + results else Strategy(tuple(own), tuple(results))


def decide(case: Case, mesh: Any) -> Decision | None:
    """None unless the call is one op, which each rank runs on its pieces with the same arguments."""
    dense = {each.name: torch.zeros(each.shape, dtype=getattr(torch, each.dtype)) for each in case.operands}
    with Tracer() as tracer:
        outputs = outputs_in(case.call.run(dense))
    if len(tracer.calls) != 1:
        return None
    op, args, kwargs, result = tracer.calls[0]
    rewritten = (
        getattr(propagator(), name, ()) for name in ("op_to_scalar_shape_adjuster", "squeeze_op_to_dims_variant")
    )
    if op in _handled() or any(op in table for table in rewritten):
        return None
    passed: list[Any] = []
    mapped([args, list(kwargs.values())], lambda value: passed.append(value) if torch.is_tensor(value) else None)
    input_places, output_places = _places(passed, list(dense.values())), _places(outputs_in(result), outputs)
    if input_places is None or not output_places or len(passed) != len(dense):
        return None

    # The propagator reads only their specs.
    wrapped = {id(dense[each.name]): distributed(each, dense[each.name], mesh) for each in case.operands}

    def wrap(value: Any) -> Any:
        return mapped(value, lambda each: wrapped.get(id(each), each))

    info = DTensor._op_dispatcher.unwrap_to_op_info(op, tuple(wrap(args)), {k: wrap(v) for k, v in kwargs.items()})
    with _selections() as seen:
        propagator().propagate_op_sharding_non_cached(info.schema)
    if not seen:
        return None
    offered, chosen = seen[-1]
    candidates = (_strategy(option, input_places, output_places) for option in offered.strategies)
    return Decision(
        _strategy(chosen, input_places, output_places),
        list(dict.fromkeys(each for each in candidates if each)),
        [tuple(output.shape) for output in outputs],
    )
