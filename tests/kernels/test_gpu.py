"""The cuda back end against a mock runtime and NCCL, and the bundle. Nothing here needs a GPU, or shows one."""

import json
import os
import re
import shutil
import subprocess
import sys
import tarfile
from pathlib import Path

import gpu_test
import pytest

pytestmark = pytest.mark.slow

MOCK = Path(__file__).with_name("mock")
FLOATS = "input.ndim == 1 and input.dtype == 'float32'"
ALONE = ["--source", MOCK / "clone.cu", "--op", "clone", "--if", FLOATS]
SHARDED = ["--source", MOCK / "sharded_clone.cu", "--rule", "clone(S(0)) -> R"]
SHARDED += ["--if", f"{FLOATS} and input.shape[0] % ranks == 0"]
EIGHT = {"op": "clone", "mesh": [2], "outputs": [{"placements": ["R"]}]}
EIGHT["inputs"] = [{"shape": [8], "dtype": "float32", "placements": ["S(0)"]}]

# nvcc, with the mock for a runtime. It compiles each file once.
NVCC = """#!/bin/sh
for word; do
  case $last in cu) kept="{folder}/$(basename "$word").so" ;; -o) out=$word ;; esac
  last=$word
done
[ -e "$kept" ] || {{
  nvcc "$@" -cudart none -Xlinker -rpath={mock} -L{mock} -lspmdcheck_runtime && cp "$out" "$kept"
}} && cp "$kept" "$out"
"""


@pytest.fixture(scope="module")
def tools(tmp_path_factory):
    return tmp_path_factory.mktemp("tools")


@pytest.fixture
def mock(build, tools, tmp_path, monkeypatch):
    """Sets the variables that make the mock this machine's GPU, and gives a way to set more."""
    folder = build / "tests/kernels/mock"
    if not (folder / "libspmdcheck_cuda.so").exists():
        pytest.skip("this build has no cuda back end")
    for name, text in (("mock-nvcc", NVCC.format(folder=tools, mock=folder)), ("nvidia-smi", "#!/bin/sh\necho GPU 0")):
        (tools / name).write_text(text)
        (tools / name).chmod(0o755)

    def set_all(**variables):
        for name, value in variables.items():
            monkeypatch.setenv(name, str(value))

    set_all(SPMDCHECK_MODULES=folder, SPMDCHECK_NVCC=tools / "mock-nvcc", PYTHONPATH=folder / "site")
    set_all(MOCK_FOLDER=tmp_path, FAULT="", PATH=f"{tools}:{os.path.dirname(sys.executable)}:{os.environ['PATH']}")
    return set_all


def on_gpu(kernels, *flags):
    return kernels.results("--backend", "cuda", "--cases", 100, *flags)[0]


def replay_flags(kernels):
    return [*SHARDED[:2], "--replay", kernels.program.write("eight.json", json.dumps(EIGHT))]


def test_device_code_may_call_constexpr_functions_as_in_pytorch(kernels, mock, tools):
    unused = "#include <algorithm>\n__global__ void clamp(int* at) { *at = std::min(at[0], at[1]); }\n"
    mine = kernels.program.write("constexpr.cu", unused + (MOCK / "clone.cu").read_text())
    assert on_gpu(kernels, "--source", mine, *ALONE[2:])["verdict"] == "holds"


def test_only_a_kernel_that_calls_nccl_is_linked_to_it(kernels, mock, tools):
    alone, sharded = on_gpu(kernels, *ALONE), on_gpu(kernels, *SHARDED)
    assert (alone["verdict"], alone["backend"]) == ("holds", "cuda (mock)")
    assert alone["coverage"]["meshes"].keys() == {"[1]"}
    assert (sharded["verdict"], list(sharded["coverage"]["meshes"])) == ("holds", ["[2]"])
    assert "libnccl" not in subprocess.check_output(["ldd", tools / "clone.cu.so"], text=True)
    assert "site/nvidia/nccl/lib/libnccl" in subprocess.check_output(["ldd", tools / "sharded_clone.cu.so"], text=True)


