"""Runs a program on one case, on a rank or on one device, and gives each tensor that is to be compared."""

import dataclasses
import functools
import math
import random
import re
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import torch
from torch.distributed._functional_collectives import AsyncCollectiveTensor
from torch.distributed.tensor import DTensor

from .arithmetic import Arithmetic
from .pieces import Mesh, normal, piece_of


class Label(NamedTuple):
    round: int
    kind: str
    """One of loaded, output, input gradient, gradient, stepped, and inferred: an output with gradients off."""
    name: str

    @property
    def is_output(self) -> bool:
        return self.kind in ("output", "inferred")


@dataclass(frozen=True)
class Case:
    mesh: Mesh
    axes: tuple[str, ...] | None
    seed: int
    rounds: list[dict[str, Any]]
    """The whole arguments of each round, by name."""
    positional: int
    """How many of them are passed in order."""
    input_gradients: bool = True
    nudge: float = 0
    """Every float is moved by about this fraction of itself, and random numbers differ."""


Observed = Iterator[tuple[Label, Any]]


def tensors_in(value: Any, name: str = "") -> dict[str, Any]:
    """By their paths."""
    if dataclasses.is_dataclass(value) and not isinstance(value, Mapping):
        value = vars(value)
    if isinstance(value, Mapping):
        parts = [(f"{name}.{key}" if name else str(key), each) for key, each in value.items()]
    elif isinstance(value, list | tuple):
        parts = [(f"{name}[{at}]", each) for at, each in enumerate(value)]
    else:
        return {name: value} if isinstance(value, torch.Tensor) else {}
    return {path: tensor for part, each in parts for path, tensor in tensors_in(each, part).items()}


def with_tensors(value: Any, tensors: Iterator[Any]) -> Any:
    if isinstance(value, dict):
        return {key: with_tensors(each, tensors) for key, each in value.items()}
    if isinstance(value, list | tuple):
        return type(value)(with_tensors(each, tensors) for each in value)
    return next(tensors) if isinstance(value, torch.Tensor) else value


def _local(tensor: Any) -> Any:
    tensor = tensor.to_local() if isinstance(tensor, DTensor) else tensor
    return tensor.clone() if isinstance(tensor, AsyncCollectiveTensor) else tensor


def _outputs_in(result: Any) -> dict[str, Any]:
    def tensor(value: Any) -> Any:
        return torch.tensor(value) if isinstance(value, int | float) else value

    return tensors_in(list(map(tensor, result)) if isinstance(result, list | tuple) else tensor(result), "output")


def _whole_outputs(result: Any) -> dict[str, Any]:
    outputs = _outputs_in(result).items()
    return {name: _local(each.full_tensor() if isinstance(each, DTensor) else each) for name, each in outputs}


def _nudged(tensor: Any, case: Case) -> Any:
    if not case.nudge or not tensor.is_floating_point():
        return tensor
    return tensor * (1 + case.nudge * normal(tensor.shape, 1))


def _weights(shape: Any, case: Case, number: int, name: str) -> Any:
    """Of an output's elements in the loss."""
    return normal(shape, case.seed + 99 * number + sum(name.encode()) + 7)


def _seed(seed: int) -> None:
    torch.default_generator.manual_seed(seed)
    random.seed(seed)
    if "numpy" in sys.modules:
        sys.modules["numpy"].random.seed(seed % 2**32)


def _start_round(case: Case, number: int, arithmetic: Arithmetic) -> None:
    _seed(case.seed + number + 2 * bool(case.nudge))
    arithmetic.round = number
    arithmetic.chance = (0.75, 0.25)[(case.seed + number) % 2]


def _call(function: Callable[..., Any], case: Case, number: int, leaves: Mapping[str, Any]) -> Any:
    # Copies, so that it may change them in place.
    arguments = with_tensors(case.rounds[number], (each.clone() for each in leaves.values()))
    in_order = [arguments.pop(name) for name in list(arguments)[: case.positional]]
    return function(*in_order, **arguments)


