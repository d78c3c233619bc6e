"""Ops on each element, with and without broadcasting."""

from calls import DTYPES, FLOATS, NUMBERS, aten, torch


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


def power(calls):
    x, exponent = calls.tensor(NUMBERS), calls.scalar()
    return [x], {"exponent": exponent if x.is_floating_point() or exponent % 1 else abs(exponent)}


def activation(count, **options):
    def draw(calls):
        shape, dtype = calls.shape(calls.smooth), calls.dtype(FLOATS)
        attrs = {name: calls.rng.choice(each) for name, each in options.items()}
        return [calls.values(shape, dtype, special=False) for _ in range(count)], attrs

    return draw


def step(count, name):
    def draw(calls):
        shape, dtype = calls.shape(), calls.dtype(FLOATS)
        operands = [calls.values(calls.broadcastable(shape), dtype, special=False) for _ in range(count)]
        return operands, {name: calls.scalar()}

    return draw


APPROXIMATE = {"approximate": ["none", "tanh"]}

TWINS = {
    **{op: (unary(), getattr(torch, op)) for op in ("sqrt", "rsqrt", "reciprocal", "sin", "cos")},
    **{op: (step(3, "value"), getattr(torch, op)) for op in ("addcmul", "addcdiv")},
    "lerp": (step(2, "weight"), torch.lerp),
    "div_scalar": (with_scalar, torch.div),
    "pow": (power, torch.pow),
    "item": (
        lambda calls: ([calls.values([1] * calls.rng.randint(0, 3), calls.dtype())], {}),
        lambda x: torch.tensor(x.item(), dtype=x.dtype),
    ),
    "silu": (activation(1), aten.silu),
    "silu_backward": (activation(2), aten.silu_backward),
    "gelu": (activation(1, **APPROXIMATE), aten.gelu),
    "gelu_backward": (activation(2, **APPROXIMATE), aten.gelu_backward),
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
