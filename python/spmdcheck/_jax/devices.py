"""CPU devices for a process that exists to run cases."""

import os
import re
from typing import Any

import jax
import jax.extend.backend


def configured_devices() -> int:
    """How many CPU devices this process has been told to have. Asking JAX itself would start it."""
    flag = re.search(r"xla_force_host_platform_device_count=(\d+)", os.environ.get("XLA_FLAGS", ""))
    return max(int(jax.config.jax_num_cpu_devices), int(flag[1]) if flag else 1)


def start_devices(count: int) -> list[Any]:
    jax.config.update("jax_platforms", "cpu")
    jax.config.update("jax_default_device", None)
    jax.extend.backend.clear_backends()
    jax.config.update("jax_num_cpu_devices", max(count, configured_devices()))
    return list(jax.devices())
