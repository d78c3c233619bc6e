"""Parts of random calls, drawn without spmdcheck's generators. Importing this skips a test that lacks PyTorch."""

import math
import os

import pytest

if os.environ.get("SPMDCHECK_REQUIRE_TORCH"):
    import torch
else:
    torch = pytest.importorskip("torch")

aten = torch.ops.aten


FLOATS = [torch.float64, torch.float32, torch.float16, torch.bfloat16]
DTYPES = [*FLOATS, torch.int64, torch.int32, torch.bool]
NUMBERS = DTYPES[:-1]
SPECIAL = [math.nan, -math.nan, math.inf, -math.inf, 0.0, -0.0]


class Calls:
    """`smooth` keeps to distinct, finite float64 values, on which every op can be differentiated."""

    def __init__(self, rng, smooth=False):
        self.rng = rng
        self.smooth = smooth

    def dtype(self, choices=DTYPES):
        return torch.float64 if self.smooth else self.rng.choice(choices)

    def flag(self):
        return self.rng.random() < 0.5

    def shape_and_dim(self, least=0):
        sizes = [1, 2, 3] if self.smooth else [0, 1, 1, 2, 2, 3, 3, 4, 5]
        shape = [
            self.rng.choice(sizes) for _ in range(self.rng.randint(max(least, self.smooth), 3 if self.smooth else 4))
        ]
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

    def shape(self, least=0, most=4):
        sizes = [1, 2, 3] if self.smooth else [0, 1, 1, 2, 2, 3, 3, 4, 5]
        return [self.rng.choice(sizes) for _ in range(self.rng.randint(least, most))]

    def tensor(self, dtypes=DTYPES, least=0, most=4):
        return self.values(self.shape(least, most), self.dtype(dtypes))

    def indices(self, shape, slots, dtypes=(torch.int64, torch.int32)):
        picks = [self.rng.randrange(slots) for _ in range(math.prod(shape))]
        return torch.tensor(picks, dtype=self.rng.choice(dtypes)).reshape(shape)

    def broadcastable(self, shape):
        first = self.rng.randint(0, len(shape)) if self.flag() else 0
        return [size if self.rng.random() < 0.7 else 1 for size in shape[first:]]

    def scalar(self):
        return self.rng.choice([0, 1, -1, 2, -3, 0.5, -2.25])
