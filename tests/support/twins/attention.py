"""Attention."""

from calls import FLOATS, torch


def attention(calls):
    rng, dtype = calls.rng, calls.dtype(FLOATS)
    lead = [rng.randint(1, 2) for _ in range(rng.randint(0, 2))]
    queries, keys, width, value_width = (rng.randint(1, 3) for _ in range(4))
    is_grouped = bool(lead) and calls.flag()
    heads = [*lead[:-1], lead[-1] * rng.randint(1, 3)] if is_grouped else lead
    shapes = [*heads, queries, width], [*lead, keys, width], [*lead, keys, rng.choice([width, value_width])]
    masking, mask = rng.choice(["none", "causal", "bool", "added"]), None
    if masking in ("bool", "added"):
        shape = [*calls.broadcastable(heads), rng.choice([queries, 1]), keys]
        mask = calls.values(shape, torch.bool)
        mask = calls.values(shape, dtype, special=False).masked_fill(~mask, -torch.inf) if masking == "added" else mask
    attrs = {"is_causal": masking == "causal", "scale": rng.choice([None, 0.3]), "enable_gqa": is_grouped}
    return [*(calls.values(shape, dtype, special=False) for shape in shapes), mask], attrs


def attention_backward(calls):
    inputs, attrs = attention(calls)
    return [calls.values([*inputs[0].shape[:-1], inputs[2].shape[-1]], inputs[0].dtype, special=False), *inputs], attrs


def _backward(grad, query, key, value, mask, **attrs):
    leaves = [each.detach().requires_grad_() for each in (query, key, value)]
    output = torch.nn.functional.scaled_dot_product_attention(*leaves, mask, **attrs)
    return torch.autograd.grad(output, leaves, grad)


TWINS = {
    "scaled_dot_product_attention": (attention, torch.nn.functional.scaled_dot_product_attention),
    "scaled_dot_product_attention_backward": (attention_backward, _backward),
}
