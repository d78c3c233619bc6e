"""Sorting."""

from calls import aten, torch


def sort(calls):
    shape, dim = calls.shape_and_dim()
    return [calls.values(shape, calls.dtype())], {"dim": dim, "descending": calls.flag(), "stable": calls.flag()}


def topk(calls):
    shape, dim = calls.shape_and_dim()
    k = calls.rng.randint(calls.smooth, shape[dim] if shape else 1)
    return [calls.values(shape, calls.dtype())], {"k": k, "dim": dim, "largest": calls.flag(), "sorted": calls.flag()}


def sort_backward(calls):
    (x,), attrs = sort(calls)
    return [calls.values(x.shape, x.dtype), x.argsort(dim=attrs["dim"], stable=True)], {"dim": attrs["dim"]}


def topk_backward(calls):
    (x,), attrs = topk(calls)
    indices = x.double().topk(attrs["k"], attrs["dim"]).indices
    return [calls.values(indices.shape, x.dtype), indices, x], {"dim": attrs["dim"]}


def _sort(x, dim, descending, stable):
    return torch.sort(x, dim=dim, descending=descending, stable=True)


def _topk(x, k, dim, largest, sorted):
    # topk may pick any of several ties; the oracle picks the lowest index, as a stable sort does.
    indices = _sort(x, dim, largest, True).indices
    picked = torch.topk(x.to(torch.uint8) if x.dtype == torch.bool else x, k, dim, largest).values.to(x.dtype)
    return picked, indices.narrow(dim, 0, k) if x.ndim else indices


def _unsort(grad, indices, shape, dim):
    return (aten.value_selecting_reduction_backward(grad, dim, indices, shape, True),)


TWINS = {
    "topk": (topk, _topk),
    "topk_backward": (topk_backward, lambda grad, indices, x, dim: _unsort(grad, indices, x.shape, dim)),
    "sort": (sort, _sort),
    "argsort": (sort, lambda x, dim, descending, stable: torch.argsort(x, dim=dim, descending=descending, stable=True)),
    "sort_backward": (sort_backward, lambda grad, indices, dim: _unsort(grad, indices, grad.shape, dim)),
}
