"""Checks per CPU second of PyTorch's strategy validator (2.14), on the claims of speed.jsonl.

One check splits the inputs, runs the op on both ranks, assembles and compares. Imports and warm-up are left out.
"""

import importlib.util
import json
import sys
import time
import types
import unittest
from pathlib import Path

import torch
import torch.distributed as dist

if importlib.util.find_spec("expecttest") is None:  # imported by the validator, never used by it
    sys.modules["expecttest"] = types.ModuleType("expecttest")
    vars(sys.modules["expecttest"])["TestCase"] = type("TestCase", (unittest.TestCase,), {})
from torch.distributed.tensor._ops import strategy_validation as peer

torch.set_num_threads(1)
dist.init_process_group("fake", rank=0, world_size=2)
aten, x, y, index = torch.ops.aten, torch.randn(8, 8), torch.randn(8, 8), torch.randint(8, (8, 8))
CALLS = {
    "gather": (aten.gather.default, (x, 1, index)),
    "scatter_add": (aten.scatter_add.default, (x, 1, index, y)),
    "topk": (aten.topk.default, (x, 3, 1)),
    "sort": (aten.sort.default, (x, 1)),
}

checks: list[tuple[object, ...]] = []
for line in (Path(__file__).parent / "speed.jsonl").read_text().splitlines():
    claim = json.loads(line)
    op, args = CALLS[claim["op"]]
    sides = tuple(
        tuple(peer.parse_placement(t["placements"][0]) for t in claim[side]) for side in ("inputs", "outputs")
    )
    checks.append((op, args, {}, peer._to_ground_truth(op(*args)), sides, 2))

with peer.LocalTensorMode(frozenset({0, 1})):
    mesh = peer.init_device_mesh("cpu", (2,))

    def sweep() -> int:
        for check in checks:
            holds, why = peer.validate_aten_combination(*check, mesh)
            assert holds, why
        return len(checks)

    sweep()
    done, start = 0, time.process_time()
    while time.process_time() - start < 4:
        done += sweep()
    print(round(done / (time.process_time() - start), 1))
