"""Follows pages of the docs: writes the files that they give, runs their commands, and compares what is printed."""

import os
import re
import subprocess

import pytest

pytestmark = pytest.mark.slow

BLOCK = re.compile(r"(?:In `(?P<file>[^`]+)`:\n\n)?```(?P<language>\w*)\n(?P<text>.*?)```", re.DOTALL)
# A command goes on to the next line only inside quotes.
STEP = re.compile(r"^\$ (?P<command>(?:[^'\n]|'[^']*')+)\n(?P<shown>(?:(?!\$ ).*\n)*)", re.MULTILINE)


def follow(page, folder, **env):
    """Returns the number of commands. `...` stands for anything."""
    count = 0
    for block in BLOCK.finditer(page):
        if block["file"]:
            (folder / block["file"]).write_text(block["text"])
        for step in STEP.finditer(block["text"] if block["language"] == "console" else ""):
            command = ["bash", "-c", f"exec 2>&1; {step['command']}"]
            printed = subprocess.run(command, cwd=folder, env=os.environ | env, capture_output=True, text=True).stdout
            wanted = ".*".join(map(re.escape, re.split(r"^\.\.\.$\n?|\.\.\.", step["shown"].strip(), flags=re.M)))
            assert re.fullmatch(wanted, printed.strip(), re.DOTALL), f"$ {step['command']}\n{printed}"
            count += 1
    return count


def test_from_nothing_to_a_gated_rule(root, build, tmp_path):
    prefix, folder = tmp_path / "prefix", tmp_path / "project"
    subprocess.run(["cmake", "--install", build, "--prefix", prefix], check=True, capture_output=True)
    folder.mkdir()
    assert follow((root / "docs/adding-an-op.md").read_text(), folder, PATH=f"{prefix}/bin:{os.environ['PATH']}") == 6


@pytest.mark.parametrize("page", ["emulator.md", "inference.md", "planning.md", "proofs.md"])
def test_examples(root, build, tmp_path, page):
    assert follow((root / "docs" / page).read_text(), tmp_path, PATH=f"{build}:{os.environ['PATH']}") > 0


def test_a_stale_example_would_be_seen(tmp_path):
    with pytest.raises(AssertionError):
        follow("```console\n$ echo one; echo two\n...\nthree\n```", tmp_path)
