"""The program opens what release 1 (commit 9410ccc) stored. Never write these files again with a later program.

That release made tests/data/release_1 with the commands below. `stored` was .spmdcheck, and `results` has what --json
printed.

    check my.rules claims.jsonl --cases 300
    gate my.rules claims.jsonl --cases 300 --bound 2 --known known.txt
    check my.rules claims.jsonl --cases 300 --seed 1 --shard 1/2        (and 2/2)
    kernels --source racy.cu --op scatter_add --if 'input.ndim == 1' --cases 100
    mutate --rule 'sort(S(d)) -> S(d), S(d) if d != dim and even(input, d)' --cases 100
    bench --workloads workloads.json --sweep none --threads 1 --cases 10 --time 50ms
    fuzz corner.rules --cases 25
"""

import json
import re
import shutil
from pathlib import Path

import pytest


@pytest.fixture(autouse=True)
def _released_files(spmdcheck, data):
    shutil.copytree(data / "release_1", spmdcheck.folder, dirs_exist_ok=True)
    (spmdcheck.folder / "stored").rename(spmdcheck.folder / ".spmdcheck")


@pytest.fixture
def released(data):
    return lambda name: json.loads((data / f"release_1/results/{name}.json").read_text())


def columns(results, *keys):
    return [tuple(result.get(key) for key in keys) for result in results]


def contents(folder):
    return {path.relative_to(folder): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def test_counterexamples_of_rules_and_claims_replay(spmdcheck, released):
    old = [each for name in ("check", "fuzz") for each in released(name)["results"] if "saved" in each]
    assert {each["failure"] for each in old} == {"wrong_values", "wrong_shape", "rank_error"}
    new = spmdcheck.check(*(each["saved"] for each in old))
    assert columns(new, "verdict", "failure", "rank") == columns(old, "verdict", "failure", "rank")
    assert [each["counterexample"]["inputs"] for each in new] == [each["counterexample"]["inputs"] for each in old]
    assert {each["checks"] for each in new} == {1}


@pytest.mark.slow
def test_a_kernels_counterexample_replays(spmdcheck, released):
    [old] = released("kernels")["results"]
    [new] = spmdcheck.report("kernels", "--source", "racy.cu", "--replay", old["saved"])["results"]
    assert columns([new, old], "verdict", "failure") == [("refuted", "data_race")] * 2


def test_the_gate_replays_saved_cases_and_honours_the_known_list(spmdcheck, released):
    args = ["gate", "my.rules", "claims.jsonl", "--cases", 300, "--bound", 2, "--no-fix"]
    old, new = released("gate")["results"], spmdcheck.report(*args, "--known", "known.txt")
    keys = ("file", "line", "verdict", "failure", "known")
    assert columns(new["results"], *keys) == columns(old, *keys)
    assert "stale_known" not in new
    for before, now in zip(old[1:4], new["results"][1:4], strict=True):
        assert (now["checks"], now["replayed_files"]) == (1, [before["saved"]])
    assert spmdcheck.run(*args).returncode == 1


def test_shards_merge(spmdcheck, released):
    old = sorted(released("shard_1")["results"] + released("shard_2")["results"], key=lambda each: each["position"])
    new = spmdcheck.report("merge", "results/shard_2.json", "results/shard_1.json", "--failures", "again")["results"]
    keys = ("file", "line", "rule", "verdict", "checks", "coverage", "failure", "message", "counterexample", "fix")
    assert columns(new, *keys) == columns(old, *keys)
    assert columns(spmdcheck.check("again"), "verdict") == [("refuted",)] * 4


def test_the_report_shows_every_result(spmdcheck, released):
    assert spmdcheck.run("report", "results", ".spmdcheck").returncode == 0
    page = (spmdcheck.folder / "spmdcheck-report.html").read_text()
    shown = json.loads(re.search(r'id="data">(.*?)</script>', page, re.DOTALL)[1])
    assert shown["skipped"] == []
    kinds = {Path(each["name"]).stem: each["command"] for each in shown["sources"]}
    assert (len(kinds), list(kinds.values()).count("bench")) == (8, 1)
    assert all(kinds[name] == name for name in ("gate", "kernels", "mutate", "fuzz"))

    old = [each for name in ("check", "gate", "kernels", "fuzz") for each in released(name)["results"]]
    assert set(columns(shown["subjects"], "rule", "verdict")) == set(columns(old, "rule", "verdict"))
    refutations = [each for subject in shown["subjects"] for each in subject.get("refutations", [])]
    assert len(refutations) >= 6
    assert all(each["drawing"]["figures"] for each in refutations)
    assert [each["workload"] for each in shown["machines"][0]["timings"] if "seconds" in each] == ["gather/small"]
    assert "rules-corner-sort" in json.dumps(shown["campaigns"])
    assert len(shown["mutations"]) == 1


@pytest.mark.slow
def test_bench_compares_with_the_history(spmdcheck):
    flags = ["--workloads", "workloads.json", "--sweep", "none", "--threads", 1, "--cases", 10, "--time", "50ms"]
    done = spmdcheck.run("bench", *flags, "--compare", ".spmdcheck/history", "--any-machine", "--json")
    # This machine may well be slower.
    assert done.returncode in (0, 1), done.stderr
    [compared] = json.loads(done.stdout)["comparison"]
    assert compared["name"] == "gather/small/base"
    assert compared["ratio"] > 0


@pytest.mark.slow
def test_fuzz_resumes_from_the_corpus(spmdcheck, released):
    corpus = spmdcheck.folder / ".spmdcheck/corpus"
    before, old = contents(corpus), released("fuzz")
    args = ["fuzz", "corner.rules", "--cases", 1, "--no-fix"]
    new, afresh = spmdcheck.report(*args), spmdcheck.report(*args, "--corpus", "empty")
    assert columns(new["results"], "verdict", "failure") == columns(old["results"], "verdict", "failure")
    # The input that failed is run before any other.
    assert new["results"][1]["checks"] == 1
    assert before.items() <= contents(corpus).items()
    # The old entries are run, and add their coverage.
    assert new["targets"][0]["features"][-1][1] > 1.5 * afresh["targets"][0]["features"][-1][1]
