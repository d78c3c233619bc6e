"""Training steps for check_module, marked as the programs of functions.py are."""

import torch
import torch.distributed as dist
import torch.nn.functional as F
from torch import nn
from torch.distributed.fsdp import fully_shard
from torch.distributed.tensor import Replicate, Shard
from torch.distributed.tensor.parallel import ColwiseParallel, RowwiseParallel, SequenceParallel, parallelize_module


class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.up, self.down = nn.Linear(3, 12), nn.Linear(12, 3)
        self.rank, self.ranks, self.fault = 0, 1, ""

    def forward(self, x):
        hidden = self.up(x).tanh()  # one_unreduced
        return self.down(hidden)


def marked(module, mesh, fault=""):
    module.rank, module.ranks, module.fault = mesh.get_rank(), mesh.size(), fault
    return module


class Zero:
    build, parallelize = Net, marked

    def inputs(draw):
        return draw.tensor(draw.size(4), 3)

    def step(net, x):
        rank, ranks, fault = net.rank, net.ranks, net.fault
        own = x.tensor_split(ranks)[rank]
        loss = net(own).square().sum()
        loss = loss / (len(own) * ranks if fault == "local_count" else len(x))  # local_count
        loss.backward()
        with torch.no_grad():
            flat = torch.cat([each.flatten() for each in net.parameters()])
            grads = torch.cat([each.grad.flatten() for each in net.parameters()])
            if fault != "no_sync":
                dist.all_reduce(grads)  # no_sync
            if fault == "divided_again":
                grads /= ranks  # divided_again
            size = len(flat) // ranks if fault == "drops_tail" else -(-len(flat) // ranks)  # drops_tail
            mine = slice(rank * size, (rank + 1) * size)  # drops_tail
            grad = grads[mine]  # no_sync drops_tail
            squares = grad.square().sum()  # no_sync divided_again drops_tail
            if fault == "sums_norms":
                squares = squares.sqrt()  # sums_norms
            if fault != "own_norm":
                dist.all_reduce(squares)  # sums_norms own_norm
            norm = squares if fault == "sums_norms" else squares.sqrt()  # own_norm
            scale = 1 / (1 + norm)
            update = torch.zeros_like(flat)
            update[mine] = 0.1 * scale * grad  # drops_tail
            if fault != "no_gather":
                dist.all_reduce(update)  # no_gather
            flat -= update  # no_gather
            for each, new in zip(net.parameters(), flat.split([p.numel() for p in net.parameters()]), strict=True):
                each.copy_(new.view_as(each))
        net.zero_grad()


class DataParallel(Zero):
    def step(net, x):
        own = x.tensor_split(net.ranks)[net.rank]
        (net(own).square().sum() / len(x)).backward()
        if net.fault == "clips_first":
            nn.utils.clip_grad_norm_(net.parameters(), 0.1)  # clips_first
        for name, each in net.named_parameters():
            if net.fault != "one_unreduced" or name != "up.bias":  # one_unreduced
                dist.all_reduce(each.grad)  # one_unreduced clips_first
        if net.fault != "clips_first":
            nn.utils.clip_grad_norm_(net.parameters(), 0.1)  # one_unreduced
        torch.optim.SGD(net.parameters(), lr=0.1).step()
        net.zero_grad()


class Wrapped(Zero):
    def parallelize(module, mesh, fault=""):
        return nn.parallel.DistributedDataParallel(marked(module, mesh, fault))

    def step(model, x):
        net = getattr(model, "module", model)
        own = x.tensor_split(net.ranks)[net.rank]
        if net.fault == "overlapping":
            own = x[net.rank :][: len(own)]  # overlapping
        model.require_backward_grad_sync = net.fault != "never_syncs"  # never_syncs
        errors = model(own).square()  # never_syncs overlapping
        loss = errors.sum() * net.ranks / len(x)
        if net.fault == "mean_of_means":
            loss = errors.sum() / len(own)  # mean_of_means
        if net.fault == "unscaled":
            loss = errors.sum() / len(x)  # unscaled
        loss.backward()  # mean_of_means unscaled never_syncs
        torch.optim.SGD(model.parameters(), lr=0.1).step()
        model.zero_grad()


