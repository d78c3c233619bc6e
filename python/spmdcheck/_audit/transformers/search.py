"""transformers, as the audit sees a framework: an op is a model type, and a case is a plan and a tiny config."""

import contextlib
import functools
import re
import tempfile
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Any

import torch
import transformers
from transformers import DistributedConfig  # noqa: F401 (a release without it cannot be driven)

from ... import _core
from ..._programs import judge
from ..._programs.check import prepare_process
from ..._programs.places import Place
from ..._programs.run import ModuleProgram
from ..._programs.script import script_text
from ..._programs.source import Sources
from ..._programs.values import Case
from ..findings import Budget, Outcome
from ..installed import first_line
from ..search import Fault, Refused, Search, Unjudged, Verdict
from ..torch.errors import first_words
from . import configs, route

_RANKS = 2
_TOKENS = (2, 7)
_DRAWS_EACH = 6
_SPLIT_HEAD = "it raises an exception where the ranks do not divide the heads"


@dataclass(frozen=True)
class Variant:
    plan: str
    changes: configs.Settings
    mesh = (_RANKS,)
    operands = ()

    @property
    def key(self) -> str:
        return repr(self)

    @property
    def cost(self) -> list[int]:
        return [len(self.changes), len(self.plan)]

    @property
    def splits_a_head(self) -> bool:
        return bool(self.changes.get("num_key_value_heads", 0) % _RANKS)


@dataclass(frozen=True, kw_only=True)
class ModelFault(Fault):
    symptom: str
    found: judge.Fault

    def is_like(self, verdict: Verdict) -> bool:
        return isinstance(verdict, ModelFault) and verdict.symptom == self.symptom


def _symptom(found: judge.Fault) -> str:
    """Of the wrong tensor that is nearest the loss, since those before it only follow."""
    if not found.wrongs:
        module = found.first_wrong.module.rpartition(".")[2] if found.first_wrong else ""
        return f"{first_words(found.message.partition(' raises ')[2]) or found.status} in {module or 'the model'}"
    wrong = found.wrongs[-1]
    if wrong.label.is_output:
        return {"inferred": "no_grad-output", "evaluated": "eval-output"}.get(wrong.label.kind, "output")
    return "second-" * wrong.label.round + re.split(r"\.\d+\.", wrong.subject)[-1]


def _case(seed: int) -> Case:
    generator = torch.Generator().manual_seed(seed := seed % 2**53)
    rounds = []
    for _ in range(2):
        tokens = torch.randint(configs.VOCABULARY, _TOKENS, generator=generator)
        tokens[0, 3] = configs.PADDING_TOKEN
        rounds.append({"input_ids": tokens, "labels": tokens.masked_fill(tokens == configs.PADDING_TOKEN, -100)})
    return Case((_RANKS,), None, seed, rounds, positional=0)


