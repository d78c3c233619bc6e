"""Collectives that autograd can go through, as tensor-parallel libraries write them."""

import torch
import torch.distributed as dist


def summed(x, group, op=dist.ReduceOp.SUM):
    x = x.clone(memory_format=torch.contiguous_format)
    dist.all_reduce(x, op, group=group)
    return x


def sizes_of(size, group):
    sizes = [None] * group.size()
    dist.all_gather_object(sizes, size, group=group)
    return sizes


class Copy(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x, group):
        ctx.group = group
        return x.view_as(x)

    @staticmethod
    def backward(ctx, grad):
        return summed(grad, ctx.group), None


class Reduce(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x, group):
        return summed(x, group)

    @staticmethod
    def backward(ctx, grad):
        return grad, None


def gather(x, dim, group):
    """Of pieces of any sizes."""
    sizes, rank = sizes_of(x.shape[dim], group), group.rank()
    padded = torch.nn.functional.pad(x.movedim(dim, -1), (sum(sizes[:rank]), sum(sizes[rank + 1 :])))
    return Reduce.apply(padded, group).movedim(-1, dim)


class Shift(torch.autograd.Function):
    """Each rank gets the tensor of the one `by` before it, in a ring."""

    @staticmethod
    def forward(ctx, x, by):
        ctx.by, rank, ranks = by, dist.get_rank(), dist.get_world_size()
        if by % ranks == 0:
            return x.clone()
        received = torch.empty(x.shape, dtype=x.dtype)
        sending = dist.isend(x.contiguous(), (rank + by) % ranks)
        dist.recv(received, (rank - by) % ranks)
        sending.wait()
        return received

    @staticmethod
    def backward(ctx, grad):
        return Shift.apply(grad, -ctx.by), None
