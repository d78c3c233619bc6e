"""Finding values among sorted ones."""

from calls import NUMBERS, torch


def bucketize(calls):
    x = calls.tensor(NUMBERS)
    boundaries = calls.values([calls.rng.randint(0, 6)], x.dtype, special=False).sort().values
    return [x, boundaries], {"out_int32": calls.flag(), "right": calls.flag()}


TWINS = {"bucketize": (bucketize, torch.bucketize)}
