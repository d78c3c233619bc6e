"""Which tests scripts/test_near.py picks."""

import subprocess
from pathlib import Path

import test_near
from test_near import NEAR, pick


def folders(*paths):
    return {Path(file).parent.name for file in pick(paths)[1]}


def test_a_source_picks_the_suites_and_files_of_its_folders():
    suites, _ = pick(["rules/rule.h"])
    assert {"Rule", "Plans"} <= set(suites)
    assert "Tensor" not in suites
    assert folders("rules/rule.h") == {"rules", "cli"}
    assert folders("bench/dashboard/page.cpp", "Makefile") == {"dashboard", "package"}
    assert "tests/package/test_walkthroughs.py" in pick(["docs/planning.md"])[1]


def test_a_test_picks_itself_and_a_fixture_picks_its_users(root):
    assert pick(["tests/cli/test_gate.py", "tests/rules/planner_test.cpp"]) == (["Plans"], ["tests/cli/test_gate.py"])
    assert folders("tests/kernels/conftest.py") == {"kernels"}
    assert len(pick(["tests/conftest.py"])[1]) == len(list(root.glob("tests/*/test_*.py")))
    assert pick(["tests/cli/test_deleted.py", "CHANGELOG.md"]) == pick([]) == ([], [])


def test_the_table_names_only_what_exists(root):
    for start, places in NEAR.items():
        assert list(root.glob(start.rstrip("/") + "*")), start
        assert all((root / "tests" / place).exists() for place in places), start


def test_changes_include_untracked_files_and_both_ends_of_a_move(tmp_path, monkeypatch):
    monkeypatch.setattr(test_near, "ROOT", tmp_path)
    commit = "git -c user.name=test -c user.email=test@example.invalid commit -m Start"
    script = f"git init && echo 1 > kept && echo 2 > old && git add . && {commit} && git mv old moved && touch new"
    subprocess.run(script, shell=True, cwd=tmp_path, check=True, capture_output=True)
    assert sorted(test_near.changed("HEAD")) == ["moved", "new", "old"]
