"""Every oracle, through `spmdcheck eval`, against real PyTorch."""

import json
import random

import pytest
from calls import Calls
from torch_ops import TWINS, claim_of, draw, json_tensor, run, run_wide, torch


def assert_matches(got, wanted, dtype):
    assert got.dtype == dtype
    if not wanted.is_floating_point():
        torch.testing.assert_close(got, wanted, rtol=0, atol=0)
        return
    # One rounding to the dtype, on top of the noise of float64.
    torch.testing.assert_close(
        got, wanted.to(dtype), rtol=max(torch.finfo(dtype).eps, 1e-10), atol=1e-7, equal_nan=True
    )


def test_every_op_is_compared(spmdcheck):
    assert {op["op"] for op in json.loads(spmdcheck.run("ops", "--json").stdout)["ops"]} == set(TWINS)


@pytest.mark.filterwarnings("ignore:var.*degrees of freedom")
@pytest.mark.parametrize("op", TWINS)
def test_oracle_matches_pytorch(spmdcheck, op):
    calls = Calls(random.Random(op))
    drawn = [draw(op, calls) for _ in range(300)]
    for (inputs, attrs), outputs in zip(drawn, spmdcheck.eval(claim_of(op, *call) for call in drawn), strict=True):
        for got, wanted, narrow in zip(outputs, run_wide(op, inputs, attrs), run(op, inputs, attrs), strict=True):
            assert_matches(json_tensor(got), wanted, narrow.dtype)


@pytest.mark.parametrize("op", ["cat", "stack"])
@pytest.mark.parametrize("count", [1, 3, 16])
def test_a_list_matches_pytorch(spmdcheck, op, count):
    calls = Calls(random.Random(count))
    drawn = []
    for _ in range(100):
        (first, second), attrs = draw(op, calls)
        shapes = [first.shape, *calls.rng.choices([first.shape, second.shape], k=count - 1)]
        if op == "stack" or any(shape != (0,) for shape in shapes):
            drawn.append(([calls.values(shape, calls.dtype()) for shape in shapes], attrs))
    for (inputs, attrs), [got] in zip(drawn, spmdcheck.eval(claim_of(op, *call) for call in drawn), strict=True):
        assert_matches(json_tensor(got), run_wide(op, inputs, attrs)[0], run(op, inputs, attrs)[0].dtype)


def test_instance_norm_matches_the_public_function(spmdcheck):
    torch.manual_seed(0)
    for shape in [(2, 3, 5), (2, 3, 4, 2), (1, 2, 2, 3, 2)]:
        x, weight, bias = (torch.randn(size, dtype=torch.float64) for size in (shape, shape[1], shape[1]))
        [(out, _, _)] = spmdcheck.eval([claim_of("instance_norm", [x + 1e6, weight, bias], {})])
        assert_matches(json_tensor(out), torch.nn.functional.instance_norm(x, weight=weight, bias=bias), x.dtype)


def test_a_wrong_answer_would_be_seen():
    with pytest.raises(AssertionError):
        assert_matches(torch.tensor([1.00001]), torch.tensor([1.0]).double(), torch.float32)


X, INDEX = torch.zeros(2, 3), torch.zeros(2, 3, dtype=torch.int64)


