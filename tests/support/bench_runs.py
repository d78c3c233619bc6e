"""Benchmark runs with chosen times, in the format of the history folder."""

import json


def timing(workload, milliseconds, implementation="spmdcheck", variant="base", **more):
    kind, _, value = variant.partition(":")
    elements = int(1_000_000 * (float(value) if kind == "size" else 1))
    return {
        "name": f"{workload}/{variant}",
        "workload": workload,
        "op": workload.partition("/")[0],
        "implementation": implementation,
        "variant": variant,
        "call": f"{workload.partition('/')[0]}(float32 [{elements}])",
        "dtype": value if kind == "dtype" else "float32",
        "index": value if kind == "index" else "uniform",
        "ranks": int(value) if kind == "ranks" else 1,
        "elements": elements,
        "bytes": 8 * elements,
        "samples": [milliseconds * (1 + step / 1000) for step in range(-3, 4)],
    } | more


def sweeps(workload, milliseconds):
    times = {"base": 1, "size:0.01": 0.02, "size:0.1": 0.09, "size:4": 4.5, "dtype:bfloat16": 1.3}
    times |= {"index:all_on_one_slot": 3, "index:half_on_one_slot": 2, "index:same_along_rows": 0.8}
    timings = [
        timing(workload, milliseconds * time * factor, implementation, variant)
        for variant, time in times.items()
        for implementation, factor in (("spmdcheck", 1), ("torch", 1.5))
    ]
    return timings + [
        timing(workload, milliseconds * factor * ranks**0.5, implementation, f"ranks:{ranks}", bytes_communicated=4096)
        for ranks in (2, 4)
        for implementation, factor in (("spmdcheck", 1), ("gather_first", 2))
    ]


def bench_run(day, timings, failures=(), **context):
    usual = {"spmdcheck_format": 1, "date": f"2026-01-{day:02}T09:00:00Z", "commit": f"c0ffee{day}"}
    usual |= {"machine": "a test's", "backend": "cpu", "threads": 2, "copy_bytes_per_second": 1e10}
    return json.dumps({"context": usual | context, "benchmarks": timings, "failures": failures})
