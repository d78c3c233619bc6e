"""The audit of JAX and of XLA's partitioner. JAX's threads do not survive a fork, so only workers run anything."""

from ..findings import Framework
from ..installed import driving


def load() -> Framework:
    with driving("jax", "JAX", "jax") as jax:
        if not hasattr(jax, "set_mesh") or not hasattr(jax, "reshard"):
            raise RuntimeError("it lacks jax.set_mesh or jax.reshard, which `pip install -U jax` brings")
        from .framework import Jax

        return Jax()
