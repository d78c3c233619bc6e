"""How a reference computes: in float64, and to measure its conditioning, with an error in every step."""

import contextlib
from collections.abc import Iterator
from typing import Any

import torch
from torch._decomp import decomposition_table
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_map_only

_ROUNDED = {
    *("add", "sub", "rsub", "mul", "div", "reciprocal", "pow", "sqrt", "rsqrt", "exp", "exp2", "log", "log2"),
    *("sin", "cos", "tanh", "erf", "sigmoid", "sum", "mean", "cumsum", "var", "var_mean", "linalg_vector_norm"),
    *("mm", "bmm", "addmm", "baddbmm", "mv", "dot", "convolution"),
}
# These hide differences of large numbers, which any kernel for them has too.
_DECOMPOSED = (
    *("_softmax", "_safe_softmax", "_log_softmax", "logsumexp", "native_layer_norm", "native_group_norm"),
    *("_fused_rms_norm", "native_batch_norm", "gelu", "silu", "softplus", "mish", "elu", "xlogy", "log_sigmoid"),
    *("sigmoid_backward", "tanh_backward", "binary_cross_entropy"),
)
_INTEGERS = (torch.int8, torch.uint8, torch.int16, torch.int32, torch.int64)


def _is_narrow(dtype: Any) -> bool:
    return dtype is not None and dtype.is_floating_point and dtype != torch.float64


def widened(tensor: Any) -> Any:
    return tensor.double() if _is_narrow(tensor.dtype) else tensor


class Noise:
    """Relative errors of up to `size`. Each odd trial has the opposite errors of the one before it."""

    def __init__(self, size: float, trial: int, first_run: list[Any] | None = None) -> None:
        """For gradients, all runs share the list `first_run`."""
        self._trial = trial
        self.is_for_gradients, self._first_run, self._used = (
            first_run is not None,
            [] if first_run is None else first_run,
            0,
        )
        self._size = size * (-1) ** trial
        self._generator = torch.Generator().manual_seed(trial // 2)

    def saved(self, row_sums: Any) -> Any:
        """The same sums, as the first run had them."""
        if self._used == len(self._first_run):
            self._first_run.append(row_sums)
        self._used += 1
        return self(self._first_run[self._used - 1])

    def order_of_ties(self, size: int) -> Any:
        """The first wins, then the last, then any."""
        if self._trial < 2:
            return torch.arange(size).flip(0) if self._trial else torch.arange(size)
        return torch.randperm(size, generator=self._generator)

    def any_integer(self, dtype: Any) -> int:
        """The least, and in the next trial the greatest."""
        return int(torch.iinfo(dtype).max if self._trial % 2 else torch.iinfo(dtype).min)

    def __call__(self, tensor: Any) -> Any:
        if not tensor.is_floating_point():
            return tensor
        draws = torch.rand(tensor.shape, generator=self._generator, dtype=torch.float64) - 0.5
        return tensor * (1 + self._size * (draws + draws.sign() / 2))


class ReadsBits(Exception):
    """The reference looks at a float's bits, so it means nothing in another dtype."""


def _selected(op: Any, args: Any, kwargs: Any, noise: Noise) -> tuple[Any, Any]:
    """`topk` and a `sort` that is not stable may break a tie in any way."""
    given = {each.name: each.default_value for each in op._schema.arguments}
    given |= dict(zip(given, args, strict=False)) | kwargs
    tensor, dim = given["self"], given["dim"]
    if given.get("stable") or not tensor.ndim:
        return tuple(op(*args, **kwargs))
    order = noise.order_of_ties(tensor.shape[dim])
    falls = given.get("largest", given.get("descending"))
    values, picks = tensor.index_select(dim, order).sort(dim=dim, descending=falls, stable=True)
    count = given.get("k", tensor.shape[dim])
    return values.narrow(dim, 0, count).contiguous(), order[picks.narrow(dim, 0, count)]


class _Wide(TorchDispatchMode):  # type: ignore[misc]
    """A cast to float32 changes nothing. One to a narrower float rounds, as the reference means it to."""

    def __init__(self, noise: Noise | None) -> None:
        super().__init__()
        self._noise = noise

    def __torch_dispatch__(self, op: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs, name = kwargs or {}, op.overloadpacket.__name__
        if op is torch.ops.aten.view.dtype and args[0].is_floating_point() and args[1].itemsize != args[0].itemsize:
            raise ReadsBits
        if self._noise and name in ("topk", "sort") and not op._schema.is_mutable:
            return _selected(op, args, kwargs, self._noise)
        if self._noise and self._noise.is_for_gradients:
            # A fused backward computes a softmax's weights again, and takes the sums over its rows from the forward.
            if name in ("_softmax", "_safe_softmax"):
                # Where scores are so large that this would overflow, it must still count as a move.
                return (args[0] - self._noise.saved(args[0].logsumexp(args[1], keepdim=True))).clamp(max=30).exp()
            if name == "_softmax_backward_data":
                gradient, weights, dim, _ = args
                return self._noise(
                    weights * (gradient - self._noise.saved((gradient * weights).sum(dim, keepdim=True)))
                )
        if self._noise and name.startswith(_DECOMPOSED) and op in decomposition_table and not op._schema.is_mutable:
            with self:
                return decomposition_table[op](*args, **kwargs)
        if _is_narrow(dtype := kwargs.get("dtype")) and (name != "_to_copy" or dtype == torch.float32):
            kwargs = kwargs | {"dtype": torch.float64}
        if not op._schema.is_mutable and (not op.is_view or name == "lift_fresh"):
            args = tree_map_only(torch.Tensor, widened, args)
        result = op(*args, **kwargs)
        if name == "_to_copy":
            # What NaN becomes as an integer is undefined, and differs between a CPU and a GPU.
            if self._noise and args[0].is_floating_point() and result.dtype in _INTEGERS:
                return result.masked_fill(~args[0].isfinite(), self._noise.any_integer(result.dtype))
            return widened(result)
        return tree_map_only(torch.Tensor, self._noise, result) if self._noise and name in _ROUNDED else result


@contextlib.contextmanager
def in_float64(noise: Noise | None = None) -> Iterator[None]:
    before = torch.get_default_dtype()
    torch.set_default_dtype(torch.float64)
    try:
        with sdpa_kernel(SDPBackend.MATH), _Wide(noise):
            yield
    finally:
        torch.set_default_dtype(before)
