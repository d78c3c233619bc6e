"""Each way to block a merge goes red on a wrong rule, and green without it."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import yaml

pytestmark = pytest.mark.slow

RIGHT = "sort(S(d)) -> S(d), S(d) if d != dim\n"
WRONG = "sort(S(d)) -> S(d), S(d)\n"
TOOLS = Path(sys.executable).parent
COMMIT = ["git", "-c", "user.name=test", "-c", "user.email=test@example.invalid", "commit", "-qm", "Snapshot"]


def run(*command, cwd, **env):
    return subprocess.run(
        command, cwd=cwd, env=os.environ | env, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True
    )


def repository(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)
    for command in (["git", "init", "-q"], ["git", "add", "."], COMMIT):
        subprocess.run(command, cwd=folder, check=True)
    return folder


def test_a_wrong_rule_in_the_catalog_turns_ci_red(root, build, tmp_path):
    # The real script and Makefile, with the program as built, and every other step left out.
    for name in (".ci/run", "Makefile", "scripts/install-packages", "rules/catalog/sorting.rules"):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(root / name, tmp_path / name)
    (tmp_path / "build/release").mkdir(parents=True)
    (tmp_path / "build/release/spmdcheck").symlink_to(build / "spmdcheck")
    (tmp_path / "make").write_text(f'#!/bin/sh\nexec {shutil.which("make")} -o program -o lint -o test "$@"')
    (tmp_path / "make").chmod(0o755)

    def ci():
        return run(".ci/run", cwd=tmp_path, PATH=f"{tmp_path}:{os.environ['PATH']}", MAKEFLAGS="")

    assert ci().returncode == 0
    with (tmp_path / "rules/catalog/sorting.rules").open("a") as catalog:
        catalog.write(WRONG)
    done = ci()
    assert done.returncode != 0
    assert "1 refuted" in done.stdout


@pytest.mark.parametrize(("rules", "known", "status"), [(RIGHT, "", 0), (WRONG, "", 1), (WRONG, "known list", 0)])
def test_the_action(root, build, tmp_path, rules, known, status):
    action = yaml.safe_load((root / "action.yml").read_text())
    name = "-my $(touch ran); rules.rules"
    (tmp_path / name).write_text(rules + "row_sum(S(0)) -> S(0)")
    (tmp_path / "known list").write_text(WRONG)
    inputs = {key: spec.get("default") for key, spec in action["inputs"].items()}
    inputs |= {"paths": name + "\n", "known": known, "options": "--cases 50\n--seed 3"}
    inputs |= {"program": str(build / "spmdcheck"), "plugins": str(build / "tests/own_op/row_sum.so")}
    step = action["runs"]["steps"][-1]
    env = {key: inputs.get(value.strip("${} ").removeprefix("inputs."), "") for key, value in step["env"].items()}
    env |= {"GITHUB_ACTIONS": "true", "GITHUB_ACTION_PATH": str(root), "RUNNER_TEMP": str(tmp_path)}
    done = run("bash", "-c", step["run"], cwd=tmp_path, GITHUB_OUTPUT="out", GITHUB_STEP_SUMMARY="summary", **env)

    assert done.returncode == status, done.stdout
    assert (f"::error file={name},line=1," in done.stdout) == bool(status)
    assert "seed 3" in (tmp_path / "summary").read_text()
    outputs = dict(line.split("=", 1) for line in (tmp_path / "out").read_text().splitlines())
    assert outputs.keys() == action["outputs"].keys()
    assert all(Path(path).exists() for path in outputs.values())
    assert not (tmp_path / "ran").exists()


def test_actionlint_knows_the_actions_inputs(root, tmp_path):
    workflow = (root / ".github/workflows/ci.yml").read_text()
    files = {"action.yml": (root / "action.yml").read_text(), ".github/workflows/ci.yml": workflow}
    assert run(TOOLS / "actionlint", cwd=repository(tmp_path, files)).returncode == 0
    (tmp_path / ".github/workflows/ci.yml").write_text(workflow.replace("paths:", "path:"))
    assert 'input "path" is not defined in action' in run(TOOLS / "actionlint", cwd=tmp_path).stdout


@pytest.mark.parametrize(("rules", "status"), [(RIGHT, 0), (WRONG, 1)])
def test_the_pre_commit_hook(root, build, tmp_path, rules, status):
    hooks = repository(tmp_path / "hooks", {".pre-commit-hooks.yaml": (root / ".pre-commit-hooks.yaml").read_text()})
    project = repository(tmp_path / "project", {"my.rules": rules, "notes.txt": "not a rule"})
    env = {"PATH": f"{build}:{os.environ['PATH']}", "PRE_COMMIT_HOME": str(tmp_path / "cache")}
    done = run(TOOLS / "pre-commit", "try-repo", hooks, "spmdcheck-gate", "--all-files", cwd=project, **env)
    assert done.returncode == status, done.stdout
    assert ("my.rules:1: refuted" if status else "Passed") in done.stdout
