"""Expert-parallel dispatch and combine. Fault: token counts come from unique(), which skips empty experts.

Wrong ONLY when a rank has no token for one expert and has some for a later one. The totals still agree, so nothing
raises. The right form takes any size, ranks with no token or no expert included.
"""

import os

import torch
import torch.distributed as dist

FAULT = os.environ.get("FAULT", "0") == "1"
RULE = "(S(0), S(0), S(0)) -> S(0)"


class AllToAll(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x, receive, send, group):
        ctx.route = send, receive, group
        out = x.new_empty(sum(receive), *x.shape[1:])
        dist.all_to_all_single(out, x.contiguous(), receive, send, group=group)
        return out

    @staticmethod
    def backward(ctx, grad):
        return AllToAll.apply(grad, *ctx.route), None, None, None


def sizes_by_rank(size, group):
    sizes = torch.zeros(dist.get_world_size(group), dtype=torch.int64)
    sizes[dist.get_rank(group)] = size
    dist.all_reduce(sizes, group=group)
    return sizes.tolist()


def inputs(draw):
    tokens, width, experts = draw.size(least=1), draw.size(least=1), draw.size(least=1)
    x, weight = draw.tensor(tokens, width), draw.tensor(experts, width, width)
    return x, weight, draw.index(tokens, into=weight)


def reference(x, weight, expert):
    return (x[:, :, None] * weight[expert]).sum(1)


def sharded(mesh, x, weight, expert):
    group = mesh.get_group()
    ranks, mine = mesh.size(), weight.shape[0]
    owned = sizes_by_rank(mine, group)
    if FAULT:
        counts = expert.unique(return_counts=True)[1]
        counts = torch.nn.functional.pad(counts, (0, sum(owned) - counts.shape[0]))
    else:
        counts = expert.bincount(minlength=sum(owned))
    arriving = AllToAll.apply(counts, [mine] * ranks, owned, group)
    send = [int(part.sum()) for part in counts.split(owned)]
    receive = arriving.view(ranks, mine).sum(1).tolist()
    order = expert.argsort(stable=True)
    tokens = AllToAll.apply(x[order], receive, send, group)
    local_expert = torch.arange(mine).repeat(ranks).repeat_interleave(arriving)
    results = (tokens[:, :, None] * weight[local_expert]).sum(1)
    return AllToAll.apply(results, send, receive, group)[order.argsort()]
