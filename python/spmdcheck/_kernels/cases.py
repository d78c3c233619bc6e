"""Draws a case. All of it but the seed of its values is a list of numbers, which can be saved and shrunk."""

import inspect
import itertools
import math
import random
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any

import torch

from .. import _core
from .._draw import Draw, Drawn, slots_of
from .values import FLOATS, INDICES, LAYOUTS, Case, Spec, leaves_of, mapped, specs_of

MOST_ELEMENTS = 600_000
_LARGEST = 2**62
_MOST_CONFIGS = 2**20

Choose = Callable[[str, int, int], int]
"""Gives a number between two others, for a purpose such as "size" or "layout"."""


class _Answers:
    def __init__(self, choose: Choose) -> None:
        self._choose = choose
        self.given: list[int] = []
        self.purposes: list[str] = []

    def pick(self, purpose: str, least: int, most: int) -> int:
        self.purposes.append(purpose)
        self.given.append(min(max(self._choose(purpose, least, most), least), most))
        return self.given[-1]

    def size(self, least: int) -> int:
        return self.pick("size", least, _LARGEST)

    def integer(self, least: int, most: int) -> int:
        return self.pick("integer", least, most)

    def option(self, count: int) -> int:
        return self.pick("option", 0, count - 1)

    def shape(self, least_dims: int, most_dims: int) -> tuple[int, ...]:
        return tuple(self.size(0) for _ in range(self.integer(least_dims, most_dims)))

    def dim_of(self, shape: Sequence[int]) -> int:
        return self.option(max(len(shape), 1))


@dataclass(frozen=True)
class Sketch:
    case: Case
    answers: tuple[int, ...]
    purposes: tuple[str, ...]

    @property
    def sizes(self) -> list[int]:
        return [answer for answer, purpose in zip(self.answers, self.purposes, strict=True) if purpose == "size"]

    @property
    def key(self) -> str:
        return repr(self.answers)

    @property
    def largest(self) -> int:
        return max((math.prod(spec.shape) for spec in specs_of(self.case).values()), default=0)

    @property
    def cost(self) -> list[int]:
        return [sum(max(math.prod(each.shape), sum(each.shape)) for each in specs_of(self.case).values())]


@dataclass
class Sketcher:
    inputs: Callable[[Draw], Any]
    names: Sequence[str]
    has_views: bool
    special: set[str] = field(default_factory=set)
    """The tensors in which the reference has a use for -inf, or for ignored labels."""
    changed: set[str] = field(default_factory=set)
    """Those that the reference changes in place."""

    def sketch(self, choose: Choose) -> Sketch | None:
        answers = _Answers(choose)
        drawn = self.inputs(Draw(answers))
        if drawn is None:
            raise _core.InputError("inputs: it must return the arguments, as a tuple or as a dict by name")
        values = [] if isinstance(drawn, dict) else list(drawn) if isinstance(drawn, tuple | list) else [drawn]
        names = [*self.names, *(f"input{at}" for at in range(len(self.names), len(values)))]
        arguments = drawn if isinstance(drawn, dict) else dict(zip(names, values, strict=False))
        arguments = mapped(arguments, Drawn, lambda name, each: self._spec(name, each, answers))
        backward, upstream = answers.pick("backward", 0, 1), LAYOUTS[answers.pick("upstream", 0, len(LAYOUTS) - 1)]
        if all(each.is_contiguous for _, each in leaves_of(drawn, Drawn) if "float" in each.dtype):
            upstream = LAYOUTS[0]
        config, is_huge = answers.pick("config", -1, _MOST_CONFIGS), answers.pick("huge", 0, 1)
        case = Case(arguments, len(values), 0, bool(backward), upstream, config, bool(is_huge))
        sketch = Sketch(case, tuple(answers.given), tuple(answers.purposes))
        for spec in specs_of(case).values():
            needed = math.prod(spec.shape) if spec.values == "distinct" else min(math.prod(spec.shape), 1)
            if spec.slots is not None and spec.slots < needed:
                return None
        return sketch if is_huge or sketch.cost[0] <= MOST_ELEMENTS else None

    def _spec(self, name: str, drawn: Drawn, answers: _Answers) -> Spec:
        dtype = getattr(torch, drawn.dtype, None)
        if not isinstance(dtype, torch.dtype) or dtype.is_complex:
            raise _core.InputError(f"draw.tensor: {drawn.dtype!r} is no dtype of real numbers")
        is_index = drawn.domain == "index"
        kinds = INDICES if is_index else FLOATS
        values = kinds[answers.pick("indices" if is_index else "values", 0, len(kinds) - 1)]
        takes_special = drawn.ignore is not None or (name in self.special and not drawn.is_finite)
        if values == kinds[-1] and not (takes_special and (is_index or dtype.itemsize > 1)):
            values = kinds[0]
        layout = LAYOUTS[answers.pick("layout", 0, len(LAYOUTS) - 1)]
        is_written = drawn.is_scratch or name in self.changed or drawn.is_distinct
        if not self.has_views or drawn.is_contiguous or (layout == "expanded" and is_written):
            layout = LAYOUTS[0]
        least = max(drawn.least, 0.1 if dtype.is_floating_point else 1) if drawn.domain == "positive" else drawn.least
        slots, ignore = slots_of(drawn) if is_index else None, -100 if drawn.ignore is None else drawn.ignore
        values = "distinct" if drawn.is_distinct else values
        return Spec(
            drawn.shape, dtype, values, layout, least, drawn.most, slots, ignore, drawn.is_scratch, drawn.has_gradient
        )

    def replay(self, answers: Iterable[int]) -> Sketch | None:
        """Whatever has become of `inputs` since, this is a case that it allows."""
        rest = iter(answers)
        return self.sketch(lambda purpose, least, most: next(rest, max(least, 0)))

    def read(self, choices: _core.Choices) -> Sketch | None:
        return self.sketch(lambda purpose, least, most: choices.integer(least, min(most, 2**31 - 1)))

    def tape_of(self, sketch: Sketch) -> _core.Tape:
        """What is drawn depends on the earlier answers, so each reading may settle only some more of them."""
        tape = _core.Tape().read(self.read)[0]
        for _ in sketch.answers:
            tape, drawn = tape.with_values(sketch.answers).read(self.read)
            if drawn and drawn.answers == sketch.answers:
                break
        return tape


