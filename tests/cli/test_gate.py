"""`spmdcheck gate`: what it tries beyond `check`, known failures, and its reports."""

import json
import re
from xml.etree import ElementTree

import pytest

RIGHT = "sort(S(d)) -> S(d), S(d) if d != dim"
WRONG = "sort(S(d)) -> S(d), S(d)"
QUICK = ["--cases", 50, "--bound", 2, "--no-fix"]


def gate(spmdcheck, *args):
    return spmdcheck.report("gate", *args)["results"]


def test_the_count_is_that_of_all_shapes_and_attributes(spmdcheck):
    [result] = gate(spmdcheck, "--rule", RIGHT, "--bound", 3, "--dims", 3, "--cases", 10)
    # Shapes, then pairs of dim and d, then descending and stable, then ranks.
    wanted = sum(4**ndim * ndim * (ndim - 1) * 4 * 3 for ndim in (2, 3))
    assert result["exhaustive"] == {"checks": wanted, "ranks": [2, 3, 4], "bounds": [{"dims": 3, "size": 3}]}
    assert result["checks"] == wanted + 10
    text = spmdcheck.run("gate", "--rule", RIGHT, "--bound", 3, "--dims", 3, "--cases", 10).stdout
    assert text.count("all shapes up to 3 in 3 dims") == 2


def test_a_rule_on_dtypes_still_gets_every_shape(spmdcheck):
    plain, picky = (
        gate(spmdcheck, "--rule", "sort(R) -> R, R" + guard, *QUICK)[0]["exhaustive"]
        for guard in ("", ' if input.dtype == "int32"')
    )
    assert plain == picky


@pytest.mark.parametrize("ranks", [2, 3, 4])
def test_a_fault_at_one_small_shape_needs_no_luck(spmdcheck, ranks):
    corner = f"input.shape == (3, 2) and ranks == {ranks} and descending and not stable"
    [result] = gate(spmdcheck, "--rule", f"{RIGHT} or ({corner})", "--cases", 1, "--no-fix")
    assert result["verdict"] == "refuted"
    assert result["counterexample"]["mesh"] == [ranks]


def test_random_cases_go_beyond_the_bound(spmdcheck):
    [result] = gate(spmdcheck, "--rule", f"{RIGHT} or (input.shape[d] == 29 and ranks == 6)", "--bound", 2)
    assert (result["verdict"], result["fix"]) == ("refuted", RIGHT)


@pytest.mark.slow
def test_a_bound_that_is_too_large_is_refused(spmdcheck):
    assert "too many calls" in spmdcheck.errors("gate", "--rule", RIGHT, "--bound", 1000, "--dims", 8)
    assert "--bound" in spmdcheck.errors("gate", "--dims", 3)


def test_saved_counterexamples_come_first(spmdcheck):
    wrong = f"{RIGHT} or (input.shape[d] == 29 and ranks == 6)"
    [found] = spmdcheck.check("--rule", wrong)
    [result] = gate(spmdcheck, "--rule", wrong, *QUICK)
    assert (result["verdict"], result["checks"]) == ("refuted", 1)
    assert result["notes"] == ["this is the saved counterexample " + found["saved"]]
    # Once the rule is mended they do no harm, and they test the other rules for the op.
    mended, other = gate(spmdcheck, "--rule", RIGHT, "--rule", "sort(R) -> R, R", *QUICK)
    assert (mended["verdict"], other["verdict"], other["replayed"]) == ("holds", "holds", 1)
    assert "replayed" not in gate(spmdcheck, "--rule", "sort(R) -> R, R", "--failures", "none", *QUICK)[0]


def test_a_saved_fault_on_an_earlier_axis_accuses_no_other_rule(spmdcheck, data):
    assert {r["verdict"] for r in spmdcheck.check(data / "claims_unsound.jsonl")} == {"refuted"}
    results = gate(spmdcheck, data / "seed_sound.rules", *QUICK)
    assert {r["verdict"] for r in results} == {"holds"}
    assert sum(r.get("replayed", 0) for r in results) > 5


