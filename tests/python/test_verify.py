"""`verify`, on the signatures that real ops and functions have."""

import pytest
from calls import torch  # noqa: F401 (it skips these without PyTorch)

pytestmark = pytest.mark.slow

HEAD = """
from typing import Optional
import torch
from torch.distributed.tensor import Partial, Replicate, Shard
from torch.distributed.tensor.experimental import local_map, register_sharding
from spmdcheck.torch import verify

def op(function, strategy, writes=()):
    made = torch.library.custom_op(f"mine::{function.__name__}", function, mutates_args=writes)
    made.register_fake(function)
    register_sharding(made._opoverload)(strategy)
    return made
"""
# Each has a name, `wrong`, that plants a fault.
SUBJECTS = {
    "a list of integers": """
def flipped(x: torch.Tensor, by: int, dims: list[int]) -> torch.Tensor:
    return x.flip(dims) * by
def strategy(x, by, dims):
    return [([p], [p, None, None]) for p in [Replicate(), *(Shard(d) for d in range(2) if wrong or d not in dims)]]
subject = op(flipped, strategy)
inputs = lambda draw: (draw.tensor(draw.size(1), draw.size(1)), 2, draw.one_of([0], [1], [0, 1]))
""",
    "optional arguments": """
def scaled(x: torch.Tensor, bias: Optional[torch.Tensor] = None, by: Optional[float] = None) -> torch.Tensor:
    return x * (by or 1) + (0 if bias is None else bias)
def strategy(x, bias=None, by=None):
    kinds = [Replicate(), Shard(0), *[Partial()] * (wrong or bias is None)]
    return [([p], [p, bias and Replicate(), None]) for p in kinds]
subject = op(scaled, strategy)
def inputs(draw):
    return draw.tensor(draw.size(1), 2), draw.one_of(None, draw.tensor(2)), draw.one_of(None, 2.0)
""",
    "a list of tensors": """
subject = lambda xs, dim: torch.cat([x.to_local() if wrong else x for x in xs], dim)
inputs = lambda draw: ([draw.tensor(2, 3) for _ in range(draw.integer(1, 3))], draw.integer(0, 1))
""",
    "a function with pinned placements": """
def subject(x, index):
    if x.placements != index.placements:
        raise RuntimeError("they must be placed alike")
    gather = lambda x, index: x.gather(1, index) + (len(x) if wrong else 0)
    return local_map(gather, (x.placements,))(x, index)
def inputs(draw):
    x = draw.tensor(12, draw.size(1), placed=Shard(0))
    return {"x": x, "index": draw.index(12, 2, into=x, dim=1, placed=["S(0)", "R"])}
""",
    "a strategy that refuses": """
def total(x: torch.Tensor, dim: int) -> torch.Tensor:
    return x.cumsum(dim)
def strategy(x, dim):
    assert x.shape[0] > 1, "one row is too few"
    return [([p], [p, None]) for p in (Replicate(), Shard(dim if wrong else 1 - dim))]
subject = op(total, strategy)
inputs = lambda draw: (draw.tensor(draw.size(1), draw.size(1)), draw.integer(0, 1))
""",
}


@pytest.mark.parametrize("name", SUBJECTS)
def test_a_right_one_says_what_was_tried_and_a_wrong_one_fails(python, name):
    def run(wrong):
        return python.run("-c", f"{HEAD}\nwrong = {wrong}\n{SUBJECTS[name]}\nprint(verify(subject, inputs, cases=40))")

    right, wrong = run(False), run(True)
    assert "holds on" in right.stdout, right.stderr
    assert "inputs were placed in" in right.stdout
    assert any(each in right.stdout for each in ("too few", "alike")) == ("refuses" in name or "pinned" in name), (
        right.stdout
    )
    assert ("placed in 1 ways, most often (S(0), S(0))" in right.stdout) == ("pinned" in name)
    assert "AssertionError" in wrong.stderr
    assert "wrong result" in wrong.stderr, wrong.stderr
