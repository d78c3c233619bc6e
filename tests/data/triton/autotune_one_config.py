"""An autotuned 2 * x + y, with three configs.
Fault: the grid assumes blocks of 128. Only the middle config, of 64, is wrong: past 64 elements it leaves some
unwritten. The call that tunes hides this, because the other configs have filled the same output.
"""

import os

import torch
import triton
import triton.language as tl

FAULT = os.environ.get("FAULT", "0") == "1"


def inputs(draw):
    n = draw.size(least=1)
    return draw.tensor(n, dtype="float32"), draw.tensor(n, dtype="float32")


def reference(x, y):
    return 2 * x + y


@triton.autotune([triton.Config({"BLOCK": block}, num_warps=2) for block in (128, 64, 256)], key=["n"])
@triton.jit
def axpy(X, Y, OUT, n, sx, sy, BLOCK: tl.constexpr):
    i = tl.program_id(0).to(tl.int64) * BLOCK + tl.arange(0, BLOCK)
    tl.store(OUT + i, 2 * tl.load(X + i * sx, mask=i < n) + tl.load(Y + i * sy, mask=i < n), mask=i < n)


def kernel(x, y):
    n = x.numel()
    out = torch.empty(n, dtype=x.dtype, device=x.device)
    axpy[lambda meta: (triton.cdiv(n, 128 if FAULT else meta["BLOCK"]),)](x, y, out, n, x.stride(0), y.stride(0))
    return out
