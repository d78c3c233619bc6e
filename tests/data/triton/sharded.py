"""An RMS norm whose rows are split between ranks: one kernel, an all-reduce, and another kernel."""

import os

import torch
import torch.distributed as dist
import triton
import triton.language as tl

FAULT = os.environ.get("FAULT", "")
RULE = "(S(1), S(0)) -> S(1)"


def inputs(draw):
    rows, n = draw.size(least=1), draw.size(least=1)
    return draw.tensor(rows, n, dtype="float32"), draw.tensor(n, dtype="float32")


def reference(x, weight):
    return x * torch.rsqrt(x.square().mean(1, keepdim=True) + 1e-5) * weight


@triton.jit(do_not_specialize=["n"])
def sum_squares(X, OUT, n, BLOCK: tl.constexpr):
    total = tl.zeros([BLOCK], tl.float32)
    for start in range(0, n, BLOCK):
        c = start + tl.arange(0, BLOCK)
        x = tl.load(X + tl.program_id(0) * n + c, mask=c < n, other=0.0)
        total += x * x
    tl.store(OUT + tl.program_id(0), tl.sum(total))


@triton.jit(do_not_specialize=["n", "width"])
def scale(X, W, SUMS, Y, n, width, BLOCK: tl.constexpr, UNMASKED: tl.constexpr):
    row, c = tl.program_id(0), tl.program_id(1) * BLOCK + tl.arange(0, BLOCK)
    x = tl.load(X + row * n + c, mask=c < n)
    w = tl.load(W + c, mask=c < n + UNMASKED)
    tl.store(Y + row * n + c, x * tl.rsqrt(tl.load(SUMS + row) / width + 1e-5) * w, mask=c < n)


def sharded(mesh, x, weight):
    assert x.is_cuda
    assert x.dtype == torch.float32
    x, (rows, n) = x.contiguous(), x.shape
    sums, width = torch.empty(rows, device="cuda"), torch.tensor(n, device=x.device)
    sum_squares[(rows,)](x, sums, n, BLOCK=32)
    dist.all_reduce(width, group=mesh.get_group())
    if FAULT != "unreduced":
        dist.all_reduce(sums, group=mesh.get_group())
    y = torch.empty_like(x)
    scale[rows, triton.cdiv(n, 32)](x, weight, sums, y, n, int(width), BLOCK=32, UNMASKED=FAULT == "unmasked")
    return y
