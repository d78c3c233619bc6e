"""Runs the kernels on a real GPU, in steps that together take at most 13 minutes. It needs only Python's own library.

A step that this machine cannot run is skipped. `--backend emulator` rehearses those that can do without a GPU.
"""

import argparse
import contextlib
import importlib.util
import json
import math
import os
import shlex
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parents[1]
EXAMPLES = ROOT / "examples/kernels"
DATA = ROOT / "tests/data/kernels"
MPI_SETTINGS = {
    "OMPI_ALLOW_RUN_AS_ROOT": "1",
    "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM": "1",
    "OMPI_MCA_rmaps_base_oversubscribe": "1",
    "PRTE_MCA_rmaps_default_mapping_policy": ":oversubscribe",
}
# No rank can get this right by itself.
EXCHANGING_RULE = "topk(S(dim)) -> R, R"
# Wrong values that depend on what a register held, or on how threads contend.
BY_CHANCE = {"uninitialised_local", "no_retry"}
HIDDEN = "hidden"

Report = dict[str, Any]


class Failure(Exception):
    pass


def summary(report: Report) -> str:
    return f"{report['backend']}, {report['checks']} checks"


def holds(report: Report) -> str:
    if wrong := [each for each in report["results"] if each["verdict"] != "holds"]:
        lines = (f"{e['file']}: {e['verdict']}: {e['rule']}: {e.get('message') or e.get('notes')}" for e in wrong)
        raise Failure("\n".join([summary(report), *lines]))
    return summary(report)


def holds_across_ranks(report: Report) -> str:
    text = holds(report)
    results = [each for each in report["results"] if each["rule"].startswith(EXCHANGING_RULE)]
    ranks = max((math.prod(json.loads(mesh)) for each in results for mesh in each["coverage"]["meshes"]), default=1)
    if ranks < 2:
        raise Failure("nothing was exchanged between ranks")
    return f"{text}, up to {ranks} ranks"


def finds(*failures: str) -> Callable[[Report], str]:
    def judge(report: Report) -> str:
        found = [each.get("failure", each["verdict"]) for each in report["results"]]
        if not set(found) & set(failures):
            raise Failure(f"the planted fault gave {', '.join(found)}, and should give {failures[0]}")
        return summary(report)

    return judge


def is_timed(report: Report) -> str:
    errors = [f"{row['name']}: {row['error_message']}" for row in report["benchmarks"] if "error_message" in row]
    if errors or report["failures"]:
        raise Failure("\n".join(errors + [f"{each['file']}: {each.get('message')}" for each in report["failures"]]))
    return f"{report['context']['machine']}, {len(report['benchmarks'])} timings"


@dataclass
class Step:
    name: str
    about: str
    seconds: float
    words: list[str]
    judge: Callable[[Report], str] = holds
    cases: int = 200
    launcher: list[str] = field(default_factory=list)
    backend: str = ""
    """In place of the run's."""
    gpus: int = 0
    """That it needs, even in a rehearsal."""
    parts: "list[Step]" = field(default_factory=list)
    """They run side by side, in place of its own command."""


def agrees(failure: str | None, is_certain: bool) -> Callable[[Report], str]:
    """Judges a kernel that the emulator refutes. A GPU may hide a race or garbage, and skips tensors of gigabytes."""

    def judge(report: Report) -> str:
        if any(each["verdict"] == "refuted" for each in report["results"]):
            return summary(report)
        if is_certain and failure in ("wrong_values", "refused_launch", "unwritten_output"):
            raise Failure(f"the emulator finds {failure}, and here it is not refuted")
        return HIDDEN

    return judge


def planted(folder: Path) -> list[Step]:
    """The kernels that the tests hold the emulator to, at default settings."""
    tables = json.loads((DATA / "planted.json").read_text())
    right, faults = tables["right"], tables["faults"]
    for name, edit in json.loads((DATA / "faults.json").read_text()).items():
        path = DATA / f"{name}.cu"
        right[name] = [path, *shlex.split(path.read_text().splitlines()[0].removeprefix("// args:"))]
        faults[f"wrong_{name}"] = [name, *edit]

    def part(name: str, path: Path, flags: list[str], judge: Callable[[Report], str]) -> Step:
        return Step(name, "", 0, ["kernels", "--source", str(path), "--jobs", "2", *flags], judge, cases=0)

    parts = [part(name, ROOT / path, flags, holds) for name, (path, *flags) in right.items()]
    for name, (kernel, old, new, failure, *_) in faults.items():
        path, *flags = right[kernel]
        (folder / f"{name}.cu").write_text((ROOT / path).read_text().replace(old, new))
        parts.append(part(name, folder / f"{name}.cu", flags, agrees(failure, name not in BY_CHANCE)))
    return parts


