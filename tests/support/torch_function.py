"""Runs `check_function` on a function of PyTorch tensors."""

import json
import math
import os
import struct
import subprocess

from calls import DTYPES, torch


def _read_tensor(requests, spec):
    if spec is None:
        return None
    dtype, count = getattr(torch, spec["dtype"]), math.prod(spec["shape"])
    cell = torch.float64 if dtype.is_floating_point else torch.int64
    cells = torch.frombuffer(bytearray(requests.read(8 * count)), dtype=cell) if count else torch.empty(0)
    return cells.to(dtype).reshape(spec["shape"])


def _packed(tensor):
    cells = tensor.to(torch.float64 if tensor.is_floating_point() else torch.int64)
    head = struct.pack(f"{2 + tensor.ndim}q", DTYPES.index(tensor.dtype), tensor.ndim, *tensor.shape)
    return head + cells.contiguous().numpy().tobytes()


def _answer(function, inputs, attrs):
    try:
        outputs = function(inputs, attrs)
    except (RuntimeError, IndexError, ValueError, TypeError) as error:
        text = f"{type(error).__name__}: {error}".encode()
        return struct.pack("q", -len(text)) + text
    return struct.pack("q", len(outputs)) + b"".join(map(_packed, outputs))


def check_function(build, op, function, guard, cases, seed=0):
    """`function(inputs, attrs)` gives a tuple of tensors. Returns the result, as JSON has it."""
    (from_checker, to_us), (from_us, to_checker) = os.pipe(), os.pipe()
    command = [build / "tests/piped_function", op, guard, *map(str, (cases, seed, to_us, from_us))]
    with subprocess.Popen(command, pass_fds=(to_us, from_us), stdout=subprocess.PIPE) as checker:
        os.close(to_us)
        os.close(from_us)
        with open(from_checker, "rb") as requests, open(to_checker, "wb") as answers:
            while line := requests.readline():
                call = json.loads(line)
                answers.write(
                    _answer(function, [_read_tensor(requests, spec) for spec in call["inputs"]], call["attrs"])
                )
                answers.flush()
        return json.loads(checker.stdout.read())
