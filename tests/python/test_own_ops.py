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
