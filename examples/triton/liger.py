"""Checks the ops of the installed liger-kernel, unchanged, against plain PyTorch.

python liger.py                      # all of them
python liger.py group_norm softmax
"""

import math
import sys

import torch
import torch.nn.functional as F
from liger_kernel.ops.experimental.embedding import LigerEmbeddingFunction
from liger_kernel.transformers import functional as liger
from spmdcheck.torch import check_kernel

EPS = 1e-6
OPS = {}


def op(inputs, kernel):
    """Decorates a reference. Liger saves memory by writing gradients over its inputs, so many are drawn as scratch."""

    def add(reference):
        OPS[reference.__name__] = kernel, reference, inputs
        return reference

    return add


def floats(draw, *sizes, **limits):
    return draw.tensor(*sizes, dtype="float32", **limits)


def rows(count, vectors=0, **limits):
    """So many matrices of one shape, and then vectors as long as their rows."""

    def inputs(draw):
        shape = draw.size(least=1), draw.size(least=1)
        matrices = [floats(draw, *shape, **limits) for _ in range(count)]
        return *matrices, *(floats(draw, shape[1], finite=True) for _ in range(vectors))

    return inputs


def normed(x):
    return x * torch.rsqrt(x.square().mean(-1, keepdim=True) + EPS)


@op(rows(2, scratch=True, finite=True), liger.liger_swiglu)
def swiglu(a, b):
    return F.silu(a) * b


@op(rows(2, scratch=True, finite=True), liger.liger_geglu)
def geglu(a, b):
    return F.gelu(a, approximate="tanh") * b


@op(rows(1), liger.liger_relu_squared)
def relu_squared(x):
    return F.relu(x).square()


@op(rows(1), liger.liger_softmax)
def softmax(x):
    return x.softmax(-1)


@op(rows(1, finite=True), liger.liger_sparsemax)
def sparsemax(x):
    ordered, count = x.sort(-1, descending=True).values, torch.arange(1, x.shape[-1] + 1)
    return F.relu(x - ((ordered.cumsum(-1) - 1) / count).amax(-1, keepdim=True))


@op(rows(1, 1), lambda x, weight: liger.liger_rms_norm(x, weight, EPS))
def rms_norm(x, weight):
    return normed(x) * weight


@op(rows(2, 1), lambda x, residual, weight: liger.liger_fused_add_rms_norm(x, residual, weight, EPS))
def fused_add_rms_norm(x, residual, weight):
    return normed(x + residual) * weight, x + residual


@op(rows(3, 1, finite=True), lambda x, scale, shift, weight: liger.liger_modulated_rms_norm(x, weight, scale, shift))
def modulated_rms_norm(x, scale, shift, weight):
    return normed(x) * weight * (1 + scale) + shift


@op(rows(1, 2), lambda x, weight, bias: liger.liger_layer_norm(x, weight, bias, EPS))
def layer_norm(x, weight, bias):
    return F.layer_norm(x, weight.shape, weight, bias, EPS)


def channels(draw):
    groups = draw.size(least=1, most=4)
    shape = draw.size(least=1), groups * draw.size(least=1, most=4), draw.size(least=2)
    return floats(draw, *shape), floats(draw, shape[1], finite=True), floats(draw, shape[1], finite=True), groups


@op(channels, lambda x, weight, bias, groups: liger.liger_group_norm(x, weight, bias, len(weight), groups, EPS))
def group_norm(x, weight, bias, groups):
    return F.group_norm(x, groups, weight, bias, EPS)


@op(lambda draw: (*rows(1)(draw), floats(draw, 3), floats(draw, finite=True)), liger.liger_poly_norm)
def poly_norm(x, weight, bias):
    return weight[0] * normed(x**3) + weight[1] * normed(x**2) + weight[2] * normed(x) + bias


@op(
    lambda draw: (*rows(1, 2, finite=True)(draw), floats(draw, 1)),
    lambda x, gamma, beta, alpha: liger.liger_dyt(x, alpha, gamma, beta),
)
def dyt(x, gamma, beta, alpha):
    return gamma * torch.tanh(alpha * x) + beta


def logits(draw):
    x = floats(draw, draw.size(least=1), draw.size(least=1), scratch=True)
    return x, draw.index(x.shape[0], into=x, dim=1)


@op(logits, liger.liger_cross_entropy)
def cross_entropy(x, target):
    return F.cross_entropy(x, target)


