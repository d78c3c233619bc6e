"""Checks DTensor's decisions as claims against the oracles, and the catalog's rules against its decisions."""

import json
from dataclasses import replace
from typing import Any

from ... import _core
from ..._api import claim_text
from ..operand import Sketch
from .bindings import OracleSource
from .case import Case
from .decisions import Decision, Strategy
from .judge import Judge

_CASES_EACH = 4
_USES_EACH = 4


def decision_for(judge: Judge, case: Case) -> Decision | None:
    """Only if the oracle and PyTorch agree on what the outputs are."""
    if not case.is_plain or not case.sketch:
        return None
    decision = judge.pool(case).ask_one("decide", case)
    if not isinstance(decision, Decision):
        return None
    try:
        shapes = case.sketch.output_shapes()
    except (_core.InputError, _core.OpError):
        return None
    return decision if shapes == decision.output_shapes else None


def claim_of(case: Case, strategy: Strategy) -> dict[str, Any]:
    assert case.sketch
    placements = {each.name: own for each, own in zip(case.operands, strategy.inputs, strict=True)}
    outputs = [{"placements": list(each)} for each in strategy.outputs]
    return case.sketch.claim(case.mesh, placements) | {"outputs": outputs}


def refute(case: Case, strategy: Strategy, seed: int) -> tuple[int, str, str] | None:
    try:
        return _core.refute(claim_text(claim_of(case, strategy)), seed, _CASES_EACH)
    except (_core.InputError, _core.OpError):  # Such as P(avg) of integers, which no input can be.
        return None


def strategy_text(case: Case, strategy: Strategy) -> str:
    def text(tensors: tuple[tuple[str, ...], ...]) -> str:
        return ", ".join(" ".join(each) for each in tensors)

    assert case.sketch
    shapes = ", ".join(f"{each.name} {list(each.shape)}" for each in case.operands)
    attrs = "".join(f", {name} = {value}" for name, value in case.sketch.attrs.items())
    return f"{case.sketch.op}({text(strategy.inputs)}) -> {text(strategy.outputs)}  with {shapes}{attrs}"


def _is_offered(judge: Judge, source: OracleSource, use: dict[str, Any]) -> bool | None:
    """Whether DTensor has a strategy for inputs placed as in this use of a rule; None if it cannot be asked."""
    attrs = {name: float(value) if value in ("inf", "-inf") else value for name, value in use.get("attrs", {}).items()}
    sketch = Sketch.of(source.oracle, [each and (each["shape"], each["dtype"]) for each in use["inputs"]], attrs)
    placed = {}
    for operand, entry in zip(sketch.inputs, use["inputs"], strict=True):
        if operand:
            [text] = entry["placements"]
            placed[operand.name] = (_core.Placement(text).wrapped(len(operand.shape)),)
    for case in source.bindings(sketch)[:1]:
        operands = tuple(replace(each, placements=placed[each.name]) for each in case.operands)
        decision = decision_for(judge, replace(case, operands=operands, mesh=(2,)))
        if decision and decision.chosen:
            wanted = tuple(each.placements for each in operands)
            return any(each.inputs == wanted for each in decision.candidates)
    return None


def missing_rules(judge: Judge, source: OracleSource, seed: int) -> list[str]:
    """The catalog's rules for which DTensor offers nothing, in every use tried."""
    missing = []
    for rule in _core.catalog(source.oracle):
        answers = []
        for use in _core.rule_uses(rule, _USES_EACH, seed):
            answers.append(_is_offered(judge, source, json.loads(use)))
            if answers[-1]:
                break
        if answers.count(False) >= 2 and True not in answers:
            missing.append(rule)
    return missing
