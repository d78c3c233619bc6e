"""Between the library's tensors and placements, and PyTorch's."""

from typing import Any

import torch
from torch.distributed.tensor import DTensor, Partial, Replicate, Shard, distribute_tensor
from torch.distributed.tensor._ops._math_ops import _NormPartial
from torch.distributed.tensor.placement_types import _StridedShard

from ... import _core
from ..operand import Operand, Tensor


def dtype_name(dtype: Any) -> str:
    return str(dtype).removeprefix("torch.")


def to_torch(tensor: Tensor) -> Any:
    shape, dtype, values = tensor
    return torch.tensor(values, dtype=getattr(torch, dtype)).reshape(shape).clone()


def from_torch(tensor: Any) -> Tensor:
    tensor = tensor.detach().resolve_conj()
    if tensor.is_complex():
        tensor = torch.view_as_real(tensor)
    return tuple(tensor.shape), dtype_name(tensor.dtype), tensor.flatten().tolist()


def outputs_in(result: Any) -> list[Any]:
    if isinstance(result, dict):
        return outputs_in(list(result.values()))
    if isinstance(result, list | tuple):
        return [output for each in result for output in outputs_in(each)]
    return [] if result is None else [result if isinstance(result, torch.Tensor) else torch.tensor(result)]


def _parts(text: str) -> tuple[Any, tuple[Any, ...], dict[str, Any]]:
    placement = _core.Placement(text)
    if placement.turn:
        raise _core.InputError(f"{text}: PyTorch's placements have no turn; use a strided shard, as in SS(0, 2)")
    if placement.factor > 1:
        return _StridedShard, (placement.dim,), {"split_factor": placement.factor}
    if placement.reduction == "norm":
        order = placement.norm_order
        return _NormPartial, (), {"norm_type": int(order) if order.is_integer() else order}
    if placement.is_partial:
        return Partial, ("product" if placement.reduction == "prod" else placement.reduction,), {}
    return (Shard, (placement.dim,), {}) if placement.is_shard else (Replicate, (), {})


def to_placement(text: str) -> Any:
    kind, arguments, named = _parts(text)
    return kind(*arguments, **named)


def placement_source(placement: str) -> str:
    kind, arguments, named = _parts(placement)
    return f"{kind.__name__}({', '.join([*map(repr, arguments), *(f'{name}={each}' for name, each in named.items())])})"


def placement_text(placement: Any) -> str | None:
    """None for a kind that does more than a claim can say, such as a masked Partial."""
    if type(placement) is Shard:
        return f"S({placement.dim})"
    if type(placement) is _StridedShard:
        return f"SS({placement.dim}, {placement.split_factor})" if placement.split_factor > 1 else f"S({placement.dim})"
    if type(placement) is _NormPartial and 0 < placement.norm_type <= 64:
        return f"P(norm{placement.norm_type:g})"
    if type(placement) is Partial and placement.reduce_op in ("sum", "avg", "max", "min", "product"):
        return f"P({placement.reduce_op.removesuffix('uct')})"
    return "R" if type(placement) is Replicate else None


def masked(whole: Any, mesh: Any) -> Any:
    rows = torch.arange(whole.shape[:-1].numel()).reshape(whole.shape[:-1])
    table = distribute_tensor(whole.reshape(-1, whole.shape[-1]), mesh, [Shard(0)], src_data_rank=None)
    return torch.nn.functional.embedding(distribute_tensor(rows, mesh, [Replicate()], src_data_rank=None), table)


def distributed(operand: Operand, piece: Any, mesh: Any) -> Any:
    placements = list(map(to_placement, operand.placements))
    whole = torch.empty(operand.shape, device="meta")
    return DTensor.from_local(piece, mesh, placements, run_check=False, shape=whole.shape, stride=whole.stride())
