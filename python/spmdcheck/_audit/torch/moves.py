"""Tells a fault of an op from one of DTensor's redistribution, which gets some strided shards wrong whatever the op.

Ranks write down each move of a strided shard. If the case fails, each is made again with no op at all.
"""

import contextlib
import dataclasses
import os
import pickle
import sys
from typing import Any

import torch
from torch.distributed.tensor import Partial, Replicate, _redistribute, distribute_tensor
from torch.distributed.tensor._dtensor_spec import DTensorSpec
from torch.distributed.tensor.placement_types import _StridedShard

Move = tuple[dict[str, Any], dict[str, Any]]
"""The specs that it goes from and to, without their mesh."""

MOVES = "moves"
"""The file, in the ranks' folder."""
_NAME = "redistribute_local_tensor"
_move = getattr(_redistribute, _NAME)


def _fields(spec: Any) -> dict[str, Any]:
    fields = {each.name: getattr(spec, each.name) for each in dataclasses.fields(spec) if each.name != "mesh"}
    return fields | {"placements": tuple(Partial() if each.is_partial() else each for each in spec.placements)}


def record_moves(path: str) -> None:
    """In a file, since a wrong move may end the process."""

    def recorded(piece: Any, source: Any, target: Any, *rest: Any, **named: Any) -> Any:
        if any(isinstance(each, _StridedShard) for each in (*source.placements, *target.placements)):
            with open(path, "ab") as file:
                file.write(pickle.dumps((_fields(source), _fields(target))))
        return _move(piece, source, target, *rest, **named)

    for name, module in list(sys.modules.items()):
        if name.startswith("torch.distributed.tensor") and vars(module).get(_NAME) is _move:
            setattr(module, _NAME, recorded)


def take_moves(path: str) -> list[Move]:
    """Those since the last call, each once."""
    moves: list[Move] = []
    with contextlib.suppress(FileNotFoundError, EOFError), open(path, "rb") as file:
        os.unlink(path)
        while True:
            moves.append(pickle.load(file))
    return list({repr(each): each for each in moves}.values())


def is_moved_right(move: Move, mesh: Any) -> bool:
    """Whether this rank ends up with its own elements. Of a Partial, the first rank has the only term."""
    source, target = (DTensorSpec(mesh, **each) for each in move)
    whole = torch.arange(1.0, source.shape.numel() + 1).reshape(source.shape)

    def piece(spec: Any) -> Any:
        placements = [Replicate() if each.is_partial() else each for each in spec.placements]
        return distribute_tensor(whole, mesh, placements, src_data_rank=None).to_local()

    def partial_axes(spec: Any) -> list[int]:
        return [axis for axis, each in enumerate(spec.placements) if each.is_partial()]

    has_term = not any(mesh.get_local_rank(axis) for axis in partial_axes(source))
    moved = _move(piece(source) * has_term, source, target).clone()
    if moved.shape != piece(target).shape:
        return False
    for axis in partial_axes(target):
        torch.distributed.all_reduce(moved, group=mesh.get_group(axis))
    return bool(torch.equal(moved, piece(target)))
