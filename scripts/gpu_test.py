"""Runs the kernels on real GPUs, in every way that this machine allows. It needs only Python's own library.

Without a GPU, every step is reported as skipped. `--backend emulator` rehearses the steps that need none.
"""

import argparse
import json
import math
import os
import shutil
import subprocess
import sys
import tempfile
from dataclasses import dataclass, field
from pathlib import Path

EXAMPLES = Path(__file__).resolve().parents[1] / "examples/kernels"
SANITIZER_CASES = "24"

# NCCL takes processes on one GPU for peers only if each seems to be a host of its own. They talk over loopback.
SHARE_ONE_GPU = (
    "NCCL_HOSTID=rank$OMPI_COMM_WORLD_RANK$PMI_RANK NCCL_NET=Socket NCCL_SOCKET_IFNAME=lo "
    'NCCL_P2P_DISABLE=1 NCCL_SHM_DISABLE=1 exec "$@"'
)
MPI_SETTINGS = {
    "OMPI_ALLOW_RUN_AS_ROOT": "1",
    "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM": "1",
    "OMPI_MCA_rmaps_base_oversubscribe": "1",
    "PRTE_MCA_rmaps_default_mapping_policy": ":oversubscribe",
}


@dataclass
class Step:
    name: str
    flags: list[str]
    launcher: list[str] = field(default_factory=list)
    verdict: str = "holds"
    needs_gpu: bool = False


def gpu_count() -> int:
    if not shutil.which("nvidia-smi"):
        return 0
    listing = subprocess.run(["nvidia-smi", "-L"], capture_output=True, text=True).stdout
    return sum(line.startswith("GPU ") for line in listing.splitlines())


def steps(folder: Path, gpus: int) -> list[Step]:
    scatter = ["--op", "scatter_add", "--if", "input.ndim == 1"]
    topk = ["--rule", "topk(S(dim)) -> R, R", "--if", "dim == input.ndim - 1"]
    topk += ["--source", str(EXAMPLES / "sharded_topk.cu")]
    wrong = folder / "lost_updates.cu"
    right = (EXAMPLES / "scatter_add.cu").read_text()
    wrong.write_text(right.replace("atomicAdd(&out[index[i]], src[i])", "out[index[i]] += src[i]"))
    processes = ["mpirun", "-n", str(gpus)] if gpus > 1 else ["mpirun", "-n", "2", "sh", "-c", SHARE_ONE_GPU, "sh"]
    sanitized = [
        Step(
            f"compute-sanitizer {tool}",
            ["--no-fork", "--cases", SANITIZER_CASES],
            ["compute-sanitizer", "--tool", tool, "--error-exitcode", "3", "--log-file", str(folder / "sanitizer.log")],
            needs_gpu=True,
        )
        for tool in ("memcheck", "racecheck", "synccheck")
    ]
    return [
        Step("built-in kernels, threads", []),
        Step("built-in kernels, NCCL in one process", ["--comm", "nccl"]),
        Step("built-in kernels, MPI", ["--comm", "mpi"], ["mpirun", "-n", "4"]),
        Step("built-in kernels, NCCL with a process a rank", ["--comm", "nccl"], processes, needs_gpu=True),
        Step("a user's kernel", ["--source", str(EXAMPLES / "scatter_add.cu"), *scatter]),
        Step("a user's kernel with a planted fault", ["--source", str(wrong), *scatter], verdict="refuted"),
        Step("a user's sharded kernel", topk),
        Step("a user's sharded kernel, with a process a rank", topk, processes, needs_gpu=True),
        *sanitized,
    ]


def run(step: Step, command: list[str], folder: Path) -> tuple[str, str]:
    """How the step ended, and on what or why."""
    if step.launcher and not shutil.which(step.launcher[0]):
        return "skipped", f"there is no {step.launcher[0]}"
    done = subprocess.run(
        [*step.launcher, *command, *step.flags], capture_output=True, text=True, env=MPI_SETTINGS | os.environ
    )
    if "was built without" in done.stderr and "CUDA Toolkit, which" not in done.stderr:
        return "skipped", next(line for line in done.stderr.splitlines() if "was built without" in line)
    if done.returncode not in (0, 1) or not done.stdout.startswith("{"):
        log = folder / "sanitizer.log"
        return "FAILED", f"status {done.returncode}\n{done.stderr}{log.read_text() if log.exists() else ''}"
    report = json.loads(done.stdout)
    if wrong := [result for result in report["results"] if result["verdict"] != step.verdict]:
        details = (
            f"{result['file']}: {result['verdict']}: {result['rule']}: {result.get('message')}" for result in wrong
        )
        return "FAILED", "\n".join([report["backend"], *details])
    meshes = [json.loads(mesh) for result in report["results"] for mesh in result.get("coverage", {}).get("meshes", {})]
    ranks = f", up to {max(map(math.prod, meshes))} ranks" if meshes else ""
    return "passed", f"{report['backend']}, {report['checks']} checks{ranks}"


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("program")
    parser.add_argument("--backend", default="cuda", choices=["cuda", "emulator"])
    parser.add_argument("--cases", help="for each kernel and rule")
    options = parser.parse_args()
    command = [options.program, "kernels", "--json", "--backend", options.backend]
    command += ["--cases", options.cases] if options.cases else []
    gpus = gpu_count() if options.backend == "cuda" else 0
    endings = []
    with tempfile.TemporaryDirectory() as folder:
        for step in steps(Path(folder), gpus):
            can_run = gpus > 0 or (options.backend == "emulator" and not step.needs_gpu)
            ending, detail = run(step, command, Path(folder)) if can_run else ("skipped", "there is no GPU")
            print(f"{ending:8}{step.name}: {detail}", flush=True)
            endings.append(ending)
    print(", ".join(f"{endings.count(ending)} {ending.lower()}" for ending in ("passed", "FAILED", "skipped")))
    return 1 if "FAILED" in endings else 0


if __name__ == "__main__":
    sys.exit(main())