@pytest.mark.parametrize(
    ("fault", "flags", "failure", "part"),
    [
        ("too_many_threads", [], "refused_launch", "<<<4, 2048>>> does not run"),
        ("no_blocks", [], "refused_launch", "<<<0, 32>>> does not run"),
        ("illegal", [], "bad_access", "illegal address"),
        ("illegal", ["--no-fork"], "bad_access", "illegal address"),
    ],
)
def test_a_kernels_fault_is_a_finding(kernels, mock, fault, flags, failure, part):
    mock(FAULT=fault)
    result = on_gpu(kernels, *ALONE, *flags)
    assert (result["failure"], part in result["message"]) == (failure, True), result


@pytest.mark.parametrize(
    ("fault", "machine", "gpus", "flags", "failure"),
    [
        ("illegal", "waits_on_stream", 1, [], "bad_access"),
        ("throws", "waits_on_stream", 2, ["--no-fork"], "crash"),
        ("illegal", "", 1, [], "bad_access"),
        ("signal", "", 1, [], "crash"),
    ],
)
def test_a_rank_that_strands_the_other_keeps_its_finding(kernels, mock, fault, machine, gpus, flags, failure):
    mock(FAULT=fault, MOCK=machine, MOCK_GPUS=gpus)
    assert on_gpu(kernels, *replay_flags(kernels), *flags)["failure"] == failure


@pytest.mark.parametrize(
    ("machine", "flags", "part"),
    [
        ("no_image", ALONE, "not compiled for cuda (mock)"),
        ("no_image_at_launch", ALONE, "no kernel image"),
        ("no_memory", ["topk"], "CUDA: "),
        ("no_start", ["topk", "--comm", "nccl"], "NCCL cannot start: system error"),
        ("no_start_on_one_rank", SHARDED, "NCCL cannot start: system error"),
        ("carries_nothing", SHARDED, "nothing passes between the ranks"),
        ("lost_connection", SHARDED, "NCCL reports: remote error"),
    ],
)
def test_a_fault_of_the_machine_is_no_verdict(spmdcheck, mock, machine, flags, part):
    mock(MOCK=machine)
    done = spmdcheck.run("kernels", "--backend", "cuda", "--cases", 8, *flags)
    assert (done.returncode, done.stdout, part in done.stderr) == (3, "", True), done


def test_one_rank_is_not_enough_for_a_sharded_rule(kernels, mock):
    assert on_gpu(kernels, *SHARDED, "--no-fork")["verdict"] == "vacuous"


def test_no_flush_falls_in_another_ranks_timing(spmdcheck, mock):
    workloads = json.dumps([{"name": "t", "op": "topk", "attrs": {"k": 3}, "shapes": [[5, 301]]}])
    flags = ["--workloads", "-", "--sweep", "ranks", "--ranks", 2, "--cases", 8, "--time", "200ms", "--json"]
    done = spmdcheck.run("bench", "--backend", "cuda", *flags, stdin=workloads)
    assert done.returncode == 0, done.stderr
    timed = {row["name"] for row in json.loads(done.stdout)["benchmarks"] if "real_time" in row}
    assert timed == {"t/base", "t/cub/base", "t/ranks:2", "t/gather_first/ranks:2"}


def run_steps(spmdcheck, *flags):
    command = [sys.executable, gpu_test.__file__, spmdcheck.path, "--limit", 300, *flags]
    return subprocess.run(list(map(str, command)), capture_output=True, text=True)


def test_on_a_gpu(spmdcheck):
    if not gpu_test.gpu_count():
        done = spmdcheck.run("kernels", "--backend", "cuda")
        assert (done.returncode, done.stdout) == (3, "")
        assert "no GPU can be used" in done.stderr or "built without" in done.stderr
        pytest.skip("there is no GPU")
    done = run_steps(spmdcheck)
    assert done.returncode == 0, done.stdout


