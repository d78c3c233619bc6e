"""`prove`, the proofs of `gate` and `check`, and claims at model size."""

import json
import re
import xml.etree.ElementTree as ET

import pytest

SEEDS = ("gather", "scatter_add", "scatter_reduce", "topk", "sort", "argsort", "instance_norm")
BIG = 10**9
# Each is right on every call that a search can run.
WRONG_WHEN_LARGE = [
    f"gather(S(d), S(d)) -> S(d) if d != dim and (input.shape[d] == index.shape[d] or index.shape[d] > {BIG})",
    "amax(S(d)) -> P(max) if d in dims and (filled(input, d) or ranks > 5000 and input.shape[d] > 2000)",
    f"cumsum(S(d)) -> S(d) if d != dim or input.ndim == 7 and input.shape[d] % 1000 == 7 and input.shape[d] > {BIG}",
    f"neg(S(0)) -> S(0 + (input.shape[0] > {BIG})) if input.ndim == 2",
    "neg(S(0)) -> S(0 + (input.shape[0] % 997 == 5) * (input.shape[0] % 991 == 7)) if input.ndim == 2",
    f"add(P(sum), R) -> P(sum) if input.numel == 0 or len(input) > {BIG}",
    f"reshape(S(0)) -> S(0) if input.ndim == 2 == len(shape) and (len(input) == shape[0] or len(input) > {BIG})",
]
PROVED = [
    "mul_scalar(P(max)) -> P(min) if other <= 0",
    "flip(S(d)) -> S(d) if d != dim or input.shape[d] <= 1",
    "sum(S(0)) -> P(sum) if dims == (0,) or dims[:2] == (1, 0)",
    "maximum(S(d), S(d)) -> S(d) if input.shape[:d] + input.shape[d:] == other.shape and min(input.shape) > 1",
    "mul(SS(b, f), SS(b, f)) -> SS(b, f) if input.shape[b] == other.shape[b]",
    "cat(S(d), S(d), S(d)) -> S(d) if d != dim and input.ndim == other.ndim == other2.ndim",
    "_foreach_norm(S(0), S(0)) -> P(norm2), P(norm2) if ord == 2",
]


def prove(spmdcheck, *args, **named):
    done = spmdcheck.run("prove", "--json", *args, **named)
    assert done.returncode in (0, 1), done.stderr
    results = json.loads(done.stdout)["results"]
    assert done.returncode == (not all(each.get("proved") for each in results))
    return results


def rules(*texts):
    return [word for text in texts for word in ("--rule", text)]


def claim(op, mesh, inputs, outputs, **attrs):
    tensors = [{"shape": shape, "placements": placements} for shape, placements in inputs]
    placed = {"outputs": [{"placements": each} for each in outputs]} if outputs else {}
    return json.dumps({"op": op, "attrs": attrs, "mesh": mesh, "inputs": tensors} | placed)


@pytest.mark.slow
def test_the_catalog_is_proved_but_for_what_the_docs_list(spmdcheck, root):
    results = prove(spmdcheck)
    assert all(each["verdict"] == "holds" for each in results)
    left = [each for each in results if not each["proved"]]
    assert not [each["rule"] for each in left if each["op"].removesuffix("_backward") in SEEDS]
    assert all(each["proof"].endswith("each split") for each in results if each["proved"])
    section = (root / "docs/performance.md").read_text().split("## Proofs")[1].split("\n## ")[0]
    assert f"{len(results) - len(left)} of the catalog's {len(results)}" in section
    assert {each["op"] for each in left} == set(re.findall(r"`(\w+)\(", section))


