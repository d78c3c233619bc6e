"""The values within PyTorch's fused ops, which a parallel program computes one by one."""

from typing import Any


def _softmax(x: Any, dims: Any) -> list[Any]:
    top = x.amax(dims, keepdim=True)
    total = (exps := (x - top).exp()).sum(dims, keepdim=True)
    return [top, x - top, exps, total, total.log(), total.log() + top, exps / total, x - top - total.log()]


def _moments(x: Any, dims: Any) -> list[Any]:
    centred = x - (mean := x.mean(dims, keepdim=True))
    means = [each.square().mean(dims, keepdim=True) for each in (x, centred)]
    return [mean, centred, x.square(), centred.square(), *means]


def _norm(x: Any, dims: Any, epsilon: float) -> list[Any]:
    _, centred, *_, variance = moments = _moments(x, dims)
    deviation = (variance + epsilon).sqrt()
    return [*moments, variance + epsilon, deviation, centred / deviation]


def values_within(name: str, args: Any) -> list[Any]:
    """Of a call of the aten op with this name."""
    if not args or not getattr(args[0], "ndim", 0) or not args[0].numel() or not args[0].is_floating_point():
        return []
    if name in ("_softmax", "_log_softmax", "_safe_softmax", "logsumexp"):
        return _softmax(*args[:2])
    if name in ("var", "std", "var_mean", "std_mean"):
        return _moments(args[0], args[1] if len(args) > 1 else None)
    if name == "native_layer_norm":
        return _norm(args[0], list(range(-len(args[1]), 0)), args[-1])
    if name == "native_batch_norm":
        return _norm(args[0], [0, *range(2, args[0].ndim)], args[-1])
    return [args[1] @ args[2]] if name in ("addmm", "baddbmm") else []
