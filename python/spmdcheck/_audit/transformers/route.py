"""How a model is built and parallelised. A reproducer has a copy of each function."""

import copy
import os
import tempfile
from typing import Any

import torch
import torch.distributed as dist
import transformers


def build(model_type: str, settings: dict[str, Any]) -> Any:
    config = transformers.AutoConfig.for_model(model_type, **copy.deepcopy(settings))
    return transformers.AutoModelForCausalLM.from_config(config, attn_implementation="eager")


def load(model: Any, mesh: Any, plan: str) -> Any:
    """Loading changes some values, such as a padding row, so the dense model comes this way too, with no mesh."""
    # In this thread and on the CPU, whatever else the machine has.
    os.environ["HF_DEACTIVATE_ASYNC_LOAD"] = "1"
    torch._C._get_accelerator = lambda *_: torch.device("cpu")
    options: dict[str, Any] = {"attn_implementation": "eager", "use_kernels": False}
    if mesh and mesh.size() > 1:
        sizes = {"tp_size": mesh.size(), "ep_size": mesh.size() if "ep" in plan else 1}
        options["distributed_config"] = transformers.DistributedConfig(**sizes, tp_plan=None if "tp" in plan else {})
    with tempfile.TemporaryDirectory() as own:
        folders = [own]
        dist.broadcast_object_list(folders)
        model.save_pretrained(folders[0])
        dist.barrier()
        loaded = type(model).from_pretrained(folders[0], dtype=torch.float64, **options)
        dist.barrier()
    return loaded.train()
