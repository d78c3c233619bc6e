"""SwiGLU with one weight for gate and up. Fault: ColwiseParallel splits it, and chunk() pairs the wrong halves.

Wrong in the output, on every mesh. The right form takes any input size.
"""

import os

from torch import nn
from torch.distributed.tensor import Replicate
from torch.distributed.tensor.parallel import ColwiseParallel, RowwiseParallel, parallelize_module

FAULT = os.environ.get("FAULT", "0") == "1"
MESHES = [(2,), (4,)]
WIDTH, HIDDEN = 6, 8


class SwiGLU(nn.Module):
    def __init__(self):
        super().__init__()
        self.gate_up = nn.Linear(WIDTH, 2 * HIDDEN, bias=False)
        self.down = nn.Linear(HIDDEN, WIDTH, bias=False)

    def forward(self, x):
        gate, up = self.gate_up(x).chunk(2, -1)
        return self.down(nn.functional.silu(gate) * up)


def build():
    return SwiGLU().double()


def parallelize(module, mesh):
    if FAULT:
        plan = {"gate_up": ColwiseParallel(), "down": RowwiseParallel()}
    else:
        plan = {
            "gate_up": ColwiseParallel(output_layouts=Replicate()),
            "down": RowwiseParallel(input_layouts=Replicate()),
        }
    return parallelize_module(module, mesh, plan)


def inputs(draw):
    return (draw.tensor(draw.size(least=1), draw.size(least=1), WIDTH),)
