"""Reductions."""

from calls import DTYPES, FLOATS, NUMBERS, torch


def reduction(dtypes=DTYPES, forms=("one", "list", "all"), filled=False, **options):
    def draw(calls):
        shape, dim = calls.shape_and_dim()
        listed = calls.rng.sample(range(len(shape)), calls.rng.randint(0, len(shape)))
        listed = [d - len(shape) * calls.flag() for d in listed]
        dim = {"one": dim, "list": listed, "all": None}[calls.rng.choice(forms)]
        attrs = {name: calls.rng.choice(values) for name, values in options.items()}
        if shape and (filled or not 0 <= attrs.get("ord", 0) < torch.inf):
            for d in _listed(len(shape), dim):
                shape[d] = max(shape[d], 1)
        return [calls.values(shape, calls.dtype(dtypes))], {"dim": dim, "keepdim": calls.flag(), **attrs}

    return draw


def _listed(ndim, dim):
    return [dim] if isinstance(dim, int) else dim or list(range(max(ndim, 1)))


def _over_list(function):
    """These want their dims spelled out: `all` takes [] for none, and `logsumexp` does not take None."""
    return lambda x, dim, keepdim: function(x, _listed(x.ndim, dim), keepdim)


def _prod(x, dims, keepdim):
    for dim in dims:
        x = x.prod(dim, keepdim=True)
    return x if keepdim else x.squeeze(dims)


TWINS = {
    "sum": (reduction(), torch.sum),
    "mean": (reduction(FLOATS), torch.mean),
    "prod": (reduction(), _over_list(_prod)),
    **{op: (reduction(), _over_list(getattr(torch, op))) for op in ("all", "any", "logsumexp")},
    "var": (reduction(FLOATS, correction=[0, 1, 2, 0.5, -1]), torch.var),
    "vector_norm": (reduction(FLOATS, ord=[0, 1, 2, 3, 0.5, -1, torch.inf, -torch.inf]), torch.linalg.vector_norm),
    **{op: (reduction(filled=True), _over_list(getattr(torch, op))) for op in ("amax", "amin")},
    **{op: (reduction(NUMBERS, ["one", "all"], filled=True), getattr(torch, op)) for op in ("argmax", "argmin")},
    **{op: (reduction(forms=["one"], filled=True), getattr(torch, op)) for op in ("max", "min")},
}
