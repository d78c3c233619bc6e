"""Verdicts that need special values, wide axes, chosen pieces or a claim's own dtypes; and guards that cannot match."""

import json
import os

import pytest


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(6))
@pytest.mark.parametrize(("name", "verdict"), [("wrong", "refuted"), ("right", "holds")])
def test_labelled_verdicts(spmdcheck, data, name, verdict, seed):
    files = [data / f"verdicts/{name}.rules", data / f"verdicts/{name}.jsonl"]
    results = spmdcheck.check(*files, "--seed", seed)
    assert [result.get("label", result["rule"]) for result in results if result["verdict"] != verdict] == []
    if verdict == "refuted":
        again = spmdcheck.check(*{result["saved"] for result in results}, "--seed", seed + 1)
        assert {(result["verdict"], result["checks"]) for result in again} == {("refuted", 1)}


def claim(op, inputs, output, mesh=(2,), **attrs):
    tensors = [{"shape": shape, "placements": [placement]} for shape, placement in inputs]
    return {"op": op, "attrs": attrs, "mesh": mesh, "inputs": tensors, "outputs": [{"placements": [output]}]}


def judge(spmdcheck, claim, **how):
    [result] = spmdcheck.check(spmdcheck.write("claim.json", json.dumps(claim)), **how)
    return result


def test_terms_that_overflow_are_shown_in_their_dtypes(spmdcheck, data):
    line = next(line for line in (data / "verdicts/wrong.jsonl").read_text().splitlines() if "70000" in line)
    shown = spmdcheck.run("check", spmdcheck.write("cast.json", line)).stdout
    assert "output   P(sum)   [nan]    [inf]     [-inf]" in shown
    assert "holds with  to(R) -> R" in shown


@pytest.mark.slow
@pytest.mark.parametrize(
    ("wrong", "not_offered"),
    [
        ("exp(P(sum)) -> P(sum)", "P(prod)"),
        ("cross_entropy(S(0), S(0), R) -> P(sum) if reduction == 'mean' and weight is None", "P(avg)"),
        (claim("exp", [([4], "P(sum)")], "P(sum)"), "P(prod)"),
        (claim("cross_entropy", [([8, 10], "S(0)"), ([8], "S(0)")], "P(sum)"), "P(avg)"),
    ],
)
def test_a_fix_that_overflows_or_forgets_ignored_labels_is_not_offered(spmdcheck, wrong, not_offered):
    is_rule = isinstance(wrong, str)
    result = spmdcheck.check("--rule", wrong, fix=True)[0] if is_rule else judge(spmdcheck, wrong, fix=True)
    assert not_offered not in result["fix"]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("large", "shapes"),
    [
        (claim("softmax", [([2048, 2048], "S(1)")], "S(1)", dim=1), [[4, 4]]),
        # Pieces stay uneven and filled: an empty one would be another fault.
        (claim("mean", [([1025, 512], "S(0)")], "P(avg)", mesh=[8]), [[5, 2]]),
        (claim("mm", [([64, 1024], "S(1)"), ([1024, 96], "S(0)")], "R"), [[2, 2], [2, 2]]),
        (claim("reshape", [([512, 512], "S(1)")], "S(0)", shape=[512 * 512]), [[2, 2]]),
    ],
)
def test_a_large_claims_shapes_are_shrunk(spmdcheck, large, shapes):
    result = judge(spmdcheck, large)
    assert [tensor["shape"] for tensor in result["counterexample"]["inputs"]] == shapes
    assert str(large["inputs"][0]["shape"]) in result["notes"][0]


@pytest.mark.slow
def test_a_counterexample_that_stays_large_is_saved_as_its_seed(spmdcheck):
    rule = "cumsum(S(0)) -> S(0) if input.shape == (100003,)"
    spmdcheck.write("shard.json", spmdcheck.run("check", "--no-fix", "--json", "--shard", "1/1", "--rule", rule).stdout)
    [result] = spmdcheck.report("merge", "shard.json", "--failures", "merged")["results"]
    assert len(result["counterexample"]["inputs"][0]["values"]) == 100003
    assert os.path.getsize(spmdcheck.folder / result["saved"]) < 1000
    [again] = spmdcheck.check(result["saved"], "--seed", 5)
    assert (again["verdict"], again["checks"]) == ("refuted", 1)
    [gated] = spmdcheck.report("gate", "--no-fix", "--rule", rule, "--failures", "merged")["results"]
    assert (gated["message"], gated["checks"], gated["saved"]) == (result["message"], 1, result["saved"])


