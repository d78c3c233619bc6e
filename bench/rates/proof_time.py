"""How long `prove` takes on the catalog and on each of its rules, and `gate` on each claim at model size.

Usage: proof_time.py PROGRAM
Every time is that of the whole command, with its start-up and its search.
"""

import json
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

CLAIMS = Path(__file__).parents[2] / "tests/data/proofs"
RULES_APART = 5


def measure(program: str, *words: str, stdin: str = "") -> tuple[float, float, list[dict[str, Any]]]:
    """Seconds, the peak memory of any one process in MB, and the results."""
    command = ["time", "-f", "%M", program, *words, "--json"]
    with tempfile.TemporaryDirectory() as folder:
        start = time.perf_counter()
        done = subprocess.run(command, cwd=folder, input=stdin, capture_output=True, text=True, check=False)
        return time.perf_counter() - start, int(done.stderr.split()[-1]) / 1024, json.loads(done.stdout)["results"]


def main(program: str) -> None:
    seconds, memory, results = measure(program, "prove")
    proved = sum(bool(each.get("proved")) for each in results)
    print(f"the catalog: {proved} of {len(results)} proved in {seconds:.1f} s and {memory:.0f} MB")
    times = [measure(program, "prove", "--rule", each["rule"])[0] for each in results[::RULES_APART]]
    print(f"one rule, of {len(times)}: median {statistics.median(times):.3f} s, longest {max(times):.2f} s")
    lines = [line for path in sorted(CLAIMS.glob("*.jsonl")) for line in path.read_text().splitlines()]
    claims = [measure(program, "gate", "-", stdin=line) for line in lines]
    longest, most = (max(each[at] for each in claims) for at in (0, 1))
    print(f"a claim at model size, of {len(claims)}: at most {longest:.2f} s and {most:.0f} MB")


if __name__ == "__main__":
    main(str(Path(sys.argv[1]).resolve()))
