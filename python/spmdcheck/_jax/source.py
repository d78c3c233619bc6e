"""Python expressions that give JAX's own kinds of value again, and functions that JAX has wrapped."""

import inspect
import sys
from typing import Any

import jax
import numpy as np
from jax.experimental.custom_partitioning import SdyShardingRule, custom_partitioning
from jax.sharding import AbstractMesh, Mesh, NamedSharding, PartitionSpec

from .._programs.places import is_users, unwrapped
from .._programs.source import NoSource, Sources, is_imported

_JITTED = type(jax.jit(id))
_WRAPPERS = (jax.custom_vjp, jax.custom_jvp, custom_partitioning)


def _shard_map_arguments(function: Any) -> dict[str, Any] | None:
    while inspect.isfunction(function) and not is_users(function.__code__.co_filename):
        if function.__code__.co_filename.endswith("shard_map.py"):
            return dict(inspect.getclosurevars(function).nonlocals)
        # JAX puts a function round each of its own, which cleans up tracebacks.
        is_boundary = function.__code__.co_filename.endswith("traceback_util.py")
        function = inspect.getclosurevars(function).nonlocals.get("fun") if is_boundary else None
    return None


class JaxSources(Sources):
    """The expressions also use `np`, `jax`, its sharding classes, `mesh_on`, `wrapper` and `WRAPPERS`."""

    def __init__(self, folder: str) -> None:
        super().__init__(folder)
        self._numbers: dict[int, int] = {}

    def of(self, value: Any) -> str:
        # The forward rule of a custom_vjp usually calls the function itself.
        if id(value) in self._numbers:
            return f"(lambda *listed, **named: WRAPPERS[{self._numbers[id(value)]}](*listed, **named))"
        return super().of(value)

    def _expression(self, value: Any) -> str:
        if isinstance(value, jax.Array) and jax.dtypes.issubdtype(value.dtype, jax.dtypes.prng_key):
            data, kind = jax.random.key_data(value), str(jax.random.key_impl(value))
            return f"jax.random.wrap_key_data({self.of(data)}, impl={kind!r})"
        if isinstance(value, np.ndarray | jax.Array):
            plain = np.asarray(value)
            text = f"np.array({self.of(plain.flatten().tolist())}, {plain.dtype.name!r}).reshape({plain.shape})"
            return text if isinstance(value, np.ndarray) else f"jax.numpy.asarray({text})"
        if isinstance(value, Mesh | AbstractMesh):
            kinds = "".join(f"AxisType.{each.name}, " for each in value.axis_types)
            start = (
                f"mesh_on({value.device_ids.tolist()}"
                if isinstance(value, Mesh)
                else f"AbstractMesh({value.axis_sizes}"
            )
            return f"{start}, {value.axis_names!r}, ({kinds}))"
        if isinstance(value, NamedSharding):
            return f"NamedSharding({self.of(value.mesh)}, {self.of(value.spec)})"
        if isinstance(value, PartitionSpec) and not value.unreduced and not value.reduced:
            return f"PartitionSpec(*{self.of(tuple(value))})"
        if isinstance(value, tuple) and type(value) is not tuple:
            return f"tuple.__new__({self.of(type(value))}, {self.of(tuple(value))})"
        if isinstance(value, SdyShardingRule):
            return f"instance({self.of(type(value))}, {self.of(vars(value))})"
        if type(value) in (set, frozenset):
            return f"{type(value).__name__}({self.of(sorted(value))})"
        if isinstance(value, (_JITTED, *_WRAPPERS)) or (inspect.isfunction(value) and hasattr(value, "__wrapped__")):
            return self._named(value) or self._wrapped(value)
        return super()._expression(value)

    def _named(self, value: Any) -> str | None:
        """Where it stands at the top of a module."""
        plain = unwrapped(value)
        holders = [getattr(plain, "__globals__", {}), *(vars(each) for each in list(sys.modules.values()) if each)]
        for names in (each for each in holders if each.get("__file__")):
            found = [name for name, each in names.items() if each is value and is_imported(names, name)]
            if found:
                return f"{self._module(names)}.{found[0]}"
        return None

    def _wrapped(self, value: Any) -> str:
        if isinstance(value, _WRAPPERS):
            number = self._numbers[id(value)] = len(self._numbers)
            own = {name: each for name, each in vars(value).items() if not name.startswith("__")}
            return f"wrapper({number}, {self.of(type(value))}, {self.of(own)})"
        if isinstance(value, _JITTED):
            static = {name: getattr(value._jit_info, name) for name in ("static_argnums", "static_argnames")}
            for side in ("in_shardings", "out_shardings"):
                leaves = getattr(value._jit_info, f"{side}_leaves")
                if all(isinstance(each, NamedSharding) for each in leaves):
                    static[side] = jax.tree.unflatten(getattr(value._jit_info, f"{side}_treedef"), leaves)
            return f"jax.jit({self.of(value.__wrapped__)}, **{self.of(static)})"
        if given := _shard_map_arguments(value):
            names = {"mesh": "init_mesh", "axis_names": "init_axis_names"}
            keys = ("mesh", "in_specs", "out_specs", "axis_names", "check_vma")
            if all(names.get(key, key) in given for key in keys):
                named = {key: given[names.get(key, key)] for key in keys}
                return f"jax.shard_map({self.of(given['f'])}, **{self.of(named)})"
        raise NoSource(f"{value.__name__} is wrapped, and does not stand at the top of a file")

    def _node(self, value: Any, code: Any) -> Any:
        """What its decorators do is written round it."""
        node = super()._node(value, code)
        if not inspect.isclass(value):
            node.decorator_list = []
        return node
