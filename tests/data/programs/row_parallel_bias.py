"""Row-parallel linear. Fault: the bias is added before the all-reduce, so once for each rank.

Wrong in the output, on every mesh. The right form takes any size.
"""

import os

import torch
import torch.distributed as dist

FAULT = os.environ.get("FAULT", "0") == "1"
RULE = "(S(1), S(1), R) -> R"


class Reduce(torch.autograd.Function):
    """All-reduce forward, identity backward."""

    @staticmethod
    def forward(ctx, x, group):
        x = x.clone(memory_format=torch.contiguous_format)
        dist.all_reduce(x, group=group)
        return x

    @staticmethod
    def backward(ctx, grad):
        return grad, None


def inputs(draw):
    tokens, width, out = draw.size(least=1), draw.size(least=1), draw.size(least=1)
    return draw.tensor(tokens, width), draw.tensor(out, width), draw.tensor(out)


def reference(x, weight, bias):
    return x @ weight.T + bias


def sharded(mesh, x, weight, bias):
    if FAULT:
        return Reduce.apply(x @ weight.T + bias, mesh.get_group())
    return Reduce.apply(x @ weight.T, mesh.get_group()) + bias
