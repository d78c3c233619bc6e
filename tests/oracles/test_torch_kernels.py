"""PyTorch's own CPU kernels, which nobody here wrote, through `check_function`."""

import json
import os

import pytest
from torch_function import check_function
from torch_ops import TWINS, run, run_wide, torch

pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("ignore:var.*degrees of freedom")]

CASES = int(os.environ.get("SPMDCHECK_TORCH_CASES", "200"))
SEED = int(os.environ.get("SPMDCHECK_TORCH_SEED", "0"))
DTYPES = ["float32", "bfloat16", "float16"]


def _topk(x, k, dim, largest, sorted):
    return tuple(torch.topk(x, k, dim, largest, sorted))


# The twins of these break ties as the oracle does. A kernel need not.
AS_CALLED = {
    "topk": _topk,
    "sort": lambda x, **how: tuple(torch.sort(x, **how)),
    "argsort": lambda x, **how: (torch.argsort(x, **how),),
}

# Calls that PyTorch refuses.
GUARDS = {
    "batch_norm": "input.numel > 0 and eps > 0",
    "group_norm": "input.numel > 0",
    "instance_norm": "input.numel > 0 and eps > 0",
    "max_pool1d": "input.numel > 0",
    # PyTorch scales the scores after it masks them with -inf, which gives NaN unless the scale is positive.
    "scaled_dot_product_attention_backward": "(scale is None or scale > 0 or not is_causal)",
    # Its twin is a decomposition, which casts the weight's gradient to the input's dtype.
    "rms_norm_backward": "(weight is None or weight.dtype == input.dtype)",
    "instance_norm_backward": "input.numel > 0 and (weight is not None or mean.dtype == input.dtype)",
}


def _losses(dtype):
    # Every loss is 216 and so is their mean, but their sum is kept in the dtype: bfloat16 gives 223, float16 inf.
    count = 4096
    scores = torch.tensor([[-216.0, 0.0]], dtype=dtype).repeat(count, 1)
    return [scores, torch.zeros(count, dtype=torch.int64), None], {"reduction": "mean"}


def _layer_norm_gradients(dtype):
    # The bias's gradient is the number of rows, but it is added up in the dtype, and stalls at 256 or 2,048.
    ones = torch.ones(4096, 1, dtype=dtype)
    return [ones, ones, ones[0], ones, ones], {}


def _attention_gradients(dtype):
    # The value's gradient is the number of query heads, but each head's share is added to it in the dtype.
    many, one = torch.ones(1, 4096, 1, 1, dtype=dtype), torch.ones(1, 1, 1, 1, dtype=dtype)
    return [many, many, one, one, None], {"is_causal": False, "scale": None, "enable_gqa": True}


def _product(dtype):
    # It overflows on the way to the zero, and gives NaN.
    return [torch.tensor([1000.0, 1000.0, 0.0], dtype=dtype)], {"dim": 0, "keepdim": False}


# Where PyTorch keeps a running total in 16 bits: an input that shows it, and the calls that have no such total.
TRULY_WRONG = {
    **{(op, dtype): (_losses, "reduction == 'none'") for op in ("nll_loss", "cross_entropy") for dtype in DTYPES[1:]},
    **{("layer_norm_backward", dtype): (_layer_norm_gradients, "mean.numel <= 2") for dtype in DTYPES[1:]},
    **{
        ("scaled_dot_product_attention_backward", dtype): (
            _attention_gradients,
            "query.shape[-2] <= 32 and not enable_gqa",
        )
        for dtype in DTYPES[1:]
    },
    ("prod", "float16"): (_product, "input.numel <= 1"),
}


def first_input(spmdcheck, op):
    signature = json.loads(spmdcheck.run("ops", op, "--json").stdout)["ops"][0]["signature"]
    names = signature.replace(";", ",").replace(")", ",").split("(")[1].split(",")
    return next(name.strip() for name in names if name != "condition")


def kernel_of(op):
    return lambda inputs, attrs: AS_CALLED[op](*inputs, **attrs) if op in AS_CALLED else run(op, inputs, attrs)


@pytest.mark.parametrize("op", TWINS)
def test_pytorch_kernel_holds(spmdcheck, build, op):
    torch.set_num_threads(1)
    name = first_input(spmdcheck, op)
    for dtype in DTYPES:
        guard = " and ".join(
            [f"{name}.dtype == '{dtype}'", GUARDS.get(op, "True"), TRULY_WRONG.get((op, dtype), (None, "True"))[1]]
        )
        result = check_function(build, op, kernel_of(op), guard, CASES, SEED)
        assert result["verdict"] == "holds", result


@pytest.mark.parametrize(("dtype", "factor"), [("float32", 1.0001), ("bfloat16", 1.1), ("float16", 1.02)])
@pytest.mark.parametrize("output", range(3))
def test_a_gradient_of_attention_that_is_slightly_off_is_refuted(build, dtype, factor, output):
    op = "scaled_dot_product_attention_backward"

    def kernel(inputs, attrs):
        return tuple(each * factor if at == output else each for at, each in enumerate(run(op, inputs, attrs)))

    assert check_function(build, op, kernel, f"grad.dtype == '{dtype}'", CASES, SEED)["failure"] == "wrong_values"


@pytest.mark.parametrize(("op", "dtype"), TRULY_WRONG)
def test_where_pytorch_is_truly_wrong(op, dtype):
    torch.set_num_threads(1)
    inputs, attrs = TRULY_WRONG[op, dtype][0](getattr(torch, dtype))
    got, exact = run(op, inputs, attrs)[-1].double(), run_wide(op, inputs, attrs)[-1]
    assert exact.abs().max() < torch.finfo(getattr(torch, dtype)).max
    assert not torch.allclose(got, exact, rtol=4 * torch.finfo(getattr(torch, dtype)).eps, atol=0)
