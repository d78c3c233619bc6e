"""A sequence-parallel norm before a TP MLP. Fault: the norm is left out of the plan, so its weight stays a plain
tensor whose gradient covers only this rank's tokens.

Wrong ONLY in the gradient of norm.weight. The sequence is a multiple of 12: the styles assume even pieces.
"""

import os

from torch import nn
from torch.distributed.tensor import Replicate, Shard
from torch.distributed.tensor.parallel import (
    ColwiseParallel,
    PrepareModuleInput,
    RowwiseParallel,
    SequenceParallel,
    parallelize_module,
)

FAULT = os.environ.get("FAULT", "0") == "1"
MESHES = [(2,), (4,)]
WIDTH, HIDDEN = 6, 8


class Block(nn.Module):
    def __init__(self):
        super().__init__()
        self.norm = nn.RMSNorm(WIDTH, eps=1e-5)
        self.up = nn.Linear(WIDTH, HIDDEN)
        self.down = nn.Linear(HIDDEN, WIDTH)
        nn.init.uniform_(self.norm.weight, 0.5, 1.5)

    def forward(self, x):
        return self.down(nn.functional.gelu(self.up(self.norm(x))))


def build():
    return Block().double()


def parallelize(module, mesh):
    split = PrepareModuleInput(input_layouts=Replicate(), desired_input_layouts=Shard(1), use_local_output=True)
    plan = {"up": ColwiseParallel(input_layouts=Shard(1)), "down": RowwiseParallel()}
    if not FAULT:
        plan["norm"] = SequenceParallel()
    return parallelize_module(parallelize_module(module, mesh, split), mesh, plan)


def inputs(draw):
    return (draw.tensor(draw.size(least=1), 12 * draw.integer(1, 2), WIDTH),)
