"""Layer norm over the last dim, in two passes about the first element, so large means are safe.
Fault: the padding of the last block enters the variance. Right if the width is a multiple of 64.
"""

import os

import torch
import triton
import triton.language as tl

FAULT = os.environ.get("FAULT", "0") == "1"


def inputs(draw):
    rows, n = draw.size(least=1), draw.size(least=1)
    return draw.tensor(rows, n, dtype="float32"), draw.tensor(n, dtype="float32"), draw.tensor(n, dtype="float32")


def reference(x, w, b):
    return torch.nn.functional.layer_norm(x, x.shape[1:], w, b, 1e-5)


@triton.jit
def layer_norm(X, W, B, Y, width, sr, sc, sw, sb, BLOCK: tl.constexpr, FAULT: tl.constexpr):
    row, n = tl.program_id(0).to(tl.int64), tl.cast(width, tl.int64)
    lane = tl.arange(0, BLOCK).to(tl.int64)
    X += row * sr
    first = tl.load(X)
    acc = tl.zeros([BLOCK], tl.float32)
    for start in range(0, n, BLOCK):
        c = start + lane
        acc += tl.where(c < n, tl.load(X + c * sc, mask=c < n, other=0.0) - first, 0.0)
    mean = tl.sum(acc) / n
    acc = tl.zeros([BLOCK], tl.float32)
    for start in range(0, n, BLOCK):
        c = start + lane
        d = tl.load(X + c * sc, mask=c < n, other=0.0) - first - mean
        if not FAULT:
            d = tl.where(c < n, d, 0.0)
        acc += d * d
    rstd = 1 / tl.sqrt(tl.sum(acc) / n + 1e-5)
    for start in range(0, n, BLOCK):
        c = start + lane
        d = tl.load(X + c * sc, mask=c < n) - first - mean
        y = d * rstd * tl.load(W + c * sw, mask=c < n) + tl.load(B + c * sb, mask=c < n)
        tl.store(Y + row * n + c, y, mask=c < n)


def kernel(x, w, b):
    y = torch.empty(x.shape, dtype=x.dtype, device=x.device)
    layer_norm[(x.shape[0],)](x, w, b, y, x.shape[1], *x.stride(), w.stride(0), b.stride(0), BLOCK=64, FAULT=FAULT)
    return y
