"""The Python package, as the build folder has it."""

import json
import os
import subprocess
import sys

import pytest


class Python:
    def __init__(self, folder, package):
        self.folder = folder
        self.env = os.environ | {"PYTHONPATH": os.pathsep.join(map(str, [folder, package]))}

    def run(self, *args):
        command = [sys.executable, *map(str, args)]
        return subprocess.run(command, cwd=self.folder, env=self.env, capture_output=True, text=True, timeout=900)

    def audit(self, *args, before=""):
        """`before` is Python to run first, in the same process, which is how a fault is planted."""
        code = f"{before}\nfrom spmdcheck.__main__ import main\nmain()"
        return self.run("-c", code, "audit", *args)

    def report(self, *args, **named):
        done = self.audit(*args, "--json", **named)
        assert done.returncode in (0, 1), done.stderr
        report = json.loads(done.stdout)
        assert done.returncode == any(not each["known"] for each in report["findings"])
        return report


@pytest.fixture
def package(build):
    if not (build / "python/spmdcheck").exists():
        pytest.skip("this build has no Python package")
    return build / "python"


@pytest.fixture
def python(tmp_path, package):
    return Python(tmp_path, package)


@pytest.fixture
def api(package, monkeypatch):
    monkeypatch.syspath_prepend(package)
    return __import__("spmdcheck")