@op(logits, lambda x, target: liger.liger_cross_entropy(x, target, label_smoothing=0.1, softcap=30.0, reduction="sum"))
def smoothed_cross_entropy(x, target):
    return F.cross_entropy(30 * torch.tanh(x / 30), target, label_smoothing=0.1, reduction="sum")


def head(draw):
    tokens, width, words = draw.size(least=1), draw.size(least=1), draw.size(least=1)
    return floats(draw, tokens, width), floats(draw, words, width), draw.index(tokens, into=words)


@op(head, liger.liger_fused_linear_cross_entropy)
def fused_linear_cross_entropy(x, weight, target):
    return F.cross_entropy(x @ weight.T, target)


def two_distributions(draw):
    shape = draw.size(least=1), draw.size(least=1)
    return floats(draw, *shape, least=-8, most=0), floats(draw, *shape, least=-8, most=0, grad=False)


@op(two_distributions, lambda log_q, log_p: liger.liger_kl_div(log_q, log_p, reduction="batchmean", log_target=True))
def kl_div(log_q, log_p):
    return F.kl_div(log_q, log_p, reduction="batchmean", log_target=True)


@op(two_distributions, liger.liger_jsd)
def jsd(log_q, log_p):
    log_mean = torch.logaddexp(log_q, log_p) - math.log(2)
    return (log_p.exp() * (log_p - log_mean) + log_q.exp() * (log_q - log_mean)).sum() / 2 / len(log_q)


@op(two_distributions, lambda log_q, log_p: liger.liger_tvd(log_q.exp(), log_p.exp(), reduction="batchmean"))
def tvd(log_q, log_p):
    return (log_q.exp() - log_p.exp()).abs().sum() / 2 / len(log_q)


def two_heads(draw):
    tokens, width, words = draw.size(least=1), draw.size(least=1, most=64), draw.size(least=1)
    shapes = (tokens, width), (words, width)
    return [floats(draw, *shape, least=-1, most=1, grad=grad) for grad in (True, False) for shape in shapes]


@op(two_heads, liger.liger_fused_linear_jsd)
def fused_linear_jsd(x, weight, teacher_x, teacher_weight):
    return jsd((x @ weight.T).log_softmax(-1), (teacher_x @ teacher_weight.T).log_softmax(-1))


def heads(draw):
    batch, length, half = draw.size(least=1), draw.size(least=1), draw.size(least=1, most=64)
    q, k = (floats(draw, batch, draw.size(least=1, most=8), length, 2 * half, scratch=True) for _ in range(2))
    return q, k, floats(draw, 1, length, half, grad=False)


def waves(angles):
    return torch.cat([angles.cos()] * 2, -1), torch.cat([angles.sin()] * 2, -1)


@op(heads, lambda q, k, angles: liger.liger_rope(q, k, *waves(angles)))
def rope(q, k, angles):
    cos, sin = waves(angles)
    half = angles.shape[-1]
    return [x * cos + torch.cat([-x[..., half:], x[..., :half]], -1) * sin for x in (q, k)]


def blocks(draw):
    shape = draw.size(least=1, most=8), 1, draw.size(least=1), draw.size(least=1)
    return floats(draw, *shape), floats(draw, shape[-1]), floats(draw, shape[-1])


@op(blocks, liger.liger_attn_res)
def attn_res(values, query, weight):
    return ((normed(values) * weight * query).sum(-1, keepdim=True).softmax(0) * values).sum(0)


def scores(draw):
    length, count = draw.size(least=1, most=200), draw.size(least=1, most=3)
    return floats(draw, draw.size(least=1, most=3), count, length, length), floats(draw, count, count, 3, 3)


@op(scores, lambda x, weight: liger.liger_multi_token_attention(x, weight, padding=1))
def multi_token_attention(x, weight):
    future = torch.ones(x.shape[-2:], dtype=torch.bool).triu(1)
    padded = F.pad(x.masked_fill(future, -1e9).softmax(-1), (1, 1, 2, 0))
    return F.conv2d(padded, weight).masked_fill(future, 0)


def table(draw):
    weight = floats(draw, draw.size(least=1), draw.size(least=1))
    return weight, draw.index(draw.size(least=1), into=weight)


@op(table, LigerEmbeddingFunction.apply)
def embedding(weight, index):
    return F.embedding(index, weight)


if __name__ == "__main__":
    results = []
    for name in sys.argv[1:] or OPS:
        results.append(check_kernel(*OPS[name]))
        print(results[-1], end="\n\n", flush=True)
    sys.exit(not all(results))
