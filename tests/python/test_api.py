"""check, infer and plan as functions, and the command."""

import pytest

WRONG = "gather(S(d), S(d)) -> S(d) if d != dim"
RIGHT = WRONG + " and input.shape[d] == index.shape[d]"


def test_check_gives_what_the_program_does(api, spmdcheck):
    report = api.check(WRONG, RIGHT, seed=3, cases=300)
    assert ([each.verdict for each in report], bool(report)) == (["refuted", "holds"], False)
    assert report[0].fix == RIGHT
    [theirs] = spmdcheck.check("--rule", WRONG, "--seed", 3, "--cases", 300)
    assert report[0].counterexample == theirs["counterexample"]
    assert api.check(report[0].counterexample)[0].verdict == "refuted"


def test_prove(api):
    report = api.prove("neg(P(max)) -> P(min)\nbucketize(P(max), R) -> P(max)")
    assert [(each.verdict, each.proved) for each in report] == [("holds", True), ("holds", False)]
    assert (bool(report), report[0].proof.startswith("every size"), report[1].proof) == (False, True, None)
    tensor = {"shape": [2**20, 2**30], "placements": ["S(0)"]}
    assert api.prove({"op": "neg", "mesh": [4096], "inputs": [tensor], "outputs": [{"placements": ["S(0)"]}]})


def test_paths_are_read(api, data):
    assert api.check(data / "claims_sound.jsonl", [str(data / "seed_sound.rules")], cases=100)


def test_labels_stay_text_in_a_notebook(api):
    claim = api.check(WRONG, fix=False)[0].counterexample | {"label": "<script>alert(1)</script>"}
    html = api.check(claim)._repr_html_()
    assert "&lt;script&gt;" in html
    assert "<script>" not in html


@pytest.mark.parametrize(
    ("subject", "options", "error"),
    [
        ("gather(S(d), S(d)) -> S(d) if idx.ndim", {}, "rule:1:31: .*idx"),
        ("absent.rules", {}, "absent.rules"),
        ({"op": "gahter"}, {}, "gather"),
        ([], {}, "no rules or claims"),
        (RIGHT, {"cases": 0}, "cases"),
        (RIGHT, {"split": "even"}, "split"),
    ],
)
def test_bad_input(api, subject, options, error):
    with pytest.raises(api.InputError, match=error):
        api.check(subject, **options)


def test_what_is_inferred_is_a_rule_file_that_holds(api):
    found = api.infer("cumsum")
    assert "cumsum(S(d)) -> S(d) if d != dim" in found.rules
    assert len(api.check(str(found), cases=100)) == len(found.rules)


def test_plan(api):
    claim = {"op": "softmax", "attrs": {"dim": 1}, "mesh": [2], "inputs": [{"shape": [4, 4], "placements": ["S(1)"]}]}
    plan = api.plan(claim)
    assert (plan.inputs, plan.outputs, [each["kind"] for each in plan.collectives]) == (
        [["R"]],
        [["R"]],
        ["all_gather"],
    )
    assert api.plan(claim, cheapest=True).outputs == [["S(0)"]]


def test_a_plugin_loads(python, build):
    code = (
        f"import spmdcheck as s; s.load_plugin({str(next(build.glob('**/own_op/*.so')))!r}); print(s.infer('row_sum'))"
    )
    assert "row_sum(S(0)) -> S(0)" in python.run("-c", code).stdout.replace("S(d)", "S(0)")


def test_the_module_runs_the_program(python):
    done = python.run("-m", "spmdcheck", "--seed", 1, "check", "--rule", WRONG)
    assert (done.returncode, "refuted after" in done.stdout) == (1, True)


def test_the_program_alone_says_where_audit_is(spmdcheck):
    assert "Python package" in spmdcheck.errors("audit", "torch")