def test_kinds_of_case_must_be_reached_if_the_guard_allows_them(spmdcheck, build):
    def judge(rule):
        return gate(spmdcheck, "--plugin", build / "tests/test_ops.so", "--rule", rule, *QUICK)[0]

    # Its generator draws eight rows, and never an empty tensor.
    result = judge("needs_rows(R) -> R")
    assert result["verdict"] == "vacuous"
    assert re.match(r"no case had an empty piece, though the guard allows it, as with input \[8, 0\]", *result["notes"])
    assert judge("needs_rows(R) -> R if input.shape[1] > 0")["verdict"] == "holds"


@pytest.mark.parametrize(
    ("rule", "kinds"),
    [
        ("gather(R, S(dim)) -> S(dim) if index.shape[dim] > 100", {"uneven", "empty", "colliding"}),
        ("gather(R, S(dim)) -> S(dim) if even(index, dim) and 0 not in index.shape + input.shape", {"colliding"}),
        ("mean(S(dim)) -> P(avg) if even(input, dim) and input.ndim == 1", {"empty"}),
        ("mean(S(dim)) -> P(avg) if even(input, dim) and input.numel > 0", set()),
    ],
)
def test_the_kinds_that_a_guard_allows_are_sought(spmdcheck, rule, kinds):
    [result] = gate(spmdcheck, "--rule", rule, "--cases", 1, "--bound", 1)
    assert result["verdict"] == "holds"
    assert {kind for kind in ("uneven", "empty", "colliding") if result["coverage"][kind]} == kinds


def test_known_failures(spmdcheck, data):
    claim = json.loads((data / "claims_unsound.jsonl").read_text().splitlines()[0]) | {"label": "bug #7"}
    spmdcheck.write("r/claims.jsonl", json.dumps(claim))
    spmdcheck.write("r/my.rules", f"{WRONG}\n{RIGHT}\nsort(R) -> R, R if False\n")
    known = [
        "\ufeff# Reasons go in comments.",
        "sort( Shard(d) ) -> Shard(dim=d),S(d)  # any spelling",
        "sort(S(d)) -> S(d), S(d) if (d != dim)",
        "argsort(R) -> S(0)",
        "sort(R) -> R, R if False",
        "label: bug #7",
    ]
    spmdcheck.write("r/known.rules", "\r\n".join(known))
    report = spmdcheck.report("gate", "r", "--known", "r/known.rules", *QUICK)
    assert [(r["verdict"], r.get("known")) for r in report["results"]] == [
        ("refuted", True),
        ("refuted", True),
        ("holds", None),
        ("vacuous", True),
    ]
    assert [(entry["line"], entry["holds"]) for entry in report["stale_known"]] == [(3, True), (4, False)]
    text = spmdcheck.run("gate", "r", "--known", "r/known.rules", *QUICK).stdout
    assert "r/known.rules:3: this known failure now holds" in text

    # One failure of an op does not excuse another.
    assert spmdcheck.run("gate", "--rule", WRONG + " if stable", "--known", "r/known.rules", *QUICK).returncode == 1
    assert spmdcheck.run("gate", "--rule", RIGHT, "--known", spmdcheck.write("empty", ""), *QUICK).returncode == 0
    assert "bad:2:" in spmdcheck.errors("gate", "--known", spmdcheck.write("bad", "\nsort(R) ->"))
    assert "absent: cannot read it" in spmdcheck.errors("gate", "--known", "absent")


def test_junit_names_are_unique(spmdcheck):
    path = spmdcheck.write("my.rules", f"{RIGHT}\n{RIGHT}\n{WRONG}\nargsort(R) -> S(0)\n")
    spmdcheck.run("gate", path, path, "--known", spmdcheck.write("known", WRONG), "--junit", "out.xml", *QUICK)
    suite = ElementTree.parse(spmdcheck.folder / "out.xml").find("testsuite")
    assert len({case.get("name") for case in suite.iter("testcase")}) == 8
    assert [suite.get(key) for key in ("tests", "failures", "skipped")] == ["8", "2", "2"]
    assert [len(list(suite.iter(tag))) for tag in ("failure", "skipped")] == [2, 2]