def names_of(function: Any) -> list[str]:
    try:
        parameters = inspect.signature(function).parameters.values()
    except (TypeError, ValueError):
        return []
    return [each.name for each in parameters if each.kind <= each.POSITIONAL_OR_KEYWORD]


def planned(rng: random.Random, sizes: Sequence[int], **fixed: int) -> Choose:
    """Takes these sizes in turn, and small ones after them. Other purposes are `fixed`, or left to chance."""
    rest = iter(sizes)
    has_views, has_odd_values = rng.random() < 0.45, rng.random() < 0.65

    def choose(purpose: str, least: int, most: int) -> int:
        if purpose == "size":
            size = next(rest, 0) or rng.choice([0, 1, 1, 2, 2, 3, 3, 4, 5, 7])
            return size if size >= least else least + size * (least > 1) % 3
        if purpose in fixed:
            return fixed[purpose]
        chance = {"layout": 0.6 * has_views, "upstream": 0.6 * has_views, "values": 0.6 * has_odd_values, "huge": 0}
        if rng.random() >= chance.get(purpose, 1):
            return 0
        # Ignored labels and -inf come last.
        return most if purpose in ("values", "indices") and rng.random() < 0.15 else rng.randint(least, most)

    return choose


def near_blocks(rng: random.Random, count: int, blocks: Counter[int], way: str) -> list[int]:
    """Sizes for `planned`, around the block sizes that launches have had. 0 stands for a small one."""
    known = Counter({32: 1, 128: 1}) + Counter({size: min(n, 8) for size, n in blocks.items() if 8 <= size <= 4096})

    def near(most: int) -> int:
        fitting = {size: weight for size, weight in known.items() if size <= most}
        (block,) = rng.choices(list(fitting), list(fitting.values()))
        return block * rng.choice([1, 1, 1, 2, 2, 3]) + rng.choice([-1, 0, 1, 1, rng.randint(2, block - 1)])

    if way == "round":
        return [16 * rng.choice([1, 2, 3, 4, 5, 8, 9]) if at < 3 else 0 for at in rng.sample(range(count), count)]
    chosen = {"small": 0, "one": 1, "two": 2, "all": 3, "groups": 2}[way]
    sizes = [near(4096 if chosen == 1 else 128) for _ in range(chosen)][:count]
    if way == "groups" and sizes:
        sizes[0] = near(128) * rng.randint(3, 6)
    return rng.sample(sizes + [0] * (count - len(sizes)), count)


def likely_accepted(rng: random.Random, sizes: list[int], accepted: list[list[int]], kept: int | None) -> list[int]:
    """For a kernel that refuses most sizes: round ones, or those of an earlier case. That at `kept` stays as long."""
    unit = rng.choice([16, 32, 64, 128, 128])
    earlier = rng.choice(accepted) if accepted else []

    def chosen(at: int, size: int) -> int:
        if at == kept:
            return 1 << size.bit_length()
        if at < len(earlier) and rng.random() < 0.7:
            return earlier[at] * rng.choice([1, 1, 1, 2, 3]) if earlier[at] <= 256 else unit
        return size if rng.random() < 0.3 else unit * rng.choice([1, 1, 2, 3])

    return list(itertools.starmap(chosen, enumerate(sizes)))
