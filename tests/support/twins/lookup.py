"""Ops on whole slices."""

from calls import DTYPES, FLOATS, aten, torch


def index_select(calls):
    shape, dim = calls.shape_and_dim()
    slots = shape[dim] if shape else 1
    index = calls.indices([calls.rng.randint(0, 5) * (slots > 0) if shape else 1], slots)
    return [calls.values(shape, calls.dtype()), index], {"dim": dim}


def index_add(calls):
    (x, index), attrs = index_select(calls)
    return [x, index, calls.values(x.index_select(attrs["dim"], index).shape, x.dtype)], attrs


def index_put(calls):
    x = calls.values([calls.rng.randint(1, 4), *calls.shape(most=2)], calls.dtype())
    index = calls.indices(calls.shape(most=2), 2 * len(x)) - len(x)
    values = calls.values(calls.broadcastable([*index.shape, *x.shape[1:]]), x.dtype)
    return [x, index, values], {"accumulate": calls.flag()}


def embedding(calls, dtypes=DTYPES):
    weight = calls.values([calls.rng.randint(1, 4), *calls.shape(1, 1)], calls.dtype(dtypes))
    return [weight, calls.indices(calls.shape(most=3), len(weight))], {}


def embedding_backward(calls):
    (weight, indices), _ = embedding(calls, FLOATS)
    return [calls.values([*indices.shape, weight.shape[1]], weight.dtype), indices, weight], {}


TWINS = {
    "index_select": (index_select, lambda x, index, dim: x.index_select(dim, index)),
    "index_add": (index_add, lambda x, index, source, dim: x.index_add(dim, index, source)),
    "index_put": (index_put, lambda x, index, values, accumulate: x.index_put((index,), values, accumulate)),
    "embedding": (embedding, torch.embedding),
    "embedding_backward": (
        embedding_backward,
        lambda grad, indices, weight: aten.embedding_dense_backward(grad, indices, len(weight), -1, False),
    ),
}
