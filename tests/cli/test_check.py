"""`spmdcheck check` as a user runs it."""

import json
import math
import os
import pty
import statistics
import subprocess
from xml.etree import ElementTree

import pytest
from samples import CLAIM

WRONG = "gather(S(d), S(d)) -> S(d) if d != dim"
RIGHT = "gather(R, S(dim)) -> S(dim)"


def verdicts(results):
    return [result["verdict"] for result in results]


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(6))
def test_known_rules_and_claims_at_default_settings(spmdcheck, data, seed):
    assert set(verdicts(spmdcheck.check(data / "seed_sound.rules", data / "claims_sound.jsonl", "--seed", seed))) == {
        "holds"
    }
    wrong = spmdcheck.check(
        data / "seed_unsound.rules", data / "claims_unsound.jsonl", data / "corner_unsound.rules", "--seed", seed
    )
    assert set(verdicts(wrong)) == {"refuted"}
    inputs = [r["counterexample"]["inputs"] for r in wrong if r["file"].endswith("seed_unsound.rules")]
    assert statistics.median(sum(math.prod(i["shape"]) for i in case if i) for case in inputs) <= 10


@pytest.mark.slow
def test_with_no_argument_checks_the_catalog(spmdcheck, root):
    built_in = spmdcheck.check("--cases", 10)
    assert set(verdicts(built_in)) == {"holds"}
    assert [r["rule"] for r in built_in] == [r["rule"] for r in spmdcheck.check(root / "rules/catalog", "--cases", 1)]


def test_saved_counterexamples_replay_as_one_case(spmdcheck, data):
    first = spmdcheck.check(
        data / "seed_unsound.rules", data / "claims_unsound.jsonl", "--rule", "sort(R) -> S(d - 1), R if d == 0"
    )
    for result in first:
        [again] = spmdcheck.check(result["saved"], "--seed", 99, "--split", "balanced")
        assert (again["checks"], again["message"], again["saved"]) == (1, result["message"], result["saved"])
    assert len(list((spmdcheck.folder / ".spmdcheck/failures").iterdir())) == len(first)


def test_results_do_not_depend_on_jobs(spmdcheck, data):
    args = [
        data / name for name in ("seed_unsound.rules", "seed_sound.rules", "claims_sound.jsonl", "claims_unsound.jsonl")
    ]
    runs = [
        spmdcheck.check(*args, "--cases", 300, "--seed", seed, "--jobs", jobs)
        for seed, jobs in [(7, 1), (7, 5), (8, 1)]
    ]
    assert runs[0] == runs[1] != runs[2]


@pytest.mark.slow
def test_json_lists_results_in_input_order(spmdcheck):
    rules, claims = spmdcheck.write("a.rules", f"\n{RIGHT}  # why\n"), spmdcheck.write("b.json", json.dumps(CLAIM))
    done = spmdcheck.run(
        "--seed", 3, "check", claims, "--rule", WRONG, "--rule", RIGHT + " if False", rules, "--cases", 500, "--json"
    )
    report = json.loads(done.stdout)
    assert (done.returncode, done.stderr, report["format"], report["seed"]) == (1, "", 1, 3)
    assert [(r["file"], r["line"], r["verdict"]) for r in report["results"]] == [
        ("b.json", 1, "holds"),
        ("--rule", 1, "refuted"),
        ("--rule", 2, "vacuous"),
        ("a.rules", 2, "holds"),
    ]
    assert (report["results"][3]["rule"], report["results"][3]["checks"]) == (RIGHT, 500)
    assert report["checks"] == sum(r["checks"] for r in report["results"])


def test_time_alone_goes_past_the_default_count_and_cases_caps_it(spmdcheck):
    name = spmdcheck.write("c.json", json.dumps(CLAIM))
    assert (
        json.loads(spmdcheck.run("check", name, "--rule", RIGHT, "--time", "500ms", "--json").stdout)["seconds"] >= 0.5
    )
    assert spmdcheck.check(name, "--time", "8h", "--cases", 7)[0]["checks"] == 7


