"""Fails unless `spmdcheck kernels` reaches every line and branch of the CUDA kernels, as gcov counts them.

Usage: kernel_coverage.py BUILD_FOLDER

A template counts as reached if any of its instances is. Lines on the path of an exception are left out.
"""

import json
import os
import re
import subprocess
import sys
from collections import defaultdict
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
KERNELS = ROOT / "kernels/cuda"
# The search seldom draws an index with eight dims that are all longer than 1.
RARE_CASE = ROOT / "tests/data/kernels/eight_dims.json"
# A throw, the test of a dtype just before one, and a destructor, which is also inlined where exceptions pass.
ERROR_PATH = re.compile(r"\bthrow\b|return f\(__nv_bfloat16|cudaFreeAsync")

Line = tuple[Path, int]


def counts(folder: Path) -> tuple[dict[Line, int], dict[tuple[Line, int], int]]:
    lines: dict[Line, int] = defaultdict(int)
    branches: dict[tuple[Line, int], int] = defaultdict(int)
    for data in folder.glob("*.gcda"):
        report = json.loads(subprocess.check_output(["gcov", "--json-format", "--stdout", "-b", data], cwd=ROOT))
        for file in report["files"]:
            path = (ROOT / file["file"]).resolve()
            if path.parent != KERNELS:
                continue
            text = path.read_text().splitlines()
            for line in file["lines"]:
                where = (path, line["line_number"])
                if ERROR_PATH.search(text[where[1] - 1]):
                    continue
                lines[where] += line["count"]
                for number, branch in enumerate(line["branches"]):
                    if not branch["throw"]:
                        branches[where, number] += branch["count"]
    return lines, branches


def main(build: Path) -> int:
    folder = build.resolve() / "kernels/counted_kernels"
    for data in folder.glob("*.gcda"):
        data.unlink()
    environment = os.environ | {"SPMDCHECK_EMULATED_KERNELS": f"{folder}.so"}
    for flags in ([], ["--replay", str(RARE_CASE)]):
        command = [str(build / "spmdcheck"), "kernels", *flags]
        run = subprocess.run(command, env=environment, stdout=subprocess.PIPE, text=True)
        print(run.stdout if run.returncode else run.stdout.splitlines()[-1])
        if run.returncode:
            return 1
    lines, branches = counts(folder)
    missed = {where for where, count in lines.items() if count == 0}
    missed |= {where for (where, _), count in branches.items() if count == 0}
    for path, number in sorted(missed):
        print(
            f"{path.relative_to(ROOT)}:{number}: not fully reached: {path.read_text().splitlines()[number - 1].strip()}"
        )
    for name, reached in (("lines", list(lines.values())), ("branches", list(branches.values()))):
        print(f"{sum(map(bool, reached))} of {len(reached)} {name} reached")
    return 1 if missed or not lines else 0


if __name__ == "__main__":
    sys.exit(main(Path(sys.argv[1])))
