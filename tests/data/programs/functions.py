"""Programs for check_sharded. Each is right, unless it is given the name of one of its faults.

A comment with that name marks the lines that may be blamed: the faulty one, and the first that uses its result.
"""

import os
import time

import torch
import torch.distributed as dist
import torch.distributed._functional_collectives as funcol
import torch.nn.functional as F
from collectives import Copy, Reduce, Shift, gather, sizes_of, summed


class Mlp:
    rule = "(R, S(0), S(0), S(1), R) -> R"

    def inputs(draw):
        tokens, width, hidden = draw.size(1), draw.size(1), draw.size(1)
        shapes = (tokens, width), (hidden, width), (hidden,), (width, hidden), (width,)
        return [draw.tensor(*shape) for shape in shapes]

    def reference(x, up, up_bias, down, bias):
        return x + F.dropout(F.linear(F.gelu(F.linear(x, up, up_bias)), down, bias), 0.25).tanh()

    def sharded(mesh, x, up, up_bias, down, bias, fault=""):
        group = mesh.get_group()
        shared = x if fault == "no_copy" else Copy.apply(x, group)  # no_copy two_copies
        if fault == "two_copies":
            shared = Copy.apply(shared, group)  # two_copies
        hidden = F.gelu(F.linear(shared, up, up_bias))  # no_copy
        y = F.linear(hidden, down)
        y = y if fault == "no_reduce" else Reduce.apply(y, group)  # no_reduce
        if fault == "two_reduces":
            y = Reduce.apply(y, group)  # two_reduces
        y = y + bias  # no_reduce two_reduces
        return x + F.dropout(y, 0.25).tanh()


class Loss:
    """Cross-entropy with the vocabulary sharded."""

    rule = "(S(1), R) -> R"

    def inputs(draw):
        logits = draw.tensor(tokens := draw.size(1), draw.size(4))
        return logits, draw.index(tokens, into=logits, dim=1)

    def reference(logits, target):
        return F.cross_entropy(logits, target, ignore_index=-100)

    def sharded(mesh, logits, target, fault=""):
        group, own = mesh.get_group(), logits.shape[1]
        start = sum(sizes_of(own, group)[: group.rank()])
        if fault == "even_offset":
            start = own * group.rank()  # even_offset
        top = F.pad(logits.detach(), (0, 1), value=-1e30).amax(1, keepdim=True)
        top = top if fault == "local_max" else summed(top, group, dist.ReduceOp.MAX)  # local_max
        shifted = logits - top  # local_max
        total = Reduce.apply(shifted.exp().sum(1), group)
        is_target = target[:, None] - start == torch.arange(own)  # even_offset
        picked = Reduce.apply((shifted * is_target).sum(1), group)  # even_offset
        losses = (total.log() - picked) * (target != -100)
        count = len(target) if fault == "counts_padding" else (target != -100).sum()  # counts_padding
        return losses.sum() / count  # counts_padding


class Norm:
    rule = "(S(1), S(0)) -> S(1)"

    def inputs(draw):
        return draw.tensor(draw.size(1), width := draw.size(1)), draw.tensor(width)

    def reference(x, weight):
        return (x.float() * (x.float().square().mean(1, keepdim=True) + 1e-5).rsqrt()).to(x.dtype) * weight

    def sharded(mesh, x, weight, fault=""):
        group = mesh.get_group()
        width = x.shape[1] * mesh.size() if fault == "even_width" else sum(sizes_of(x.shape[1], group))  # even_width
        squares = Reduce.apply(x.float().square().sum(1, keepdim=True), group)
        squares = squares if fault == "local_gradient" else Copy.apply(squares, group)  # local_gradient
        mean = squares / max(width, 1)  # even_width local_gradient
        scale = (mean + (1e-6 if fault == "epsilon" else 1e-5)).rsqrt()  # epsilon
        return (x.float() * scale).to(x.dtype) * weight  # local_gradient


class Ring:
    """Each rank's queries meet every rank's keys, which go round."""

    rule = "(S(0), S(0)) -> S(0)"

    def inputs(draw):
        x = draw.tensor(12, draw.size(1))
        return x, draw.tensor(*x.shape)

    def reference(query, key):
        return (query @ key.T).tril().tanh().sum(1)

    def sharded(mesh, query, key, fault=""):
        rank, ranks, rows = mesh.get_rank(), mesh.size(), len(query)
        total = 0
        for hop in range(ranks):
            owner = (rank + hop if fault == "direction" else rank - hop) % ranks  # direction
            total = total + (query @ key.T).tril((rank - owner) * rows).tanh().sum(1)  # direction
            key = Shift.apply(key, 1)
        return total