def test_three_outcomes_in_each_report(spmdcheck):
    given = rules("neg(P(max)) -> P(min)", "bucketize(P(max), R) -> P(max)", "neg(P(max)) -> P(max)")
    proved, unproved, refuted = prove(spmdcheck, *given, "--junit", "r.xml")
    assert (proved["proved"], "every size and rank count" in proved["proof"]) == (True, True)
    assert (unproved["verdict"], unproved["proved"], bool(unproved["not_proved"])) == ("holds", False, True)
    assert (refuted["verdict"], "proved" in refuted, refuted["fix_proved"]) == ("refuted", False, True)
    failures = ET.parse(spmdcheck.folder / "r.xml").iter("failure")
    assert [each.get("type") for each in failures] == ["not proved", "refuted"]
    shown = spmdcheck.run("prove", *given).stdout
    assert all(part in shown for part in ("  proved for every", "  not proved: ", "which is proved", "; 1 proved"))

    # Only `prove` fails for lack of a proof, and `check` seeks none where its search reaches.
    assert [each["proved"] for each in spmdcheck.report("gate", "--cases", 50, *given[:4])["results"]] == [True, False]
    assert not any("proved" in each for each in spmdcheck.check("--cases", 50, *given[:4]))

    parts = [spmdcheck.run("prove", "--json", "--shard", f"{i}/2", *given).stdout for i in (1, 2)]
    merged = spmdcheck.run("merge", "--json", *(spmdcheck.write(f"{i}.json", part) for i, part in enumerate(parts)))
    keys = ("proved", "proof", "not_proved", "fix_proved")
    assert [[each.get(key) for key in keys] for each in json.loads(merged.stdout)["results"]] == [
        [each.get(key) for key in keys] for each in (proved, unproved, refuted)
    ]


@pytest.mark.slow
def test_rules_in_other_words_are_proved(spmdcheck):
    assert [each["rule"] for each in prove(spmdcheck, *rules(*PROVED)) if not each.get("proved")] == []


@pytest.mark.slow
def test_a_rule_that_needs_one_split_says_so(spmdcheck):
    chunk = "(input.shape[0] + ranks - 1) // ranks == (index.shape[0] + ranks - 1) // ranks"
    rule = f"gather(S(0), S(0)) -> S(0) if input.ndim == 2 and dim == 1 and {chunk}"
    assert prove(spmdcheck, "--rule", rule)[0]["proof"].endswith("the chunk split")
    assert prove(spmdcheck, "--rule", rule, "--split", "balanced", "--no-fix")[0]["verdict"] == "refuted"


@pytest.mark.slow
def test_rules_that_are_wrong_only_beyond_the_search(spmdcheck, data):
    flip, mean = spmdcheck.report("gate", "--cases", 100, data / "proofs/wrong.rules")["results"]
    assert [each["counterexample"]["inputs"][0]["shape"] for each in (flip, mean)] == [[5_000_001], [100_000_001]]
    assert (flip["fix"], flip["fix_proved"]) == ("flip(S(d)) -> S(d) if d != dim", True)
    assert re.match(r"output\[\d+\] is \S+ and should be", flip["message"])
    assert "rank 1" in mean["message"]
    assert spmdcheck.check(mean["saved"])[0]["verdict"] == "refuted"
    results = spmdcheck.check("--cases", 100, *rules(*WRONG_WHEN_LARGE))
    assert [each["rule"] for each in results if each["verdict"] != "refuted"] == []
    assert all("the solver found" in each["notes"][0] for each in results)

    spmdcheck.write("r.json", json.dumps(spmdcheck.report("check", "--no-fix", *rules(WRONG_WHEN_LARGE[0]))))
    done = spmdcheck.run("report", "r.json")
    assert (done.returncode, "skipped" in done.stderr) == (0, False), done.stderr


@pytest.mark.slow
def test_a_right_rule_that_only_large_calls_meet(spmdcheck):
    right, never = f"flip(S(d)) -> S(d) if d != dim and input.shape[d] > {BIG}", "flip(S(d)) -> S(d) if d != d"
    results = spmdcheck.report("gate", "--cases", 100, *rules(right, never))["results"]
    assert [(each["verdict"], each.get("proved")) for each in results] == [("holds", True), ("vacuous", None)]
    assert results[0]["checks"] > 0


