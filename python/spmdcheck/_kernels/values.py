"""A case, and the tensors that follow from it."""

import math
import random
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import torch

FLOATS = ("normal", "wide", "tiny", "large mean", "negative mean", "one sign", "zeros", "runs of -inf")
INDICES = ("uniform", "skewed", "one slot", "ends", "ignored labels")
LAYOUTS = ("contiguous", "transposed", "sliced", "stepped", "expanded", "unaligned")


@dataclass(frozen=True)
class Spec:
    """All that is needed to make one tensor."""

    shape: tuple[int, ...]
    dtype: Any
    values: str = "normal"
    layout: str = "contiguous"
    least: float = -math.inf
    most: float = math.inf
    slots: int | None = None
    """Of an index: how many values it may have."""
    ignore: int = -100
    is_scratch: bool = False
    has_gradient: bool = True


@dataclass(frozen=True)
class Case:
    arguments: dict[str, Any]
    """They have a Spec in the place of each tensor."""
    positional: int
    seed: int = 0
    backward: bool = False
    upstream: str = "contiguous"
    """The layout of the outputs' gradients."""
    config: int = 0
    """Which of its configs each autotuned kernel gets. With -1, the call tunes."""
    is_huge: bool = False


def leaves_of(value: Any, kind: Any, name: str = "") -> Iterator[tuple[str, Any]]:
    if isinstance(value, dict):
        for key, each in value.items():
            yield from leaves_of(each, kind, f"{name}.{key}" if name else str(key))
    elif isinstance(value, list | tuple):
        for at, each in enumerate(value):
            yield from leaves_of(each, kind, f"{name}[{at}]")
    elif isinstance(value, kind):
        yield name, value


def mapped(value: Any, kind: Any, change: Callable[[str, Any], Any], name: str = "") -> Any:
    """With each leaf of that kind changed. Leaves are named as by `leaves_of`."""
    if isinstance(value, dict):
        return {key: mapped(each, kind, change, f"{name}.{key}" if name else str(key)) for key, each in value.items()}
    if type(value) in (list, tuple):
        return type(value)(mapped(each, kind, change, f"{name}[{at}]") for at, each in enumerate(value))
    return change(name, value) if isinstance(value, kind) else value


def specs_of(case: Case) -> dict[str, Spec]:
    return dict(leaves_of(case.arguments, Spec))


def _runs(shape: tuple[int, ...], rng: random.Random, generator: Any) -> Any:
    """Marks a start, an end or a scattering along the last dim, as a mask does. No row is marked whole."""
    length = shape[-1] if shape else 1
    places = torch.arange(length).expand(shape or (1,))
    cuts = torch.randint(max(length, 1), (*shape[:-1], 1), generator=generator)
    cuts = rng.choice([cuts, cuts, torch.full_like(cuts, max(length - 1, 0))])
    scattered = (torch.rand(places.shape, generator=generator) < 0.4) & (places != cuts)
    return rng.choice([places < cuts, places < cuts, places > cuts, scattered]).reshape(shape)


def _indices(spec: Spec, slots: int, rng: random.Random, generator: Any) -> Any:
    if spec.values == "distinct":
        return torch.randperm(slots, generator=generator)[: math.prod(spec.shape)].reshape(spec.shape)
    uniform, one = torch.randint(slots, spec.shape, generator=generator), rng.randrange(slots)
    if spec.values == "ignored labels":
        return uniform.masked_fill(_runs(spec.shape, rng, generator), spec.ignore)
    share = {"skewed": 0.6, "one slot": 1}.get(spec.values, 0)
    crowded = torch.where(torch.rand(spec.shape, generator=generator) < share, one, uniform)
    return torch.where(uniform % 2 == 0, 0, slots - 1) if spec.values == "ends" else crowded


