"""Classification losses."""

from calls import FLOATS, torch


def loss(calls):
    places, classes, dtype = calls.shape(most=3), calls.rng.randint(1, 4), calls.dtype(FLOATS)
    target = calls.indices(places, classes, [torch.int64])
    if calls.rng.random() < 0.2:
        target[target == 0] = -100
    weight = calls.values([classes], dtype, special=False) if calls.flag() else None
    x = calls.values([*places[:1], classes, *places[1:]], dtype)
    return [x, target, weight], {"reduction": calls.rng.choice(["none", "mean", "sum"])}


TWINS = {op: (loss, getattr(torch.nn.functional, op)) for op in ("nll_loss", "cross_entropy")}