def test_an_op_of_your_own(spmdcheck, build):
    plugins = ["--plugin", build / "tests/own_op/row_sum.so", "--plugin", build / "tests/test_ops.so"]
    own, bare = prove(spmdcheck, *plugins, *rules("row_sum(S(1)) -> P(sum)", "total(P(sum)) -> P(sum)"))
    assert (own["proved"], bare["not_proved"]) == (True, "no symbolic form: total has no formula")
    text = "\n".join(
        claim(op, [64], [([2**20, 2**20], ["S(1)"])], [[output]], **attrs)
        for op, attrs in (("row_sum", {}), ("total", {"dim": 1}))
        for output in ("P(sum)", "R")
    )
    results = spmdcheck.check("-", *plugins, stdin=text)
    assert [(each["verdict"], each.get("proved")) for each in results] == [
        *[("holds", True), ("refuted", None)],
        *[("holds", False), ("refuted", None)],
    ]


def test_claims_at_model_size(spmdcheck, data):
    right = spmdcheck.report("gate", data / "proofs/model_size_right.jsonl")["results"]
    assert [(each["proved"], each["smaller_claim"]["mesh"]) for each in right] == [(True, [2, 2])] * 3
    wrong = spmdcheck.report("gate", data / "proofs/model_size_wrong.jsonl")["results"]
    assert [each["failure"] for each in wrong] == ["wrong_values", "wrong_values", "rank_error"]
    assert (wrong[0]["fix"].endswith("[S(0), P(sum)]"), wrong[0]["fix_proved"]) == (True, True)
    assert "at that size, on rank 7" in wrong[2]["notes"][1]
    assert [each["verdict"] for each in spmdcheck.check(*(each["saved"] for each in wrong))] == ["refuted"] * 3


TWICE, AVERAGES = ["S(1)", "S(1)"], [["P(avg)", "P(avg)"]]
HEADS = [([8, heads, 8192, 128], ["S(1)"]) for heads in (64, 8, 8)]
CLOSE_CALLS = {
    "a remainder on the second axis": (
        claim("mean", [4, 8], [([4096, 50272], TWICE)], AVERAGES, dim=1),
        claim("mean", [4, 8], [([4096, 50260], TWICE)], AVERAGES, dim=1),
    ),
    "an empty piece": tuple(claim("amax", [256], [([8192, n], ["S(1)"])], [["P(max)"]], dim=1) for n in (1021, 1020)),
    "cuts that coincide": tuple(
        claim("gather", [8], [([n + 1, 128256], ["S(0)"]), ([n, 1], ["S(0)"])], [["S(0)"]], dim=1) for n in (8190, 8192)
    ),
    "a diagonal past the corner": tuple(
        claim("tril", [8], [([8192, 8192], ["S(0)"])], [["S(0)"]], diagonal=n) for n in (8191, 8190)
    ),
    "a strided factor": tuple(
        claim("cat", [8], [([4096, 14336], ["S(1)"])] * 2, [[f"SS(1, {f})"]], dim=1) for f in (2, 4)
    ),
    "factors of two inputs": tuple(
        claim("add", [8], [([8192, 4096], ["SS(0, 16)"]), ([8192, 4096], [f"SS(0, {f})"])], [["SS(0, 16)"]])
        for f in (16, 32)
    ),
    "key heads": tuple(claim("scaled_dot_product_attention", [n], HEADS, [["S(1)"]], enable_gqa=True) for n in (8, 16)),
    "the limits": tuple(claim("mean", [2**20], [([n], ["S(0)"])], [["P(avg)"]]) for n in (2**62, 2**63 - 1)),
    "no proof": tuple(
        claim("vector_norm", [32, 8], [([28672, 8192], ["SS(0, 8)", "S(0)"])], [[each, "P(norm2)"]])
        for each in ("P(norm2)", "P(sum)")
    ),
}


@pytest.mark.parametrize("name", CLOSE_CALLS)
def test_of_two_claims_that_are_nearly_alike_one_is_wrong(spmdcheck, name):
    right, wrong = spmdcheck.check("-", "--cases", 64, stdin="\n".join(CLOSE_CALLS[name]))
    assert (right["verdict"], right["proved"], wrong["verdict"]) == ("holds", name != "no proof", "refuted")


def mm_on(mesh, first, second):
    return claim("mm", mesh, [([8192, 8192], first), ([8192, 4096], second)], [["P(sum)"] * len(mesh)])


def flatten_on(mesh, batch, factor):
    inputs = [([batch, 2048, 4096], ["S(0)", "S(1)"])]
    return claim("reshape", mesh, inputs, [["S(0)", f"SS(0, {factor})"]], shape=[-1, 4096])


