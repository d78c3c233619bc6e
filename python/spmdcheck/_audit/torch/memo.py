"""Lets ranks share what DTensor's propagator works out, which is most of a case's time and the same on each of them.

It lies beneath DTensor's own caches, and its keys have every argument. The first rank to need an answer writes it to a
file, and the others wait on that file's lock.
"""

import fcntl
import hashlib
import io
import os
import pickle
from collections.abc import Callable
from typing import Any

import torch
from torch.distributed.device_mesh import DeviceMesh
from torch.distributed.tensor import Placement
from torch.distributed.tensor._dtensor_spec import DTensorSpec

from ..operand import Shape
from .case import overload_named
from .decisions import propagator
from .errors import keep_description
from .tensors import placement_text, to_placement

_PLAIN = (type(None), int, float, str, torch.dtype, torch.device, torch.layout, torch.memory_format)
_NOT_SHARED = b"-"


class _OfOneRank(Exception):
    """Such as a tensor, a masked Partial, or a mesh that the case did not start with."""


def _key(value: Any, of_spec: Callable[[Any], Any]) -> Any:
    if isinstance(value, DTensorSpec):
        return of_spec(value)
    if isinstance(value, list | tuple):
        return type(value).__name__, [_key(each, of_spec) for each in value]
    if not isinstance(value, _PLAIN):
        raise _OfOneRank
    return value


class Memo:
    """It changes the propagator for good, so make it in a rank."""

    def __init__(self, folder: str, meshes: dict[Shape, Any]) -> None:
        self.shares_placements = False
        self._folder, self._meshes = folder, meshes
        self._wrap("_propagate_tensor_meta_non_cached", lambda spec: spec.tensor_meta)
        self._wrap("propagate_op_sharding_non_cached", self._placed_key)

    def _placed_key(self, spec: Any) -> Any:
        if not self.shares_placements:
            raise _OfOneRank
        order = [getattr(spec, name, None) for name in ("shard_order", "use_strided_shard_as_shard_order")]
        return spec.tensor_meta, list(map(self._name_of, (spec.mesh, *spec.placements))), order

    def _name_of(self, value: Any) -> Any:
        """For what stands for something else on another rank; None for what can be pickled as it is."""
        if isinstance(value, DeviceMesh) and self._meshes.get(tuple(value.shape)) is value:
            return "mesh", *value.shape
        if isinstance(value, torch._ops.OpOverload):
            return "op", str(value)
        # A pickled norm loses its order.
        if isinstance(value, Placement) and (text := placement_text(value)) and to_placement(text) == value:
            return "placement", text
        if isinstance(value, DeviceMesh | Placement | torch.Tensor):
            raise _OfOneRank
        return None

    def _named(self, name: Any) -> Any:
        if name[0] == "mesh":
            return self._meshes[name[1:]]
        return overload_named(name[1]) if name[0] == "op" else to_placement(name[1])

    def _packed(self, answer: Any) -> bytes:
        # These have the sizes of one rank's pieces among their arguments.
        if getattr(answer, "use_val_from_redistribute_schema", False):
            return _NOT_SHARED
        pickler = pickle.Pickler(stream := io.BytesIO())
        pickler.persistent_id = self._name_of  # type: ignore[method-assign]
        try:
            pickler.dump(answer)
        except Exception:
            return _NOT_SHARED
        return stream.getvalue()

    def _shared(self, key: Any, work: Callable[[], Any]) -> Any:
        with open(os.path.join(self._folder, hashlib.sha256(repr(key).encode()).hexdigest()), "a+b") as file:
            fcntl.flock(file, fcntl.LOCK_EX)
            file.seek(0)
            if not (packed := file.read()):
                try:
                    answer = work()
                except Exception as error:
                    file.write(self._packed(keep_description(error)))
                    raise
                file.write(self._packed(answer))
                return answer
        unpickler = pickle.Unpickler(io.BytesIO(packed))
        unpickler.persistent_load = self._named  # type: ignore[method-assign]
        try:
            answer = unpickler.load()
        except Exception:
            return work()
        if isinstance(answer, Exception):
            raise answer
        return answer

    def _wrap(self, name: str, of_spec: Callable[[Any], Any]) -> None:
        work = getattr(propagator(), name)

        def shared(schema: Any) -> Any:
            try:
                key = name, schema.op, _key([schema.args_schema, *schema.kwargs_schema.items()], of_spec)
            except _OfOneRank:
                key = None
            return self._shared(key, lambda: work(schema)) if key else work(schema)

        setattr(propagator(), name, shared)