def test_annotations_are_on_the_rules_line(spmdcheck, monkeypatch):
    path = spmdcheck.folder / spmdcheck.write("a,b/100%.rules", f"# first\n{RIGHT}\n{WRONG}\n")
    assert "::error" not in spmdcheck.run("gate", path, *QUICK).stdout
    monkeypatch.setenv("GITHUB_ACTIONS", "true")
    monkeypatch.setenv("GITHUB_WORKSPACE", str(spmdcheck.folder))
    [line] = re.findall("^::.*", spmdcheck.run("gate", path, *QUICK).stdout, re.MULTILINE)
    assert line.startswith("::error file=a%2Cb/100%25.rules,line=3,title=refuted%3A sort(S(d)) -> S(d)%2C S(d)::")
    assert "%0A" in line
    done = spmdcheck.run("gate", path, "--json", *QUICK)
    assert json.loads(done.stdout)["results"]
    assert done.stderr.startswith("::error file=")
    assert "::error" not in spmdcheck.run("gate", path, "--no-github", *QUICK).stdout


@pytest.mark.parametrize(("count", "last"), [(10, "refuted"), (13, "4 more")])
def test_github_gets_no_more_annotations_than_it_shows(spmdcheck, count, last):
    path = spmdcheck.write("my.rules", "\n".join(f"{WRONG} if ranks != {-n}" for n in range(count)))
    lines = re.findall("^::error.*", spmdcheck.run("gate", path, "--github", "--no-fix", *QUICK).stdout, re.MULTILINE)
    assert len(lines) == 10
    assert f"line=10,title={last}" in lines[-1]
    assert f"my.rules:{count}: refuted" in lines[-1]


def test_a_label_is_not_a_workflow_command(spmdcheck):
    claim = {"op": "neg", "mesh": [2], "inputs": [{"shape": [2], "placements": ["R"]}]}
    claim |= {"outputs": [{"placements": ["R"]}], "label": "::add-mask::x ##[error]y"}
    path = spmdcheck.write("c.json", json.dumps(claim))
    assert not re.search(r"^\s*::|##\[", spmdcheck.run("gate", path, "--github").stdout, re.MULTILINE)
    done = spmdcheck.run("gate", path, "--github", "--json")
    assert "##[" not in done.stdout
    assert json.loads(done.stdout)["results"][0]["label"] == claim["label"]


def test_the_markdown_is_short_and_keeps_text_as_text(spmdcheck):
    rules = [WRONG + ' if "```<b>" != ""'] + [f"{WRONG} if ranks != {n}" for n in range(40)]
    spmdcheck.run("gate", spmdcheck.write("my.rules", "\n".join(rules)), "--markdown", "out.md", *QUICK)
    text = (spmdcheck.folder / "out.md").read_text()
    assert text.startswith("### spmdcheck: failed\n\n0 hold, 41 refuted")
    assert f"- **refuted** ```` {rules[0]} ```` (`my.rules:1`)" in text
    assert f"\n````\n{rules[0]}\n" in text
    assert "- and 31 more" in text
    assert len(text.splitlines()) < 60


def test_an_op_of_more_dims_than_the_bound_is_still_enumerated(spmdcheck):
    [result] = gate(spmdcheck, "--rule", "bmm(S(0), S(0)) -> S(0)", *QUICK)
    assert result["exhaustive"]["bounds"] == [{"dims": 3, "size": 2}]


@pytest.mark.parametrize(
    "rule",
    [
        "group_norm(S(0), R, R) -> S(0) if filled(input, 0)",
        "batch_norm(S(1), S(0), S(0)) -> S(1), S(0), S(0) if even(input, 1)",
    ],
)
def test_a_guard_against_empty_pieces_does_not_make_a_right_rule_vacuous(spmdcheck, rule):
    assert gate(spmdcheck, "--rule", rule, *QUICK)[0]["verdict"] == "holds"
