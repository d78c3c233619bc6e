"""Times the CPU kernels against PyTorch on workloads that are drawn from a seed. It exits with 0 if the aims are met.

A workload under the least ratio is excused if it runs near the copy rate. It still counts in the mean.
"""

import argparse
import itertools
import json
import math
import random
import statistics
import sys
import tempfile
from typing import Any

from aims import Aim, Rows, bench, ratio

Workload = dict[str, Any]

FEWEST_ELEMENTS = 2**18
MOST_ELEMENTS = 2**23
NEAR_COPY_RATE = 0.8
LEAST_RATIO = 1.2
MEAN_RATIO = 3

DTYPES = {"float32": 4, "bfloat16": 1, "int64": 1}
PATTERNS = {"uniform": 4, "same_along_rows": 2, "half_on_one_slot": 1, "all_on_one_slot": 1}


def between(rng: random.Random, low: float, high: float) -> int:
    """Each order of magnitude is as likely as any other."""
    return max(round(math.exp(rng.uniform(math.log(low), math.log(high)))), 1)


def weighted(rng: random.Random, weights: dict[str, int]) -> str:
    return rng.choices(list(weights), list(weights.values()))[0]


def draw_shape(rng: random.Random, ndim: int) -> list[int]:
    """No size is under 2, and half of the shapes are made of powers of two."""
    spare = math.log2(between(rng, FEWEST_ELEMENTS, MOST_ELEMENTS)) - ndim
    cuts = [0, *sorted(rng.uniform(0, spare) for _ in range(ndim - 1)), spare]
    if rng.random() < 0.5:
        cuts = [round(cut) for cut in cuts]
    return [round(2 ** (1 + end - begin)) for begin, end in itertools.pairwise(cuts)]


def draw_norm(rng: random.Random, op: str) -> Workload:
    shape = draw_shape(rng, rng.choice([3, 4, 4, 5]))
    channels, instances = shape[1:2], shape[:2]
    shapes = [shape, channels, channels] if op == "instance_norm" else [shape, shape, channels, instances, instances]
    return {"shapes": shapes, "dtype": weighted(rng, DTYPES | {"int64": 0})}


def draw_along_dim(rng: random.Random, op: str) -> Workload:
    shape = draw_shape(rng, rng.choice([1, 2, 2, 2, 3, 3]))
    dim = rng.randrange(len(shape))
    attrs: dict[str, Any] = {"dim": dim}
    workload = {"attrs": attrs, "dtype": weighted(rng, DTYPES)}
    fewer = between(rng, 1, shape[dim])
    short = [fewer if d == dim else size for d, size in enumerate(shape)]
    if op in ("sort", "argsort"):
        attrs |= {"descending": rng.random() < 0.5, "stable": rng.random() < 0.5}
        return workload | {"shapes": [shape]}
    if op == "topk":
        attrs |= {"k": fewer, "largest": rng.random() < 0.5, "sorted": rng.random() < 0.5}
        return workload | {"shapes": [shape]}
    if op in ("sort_backward", "topk_backward"):
        return workload | {"shapes": [shape, shape] if op == "sort_backward" else [short, short, shape]}
    target, index = rng.choice([(shape, short), (short, shape)])
    if op == "scatter_reduce":
        attrs |= {"reduce": rng.choice(["sum", "prod", "mean", "amax", "amin"]), "include_self": rng.random() < 0.5}
    shapes = {"gather": [target, index], "gather_backward": [index, target, index]}.get(op, [target, index, index])
    return workload | {"shapes": shapes, "index": weighted(rng, PATTERNS)}


def draw(seed: int, count: int) -> list[Workload]:
    """The ops take turns, and each forward op has twice the turns of a backward one."""
    forward = ["gather", "scatter_add", "scatter_reduce", "topk", "sort", "argsort", "instance_norm"]
    backward = ["gather_backward", "topk_backward", "sort_backward", "instance_norm_backward"]
    rng = random.Random(seed)
    return [
        {"name": f"{op}/{number}", "op": op}
        | (draw_norm if op.startswith("instance_norm") else draw_along_dim)(rng, op)
        for number, op in zip(range(count), itertools.cycle(forward + backward + forward))
    ]


def describe(workload: Workload) -> str:
    attrs = [f"{name}={value}" for name, value in workload.get("attrs", {}).items()]
    shapes = dict.fromkeys(map(str, workload["shapes"]))
    return " ".join([workload["name"], workload["dtype"], *shapes, *attrs, workload.get("index", "")]).rstrip()


def judge(workloads: list[Workload], rows: Rows) -> list[Aim]:
    """Prints a line for each workload."""
    speeds, unexcused = [], []
    for workload in workloads:
        ours = f"{workload['name']}/base"
        speed = ratio(rows, f"{workload['name']}/torch/base", ours)
        if speed is None:
            print(f"{'unmeasured':28}{describe(workload)}")
            continue
        speeds.append(speed)
        of_copy = rows[ours]["copy_fraction"]
        if speed < LEAST_RATIO and of_copy >= NEAR_COPY_RATE:
            figure = f"{of_copy:.0%} of the copy rate"
        else:
            figure = f"{speed:.2f} times"
            unexcused.append(speed)
        print(f"{figure:28}{describe(workload)}")
    whole = len(speeds) == len(workloads)
    mean = statistics.geometric_mean(speeds) if whole else None
    least = min(unexcused, default=math.inf) if whole else None
    return [
        Aim("geometric mean, times PyTorch's speed", mean, MEAN_RATIO),
        Aim("least, times PyTorch's speed", least, LEAST_RATIO),
    ]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("program", nargs="?", help="spmdcheck; without it, the workloads are printed as JSON")
    parser.add_argument("--seed", type=int, required=True)
    parser.add_argument("--count", type=int, default=50)
    options = parser.parse_args()
    if options.count < 1:
        parser.error("--count must be at least 1")
    workloads = draw(options.seed, options.count)
    if options.program is None:
        print(json.dumps(workloads))
        return 0
    command = [options.program, "bench", "--threads", "2", "--vs", "torch", "--python", sys.executable]
    with tempfile.TemporaryDirectory() as apart:
        flags = ["--workloads", "-", "--sweep", "none", "--cases", "100", "--history", apart]
        results = judge(workloads, bench(*command, *flags, given=json.dumps(workloads)))
    print(*results, sep="\n")
    return 0 if all(aim.ending == "met" for aim in results) else 1


if __name__ == "__main__":
    sys.exit(main())