class Grid:
    rule = "([S(0), S(1)], [R, S(0)]) -> [S(0), R]"
    meshes = ({"dp": 2, "tp": 2},)

    def inputs(draw):
        inner = draw.size(1)
        return draw.tensor(draw.size(1), inner), draw.tensor(inner, draw.size(1))

    def reference(x, weight):
        return (x @ weight).sin()

    def sharded(mesh, x, weight, fault=""):
        weight = weight if fault == "no_dp_reduce" else Copy.apply(weight, mesh.get_group("dp"))  # no_dp_reduce
        terms = x @ weight  # no_dp_reduce
        return Reduce.apply(terms, mesh.get_group("dp" if fault == "wrong_axis" else "tp")).sin()  # wrong_axis


class Gathered:
    rule = "(S(0), S(1)) -> (S(1), P(sum))"

    def inputs(draw):
        width = draw.size(1)
        return draw.tensor(draw.size(1), width), draw.tensor(width, draw.size(1))

    def reference(x, weight):
        return x.cumsum(0) @ weight, x.square().sum()

    def sharded(mesh, x, weight, fault=""):
        group = mesh.get_group()
        whole = gather(x.cumsum(0) if fault == "local_scan" else x, 0, group)  # local_scan
        whole = whole if fault == "local_scan" else whole.cumsum(0)
        if fault == "returns_nothing" and group.rank() == 1:
            return None
        return Copy.apply(whole, group) @ weight, x.square().sum()


class Functional:
    """With no gradients, and only for sizes that the ranks divide."""

    rule = "(S(0), P(sum)) -> S(0)"

    def inputs(draw):
        x = draw.tensor(draw.size(1), draw.size(1))
        return x, draw.tensor(*x.shape)

    def reference(x, y):
        return x * y

    @torch.no_grad()
    def sharded(mesh, x, y, fault=""):
        if len(y) % mesh.size():
            raise ValueError("the rows must divide among the ranks")
        y = funcol.reduce_scatter_tensor(y, "avg" if fault == "average" else "sum", 0, mesh)  # average
        return x * y  # average


class Scan:
    """Each rank's own scan is wrong until it is given what the ranks before it have."""

    rule = "S(0) -> S(0)"

    def inputs(draw):
        return draw.tensor(draw.size(3), draw.size(1))

    def reference(x):
        return x.cumsum(0).tanh()

    def sharded(mesh, x, fault=""):
        group, rank = mesh.get_group(), mesh.get_rank()
        totals = Copy.apply(gather(x.sum(0, keepdim=True), 0, group), group)
        first = max(rank - 1, 0) if fault == "neighbour" else 0
        carry = totals[first : rank + (fault == "inclusive")].sum(0)  # neighbour inclusive
        return (x.cumsum(0) + carry).tanh()


class Random:
    rule = "S(0) -> S(0)"

    def inputs(draw):
        return draw.tensor(draw.size(1), 3)

    def reference(x):
        picked = x.gather(1, torch.multinomial(x.softmax(1), 2))
        return picked.sum(1, keepdim=True) * torch.randint(1, 5, x.shape) + F.gumbel_softmax(x) + torch.randn_like(x)

    def sharded(mesh, x, fault=""):
        return Random.reference(x) + (0.01 if fault == "shifted" and mesh.get_rank() == 2 else 0)  # shifted


class Trouble:
    rule = "S(0) -> R"

    def inputs(draw):
        return draw.tensor(draw.size(1), 2)

    def reference(x):
        return x.sum(0)

    def sharded(mesh, x, fault=""):
        group, is_last = mesh.get_group(), mesh.get_rank() == mesh.size() - 1
        if fault == "skips" and not len(x):
            return x.sum(0)
        if fault == "order" and is_last:
            dist.barrier()  # order
        if fault == "uneven":
            dist.all_gather([torch.empty_like(x) for _ in range(mesh.size())], x.detach())  # uneven
        if fault == "both_receive":
            dist.recv(torch.empty(1), (mesh.get_rank() + 1) % mesh.size())  # both_receive
        if fault == "raises":
            x[0]  # raises
        if fault == "crashes" and not len(x):
            os.abort()  # crashes
        if fault == "sleeps" and is_last:
            time.sleep(3600)  # sleeps
        return Reduce.apply(x.sum(0), group)  # skips order
