"""Runs a kernel's wrapper or its reference on a case, and collects all that is compared."""

import contextlib
import functools
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any, NamedTuple
from unittest import mock

import torch
from torch.utils._python_dispatch import _disable_current_modes

from .arithmetic import Noise, ReadsBits, in_float64, widened
from .values import Case, Spec, laid_out, leaves_of, mapped, specs_of, values_of

TUNING = "the call that tunes"
_EMPTY = [(torch, "empty"), (torch, "empty_like"), (torch, "empty_strided")]
_EMPTY += [(torch.Tensor, "new_empty"), (torch.Tensor, "new_empty_strided")]


class Label(NamedTuple):
    kind: str
    """One of output, gradient, input, and backward for an input as the backward leaves it."""
    name: str

    def __str__(self) -> str:
        return f"{self.name}.grad" if self.kind == "gradient" else self.name


Results = dict[Label, Any]


@dataclass
class Run:
    results: Results = field(default_factory=dict)
    has_backward: bool = False
    overwritten: str = ""
    """Says what was written between the elements of an input."""
    configs: dict[str, tuple[int, int, str]] = field(default_factory=dict)
    """By autotuned kernel: the position of its config, how many it had to choose from, and the config as text."""
    fresh: dict[int, Any] = field(default_factory=dict)
    """The storages that began as garbage."""


def bytes_of(tensor: Any) -> Any:
    """Of its whole storage."""
    return torch.tensor([], dtype=torch.uint8, device=tensor.device).set_(tensor.untyped_storage())


@contextlib.contextmanager
def garbage_in_empty(garbage: int, run: Run) -> Iterator[None]:
    def filling(make: Callable[..., Any]) -> Callable[..., Any]:
        @functools.wraps(make)
        def empty(*args: Any, **kwargs: Any) -> Any:
            tensor = make(*args, **kwargs)
            if type(tensor) is torch.Tensor and not tensor.is_meta:
                with _disable_current_modes():
                    bytes_of(tensor).fill_(garbage if tensor.dtype != torch.bool else garbage >> 7)
                run.fresh[tensor.untyped_storage()._cdata] = tensor.untyped_storage()
            return tensor

        return empty

    with contextlib.ExitStack() as stack:
        for owner, name in _EMPTY:
            stack.enter_context(mock.patch.object(owner, name, filling(getattr(owner, name))))
        yield


def _config_text(config: Any) -> str:
    settings = config.kwargs | {"num_warps": config.num_warps, "num_stages": config.num_stages}
    return ", ".join(f"{name}={value}" for name, value in settings.items())


@contextlib.contextmanager
def chosen_config(number: int, run: Run) -> Iterator[None]:
    """Tuning hides a wrong config, since the others fill the same outputs. So each gets a call to itself."""
    from triton.runtime.autotuner import Autotuner

    tune = Autotuner.run

    def run_chosen(tuner: Any, *args: Any, **kwargs: Any) -> Any:
        tuner.nargs = dict(zip(tuner.arg_names, args, strict=False))
        with mock.patch.multiple(tuner, perf_model=None):
            configs = tuner.prune_configs(kwargs) if len(tuner.configs) > 1 else tuner.configs
        chosen = configs[:2] if number < 0 else [configs[number % len(configs)]]
        if len(tuner.configs) > 1:
            text = TUNING if len(chosen) > 1 else _config_text(chosen[0])
            run.configs[tuner.base_fn.__name__] = number % len(configs), len(configs), text

        def once(call: Callable[[], None], quantiles: Any) -> list[float]:
            call()
            return [1.0] * len(quantiles)

        settings: dict[str, Any] = {"configs": chosen, "cache": {}, "cache_results": False, "early_config_prune": None}
        with mock.patch.dict(vars(tuner), settings, perf_model=None, do_bench=once):
            return tune(tuner, *args, **kwargs)

    with mock.patch.object(Autotuner, "run", run_chosen):
        yield


class _Alias(torch.autograd.Function):  # type: ignore[misc]
    """An input that may be changed in place, and whose gradient has an element for each of its own."""

    @staticmethod
    def forward(ctx: Any, leaf: Any, holder: list[Any]) -> Any:
        view = holder[0]
        return view.new_zeros(0).set_(view.untyped_storage(), view.storage_offset(), view.shape, view.stride())

    @staticmethod
    def backward(ctx: Any, gradient: Any) -> Any:
        return gradient, None


def _has_own_backward(outputs: list[Any]) -> bool:
    """PyTorch's ops around a launch have gradients too, and those know nothing of the kernel."""
    waiting, seen = [each.grad_fn for each in outputs], set()
    while waiting:
        if (node := waiting.pop()) is None or node in seen:
            continue
        if getattr(node, "_forward_cls", _Alias) is not _Alias:
            return True
        seen.add(node)
        waiting += [each for each, _ in node.next_functions]
    return False


