"""`spmdcheck kernels` as a user runs it: the built-in kernels, every communicator, reports and bad input."""

import json
import os
import shutil
import subprocess
import xml.etree.ElementTree as ET

import pytest

MPIRUN = ["mpirun", "--allow-run-as-root", "--oversubscribe", "-n", "4"]
SCATTER = "examples/kernels/scatter_add.cu"
SCATTER_FLAGS = ["--op", "scatter_add", "--if", "input.ndim == 1"]
SHARDED = "examples/kernels/sharded_topk.cu"
SHARDED_FLAGS = ["--rule", "topk(S(dim)) -> R, R", "--if", "dim == input.ndim - 1"]
LOST_UPDATES = ("atomicAdd(&out[index[i]], src[i])", "out[index[i]] += src[i]")


def points_in(tracefile):
    """For each line and each way out of a branch, whether it was reached."""
    points, file = {}, ""
    for record in tracefile.read_text().splitlines():
        if record.startswith("SF:"):
            file = record[3:]
        elif record.startswith(("DA:", "BRDA:")):
            points[f"{file} {record[:-2]}"] = record.endswith(",1")
    return points


def assert_all_hold_under_every_rule(spmdcheck, results, comm):
    assert [result for result in results if result["verdict"] != "holds"] == []
    assert {(result["backend"], result["comm"]) for result in results} == {("emulator", comm)}
    ops = json.loads(spmdcheck.run("ops", "--json").stdout)["ops"]
    ran = {(result["file"], result["rule"]) for result in results}
    with_kernels = [op for op in ops if op["op"] in {result["op"] for result in results}]
    assert len(with_kernels) == 11
    assert {(op["op"], rule) for op in with_kernels for rule in op["rules"]} < ran
    assert ("scatter_add_deterministic", "scatter_add(S(dim), R, R) -> S(dim)") in ran
    for result in results:
        if result["rule"].startswith(("topk(S(dim))", "sort(S(dim))", "instance_norm(S(d), R")):
            assert result["coverage"]["uneven"] > 0
            assert result["coverage"]["empty"] > 0


@pytest.mark.slow
def test_builtin_kernels_hold_and_all_their_device_code_runs(spmdcheck, kernels, data):
    assert_all_hold_under_every_rule(spmdcheck, kernels.results("--coverage", "search.info"), "threads")
    # The search seldom draws an index with eight dims that are all longer than 1.
    rare = kernels.results("--replay", data / "kernels/eight_dims.json", "--coverage", "rare.info")
    assert {result["verdict"] for result in rare} == {"holds"}
    search, replay = (points_in(spmdcheck.folder / name) for name in ("search.info", "rare.info"))
    assert len(search) > 500
    assert [point for point in search if not search[point] and not replay[point]] == []


def test_builtin_kernels_hold_over_nccl(spmdcheck, kernels):
    assert_all_hold_under_every_rule(spmdcheck, kernels.results("--comm", "nccl", "--cases", 24), "nccl")


@pytest.mark.slow
@pytest.mark.nightly
def test_builtin_kernels_hold_over_mpi(spmdcheck, tmp_path):
    command = [*MPIRUN, spmdcheck.path, "kernels", "--comm", "mpi", "--json"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, timeout=900)
    assert done.returncode == 0, done.stdout + done.stderr
    results = json.loads(done.stdout)["results"]
    assert_all_hold_under_every_rule(spmdcheck, results, "mpi")
    assert {"[4]", "[2, 2]"} <= {mesh for result in results for mesh in result["coverage"]["meshes"]}


@pytest.mark.slow
def test_mpi_without_mpirun_says_that_nothing_was_sharded(kernels):
    alone, *sharded = kernels.results("argsort", "--comm", "mpi", "--cases", 8)
    assert "notes" not in alone
    assert all("only one rank" in result["notes"][-1] for result in sharded)
    assert {result["verdict"] for result in sharded} == {"vacuous"}


@pytest.mark.slow
def test_collectives_over_mpi(build):
    command = [*MPIRUN, build / "tests/spmdcheck_tests", "--gtest_filter=*emulator_mpi", "--gtest_color=no"]
    done = subprocess.run(command, capture_output=True, text=True, timeout=300)
    assert done.returncode == 0, done.stdout
    assert "SKIPPED" not in done.stdout
    assert done.stdout.count("[  PASSED  ] 7 tests") == 4