@pytest.mark.nightly
def test_the_steps_pass_in_the_emulator(spmdcheck):
    done = run_steps(spmdcheck, "--backend", "emulator", "--cases", 16, "--limit", 1800)
    assert "13 passed, 0 failed, 5 skipped; nothing ran on a GPU" in done.stdout, done.stdout + done.stderr
    assert "55 of 55 verdicts" in done.stdout


def test_the_steps_fit_in_thirteen_minutes_and_one_that_overruns_fails(spmdcheck, tmp_path):
    assert sum(step.seconds for step in gpu_test.steps(tmp_path)) < 13 * 60
    done = run_steps(spmdcheck, "--backend", "emulator", "--steps", "kernels", "--cases", 10**9, "--limit", 0.5)
    assert (done.returncode, "ran past its limit" in done.stdout) == (1, True)


def test_a_card_may_hide_a_race_but_not_a_wrong_value(tmp_path):
    parts = {part.name: part for part in gpu_test.planted(tmp_path)}
    report = {"backend": "cuda", "checks": 5, "results": [{"verdict": "holds"}]}
    assert parts["plain_add"].judge(report) == gpu_test.HIDDEN
    with pytest.raises(gpu_test.Failure, match="the emulator finds wrong_values"):
        parts["unstable_sort"].judge(report)


def test_a_step_that_exchanged_nothing_fails():
    result = {"verdict": "holds", "rule": gpu_test.EXCHANGING_RULE, "coverage": {"meshes": {"[1]": 5}}}
    with pytest.raises(gpu_test.Failure, match="nothing was exchanged"):
        gpu_test.holds_across_ranks({"backend": "cuda", "checks": 5, "results": [result]})


def test_the_bundle_runs_elsewhere_with_nothing_installed(root, build, mock, tools, tmp_path):
    subprocess.run([sys.executable, root / "scripts/gpu_bundle.py", build, tmp_path], check=True)
    with tarfile.open(tmp_path / "spmdcheck-gpu.tar.gz") as archive:
        archive.extractall(tmp_path / "else where", filter="data")
    bundle = tmp_path / "else where/spmdcheck-gpu"
    kept = {name: os.environ[name] for name in ("SPMDCHECK_MODULES", "PYTHONPATH", "MOCK_FOLDER")}
    path = {"PATH": f"{tools}:{os.path.dirname(sys.executable)}:{os.path.dirname(shutil.which('g++'))}"}
    flags = ["--steps", "emulator,cpu,nccl", "--cases", "8", "--limit", "300"]
    done = subprocess.run([bundle / "gpu-test", *flags], cwd="/", env=kept | path, capture_output=True, text=True)
    assert "3 passed, 0 failed, 0 skipped" in done.stdout, done.stdout + done.stderr
    assert "cuda (mock)" in done.stdout

    # The loader names each library that it starts.
    workloads = json.dumps([{"name": "t", "op": "topk", "attrs": {"k": 3}, "shapes": [[5, 301]]}])
    command = [bundle / "spmdcheck", "bench", "--workloads", "-", "--sweep", "none", "--cases", "8", "--time", "50ms"]
    debug = {"PATH": str(bundle), "LD_DEBUG": "libs", "LD_DEBUG_OUTPUT": str(tmp_path / "loader")}
    subprocess.run(command, cwd=tmp_path, env=debug, input=workloads, text=True, check=True)
    log = "".join(each.read_text() for each in tmp_path.glob("loader.*"))
    loaded = {Path(each) for each in re.findall(r"calling init: (.*/lib[^/\n]*)$", log, re.MULTILINE)}
    names = {each.name.split(".")[0]: each.parent == bundle / "bundled" for each in loaded}
    assert names["libbenchmark"]
    assert {name for name, is_bundled in names.items() if not is_bundled} <= {"libc", "libm", "libgcc_s", "libstdc++"}
