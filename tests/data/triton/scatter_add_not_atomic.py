"""Adds rows into a copy of a table, as the backward of an embedding does. One program for each index.
Fault: a load and a store in place of atomic_add. A race between programs when an index repeats.
"""

import os

import torch
import triton
import triton.language as tl

FAULT = os.environ.get("FAULT", "0") == "1"


def inputs(draw):
    count, n = draw.size(least=1), draw.size(least=1)
    table = draw.tensor(draw.size(least=1), n, dtype="float32")
    return table, draw.index(count, into=table), draw.tensor(count, n, dtype="float32")


def reference(table, index, rows):
    return table.index_add(0, index, rows)


@triton.jit
def scatter_add(OUT, INDEX, ROWS, width, si, sr, sc, BLOCK: tl.constexpr, FAULT: tl.constexpr):
    i, n = tl.program_id(0).to(tl.int64), tl.cast(width, tl.int64)
    OUT += tl.load(INDEX + i * si).to(tl.int64) * n
    for start in range(0, n, BLOCK):
        c = start + tl.arange(0, BLOCK).to(tl.int64)
        value = tl.load(ROWS + i * sr + c * sc, mask=c < n)
        if FAULT:
            tl.store(OUT + c, tl.load(OUT + c, mask=c < n) + value, mask=c < n)
        else:
            tl.atomic_add(OUT + c, value, mask=c < n)


def kernel(table, index, rows):
    out = table.clone(memory_format=torch.contiguous_format)
    scatter_add[(len(index),)](out, index, rows, out.shape[1], index.stride(0), *rows.stride(), BLOCK=128, FAULT=FAULT)
    return out
