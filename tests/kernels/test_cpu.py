import json

import pytest


def test_every_cpu_kernel_holds(spmdcheck):
    report = spmdcheck.report("kernels", "--backend", "cpu", "--cases", 40)
    assert report["backend"] == "cpu"
    assert {result["verdict"] for result in report["results"]} == {"holds"}
    assert len({result["file"] for result in report["results"]}) == 12


@pytest.mark.slow  # Open MPI leaks, which the sanitizer would report.
def test_cpu_kernels_talk_over_mpi(spmdcheck):
    done = spmdcheck.mpirun(*[["kernels", "topk", "--backend", "cpu", "--comm", "mpi", "--cases", 20, "--json"]] * 3)
    assert done.returncode == 0, done.stderr
    report = json.loads(done.stdout)
    assert (report["backend"], report["comm"]) == ("cpu", "mpi")
    assert any("[3]" in result["coverage"]["meshes"] for result in report["results"])


def test_a_wrong_cpu_kernel_is_refuted(spmdcheck, build, monkeypatch):
    monkeypatch.setenv("SPMDCHECK_CPU_KERNELS", str(build / "tests/libspmdcheck_faulty_cpu_kernels.so"))
    monkeypatch.setenv("FAULT", "always")
    report = spmdcheck.report("kernels", "gather", "--backend", "cpu", "--cases", 20)
    assert {result["verdict"] for result in report["results"]} == {"refuted"}