def _leaves(tensors: Mapping[str, Any], case: Case, wanted: bool = True) -> dict[str, Any]:
    return {
        name: _nudged(each, case).contiguous().clone().requires_grad_(wanted and each.is_floating_point())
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
        for number, arguments in enumerate(case.rounds):
            tensors = tensors_in(arguments)
            for at, name in enumerate(tensors if mesh else ()):
                tensors[name] = piece_of(tensors[name], self.inputs[at], case.mesh, rank, case.seed + 9 * at + number)
            leaves = _leaves(tensors, case, case.input_gradients)
            _start_round(case, number, arithmetic)
            function = (lambda *args, **named: self.sharded(mesh, *args, **named)) if mesh else self.reference
            outputs = [_local(each) for each in _outputs_in(_call(function, case, number, leaves)).values()]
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
                if all(getattr(each, "reduce_op", "sum") in ("sum", "avg") for each in self.outputs[at]):
                    pairs.append((output, weights))
            if not fits:
                return
            if _run_backward(pairs):
                yield from ((Label(number, "input gradient", name), each.grad) for name, each in leaves.items())


def randomise(module: Any, case: Case) -> None:
    """No two elements get one value, so a value tells where it came from, however it has been cut or moved."""
    generator = torch.Generator().manual_seed(case.seed)
    for name, parameter in module.named_parameters():
        if parameter.is_floating_point():
            values = torch.randn(parameter.shape, generator=generator)
            if parameter.ndim > 1:
                values /= math.sqrt(max(*parameter.shape[1:], 1))
            elif not name.endswith("bias"):
                values = (values / 3).exp()
            parameter.data = _nudged(values, case)
    # Such as a router's bias. Any other buffer may be a table that the parallel form computes for itself.
    stored = module.state_dict()
    for name, buffer in module.named_buffers():
        if (
            name in stored
            and buffer.is_floating_point()
            and buffer.numel() > 1
            and buffer.unique().tolist() in ([0], [1])
        ):
            buffer.data = buffer + torch.rand(buffer.shape, generator=generator) / 4


def _storage_of(tensor: Any) -> tuple[int, Any]:
    local = _local(tensor.detach())
    return local.data_ptr(), local.shape


def _leaves_behind(outputs: Iterable[Any]) -> dict[tuple[int, Any], Any]:
    """By their storage. A wrapper may have put one in a parameter's place, as DDP does with DTensors."""
    waiting, seen = [each.grad_fn for each in outputs], set()
    while waiting:
        if (node := waiting.pop()) is not None and node not in seen:
            seen.add(node)
            waiting += [each for each, _ in node.next_functions]
    return {_storage_of(node.variable): node.variable for node in seen if hasattr(node, "variable")}


def _gradient(parameter: Any) -> Any:
    """Placed as the parameter is."""
    gradient = parameter.grad
    if isinstance(gradient, DTensor) and gradient.placements != parameter.placements:
        gradient = gradient.redistribute(placements=parameter.placements)
    return gradient if gradient is None else _local(gradient).to_dense()


def _has(labels: Iterable[Label], kind: str) -> bool:
    return any(each.kind == kind for each in labels)


def _inferred(call: Callable[[], Any], must_work: bool) -> dict[str, Any]:
    """Many modules have other code for inference. One that is only for training may say so, or miss its gradients."""
    try:
        with torch.no_grad():
            return _whole_outputs(call())
    except (AssertionError, NotImplementedError, ValueError):
        return {}
    except Exception as error:
        if must_work and "grad" not in str(error):
            raise
        return {}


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
        module = self.build().double()
        randomise(module, case)
        if (mesh or self.reloads) and (parallel := self.parallelize(module, mesh)) is not None:
            module = parallel
        loaded = {name: each for name, each in module.named_parameters() if each.is_floating_point()}
        yield from ((Label(0, "loaded", name), _local(each.detach())) for name, each in loaded.items())
        rounds = self._steps if self.step else self._passes
        yield from rounds(module, loaded, case, shapes if mesh else None, arithmetic)

    def _steps(self, module: Any, loaded: dict[str, Any], case: Case, shapes: Any, arithmetic: Arithmetic) -> Observed:
        assert self.step
        before = [] if shapes else [each.detach().clone() for each in loaded.values()]
        for number, arguments in enumerate(case.rounds):
            leaves = _leaves(tensors_in(arguments), case, wanted=False)
            _start_round(case, number, arithmetic)
            _call(functools.partial(self.step, module), case, number, leaves)
            yield from ((Label(number, "stepped", name), _local(each.detach())) for name, each in loaded.items())
            # A step that has no optimiser is judged by its gradients.
            if _has(shapes, "gradient") if shapes else all(map(torch.equal, before, loaded.values())):
                yield from ((Label(number, "gradient", name), _gradient(each)) for name, each in loaded.items())

    def _passes(self, module: Any, loaded: dict[str, Any], case: Case, shapes: Any, arithmetic: Arithmetic) -> Observed:
        for number, arguments in enumerate(case.rounds):
            leaves = _leaves(tensors_in(arguments), case, case.input_gradients)
            _start_round(case, number, arithmetic)
            pairs, fits = [], True
            for name, whole in _whole_outputs(_call(module, case, number, leaves)).items():
                label = Label(number, "output", name)
                yield label, whole
                fits &= not shapes or whole.shape == shapes.get(label, whole.shape)
                pairs.append((whole, _weights(whole.shape, case, number, name)))
            if not fits:
                return
            if _run_backward(pairs) or (pairs and arithmetic.is_training):
                lacking = [name for name, each in loaded.items() if each.grad is None and each.numel()]
                others = _leaves_behind(output for output, _ in pairs) if lacking else {}
                loaded |= {name: others.get(_storage_of(loaded[name]), loaded[name]) for name in lacking}
                yield from ((Label(number, "gradient", name), _gradient(each)) for name, each in loaded.items())
                yield from ((Label(number, "input gradient", name), each.grad) for name, each in leaves.items())
        if not shapes or _has(shapes, "inferred"):
            _start_round(case, number, arithmetic)
            outputs = _inferred(functools.partial(_call, module, case, number, leaves), must_work=bool(shapes))
            yield from ((Label(number, "inferred", name), whole) for name, whole in outputs.items())


Program = FunctionProgram | ModuleProgram
