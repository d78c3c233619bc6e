"""Ops that move, reshape and join."""

import itertools
import math

from calls import aten, torch


def along(least=1, **ranges):
    def draw(calls):
        shape, dim = calls.shape_and_dim(least)
        amounts = {name: calls.rng.randint(*bounds) for name, bounds in ranges.items()}
        return [calls.values(shape, calls.dtype())], {"dim": dim, **amounts}

    return draw


def transpose(calls):
    x = calls.tensor()
    return [x], {name: calls.rng.randrange(-max(x.ndim, 1), max(x.ndim, 1)) for name in ("dim0", "dim1")}


def pad(calls):
    (x,), attrs = along()(calls)
    size = x.shape[attrs["dim"]]
    before = calls.rng.randint(-size, 3)
    return [x], attrs | {
        "before": before,
        "after": calls.rng.randint(-size - min(before, 0), 3),
        "value": calls.scalar(),
    }


def reshape(calls):
    x = calls.tensor()
    sizes = [*calls.rng.sample(x.shape, x.ndim), 1]
    cut = calls.rng.randrange(len(sizes))
    shape = [math.prod(sizes[:cut]), *sizes[cut:]]
    if x.numel() and calls.flag():
        shape[calls.rng.randrange(len(shape))] = -1
    return [x], {"shape": shape}


def cat(calls):
    shape, dim = calls.shape_and_dim(1)
    other = list(shape)
    other[dim] = calls.rng.randint(0, 3)
    shapes = calls.rng.sample([shape, [0] if calls.rng.random() < 0.1 else other], 2)
    return [calls.values(each, calls.dtype()) for each in shapes], {"dim": dim}


def stack(calls):
    x = calls.tensor()
    return [x, calls.values(x.shape, calls.dtype())], {"dim": calls.rng.randint(-x.ndim - 1, x.ndim)}


def permute(calls):
    x = calls.tensor()
    return [x], {"dims": [dim - x.ndim * calls.flag() for dim in calls.rng.sample(range(x.ndim), x.ndim)]}


def expand(calls):
    size = calls.shape()
    x = calls.values(calls.broadcastable(size), calls.dtype())
    if x.ndim and calls.flag():
        size[-1] = -1
    return [x], {"size": size}


def unsqueeze(calls):
    x = calls.tensor()
    return [x], {"dim": calls.rng.randint(-x.ndim - 1, x.ndim)}


def select(calls):
    shape, dim = calls.shape_and_dim(1)
    size = shape[dim] = max(shape[dim], 1)
    return [calls.values(shape, calls.dtype())], {"dim": dim, "index": calls.rng.randrange(-size, size)}


def split(calls):
    (x,), attrs = along()(calls)
    size = x.shape[attrs["dim"]]
    cuts = [0, *sorted(calls.rng.randint(0, size) for _ in range(calls.rng.randint(0, 3))), size]
    sizes = [end - start for start, end in itertools.pairwise(cuts)]
    return [x], attrs | {"split_size": sizes if calls.flag() else calls.rng.randint(size // 8 + 1, size + 2)}


def slice_backward(calls):
    (x,), attrs = along(start=(-6, 4), end=(-4, 9), step=(1, 3))(calls)
    return [aten.slice(x, **attrs)], attrs | {"input_sizes": list(x.shape)}


def _pad(x, dim, before, after, value):
    return aten.constant_pad_nd(x, [0, 0] * (x.ndim - 1 - dim % x.ndim) + [before, after], value)


TWINS = {
    "permute": (permute, torch.permute),
    "expand": (expand, lambda x, size: x.expand(size)),
    "unsqueeze": (unsqueeze, torch.unsqueeze),
    "select": (select, torch.select),
    "split": (split, lambda x, split_size, dim: x.split(split_size, dim)),
    "slice_backward": (slice_backward, aten.slice_backward),
    "t": (lambda calls: ([calls.tensor(most=2)], {}), torch.t),
    "transpose": (transpose, torch.transpose),
    "flip": (along(0), lambda x, dim: x.flip(dim)),
    "roll": (along(shift=(-7, 7)), lambda x, dim, shift: x.roll(shift, dim)),
    "tril": (lambda calls: ([calls.tensor(least=2)], {"diagonal": calls.rng.randint(-6, 6)}), torch.tril),
    "slice": (along(start=(-6, 4), end=(-4, 9), step=(1, 3)), aten.slice),
    "pad": (pad, _pad),
    "reshape": (reshape, torch.reshape),
    "squeeze": (lambda calls: ([calls.tensor()], {}), torch.squeeze),
    "cat": (cat, lambda *pair, dim: torch.cat(pair, dim)),
    "stack": (stack, lambda *pair, dim: torch.stack(pair, dim)),
}
