"""The maximum of each row.
Fault: the column stride is taken to be 1. Wrong only on non-contiguous input.
"""

import os

import torch
import triton
import triton.language as tl

FAULT = os.environ.get("FAULT", "0") == "1"


def inputs(draw):
    return (draw.tensor(draw.size(least=1), draw.size(least=1), dtype="float32"),)


def reference(x):
    return x.amax(1)


@triton.jit
def larger(a, b):
    return tl.maximum(a, b, propagate_nan=tl.PropagateNan.ALL)


@triton.jit
def row_max(X, Y, width, sr, sc, BLOCK: tl.constexpr, FAULT: tl.constexpr):
    row, n = tl.program_id(0).to(tl.int64), tl.cast(width, tl.int64)
    best = tl.full([BLOCK], float("-inf"), tl.float32)
    for start in range(0, n, BLOCK):
        c = start + tl.arange(0, BLOCK).to(tl.int64)
        offset = c if FAULT else c * sc
        best = larger(best, tl.load(X + row * sr + offset, mask=c < n, other=float("-inf")))
    tl.store(Y + row, tl.reduce(best, 0, larger))


def kernel(x):
    y = torch.empty(x.shape[0], dtype=x.dtype, device=x.device)
    row_max[(x.shape[0],)](x, y, x.shape[1], *x.stride(), BLOCK=64, FAULT=FAULT)
    return y
