"""`eval`, `ops`, help, plugins, and the docs' own examples."""

import json
import re

import pytest


def test_eval_needs_no_mesh_and_rounds_to_the_dtype(spmdcheck):
    inputs = [
        {"shape": [2], "dtype": "float16", "values": [2048, "inf"]},
        {"shape": [2], "values": [0, 1]},
        {"shape": [2], "dtype": "float16", "values": [1, "-inf"]},
    ]
    assert spmdcheck.eval([{"op": "scatter_add", "attrs": {"dim": 0}, "inputs": inputs}]) == [
        [{"shape": [2], "dtype": "float16", "values": [2048, "nan"]}]
    ]


def test_eval_orders_nan_last_and_ties_zeros(spmdcheck):
    claim = {"op": "argsort", "inputs": [{"shape": [5], "values": ["-nan", 0.0, "inf", -0.0, "nan"]}]}
    assert spmdcheck.eval([claim])[0][0]["values"] == [1, 3, 2, 0, 4]


def test_eval_takes_the_claims_that_check_takes(spmdcheck, data):
    assert len(spmdcheck.run("eval", data / "claims_unsound.jsonl").stdout.splitlines()) == 6
    assert "eval reads" in spmdcheck.errors("eval", data / "seed_sound.rules")


def test_ops_prints_a_rule_file(spmdcheck):
    listing = spmdcheck.run("ops", "topk").stdout
    assert listing.startswith("# topk(input; k, dim=-1")
    assert {(r["op"], r["verdict"]) for r in spmdcheck.check("-", "--cases", 50, stdin=listing)} == {("topk", "holds")}
    assert all(op["rules"] for op in json.loads(spmdcheck.run("ops", "--json").stdout)["ops"])


@pytest.mark.parametrize("command", [[], ["check"], ["eval"], ["ops"]])
def test_help_has_examples(spmdcheck, command):
    done = spmdcheck.run(*command, "--help")
    assert done.returncode == 0
    assert "Example" in done.stdout


def test_version(spmdcheck):
    assert re.fullmatch(r"spmdcheck \d+\.\d+\.\d+\n", spmdcheck.run("--version").stdout)


def test_every_command_loads_plugins(spmdcheck, build):
    plugins = ["--plugin", build / "tests/own_op/row_sum.so", "--plugin", build / "tests/test_ops.so"]
    assert "row_sum(input; scale=1)" in spmdcheck.run(*plugins, "ops").stdout
    claim = {"op": "row_sum", "attrs": {"scale": 2}, "inputs": [{"shape": [1, 2], "values": [3, 4]}]}
    assert json.loads(spmdcheck.run("eval", *plugins, "-", stdin=json.dumps(claim)).stdout)["outputs"][0]["values"] == [
        14
    ]
    results = spmdcheck.check(*plugins, "--rule", "row_sum(S(1)) -> R", "--rule", "total(S(dim)) -> R")
    assert [spmdcheck.check(*plugins, r["saved"])[0]["verdict"] for r in results] == ["refuted"] * 2
    assert spmdcheck.run("check", *plugins, "--rule", "buggy(R) -> R").returncode == 3


def test_bad_plugins(spmdcheck, build):
    assert "cannot load this plugin" in spmdcheck.errors("ops", "--plugin", "missing.so")
    assert "already an op so named" in spmdcheck.errors("ops", "--plugin", build / "tests/clashing_op.so")


def test_the_readme_shows_what_the_program_prints(spmdcheck, root):
    rule, shown = re.search(
        r"\$ \S*spmdcheck check --rule '([^']+)'\n(.+?)```", (root / "README.md").read_text(), re.DOTALL
    ).groups()
    assert spmdcheck.run("check", "--rule", rule).stdout.startswith(shown)


def test_the_docs_examples_are_accepted(spmdcheck, root):
    rules = re.search(r"```\n(.+?)```", (root / "docs/rules.md").read_text(), re.DOTALL)[1]
    assert {r["verdict"] for r in spmdcheck.check("-", "--cases", 500, stdin=rules)} == {"holds"}
    claim = re.search(r"```json\n(.+?)```", (root / "docs/claims.md").read_text(), re.DOTALL)[1]
    assert spmdcheck.check("-", stdin=claim)[0]["verdict"] == "refuted"


def test_two_dashes_end_the_flags(spmdcheck):
    spmdcheck.write("--json.rules", "neg(R) -> R")
    done = spmdcheck.run("check", "--", "--json.rules")
    assert (done.returncode, "./--json.rules:1" in done.stdout) == (0, True), done.stderr
