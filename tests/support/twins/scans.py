"""Ops along one dim."""

from calls import DTYPES, FLOATS, aten, torch


def along(dtypes, count=1):
    def draw(calls):
        (shape, dim), dtype = calls.shape_and_dim(), calls.dtype(dtypes)
        return [calls.values(shape, dtype) for _ in range(count)], {"dim": dim}

    return draw


TWINS = {
    "cumsum": (along(DTYPES), torch.cumsum),
    "softmax": (along(FLOATS), torch.softmax),
    "log_softmax": (along(FLOATS), torch.log_softmax),
    "softmax_backward": (
        along(FLOATS, 2),
        lambda grad, out, dim: aten._softmax_backward_data(grad, out, dim, out.dtype),
    ),
    "log_softmax_backward": (
        along(FLOATS, 2),
        lambda grad, out, dim: aten._log_softmax_backward_data(grad, out, dim, out.dtype),
    ),
}
