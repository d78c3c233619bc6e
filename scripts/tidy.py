"""Runs clang-tidy on each source that has not yet passed with the same content, includes, flags and settings.

Usage: tidy.py BUILD_FOLDER FILE...
Headers are checked through the sources that include them.
"""

import functools
import hashlib
import json
import os
import shlex
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

TIDY = "clang-tidy-19"
ROOT = Path(__file__).resolve().parents[1]
PASSED = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "spmdcheck/tidy"


@functools.cache
def digest(path: Path) -> str:
    return hashlib.sha256(path.read_bytes()).hexdigest()


@functools.cache
def tidy_version() -> str:
    return subprocess.check_output([TIDY, "--version"], text=True).splitlines()[0]


def files_read(command: list[str], folder: str) -> list[Path]:
    output = command.index("-o")
    rule = subprocess.check_output([*command[:output], *command[output + 2 :], "-M"], cwd=folder, text=True)
    return [Path(folder, name) for name in shlex.split(rule.replace("\\\n", " "))[1:]]


def passes(build: Path, entry: dict[str, str]) -> bool:
    source = Path(entry["file"])
    settings = [folder / ".clang-tidy" for folder in source.parents if (folder / ".clang-tidy").exists()]
    inputs = settings + files_read(shlex.split(entry["command"]), entry["directory"])
    key = [tidy_version(), entry["command"].replace(str(ROOT), ""), *map(digest, inputs)]
    stamp = PASSED / hashlib.sha256("\n".join(key).encode()).hexdigest()
    if stamp.exists():
        return True
    done = subprocess.run([TIDY, "--quiet", "-p", str(build), str(source)], capture_output=True, text=True)
    if done.returncode != 0:
        print(done.stdout or done.stderr, flush=True)
        return False
    stamp.touch()
    return True


def main(build: Path, files: list[Path]) -> int:
    entries = {
        Path(entry["file"]).resolve(): entry for entry in json.loads((build / "compile_commands.json").read_text())
    }
    sources = [path.resolve() for path in files if path.suffix == ".cpp"]
    if unbuilt := [str(path) for path in sources if path not in entries]:
        print("Not part of the build, so not checked:", *unbuilt)
        return 1
    PASSED.mkdir(parents=True, exist_ok=True)
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        results = list(pool.map(lambda source: passes(build, entries[source]), sources))
    print(f"clang-tidy: {sum(results)} of {len(results)} sources are clean")
    return 0 if all(results) else 1


if __name__ == "__main__":
    sys.exit(main(Path(sys.argv[1]), [Path(name) for name in sys.argv[2:]]))