class ModelSearch(Search[Variant]):
    def __init__(self, model_type: str, budget: Budget, scratch: str) -> None:
        super().__init__(model_type, budget)
        self._scratch, self._tiny, self._switches = scratch, configs.tiny(model_type), configs.switches(model_type)
        self._plans = configs.plans_of(model_type)
        self._plans += ["tp+ep"] * (len(self._plans) == 2)
        self._verdicts: dict[str, Verdict] = {}
        # Each plan as it is, and with every switch changed; then the heads that the ranks do not divide.
        *others, heads = map(len, self._switches)
        every = [1] * len(others) + [min(heads, 1)]
        plans = range(len(configs.plans_of(model_type)))
        self._planned = [[plan, *changed] for changed in ([], every) for plan in plans]
        self._planned += [[0] * len(self._switches) + [each] for each in (2, 3) if heads and "tp" in self._plans]

    def draw(self, choices: _core.Choices) -> Variant:
        plan = self._plans[choices.option(len(self._plans))]
        changes = [[{}, *each][choices.option(len(each) + 1)] for each in self._switches]
        return Variant(plan, {name: value for each in changes for name, value in each.items()})

    def fails(self, number: int) -> bool:
        seed = self.budget.seed_of(self.outcome.op, number)
        tape = _core.Tape()
        if number < len(self._planned):
            tape = tape.read(self.draw)[0].with_values(self._planned[number])
        # The dense model may not take some switches together.
        for each in range(seed, seed + _DRAWS_EACH):
            drawn, variant = (tape if each == seed else _core.Tape()).read(self.draw, each)
            is_futile = variant.key in self._verdicts or (
                variant.splits_a_head and _SPLIT_HEAD in self.outcome.unsupported
            )
            if not is_futile and (not isinstance(self.attempt(drawn, variant, each), Unjudged) or not variant.changes):
                break
        return bool(self._failures)

    def _program(self, variant: Variant) -> ModuleProgram:
        build = functools.partial(route.build, self.outcome.op, self._tiny | variant.changes)
        return ModuleProgram(build, functools.partial(route.load, plan=variant.plan), reloads=True)

    @contextlib.contextmanager
    def _judge(self, variant: Variant) -> Iterator[judge.Judge]:
        with contextlib.closing(judge.Judge(self._program(variant), Place("transformers", 1), self._scratch)) as made:
            yield made

    def verdict(self, case: Variant, seed: int) -> Verdict:
        if case.key not in self._verdicts:
            with self._judge(case) as run:
                self._verdicts[case.key] = self._verdict_of(case, run(_case(seed)))
        return self._verdicts[case.key]

    def _verdict_of(self, variant: Variant, found: judge.Verdict) -> Verdict:
        if isinstance(found, judge.Passed):
            return None
        if isinstance(found, judge.Unjudged):
            return Refused(found.reason) if found.is_refusal else Unjudged(found.reason)
        symptom = _symptom(found)
        if found.wrongs:
            traits = frozenset([variant.plan, symptom, *variant.changes])
            return ModelFault("wrong_value", variant, found.message, traits, symptom=symptom, found=found)
        if found.status == "rank_error" and variant.splits_a_head:
            return Refused(_SPLIT_HEAD)
        return ModelFault("exception", variant, found.message, frozenset([symptom]), symptom=symptom, found=found)

    def texts(self, fault: Fault) -> tuple[str, str]:
        assert isinstance(fault, ModelFault)
        variant: Variant = fault.case
        changes = "".join(f", {name}={value}" for name, value in variant.changes.items())
        lines = [f"a tiny {self.outcome.op} under its {variant.plan} plan on {_RANKS} ranks{changes}"]
        lines += [f"first wrong: {fault.found.first_wrong}"] * bool(fault.found.first_wrong)
        example = re.sub(r"\S*-packages/", "", "\n".join(lines))
        return example, script_text(self._program(variant), fault.found, Sources("."))

    def simplified(self, fault: Fault) -> Fault:
        """With its first wrong op."""
        assert isinstance(fault, ModelFault)
        if self._cause_of(fault) or not self.may_shrink(fault):
            return fault
        with self._judge(fault.case) as run:
            found = run.explained(fault.found, fault.found, None)
        return replace(fault, message=found.message, found=found)


class Transformers:
    name = "transformers"
    forks_scripts = False
    noun = "model"

    def __init__(self) -> None:
        self.version = str(transformers.__version__)
        self.usual_cases = 5
        self.ops = configs.model_types()
        self.skipped: dict[str, str] = {}
        # What this imports and sets up is then shared by all workers and their ranks.
        torch.set_num_threads(1)
        with tempfile.TemporaryDirectory(prefix="spmdcheck-") as folder:
            route.build("llama", configs.tiny("llama")).save_pretrained(folder)

    def auditor(self, scratch: str) -> Callable[[str, Budget], Outcome]:
        prepare_process()

        def audit(model_type: str, budget: Budget) -> Outcome:
            try:
                # The ranks are forked, and so share what this imports.
                with torch.device("meta"):
                    model: Any = route.build(model_type, configs.tiny(model_type))
            except Exception as error:
                return Outcome(model_type, skipped=f"no tiny model could be built: {first_line(error)}")
            if model.num_parameters() > 2_000_000:
                return Outcome(model_type, skipped="its config has sizes that could not be made tiny")
            return ModelSearch(model_type, budget, scratch).run()

        return audit