def _outputs_in(returned: Any) -> dict[str, Any]:
    found = list(leaves_of(returned, torch.Tensor | int | float, "output"))
    return {"output" if len(found) == 1 else name: torch.as_tensor(each) for name, each in found}


def _copy(tensor: Any) -> Any:
    return tensor.detach().clone() if tensor.is_meta else tensor.detach().to("cpu", copy=True)


def _backward(outputs: dict[int, Any], leaves: dict[str, Any], case: Case, device: Any) -> Results:
    def upstream(at: int, output: Any) -> Any:
        # Every wider float holds these values exactly.
        spec = Spec(tuple(output.shape), torch.bfloat16, layout=case.upstream)
        values = torch.zeros_like(output) if output.is_meta else values_of(spec, case.seed * 64 + 63 - at)
        return laid_out(values.to(output.dtype), case.upstream, device)

    try:
        upstreams = [upstream(at, each) for at, each in outputs.items()]
        torch.autograd.backward(list(outputs.values()), upstreams)
    except RuntimeError as error:
        if "no autograd formula was registered" not in str(error):
            raise
    return {Label("gradient", name): _copy(leaf.grad) for name, leaf in leaves.items() if leaf.grad is not None}


def _call(function: Any, case: Case, tensors: dict[str, Any], device: Any, followed: set[int] | None) -> Run:
    """`followed` has the positions of the outputs that get gradients, or is None for a kernel, which decides."""
    run, leaves, specs = Run(), {}, specs_of(case)
    for name, tensor in tensors.items():
        if case.backward and tensor.is_floating_point() and specs[name].has_gradient and tensor.itemsize > 1:
            leaves[name] = torch.zeros(tensor.shape, dtype=tensor.dtype, device=device, requires_grad=True)
    given = tensors | {name: _Alias.apply(leaf, [tensors[name]]) for name, leaf in leaves.items()}
    arguments = list(mapped(case.arguments, Spec, lambda name, _: given[name]).items())
    outputs = _outputs_in(function(*dict(arguments[: case.positional]).values(), **dict(arguments[case.positional :])))

    def note_inputs(kind: str) -> None:
        run.results |= {Label(kind, name): _copy(each) for name, each in tensors.items() if not specs[name].is_scratch}

    run.results = {Label("output", name): _copy(each) for name, each in outputs.items()}
    note_inputs("input")
    chosen = {at: each for at, each in enumerate(outputs.values()) if each.requires_grad}
    chosen = {at: each for at, each in chosen.items() if followed is None or at in followed}
    if chosen and leaves and (followed is not None or _has_own_backward(list(chosen.values()))):
        run.results |= _backward(chosen, leaves, case, device)
        run.has_backward = any(label.kind == "gradient" for label in run.results)
        note_inputs("backward")
    return run


def run_reference(reference: Any, case: Case, inputs: dict[str, Any], noise: Noise | None = None) -> Results:
    tensors = {name: (noise or torch.clone)(widened(each).clone()) for name, each in inputs.items()}
    with contextlib.suppress(ReadsBits), in_float64(noise):
        return _call(reference, case, tensors, "cpu", set(range(64))).results
    narrow = {name: (noise or torch.clone)(widened(each)).to(each.dtype) for name, each in inputs.items()}
    return {label: widened(each) for label, each in run_in_own_dtypes(reference, case, narrow).items()}


def run_in_own_dtypes(reference: Any, case: Case, inputs: dict[str, Any]) -> Results:
    return _call(reference, case, {name: each.clone() for name, each in inputs.items()}, "cpu", set(range(64))).results


def run_kernel(kernel: Any, case: Case, inputs: dict[str, Any], device: Any, garbage: int, run: Run) -> None:
    """`run` is filled as it goes, so that it tells something after an exception too."""
    specs = specs_of(case)
    with garbage_in_empty(garbage, run):
        tensors = {name: laid_out(each, specs[name].layout, device) for name, each in inputs.items()}
        storages = {name: bytes_of(each).clone() for name, each in tensors.items() if not each.is_meta}
        done = _call(kernel, case, tensors, device, None)
    run.results, run.has_backward = done.results, done.has_backward
    for name, before in storages.items():
        view = tensors[name]
        changed = (bytes_of(view) != before).view(-1, view.itemsize).any(1)
        if changed.any() and specs[name].layout != "expanded":
            changed.as_strided(view.shape, view.stride(), view.storage_offset()).fill_(False)
            for at in changed.nonzero()[:1, 0].tolist():
                run.overwritten = (
                    f"it writes element {at} of the storage of {name}, which lies between those of the view"
                )
