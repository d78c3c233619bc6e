"""The time and memory that `check_sharded` and `check_module` take at default settings, start-up included.

Usage: program_time.py, with the package on PYTHONPATH. It exits with 1 if a verdict is wrong or an aim is missed.
"""

import contextlib
import os
import re
import subprocess
import sys
import tempfile
import time
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
AIMS = {"refuted": 20, "holds": 45}
MOST_MEGABYTES = 2000
CHECK = """
import importlib, sys
from spmdcheck.torch import check_module, check_sharded
p = importlib.import_module(sys.argv[1])
if hasattr(p, "RULE"):
    result = check_sharded(p.sharded, p.reference, p.inputs, p.RULE)
else:
    result = check_module(getattr(p, "build", None) or p.Llama, p.parallelize, p.inputs, p.MESHES, vars(p).get("step"))
print(result.verdict, result.checks)
"""


def megabytes_of(pid: int) -> float:
    """With its descendants. A page that they share counts once."""
    with contextlib.suppress(OSError):
        own = re.findall(r"^Pss: +(\d+)", Path(f"/proc/{pid}/smaps_rollup").read_text(), re.M)
        children = Path(f"/proc/{pid}/task/{pid}/children").read_text().split()
        return sum(map(int, own)) / 1024 + sum(megabytes_of(int(each)) for each in children)
    return 0


def meets_aims(program: Path, wanted: str) -> bool:
    path = os.pathsep.join([str(program.parent), os.path.abspath(os.environ.get("PYTHONPATH", "."))])
    env = os.environ | {"PYTHONPATH": path, "FAULT": str(int(wanted == "refuted"))}
    start, peak, command = time.monotonic(), 0.0, [sys.executable, "-c", CHECK, program.stem]
    with (
        tempfile.TemporaryDirectory() as folder,
        subprocess.Popen(command, cwd=folder, env=env, stdout=subprocess.PIPE, text=True) as process,
    ):
        while process.poll() is None:
            peak = max(peak, megabytes_of(process.pid))
            time.sleep(0.25)
        verdict, cases = process.communicate()[0].split()
    seconds = time.monotonic() - start
    print(f"{program.stem:26}{verdict:9}{cases:>4} cases{seconds:7.1f} s{peak:7.0f} MB", flush=True)
    return verdict == wanted and seconds < AIMS[wanted] and peak < MOST_MEGABYTES


def main() -> int:
    files = [each for each in sorted(ROOT.glob("tests/data/programs/*.py")) if "FAULT =" in each.read_text()]
    runs = [(each, wanted) for each in files for wanted in AIMS] + [(ROOT / "examples/programs/llama.py", "holds")]
    return [meets_aims(*run) for run in runs].count(False) > 0


if __name__ == "__main__":
    sys.exit(main())
