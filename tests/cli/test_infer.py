"""`infer`, `check --missing`, and the fixes that come with refutations."""

import json

import pytest


def infer(spmdcheck, *args):
    done = spmdcheck.run("infer", *args)
    assert done.returncode == 0, done.stderr
    return [line for line in done.stdout.splitlines() if not line.startswith("#")]


@pytest.mark.parametrize(
    "rules",
    [
        ["sort(R) -> R, R", "sort(S(d)) -> S(d), S(d) if d != dim"],
        [
            "exp(R) -> R",
            "exp(S(d)) -> S(d)",
            "exp(P(max)) -> P(max)",
            "exp(P(min)) -> P(min)",
        ],
        [
            "cumsum(R) -> R",
            "cumsum(S(d)) -> S(d) if d != dim",
            "cumsum(P(sum)) -> P(sum)",
            "cumsum(P(avg)) -> P(avg)",
        ],
    ],
)
def test_nothing_implied_or_accidental_is_printed(spmdcheck, rules):
    assert infer(spmdcheck, rules[0].split("(")[0]) == rules


@pytest.mark.slow
def test_an_optional_input_does_not_hide_a_rule(spmdcheck):
    assert "rms_norm(S(d), R) -> S(d) if d < input.ndim - weight.ndim" in infer(spmdcheck, "rms_norm")


@pytest.mark.slow
def test_the_same_seed_gives_the_same_rules_on_any_threads(spmdcheck):
    one, three = (spmdcheck.run("infer", "mean", "--json", "--seed", 5, "--jobs", jobs).stdout for jobs in (1, 3))
    assert one == three
    assert "mean(S(d)) -> P(avg) if d in dims and even(input, d)" in json.loads(one)["rules"]


@pytest.mark.slow
@pytest.mark.parametrize("step", [5, pytest.param(1, marks=pytest.mark.nightly)])
def test_what_is_inferred_for_every_op_holds_on_other_cases(spmdcheck, step):
    ops = [op["op"] for op in json.loads(spmdcheck.run("ops", "--json").stdout)["ops"]]
    rules = {op: infer(spmdcheck, op) for op in dict.fromkeys([*ops[::step], "item", "expand"])}
    assert rules.pop("item") == ["item(R) -> R"]
    assert "expand(S(b)) -> S(b) if input.shape[b] == size[b]" in rules["expand"]
    assert all(any("S(" in rule for rule in found) and "S(" not in found[0] for found in rules.values())
    path = spmdcheck.write("all.rules", "\n".join(rule for found in rules.values() for rule in found))
    assert [r["rule"] for r in spmdcheck.check(path, "--seed", 9, "--cases", 1500) if r["verdict"] != "holds"] == []


def test_ops_that_cannot_be_checked(spmdcheck, build):
    assert "did you mean 'gather'" in spmdcheck.errors("infer", "gathr")
    plugin = ["--plugin", build / "tests/test_ops.so"]
    done = spmdcheck.run("infer", "rejects_all", *plugin)
    assert (done.returncode, "no rule could be checked" in done.stderr) == (1, True)
    assert spmdcheck.run("infer", "buggy", *plugin).returncode == 3


def test_missing_rules(spmdcheck):
    mine = ["cumsum(R) -> R", "cumsum(S(0)) -> S(0) if dim != 0", "cumsum(P(sum)) -> P(sum)", "cumsum(P(avg)) -> R"]
    path = spmdcheck.write("my.rules", "\n".join(mine))
    missing = spmdcheck.report("check", path, "--missing", "--no-fix", "--cases", 200)["missing"]
    assert [(each["rule"], each["in_part"]) for each in missing] == [
        ("cumsum(S(d)) -> S(d) if d != dim", True),
        ("cumsum(P(avg)) -> P(avg)", False),
    ]
    spmdcheck.write(path, "\n".join(mine[:3] + [each["rule"] for each in missing]))
    done = spmdcheck.run("check", path, "--missing", "--cases", 200)
    assert (done.returncode, "No missing rules were found." in done.stdout) == (0, True)


@pytest.mark.parametrize(
    ("rule", "fix"),
    [
        ("gather(S(d), S(d)) -> S(d) if d != dim", "{} and input.shape[d] == index.shape[d]"),
        ("mean(S(dim)) -> P(avg)", "{} if even(input, dim)"),
        ("amax(Shard(dim)) -> Partial('max')", "{} if filled(input, dim)"),
        ("cumsum(S(d)) -> S(d)", "{} if d != dim"),
        ("t(S(0)) -> S(1)", "{} if input.ndim == 2"),
        ("vector_norm(S(dim)) -> P(sum)", "{} if ord in (0, 1)"),
        (
            "sort(S(d)) -> S(d), S(d) if stable or descending",
            "sort(S(d)) -> S(d), S(d) if (stable or descending) and d != dim",
        ),
        ("all(S(dim)) -> P(sum)", "all(S(dim)) -> P(min)"),
        ("ones_like(P(sum)) -> P(sum)", "ones_like(P(sum)) -> R"),
        ("topk(S(dim)) -> R, R", "topk(R) -> R, R"),
        (
            "scatter_add(R, S(dim), S(dim)) -> S(dim)",
            "scatter_add(P(sum), S(dim), S(dim)) -> P(sum) if index.shape[dim] == src.shape[dim]",
        ),
    ],
)
def test_fixes_are_what_a_person_would_write(spmdcheck, rule, fix):
    assert spmdcheck.check("--rule", rule, fix=True)[0]["fix"] == fix.format(rule)


@pytest.mark.slow
def test_every_fix_holds_on_other_cases(spmdcheck, data):
    results = spmdcheck.check(data / "public_unsound.rules", data / "seed_unsound.rules", fix=True)
    path = spmdcheck.write("fixes.rules", "\n".join(result["fix"] for result in results))
    assert [r["verdict"] for r in spmdcheck.check(path, "--seed", 9)] == ["holds"] * 26


def test_a_claims_fix_is_the_nearest_placements(spmdcheck):
    inputs = [{"shape": [4, 6], "placements": ["S(0)", "S(1)"]}]
    claim = {"op": "sum", "attrs": {"dim": 1}, "mesh": [2, 2], "inputs": inputs}
    path = spmdcheck.write("c.json", json.dumps(claim | {"outputs": [{"placements": ["S(0)", "R"]}]}))
    assert spmdcheck.check(path, fix=True)[0]["fix"] == "sum([S(0), S(1)]) -> [S(0), P(sum)]"
    assert "fix" not in spmdcheck.check(path)[0]
