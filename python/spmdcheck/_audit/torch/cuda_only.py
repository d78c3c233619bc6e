"""CPU kernels for ops that PyTorch has only on a GPU, so that DTensor's strategies for them can be run."""

from typing import Any

import torch
from torch.utils._pytree import tree_map_only

_LIBRARY = []


def _attention(given: dict[str, Any]) -> tuple[Any, Any, Any, float]:
    """The weights, the key and the value for each query head, and the scale."""
    query, heads = given["query"], given["key"].shape[1]
    if query.shape[1] % heads if heads else query.shape[1]:
        raise RuntimeError("Number of heads in key/value must divide number of heads in query")
    key, value = (given[name].repeat_interleave(query.shape[1] // max(heads, 1), 1) for name in ("key", "value"))
    scale = query.shape[-1] ** -0.5 if given.get("scale") is None else given["scale"]
    scores = query @ key.mT * scale
    scores = scores if given.get("attn_bias") is None else scores + given["attn_bias"]
    if given.get("is_causal"):
        scores = scores.masked_fill(torch.ones(scores.shape[-2:], dtype=torch.bool).triu(1), -torch.inf)
    return scores.softmax(-1), key, value, scale


def _forward(given: dict[str, Any]) -> list[Any]:
    weights, _, value, _ = _attention(given)
    return [weights @ value]


def _backward(given: dict[str, Any]) -> list[Any]:
    weights, key, value, scale = _attention(given)
    grad, heads = next(iter(given.values())), given["key"].shape[1]
    pulls = grad @ value.mT
    slopes = weights * (pulls - (weights * pulls).sum(-1, keepdim=True))
    shared = slopes.mT @ given["query"] * scale, weights.mT @ grad
    grouped = [each.unflatten(1, (heads, each.shape[1] // max(heads, 1))).sum(2) for each in shared]
    has_bias = given.get("grad_input_mask", [False] * 4)[3]
    return [slopes @ key * scale, *grouped, *([slopes.sum_to_size(given["attn_bias"].shape)] if has_bias else [])]


def _kernel(op: Any, compute: Any) -> Any:
    def kernel(*args: Any, **kwargs: Any) -> Any:
        """The outputs that `compute` does not give are zeros."""
        own = compute(dict(zip((each.name for each in op._schema.arguments), args, strict=False)) | kwargs)
        like = op(*tree_map_only(torch.Tensor, lambda each: each.to("meta"), args), **kwargs)
        rest = tree_map_only(torch.Tensor, lambda each: torch.zeros_like(each, device="cpu"), like[len(own) :])
        return (*own, *rest)

    return kernel


def lend_cpu_kernels() -> None:
    # DTensor has no strategy for the CPU's own flash attention, and takes a minute to find that out.
    torch.backends.cuda.enable_flash_sdp(False)
    library, aten = torch.library.Library("aten", "IMPL"), torch.ops.aten
    _LIBRARY.append(library)
    for kind in ("flash", "efficient", "cudnn"):
        for suffix, compute in (("", _forward), ("_backward", _backward)):
            name = f"_scaled_dot_product_{kind}_attention{suffix}"
            library.impl(name, _kernel(getattr(aten, name).default, compute), "CPU")
    for name in ("_fused_rms_norm", "_fused_rms_norm_backward"):
        op = getattr(getattr(aten, name, None), "default", None)
        if decomposed := torch._decomp.decomposition_table.get(op):
            library.impl(name, decomposed, "CPU")
