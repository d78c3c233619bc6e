"""Runs a program on one case, on a rank or on one device, and gives each tensor that is to be compared."""

import contextlib
import functools
import random
import re
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import torch

from .arithmetic import Arithmetic
from .parameters import gradient_of, leaves_behind, randomise, storage_of, stored_buffers
from .pieces import is_linear, normal, piece_of
from .values import Case, Label, local_of, nudged_for, outputs_in, tensors_in, whole_outputs, with_tensors

Observed = Iterator[tuple[Label, Any]]


def _weights(shape: Any, case: Case, number: int, name: str) -> Any:
    """Of an output's elements in the loss."""
    return normal(shape, case.seed + 99 * number + sum(name.encode()) + 7)


def _seed(seed: int) -> None:
    torch.default_generator.manual_seed(seed)
    random.seed(seed)
    if "numpy" in sys.modules:
        sys.modules["numpy"].random.seed(seed % 2**32)


def _start_round(case: Case, number: int, arithmetic: Arithmetic) -> None:
    arithmetic.round = number
    if not case.is_random:
        _seed(case.seed + number + 2 * bool(case.nudge))
        arithmetic.chance = (0.75, 0.25)[(case.seed + number) % 2]


def _call(function: Callable[..., Any], case: Case, number: int, leaves: Mapping[str, Any]) -> Any:
    # Copies, so that it may change them in place.
    arguments = with_tensors(case.rounds[number], (each.clone() for each in leaves.values()))
    in_order = [arguments.pop(name) for name in list(arguments)[: case.positional]]
    return function(*in_order, **arguments)


def _leaves(tensors: Mapping[str, Any], case: Case, wanted: bool = True) -> dict[str, Any]:
    return {
        name: nudged_for(each, case).contiguous().clone().requires_grad_(wanted and each.is_floating_point())
        for name, each in tensors.items()
    }


def _run_backward(pairs: list[tuple[Any, Any]]) -> bool:
    """Whether there is a backward pass."""
    pairs = [(output, weights.to(output.dtype)) for output, weights in pairs if output.requires_grad]
    try:
        if pairs:
            torch.autograd.backward(*zip(*pairs, strict=True))
    except RuntimeError as error:
        if not re.search("must implement either the backward|derivative for .* is not implemented", str(error)):
            raise
        return False
    return bool(pairs)


@dataclass(frozen=True)
class FunctionProgram:
    sharded: Callable[..., Any]
    reference: Callable[..., Any]
    inputs: list[list[Any]]
    outputs: list[list[Any]]
    """For each tensor, its placement on each axis."""

    def run(self, case: Case, mesh: Any, shapes: Mapping[Label, Any], arithmetic: Arithmetic) -> Observed:
        """Without a mesh, the reference. `shapes` are those of what that gave."""
        rank = mesh.get_rank() if mesh else 0
        _seed(case.seed)
        for number, arguments in enumerate(case.rounds):
            tensors = tensors_in(arguments)
            for at, name in enumerate(tensors if mesh else ()):
                tensors[name] = piece_of(tensors[name], self.inputs[at], case.mesh, rank, case.seed + 9 * at + number)
            leaves = _leaves(tensors, case, case.input_gradients)
            _start_round(case, number, arithmetic)
            function = (lambda *args, **named: self.sharded(mesh, *args, **named)) if mesh else self.reference
            outputs = [local_of(each) for each in outputs_in(_call(function, case, number, leaves)).values()]
            pairs, fits = [], len(outputs) == len(self.outputs)
            yield from [(Label(number, "output", "nothing"), None)] * bool(mesh and not outputs)
            for at, output in enumerate(outputs):
                label = Label(number, "output", "output" if len(self.outputs) == 1 == at + 1 else f"output{at}")
                yield label, output
                if not fits:
                    continue
                weights = _weights(shapes.get(label, output.shape), case, number, label.name)
                weights = piece_of(weights, self.outputs[at], case.mesh, rank) if mesh else weights
                fits &= weights.shape == output.shape
                if all(map(is_linear, self.outputs[at])):
                    pairs.append((output, weights))
            if not fits:
                return
            if _run_backward(pairs) or case.needs_gradients:
                yield from ((Label(number, "input gradient", name), each.grad) for name, each in leaves.items())


def _has(labels: Iterable[Label], kind: str) -> bool:
    return any(each.kind == kind for each in labels)


def _attempt(call: Callable[[], Any], must_work: Callable[[], bool]) -> Any:
    """Many modules have other code for inference. One that is only for training may say so, or miss its gradients."""
    try:
        return call()
    except (AssertionError, NotImplementedError, ValueError):
        return None
    except Exception as error:
        if must_work() and "grad" not in str(error):
            raise
        return None


def _buffers(module: Any, number: int, kind: str) -> Observed:
    for name, buffer in stored_buffers(module).items():
        yield Label(number, kind, name), whole_outputs(buffer.detach())["output"]


