"""`spmdcheck bench`, on small workloads. No test depends on how fast a right kernel is."""

import json
import shlex
import subprocess
import sys

import pytest

GATHER = {"name": "g", "op": "gather", "attrs": {"dim": 1}, "shapes": [[16, 7919], [16, 40]], "index": "uniform"}
TOPK = {"name": "t", "op": "topk", "attrs": {"k": 3}, "shapes": [[5, 301]]}
INDEXED = [[9, 4], [30, 4], [30, 4]]
EVERY_KERNEL = [
    {"op": "argsort", "attrs": {"stable": True, "descending": True}, "shapes": [[3, 50]]},
    {"op": "gather", "attrs": {"dim": 0}, "shapes": INDEXED[:2]},
    {"op": "gather_backward", "attrs": {"dim": 0}, "shapes": [[30, 4], [9, 4], [30, 4]]},
    {"op": "instance_norm", "attrs": {"eps": 0.5}, "shapes": [[2, 3, 7, 5], [3], [3]]},
    {"op": "instance_norm_backward", "shapes": [[2, 3, 7], [2, 3, 7], None, [2, 3], [2, 3]]},
    {"op": "scatter_add", "attrs": {"dim": 0}, "shapes": INDEXED},
    {"op": "scatter_add_deterministic", "attrs": {"dim": 0}, "shapes": INDEXED},
    {"op": "scatter_reduce", "attrs": {"dim": 0, "reduce": "mean", "include_self": False}, "shapes": INDEXED},
    {"op": "sort", "attrs": {"dim": 0, "stable": True}, "shapes": [[50, 3]]},
    {"op": "sort_backward", "shapes": [[3, 8], [3, 8]]},
    {"op": "topk", "attrs": {"k": 4, "largest": False}, "shapes": [[3, 50]]},
    {"op": "topk_backward", "shapes": [[3, 4], [3, 4], [3, 9]]},
]
QUICK = ["--cases", 10, "--time", "50ms", "--threads", 2]


def bench(spmdcheck, workloads, *flags):
    return spmdcheck.run("bench", "--workloads", spmdcheck.write("w.json", json.dumps(workloads)), *QUICK, *flags)


def timed(spmdcheck, workloads, *flags, status=0):
    done = bench(spmdcheck, workloads, "--json", *flags)
    assert done.returncode == status, done.stderr
    run = json.loads(done.stdout)
    return run, {each["name"]: each for each in run["benchmarks"]}


def history(spmdcheck):
    return sorted((spmdcheck.folder / ".spmdcheck/history").iterdir())


@pytest.fixture
def plant(build, monkeypatch):
    monkeypatch.setenv("SPMDCHECK_CPU_KERNELS", str(build / "tests/libspmdcheck_faulty_cpu_kernels.so"))
    return lambda fault: monkeypatch.setenv("FAULT", fault)


