"""Matrix products."""

from calls import NUMBERS, torch


def product(shapes):
    def draw(calls):
        dtype = calls.dtype(NUMBERS)
        m, k, n = calls.shape(3, 3)
        k += 70 * (calls.rng.random() < 0.05)
        return [calls.values(shape, dtype) for shape in shapes(calls, m, k, n)], {}

    return draw


def bmm(calls, m, k, n):
    batch = calls.shape(1, 1)
    return [*batch, m, k], [*batch, k, n]


def matmul(calls, m, k, n):
    batch = calls.shape(most=2)
    return [[k] if calls.rng.random() < 0.25 else calls.broadcastable(batch) + matrix for matrix in ([m, k], [k, n])]


def linear(calls):
    inputs, _ = product(lambda calls, m, k, n: ([*calls.shape(most=2), k], [n, k], [n]))(calls)
    return [*inputs[:2], inputs[2] if calls.flag() else None], {}


TWINS = {
    "linear": (linear, torch.nn.functional.linear),
    "mm": (product(lambda calls, m, k, n: ([m, k], [k, n])), torch.mm),
    "bmm": (product(bmm), torch.bmm),
    "matmul": (product(matmul), torch.matmul),
    "addmm": (product(lambda calls, m, k, n: (calls.broadcastable([m, n]), [m, k], [k, n])), torch.addmm),
}
