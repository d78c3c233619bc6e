"""Backward passes at ties and zeros: four that differ from PyTorch's and are right, and two that are wrong."""

import torch
import triton
import triton.language as tl


@triton.jit(do_not_specialize=["n"])
def _backward(X, G, DX, n, HOW: tl.constexpr):
    row, c = tl.program_id(0).to(tl.int64), tl.arange(0, 64)
    x = tl.load(X + row * n + c, mask=c < n, other=-float("inf")).to(tl.float32)
    if HOW == "first":
        slope = (c == tl.argmax(x, 0)).to(tl.float32)
    elif HOW == "even":
        slope = (x == tl.max(x)).to(tl.float32)
        slope /= tl.sum(slope)
    elif HOW == "each":
        slope = (x == tl.max(x)).to(tl.float32)
    elif HOW == "right side":
        slope = (x >= 0).to(tl.float32)
    else:
        slope = tl.where(x == 0, 0.0, tl.cos(x))
    tl.store(DX + row * n + c, slope * tl.load(G + row), mask=c < n)


def check(reference, how, dtype="float32"):
    class Function(torch.autograd.Function):
        @staticmethod
        def forward(ctx, x):
            ctx.save_for_backward(x.contiguous())
            return reference(x)

        @staticmethod
        def backward(ctx, gradient):
            (x,) = ctx.saved_tensors
            dx = torch.empty_like(x)
            _backward[(len(x),)](x, gradient.contiguous(), dx, x.shape[1], how)
            return dx

    def rows(draw):
        return draw.tensor(draw.size(least=1, most=99), draw.size(least=1, most=64), dtype=dtype, finite=True)

    return Function.apply, reference, rows


CHECKS = {
    "first": check(lambda x: x.amax(1), "first"),
    "first_in_bfloat16": check(lambda x: x.amax(1), "first", "bfloat16"),
    "even": check(lambda x: x.max(1).values, "even"),
    "relu": check(lambda x: x.relu().sum(1), "right side"),
    "each": check(lambda x: x.amax(1), "each"),
    "zero_as_padding": check(lambda x: x.sin().sum(1), "padding"),
}
