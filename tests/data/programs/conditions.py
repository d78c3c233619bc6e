"""Programs whose faults need narrow floats, random numbers, eval mode, NaN or a look at more than the outputs.

They are marked as those of functions.py are.
"""

import torch
import torch.distributed as dist
import torch.nn.functional as F
from collectives import Copy, Reduce, gather, sizes_of, summed
from torch import nn
from torch.distributed.fsdp import MixedPrecisionPolicy, fully_shard
from torch.distributed.tensor.parallel import ColwiseParallel, RowwiseParallel, parallelize_module


class Widths:
    rule = "S(0) -> R"

    def inputs(draw):
        return draw.tensor(draw.size(1), draw.size(1))

    def reference(x):
        return x.exp().sum(0)

    @torch.no_grad()
    def sharded(mesh, x, fault=""):
        terms = x.exp().sum(0).float()
        if fault == "one_wider" and mesh.get_rank() == 1:
            terms = terms.double()
        if fault == "empty_wider" and not len(x):
            terms = x.new_zeros(x.shape[1])
        if fault == "half_sum":
            terms = terms.bfloat16()  # half_sum
        dist.all_reduce(terms)  # one_wider empty_wider half_sum
        return terms.to(x.dtype)


class Halves(Widths):
    """Its inputs are bfloat16, and it adds in float32."""

    def inputs(draw):
        return draw.tensor(draw.size(1), draw.size(1), dtype=torch.bfloat16)

    def reference(x):
        return x.float().sum(0)

    def sharded(mesh, x, fault=""):
        terms = x.sum(0).float() if fault == "late_cast" else x.float().sum(0)  # late_cast
        y = Reduce.apply(terms, mesh.get_group())
        return y @ torch.eye(len(y), dtype=x.dtype) if fault == "mixed_product" else y  # mixed_product


class Singles(Widths):
    """It is written for float32, and its inputs name no dtype."""

    @torch.no_grad()
    def sharded(mesh, x, fault=""):
        terms = summed(x.exp().sum(0), mesh.get_group())
        terms = terms if mesh.get_rank() == 0 else torch.empty(terms.shape)
        dist.broadcast(terms, 0)
        return terms.float() @ torch.eye(len(terms), dtype=x.dtype)


class Dropped(nn.Module):
    def __init__(self):
        super().__init__()
        self.up, self.down = nn.Linear(4, 6), nn.Linear(6, 4, bias=False)
        self.group, self.fault = None, ""

    def forward(self, x):
        hidden = F.dropout(self.up(Copy.apply(x, self.group) if self.group else x), 0.3, self.training)
        y = self.down(hidden)
        if self.group and (self.training or self.fault != "training_only"):
            y = Reduce.apply(y, self.group)
        return F.dropout(y, 0.3, self.training).tanh()  # own_seeds training_only


class Seeds:
    build, meshes = Dropped, (2, 4)

    def inputs(draw):
        return draw.tensor(draw.size(1), 4)

    def parallelize(module, mesh, fault=""):
        rank, ranks = mesh.get_rank(), mesh.size()
        torch.manual_seed(7 + rank * (fault == "own_seeds"))
        module.group, module.fault = mesh.get_group(), fault
        module.up.weight, module.up.bias = (nn.Parameter(p.tensor_split(ranks)[rank]) for p in module.up.parameters())
        module.down.weight = nn.Parameter(module.down.weight.tensor_split(ranks, 1)[rank])
        return module


class SeedsInStep(Seeds):
    def parallelize(module, mesh, fault=""):
        return Seeds.parallelize(module, mesh, fault)

    def step(module, x):
        loss = module(x).square().mean()
        loss.backward()
        torch.optim.SGD(module.parameters(), lr=0.1).step()
        module.zero_grad()
        return loss.item()


class Noise:
    rule = "(R, S(0)) -> (R, S(0))"

    def inputs(draw):
        return draw.tensor(draw.size(1)), draw.tensor(draw.size(1))

    def reference(shared, own):
        return F.dropout(shared), F.dropout(own)

    def sharded(mesh, shared, own, fault=""):
        with torch.random.fork_rng([], enabled=fault != "never_restored"):
            torch.manual_seed(mesh.get_rank())
            own = F.dropout(own)
        return F.dropout(shared), own  # never_restored


