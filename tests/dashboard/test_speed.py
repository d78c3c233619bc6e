"""Which timings are compared, and which are never shown."""

import json

import pytest
from bench_runs import bench_run, timing

# No other number in the page has these digits.
TOO_GOOD = 0.731957


@pytest.fixture
def history(spmdcheck):
    return lambda *runs: [spmdcheck.write(f".spmdcheck/history/{-i}.json", run) for i, run in enumerate(runs)]


@pytest.fixture
def failure(dashboard, spmdcheck):
    """A real counterexample to cumsum, as if the built-in kernel had given it."""
    [result] = spmdcheck.check("--rule", "cumsum(S(d)) -> S(d)")
    return result | {"file": "cumsum", "backend": "cpu"}


def changes(machine):
    return {each["workload"]: each["change"] for each in machine["timings"] if "change" in each}


def timed(data):
    return [
        (each["run"], each["workload"], each["implementation"])
        for machine in data["machines"]
        for each in machine["timings"]
        if "seconds" in each
    ]


def test_the_latest_run_is_compared_with_the_last_of_other_code(dashboard, history):
    def run(day, times, **context):
        return bench_run(day, [timing(name, time) for name, time in zip("abc", times, strict=True)], **context)

    history(run(1, [9, 9, 9]), run(2, [1, 1, 1]), run(3, [2, 1, 0.5]), run(4, [2, 1, 0.5], commit="c0ffee3"))
    [machine] = dashboard.data()["machines"]
    assert changes(machine) == {"a": "slower", "b": "same", "c": "faster"}
    assert [run["date"][8:10] for run in machine["runs"]] == ["01", "02", "03", "04"]


def test_other_machines_and_other_calls_are_never_compared(dashboard, history):
    history(
        bench_run(1, [timing("a", 1)]),
        bench_run(2, [timing("a", 5)], machine="another"),
        bench_run(3, [timing("a", 5)], threads=1),
        bench_run(4, [timing("a", 5)], backend="cuda"),
        bench_run(5, [timing("a", 5, call="a(float32 [9])")]),
    )
    machines = dashboard.data()["machines"]
    assert [(len(each["runs"]), changes(each)) for each in machines] == [(2, {}), (1, {}), (1, {}), (1, {})]


def test_a_kernel_that_stands_refuted_shows_no_number_in_any_run(dashboard, history, failure):
    timings = [timing("cumsum/a", TOO_GOOD), timing("cumsum/a", 2, "torch"), timing("sort/a", 1)]
    history(bench_run(1, timings), bench_run(2, timings, [failure]))
    data = dashboard.data()
    assert timed(data) == [(run, *each) for run in (0, 1) for each in (("cumsum/a", "torch"), ("sort/a", "spmdcheck"))]
    assert "731957" not in dashboard.page.read_text()
    assert [each["verdict"] for each in data["subjects"]] == ["refuted"]


def test_a_mended_kernel_lacks_only_the_commit_at_which_it_was_wrong(dashboard, history, failure):
    history(
        bench_run(1, [timing("cumsum/a", 1)]),
        bench_run(2, [timing("cumsum/a", TOO_GOOD)], commit="c0ffee3"),
        bench_run(3, [], [failure]),
        bench_run(4, [timing("cumsum/a", 1), timing("cumsum/a", 1, variant="ranks:2")]),
    )
    data = dashboard.data()
    assert [run for run, _, _ in timed(data)] == [0, 3, 3]
    assert (data["subjects"], changes(data["machines"][0])) == ([], {"cumsum/a": "same"})


def test_what_the_emulator_refutes_has_no_gpu_time(dashboard, spmdcheck, history, failure):
    report = spmdcheck.report("check", "--rule", "neg(R) -> R", "--cases", 100)
    spmdcheck.write(".spmdcheck/kernels.json", json.dumps(report | {"results": [failure | {"backend": "emulator"}]}))
    on_gpu = [timing("cumsum/a", TOO_GOOD), timing("cumsum/mine", 1, "source")]
    history(bench_run(1, [timing("cumsum/a", 1)]), bench_run(2, on_gpu, backend="cuda"))
    assert timed(dashboard.data()) == [(0, "cumsum/mine", "source"), (0, "cumsum/a", "spmdcheck")]
    assert "731957" not in dashboard.page.read_text()


def test_a_machine_that_slowed_down_is_no_regression(dashboard, history):
    history(bench_run(1, [timing("a", 1)]), bench_run(2, [timing("a", 2)], copy_bytes_per_second=5e9))
    assert changes(dashboard.data()["machines"][0]) == {"a": "too noisy"}


@pytest.mark.slow
def test_real_runs_of_a_kernel_that_breaks_and_is_mended(dashboard, spmdcheck, build, monkeypatch):
    workload = {"name": "g", "op": "gather", "attrs": {"dim": 1}, "shapes": [[16, 7919], [16, 40]]}
    flags = ["--workloads", spmdcheck.write("w.json", json.dumps([workload])), "--cases", 10, "--time", "20ms"]
    monkeypatch.setenv("SPMDCHECK_CPU_KERNELS", str(build / "tests/libspmdcheck_faulty_cpu_kernels.so"))

    def bench(day, *more):
        """With a date of its own, since a date is only to the second."""
        run = dashboard.save(f"{day}.json", "bench", *flags, "--history", "elsewhere", *more)
        run["context"]["date"] = f"2026-01-0{day}T00:00:00Z"
        spmdcheck.write(f".spmdcheck/{day}.json", json.dumps(run))
        data = dashboard.data()
        assert data["skipped"] == []
        return sorted({run for run, _, _ in timed(data)}), [each["verdict"] for each in data["subjects"]]

    assert bench(1, "--sweep", "dtype") == ([0], [])
    monkeypatch.setenv("FAULT", "timed_bfloat16")
    assert bench(2, "--sweep", "dtype") == ([], ["refuted"])
    # This run passes, but only because it leaves out the variant.
    assert bench(3, "--sweep", "none") == ([], ["refuted"])
    monkeypatch.delenv("FAULT")
    assert bench(4, "--sweep", "dtype") == ([0, 2, 3], [])


def test_a_run_that_was_also_printed_with_a_comparison_counts_once(dashboard, history):
    run = bench_run(1, [timing("a", 1)])
    history(run, json.dumps(json.loads(run) | {"comparison": []}))
    assert len(dashboard.data()["sources"]) == 1