@pytest.mark.slow
@pytest.mark.parametrize(
    "pair",
    [
        [mm_on([8], ["SS(1, 16)"], [f"SS(0, {f})"]) for f in (16, 32)],
        [mm_on([16, 32], ["S(1)[1]", "S(1)[0]"], [f"SS(0, {f})", "S(0)"]) for f in (32, 16)],
        [flatten_on([4, 8], 256, f) for f in (64, 32)],
        [flatten_on([8, 4], 64, f) for f in (8, 64)],
        [flatten_on([8, 2], 32, f) for f in (4, 8)],
    ],
    ids=range(5),
)
def test_a_smaller_claim_keeps_what_its_factors_stand_for(spmdcheck, pair):
    results = spmdcheck.check("-", "--cases", 64, "--no-fix", stdin="\n".join(pair))
    assert [each["verdict"] for each in results] == ["holds", "refuted"]


@pytest.mark.slow
def test_a_guard_is_read_as_it_is_evaluated(spmdcheck):
    size, big = "input.shape[d]", f"input.shape[d] > {BIG}"
    hashed, nan = f"{size} * 6364136223846793005", f'{size} * float("inf") * 0'
    sometimes_true = [
        f"{big} and ({hashed} + 1) % 2 == {hashed} % 2",
        f"float({size}) != {size}",
        f"{big} and not ({nan} < 1 or {nan} >= 1)",
        f"{big} and input.shape[(input.shape + (0.5,))[0] * 0] > 1",
        f"{big} and -1 in pieces(input, 1 - d)",
    ]
    texts = [f"cumsum(S(d)) -> S(d) if d != dim or {each}" for each in sometimes_true]
    results = prove(spmdcheck, "--no-fix", "--cases", 100, "--split", "paddle", *rules(*texts))
    assert [each["rule"] for each in results if each.get("proved")] == []


def test_a_plan_at_model_size(spmdcheck):
    inputs = [([2**30, 2**30], ["S(0)", "S(1)"]), ([2**30, 2**20], ["S(1)", "R"])]
    for flags in ([], ["--cheapest"]):
        done = spmdcheck.run("plan", "-", *flags, stdin=claim("mm", [1024, 1024], inputs, None))
        assert all(each["bytes"] > 0 for each in json.loads(done.stdout)["collectives"]), done.stderr
        assert spmdcheck.check("-", stdin=done.stdout)[0]["proved"]


@pytest.mark.parametrize(
    ("text", "part"),
    [
        (claim("neg", [2], [([2**32, 2**31], ["R"])], [["R"]]), "does not fit in 63 bits"),
        (claim("neg", [2**20, 2], [([4], ["R", "R"])], [["R", "R"]]), "past the limit of 1048576 ranks"),
        (claim("mm", [2], [([2**40, 2], ["R"]), ([2, 2**40], ["R"])], [["R"]]), "does not fit in 63 bits"),
        (claim("mm", [2], [([2**20, 2**20], ["R"]), ([2**20 + 1, 2], ["R"])], [["R"]]), "cannot be multiplied"),
        (claim("neg", [2048], [([1], ["R"])], [["R"]]).replace("[1],", '[1], "values": [1],'), "limit of 1024 ranks"),
    ],
)
def test_what_is_past_the_limits_is_named(spmdcheck, text, part):
    assert part in spmdcheck.errors("check", spmdcheck.write("big.jsonl", text))


@pytest.mark.slow
def test_mutants_and_inferred_rules(spmdcheck):
    rule = "sort(S(d)) -> S(d), S(d) if d != dim and even(input, d)"
    mutants = json.loads(spmdcheck.run("mutate", "--prove", "--json", "--recheck", 0, "--rule", rule).stdout)["mutants"]
    assert {each["fate"] for each in mutants if each.get("proved")} == {"survived"}
    assert sum(each["fate"] == "caught" for each in mutants) > 10
    inferred = json.loads(spmdcheck.run("infer", "flip", "--json").stdout)
    assert inferred["proved"] == [True] * len(inferred["rules"])
