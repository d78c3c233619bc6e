"""Times the default `spmdcheck audit torch`, and says which of the silent faults in docs/faults.md it misses.

usage: python bench/rates/audit_time.py [--listed] SEED...

With --listed, only the ops that have such a fault are audited. Each op gets the same cases either way.
"""

import ctypes
import json
import os
import re
import resource
import subprocess
import sys
import tempfile
from typing import Any

# Each is the ops that have it, and a pattern for a finding's id, example and message, joined by spaces.
FAULTS = {
    "gather": ("gather", r"Shard-output"),
    "scatter_add": ("scatter_add", r"Shard-output"),
    "amax with keepdim": ("amax,amin", r"^(?!.*backward).*keepdim=True"),
    "the position of argmax": ("argmax,argmin", r"should be"),
    "topk from the cache": ("topk", r"after-other-k"),
    "scale_grad_by_freq": ("embedding", r"backward scale_grad_by_freq"),
    "vector_norm of a Partial": ("vector_norm", r"inf.*input +P\(m"),
    "vector_norm, backward": ("vector_norm", r"backward.*inf"),
    "logsumexp": ("logsumexp", r"has shape"),
    "matmul": ("matmul", r"has shape"),
    "t_": ("t", r"in-place"),
    "squeeze_": ("squeeze", r"in-place"),
    "index_add_": ("index_add", r"Shard-input.*in-place"),
    "layer_norm_backward": ("layer_norm", r"native_layer_norm_backward"),
    "a tie in amax, backward": ("amax,amin", r"backward"),
    "the shape of argmax": ("argmax,argmin", r"has shape"),
    "convolution of a Partial": ("conv1d,conv2d", r"Partial-input"),
    "convolution of a shard": ("conv1d,conv2d", r"Shard-input"),
    "grouped heads": ("_scaled_dot_product_flash_attention,_scaled_dot_product_cudnn_attention", r"Shard-input"),
    "_foreach_norm": ("_foreach_norm", r"inf.*P\(m"),
    "item": ("item", r"Partial-input"),
    "mean into a Partial": ("mean", r"out_ +P\(avg"),
    "integers that become floats": ("add,sub,cat,stack", r"dtype.*int64"),
    "a strided shard is moved wrongly": ("", r"redistribution"),
}


def missed(findings: list[dict[str, Any]]) -> list[str]:
    def shows(finding: dict[str, Any], ops: str, pattern: str) -> bool:
        text = " ".join(finding[key] for key in ("id", "example", "message")).replace("\n", " ")
        return (not ops or finding["op"] in ops.split(",")) and bool(re.search(pattern, text))

    silent = [each for each in findings if each["kind"] == "wrong_value"]
    return [name for name, fault in FAULTS.items() if not any(shows(each, *fault) for each in silent)]


def cpu_seconds() -> float:
    """Of every process that has ended, ranks that outlived their worker among them."""
    try:
        while True:
            os.wait()
    except ChildProcessError:
        return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])


def main(words: list[str]) -> int:
    ctypes.CDLL(None).prctl(36, 1, 0, 0, 0)  # PR_SET_CHILD_SUBREAPER
    only = ["--ops", ",".join(ops for ops, _ in FAULTS.values() if ops)] * ("--listed" in words)
    status = 0
    for seed in [word for word in words if word != "--listed"] or ["0"]:
        before = cpu_seconds()
        with tempfile.TemporaryDirectory() as folder:
            command = [sys.executable, "-m", "spmdcheck", "audit", "torch", "--json", "--seed", seed, *only]
            done = subprocess.run([*command, "--failures", folder], stdout=subprocess.PIPE, check=False)
        if done.returncode > 1:
            return done.returncode
        report = json.loads(done.stdout)
        lacking, cases = missed(report["findings"]), sum(each["cases"] for each in report["ops"])
        print(f"seed {seed}: {report['seconds']:.0f} s, {cpu_seconds() - before:.0f} CPU s, {cases} cases,", end=" ")
        print(f"{len(FAULTS) - len(lacking)} of {len(FAULTS)} faults", *lacking, sep="\n  missed: ", flush=True)
        status |= bool(lacking)
    return status


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
