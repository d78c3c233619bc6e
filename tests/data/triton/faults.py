"""Right kernels, each of which has some faults that a name turns on."""

import functools

import torch
import torch.nn.functional as F
import triton
import triton.language as tl


def floats(draw, *sizes, dtype="float32", **limits):
    return draw.tensor(*sizes, dtype=dtype, contiguous=True, **limits)


def matrix(draw, **limits):
    return floats(draw, draw.size(least=1), draw.size(least=1, most=1024), **limits)


@triton.jit(do_not_specialize=["n"])
def _centre(X, SCRATCH, Y, n, BLOCK: tl.constexpr, FAULT: tl.constexpr):
    row, c = tl.program_id(0), tl.arange(0, BLOCK)
    start = row * n if FAULT == "narrow_offset" else row.to(tl.int64) * n
    x = tl.load(X + start + c, mask=c < n + (FAULT == "past_the_end"), other=0.0)
    # Every warp loads this, and only the one that stores uses it.
    tl.store(SCRATCH + 2 * row, tl.load(SCRATCH + 2 * row) + 1)
    tl.store(SCRATCH + 2 * row + 1, tl.load(SCRATCH + 2 * row + 1) + tl.sum(x) / n)
    if FAULT != "missing_barrier":
        tl.debug_barrier()
    tl.store(Y + start + c, x - tl.load(SCRATCH + 2 * row + 1), mask=c < n)
    if FAULT == "changes_input":
        tl.store(X + start + c, x + 1, mask=c < n)
    if FAULT == "endless":
        while tl.load(SCRATCH + 2 * row, volatile=True) > 0:
            pass


def centre(x, fault=""):
    scratch, y = (torch.empty if fault == "not_cleared" else torch.zeros)(len(x), 2, device="cuda"), torch.empty_like(x)
    _centre[(len(x),)](x, scratch, y, x.shape[1], BLOCK=1024, FAULT=fault)
    return y


@triton.jit(do_not_specialize=["n"])
def _rows(X, Y, n, BLOCK: tl.constexpr, OP: tl.constexpr, FAULT: tl.constexpr):
    start, c = tl.program_id(0).to(tl.int64) * n, tl.arange(0, BLOCK)
    x = tl.load(X + start + c, mask=c < n, other=0.0 if OP == "norm" else -float("inf")).to(tl.float32)
    if OP == "norm":
        d = tl.where(c < n, x - tl.sum(x) / n, 0.0)
        variance = tl.sum(d * d) / n
        if FAULT == "one_pass":
            variance = tl.maximum(tl.sum(x * x) / n - tl.sum(x) / n * (tl.sum(x) / n), 0.0)
        y = d * tl.rsqrt(variance + (1e-6 if FAULT == "wrong_eps" else 1e-5))
    else:
        e = tl.exp(x if FAULT == "no_shift" else x - tl.max(x))
        e = e + 0 * tl.where(c < n, x, 0.0) if FAULT == "masked_rows" else e
        y = e / tl.sum(e.to(tl.float16).to(tl.float32) if FAULT == "half_sum" else e)
    tl.store(Y + start + c, y, mask=c < n)


def rows(op, x, fault=""):
    y = torch.empty_like(x)
    _rows[(len(x),)](x, y, x.shape[1], BLOCK=1024, OP=op, FAULT=fault)
    return y


@triton.jit(do_not_specialize=["n"])
def _nll(X, LABELS, Y, n, FAULT: tl.constexpr):
    row = tl.program_id(0).to(tl.int64)
    label = tl.load(LABELS + row)
    tl.store(Y + row, -tl.load(X + row * n + label, mask=(label != -100) | (FAULT == "ignored_labels"), other=0.0))


@torch.library.custom_op("faults::nll", mutates_args=(), device_types="cuda")
def _nll_op(x: torch.Tensor, labels: torch.Tensor, fault: str) -> torch.Tensor:
    assert x.is_cuda
    assert torch.cuda.get_device_capability(x.device) >= (8, 0)
    y = torch.empty(len(x), device=x.device)
    with torch.cuda.device(x.device):
        _nll[(len(x),)](x, labels, y, x.shape[1], FAULT=fault)
    return y


def labelled(draw):
    x = matrix(draw)
    return x, draw.index(x.shape[0], into=x, dim=1, contiguous=True)


CONFIGS = [triton.Config({"BLOCK": 32, "DEPTH": 16}, num_warps=2), triton.Config({"BLOCK": 64, "DEPTH": 32})]