class Sharded(Zero):
    def parallelize(module, mesh, fault=""):
        return fully_shard(marked(module, mesh, fault), mesh=mesh)

    def step(net, x):
        errors = net(x.tensor_split(net.ranks)[net.rank]).square()
        loss = errors.sum() / len(x) * (1 if net.fault == "sum_loss" else net.ranks)  # sum_loss
        loss.backward()  # sum_loss
        grads = [getattr(each.grad, "to_local", each.grad.detach)() for each in net.parameters()]
        squares = sum(each.square().sum() for each in grads)
        if net.fault == "max_norm":
            dist.all_reduce(squares, dist.ReduceOp.MAX)  # max_norm
        else:
            dist.all_reduce(squares)
        scale = 1 / (1 + squares.sqrt().item())  # max_norm
        for each in grads:
            each.mul_(scale)
        torch.optim.SGD(net.parameters(), lr=0.1).step()
        net.zero_grad()


class Pipeline(Zero):
    meshes = (2,)

    def parallelize(module, mesh, fault=""):
        delattr(module, ("down", "up")[mesh.get_rank()])
        return marked(module, mesh, fault)

    def step(net, x):
        parts, fault = x.tensor_split(2), net.fault
        if net.ranks == 1:
            (net(x).square().sum() / len(x)).backward()
        elif net.rank == 0:
            hiddens = []
            for part in parts:
                before = net.up(part)
                hiddens.append(before.tanh())
                dist.send((before if fault == "sends_early" else hiddens[-1]).detach(), 1)  # sends_early
            grads = [torch.empty_like(each) for each in hiddens]
            for grad in grads:
                dist.recv(grad, 1)
            if fault == "swapped" and len(x) % 2 == 0:
                grads.reverse()  # swapped
            for hidden, grad in zip(hiddens, grads, strict=True):
                hidden.backward(grad)  # swapped
        else:
            hiddens = [x.new_empty(len(part), 12) for part in parts]
            for hidden in hiddens:
                dist.recv(hidden, 0)  # sends_early
            for hidden in hiddens:
                loss = net.down(hidden.requires_grad_()).square().sum()  # sends_early
                loss = loss / (2 * len(hidden) if fault == "microbatch_mean" else len(x))  # microbatch_mean
                loss.backward()  # microbatch_mean
                dist.send(hidden.grad, 0)
        torch.optim.SGD(net.parameters(), lr=0.1).step()
        net.zero_grad()


class Language(nn.Module):
    def __init__(self):
        super().__init__()
        self.embed, self.norm = nn.Embedding(12, 4), nn.LayerNorm(4)
        self.up, self.down, self.head = nn.Linear(4, 8), nn.Linear(8, 4), nn.Linear(4, 12)
        self.rank, self.ranks = 0, 1

    def forward(self, tokens):
        x = self.embed(tokens)
        normed = self.norm(x)  # plain_norm
        return self.head(x + self.down(self.up(normed).relu()))


class Stacked:
    """Sequence parallelism within FSDP2, whose buckets mix the gradients that are reduced with one that is not."""

    build, meshes = Language, ({"dp": 2, "tp": 2},)

    def inputs(draw):
        return draw.index(4, 2 * draw.integer(1, 2), into=12)

    def parallelize(module, mesh, fault=""):
        plan = {
            "embed": RowwiseParallel(input_layouts=Replicate(), output_layouts=Shard(1)),
            "up": ColwiseParallel(input_layouts=Shard(1)),
            "down": RowwiseParallel(output_layouts=Shard(1)),
            "head": ColwiseParallel(input_layouts=Shard(1), output_layouts=Replicate()),
        }
        plan |= {} if fault == "plain_norm" else {"norm": SequenceParallel(use_local_output=True)}
        module.rank, module.ranks = mesh.get_local_rank("dp"), mesh["dp"].size()
        return fully_shard(parallelize_module(module, mesh["tp"], plan), mesh=mesh["dp"])

    def step(model, tokens):
        own = tokens.chunk(model.ranks)[model.rank]
        F.cross_entropy(model(own).flatten(0, 1), own.flatten()).backward()
        torch.optim.SGD(model.parameters(), lr=0.1, foreach=False).step()
        model.zero_grad()