@contextlib.contextmanager
def _kept_outputs(module: Any, is_wanted: bool = True) -> Iterator[list[Any]]:
    """The floats that each call gives on this rank, flattened."""
    kept: list[Any] = []

    def keep(_module: Any, _inputs: Any, result: Any) -> None:
        floats = (each for each in tensors_in(result).values() if each.is_floating_point())
        with torch.no_grad():
            kept.extend(local_of(each.detach()).flatten().clone() for each in floats)

    with module.register_forward_hook(keep) if is_wanted else contextlib.nullcontext():
        yield kept


@dataclass(frozen=True)
class ModuleProgram:
    build: Callable[[], Any]
    parallelize: Callable[[Any, Any], Any]
    step: Callable[..., Any] | None = None
    reloads: bool = False
    """Whether the dense module goes through `parallelize` too, with no mesh."""

    def run(self, case: Case, mesh: Any, shapes: Mapping[Label, Any], arithmetic: Arithmetic) -> Observed:
        """Without a mesh, the module as it is built."""
        _seed(case.seed)
        module = self.build() if case.default_dtype else self.build().double()
        randomise(module, case)
        if (mesh or self.reloads) and (parallel := self.parallelize(module, mesh)) is not None:
            module = parallel
        # On a GPU, the making of a rank's own layers would not have moved the generator that dropout uses.
        torch.default_generator.manual_seed(torch.initial_seed())
        yield from _buffers(module, 0, "stored")
        loaded = {name: each for name, each in module.named_parameters() if each.is_floating_point()}
        yield from ((Label(0, "loaded", name), local_of(each.detach())) for name, each in loaded.items())
        rounds = self._steps if self.step else self._passes
        yield from rounds(module, loaded, case, shapes if mesh else None, arithmetic)

    def _steps(self, module: Any, loaded: dict[str, Any], case: Case, shapes: Any, arithmetic: Arithmetic) -> Observed:
        assert self.step
        before = [] if shapes else [each.detach().clone() for each in loaded.values()]
        step = functools.partial(self.step, module)
        # What the module takes is known only to the step, so eval mode costs a third. Half of the cases pay that.
        evaluates = case.seed % 2 == 0 and not isinstance(module, torch.jit.ScriptModule)
        for number, arguments in enumerate(case.rounds):
            leaves = _leaves(tensors_in(arguments), case, wanted=False)
            _start_round(case, number, arithmetic)
            with _kept_outputs(module, evaluates and not number) as kept:
                returned = outputs_in(_call(step, case, number, leaves))
            yield from [(Label(0, "forwarded", "output"), torch.cat(kept))] if kept else []
            yield from ((Label(number, "returned", name), local_of(each.detach())) for name, each in returned.items())
            yield from _buffers(module, number, "buffer")
            yield from ((Label(number, "stepped", name), local_of(each.detach())) for name, each in loaded.items())
            # A step that has no optimiser is judged by its gradients.
            if _has(shapes, "gradient") if shapes else all(map(torch.equal, before, loaded.values())):
                yield from ((Label(number, "gradient", name), gradient_of(each)) for name, each in loaded.items())
        if evaluates and (not shapes or _has(shapes, "forwarded in eval")):
            leaves = _leaves(tensors_in(case.rounds[0]), case, wanted=False)
            _start_round(case, len(case.rounds), arithmetic)
            module.eval()
            with _kept_outputs(module) as kept:
                # What comes after the forward pass need not work in this mode.
                _attempt(lambda: _call(step, case, 0, leaves), must_work=lambda: bool(shapes) and not kept)
            yield from [(Label(0, "forwarded in eval", "output"), torch.cat(kept))] if kept else []

    def _passes(self, module: Any, loaded: dict[str, Any], case: Case, shapes: Any, arithmetic: Arithmetic) -> Observed:
        for number, arguments in enumerate(case.rounds):
            leaves = _leaves(tensors_in(arguments), case, case.input_gradients)
            _start_round(case, number, arithmetic)
            pairs, fits = [], True
            for name, whole in whole_outputs(_call(module, case, number, leaves)).items():
                label = Label(number, "output", name)
                yield label, whole
                fits &= not shapes or whole.shape == shapes.get(label, whole.shape)
                pairs.append((whole, _weights(whole.shape, case, number, name)))
            if not fits:
                return
            if _run_backward(pairs) or (pairs and arithmetic.is_training):
                lacking = [name for name, each in loaded.items() if each.grad is None and each.numel()]
                others = leaves_behind(output for output, _ in pairs) if lacking else {}
                loaded |= {name: others.get(storage_of(loaded[name]), loaded[name]) for name in lacking}
                yield from ((Label(number, "gradient", name), gradient_of(each)) for name, each in loaded.items())
                yield from ((Label(number, "input gradient", name), each.grad) for name, each in leaves.items())
            yield from _buffers(module, number, "buffer")
        for kind in ("inferred", "evaluated"):
            if kind == "evaluated":
                module.eval()
            if not shapes or _has(shapes, kind):
                _start_round(case, number, arithmetic)
                with torch.no_grad():
                    outputs = _attempt(lambda: whole_outputs(_call(module, case, number, leaves)), lambda: bool(shapes))
                yield from ((Label(number, kind, name), whole) for name, whole in (outputs or {}).items())


Program = FunctionProgram | ModuleProgram