@triton.autotune(CONFIGS, key=["m", "n", "k"])
@triton.heuristics({"EVEN": lambda args: args["k"] % args["DEPTH"] == 0})
@triton.jit(do_not_specialize=["m", "n", "k"])
def _matmul(A, B, C, m, n, k, BLOCK: tl.constexpr, DEPTH: tl.constexpr, EVEN: tl.constexpr, FAULT: tl.constexpr):
    i = (tl.program_id(0).to(tl.int64) * BLOCK + tl.arange(0, BLOCK))[:, None]
    j = (tl.program_id(1).to(tl.int64) * BLOCK + tl.arange(0, BLOCK))[None, :]
    total = tl.zeros([BLOCK, BLOCK], tl.float32)
    for start in range(0, tl.minimum(k, 4 * DEPTH) if FAULT == "long_sums" else k, DEPTH):
        p = start + tl.arange(0, DEPTH).to(tl.int64)
        a = tl.load(A + i * k + p[None, :], mask=(i < m) & (EVEN | (p[None, :] < k)), other=0.0)
        total = tl.dot(a, tl.load(B + p[:, None] * n + j, mask=(p[:, None] < k) & (j < n), other=0.0), total)
    if FAULT == "tuning_adds_up":
        tl.atomic_add(C + i * n + j, total, mask=(i < m) & (j < n))
    else:
        tl.store(C + i * n + j, total, mask=(i < m) & (j < n))


def matmul(a, b, fault=""):
    (m, k), n = a.shape, b.shape[1]
    c = a.new_zeros(m, n)
    _matmul[lambda meta: (triton.cdiv(m, meta["BLOCK"]), triton.cdiv(n, meta["BLOCK"]))](a, b, c, m, n, k, FAULT=fault)
    return c


def factors(draw, dtype="float32"):
    m, k, n = (draw.size(least=1, most=600) for _ in range(3))
    return floats(draw, m, k, dtype=dtype), floats(draw, k, n, dtype=dtype)


@triton.jit(do_not_specialize=["n"])
def _quantise(X, ZERO, Q, F8, n, BLOCK: tl.constexpr, FAULT: tl.constexpr):
    start, c = tl.program_id(0).to(tl.int64) * n, tl.arange(0, BLOCK)
    x = tl.load(X + start + c, mask=c < n, other=0.0)
    scaled = x * (100 / tl.max(tl.abs(x)))
    whole = scaled if FAULT == "truncates" else tl.extra.cuda.libdevice.rint(scaled)
    tl.store(Q + start + c, whole.to(tl.int8) + tl.load(ZERO).to(tl.int8), mask=c < n)
    tl.store(F8 + start + c, scaled.to(tl.float8e4nv), mask=c < n)


def quantise(x, zero, fault=""):
    q, f8 = torch.empty_like(x, dtype=torch.int8), torch.empty_like(x, dtype=torch.float8_e4m3fn)
    _quantise[(len(x),)](x, zero, q, f8, x.shape[1], BLOCK=1024, FAULT=fault)
    return q, f8


def quantised(x, zero):
    scaled = x / x.abs().amax(1, keepdim=True) * 100
    return (scaled.round() + zero).to(torch.int8), scaled.to(torch.float8_e4m3fn)


def whole_tiles(a, b, fault=""):
    assert all(size % 64 == 0 for size in (*a.shape, *b.shape))
    return matmul(a, b, fault)


def layer_norm(x):
    return F.layer_norm(x, x.shape[1:])


half = functools.partial(matrix, dtype="bfloat16")
# The kernel, its reference and its inputs.
RIGHT = {
    "centre": (centre, lambda x: x - x.mean(1, keepdim=True), matrix),
    "norm": (functools.partial(rows, "norm"), layer_norm, matrix),
    "norm_in_bfloat16": (functools.partial(rows, "norm"), layer_norm, half),
    "softmax": (functools.partial(rows, "softmax"), lambda x: x.softmax(1), matrix),
    "nll": (lambda x, y, fault="": _nll_op(x, y, fault), lambda x, y: F.nll_loss(x, y, reduction="none"), labelled),
    "matmul": (matmul, torch.matmul, factors),
    "matmul_in_float16": (matmul, torch.matmul, functools.partial(factors, dtype="float16")),
    "whole_tiles": (whole_tiles, torch.matmul, factors),
    "quantise": (quantise, quantised, lambda draw: (matrix(draw, finite=True), floats(draw, 1, dtype="uint8", most=9))),
}
