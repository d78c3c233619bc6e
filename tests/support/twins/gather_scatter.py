"""Gather and scatter."""

import math

from calls import aten, torch


def gather(calls):
    picks, dim = calls.shape_and_dim()
    shape = calls.grown(picks)
    if shape:
        shape[dim] = calls.rng.randint(1, 4)
    slots = [calls.rng.randrange(shape[dim] if shape else 1) for _ in range(math.prod(picks))]
    index = torch.tensor(slots, dtype=calls.rng.choice([torch.int64, torch.int32])).reshape(picks)
    return [calls.values(shape, calls.dtype()), index], {"dim": dim}


def gather_backward(calls):
    (x, index), attrs = gather(calls)
    return [calls.values(index.shape, x.dtype), x, index.long()], attrs


def scatter_add(calls):
    (x, index), attrs = gather(calls)
    return [x, index.long(), calls.values(calls.grown(index.shape), x.dtype)], attrs


def scatter_reduce(calls):
    inputs, attrs = scatter_add(calls)
    reductions = ["sum", "prod", "amax", "amin"] + ["mean"] * (inputs[0].dtype != torch.bool)
    return inputs, attrs | {"reduce": calls.rng.choice(reductions), "include_self": calls.flag()}


TWINS = {
    "gather": (gather, lambda x, index, dim: torch.gather(x, dim, index)),
    "gather_backward": (gather_backward, lambda grad, x, index, dim: aten.gather_backward(grad, x, dim, index, False)),
    # On the CPU, the last of several writes to one slot wins.
    "scatter": (scatter_add, lambda x, index, src, dim: torch.scatter(x, dim, index, src)),
    "scatter_add": (scatter_add, lambda x, index, src, dim: torch.scatter_add(x, dim, index, src)),
    "scatter_reduce": (
        scatter_reduce,
        lambda x, index, src, dim, **how: torch.scatter_reduce(x, dim, index, src, **how),
    ),
}
