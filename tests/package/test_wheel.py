"""The wheel, in a fresh environment outside the checkout, with no compiler on the PATH.

SPMDCHECK_WHEEL names one that is already built. These tests download its dependencies.
"""

import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

pytestmark = [pytest.mark.slow, pytest.mark.nightly]

ROOT = Path(__file__).parents[2]
RIGHT = "sort(S(d)) -> S(d), S(d) if d != dim"
WRONG = "sort(S(d)) -> S(d), S(d)"
CLAIM = {"op": "neg", "mesh": [2], "inputs": [{"shape": [4], "placements": ["S(0)"]}]}
# What every Linux has, by the rules of manylinux.
RUNTIMES = r"(ld-linux[\w-]*|lib(c|m|z|dl|rt|util|resolv|pthread|gcc_s|stdc\+\+))\.so"


class Environment:
    def __init__(self, folder, wheel):
        self.folder, self.wheel = folder, wheel
        subprocess.run([sys.executable, "-m", "venv", folder / "env"], check=True)
        self.install(wheel)
        [self.package] = folder.glob("env/lib/*/site-packages/spmdcheck")

    def install(self, what):
        subprocess.run([self.folder / "env/bin/pip", "install", "--quiet", what], check=True)

    def run(self, *words, status=0, program="env/bin/spmdcheck", **env):
        env = {"HOME": str(self.folder), "PATH": "/nowhere"} | env
        done = subprocess.run([program, *map(str, words)], cwd=self.folder, env=env, capture_output=True, text=True)
        assert done.returncode == status, done.stdout + done.stderr
        return done.stdout if status < 2 else done.stderr

    def libraries(self, log):
        """What the loader started in the package's own programs, from outside the package."""
        texts = [path.read_text() for path in log.parent.iterdir()]
        own = [text.rsplit("needed by spmdcheck", 1)[-1] for text in texts if "needed by spmdcheck" in text]
        assert own
        paths = {path for text in own for path in re.findall(r"calling init: (/.*)", text)}
        return {Path(each).name for each in paths if not each.startswith(("/proc/", str(self.folder)))}


@pytest.fixture(scope="module")
def installed(tmp_path_factory):
    folder = tmp_path_factory.mktemp("wheel")
    wheel = os.environ.get("SPMDCHECK_WHEEL")
    if not wheel:
        subprocess.run(["make", "wheel", f"DIST={folder}"], cwd=ROOT, check=True)
        [wheel] = folder.glob("*.whl")
    assert re.search(r"-cp310-abi3-manylinux_2_\d+_", Path(wheel).name)
    return Environment(folder, Path(wheel).resolve())


def test_each_command(installed, tmp_path):
    def run(*words, status=0):
        return installed.run(*words, status=status, LD_DEBUG="files", LD_DEBUG_OUTPUT=str(tmp_path / "log"))

    def save(name, *words):
        (installed.folder / name).write_text(run(*words, "--json"))
        return name

    (installed.folder / "claim.json").write_text(json.dumps(CLAIM))
    assert "refuted" in run("check", "--rule", WRONG, status=1)
    assert "proved for every size" in run("prove", "--rule", RIGHT)
    assert "1 holds" in run("merge", save("gate.json", "gate", "--rule", RIGHT, "--shard", "1/1"))
    assert "neg(P(max)) -> P(min)" in run("infer", "neg")
    assert "S(0)" in run("plan", "claim.json")
    assert "outputs" in run("eval", "claim.json")
    assert "sort(" in run("ops", "sort")
    assert "caught" in run("mutate", "--rule", RIGHT, "--cases", 100, "--recheck", 0)
    assert "holds" in run("fuzz", "--rule", RIGHT, "--cases", 2000, "--jobs", 1)
    assert "holds" in run("kernels", "gather", "--backend", "cpu", "--cases", 10)
    timed = save("bench.json", "bench", "gather/dense", "--threads", 1, "--sweep", "none", "--cases", 10)
    run("report", "gate.json", timed)
    assert "Chart.js v" in (installed.folder / "spmdcheck-report.html").read_text()
    assert [each for each in installed.libraries(tmp_path / "log") if not re.match(RUNTIMES, each)] == []


