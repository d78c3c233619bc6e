"""Data-parallel mean cross-entropy. Fault: the mean of the ranks' means.

Wrong ONLY on uneven pieces. The right form takes any size.
"""

import os

import torch
import torch.distributed as dist

FAULT = os.environ.get("FAULT", "0") == "1"
RULE = "(S(0), R, S(0)) -> R"


class Copy(torch.autograd.Function):
    """Identity forward, all-reduce backward."""

    @staticmethod
    def forward(ctx, x, group):
        ctx.group = group
        return x.view_as(x)

    @staticmethod
    def backward(ctx, grad):
        grad = grad.clone(memory_format=torch.contiguous_format)
        dist.all_reduce(grad, group=ctx.group)
        return grad, None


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
    tokens, width, vocab = draw.size(least=1), draw.size(least=1), draw.size(least=2)
    hidden, head = draw.tensor(tokens, width), draw.tensor(vocab, width)
    return hidden, head, draw.index(tokens, into=head)


def reference(hidden, head, target):
    return torch.nn.functional.cross_entropy(hidden @ head.T, target)


def sharded(mesh, hidden, head, target):
    group = mesh.get_group()
    total = torch.nn.functional.cross_entropy(hidden @ Copy.apply(head, group).T, target, reduction="sum")
    if FAULT:
        return Reduce.apply(total / max(target.shape[0], 1), group) / mesh.size()
    count = torch.ones_like(target).sum()
    dist.all_reduce(count, group=group)
    return Reduce.apply(total, group) / count
