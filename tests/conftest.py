"""The program under test, for the tests that drive it from outside."""

import json
import os
import shutil
import subprocess
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
BUILD = Path(os.environ.get("SPMDCHECK_BUILD", ROOT / "build/release")).resolve()


# The tests ask for annotations where they want them.
os.environ.pop("GITHUB_ACTIONS", None)


class Program:
    path = BUILD / "spmdcheck"

    def __init__(self, folder):
        self.folder = folder

    def run(self, *args, stdin=""):
        command = [self.path, *map(str, args)]
        return subprocess.run(command, cwd=self.folder, input=stdin, capture_output=True, text=True, timeout=600)

    def start(self, *args):
        command = [self.path, *map(str, args)]
        return subprocess.Popen(command, cwd=self.folder, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True)

    def mpirun(self, *each):
        """One process for each list of arguments. A list may start with `-wdir` and a folder."""
        if not shutil.which("mpirun"):
            pytest.skip("there is no mpirun")
        command = ["mpirun", "--allow-run-as-root", "--oversubscribe"]
        for args in each:
            place = 2 if args[0] == "-wdir" else 0
            command += ["-n", "1", *args[:place], self.path, *args[place:], ":"]
        return subprocess.run(
            list(map(str, command[:-1])), cwd=self.folder, capture_output=True, text=True, timeout=300
        )

    def report(self, command, *args, **kwargs):
        done = self.run(command, "--json", *args, **kwargs)
        assert done.returncode in (0, 1), done.stderr
        report = json.loads(done.stdout)
        assert done.returncode == any(r["verdict"] != "holds" and not r.get("known") for r in report["results"])
        return report

    def check(self, *args, fix=False, **kwargs):
        return self.report("check", *args, *([] if fix else ["--no-fix"]), **kwargs)["results"]

    def eval(self, claims):
        done = self.run("eval", "-", stdin="\n".join(map(json.dumps, claims)))
        assert done.returncode == 0, done.stderr
        return [json.loads(line)["outputs"] for line in done.stdout.splitlines()]

    def errors(self, *args):
        done = self.run(*args)
        assert (done.returncode, done.stdout) == (2, ""), done.stderr
        return done.stderr

    def write(self, name, content):
        path = self.folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return name


@pytest.fixture(scope="session", autouse=True)
def _own_mpi_folder(tmp_path_factory):
    """Tests run side by side, and one mpirun removes the folder that another is about to use."""
    for name in ("OMPI_MCA_orte_tmpdir_base", "PRTE_MCA_prte_tmpdir_base"):
        os.environ[name] = str(tmp_path_factory.mktemp("mpi"))


@pytest.fixture
def spmdcheck(tmp_path):
    return Program(tmp_path)


@pytest.fixture
def root():
    return ROOT


@pytest.fixture
def build():
    return BUILD


@pytest.fixture
def data():
    return ROOT / "tests/data"
