"""Strided shards and pending norms against DTensor's own, and the ops of a training step against the oracles."""

import json
import random
from collections import Counter

import pytest
from calls import torch

pytestmark = pytest.mark.slow

PIECES = """
import json, math, sys, torch
import torch.distributed as dist
from spmdcheck import _core
from spmdcheck._audit.torch.tensors import from_torch, to_placement
from spmdcheck._programs.pieces import piece_of
from torch.distributed.tensor import distribute_tensor, init_device_mesh
from torch.testing._internal.distributed.fake_pg import FakeStore

compared = 0
for mesh, layouts in json.load(open("layouts.json")):
    for rank in range(math.prod(mesh)):
        dist.init_process_group("fake", rank=rank, world_size=math.prod(mesh), store=FakeStore())
        ranks = init_device_mesh("cpu", tuple(mesh))
        for shape, texts in layouts:
            whole, placements = torch.arange(math.prod(shape)).reshape(shape), list(map(to_placement, texts))
            theirs = distribute_tensor(whole, ranks, placements, src_data_rank=None).to_local()
            ours = _core.split(from_torch(whole), mesh, list(map(str, placements)), 0)[rank]
            assert ours == from_torch(theirs), (shape, texts, mesh, rank)
            assert piece_of(whole, placements, tuple(mesh), rank).equal(theirs), (shape, texts, mesh, rank)
            compared += 1
        dist.destroy_process_group()
print(compared)
"""


def test_our_pieces_are_dtensors(python):
    rng, layouts = random.Random(0), []
    for mesh in ([2], [3], [2, 2], [3, 2], [2, 3]):
        shapes = ([rng.randint(1, 23), rng.randint(1, 6)] for _ in range(80))
        drawn = [(shape, [f"SS({rng.choice([0, 0, 1])}, {rng.randint(1, 4)})" for _ in mesh]) for shape in shapes]
        layouts.append((mesh, drawn))
    (python.folder / "layouts.json").write_text(json.dumps(layouts))
    done = python.run("-c", PIECES)
    assert done.stdout.strip() == str(80 * 21), done.stderr


def test_a_function_may_take_strided_shards_and_give_a_norm(python):
    (python.folder / "mine.py").write_text("""
import torch
from spmdcheck.torch import check_sharded

def inputs(draw):
    return draw.tensor(draw.size(least=1), 2)

if __name__ == "__main__":
    for rule in ("SS(0, 2) -> P(norm2)", "_StridedShard(dim=0, sf=2) -> P(norm3)"):
        result = check_sharded(lambda mesh, x: x.norm(), torch.norm, inputs, rule, [2], cases=12)
        print(result.verdict, result.reproducer)
""")
    done = python.run("mine.py")
    right, _, wrong, script = done.stdout.split()
    assert (right, wrong, python.run(script).returncode) == ("holds", "refuted", 1), done.stderr


@pytest.mark.parametrize("foreach", [False, True])
def test_nearly_every_call_of_a_llamas_step_has_an_oracle(api, root, monkeypatch, foreach):
    monkeypatch.syspath_prepend(root / "examples/programs")
    calls, llama = Counter(), __import__("llama")

    class Counting(torch.utils._python_dispatch.TorchDispatchMode):
        def __torch_dispatch__(self, op, types, args=(), kwargs=None):
            calls[str(op)] += op.namespace == "aten"
            return op(*args, **(kwargs or {}))

    model, tokens = llama.Llama(), torch.randint(llama.VOCABULARY, (2, 4))
    model.optimizer = torch.optim.AdamW(model.parameters(), foreach=foreach)
    llama.step(model, tokens, tokens)
    with Counting():
        llama.step(model, tokens, tokens)
    lacking = Counter({op: count for op, count in calls.items() if not api._core.own_name(op)})
    print(f"{1 - lacking.total() / calls.total():.1%} of {calls.total()}", lacking)
    assert lacking.total() <= calls.total() / 20
