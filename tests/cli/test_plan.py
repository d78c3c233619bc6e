"""`spmdcheck plan`. tests/rules/planner_test.cpp carries out generated plans."""

import json

import pytest


def call(op, mesh, *inputs, **attrs):
    tensors = [{"shape": shape, "placements": placements} for shape, *placements in inputs]
    return {"op": op, "attrs": attrs, "mesh": mesh, "inputs": tensors}


def plan(spmdcheck, claim, *flags):
    done = spmdcheck.run("plan", "-", *flags, stdin=json.dumps(claim))
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


def summary(plan):
    placements = {side: [t["placements"] for t in plan[side] if t] for side in ("inputs", "outputs")}
    return placements | {"collectives": [collective["kind"] for collective in plan["collectives"]]}


def test_the_frameworks_own_answers(spmdcheck, data):
    lines = spmdcheck.run("plan", data / "plans.jsonl").stdout
    for line, claim in zip(lines.splitlines(), (data / "plans.jsonl").read_text().splitlines(), strict=True):
        got, want = summary(json.loads(line)), json.loads(claim)["want"]
        assert {key: got[key] for key in want} == want
    # A plan is a claim.
    assert {r["verdict"] for r in spmdcheck.check("-", "--cases", 1, stdin=lines)} == {"holds"}


@pytest.mark.parametrize(
    ("claim", "inputs", "outputs", "collectives"),
    [
        # The smaller one moves.
        (call("add", [2], ([8, 8], "S(0)"), ([8], "S(0)")), [["S(0)"], ["R"]], [["S(0)"]], ["all_gather"]),
        (call("mm", [4], ([8, 8], "S(1)"), ([8, 8], "R")), [["S(1)"], ["S(0)"]], [["P(sum)"]], []),
        (call("neg", [2, 2], ([4], "P(sum)", "S(-1)")), [["P(sum)", "S(0)"]], [["P(sum)", "S(0)"]], []),
        (call("relu", [2], ([4], "P(sum)")), [["R"]], [["R"]], ["all_reduce"]),
        (call("mean", [2], ([4], "S(0)"), dim=0), [["S(0)"]], [["P(avg)"]], []),
        (call("mean", [2], ([5], "S(0)"), dim=0), [["R"]], [["R"]], ["all_gather"]),
        # The second axis sees pieces of 3.
        (call("mean", [2, 2], ([6], "S(0)", "S(0)"), dim=0), [["S(0)", "R"]], [["P(avg)", "R"]], ["all_gather"]),
        (call("sum", [2], ([2, 3, 4, 5], "S(2)"), dim=[0, 1]), [["S(2)"]], [["S(0)"]], []),
        (call("reshape", [2], ([4, 6], "S(0)"), shape=[-1, 3]), [["S(0)"]], [["S(0)"]], []),
    ],
)
def test_by_axis(spmdcheck, claim, inputs, outputs, collectives):
    assert summary(plan(spmdcheck, claim)) == {"inputs": inputs, "outputs": outputs, "collectives": collectives}


def test_cheapest(spmdcheck):
    def moves(claim, *flags):
        return [(each["kind"], each["bytes"]) for each in plan(spmdcheck, claim, *flags)["collectives"]]

    softmax = call("softmax", [4], ([8, 8], "S(1)"), dim=1)
    assert moves(softmax) == [("all_gather", 3 * 512)]
    assert moves(softmax, "--cheapest") == [("all_to_all", 3 * 512 // 4)]
    relu = call("relu", [4], ([8, 8], "P(sum)"))
    assert moves(relu) == [("all_reduce", 6 * 512)]
    assert moves(relu, "--cheapest") == [("reduce_scatter", 3 * 512)]
    # Slicing along an idle axis first leaves less to move along the other.
    assert moves(call("softmax", [4, 2], ([4, 8, 2], "S(1)", "R"), dim=1), "--cheapest") == [("all_to_all", 384)]


def test_a_sharded_kernel_is_weighed_and_named(spmdcheck):
    topk = call("topk", [4], ([2, 4096], "S(1)"), k=5)
    topk["inputs"][0]["dtype"] = "float32"
    assert "kernel" not in plan(spmdcheck, topk)
    cheapest = plan(spmdcheck, topk, "--cheapest")
    assert cheapest["kernel"] == "topk"
    assert cheapest["collectives"] == [
        {"input": 0, "axis": 0, "kind": "all_gather", "bytes": 4 * 3 * 2 * 5 * 12, "kernel": "topk"}
    ]
    path = spmdcheck.write("plan.json", json.dumps(cheapest))
    assert "kernels --replay" in spmdcheck.errors("check", path)
    assert spmdcheck.run("kernels", "--replay", path, "--cases", 1).returncode == 0


def test_explain_has_both_notations(spmdcheck):
    claim = call("cumsum", [2, 2, 2], ([8, 8], "S(0)", "S(0)", "S(1)"), dim=1)
    text = spmdcheck.run("plan", "-", "--explain", stdin=json.dumps(claim)).stdout
    assert "[S(0), S(0), S(1)] -> [S(0), S(0), R]   [[0, 1], 2] -> [[0, 1], -1]" in text
    assert "axis 2: input from S(1) to R: all_gather, 512 bytes" in text


def test_only_rules_that_hold_are_used(spmdcheck):
    claim = json.dumps(call("cumsum", [2], ([4, 4], "S(0)"), dim=0))
    done = spmdcheck.run("plan", "--rules", spmdcheck.write("my.rules", "cumsum(S(d)) -> S(d)"), "-", stdin=claim)
    assert done.returncode == 1
    assert "my.rules:1: refuted" in done.stderr
    assert summary(json.loads(done.stdout))["inputs"] == [["R"]]


def test_rules_are_inferred_for_a_plugins_op(spmdcheck, build):
    got = plan(spmdcheck, call("row_sum", [2], ([4, 4], "S(1)")), "--plugin", build / "tests/own_op/row_sum.so")
    assert summary(got) == {"inputs": [["S(1)"]], "outputs": [["P(sum)"]], "collectives": []}


def test_every_fault_is_listed_and_nothing_is_planned(spmdcheck):
    good = call("neg", [2], ([4], "R"))
    claims = [good, good | {"outputs": [{"placements": ["R"]}]}, call("mm", [2], ([2, 3], "R"), ([2, 3], "R"))]
    errors = spmdcheck.errors("plan", spmdcheck.write("c.jsonl", "\n".join(map(json.dumps, claims))))
    assert "c.jsonl:2:" in errors
    assert "leave them out" in errors
    assert "c.jsonl:3:" in errors
    assert "mm rejects these inputs" in errors
