"""Claims and their meaning in real PyTorch. Importing this skips the test where PyTorch is not installed."""

import math
import os

import pytest

if os.environ.get("SPMDCHECK_REQUIRE_TORCH"):
    import torch
else:
    torch = pytest.importorskip("torch")

aten = torch.ops.aten


def tensor_json(tensor):
    if tensor is None:
        return None
    values = [value if math.isfinite(value) else str(value) for value in tensor.flatten().tolist()]
    return {"shape": list(tensor.shape), "dtype": str(tensor.dtype).removeprefix("torch."), "values": values}


def json_tensor(json, values=None, shape=None):
    values = [float(v) if isinstance(v, str) else v for v in (json["values"] if values is None else values)]
    return torch.tensor(values, dtype=getattr(torch, json["dtype"])).reshape(json["shape"] if shape is None else shape)


def claim_of(op, inputs, attrs):
    return {"op": op, "attrs": attrs, "inputs": [tensor_json(tensor) for tensor in inputs]}


def _sort(x, dim, descending, stable):
    return torch.sort(x, dim=dim, descending=descending, stable=True)


def _topk(x, k, dim, largest, sorted):
    # topk may pick any of several ties; the oracle picks the lowest index, as a stable sort does.
    indices = _sort(x, dim, largest, True).indices
    picked = torch.topk(x.to(torch.uint8) if x.dtype == torch.bool else x, k, dim, largest).values.to(x.dtype)
    return picked, indices.narrow(dim, 0, k) if x.ndim else indices


def _unsort(grad, indices, shape, dim):
    return (aten.value_selecting_reduction_backward(grad, dim, indices, shape, True),)


def _instance_norm(x, weight, bias, eps):
    n, c = x.shape[:2]
    if n * c == 0 and all(t is None or t.shape == (c,) for t in (weight, bias)):
        return x, x.new_zeros(n, c), x.new_zeros(n, c)  # Batch norm refuses what the mathematics allows.
    per_instance = [None if t is None else t.repeat(n) for t in (weight, bias)]
    out, mean, rstd = aten.native_batch_norm(x.reshape(1, n * c, -1), *per_instance, None, None, True, 0.0, eps)
    return out.reshape(x.shape), mean.reshape(n, c), rstd.reshape(n, c)


def _instance_norm_backward(grad, x, weight, mean, rstd):
    n, c = x.shape[:2]
    weight = x.new_ones(c) if weight is None else weight
    if x.numel() == 0:
        return x, x.new_zeros(c), x.new_zeros(c)
    as_batch = [t.reshape(1, n * c, -1).contiguous() for t in (grad, x)]
    dx, dw, db = aten.native_batch_norm_backward(
        *as_batch, weight.repeat(n), None, None, mean.flatten(), rstd.flatten(), True, 0.0, [True] * 3
    )
    return dx.reshape(x.shape), dw.reshape(n, c).sum(0), db.reshape(n, c).sum(0)


OPS = {
    "gather": lambda x, index, dim: (torch.gather(x, dim, index),),
    "gather_backward": lambda grad, x, index, dim: (aten.gather_backward(grad, x, dim, index, False),),
    "scatter_add": lambda x, index, src, dim: (torch.scatter_add(x, dim, index, src),),
    "scatter_reduce": lambda x, index, src, dim, reduce, include_self: (
        torch.scatter_reduce(x, dim, index, src, reduce, include_self=include_self),
    ),
    "topk": _topk,
    "topk_backward": lambda grad, indices, x, dim: _unsort(grad, indices, x.shape, dim),
    "sort": _sort,
    "argsort": lambda x, dim, descending, stable: (torch.argsort(x, dim=dim, descending=descending, stable=True),),
    "sort_backward": lambda grad, indices, dim: _unsort(grad, indices, grad.shape, dim),
    "instance_norm": _instance_norm,
    "instance_norm_backward": _instance_norm_backward,
}


def run_wide(op, inputs, attrs):
    """In float64, as the oracles compute."""
    return OPS[op](*(t.double() if t is not None and t.is_floating_point() else t for t in inputs), **attrs)
