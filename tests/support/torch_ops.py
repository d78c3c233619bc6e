"""Claims and their meaning in real PyTorch. Importing this skips the test where PyTorch is not installed."""

import math

from calls import torch
from twins import TWINS


def number_json(value):
    return str(value) if isinstance(value, float) and not math.isfinite(value) else value


def tensor_json(tensor):
    if tensor is None:
        return None
    values = [number_json(value) for value in tensor.flatten().tolist()]
    return {"shape": list(tensor.shape), "dtype": str(tensor.dtype).removeprefix("torch."), "values": values}


def json_tensor(json, values=None, shape=None):
    values = [float(v) if isinstance(v, str) else v for v in (json["values"] if values is None else values)]
    return torch.tensor(values, dtype=getattr(torch, json["dtype"])).reshape(json["shape"] if shape is None else shape)


def claim_of(op, inputs, attrs):
    attrs = {name: number_json(value) for name, value in attrs.items()}
    return {"op": op, "attrs": attrs, "inputs": [tensor_json(tensor) for tensor in inputs]}


def draw(op, calls):
    return TWINS[op][0](calls)


def run(op, inputs, attrs):
    attrs = {name: float(value) if value in ("inf", "-inf", "nan") else value for name, value in attrs.items()}
    result = TWINS[op][1](*inputs, **attrs)
    return tuple(result) if isinstance(result, tuple) else (result,)


def run_wide(op, inputs, attrs):
    """In float64, as the oracles compute."""
    usual = torch.get_default_dtype()
    torch.set_default_dtype(torch.float64)
    try:
        return run(op, [t.double() if t is not None and t.is_floating_point() else t for t in inputs], attrs)
    finally:
        torch.set_default_dtype(usual)
