"""The generators reach what tells a wrong rule from its right neighbour."""

import json

import pytest

pytestmark = pytest.mark.slow


@pytest.mark.parametrize("name", ["public_unsound", "ops_unsound"])
def test_wrong_rules_are_refuted(spmdcheck, data, name):
    results = spmdcheck.check(data / f"{name}.rules")
    assert [result["rule"] for result in results if result["verdict"] != "refuted"] == []


@pytest.mark.parametrize("name", ["public_sound", "ops_sound"])
def test_right_rules_hold(spmdcheck, data, name):
    results = spmdcheck.check(data / f"{name}.rules", "--cases", 1000)
    assert [result["rule"] for result in results if result["verdict"] != "holds"] == []


@pytest.mark.parametrize(("dim", "placement"), [(-1, "S(1)"), (-2, "S(2)"), (2, "S(1)")])
def test_a_negative_dim_of_stack_counts_the_new_dim(spmdcheck, dim, placement):
    operand = {"shape": [3, 4], "placements": ["S(1)"]}
    claim = {"op": "stack", "attrs": {"dim": dim}, "mesh": [2], "inputs": [operand] * 2}
    name = spmdcheck.write("stack.json", json.dumps(claim | {"outputs": [{"placements": [placement]}]}))
    assert spmdcheck.check(name)[0]["verdict"] == "holds"


def test_a_value_cast_out_of_range_refutes_nothing(spmdcheck):
    operand = {"shape": [2], "dtype": "int64", "placements": ["P(max)"], "values": [2**31 - 1, 1 - 2**31]}
    claim = {"op": "to", "attrs": {"dtype": "int32"}, "mesh": [4], "inputs": [operand]}
    name = spmdcheck.write("to.json", json.dumps(claim | {"outputs": [{"placements": ["P(max)"]}]}))
    assert spmdcheck.check(name)[0]["verdict"] == "holds"


@pytest.mark.parametrize(("op", "placement"), [("all", "P(max)"), ("any", "P(min)")])
def test_ranks_disagree_on_all_and_any_of_a_long_tensor(spmdcheck, op, placement):
    claim = {"op": op, "mesh": [2], "inputs": [{"shape": [4096], "dtype": "bool", "placements": ["S(0)"]}]}
    name = spmdcheck.write("long.json", json.dumps(claim | {"outputs": [{"placements": [placement]}]}))
    assert spmdcheck.check(name)[0]["verdict"] == "refuted"


def test_a_list_takes_any_number_of_tensors(spmdcheck):
    rules = {
        "cat(S(d)) -> S(d)": "holds",
        "cat(S(d), S(d), S(d)) -> S(d) if d != dim and input.ndim == other.ndim == other2.ndim": "holds",
        "cat(P(sum), P(sum), R) -> P(sum)": "refuted",
        "stack(S(d), S(d), S(d), S(other3.ndim - 1)) -> S(d + (d >= dim)) if d == input.ndim - 1": "holds",
        "stack(S(d), S(d), S(d)) -> S(d)": "refuted",
    }
    results = spmdcheck.check(spmdcheck.write("lists.rules", "\n".join(rules)), "--cases", 2000)
    assert [result["verdict"] for result in results] == list(rules.values())
    saved = spmdcheck.write("saved.json", json.dumps(results[2]["counterexample"]))
    assert spmdcheck.check(saved)[0]["verdict"] == "refuted"
    assert "cat has 1 to 16 inputs" in spmdcheck.errors("check", "--rule", f"cat({'R, ' * 16}R) -> R")


def test_a_long_list_is_planned_without_moving_what_is_placed_alike(spmdcheck):
    call = {"op": "cat", "mesh": [2], "inputs": [{"shape": [4, 4], "placements": ["S(1)"]}] * 6}
    plan = json.loads(spmdcheck.run("plan", spmdcheck.write("call.json", json.dumps(call))).stdout)
    assert (plan["outputs"], plan["collectives"]) == ([{"placements": ["S(1)"]}], [])