def test_the_program_needs_no_driver_and_no_mpi(spmdcheck):
    libraries = subprocess.check_output(["ldd", spmdcheck.path], text=True)
    assert not any(name in libraries for name in ("libcuda", "libmpi", "libnccl", "libboost"))


@pytest.mark.slow
@pytest.mark.skipif(not shutil.which("nvcc"), reason="there is no nvcc")
def test_kernels_are_built_for_sm_80_and_sm_90(build):
    image = (build / "kernels/libspmdcheck_cuda_kernels.so").read_bytes()
    assert b"-arch sm_80" in image
    assert b"-arch sm_90" in image


def under_limit(spmdcheck, kibibytes, *args):
    command = ["sh", "-c", f'ulimit -d {kibibytes} && exec "$@"', "sh", spmdcheck.path, "kernels", *map(str, args)]
    return subprocess.run(command, cwd=spmdcheck.folder, capture_output=True, text=True, timeout=600)


@pytest.mark.slow
def test_sharded_kernels_run_under_a_data_limit(spmdcheck, kernels):
    wide = kernels.edited(SHARDED, "kThreads = 64;", "kThreads = 1024;")
    text = (
        (spmdcheck.folder / wide)
        .read_text()
        .replace("  if (thread >= rows", "  __syncthreads();\n  if (thread >= rows")
    )
    for flags in (["sort"], ["--source", spmdcheck.write(wide, text), *SHARDED_FLAGS]):
        done = under_limit(spmdcheck, 3 << 20, *flags, "--cases", 30)
        assert done.returncode == 0, done.stdout + done.stderr


@pytest.mark.slow
@pytest.mark.parametrize(
    "greed", ["cudaMalloc(&all, 1L << 32);", "*new char[1L << 32] = 0;", "*(volatile char*)malloc(1L << 32) = 0;"]
)
def test_a_limit_that_is_too_low_gives_no_verdict(spmdcheck, kernels, greed):
    greedy = kernels.edited(SHARDED, "  cudaMallocAsync(", f"  {greed}\n  cudaMallocAsync(")
    done = under_limit(spmdcheck, 3 << 20, "--source", greedy, *SHARDED_FLAGS)
    assert (done.returncode, done.stdout) == (3, "")
    assert "within the limit of 3072 MiB on memory; raise `ulimit -d`" in done.stderr


def test_results_do_not_depend_on_jobs(kernels):
    flags = ["topk", "--cases", 40, "--seed", 5]
    assert kernels.results(*flags, "--jobs", 1) == kernels.results(*flags, "--jobs", 3)


def test_a_finding_reads_well_and_its_command_replays(spmdcheck, kernels):
    name = spmdcheck.write(
        "my kernels/-a'b.cu", (spmdcheck.folder / kernels.edited(SCATTER, *LOST_UPDATES)).read_text()
    )
    done = spmdcheck.run("kernels", "--source", name, *SCATTER_FLAGS, "--junit", "report.xml")
    assert done.returncode == 1
    assert "a data race (emulator)" in done.stdout
    assert f"writes it at {name}:8" in done.stdout
    command = done.stdout.split("replay      ")[1].splitlines()[0]
    path = {"PATH": f"{spmdcheck.path.parent}:{os.environ['PATH']}"}
    again = subprocess.run(
        command, shell=True, cwd=spmdcheck.folder, env=os.environ | path, capture_output=True, text=True
    )
    assert (again.returncode, "refuted after 1 case: a data race" in again.stdout) == (1, True)

    suite = ET.parse(spmdcheck.folder / "report.xml").getroot()[0]
    assert suite.find("properties/property[@name='backend']").get("value") == "emulator"
    assert "data race" in suite.find("testcase/failure").get("message")

    # Once it is mended, the saved case holds; and so it does for the built-in kernels.
    for source in (["--source", kernels.root / SCATTER], []):
        assert {result["verdict"] for result in kernels.results(*source, "--replay", ".spmdcheck")} == {"holds"}


