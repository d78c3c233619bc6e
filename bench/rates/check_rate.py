"""Checks per second on speed.jsonl: one core against PyTorch's validator, two cores against one, and peak memory.

Usage: check_rate.py PROGRAM
Each figure is the median of rounds that take turns, so that a busy moment on the machine hits all of them alike.
"""

import importlib.util
import json
import statistics
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

HERE = Path(__file__).parent
ROUNDS = 9
CASES = 300_000


def measure(program: str, jobs: int) -> tuple[float, float]:
    """Checks per second of wall time, start-up included, and peak memory in MB."""
    command = [program, "check", str(HERE / "speed.jsonl"), "--json", f"--jobs={jobs}", f"--cases={CASES}"]
    start = time.perf_counter()
    done = subprocess.run(["time", "-f", "%M", *command], capture_output=True, text=True, check=True)
    return json.loads(done.stdout)["checks"] / (time.perf_counter() - start), int(done.stderr) / 1024


def side_by_side(program: str) -> float:
    """Of two separate one-thread runs at once: what the machine itself gives for a second core."""
    with ThreadPoolExecutor(2) as pool:
        return sum(rate for rate, _ in pool.map(measure, [program] * 2, [1, 1]))


def show(name: str, rates: list[float]) -> float:
    median = statistics.median(rates)
    print(f"{name:22}{median:12,.0f} checks/s  ({min(rates):,.0f} to {max(rates):,.0f})")
    return median


def main(program: str) -> None:
    has_torch = importlib.util.find_spec("torch") is not None
    runs: dict[int, list[tuple[float, float]]] = {1: [], 2: []}
    pairs, peer = [], []
    for _ in range(ROUNDS):
        for jobs, results in runs.items():
            results.append(measure(program, jobs))
        pairs.append(side_by_side(program))
        if has_torch:
            peer.append(float(subprocess.check_output([sys.executable, str(HERE / "peer_rate.py")], text=True)))

    one, two = (show(f"spmdcheck, --jobs {jobs}", [rate for rate, _ in results]) for jobs, results in runs.items())
    pair = show("two separate runs", pairs)
    if peer:
        print(f"one core is {one / show('PyTorch validator', peer):,.0f} times PyTorch's validator")
    else:
        print("PyTorch is not installed, so its validator was not timed")
    print(f"two cores are {two / one:.2f} times one; two separate runs are {pair / one:.2f} times one")
    print(f"peak memory is {max(memory for results in runs.values() for _, memory in results):.1f} MB")


if __name__ == "__main__":
    main(sys.argv[1])
