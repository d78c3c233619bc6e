"""Which files `spmdcheck report` reads, and what it makes of them."""

import json

import pytest
from bench_runs import bench_run, timing

RIGHT = "sort(S(d)) -> S(d), S(d) if d != dim"
WRONG = "cumsum(S(d)) -> S(d)"


def test_results_are_known_by_content_and_other_files_are_left_alone(dashboard, spmdcheck, root):
    dashboard.check("no-ending", RIGHT, WRONG)
    dashboard.save("deep/er/check.json", "gate", "--rule", RIGHT, "--cases", 200)
    dashboard.save("fuzz.txt", "mutate", "--rule", "neg(R) -> R", "--cases", 100)
    spmdcheck.write(".spmdcheck/history/a", bench_run(1, [timing("sort/rows", 1)]))
    spmdcheck.write(".spmdcheck/corpus/parser-claims/0a1b", b'{"op": "gather", "inp\xff')
    spmdcheck.write(".spmdcheck/failures/torch/gather.py", "import torch\n")
    spmdcheck.write(".spmdcheck/workloads.json", (root / "bench/workloads.json").read_text())
    spmdcheck.write(".spmdcheck/history/b.json.1234.tmp", '{"context": {"spmdcheck_format": 1')
    (spmdcheck.folder / ".spmdcheck/loop").symlink_to(".")
    assert list(spmdcheck.folder.glob(".spmdcheck/failures/cumsum-*.json"))

    data = dashboard.data()
    assert sorted(each["command"] for each in data["sources"]) == ["bench", "check", "gate", "mutate"]
    assert data["skipped"] == []
    assert dashboard.stderr == "Wrote spmdcheck-report.html from 4 runs.\n"


def test_each_damaged_file_is_named_with_its_cause_and_skipped(dashboard, spmdcheck):
    text = json.dumps(dashboard.check("good.json", WRONG))
    damaged = {
        "cut": (text[:200], "not valid JSON"),
        "empty.json": ("", "the file is empty"),
        "noise.json": ("mpirun: a warning\n" + text, "not valid JSON"),
        "binary.json": (b"\xff\xfe\0\1", "not valid JSON"),
        "deep.json": ('{"results": ' + "[" * 9999, "nested past the limit"),
        "other.json": ("{}", "this is not what check"),
        "newer.json": (text.replace('"format": 1', '"format": 2', 1), "needs a newer spmdcheck"),
        "verdict.json": (text.replace('"refuted"', '"maybe"'), "unknown name 'maybe'"),
        "plugin.json": (text.replace('"cumsum"', '"row_sum"'), "row_sum"),
        "audit.json": ('{"format": 1, "framework": "torch", "version": "2", "findings": [7]}', 'needs "'),
        "mutate.json": ('{"format": 1, "mutants": 3}', "must be a list"),
        "negative.json": (bench_run(1, [timing("sort/rows", -1)]), "a number above 0"),
        "emulator.json": (bench_run(1, [timing("sort/rows", 1)], backend="emulator"), "only the cpu and cuda"),
    }
    for name, (content, _) in damaged.items():
        spmdcheck.write(f".spmdcheck/{name}", content)

    data = dashboard.data()
    assert [each["name"] for each in data["sources"]] == [".spmdcheck/good.json"]
    assert (len(data["skipped"]), data["machines"]) == (len(damaged), [])
    for name, (_, cause) in damaged.items():
        [message] = [each for each in data["skipped"] if each.startswith(f".spmdcheck/{name}:")]
        assert cause in message
        assert f"spmdcheck: skipped {message}\n" in dashboard.stderr


def test_a_run_given_twice_counts_once(dashboard, spmdcheck):
    report = dashboard.check("one.json", RIGHT, WRONG)
    copy = json.dumps(report, indent=2, sort_keys=True).replace("\n", "\r\n")
    spmdcheck.write(".spmdcheck/two.json", "\ufeff" + copy)
    data = dashboard.data(".spmdcheck", ".spmdcheck/one.json", "-", stdin=json.dumps(report))
    assert (len(data["sources"]), len(data["subjects"]), data["skipped"]) == (1, 2, [])


def test_a_rule_has_one_row_and_a_counterexample_outweighs_a_pass(dashboard, spmdcheck):
    report = dashboard.check("b.json", WRONG)
    passed = {key: report["results"][0][key] for key in ("file", "line", "rule", "op")}
    for name, checks in (("a.json", 5000), ("c.json", 9000)):
        lucky = report | {"results": [passed | {"verdict": "holds", "checks": checks}]}
        spmdcheck.write(f".spmdcheck/{name}", json.dumps(lucky))
    [subject] = dashboard.data()["subjects"]
    assert (subject["verdict"], len(subject["refutations"]), len(subject["sources"])) == ("refuted", 1, 3)


def test_a_plugins_counterexample_is_drawn_with_the_plugin(dashboard, build):
    plugin = next((build / "tests/own_op").glob("*row_sum*.so"))
    dashboard.save("own.json", "check", "--plugin", plugin, "--no-fix", "--rule", "row_sum(S(1)) -> R")
    [subject] = dashboard.data("--plugin", plugin)["subjects"]
    assert "expected" in subject["refutations"][0]["drawing"]["figures"][-1]


@pytest.mark.parametrize(
    ("args", "words"),
    [
        (["absent.json"], "absent.json: No such file"),
        ([".spmdcheck/failures"], "there are no results in .spmdcheck/failures"),
        (["damaged.json"], "skipped damaged.json:1:"),
        (["--output", ".spmdcheck"], "expected a file's name"),
        (["--output", ".spmdcheck/check.json"], "would replace the result in .spmdcheck/check.json"),
    ],
)
def test_bad_input_leaves_the_last_page_as_it_was(dashboard, spmdcheck, args, words):
    dashboard.check("check.json", WRONG)
    spmdcheck.write("damaged.json", "{")
    dashboard.page.write_text("the last page")
    assert words in spmdcheck.errors("report", *args)
    assert dashboard.page.read_text() == "the last page"


def test_with_no_results_it_says_how_to_make_some(spmdcheck):
    assert "spmdcheck check --json > .spmdcheck/check.json" in spmdcheck.errors("report")


def test_the_same_results_give_the_same_page_in_a_new_folder(dashboard, spmdcheck):
    dashboard.check("check.json", WRONG)
    dashboard.data()
    assert spmdcheck.run("report", "--output", "site/new/index.html").returncode == 0
    assert (spmdcheck.folder / "site/new/index.html").read_text() == dashboard.page.read_text()
    assert "Chart.js Contributors\n * Released under the MIT License" in dashboard.page.read_text()
