"""The package as a user gets it: built from a git URL, and run where there is nothing else."""

import importlib.util
import os
import shutil
import subprocess
import sys

import pytest

pytestmark = pytest.mark.slow


@pytest.mark.nightly
def test_a_wheel_from_a_git_url(root, package, tmp_path):
    def run(*command, cwd=tmp_path, status=0):
        done = subprocess.run(command, cwd=cwd, env=env, capture_output=True, text=True)
        assert done.returncode == status, done.stdout + done.stderr
        return done.stdout + done.stderr

    env = os.environ | {"TMPDIR": str(tmp_path), "REUSE_FROM": str(package.parent)}
    env["CMAKE_CXX_COMPILER_LAUNCHER"] = str(root / "tests/support/reuse-objects")
    env.pop("PYTHONPATH", None)
    source = tmp_path / "source"
    for name in run("git", "ls-files", "-z", "-co", "--exclude-standard", cwd=root).split("\0")[:-1]:
        if (root / name).exists():
            (source / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(root / name, source / name)
    for words in (["init"], ["add", "."], ["-c", "user.name=test", "-c", "user.email=", "commit", "-m", "Source"]):
        run("git", *words, cwd=source)
    run(sys.executable, "-m", "pip", "wheel", "--no-build-isolation", "--no-deps", f"git+file://{source}")
    shutil.rmtree(source)
    run(sys.executable, "-m", "venv", "env")
    run("env/bin/pip", "install", *tmp_path.glob("*.whl"))

    assert "refuted" in run("env/bin/spmdcheck", "check", "--rule", "sort(S(d)) -> S(d), S(d)", status=1)
    assert "holds" in run("env/bin/python", "-c", "import spmdcheck; print(spmdcheck.check('neg(S(d)) -> S(d)'))")
    kernel = ["--source", root / "examples/kernels/scatter_add.cu", "--op", "scatter_add", "--if", "input.ndim == 1"]
    assert "holds" in run("env/bin/spmdcheck", "kernels", *kernel, "--cases", "20")
    [installed] = tmp_path.glob("env/lib/*/site-packages/spmdcheck")
    if importlib.util.find_spec("torch"):
        run(sys.executable, "-c", "import spmdcheck, torch", cwd=installed.parent)
    libraries = run("ldd", installed / "spmdcheck", *installed.glob("_core*.so"))
    assert not any(name in libraries for name in ("libcuda", "libmpi", "libtorch", "not found"))
