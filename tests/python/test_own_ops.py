"""The example of docs/python.md, and the same with faults planted."""

import re

import pytest
from calls import torch  # noqa: F401 (it skips these without PyTorch)

pytestmark = pytest.mark.slow


@pytest.fixture
def example(root):
    return re.search(r"In `test_scale.py`:\n\n```python\n(.*?)```", (root / "docs/python.md").read_text(), re.S)[1]


def run_pytest(python, text, *args):
    (python.folder / "test_scale.py").write_text(text)
    return python.run("-m", "pytest", "-q", "test_scale.py", *args)


def test_the_example_passes(python, example):
    done = run_pytest(python, example)
    assert "3 passed" in done.stdout, done.stdout


@pytest.mark.parametrize(
    ("right", "wrong", "test", "shown"),
    [
        ("([Shard(1)], [Shard(1), Shard(0)])", "([Partial()], [Partial(), Partial()])", "strategy", "wrong result"),
        ("@register_sharding(torch.ops.mylib.scale.default)", "", "strategy", "every call is refused"),
        ("x - x.amax(dim, keepdim=True)", "x.abs()", "decomposition", "refuted"),
        ("draw.tensor(columns)", "torch.ones(columns)", "strategy", "argument 'weight'"),
    ],
)
def test_a_fault_fails_it(python, example, right, wrong, test, shown):
    assert right in example
    text = "from torch.distributed.tensor import Partial\n" + example.replace(right, wrong)
    done = run_pytest(python, text, "-k", test)
    assert ("1 failed" in done.stdout, shown in done.stdout) == (True, True), done.stdout


def test_a_call_that_hangs_is_rejected_until_too_many_do(python):
    code = """import time
from spmdcheck._audit.torch import isolated
isolated._SECONDS = 1
oracle = isolated.IsolatedOracle("op", lambda inputs, attrs: time.sleep(3600), {})
for size in (1, 1, 2, 3):
    print(oracle([((size,), "float64", [])], {}))"""
    done = python.run("-c", code)
    assert done.stdout.splitlines() == ["it hung"] * 3
    assert "op(float64 [3]) is still running" in done.stderr


@pytest.mark.nightly
def test_a_call_that_crashes_costs_inference_only_that_call(python, example):
    crash = "    if x.shape[0] == 0:\n        __import__('os').abort()\n    return x * weight\n\n\nscale.reg"
    text = example.replace("    return x * weight\n\n\nscale.reg", crash)
    (python.folder / "test_scale.py").write_text(text)
    done = python.run("-c", "from test_scale import *; print(infer(scale, inputs))")
    assert re.search(r"RuntimeWarning: scale\(float64 \[0, .* crashed with SIGABRT", done.stderr), done.stderr
    assert "scale(P(sum), R) -> P(sum)" in done.stdout.splitlines()
    # A rank with no rows would crash.
    assert re.search(r"scale\(S\((0|d)\), R\) -> S\(.\) if filled", done.stdout), done.stdout
