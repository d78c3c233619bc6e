"""Convolution and pooling."""

from calls import FLOATS, torch

F = torch.nn.functional


def conv(count):
    def draw(calls):
        rng, dtype = calls.rng, calls.dtype(FLOATS)
        groups, channels, filters = (rng.randint(1, 2) for _ in range(3))
        taps, stride, dilation, padding = (
            [rng.randint(least, least + 2) for _ in range(count)] for least in (1, 1, 1, 0)
        )
        sizes = [
            max(d * (k - 1) + 1 - 2 * p, 1) + rng.randint(0, 2) for k, d, p in zip(taps, dilation, padding, strict=True)
        ]
        shapes = [rng.randint(1, 2), channels * groups, *sizes], [filters * groups, channels, *taps], [filters * groups]
        x, weight, bias = (calls.values(shape, dtype, special=False) for shape in shapes)
        attrs = {"stride": stride if calls.flag() else stride[0], "padding": padding, "dilation": dilation}
        return [x, weight, bias if calls.flag() else None], attrs | {"groups": groups}

    return draw


def conv_backward(count, forward):
    def draw(calls):
        (x, weight, _), attrs = conv(count)(calls)
        return [
            calls.values(forward(x.double(), weight.double(), **attrs).shape, x.dtype, special=False),
            x,
            weight,
        ], attrs

    def run(grad, x, weight, **attrs):
        leaves = [each.detach().requires_grad_() for each in (x, weight, weight.new_zeros(len(weight)))]
        return torch.autograd.grad(forward(*leaves, **attrs), leaves, grad)

    return draw, run


def max_pool(calls):
    taps, dilation = calls.rng.randint(1, 4), calls.rng.randint(1, 2)
    shape = [calls.rng.randint(1, 3), calls.rng.randint(1, 3), dilation * (taps - 1) + calls.rng.randint(1, 6)]
    attrs = {"kernel_size": taps, "stride": calls.rng.choice([None, 1, 2, 3]), "dilation": dilation}
    attrs |= {"padding": calls.rng.randint(0, taps // 2), "ceil_mode": calls.flag()}
    return [calls.values(shape, calls.dtype(FLOATS))], attrs


TWINS = {
    "conv1d": (conv(1), F.conv1d),
    "conv2d": (conv(2), F.conv2d),
    "conv1d_backward": conv_backward(1, F.conv1d),
    "conv2d_backward": conv_backward(2, F.conv2d),
    "max_pool1d": (max_pool, lambda x, **attrs: F.max_pool1d(x, **attrs, return_indices=True)[0]),
}
