"""Programs for check_module, marked as those of functions.py are."""

import torch
import torch.distributed as dist
import torch.nn.functional as F
from collectives import Copy, Reduce, gather
from torch import nn
from torch.distributed._composable.replicate import replicate
from torch.distributed.fsdp import fully_shard
from torch.distributed.tensor.parallel import ColwiseParallel, RowwiseParallel, parallelize_module


class Attention(nn.Module):
    def __init__(self):
        super().__init__()
        self.qkv, self.norm, self.out = nn.Linear(5, 3 * 8), nn.LayerNorm(2), nn.Linear(8, 5)
        self.group = None

    def forward(self, x):
        fused = self.qkv(Copy.apply(x, self.group) if self.group else x)
        query, key, value = (each.unflatten(-1, (-1, 2)).transpose(0, 1) for each in fused.chunk(3, -1))  # fused_cut
        query = self.norm(query)  # fused_cut unreduced reduced_twice
        mixed = F.scaled_dot_product_attention(query, key, value, dropout_p=0.1, is_causal=True)
        y = F.linear(mixed.transpose(0, 1).flatten(1), self.out.weight)
        return (Reduce.apply(y, self.group) if self.group else y) + self.out.bias


class ByHand:
    meshes = (2, 4)
    build = Attention

    def inputs(draw):
        return draw.tensor(draw.size(1), 5)

    def parallelize(module, mesh, fault=""):
        rank, ranks, group = mesh.get_rank(), mesh.size(), mesh.get_group()

        def own_heads(fused):
            if fault == "fused_cut":
                return fused.chunk(ranks)[rank]
            return torch.cat([each.chunk(ranks)[rank] for each in fused.chunk(3)])

        def reduced(grad):
            dist.all_reduce(grad := grad.clone(), group=group)
            return grad

        module.group = group
        module.qkv.weight, module.qkv.bias = (nn.Parameter(own_heads(each)) for each in module.qkv.parameters())
        module.out.weight = nn.Parameter(module.out.weight.chunk(ranks, 1)[rank].clone())
        for each in module.norm.parameters():
            if fault == "reduced_twice":
                each.register_post_accumulate_grad_hook(lambda own: dist.all_reduce(own.grad))  # reduced_twice
            elif fault != "unreduced":
                each.register_hook(reduced)
        return module


class Head(nn.Module):
    def __init__(self):
        super().__init__()
        self.scale, self.weight = nn.Parameter(torch.ones(4)), nn.Parameter(torch.ones(12, 4))
        self.register_buffer("shift", torch.zeros(12))

    def forward(self, x):
        return F.linear(x * self.scale, self.weight) + self.shift


class SplitHead(nn.Module):
    def __init__(self, head, mesh, fault):
        super().__init__()
        self.fault, self.group, self.scale = fault, mesh.get_group(), head.scale
        weight = head.weight.detach().chunk(mesh.size())[mesh.get_rank()]
        self.weight = weight if fault == "plain" else nn.Parameter(weight)
        self.shift = head.shift.chunk(mesh.size())[0 if fault == "first_slice" else mesh.get_rank()]

    def forward(self, x):
        x = Copy.apply(x * self.scale, self.group)
        y = F.linear(x, self.weight) + self.shift  # plain first_slice
        if self.fault == "inference" and not torch.is_grad_enabled():
            y = y.local  # inference
        y = gather(y, 1, self.group)
        if self.fault == "padding_kept" and self.group.rank() == 1:
            y = F.pad(y, (0, 1))  # padding_kept
        return y.detach() if self.fault == "cut_off" else y  # cut_off


class Vocabulary:
    build = Head

    def inputs(draw):
        return draw.tensor(draw.size(1), 4)

    def parallelize(module, mesh, fault=""):
        return SplitHead(module, mesh, fault)


class Accumulated(Vocabulary):
    def step(module, x):
        (module(x).square().sum() * (2 if getattr(module, "fault", "") == "doubled" else 1)).backward()  # doubled


class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.embed, self.up, self.down = nn.Embedding(7, 4), nn.Linear(4, 8), nn.Linear(8, 4)
        self.dropout, self.head = nn.Dropout(0.3), nn.Linear(4, 7, bias=False)
        self.head.weight = self.embed.weight

    def forward(self, tokens):
        x = self.embed(tokens)  # untied
        hidden = self.dropout(F.layer_norm(self.up(x).unflatten(-1, (-1, 2)), [2]).flatten(-2))
        return self.head(x + self.down(hidden))  # untied


class SplitBatch(nn.Module):
    def __init__(self, module, mesh, fault):
        super().__init__()
        self.module, self.mesh, self.fault = module, mesh, fault

    def forward(self, tokens):
        ranks = self.mesh.size()
        y = self.module(tokens.tensor_split(ranks)[self.mesh.get_local_rank()])
        if y.requires_grad and self.fault != "averaged":
            y.register_hook(lambda grad: grad * ranks)
        return gather(y, 0, self.mesh.get_group())


class Ddp:
    build = Net

    def inputs(draw):
        return draw.index(draw.size(1), draw.size(1), into=7)

    def parallelize(module, mesh, fault=""):
        if fault == "untied":
            module.head.weight = nn.Parameter(module.head.weight.clone())
        return SplitBatch(nn.parallel.DistributedDataParallel(module, device_mesh=mesh), mesh, fault)


class Fsdp(Ddp):
    meshes = ({"dp": 2, "tp": 2}, {"dp": 3, "tp": 1})

    def parallelize(module, mesh, fault=""):
        parallelize_module(module, mesh["tp"], {"up": ColwiseParallel(), "down": RowwiseParallel()})
        return SplitBatch(fully_shard(module, mesh=mesh["dp"]), mesh["dp"], fault)


class Replicated(Ddp):
    meshes = ((2, 2),)

    def parallelize(module, mesh, fault=""):
        parallelize_module(module, mesh["1"], {"up": ColwiseParallel(), "down": RowwiseParallel()})
        return replicate(module, device_mesh=mesh["0"])


class Clipped(Ddp):
    meshes = (2, 4)

    def parallelize(module, mesh, fault=""):
        module.fault = fault
        return parallelize_module(module, mesh, {"up": ColwiseParallel(), "down": RowwiseParallel()})

    def step(module, tokens):
        F.cross_entropy(module(tokens).flatten(0, 1), tokens.flatten()).backward()
        whole = "to_local" if getattr(module, "fault", "") == "local_norm" else "full_tensor"
        gradients = [getattr(each.grad, whole, each.grad.detach)() for each in module.parameters()]
        norm = torch.stack([each.norm() for each in gradients]).norm().item()  # local_norm
        for each in module.parameters():
            each.grad.mul_(min(1, 0.1 / norm))  # local_norm
        torch.optim.SGD(module.parameters(), lr=0.1).step()
        module.zero_grad()
