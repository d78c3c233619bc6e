"""Ops on each element, with and without broadcasting."""

from calls import DTYPES, NUMBERS, torch


def unary(dtypes=DTYPES):
    return lambda calls: ([calls.tensor(dtypes)], {})


def broadcast(*dtypes):
    def draw(calls):
        shape = calls.shape()
        return [calls.values(calls.broadcastable(shape), calls.dtype(each)) for each in dtypes], {}

    return draw


def with_scalar(calls):
    return [calls.tensor()], {"other": calls.scalar()}


def clamp(calls):
    bounds = {"min": calls.scalar(), "max": calls.scalar()}
    absent = calls.rng.choice(["min", "max", None])
    return [calls.tensor()], {name: None if name == absent else bound for name, bound in bounds.items()}


def to(calls):
    dtype = calls.dtype()
    x = calls.values(calls.shape(), calls.dtype(), special=dtype not in (torch.int64, torch.int32))
    return [x], {"dtype": str(dtype).removeprefix("torch.")}


def masked_fill(calls):
    inputs, _ = broadcast(DTYPES, [torch.bool])(calls)
    return inputs, {"value": -torch.inf if inputs[0].is_floating_point() and calls.flag() else calls.scalar()}


TWINS = {
    **{op: (unary(NUMBERS), getattr(torch, op)) for op in ("neg", "abs", "relu")},
    **{op: (unary(), getattr(torch, op)) for op in ("exp", "clone", "ones_like")},
    **{op: (broadcast(DTYPES, DTYPES), getattr(torch, op)) for op in ("add", "mul", "div", "maximum", "minimum")},
    "sub": (broadcast(NUMBERS, NUMBERS), torch.sub),
    "add_scalar": (with_scalar, torch.add),
    "mul_scalar": (with_scalar, torch.mul),
    "clamp": (clamp, torch.clamp),
    "to": (to, lambda x, dtype: x.to(getattr(torch, dtype))),
    "where": (broadcast([torch.bool], DTYPES, DTYPES), torch.where),
    "masked_fill": (masked_fill, torch.masked_fill),
}
