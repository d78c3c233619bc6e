"""A module's parameters and buffers: the values that they are given, and how they are read on a rank."""

import math
from collections.abc import Iterable
from typing import Any

import torch
from torch.distributed.tensor import DTensor

from .values import Case, local_of, nudged_for


def stored_buffers(module: Any) -> dict[str, Any]:
    """Those that a checkpoint has. Any other may be a rank's own scratch, or a table that it computes for itself."""
    return {
        f"{path}.{name}".lstrip("."): buffer
        for path, owner in module.named_modules()
        for name, buffer in owner.named_buffers(recurse=False)
        if name not in owner._non_persistent_buffers_set
    }


def randomise(module: Any, case: Case) -> None:
    """No two elements get one value, so a value tells where it came from, however it has been cut or moved."""
    generator = torch.Generator().manual_seed(case.seed)
    for name, parameter in module.named_parameters():
        if parameter.is_floating_point():
            values = torch.randn(parameter.shape, generator=generator, dtype=torch.float64)
            if parameter.ndim > 1:
                values /= math.sqrt(max(*parameter.shape[1:], 1))
            elif not name.endswith("bias"):
                values = (values / 3).exp()
            parameter.data = nudged_for(values, case).to(parameter.dtype)
    # Such as a router's bias.
    for buffer in stored_buffers(module).values():
        if buffer.is_floating_point() and buffer.numel() > 1 and buffer.unique().tolist() in ([0], [1]):
            values = torch.rand(buffer.shape, generator=generator, dtype=torch.float64)
            buffer.data = (buffer + values / 4).to(buffer.dtype)


def storage_of(tensor: Any) -> tuple[int, Any]:
    local = local_of(tensor.detach())
    return local.data_ptr(), local.shape


def leaves_behind(outputs: Iterable[Any]) -> dict[tuple[int, Any], Any]:
    """By their storage. A wrapper may have put one in a parameter's place, as DDP does with DTensors."""
    waiting, seen = [each.grad_fn for each in outputs], set()
    while waiting:
        if (node := waiting.pop()) is not None and node not in seen:
            seen.add(node)
            waiting += [each for each, _ in node.next_functions]
    return {storage_of(node.variable): node.variable for node in seen if hasattr(node, "variable")}


def gradient_of(parameter: Any) -> Any:
    """Placed as the parameter is."""
    gradient = parameter.grad
    if isinstance(gradient, DTensor) and gradient.placements != parameter.placements:
        gradient = gradient.redistribute(placements=parameter.placements)
    return gradient if gradient is None else local_of(gradient).to_dense()
