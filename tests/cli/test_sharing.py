"""--shard, merge and mpirun give what one process would."""

import json

import pytest

pytestmark = pytest.mark.slow


@pytest.fixture
def inputs(spmdcheck, data):
    spmdcheck.write("known.txt", "sort(S(d)) -> S(d), S(d)\nneg(S(d)) -> S(d)\nabs(R) -> R\n")
    spmdcheck.write("my.rules", "sort(S(d)) -> S(d), S(d)\nneg(S(d)) -> S(d)\nsort(R) -> R, R\nexp(R) -> R if d > 99\n")
    return ["my.rules", data / "seed_sound.rules", data / "claims_unsound.jsonl", "--cases", 200, "--seed", 2**64 - 1]


def timeless(report):
    return report | {"seconds": 0}


def shards(spmdcheck, args, numbers, count):
    reports = [spmdcheck.report(*args, "--shard", f"{number}/{count}") for number in numbers]
    return [spmdcheck.write(f"{n}.json", json.dumps(each, indent=1)) for n, each in zip(numbers, reports, strict=True)]


@pytest.mark.parametrize(
    "command", [["check"], ["gate", "--known", "known.txt", "--bound", 2, "--failures", "/proc/x"]]
)
def test_shards_and_processes_give_the_same_report(spmdcheck, inputs, command):
    args = [*command, *inputs]
    whole = timeless(spmdcheck.report(*args))
    done = spmdcheck.mpirun(*[[*args, "--json"]] * 3)
    assert (done.returncode, timeless(json.loads(done.stdout))) == (1, whole)
    files = shards(spmdcheck, args, [3, 1, 2], 3)
    assert all(json.loads((spmdcheck.folder / file).read_text())["results"] for file in files)
    assert timeless(spmdcheck.report("merge", *files)).get("stale_known") == whole.get("stale_known")
    if command == ["check"]:
        assert timeless(spmdcheck.report("merge", *files)) == whole
        assert spmdcheck.run("merge", *files).stdout.splitlines()[:-1] == spmdcheck.run(*args).stdout.splitlines()[:-1]


def test_more_shards_than_work_and_counting_from_zero(spmdcheck):
    files = shards(spmdcheck, ["check", "--rule", "neg(R) -> R"], [0, 1, 2], 3)
    assert [result["verdict"] for result in spmdcheck.report("merge", *files)["results"]] == ["holds"]


def test_merge_refuses_what_is_not_one_whole_run(spmdcheck):
    args = ["check", "--rule", "neg(R) -> R", "--rule", "sort(S(d)) -> S(d), S(d)"]
    one, two = shards(spmdcheck, args, [1, 2], 2)
    assert "shard 2 of 2 is missing" in spmdcheck.errors("merge", one)
    assert "this is shard 1, and so is" in spmdcheck.errors("merge", one, one, two)
    text = (spmdcheck.folder / two).read_text()
    for content, cause in [
        (json.dumps(spmdcheck.report(*args[:3], "--shard", "2/2")), "bad.json:1:1: its command, rules"),
        (json.dumps(spmdcheck.report(*args)), "not made with --shard"),
        (text[: len(text) // 2], "bad.json:"),
        (text.replace('"refuted"', '"fine"'), "unknown name 'fine'"),
        (text.replace('"format": 1', '"format": 2', 1), "needs a newer spmdcheck"),
        ("[]", "not what check, gate or fuzz prints"),
        ("", "bad.json:1:"),
    ]:
        assert cause in spmdcheck.errors("merge", one, spmdcheck.write("bad.json", content))
    spmdcheck.write("crlf.json", "\ufeff" + text.replace("\n", "\r\n"))
    assert len(spmdcheck.report("merge", one, "crlf.json")["results"]) == 2
    for shard in ("3/2", "1", "1/0"):
        assert "--shard" in spmdcheck.errors(*args, "--shard", shard)


def test_processes_that_disagree_do_not_hang(spmdcheck):
    done = spmdcheck.mpirun(["check", "--rule", "neg(R) -> R"], ["check", "--rule", "abs(R) -> R"])
    assert (done.returncode, "differ from those of process 0" in done.stderr) == (2, True)
    assert spmdcheck.mpirun(["check", "--rule", "neg(R) -> R"], ["check", "absent.rules"]).returncode == 2
    assert spmdcheck.mpirun(*[["check", "--rule", "neg(R) -> R", "--no-mpi"]] * 2).stdout.count("1 holds") == 2
