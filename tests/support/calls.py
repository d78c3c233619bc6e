"""Random calls to each op, drawn without any of spmdcheck's generators."""

import math

from torch_ops import torch

FLOATS = [torch.float64, torch.float32, torch.float16, torch.bfloat16]
DTYPES = [*FLOATS, torch.int64, torch.int32, torch.bool]
SPECIAL = [math.nan, -math.nan, math.inf, -math.inf, 0.0, -0.0]


class Calls:
    """`smooth` keeps to distinct, finite float64 values, on which every op can be differentiated."""

    def __init__(self, rng, smooth=False):
        self.rng = rng
        self.smooth = smooth

    def draw(self, op):
        return getattr(self, op)()

    def dtype(self, choices=DTYPES):
        return torch.float64 if self.smooth else self.rng.choice(choices)

    def flag(self):
        return self.rng.random() < 0.5

    def shape_and_dim(self):
        sizes = [1, 2, 3] if self.smooth else [0, 1, 1, 2, 2, 3, 3, 4, 5]
        shape = [self.rng.choice(sizes) for _ in range(self.rng.randint(self.smooth, 3 if self.smooth else 4))]
        dim = self.rng.randrange(-max(len(shape), 1), max(len(shape), 1))
        if shape and not self.smooth and self.rng.random() < 0.15:
            shape[dim] = self.rng.randint(20, 40)
        return shape, dim

    def values(self, shape, dtype, special=True):
        rng, count = self.rng, math.prod(shape)
        if not dtype.is_floating_point:
            top = 2**62 if dtype == torch.int64 and rng.random() < 0.2 else 0
            values = [rng.randint(0, 1) if dtype == torch.bool else top + rng.randint(-5, 5) for _ in range(count)]
        elif self.smooth:
            values = [step / 10 + rng.random() / 20 for step in rng.sample(range(-count, count + 1), count)]
        else:
            tied, odd = self.flag(), 0.2 * (special and self.flag())
            usual = (lambda: rng.randint(-2, 2)) if tied else (lambda: rng.gauss(0, 1))
            values = [rng.choice(SPECIAL) if rng.random() < odd else usual() for _ in range(count)]
        return torch.tensor(values, dtype=dtype).reshape(shape)

    def grown(self, shape):
        return [size + self.rng.choice([0, 0, 1, 2]) for size in shape]

    def gather(self):
        picks, dim = self.shape_and_dim()
        shape = self.grown(picks)
        if shape:
            shape[dim] = self.rng.randint(1, 4)
        slots = [self.rng.randrange(shape[dim] if shape else 1) for _ in range(math.prod(picks))]
        index = torch.tensor(slots, dtype=self.rng.choice([torch.int64, torch.int32])).reshape(picks)
        return [self.values(shape, self.dtype()), index], {"dim": dim}

    def gather_backward(self):
        (x, index), attrs = self.gather()
        return [self.values(index.shape, x.dtype), x, index.long()], attrs

    def scatter_add(self):
        (x, index), attrs = self.gather()
        return [x, index.long(), self.values(self.grown(index.shape), x.dtype)], attrs

    def scatter_reduce(self):
        inputs, attrs = self.scatter_add()
        reductions = ["sum", "prod", "amax", "amin"] + ["mean"] * (inputs[0].dtype != torch.bool)
        return inputs, attrs | {"reduce": self.rng.choice(reductions), "include_self": self.flag()}

    def sort(self):
        shape, dim = self.shape_and_dim()
        return [self.values(shape, self.dtype())], {"dim": dim, "descending": self.flag(), "stable": self.flag()}

    argsort = sort

    def topk(self):
        shape, dim = self.shape_and_dim()
        k = self.rng.randint(self.smooth, shape[dim] if shape else 1)
        return [self.values(shape, self.dtype())], {"k": k, "dim": dim, "largest": self.flag(), "sorted": self.flag()}

    def sort_backward(self):
        (x,), attrs = self.sort()
        return [self.values(x.shape, x.dtype), x.argsort(dim=attrs["dim"], stable=True)], {"dim": attrs["dim"]}

    def topk_backward(self):
        (x,), attrs = self.topk()
        indices = x.double().topk(attrs["k"], attrs["dim"]).indices
        return [self.values(indices.shape, x.dtype), indices, x], {"dim": attrs["dim"]}

    def instance_norm(self):
        shape = [self.rng.randint(1, 2 if self.smooth else 4) for _ in range(self.rng.randint(2, 5))]
        dtype = self.dtype(FLOATS)
        per_channel = [self.values(shape[1:2], dtype, special=False) if self.flag() else None for _ in range(2)]
        return [self.values(shape, dtype, special=False), *per_channel], {"eps": self.rng.choice([1e-5, 1e-2, 1.0])}

    def instance_norm_backward(self):
        (x, weight, _), _ = self.instance_norm()
        grad, mean, rstd = (self.values(shape, x.dtype, special=False) for shape in (x.shape, x.shape[:2], x.shape[:2]))
        return [grad, x, weight, mean, rstd.abs()], {}
