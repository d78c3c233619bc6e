"""Classification losses."""

from calls import FLOATS, aten, torch


def loss(calls):
    places, classes, dtype = calls.shape(most=3), calls.rng.randint(1, 4), calls.dtype(FLOATS)
    target = calls.indices(places, classes, [torch.int64])
    if calls.rng.random() < 0.2:
        target[target == 0] = -100
    weight = calls.values([classes], dtype, special=False) if calls.flag() else None
    x = calls.values([*places[:1], classes, *places[1:]], dtype)
    return [x, target, weight], {"reduction": calls.rng.choice(["none", "mean", "sum"])}


def cross_entropy(calls):
    inputs, attrs = loss(calls)
    return inputs, attrs | {"label_smoothing": calls.rng.choice([0.0, 0.0, 0.1, 0.7])}


def nll_loss_backward(calls):
    (x, target, weight), attrs = loss(calls)
    grad = calls.values(target.shape if attrs["reduction"] == "none" else [], x.dtype, special=False)
    total = calls.values([], x.dtype, special=False).abs() + 1
    return [grad, x, target, weight, total if calls.flag() else None], attrs


def _nll_loss_backward(grad, x, target, weight, total, reduction):
    dim, number = min(x.ndim - 1, 1), ("none", "mean", "sum").index(reduction)
    moved = x.movedim(dim, -1)
    rows, labels = moved.reshape(target.numel(), x.shape[dim]), target.flatten()
    if total is None:
        total = (x.new_ones(x.shape[dim]) if weight is None else weight)[labels[labels != -100]].sum()
    result = aten.nll_loss_backward(grad if number else grad.flatten(), rows, labels, weight, number, -100, total)
    return result.reshape(moved.shape).movedim(-1, dim)


TWINS = {
    "nll_loss": (loss, torch.nn.functional.nll_loss),
    "cross_entropy": (cross_entropy, torch.nn.functional.cross_entropy),
    "nll_loss_backward": (nll_loss_backward, _nll_loss_backward),
}