def test_the_readme_shows_what_the_program_prints(spmdcheck, kernels, root):
    kernels.edited(SCATTER, *LOST_UPDATES)
    printed = spmdcheck.run("kernels", "--source", "mine.cu", *SCATTER_FLAGS).stdout
    assert printed[: printed.index("\n\n  replay")] in (root / "README.md").read_text()


def test_the_lowerings_example(build):
    done = subprocess.run([build / "tests/lowerings/lowerings"], capture_output=True, text=True)
    assert done.returncode == 0, done.stdout
    assert "index     [0 0]\n" in done.stdout


@pytest.mark.slow
def test_a_kernel_that_takes_no_dtype_is_vacuous(kernels):
    path = kernels.edited(SCATTER, "input.data<float>()", "input.data<double>()")
    result = kernels.source(path, *SCATTER_FLAGS)
    assert result["verdict"] == "vacuous"
    assert "as a type that is not its dtype" in result["notes"][0]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("old", "new", "parts"),
    [
        ("src[i]);", "sorce[i]);", ["mine.cu(8)", "error:", "sorce"]),
        ("<spmdcheck/kernel.h>", '"absent.h"', ["mine.cu:4:", "absent.h: No such file"]),
        ("void launch(", "void start(", ['must define: extern "C" void launch']),
        (
            "if (i < n)",
            'asm volatile("pmevent 1;"); if (i < n)',
            ["mine.cu:8:", "the instruction pmevent", "no verdict"],
        ),
        ("if (i < n)", 'asm volatile("add.u32 [;"); if (i < n)', ["of the PTX: expected a number", "no verdict"]),
        ("if (n == 0) return;", "cudaGraph_t graph; cudaGraphCreate(&graph, 0);", ["cudaGraphCreate", "no verdict"]),
    ],
)
def test_a_file_that_cannot_be_run_gets_no_verdict(spmdcheck, kernels, old, new, parts):
    errors = spmdcheck.errors("kernels", "--source", kernels.edited(SCATTER, old, new), *SCATTER_FLAGS)
    assert [part for part in parts if part not in errors] == [], errors


@pytest.mark.parametrize("op", ["logsumexp", "log_softmax", "softmax"])
def test_a_kernel_for_an_op_that_has_no_built_in_one(kernels, op):
    flags = ["--op", op, "--if", "input.ndim > 0 and input.dtype == 'float32'", "--cases", 300]
    path = "tests/data/kernels/softmax.cu"
    right = kernels.edited(path, "kForm = Form::softmax", f"kForm = Form::{op}")
    assert kernels.source(right, *flags)["verdict"] == "holds"
    text = (kernels.program.folder / right).read_text().replace("j < size; ++j) total", "j + 1 < size; ++j) total")
    assert kernels.source(kernels.program.write("wrong.cu", text), *flags)["verdict"] == "refuted"


@pytest.mark.parametrize(
    ("flags", "part"),
    [
        (["gater"], "did you mean 'gather'"),
        (["relu"], "unknown built-in kernel 'relu'"),
        (["--backend", "gpu"], "unknown back end"),
        (["--backend", "cpu", "--comm", "nccl"], "takes --comm threads or mpi"),
        (["--comm", "gloo"], "unknown communicator"),
        (["--op", "gather"], "need --source"),
        (["--source", "a.cu"], "needs --op"),
        (["--strided"], "need --source"),
        (["--source", "a.cu", "--op", "gather"], "a.cu: cannot read it"),
        (["--source", ".", "--op", "gather"], "it is no file"),
        (["--source", "a.cu", "--op", "gather", "--if", "inpt.ndim == 1"], "--if:1:1:"),
        (["--source", "a.cu", "--rule", "topk(S(dim)) -> R"], "--rule:1:"),
        (["--source", "a.cu", "--rule", "topk(R) -> R, R", "--op", "sort"], "the rule is for topk"),
        (["--source", "a.cu", "--rule", "topk(R) -> R, R", "--comm", "mpi"], "through NCCL"),
        (["--replay", "absent.json"], "absent.json"),
    ],
)
def test_bad_usage(spmdcheck, flags, part):
    assert part in spmdcheck.errors("kernels", *flags)
