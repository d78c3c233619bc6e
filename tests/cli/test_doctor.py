"""`doctor` tells a part that works from one that does not."""

import json
import sys

import pytest


def part(spmdcheck, name):
    done = spmdcheck.run("doctor", name, "--json")
    [found] = json.loads(done.stdout)["parts"]
    assert done.returncode == (not found["usable"])
    assert ("mend" in found) == (not found["usable"])
    return found


@pytest.mark.parametrize(
    ("source", "detail"),
    [
        ("__version__ = '2.14.1+cpu'", "2.14.1+cpu"),
        ("__version__ = '2.7.1'", "it is version 2.7.1"),
        ("raise OSError('a library is missing')", "OSError: a library is missing"),
    ],
)
def test_a_framework_is_imported(spmdcheck, monkeypatch, source, detail):
    spmdcheck.write("site/spmdcheck.py", "__version__ = '0.1'")
    spmdcheck.write("site/torch.py", source)
    spmdcheck.write("torch.py", "raise SystemExit('the current folder is not looked in')")
    monkeypatch.setenv("PYTHONPATH", str(spmdcheck.folder / "site"))
    monkeypatch.setenv("SPMDCHECK_PYTHON", sys.executable)
    found = part(spmdcheck, "torch")
    assert (found["usable"], found["detail"]) == (detail == "2.14.1+cpu", detail)
    assert found["usable"] or found["mend"] == f"{sys.executable} -m pip install 'torch>=2.8'"


@pytest.mark.slow
def test_the_emulator_needs_compilers_that_work(spmdcheck, monkeypatch):
    assert part(spmdcheck, "emulator")["detail"].endswith("nvcc")
    monkeypatch.setenv("SPMDCHECK_NVCC", "/bin/false")
    assert "SPMDCHECK_NVCC" in part(spmdcheck, "emulator")["mend"]
    monkeypatch.setenv("SPMDCHECK_CXX", "no-such-compiler")
    assert part(spmdcheck, "emulator")["mend"] == "apt install g++"


def test_what_is_lacking_fails_only_if_it_is_named(spmdcheck, monkeypatch):
    for name in ("PYTHON", "CXX", "FUZZER"):
        monkeypatch.setenv(f"SPMDCHECK_{name}", "/bin/false")
    done = spmdcheck.run("doctor")
    assert done.returncode == 0, done.stderr
    assert all(line in done.stdout for line in ("yes  rules", "no   fuzzer", "no   jax", "$ apt install g++"))
    assert spmdcheck.run("doctor", "rules", "fuzzer").returncode == 1
    assert "emulator" in spmdcheck.errors("doctor", "emulater")
