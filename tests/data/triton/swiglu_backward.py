"""SwiGLU, silu(a) * b, as an autograd.Function.
Fault: the derivative of silu lacks a factor of sigmoid(a) in its second term. Only the gradient of a is wrong.
"""

import os

import torch
import triton
import triton.language as tl

FAULT = os.environ.get("FAULT", "0") == "1"


def inputs(draw):
    rows, n = draw.size(least=1), draw.size(least=1)
    return draw.tensor(rows, n, dtype="float32"), draw.tensor(rows, n, dtype="float32")


def reference(a, b):
    return torch.nn.functional.silu(a) * b


@triton.jit
def swiglu(A, B, Y, n, BLOCK: tl.constexpr):
    i = tl.program_id(0).to(tl.int64) * BLOCK + tl.arange(0, BLOCK)
    a = tl.load(A + i, mask=i < n)
    tl.store(Y + i, a * tl.sigmoid(a) * tl.load(B + i, mask=i < n), mask=i < n)


@triton.jit
def swiglu_backward(A, B, DY, DA, DB, n, BLOCK: tl.constexpr, FAULT: tl.constexpr):
    i = tl.program_id(0).to(tl.int64) * BLOCK + tl.arange(0, BLOCK)
    a, b, dy = tl.load(A + i, mask=i < n), tl.load(B + i, mask=i < n), tl.load(DY + i, mask=i < n)
    s = tl.sigmoid(a)
    slope = s + (a if FAULT else a * s) * (1 - s)
    tl.store(DA + i, dy * b * slope, mask=i < n)
    tl.store(DB + i, dy * (a * s), mask=i < n)


class SwiGLU(torch.autograd.Function):
    @staticmethod
    def forward(ctx, a, b):
        ctx.save_for_backward(a, b)
        y = torch.empty_like(a)
        swiglu[(triton.cdiv(a.numel(), 256),)](a, b, y, a.numel(), BLOCK=256)
        return y

    @staticmethod
    def backward(ctx, dy):
        a, b = ctx.saved_tensors
        da, db, n = torch.empty_like(a), torch.empty_like(b), a.numel()
        swiglu_backward[(triton.cdiv(n, 256),)](a, b, dy.contiguous(), da, db, n, BLOCK=256, FAULT=FAULT)
        return da, db


def kernel(a, b):
    return SwiGLU.apply(a.contiguous(), b.contiguous())
