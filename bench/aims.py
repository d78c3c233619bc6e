"""Times the default workloads, and sets the results against the project's aims. It exits with 0 if all are met.

It needs only Python's own library. The aims against PyTorch are measured if this Python has it.
"""

import argparse
import json
import math
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

Rows = dict[str, dict[str, Any]]

MOST_ELEMENTS = 2**26


@dataclass
class Aim:
    what: str
    figure: float | None
    bound: float
    is_least: bool = True

    @property
    def ending(self) -> str:
        if self.figure is None:
            return "unmeasured"
        return "met" if (self.figure >= self.bound if self.is_least else self.figure <= self.bound) else "MISSED"

    def __str__(self) -> str:
        figure = "" if self.figure is None else f"{self.figure:.3g}, "
        return f"{self.ending:12}{self.what}: {figure}aim at {'least' if self.is_least else 'most'} {self.bound:g}"


def ratio(rows: Rows, above: str, below: str, key: str = "real_time") -> float | None:
    first, second = (rows.get(name, {}).get(key) for name in (above, below))
    return None if first is None or second is None else float(first / second)


def growing(workloads: list[dict[str, Any]]) -> Iterator[dict[str, Any]]:
    """Each at up to ten times its size, as the limit on a tensor allows, and at a tenth of that.

    A tensor that is indexed along the dim that grows stays as it is, or it would be in cache at one size only.
    """
    for workload in workloads:
        shapes = workload["shapes"]
        fixed = "index" in workload and workload["attrs"]["dim"] == 0
        grows = [len(shape) == len(shapes[0]) and (i > 0 or not fixed) for i, shape in enumerate(shapes)]
        last = [shape for shape, grown in zip(shapes, grows, strict=True) if grown][-1]
        rows = min(last[0], MOST_ELEMENTS // math.prod(last[1:]) // 10)
        for name, first in (("small", rows), ("large", 10 * rows)):
            sized = [[first, *shape[1:]] if grown else shape for shape, grown in zip(shapes, grows, strict=True)]
            yield workload | {"name": f"{name}:{workload['name']}", "shapes": sized}


def aims(rows: Rows, backend: str) -> Iterator[Aim]:
    bases = {
        row["workload"]: row for name, row in rows.items() if name == f"{row['workload']}/base" and ":" not in name
    }
    speeds = {name: ratio(rows, f"{name}/torch/base", f"{name}/base") for name in bases}
    for name, speed in speeds.items():
        doubles = name.startswith("topk/") or name == "scatter_add/hot"
        yield Aim(f"{name}, times PyTorch's speed", speed, 0.9 if backend == "cpu" else 2 if doubles else 1)
    sent = ratio(rows, "topk/vocab/ranks:4", "topk/vocab/gather_first/ranks:4", "bytes_communicated")
    yield Aim("topk/vocab on 4 ranks, bytes sent over gathering's", sent, 0.01, is_least=False)
    if backend == "cuda":
        yield Aim("instance_norm/image, over the copy rate", bases["instance_norm/image"].get("copy_fraction"), 0.8)
        return
    known = [speed for speed in speeds.values() if speed is not None]
    mean = statistics.geometric_mean(known) if len(known) == len(speeds) else None
    yield Aim("geometric mean, times PyTorch's speed", mean, 2)
    scratch = max(row["scratch_bytes"] / row["input_bytes"] for row in bases.values())
    yield Aim("most scratch memory, over the inputs", scratch, 2, is_least=False)
    for name in bases:
        growth = ratio(rows, f"large:{name}/base", f"small:{name}/base")
        yield Aim(f"{name}, time for ten times the elements", growth, 13, is_least=False)


def bench(*command: str, given: str = "") -> Rows:
    done = subprocess.run([*command, "--json"], input=given, stdout=subprocess.PIPE, text=True)
    if done.returncode != 0:
        failures = json.loads(done.stdout)["failures"] if done.returncode == 1 else []
        sys.exit("\n".join([*(f"{each['file']}: {each.get('message')}" for each in failures), "bench failed"]))
    run = json.loads(done.stdout)
    print(f"{run['context']['machine']}; copies at {run['context']['copy_bytes_per_second'] / 1e9:.1f} GB/s")
    for row in run["benchmarks"]:
        if "error_message" in row:
            print(f"{row['name']} is not timed: {row['error_message']}")
    return {row["name"]: row for row in run["benchmarks"]}


def has_torch(backend: str) -> bool:
    check = "import torch" + ("; assert torch.cuda.is_available()" if backend == "cuda" else "")
    return subprocess.run([sys.executable, "-c", check], capture_output=True).returncode == 0


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("program")
    parser.add_argument("--backend", required=True, choices=["cpu", "cuda"])
    options = parser.parse_args()
    command = [options.program, "bench", "--backend", options.backend, "--cases", "100"]
    command += ["--threads", "2"] if options.backend == "cpu" else []
    baseline = ["--vs", "torch", "--python", sys.executable] if has_torch(options.backend) else []
    if not baseline:
        print(f"{sys.executable} has no PyTorch for {options.backend}, so nothing is timed against it")

    rows = bench(*command, "topk/vocab", "--sweep", "ranks", "--ranks", "4")
    if options.backend == "cpu":
        pairs = list(growing(json.loads(Path(__file__).with_name("workloads.json").read_text())))
        with tempfile.TemporaryDirectory() as apart:
            flags = ["--workloads", "-", "--sweep", "none", "--time", "30s", "--history", apart]
            rows |= bench(*command, *flags, given=json.dumps(pairs))
    rows |= bench(*command, *baseline, "--sweep", "size")
    results = list(aims(rows, options.backend))
    print(*results, sep="\n")
    return 0 if all(aim.ending == "met" for aim in results) else 1


if __name__ == "__main__":
    sys.exit(main())
