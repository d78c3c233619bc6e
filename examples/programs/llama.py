"""A tiny Llama under tensor parallelism, sequence parallelism and FSDP2, trained with AdamW and gradient clipping.

Run it with `python llama.py` or `pytest llama.py`.
"""

import torch
import torch.nn.functional as F
from spmdcheck.torch import check_module
from torch import nn
from torch.distributed.fsdp import fully_shard
from torch.distributed.tensor import Replicate, Shard
from torch.distributed.tensor.parallel import (
    ColwiseParallel,
    PrepareModuleInput,
    RowwiseParallel,
    SequenceParallel,
    parallelize_module,
)

VOCABULARY, WIDTH, HIDDEN, HEADS, KEY_HEADS, HEAD = 12, 8, 12, 4, 2, 4
MESHES = [{"dp": 2, "tp": 2}]


def rotated(x):
    angles = torch.arange(x.shape[-2])[:, None] * 100 ** -(torch.arange(0, HEAD, 2) / HEAD)
    first, second = x.chunk(2, -1)
    return torch.cat([first * angles.cos() - second * angles.sin(), first * angles.sin() + second * angles.cos()], -1)


class Attention(nn.Module):
    def __init__(self):
        super().__init__()
        self.wq, self.wk, self.wv = (nn.Linear(WIDTH, n * HEAD, bias=False) for n in (HEADS, KEY_HEADS, KEY_HEADS))
        self.wo = nn.Linear(HEADS * HEAD, WIDTH, bias=False)

    def forward(self, x):
        query, key, value = (w(x).unflatten(-1, (-1, HEAD)).transpose(1, 2) for w in (self.wq, self.wk, self.wv))
        mixed = F.scaled_dot_product_attention(rotated(query), rotated(key), value, is_causal=True, enable_gqa=True)
        return self.wo(mixed.transpose(1, 2).flatten(2))


class FeedForward(nn.Module):
    def __init__(self):
        super().__init__()
        self.gate, self.up = nn.Linear(WIDTH, HIDDEN, bias=False), nn.Linear(WIDTH, HIDDEN, bias=False)
        self.down = nn.Linear(HIDDEN, WIDTH, bias=False)

    def forward(self, x):
        return self.down(F.silu(self.gate(x)) * self.up(x))


class Block(nn.Module):
    def __init__(self):
        super().__init__()
        self.attention_norm, self.attention = nn.RMSNorm(WIDTH, 1e-5), Attention()
        self.mlp_norm, self.mlp = nn.RMSNorm(WIDTH, 1e-5), FeedForward()

    def forward(self, x):
        x = x + self.attention(self.attention_norm(x))
        return x + self.mlp(self.mlp_norm(x))


class Llama(nn.Module):
    def __init__(self):
        super().__init__()
        self.embed, self.layers = nn.Embedding(VOCABULARY, WIDTH), nn.Sequential(Block(), Block())
        self.norm, self.head = nn.RMSNorm(WIDTH, 1e-5), nn.Linear(WIDTH, VOCABULARY, bias=False)
        self.own_rows = lambda batch: batch
        self.optimizer = None

    def forward(self, tokens):
        return self.head(self.norm(self.layers(self.embed(tokens))))


def parallelize(model, mesh):
    tp, dp, sequence = mesh["tp"], mesh["dp"], Shard(1)
    for block in model.layers:
        plan = {}
        for name in ("attention", "mlp"):
            plan[f"{name}_norm"] = SequenceParallel()
            plan[name] = PrepareModuleInput(input_layouts=sequence, desired_input_layouts=Replicate())
        plan |= {name: ColwiseParallel() for name in ("attention.w[qkv]", "mlp.gate", "mlp.up")}
        plan |= {name: RowwiseParallel(output_layouts=sequence) for name in ("attention.wo", "mlp.down")}
        fully_shard(parallelize_module(block, tp, plan), mesh=dp)
    plan = {
        "embed": RowwiseParallel(input_layouts=Replicate(), output_layouts=sequence),
        "norm": SequenceParallel(),
        "head": ColwiseParallel(input_layouts=sequence, output_layouts=Replicate()),
    }
    # Inputs are replicated, so each data-parallel rank takes its own rows.
    model.own_rows = lambda batch: batch.chunk(dp.size())[dp.get_local_rank()]
    return fully_shard(parallelize_module(model, tp, plan), mesh=dp)


def step(model, tokens, labels):
    model.optimizer = model.optimizer or torch.optim.AdamW(model.parameters(), lr=0.01)
    logits = model(model.own_rows(tokens))
    F.cross_entropy(logits.flatten(0, 1), model.own_rows(labels).flatten()).backward()
    nn.utils.clip_grad_norm_(model.parameters(), 0.5)
    model.optimizer.step()
    model.optimizer.zero_grad()


def inputs(draw):
    # The styles and the mean of the ranks' losses both need even pieces.
    shape = 2 * draw.integer(1, 2), 2 * draw.integer(1, 4)
    return draw.index(*shape, into=VOCABULARY), draw.index(*shape, into=VOCABULARY)


def test_llama():
    result = check_module(Llama, parallelize, inputs, MESHES, step)
    print(result)
    assert result, result.text


if __name__ == "__main__":
    test_llama()
