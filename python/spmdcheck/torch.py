"""Checks of your own PyTorch ops and functions, for use in tests."""

import contextlib
import tempfile
import warnings
from collections.abc import Callable
from typing import Any

import torch

from . import _core
from ._api import options_of
from ._audit.findings import Budget, Outcome
from ._audit.report import finding_text
from ._audit.torch import require_torch
from ._audit.torch.custom import Draw, define, overload_of
from ._audit.torch.framework import auditor_of
from ._audit.torch.isolated import warning_about
from ._audit.torch.tensors import from_torch, outputs_in, to_torch
from ._child import LostError, in_child
from ._results import Inference, Result, report_of

__all__ = ["Draw", "check_function", "infer", "verify"]


def verify(op: Any, draw: Callable[[Draw], Any], *, seed: int = 0, cases: int = 150) -> None:
    """Raises AssertionError, with the smallest failing call, if the op's sharding strategy is wrong or absent.

    `draw` returns the op's arguments, in order or by name.
    """
    __tracebackhide__ = True
    name = overload_of(op)
    options_of(seed, cases)
    require_torch()

    def audit() -> Outcome:
        source = define(name, draw, lost={})
        with tempfile.TemporaryDirectory(prefix="spmdcheck-") as scratch:
            return auditor_of({source.oracle: [source]}, scratch)(source.oracle, Budget(seed, cases))

    outcome = in_child(audit)
    problems = [finding_text(each) for each in sorted(outcome.findings, key=lambda each: each.kind == "exception")]
    problems += [f"a wrong strategy is offered: {claim['label']}" for claim in outcome.latent]
    if outcome.skipped:
        problems.append(f"nothing was checked, since {outcome.skipped}. {next(iter(outcome.unsupported), '')}")
    if problems:
        raise AssertionError("\n\n".join(problems))


def infer(op: Any, draw: Callable[[Draw], Any], *, seed: int = 0) -> Inference:
    """The rules that hold for an op, whether or not it has a strategy. `draw` is as for `verify`.

    A call that crashes or hangs counts as one that the op rejects, and gives a RuntimeWarning.
    """
    name, options = overload_of(op), options_of(seed, jobs=1)

    def work(lost: dict[str, str] | None) -> tuple[Inference, dict[str, str] | None]:
        torch.set_num_threads(1)
        return Inference(*_core.infer(define(name, draw, lost).oracle, options)), lost

    # Isolating every call takes over twice as long, so it waits until one needs it.
    with contextlib.suppress(LostError):
        return in_child(lambda: work(None))[0]
    inference, lost = in_child(lambda: work({}))
    if lost:
        warnings.warn(warning_about(lost), RuntimeWarning, stacklevel=2)
    return inference


def check_function(
    function: Callable[..., Any], op: str, guard: str = "", *, seed: int = 0, cases: int = 1000
) -> Result:
    """Compares a function with a built-in oracle, where the guard is true.

    The function takes the op's tensors in order, and its attributes by name.
    """
    options = options_of(seed, cases, jobs=1)

    def run(inputs: list[Any], attrs: dict[str, Any]) -> Any:
        try:
            outputs = function(*(each and to_torch(each) for each in inputs), **attrs)
            return [from_torch(output) for output in outputs_in(outputs)]
        except Exception as error:
            return f"{type(error).__name__}: {error}"

    def work() -> tuple[str, list[str], str]:
        torch.set_num_threads(1)
        return _core.check_function(op, run, guard, options)

    return report_of(*in_child(work))[0]
