"""Times check_kernel on a row kernel and a matmul, and the emulator against Triton's interpreter."""

import os
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path

KERNELS = Path(__file__).parents[2] / "tests/data/triton"
CHECK = """
from spmdcheck.torch import check_kernel
{}
result = check_kernel(*subject)
print(result.verdict, "on", result.checks, "cases", end="")
"""
SUBJECTS = {
    "layer norm": "import layer_norm_padding as m; subject = m.kernel, m.reference, m.inputs",
    "matmul": "from faults import RIGHT; subject = RIGHT['matmul_in_float16']",
}
# The first call compiles, and is not counted.
CALL = """
import os, time, torch, faults, layer_norm_padding, swiglu_backward
from spmdcheck._kernels import launches, run
if not os.environ.get("TRITON_INTERPRET"):
    launches.emulate_triton(os.getcwd())
x, half = torch.randn(64, 1000), torch.randn(256, 256).half()
times = []
for _ in range(4):
    launches.Current.launches = launches.Launches(most_steps=10**9, fresh=(state := run.Run()).fresh)
    with run.garbage_in_empty(0xFF, state), run.chosen_config(1, state):
        start = time.perf_counter()
        {}
        times.append(time.perf_counter() - start)
print(min(times[1:]))
"""
CALLS = {
    "layer norm, [64, 1000]": "layer_norm_padding.kernel(x, x[0], x[1])",
    "softmax, [64, 1000]": "faults.rows('softmax', x)",
    "swiglu, [64, 1000]": "swiglu_backward.kernel(x, x)",
    "matmul, float16, 256 cubed": "faults.matmul(half, half)",
}


def printed_by(code: str, **variables: str) -> str:
    """In a new folder."""
    with tempfile.TemporaryDirectory() as folder:
        path = os.pathsep.join([str(KERNELS), *map(os.path.abspath, sys.path[1:])])
        settings = os.environ | {"PYTHONPATH": path, "PYTHONWARNINGS": "ignore"} | variables
        return subprocess.check_output([sys.executable, "-c", code], cwd=folder, env=settings, text=True)


def main() -> None:
    for name, subject in SUBJECTS.items():
        start = time.monotonic()
        verdict = printed_by(CHECK.format(subject))
        megabytes = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss / 1024
        print(f"{name:28}{verdict} in {time.monotonic() - start:.1f} s, in at most {megabytes:.0f} MB", flush=True)
    for name, call in CALLS.items():
        own, theirs = (float(printed_by(CALL.format(call), **each)) for each in ({}, {"TRITON_INTERPRET": "1"}))
        print(f"{name:28}{1e3 * own:.1f} ms, against {1e3 * theirs:.0f} ms: {theirs / own:.1f} times", flush=True)


if __name__ == "__main__":
    main()