def _floats(spec: Spec, rng: random.Random, generator: Any) -> Any:
    # A large mean overflows exp() and costs a variance its digits, and the spread must still show in the dtype.
    mean, spread = {8: (3e6, 1), 4: (3000, 1), 2: (100, 4), 1: (32, 8)}[spec.dtype.itemsize]
    shift, scale = {
        "wide": (0, 8),
        "tiny": (0, 1e-3 if spec.dtype.itemsize > 1 else 0.1),
        "large mean": (mean, spread),
        "negative mean": (-mean, spread),
        # A long sum of these grows until a narrow accumulator loses what is added.
        "one sign": (rng.uniform(0.85, 1.2), 0.1),
    }.get(spec.values, (0, 1))
    values = shift + scale * torch.randn(spec.shape, generator=generator, dtype=torch.float64)
    if math.isfinite(spec.most - spec.least):
        uniform = torch.rand(spec.shape, generator=generator, dtype=torch.float64)
        inside = (values >= spec.least) & (values <= spec.most)
        values = torch.where(inside, values, spec.least + uniform * (spec.most - spec.least))
    elif math.isfinite(spec.least) or math.isfinite(spec.most):
        values = spec.least + values.abs() if math.isfinite(spec.least) else spec.most - values.abs()
    if spec.values == "zeros" and spec.least <= 0 <= spec.most:
        # Whole rows, as padding leaves them, and runs within the others.
        rows = torch.rand((*spec.shape[:-1], 1)[: len(spec.shape)], generator=generator) < 0.5
        return values.masked_fill(rows | _runs(spec.shape, rng, generator), 0)
    is_masked = spec.values == FLOATS[-1] and spec.least == -math.inf
    return values.masked_fill(_runs(spec.shape, rng, generator), -math.inf) if is_masked else values


def values_of(spec: Spec, seed: int) -> Any:
    """Contiguous, and on the CPU."""
    rng, generator = random.Random(seed), torch.Generator().manual_seed(seed)
    if spec.slots is not None:
        values = _indices(spec, max(spec.slots, 1), rng, generator)
    elif spec.dtype == torch.bool:
        values = ~_runs(spec.shape, rng, generator)
    elif spec.dtype.is_floating_point:
        values = _floats(spec, rng, generator)
    else:
        limits, reach = torch.iinfo(spec.dtype), 9 if spec.values in ("normal", "tiny") else 1000
        least = spec.least if math.isfinite(spec.least) else min(spec.most, 0) - reach
        most = spec.most if math.isfinite(spec.most) else max(least, 0) + reach
        values = torch.randint(
            int(max(least, limits.min)), int(min(most, limits.max)) + 1, spec.shape, generator=generator
        )
    if spec.layout == "expanded":
        values = values[_kept_part(spec.shape)].expand(spec.shape)
    return values.to(spec.dtype).contiguous()


def _kept_part(shape: tuple[int, ...]) -> tuple[slice, ...]:
    """Of an expanded tensor. Its sizes pick the dim that repeats."""
    return tuple(slice(0, 1) if dim == sum(shape) % len(shape) else slice(None) for dim in range(len(shape)))


def inputs_of(case: Case) -> dict[str, Any]:
    return {name: values_of(spec, case.seed * 64 + at) for at, (name, spec) in enumerate(specs_of(case).items())}


def laid_out(values: Any, layout: str, device: Any) -> Any:
    """A copy with those strides. What lies between its elements is as `torch.empty` leaves it."""
    shape = tuple(values.shape)

    def empty(*sizes: int) -> Any:
        return torch.empty(sizes, dtype=values.dtype, device=device)

    if layout == "expanded":
        return empty(*values[_kept_part(shape)].shape).copy_(values[_kept_part(shape)]).expand(shape)
    if layout == "transposed" and len(shape) > 1:
        view = empty(*shape[:-2], shape[-1], shape[-2]).transpose(-1, -2)
    elif layout == "sliced" and shape:
        view = empty(*shape[:-1], shape[-1] + (3 if shape[-1] % 16 else 16))[..., : shape[-1]]
    elif layout == "stepped" and shape:
        view = empty(*shape[:-1], 2 * shape[-1])[..., ::2]
    elif layout == "unaligned":
        view = empty(values.numel() + 1)[1:].view(shape)
    else:
        view = empty(*shape)
    return view.copy_(values)