def steps(folder: Path) -> list[Step]:
    def kernel(example: str, flags: list[str], name: str = "right", old: str = "", new: str = "") -> list[str]:
        text = (EXAMPLES / example).read_text()
        path = folder / f"{name}_{example}"
        path.write_text(text.replace(old, new))
        return ["kernels", "--source", str(path), *flags]

    def scatter(*edit: str) -> list[str]:
        return kernel("scatter_add.cu", ["--op", "scatter_add", "--if", "input.ndim == 1"], *edit)

    def topk(*edit: str) -> list[str]:
        return kernel("sharded_topk.cu", ["--rule", EXCHANGING_RULE, "--if", "dim == input.ndim - 1"], *edit)

    def sanitized(tool: str) -> Step:
        log = ["--log-file", str(folder / "sanitizer.log")]
        launcher = ["compute-sanitizer", "--tool", tool, "--error-exitcode", "3", *log]
        return Step(tool, f"compute-sanitizer's {tool}", 35, ["kernels", "--no-fork"], holds, 8, launcher, gpus=1)

    add = "atomicAdd(&out[index[i]], src[i])"
    racing = scatter("racing", add, "out[index[i]] += src[i]")
    illegal = scatter("illegal", add, "if (i > 0) out[i << 44] = 0; else " + add)
    refused = scatter("refused", ", 64, 0,", ", 2048, 0,")
    unsent = topk("unsent", "ncclAllGather(own, all, bytes, ncclChar, call.comm(), stream)", "(void)0")
    # The instructions that convert fp8 need an sm_89.
    instructions = ["kernels", "--source", str(DATA / "instructions.cu"), "-DNO_FP8_INSTRUCTIONS", "--op", "argsort"]
    instructions += ["--if", "input.shape == (1,) and input.dtype == 'float32'"]
    nccl, mpirun = ["kernels", "--comm", "nccl"], ["mpirun", "-n", "2"]
    bench = ["bench", "gather/rows", "topk/experts", "--sweep", "ranks", "--ranks", "2", "--time", "2s"]
    bench += ["--vs", "torch", "--python", sys.executable] if importlib.util.find_spec("torch") else []
    # The emulator sees the cause, and a GPU only what comes of it.
    lost = finds("wrong_values", "data_race")
    garbage = finds("wrong_values", "uninitialised_read")
    return [
        Step("emulator", "a user's kernel, in the emulator", 15, scatter(), backend="emulator"),
        Step("cpu", "the cpu kernels", 10, ["kernels", "topk"], holds_across_ranks, 20, backend="cpu"),
        Step("kernels", "the built-in kernels, over threads", 55, ["kernels"], holds_across_ranks, 100),
        Step("nccl", "the built-in kernels, over NCCL", 55, nccl, holds_across_ranks, 16),
        Step("mpi", "topk, over MPI", 15, ["kernels", "topk", "--comm", "mpi"], holds_across_ranks, 16, mpirun),
        Step("mpi-nccl", "topk, over NCCL under mpirun", 15, [*nccl, "topk"], holds_across_ranks, 16, mpirun, gpus=2),
        Step("source", "a user's kernel", 20, scatter()),
        Step("lost-update", "the same, with lost updates", 25, racing, lost),
        Step("illegal", "the same, with an illegal address", 40, illegal, finds("bad_access")),
        Step("launch", "the same, with too many threads", 20, refused, finds("refused_launch")),
        Step("instructions", "each PTX instruction, against the host", 40, instructions, cases=40),
        Step("sharded", "a user's sharded kernel", 30, topk(), holds_across_ranks),
        Step("unsent", "the same, without its all_gather", 30, unsent, garbage),
        Step("planted", "every planted kernel, against the emulator's verdict", 260, [], parts=planted(folder)),
        *map(sanitized, ["memcheck", "racecheck", "synccheck"]),
        Step("bench", "two workloads, with their baselines", 40, bench, is_timed, 8, gpus=1),
    ]


def gpu_count() -> int:
    try:
        listing = subprocess.run(["nvidia-smi", "-L"], capture_output=True, text=True, timeout=5).stdout
    except (OSError, subprocess.TimeoutExpired):
        return len(list(Path("/dev").glob("nvidia[0-9]*")))
    return sum(line.startswith("GPU ") for line in listing.splitlines())


def environment() -> dict[str, str]:
    """The compilers are this machine's, wherever the program was built, and python3 is the one that runs this."""
    path = [os.path.dirname(sys.executable), os.environ.get("PATH", os.defpath), "/usr/local/cuda/bin"]
    settings = MPI_SETTINGS | os.environ | {"PATH": os.pathsep.join(path)}
    for variable, name in (("SPMDCHECK_CXX", "g++"), ("SPMDCHECK_NVCC", "nvcc")):
        if (ROOT / "bundled").is_dir() and (found := shutil.which(name, path=settings["PATH"])):
            settings.setdefault(variable, found)
    return settings


def run_for(seconds: float, command: list[str], folder: Path) -> subprocess.CompletedProcess[str]:
    """Nothing that the command starts outlives it."""
    pipe = subprocess.PIPE
    with subprocess.Popen(
        command, cwd=folder, env=environment(), stdout=pipe, stderr=pipe, text=True, start_new_session=True
    ) as process:
        try:
            output, errors = process.communicate(timeout=seconds)
        except subprocess.TimeoutExpired:
            raise Failure(f"it ran past its limit of {seconds:g} s") from None
        finally:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
    return subprocess.CompletedProcess(command, process.returncode, output, errors)