def test_the_package(installed):
    code = f"import spmdcheck; print(spmdcheck.prove({RIGHT!r})); print(open('/proc/self/maps').read())"
    shown = installed.run("-c", code, program="env/bin/python")
    assert "proved for every size" in shown
    assert all(f"{installed.package}/bundled/{name}.so" in shown for name in ("libz3", "libdw", "libelf"))
    source = ROOT / "python/spmdcheck"
    wanted = [each for pattern in ("*.py", "*.pyi", "*.in", "py.typed") for each in source.rglob(pattern)]
    assert [each for each in wanted if not (installed.package / each.relative_to(source)).exists()] == []
    libraries = [each for each in installed.package.glob("bundled/*") if each.suffix != ".copyright"]
    assert all(Path(f"{each}.copyright").exists() for each in libraries)
    for framework in ("torch", "paddle", "jax"):
        [sentence] = installed.run("audit", framework, status=3).splitlines()
        assert "is not installed" in sentence


def test_the_doctor_names_what_is_lacking(installed):
    parts = {each["name"]: each for each in json.loads(installed.run("doctor", "--json"))["parts"]}
    assert all(parts[name]["usable"] for name in ("rules", "fuzzer", "cpu"))
    assert not [name for name, part in parts.items() if "built without" in part.get("detail", "")]
    assert parts["emulator"]["mend"] == "apt install g++"
    assert parts["torch"]["mend"].startswith(f"{installed.folder}/env/bin/python")


@pytest.mark.parametrize("is_released", [False, True])
def test_the_action_installs_it(installed, tmp_path, is_released):
    (tmp_path / "my.rules").write_text(WRONG)
    (tmp_path / "gh").write_text('#!/bin/bash\n[[ $3 == v1 ]] && cp "$RELEASED" "${@: -1}"')
    (tmp_path / "gh").chmod(0o755)
    env = dict.fromkeys(("GATE_KNOWN", "GATE_PLUGINS", "GATE_OPTIONS", "GATE_PROGRAM", "GATE_WHEEL", "GATE_REF"), "")
    env |= {"GATE_REF": "v1", "RELEASED": installed.wheel} if is_released else {"GATE_WHEEL": installed.wheel}
    env |= {"GATE_PATHS": "my.rules", "GATE_REPOSITORY": "OWNER/spmdcheck", "RUNNER_TEMP": tmp_path}
    env |= {"GITHUB_OUTPUT": "out", "GITHUB_STEP_SUMMARY": "summary", "PATH": f"{tmp_path}:{os.environ['PATH']}"}
    done = subprocess.run([ROOT / "scripts/gate-action"], cwd=tmp_path, env=os.environ | env)
    assert done.returncode == 1
    assert "1 refuted" in (tmp_path / "summary").read_text()


@pytest.mark.skipif(not shutil.which("git"), reason="pre-commit needs git")
def test_the_pre_commit_hook_of_the_docs(installed, tmp_path):
    pytest.importorskip("pre_commit")
    [config] = re.findall(r"```yaml\n(repos:\n  - repo: local.*?)```", (ROOT / "docs/gate.md").read_text(), re.DOTALL)
    (tmp_path / ".pre-commit-config.yaml").write_text(config.replace("WHEEL", str(installed.wheel)))
    (tmp_path / "my.rules").write_text(WRONG)
    subprocess.run("git init -q && git add .", shell=True, cwd=tmp_path, check=True)
    command = [sys.executable, "-m", "pre_commit", "run", "--all-files"]
    env = os.environ | {"PRE_COMMIT_HOME": str(installed.folder / "hooks")}
    done = subprocess.run(command, cwd=tmp_path, env=env, capture_output=True, text=True)
    assert (done.returncode, "my.rules:1: refuted" in done.stdout) == (1, True), done.stdout


@pytest.mark.skipif(not shutil.which("g++"), reason="nvcc needs g++")
def test_the_cuda_extra_brings_nvcc(installed):
    installed.install(f"{installed.wheel}[cuda]")
    [nvcc] = installed.package.parent.glob("nvidia/*/bin/nvcc")
    kernel = ["--source", ROOT / "examples/kernels/scatter_add.cu", "--op", "scatter_add", "--if", "input.ndim == 1"]
    assert "holds" in installed.run("kernels", *kernel, "--cases", 20, PATH="/usr/bin:/bin", SPMDCHECK_NVCC=str(nvcc))