@pytest.mark.parametrize(
    ("op", "inputs", "attrs"),
    [
        ("gather", [X, INDEX + 3], {"dim": 1}),
        ("gather", [X, INDEX - 1], {"dim": 1}),
        ("gather", [X, INDEX], {"dim": 2}),
        ("gather", [X, X], {"dim": 1}),
        ("gather", [X, INDEX[0]], {"dim": 0}),
        ("gather", [X[:1], INDEX], {"dim": 1}),
        ("scatter_add", [X, INDEX, X[:, :2]], {"dim": 1}),
        ("scatter_add", [X, INDEX, X.double()], {"dim": 1}),
        ("scatter_reduce", [X, INDEX, X], {"dim": 1, "reduce": "median", "include_self": True}),
        ("scatter_reduce", [X.bool(), INDEX, X.bool()], {"dim": 1, "reduce": "mean", "include_self": True}),
        ("topk", [X], {"k": 4, "dim": 1, "largest": True, "sorted": True}),
        ("topk", [X], {"k": -1, "dim": 1, "largest": True, "sorted": True}),
        ("instance_norm", [INDEX, None, None], {"eps": 1e-5}),
        *[(op, [X, X.t()], {}) for op in ("add", "sub", "mul", "div", "maximum", "minimum")],
        *[(op, [X.bool()], {}) for op in ("neg", "abs", "relu")],
        ("sub", [X, X.bool()], {}),
        ("clamp", [X], {"min": None, "max": None}),
        ("where", [X, X, X], {}),
        ("masked_fill", [X, X], {"value": 0}),
        ("masked_fill", [X.half(), X.bool()], {"value": 1e6}),
        ("masked_fill", [INDEX, X.bool()], {"value": torch.inf}),
        *[(op, [X], {"dim": [1, -1], "keepdim": False}) for op in ("sum", "mean", "all", "any", "logsumexp")],
        ("prod", [X], {"dim": 2, "keepdim": False}),
        *[(op, [INDEX], {"dim": 0, "keepdim": False}) for op in ("mean", "var", "vector_norm")],
        *[(op, [X[:0]], {"dim": 0, "keepdim": False}) for op in ("amax", "amin", "argmax", "argmin", "max", "min")],
        ("argmax", [X.bool()], {"dim": 0}),
        ("argmax", [X], {"dim": [0, 1]}),
        ("max", [X], {"dim": None, "keepdim": False}),
        ("vector_norm", [X[:0]], {"dim": 0, "ord": torch.inf}),
        ("cumsum", [X], {"dim": 2}),
        *[(op, [INDEX], {"dim": 0}) for op in ("softmax", "log_softmax")],
        ("softmax_backward", [X, X[:1]], {"dim": 0}),
        ("t", [X[None]], {}),
        ("transpose", [X], {"dim0": 0, "dim1": 2}),
        ("flip", [X], {"dim": -3}),
        ("roll", [X[0, 0]], {"dim": 0, "shift": 1}),
        ("tril", [X[0]], {}),
        ("slice", [X], {"step": 0}),
        ("pad", [X], {"dim": 1, "before": -4, "after": 2, "value": 0}),
        *[("reshape", [X], {"shape": shape}) for shape in ([5], [-1, 4], [-1, -1], [-2, -3])],
        ("reshape", [X[:0]], {"shape": [0, -1]}),
        ("cat", [X, X[:1]], {"dim": 1}),
        ("cat", [X, X[0]], {"dim": 0}),
        ("cat", [X[0, 0], X[0, 0]], {"dim": 0}),
        ("stack", [X, X[:1]], {"dim": 0}),
        ("stack", [X, X], {"dim": 3}),
        ("scatter", [X, INDEX + 3, X], {"dim": 1}),
        ("index_select", [X, INDEX], {"dim": 0}),
        ("index_select", [X, INDEX[0] + 2], {"dim": 0}),
        ("index_add", [X, INDEX[0], X], {"dim": 0}),
        ("index_put", [X, INDEX[0], X], {"accumulate": False}),
        ("index_put", [X, INDEX[0] - 3, X[0]], {"accumulate": True}),
        ("embedding", [X, INDEX + 2], {}),
        ("embedding", [X[0], INDEX], {}),
        *[(op, [X, X], {}) for op in ("mm", "matmul")],
        ("mm", [X, X.t().double()], {}),
        ("mm", [X.bool(), X.t().bool()], {}),
        ("bmm", [X[None], X.t().expand(2, 3, 2)], {}),
        ("matmul", [X[0, 0], X], {}),
        ("addmm", [X[:, :2], X[:1], X.t()], {}),
        ("layer_norm", [X, X[:, 0], None], {"eps": 1e-5}),
        ("group_norm", [X, None, None], {"num_groups": 2, "eps": 1e-5}),
        ("batch_norm", [X[:0], None, None], {"eps": 1e-5}),
        ("nll_loss", [X, INDEX[0], None], {}),
        ("nll_loss", [X, INDEX[:, 0].int(), None], {}),
        ("nll_loss", [X, INDEX[:, 0], None], {"reduction": "max"}),
        ("cross_entropy", [X, INDEX[:, 0] + 3, None], {}),
        ("cross_entropy", [X, INDEX[:, 0], X[:, 0]], {}),
    ],
)
def test_rejects_what_pytorch_rejects(spmdcheck, op, inputs, attrs):
    with pytest.raises((RuntimeError, IndexError, TypeError, ValueError)):
        run(op, inputs, attrs)
    name = spmdcheck.write("bad.json", json.dumps(claim_of(op, inputs, attrs)))
    assert f"{op} rejects these inputs" in spmdcheck.errors("eval", name)