def obstacle(step: Step, backend: str, gpus: int) -> str:
    if gpus < max(step.gpus, backend == "cuda"):
        return "it needs two GPUs" if gpus else "there is no GPU"
    if step.launcher and not shutil.which(step.launcher[0], path=environment()["PATH"]):
        return f"there is no {step.launcher[0]}"
    return ""


def run(step: Step, options: argparse.Namespace, gpus: int, folder: Path) -> tuple[str, str]:
    """How the step ended, and on what or why."""
    backend, seconds = step.backend or options.backend, options.limit or step.seconds
    if reason := obstacle(step, backend, gpus):
        return "skipped", reason
    if step.parts:
        return run_parts(step, options, gpus, folder)
    flags = ["--json", "--backend", backend, *(["--cases", str(options.cases or step.cases)] if step.cases else [])]
    log = folder / "sanitizer.log"
    log.write_text("")
    try:
        # A build or a machine may lack MPI or the cpu kernels, and the GPU is none the worse.
        if step.backend == "cpu" or step.launcher[:1] == ["mpirun"]:
            began = time.monotonic()
            part = ["--backend", "cpu"] if step.backend == "cpu" else ["--comm", "mpi"]
            probe = run_for(seconds, [options.program, "kernels", "gather", "--cases", "1", *part], folder)
            if probe.returncode == 3:
                return "skipped", probe.stderr.strip()
            seconds -= time.monotonic() - began
        done = run_for(seconds, [*step.launcher, options.program, *step.words, *flags], folder)
        if done.returncode not in (0, 1) or not done.stdout.startswith("{"):
            raise Failure(f"status {done.returncode}\n{done.stderr}{log.read_text()}")
        return "passed", step.judge(json.loads(done.stdout))
    except Failure as failure:
        return "FAILED", str(failure)


def run_parts(step: Step, options: argparse.Namespace, gpus: int, folder: Path) -> tuple[str, str]:
    deadline = time.monotonic() + (options.limit or step.seconds)

    def run_part(part: Step) -> tuple[str, str]:
        left = deadline - time.monotonic()
        own = argparse.Namespace(**vars(options) | {"limit": left})
        return run(part, own, gpus, folder) if left > 0 else ("FAILED", "there was no time left for it")

    with ThreadPoolExecutor(max((os.cpu_count() or 1) // 2, 1)) as pool:
        endings = dict(zip((part.name for part in step.parts), pool.map(run_part, step.parts), strict=True))
    failed = [f"{name}: {detail}" for name, (ending, detail) in endings.items() if ending != "passed"]
    hidden = [name for name, (_, detail) in endings.items() if detail == HIDDEN]
    text = f"{len(endings) - len(failed) - len(hidden)} of {len(endings)} verdicts are the emulator's"
    text += f"; hidden here: {', '.join(hidden)}" if hidden else ""
    return "FAILED" if failed else "passed", "\n".join([text, *failed])


def main() -> int:
    with tempfile.TemporaryDirectory() as folder:
        known = {step.name: step for step in steps(Path(folder))}
        parser = argparse.ArgumentParser(
            description=__doc__,
            epilog="steps:\n" + "\n".join(f"  {s.name:13}{s.seconds:3} s  {s.about}" for s in known.values()),
            formatter_class=argparse.RawDescriptionHelpFormatter,
        )
        parser.add_argument("program", type=lambda name: os.path.abspath(shutil.which(name) or name))
        parser.add_argument("--steps", metavar="A,B", type=lambda text: text.split(","), help="only these")
        parser.add_argument("--backend", default="cuda", choices=["cuda", "emulator"])
        parser.add_argument("--cases", type=int, help="for each kernel and rule, in place of each step's own")
        parser.add_argument("--limit", metavar="SECONDS", type=float, help="in place of each step's own")
        options = parser.parse_args()
        if unknown := [name for name in options.steps or [] if name not in known]:
            parser.error(f"there is no step {unknown[0]!r}; the steps are {', '.join(known)}")
        if not shutil.which(options.program):
            parser.error(f"{options.program} is not a program")
        gpus = gpu_count() if options.backend == "cuda" else 0
        endings = []
        for name in options.steps or known:
            began = time.monotonic()
            ending, detail = run(known[name], options, gpus, Path(folder))
            print(f"{ending:8}{name:12}{time.monotonic() - began:3.0f} s  {detail}", flush=True)
            endings.append(ending)
    counts = ", ".join(f"{endings.count(ending)} {ending.lower()}" for ending in ("passed", "FAILED", "skipped"))
    print(counts + ("" if gpus else "; nothing ran on a GPU"))
    return 1 if "FAILED" in endings else 0


if __name__ == "__main__":
    sys.exit(main())
