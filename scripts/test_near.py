"""Runs the quick tests near a change, in build/release or $SPMDCHECK_BUILD. It builds nothing."""

import argparse
import os
import re
import subprocess
import sys
from collections.abc import Iterable
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
DOCS = ["cli/test_commands.py", "package/test_walkthroughs.py", "python/test_own_ops.py"]
# What to run under tests/, by how a changed path starts. The first match counts, and "" is everything.
NEAR = {
    "core/": ["core", "props"],
    "oracles/": ["oracles", "props"],
    "rules/": ["rules", "cli"],
    "kernels/": ["kernels"],
    "props/subjects/kernels/": ["props", "kernels"],
    "props/plan/": ["rules", "cli"],
    "props/": ["props", "cli"],
    "fuzz/": ["fuzz"],
    "bench/dashboard/": ["dashboard"],
    "bench/": ["bench"],
    "cli/": ["cli"],
    "python/": ["python"],
    "examples/": ["kernels/test_command.py", "package"],
    "docs/": DOCS,
    "README.md": ["cli/test_commands.py", "kernels/test_command.py"],
    "CHANGELOG.md": [],
    "scripts/browser.py": ["dashboard"],
    "tests/data/release_": ["package/test_released_files.py"],
    "tests/data/kernels/": ["kernels"],
    "tests/data/": [""],
    "tests/support/": [""],
}


def changed(base: str) -> list[str]:
    commands = (["diff", "--name-only", "--no-renames", base, "--"], ["ls-files", "--others", "--exclude-standard"])
    return [
        path for args in commands for path in subprocess.check_output(["git", *args], cwd=ROOT, text=True).splitlines()
    ]


def is_test(path: Path) -> bool:
    return path.match("test_*.py") or path.match("*_test.cpp")


def places_near(path: str) -> list[str]:
    for start, places in NEAR.items():
        if path.startswith(start):
            return places
    parts = Path(path).parts
    if parts[0] != "tests":
        return ["package"]
    return ["/".join(parts[1:]) if is_test(Path(path)) else parts[1] if len(parts) > 2 else ""]


def pick(paths: Iterable[str]) -> tuple[list[str], list[str]]:
    """The GoogleTest suites, and the pytest files."""
    places = {ROOT / "tests" / place for path in paths for place in places_near(path)}
    files = {file for place in places for file in (place, *place.rglob("*")) if is_test(file) and file.exists()}
    cpp = "".join(file.read_text() for file in files if file.suffix == ".cpp")
    suites = set(re.findall(r"^(?:TEST|TEST_[FP]|RC_GTEST_PROP)\((\w+),", cpp, re.MULTILINE))
    return sorted(suites), sorted(str(file.relative_to(ROOT)) for file in files if file.suffix == ".py")


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("base", nargs="?", default="HEAD", help="the commit to compare the working tree with")
    parser.add_argument("--slow", action="store_true", help="run the slow tests too")
    parser.add_argument("--list", action="store_true", help="print the choice, and stop")
    flags = parser.parse_args()
    suites, files = pick(changed(flags.base))
    print("GoogleTest:", *suites or ["none"])
    print("pytest:", *files or ["none"], flush=True)
    if flags.list:
        return 0
    failed = False
    if suites:
        program = Path(os.environ.get("SPMDCHECK_BUILD", ROOT / "build/release"), "tests/spmdcheck_tests")
        wanted = ":".join(f"{suite}.*:*/{suite}.*" for suite in suites) + ("" if flags.slow else "-*Slowly*")
        failed |= subprocess.call([program, f"--gtest_filter={wanted}", "--gtest_brief=1"]) != 0
    if files:
        command = [sys.executable, "-m", "pytest", "-q", *([] if flags.slow else ["-m", "not slow"])]
        # 5 says that all of them are slow.
        failed |= subprocess.call([*command, *(ROOT / file for file in files)]) not in (0, 5)
    return int(failed)


if __name__ == "__main__":
    sys.exit(main())
