"""Three right kernels that are easy to accuse, and two faults that only some values show."""

import torch
import triton
import triton.language as tl
from triton.tools.tensor_descriptor import TensorDescriptor


@triton.jit(do_not_specialize=["n"])
def _row(X, Y, n, OP: tl.constexpr):
    row, c = tl.program_id(0).to(tl.int64), tl.arange(0, 64)
    x = tl.load(X + row * n + c, mask=c < n, other=-float("inf") if OP == "top" else 0.0)
    if OP == "top":
        tl.store(Y + row, tl.argmax(x, 0))
    elif OP == "exponent":
        tl.store(Y + row, tl.max(tl.abs(x)).to(tl.int32, bitcast=True) >> 23)
    else:
        tl.store(Y + row, tl.sum(x) / tl.sqrt(tl.sum(x * x)))


def by_row(op, dtype):
    def kernel(x):
        y = torch.empty(len(x), dtype=dtype, device="cuda")
        _row[(len(x),)](x.contiguous(), y, x.shape[1], op)
        return y

    return kernel


def rows(draw):
    return draw.tensor(draw.size(least=1), draw.size(least=1, most=64), dtype="float32")


@triton.jit
def _double(source, target):
    at = [tl.program_id(0) * 8, 0]
    target.store(at, 2 * source.load(at))


def double(x):
    y = torch.empty_like(x)
    _double[(triton.cdiv(len(x), 8),)](*(TensorDescriptor.from_tensor(each, [8, 16]) for each in (x, y)))
    return y


def narrow_rows(draw):
    return draw.tensor(draw.size(least=1, most=999), 16, dtype="float32", contiguous=True)


@triton.jit(do_not_specialize=["n"])
def _sum_in_float16(X, Y, n):
    total = tl.zeros((), tl.float16)
    for start in range(0, n, 32):
        at = start + tl.arange(0, 32)
        total += tl.sum(tl.load(X + at, mask=at < n, other=0.0).to(tl.float32)).to(tl.float16)
    tl.store(Y, total)


def sum_in_float16(x):
    y = x.new_empty(())
    _sum_in_float16[(1,)](x.contiguous(), y, len(x))
    return y


CHECKS = {
    "top": (by_row("top", torch.int64), lambda x: x.topk(1).indices[:, 0], rows),
    "exponent": (by_row("exponent", torch.int32), lambda x: x.abs().amax(1).float().view(torch.int32) >> 23, rows),
    "descriptors": (double, lambda x: 2 * x, narrow_rows),
    "no_floor": (by_row("unit", torch.float32), lambda x: torch.nn.functional.normalize(x).sum(1), rows),
    "narrow_sum": (sum_in_float16, torch.sum, lambda draw: draw.tensor(draw.size(least=1), dtype="float16")),
}
