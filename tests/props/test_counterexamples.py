"""A second opinion on refutations: each is split, run and assembled again with nothing but PyTorch."""

import copy

import pytest
from torch_ops import json_tensor, run_wide, torch

pytestmark = pytest.mark.slow

COMBINE = {"P(sum)": torch.sum, "P(avg)": torch.mean, "P(prod)": torch.prod, "P(max)": torch.amax, "P(min)": torch.amin}


def pieces_of(whole, placement, ranks):
    if placement == "R":
        return [whole] * ranks
    dim = int(placement[2:-1])
    chunk = -(-whole.shape[dim] // ranks)
    return whole.tensor_split([chunk * rank for rank in range(1, ranks)], dim)


def split_input(json, ranks):
    if json is None:
        return [None] * ranks
    [placement] = json["placements"]
    if placement not in COMBINE:
        return pieces_of(json_tensor(json), placement, ranks)
    terms = [json_tensor(json, values) for values in json["pieces"]]
    assert COMBINE[placement](torch.stack(terms).double(), 0).equal(json_tensor(json).double())
    return terms


def failure_in_pytorch(claim):
    op, attrs, [ranks] = claim["op"], claim["attrs"], claim["mesh"]
    dense = run_wide(op, [json and json_tensor(json) for json in claim["inputs"]], attrs)
    by_rank = list(zip(*(split_input(json, ranks) for json in claim["inputs"]), strict=True))
    try:
        local = [run_wide(op, inputs, attrs) for inputs in by_rank]
    except (RuntimeError, IndexError):
        return "rank_error"
    pairs = []
    for whole, pieces, output in zip(dense, zip(*local, strict=True), claim["outputs"], strict=True):
        [placement] = output["placements"]
        try:
            wanted = pieces_of(whole, "R" if placement in COMBINE else placement, ranks)
        except IndexError:
            return "wrong_shape"
        if [piece.shape for piece in pieces] != [piece.shape for piece in wanted]:
            return "wrong_shape"
        if placement in COMBINE:
            total = COMBINE[placement](torch.stack(pieces).double(), 0)
            pieces = [total != 0 if whole.dtype == torch.bool and placement != "P(avg)" else total] * ranks
        pairs += zip(pieces, wanted, strict=True)
    return (
        None
        if all(
            torch.allclose(a.double(), b.double(), rtol=1e-9 * b.is_floating_point(), atol=1e-9, equal_nan=True)
            for a, b in pairs
        )
        else "wrong_values"
    )


@pytest.mark.parametrize("name", ["seed_unsound.rules", "corner_unsound.rules", "verdicts/wrong.rules"])
def test_pytorch_confirms_each_counterexample(spmdcheck, data, name):
    for result in spmdcheck.check(data / name):
        assert failure_in_pytorch(result["counterexample"]) == result["failure"], result["rule"]


def test_the_second_opinion_can_disagree(spmdcheck):
    [result] = spmdcheck.check("--rule", "gather(P(sum), R) -> R")
    mended = copy.deepcopy(result["counterexample"])
    mended["outputs"][0]["placements"] = ["P(sum)"]
    assert failure_in_pytorch(result["counterexample"]) == "wrong_values"
    assert failure_in_pytorch(mended) is None