class OwnSeeds(Seeds):
    """Data-parallel ranks rightly draw their own masks, and a policy rightly narrows floats."""

    meshes = ((2, 2),)

    def parallelize(module, mesh, fault=""):
        torch.manual_seed(mesh.get_rank() if fault == "own_seeds" else mesh.get_local_rank("0"))
        parallelize_module(module, mesh["1"], {"up": ColwiseParallel(), "down": RowwiseParallel()})
        return fully_shard(module, mesh=mesh["0"], mp_policy=MixedPrecisionPolicy(torch.bfloat16))


class Autocast(Seeds):
    """Only the parallel form asks for it."""

    def parallelize(module, mesh, fault=""):
        module.forward = torch.autocast("cpu", torch.bfloat16)(module.forward)
        return Seeds.parallelize(module, mesh)


class Counting(nn.Module):
    def __init__(self):
        super().__init__()
        self.router = nn.Linear(3, 4)
        self.register_buffer("load", torch.zeros(4, dtype=torch.int64))
        self.register_buffer("seen", torch.zeros(()), persistent=False)
        self.rank, self.ranks, self.fault = 0, 1, ""

    def forward(self, x):
        scores = self.router(x)
        load = scores.argmax(1).bincount(minlength=4)
        if self.fault != "own_load":
            dist.all_reduce(load)
        self.load += load  # own_load
        self.seen += len(x)
        return scores


class Logged:
    """Each rank returns its own loss, and then that of all."""

    build = Counting

    def inputs(draw):
        return draw.tensor(draw.size(4), 3)

    def parallelize(module, mesh, fault=""):
        module.rank, module.ranks, module.fault = mesh.get_rank(), mesh.size(), fault
        return nn.parallel.DistributedDataParallel(module, broadcast_buffers=False)

    def step(model, x):
        net = getattr(model, "module", model)
        errors = model(x.tensor_split(net.ranks)[net.rank]).square().sum(1)
        (errors.sum() * net.ranks / len(x)).backward()
        torch.optim.SGD(model.parameters(), lr=0.1).step()
        model.zero_grad()
        count = len(errors) * net.ranks if net.fault == "logs_means" else len(x)  # logs_means
        share = errors.detach().sum() / count  # logs_means
        dist.all_reduce(share)  # logs_means
        return errors.mean(), share.item()


class Cuts:
    rule = "(S(0), S(0)) -> S(0)"

    def inputs(draw):
        return draw.tensor(size := draw.size(1)), draw.tensor(size)

    def reference(x, y):
        return x.cumsum(0) * y

    def sharded(mesh, x, y, fault=""):
        group = mesh.get_group()
        sizes, rank = sizes_of(len(x), group), group.rank()
        is_even = len(set(sizes)) == 1
        if fault == "plain_gather" and is_even:
            dist.all_gather(pieces := [torch.empty_like(x) for _ in sizes], x)  # plain_gather
            whole = torch.cat(pieces)  # plain_gather
        else:
            whole = Copy.apply(gather(x, 0, group), group)
        z = whole.cumsum(0).split(sizes)[rank] * y
        return z.detach() if fault == "even_cut" and is_even else z  # even_cut


class Roots:
    """The root of a negative number is NaN, and must stay so. A mean of nothing may be guarded."""

    rule = "(S(0), S(0)) -> (S(0), R)"

    def inputs(draw):
        return draw.tensor(size := draw.size(1)), draw.tensor(size, dtype=torch.bool)

    def reference(x, mask):
        return x.sqrt(), (x * mask).sum() / mask.sum()

    def sharded(mesh, x, mask, fault=""):
        group = mesh.get_group()
        roots = (x.abs() if fault == "hides_nan" else x).sqrt()  # hides_nan
        return roots, Reduce.apply((x * mask).sum(), group) / summed(mask.sum(), group).clamp(min=1)


class Local(Cuts):
    def reference(x, y):
        return x * y

    def sharded(mesh, x, y, fault=""):
        z = x * y
        return z.detach() if fault == "one_rank_cut" and mesh.get_rank() else z  # one_rank_cut
