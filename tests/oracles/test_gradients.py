"""Each backward oracle against central differences of its forward oracle."""

import random

import pytest
from calls import Calls
from torch_ops import claim_of, draw, json_tensor, torch

pytestmark = pytest.mark.slow

STEP = 1e-6


def layer_statistics(x, weight, eps):
    return torch.native_layer_norm(x, weight.shape, weight, None, eps)[1:]


def rms_statistics(x, weight, eps):
    dims = list(range(-1 if weight is None else -weight.ndim, 0))
    return (x.square().mean(dims, keepdim=True) + eps).rsqrt()


# The arguments of the backward op, from the gradient and the forward op's inputs, outputs and attributes.
BACKWARD = {
    "gather": lambda grad, ins, outs, attrs: ([grad, *ins], attrs),
    "sort": lambda grad, ins, outs, attrs: ([grad, outs[1]], {"dim": attrs["dim"]}),
    "topk": lambda grad, ins, outs, attrs: ([grad, outs[1], ins[0]], {"dim": attrs["dim"]}),
    "instance_norm": lambda grad, ins, outs, attrs: ([grad, *ins[:2], *outs[1:]], {}),
    "layer_norm": lambda grad, ins, outs, attrs: ([grad, *ins[:2], *layer_statistics(*ins[:2], **attrs)], {}),
    "softmax": lambda grad, ins, outs, attrs: ([grad, outs[0]], attrs),
    "log_softmax": lambda grad, ins, outs, attrs: ([grad, outs[0]], attrs),
    "rms_norm": lambda grad, ins, outs, attrs: ([grad, ins[0], rms_statistics(*ins, **attrs), ins[1]], {}),
    "slice": lambda grad, ins, outs, attrs: ([grad], attrs | {"input_sizes": list(ins[0].shape)}),
    **dict.fromkeys(("conv1d", "conv2d"), lambda grad, ins, outs, attrs: ([grad, *ins[:2]], attrs)),
    **dict.fromkeys(
        ("silu", "gelu", "nll_loss", "scaled_dot_product_attention"),
        lambda grad, ins, outs, attrs: ([grad, *ins], attrs),
    ),
    "embedding": lambda grad, ins, outs, attrs: ([grad, ins[1], ins[0]], {}),
}


def evaluate(spmdcheck, op, calls):
    return [[json_tensor(out) for out in outs] for outs in spmdcheck.eval(claim_of(op, *call) for call in calls)]


def numeric_gradient(spmdcheck, op, inputs, attrs, which, grad):
    x = inputs[which]
    steps = STEP * torch.eye(x.numel(), dtype=x.dtype).reshape(-1, *x.shape)
    calls = [([*inputs[:which], x + sign * step, *inputs[which + 1 :]], attrs) for step in steps for sign in (1, -1)]
    losses = torch.stack([(outs[0] * grad).sum() for outs in evaluate(spmdcheck, op, calls)])
    return ((losses[0::2] - losses[1::2]) / (2 * STEP)).reshape(x.shape)


@pytest.mark.parametrize("op", BACKWARD)
def test_backward_matches_finite_differences(spmdcheck, op):
    calls = Calls(random.Random(op), smooth=True)
    for _ in range(25):
        inputs, attrs = draw(op, calls)
        [outputs] = evaluate(spmdcheck, op, [(inputs, attrs)])
        if not outputs[0].isfinite().all():  # The mean of no losses.
            continue
        grad = calls.values(outputs[0].shape, torch.float64)
        [gradients] = evaluate(spmdcheck, f"{op}_backward", [BACKWARD[op](grad, inputs, outputs, attrs)])
        for which, gradient in enumerate(gradients):
            # An absent weight is ones and an absent bias zeros, and each still has a gradient.
            neutral = torch.full_like(gradient, which == 1)
            filled = [neutral if i == which and x is None else x for i, x in enumerate(inputs)]
            wanted = numeric_gradient(spmdcheck, op, filled, attrs, which, grad)
            torch.testing.assert_close(gradient, wanted, rtol=1e-5, atol=1e-5)