def test_a_claims_own_split_beats_the_flag(spmdcheck):
    def tensor(rows):
        return {"shape": [rows, 1], "placements": ["S(0)"]}

    # Chunks of 6 and of 5 over 4 ranks start at the same rows; balanced pieces do not.
    claim = {
        "op": "gather",
        "attrs": {"dim": 1},
        "mesh": [4],
        "inputs": [tensor(6), tensor(5)],
        "outputs": CLAIM["outputs"],
    }
    name = spmdcheck.write("c.json", json.dumps([claim, claim | {"split": "chunk"}]))
    assert verdicts(spmdcheck.check(name, "--split", "balanced")) == ["refuted", "holds"]
    assert "the paddle split cannot deal 5 over 4" in spmdcheck.errors("check", name, "--split", "paddle")


def test_users_text_stays_text(spmdcheck):
    label = '</failure>&"\x1b[2J\x00]]>'
    wrong = CLAIM | {"outputs": [{"placements": ["R"]}], "label": label}
    name = spmdcheck.write("<a>&.json", json.dumps([wrong, wrong, CLAIM]))
    done = spmdcheck.run("check", name, "--junit", "out/report.xml")
    assert "\x1b" not in done.stdout
    suite = ElementTree.parse(spmdcheck.folder / "out/report.xml").find("testsuite")
    assert (suite.get("tests"), suite.get("failures")) == ("3", "2")
    assert len({case.get("name") for case in suite.iter("testcase")}) == 3
    assert '</failure>&"' in suite.find("testcase/failure").text
    assert spmdcheck.check(name)[0]["counterexample"]["label"] == label


def test_trouble_with_the_surroundings(spmdcheck):
    spmdcheck.write(".spmdcheck", "a file, where a folder is needed")
    [result] = spmdcheck.check("--rule", WRONG)
    assert "saved" not in result
    assert "cannot write" in result["notes"][0]
    assert spmdcheck.run("check", "--rule", RIGHT, "--junit", ".spmdcheck/report.xml").returncode == 3
    with open("/dev/full", "w") as full:
        assert subprocess.run([spmdcheck.path, "ops"], stdout=full, stderr=subprocess.DEVNULL).returncode == 3


def on_a_terminal(spmdcheck, *args, **env):
    leader, follower = pty.openpty()
    env = {name: value for name, value in os.environ.items() if name != "NO_COLOR"} | {"TERM": "xterm"} | env
    with subprocess.Popen([spmdcheck.path, *args], cwd=spmdcheck.folder, stdout=follower, stderr=follower, env=env):
        os.close(follower)
        shown = b""
        try:
            while block := os.read(leader, 4096):
                shown += block
        except OSError:
            os.close(leader)
    return shown.decode()


def test_colour_and_progress_appear_only_on_a_terminal(spmdcheck):
    args = ["check", "--rule", RIGHT, "--time", "1s"]
    shown = on_a_terminal(spmdcheck, *args)
    assert "\x1b[1;32mholds" in shown
    assert "\r[#" in shown
    assert "\x1b[1;" not in on_a_terminal(spmdcheck, *args, NO_COLOR="1")
    piped = spmdcheck.run(*args)
    assert ("\x1b" in piped.stdout, piped.stderr) == (False, "")


@pytest.mark.slow
def test_memory_does_not_grow_with_cases_or_claims(spmdcheck):
    def peak_megabytes(claims, cases):
        name = spmdcheck.write("many.jsonl", (json.dumps(CLAIM) + "\n") * claims)
        # A child's own high-water mark would start at this process's size, so a small parent measures it.
        command = ["time", "-f", "%M", spmdcheck.path, "check", name, f"--cases={cases}", "--json", "--junit=out.xml"]
        done = subprocess.run(
            command, cwd=spmdcheck.folder, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, check=True
        )
        return int(done.stderr) / 1024

    small = peak_megabytes(1000, 1)
    assert max(peak_megabytes(100_000, 1), peak_megabytes(1, 2_000_000)) < small + 3 < 100