def test_it_sweeps_and_records(spmdcheck):
    run, rows = timed(spmdcheck, [GATHER], "--sizes", "0.5,2", "--ranks", "3")
    assert list(rows) == [
        "g/base",
        "g/ranks:3",
        "g/gather_first/ranks:3",
        "g/size:0.5",
        "g/size:2",
        "g/dtype:bfloat16",
        "g/dtype:int64",
        "g/index:same_along_rows",
        "g/index:half_on_one_slot",
        "g/index:all_on_one_slot",
    ]
    base, context = rows["g/base"], run["context"]
    assert base["bytes"] == 16 * 40 * (4 + 8 + 4)
    assert base["real_time"] == sorted(base["samples"])[len(base["samples"]) // 2] or len(base["samples"]) % 2 == 0
    assert base["bytes_per_second"] == pytest.approx(base["bytes"] / base["real_time"] * 1e3, rel=1e-4)
    assert base["copy_fraction"] == pytest.approx(base["bytes_per_second"] / context["copy_bytes_per_second"], rel=1e-4)
    assert rows["g/size:2"]["elements"] == 2 * base["elements"] == 4 * rows["g/size:0.5"]["elements"]
    # 7919 is dealt as 2640, 2640 and 2639, and each is padded to the longest.
    assert rows["g/gather_first/ranks:3"]["bytes_communicated"] == 3 * 2 * 16 * 2640 * 4
    assert rows["g/ranks:3"]["bytes_communicated"] == pytest.approx(2 * 2 * 16 * 40 * 4, abs=16)
    assert (context["backend"], context["threads"], context["commit"]) == ("cpu", 2, "")
    assert [json.loads(path.read_text()) for path in history(spmdcheck)] == [run]


@pytest.mark.slow
def test_every_kernel_is_timed_with_its_baselines(spmdcheck):
    workloads = [{"name": each["op"], **each} for each in EVERY_KERNEL]
    run, rows = timed(spmdcheck, workloads, "--vs", "torch", "--python", sys.executable, "--ranks", "4")
    assert [(name, row["error_message"]) for name, row in rows.items() if "error_message" in row] == []
    assert run["context"]["torch"]
    for each in workloads:
        assert f"{each['name']}/torch/base" in rows
        assert f"{each['name']}/gather_first/ranks:4" in rows or each["op"] == "sort_backward"


@pytest.mark.slow
@pytest.mark.parametrize("workload", EVERY_KERNEL, ids=lambda each: each["op"])
def test_pytorch_is_timed_on_the_same_op(spmdcheck, root, monkeypatch, workload):
    torch = pytest.importorskip("torch")
    monkeypatch.syspath_prepend(root / "bench")
    from time_torch import call_of

    op = workload["op"].removesuffix("_deterministic")
    attrs = workload.get("attrs", {}) if "norm" in op else {"dim": -1, **workload.get("attrs", {})}
    torch.manual_seed(0)
    inputs = [shape and torch.rand(shape) for shape in workload["shapes"]]
    if at := {"gather_backward": 2, "argsort": 0, "sort": 0, "topk": 0}.get(op, "norm" not in op):
        inputs[at] = inputs[at].argsort(-1)
    tensors = [
        None if x is None else {"shape": list(x.shape), "dtype": str(x.dtype)[6:], "values": x.flatten().tolist()}
        for x in inputs
    ]
    (wanted,) = spmdcheck.eval([{"op": op, "attrs": attrs, "inputs": tensors}])
    wanted = [torch.tensor(x["values"], dtype=getattr(torch, x["dtype"])).view(x["shape"]) for x in wanted]
    got = call_of(op, inputs, attrs, [torch.ones_like(x) for x in wanted])()
    for mine, right in zip(got if isinstance(got, tuple) else [got], wanted, strict=True):
        torch.testing.assert_close(mine.view(right.shape), right)


@pytest.mark.slow
def test_sharded_topk_on_a_vocabulary_sends_under_a_hundredth(spmdcheck):
    done = spmdcheck.run("bench", "topk/vocab", "--sweep", "ranks", "--ranks", 4, "--json", *QUICK)
    sent = {each["name"]: each["bytes_communicated"] for each in json.loads(done.stdout)["benchmarks"]}
    assert sent["topk/vocab/gather_first/ranks:4"] == 3 * 64 * 128256 * 4
    assert sent["topk/vocab/ranks:4"] == 4 * 3 * 64 * 50 * 12


@pytest.mark.parametrize(
    ("fault", "said"),
    [
        ("always", "should be"),
        ("timed_input", "should be"),
        ("timed_bfloat16", "should be"),
        ("later", "after many calls"),
        ("idle", "after many calls"),
        ("overrun", "writes outside output"),
        ("crash", "crash"),
        ("crash_later", "a crash"),
        pytest.param("hang_later", "a hang", marks=pytest.mark.slow),
    ],
)
def test_a_wrong_kernel_shows_no_number(spmdcheck, plant, fault, said):
    plant(fault)
    done = bench(spmdcheck, [GATHER, TOPK], "--sweep", "dtype,ranks", "--ranks", 2)
    assert done.returncode == 1, done.stderr
    assert said in done.stdout
    run = json.loads(history(spmdcheck)[0].read_text())
    for row in run["benchmarks"]:
        assert ("real_time" in row) == ("samples" in row) == (row["workload"] == "t")
    lines = [line for line in done.stdout.splitlines() if line.startswith("g/")]
    assert {" ".join(line.split()[1:]) for line in lines} == {"not timed"}
    assert [failure["verdict"] for failure in run["failures"]] == ["refuted"]
    if fault not in ("later", "idle", "crash_later", "hang_later"):
        replay = next(line for line in done.stdout.splitlines() if line.strip().startswith("replay"))
        assert spmdcheck.run(*shlex.split(replay)[2:]).returncode == 1


def test_a_failing_input_is_made_smaller(spmdcheck, plant):
    plant("timed_input")
    timed(spmdcheck, [GATHER], "--sweep", "none", status=1)
    (saved,) = (spmdcheck.folder / ".spmdcheck/failures").iterdir()
    assert [each["shape"] for each in json.loads(saved.read_text())["inputs"]] == [[1, 7919], [1, 40]]


def test_a_slower_kernel_is_a_regression_and_a_faster_one_is_not(spmdcheck, plant):
    timed(spmdcheck, [GATHER], "--sweep", "none")
    (quick,) = history(spmdcheck)
    plant("slow")
    run, _ = timed(spmdcheck, [GATHER], "--sweep", "none", "--compare", quick, status=1)
    assert [(each["name"], each["change"]) for each in run["comparison"]] == [("g/base", "slower")]
    plant("none")
    (slow,) = set(history(spmdcheck)) - {quick}
    done = bench(spmdcheck, [GATHER, TOPK], "--sweep", "none", "--compare", slow)
    assert (done.returncode, done.stdout.splitlines()[-1]) == (0, "1 faster, 1 not timed in both")
    assert len(history(spmdcheck)) == 3


def test_a_narrower_run_does_not_hide_the_one_before(spmdcheck, plant):
    timed(spmdcheck, [GATHER, TOPK], "--sweep", "none")
    timed(spmdcheck, [TOPK], "--sweep", "none")
    plant("slow")
    run, _ = timed(spmdcheck, [GATHER, TOPK], "--sweep", "none", "--compare", ".spmdcheck/history", status=1)
    assert [each["name"] for each in run["comparison"]] == ["g/base", "t/base"]


@pytest.fixture
def stored(spmdcheck, data):
    """A run of GATHER as the first release wrote it, on another machine, at a time that no kernel takes."""
    return spmdcheck.write("old/run.json", (data / "bench_run.json").read_text())


def test_another_machine_is_compared_only_on_request(spmdcheck, stored):
    done = bench(spmdcheck, [GATHER], "--sweep", "none", "--compare", stored)
    assert (done.returncode, done.stdout) == (2, "")
    assert "the machine was 'Abacus, 2 cores'" in done.stderr
    spmdcheck.write("old/torn.json", '{"context": {')
    done = bench(spmdcheck, [GATHER], "--sweep", "none", "--compare", "old", "--any-machine")
    assert done.returncode == 0
    assert "skipped old/torn.json:1:" in done.stderr
    assert "warning: the machine was" in done.stdout
    assert "1 faster" in done.stdout


def test_a_base_may_be_a_commit(spmdcheck):
    git = ["git", "-c", "user.name=test", "-c", "user.email=test@example.com"]
    for command in (["init", "-q"], ["commit", "-q", "--allow-empty", "-m", "first"], ["tag", "v1"]):
        subprocess.run(git + command, cwd=spmdcheck.folder, check=True)
    first, _ = timed(spmdcheck, [TOPK], "--sweep", "none")
    subprocess.run([*git, "commit", "-q", "--allow-empty", "-m", "second"], cwd=spmdcheck.folder, check=True)
    assert "no commit that has a run" in bench(spmdcheck, [TOPK], "--compare", "HEAD").stderr
    done = bench(spmdcheck, [TOPK], "--sweep", "none", "--compare", "v1")
    assert f"compared with the run of {first['context']['date']}, at commit {first['context']['commit']}" in done.stdout
    assert "none of these calls" in bench(spmdcheck, [GATHER], "--compare", "v1").stderr


@pytest.mark.parametrize(
    ("change", "part"),
    [
        ({"op": "gater"}, "did you mean 'gather'"),
        ({"attrs": {}}, "needs the attribute 'dim'"),
        ({"attrs": {"dim": 5}}, "gather rejects this call"),
        ({"shapes": [[4, 4]]}, "needs a shape for each of its inputs: input, index"),
        ({"shapes": [[4, 4], [5, 4]]}, "gather rejects this call"),
        ({"shapes": [[4, 0], [4, 4]]}, "nothing to time"),
        ({"shapes": [[9999, 9999], [4, 4]]}, "past the limit"),
        ({"index": "zipf"}, "unknown index pattern"),
        ({"dtype": "float64"}, "unknown dtype"),
        ({"size": 3}, "unknown key 'size'"),
        ({"name": "t"}, "an earlier workload has this name"),
        ({**TOPK, "name": "u"}, "topk takes no index"),
    ],
)
def test_a_faulty_workload_is_named_with_its_line(spmdcheck, change, part):
    spmdcheck.write("w.json", f"\ufeff[\r\n{json.dumps(TOPK)},\r\n{json.dumps(GATHER | change)}]")
    message = spmdcheck.errors("bench", "--workloads", "w.json")
    assert message.startswith("w.json:3:")
    assert part in message


@pytest.mark.parametrize(
    ("flags", "part"),
    [
        (["--backend", "emulator"], "the emulator's speed says nothing"),
        (["--backend", "cpu", "--source", "a.cu", "--op", "gather"], "timed on a GPU"),
        (["--source", "a.cu", "--op", "relu"], "no workload is for this kernel"),
        (["--op", "gather"], "need --source"),
        (["--comm", "mpi"], "in one process"),
        (["topk/vocb"], "did you mean 'topk/vocab'"),
        (["--sweep", "size,colour"], "unknown sweep"),
        (["--sizes", "0"], "expected a factor"),
        (["--sizes", "100"], "past the limit"),
        (["--vs", "jax"], "unknown baseline"),
        (["--vs", "torch", "--python", "/bin/false"], "cannot use '/bin/false'"),
        (["--vs", "torch", "--python", "./missing"], "No such file"),
        (["--workloads", "missing.json"], "missing.json: cannot read it"),
        (["--compare", "missing.json"], "is no file or folder"),
        (["--history", "/dev/null/history"], "cannot keep the history"),
    ],
)
def test_a_faulty_request_is_refused_before_anything_is_timed(spmdcheck, flags, part):
    assert part in spmdcheck.errors("bench", *flags)
    assert not (spmdcheck.folder / ".spmdcheck").exists()