@pytest.mark.parametrize(
    ("rule", "message"),
    [
        ("neg(R) -> R if input.dtype == 'bf16'", "did you mean 'bfloat16'?"),
        ("neg(R) -> R if input.dtype not in ('float64', 'torch.float32')", "did you mean 'float32'?"),
        ("neg(R) -> R if input.dtype == torch.half", "did you mean 'float16'?"),
        ("neg(R) -> R if input.dtype == 'uint8'", "unknown dtype 'uint8'. Expected"),
        ("to(R) -> R if 'flaot' in dtype", "unknown dtype 'flaot'"),
        ("scatter_reduce(R, R, R) -> R if reduce != 'max'", "did you mean 'amax'?"),
        ("nll_loss(R, R, R) -> R if reduction in ('avg')", "did you mean 'mean'?"),
        ("sum(R) -> R if keepdim == 'True'", "never equals"),
        ("aten.gathr.default(R, R) -> R", "did you mean 'gather'?"),
        ("aten.add.Scalr(R) -> R", "did you mean 'add'?"),
        ("aten.bernoulli.default(R) -> R", "unknown op 'aten.bernoulli.default'; `spmdcheck ops`"),
        ("mean(S(0)) -> P(mean)", "did you mean 'avg'?"),
        ("clamp(R) -> R if min in (None, 0)", "test for None on its own"),
        ("clamp(R) -> R if mni is None", "did you mean 'min'?"),
    ],
)
def test_a_name_that_cannot_match_is_bad_input(spmdcheck, rule, message):
    assert message in spmdcheck.errors("check", "--rule", rule)


def test_a_claim_gets_the_same_suggestions(spmdcheck):
    wrong = claim("aten.summ.dim_IntList", [([2], "R")], "R")
    assert "did you mean 'sum'?" in spmdcheck.errors("check", spmdcheck.write("c.json", json.dumps(wrong)))


@pytest.mark.slow
@pytest.mark.parametrize(
    ("guard", "reason"),
    [
        ("dim in (0, -1)", "dim == -1 is true: dim is made non-negative"),
        ("dim not in (0, -1)", "dim == -1 is true: dim is made non-negative"),
        ("-1 != dim", "-1 == dim is true: dim is made non-negative"),
        ("dim == 0 or dim == -1", "dim == -1 is true: dim is made non-negative"),
        ("input.dtype in ('float32', 'int64')", "input.dtype is one of bfloat16, float16, float32, float64"),
        ("dim == 0 and (dim == 1 or input.ndim == 2)", "dim == 1 is true: the rest of the rule excludes it"),
        ("dim == 0 or input is None", "input is never None"),
    ],
)
def test_an_impossible_side_fails_the_gate(spmdcheck, guard, reason):
    args = ["--rule", f"softmax(R) -> R if {guard}", "--cases", 50]
    [gated] = spmdcheck.report("gate", *args, "--bound", 2)["results"]
    [checked] = spmdcheck.check(*args)
    assert (gated["verdict"], checked["verdict"]) == ("vacuous", "holds")
    assert reason in gated["notes"][0]
    assert checked["notes"] == gated["notes"]


def test_ruling_a_negative_dim_out_of_a_list_is_noted(spmdcheck):
    [result] = spmdcheck.check("--rule", "sum(R) -> R if -1 not in dims", "--cases", 10)
    assert "-1 in dims is true: dims are made non-negative" in result["notes"][0]


@pytest.mark.slow
def test_a_long_list_of_real_sizes_passes_the_gate(spmdcheck):
    rule = "clone(S(d)) -> S(d) if input.shape[d] in (7, 100, 768, 4096, 5120, 11008, 14336, 32000) or ranks == 384"
    assert spmdcheck.report("gate", "--rule", rule, "--cases", 50, "--bound", 2)["results"][0]["verdict"] == "holds"


@pytest.mark.slow
@pytest.mark.parametrize(
    ("rule", "cause"),
    [
        ("softmax(R) -> R if dim == 0 and input.dtype == 'int32'", "input.dtype == 'int32' is never true"),
        # The length of a string keeps the prover from settling these two.
        ("softmax(R) -> R if input.numel > 100_000_000 and len('a')", "sizes are tried up to 1048576"),
        ("softmax(R) -> R if ranks == 2048 and len('a')", "an axis has 2 to 1024 ranks"),
        ("softmax(R) -> R if input.ndim == 1 and input.ndim == 2", "never all true at once"),
        ("neg(P(avg)) -> P(avg) if input.dtype == 'int32'", "cannot be that Partial in its dtype"),
    ],
)
def test_a_vacuous_verdict_names_its_cause(spmdcheck, rule, cause):
    [result] = spmdcheck.check("--rule", rule)
    assert result["verdict"] == "vacuous"
    assert cause in result["notes"][0]
