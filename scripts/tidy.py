"""Runs clang-tidy on each source that has not yet passed with the same content, includes, flags and settings.

Usage: tidy.py BUILD_FOLDER FILE...
Headers are checked through the sources that include them. CUDA is checked as C++, against the emulator's headers.
"""

import functools
import hashlib
import json
import os
import re
import shlex
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

TIDY = "clang-tidy-19"
ROOT = Path(__file__).resolve().parents[1]
LAUNCH = re.compile(r"([\w:]+(?:<[^;{}<]*>)?)<<<(.*?)>>>", re.DOTALL)
# CUDA's indices are unsigned, and its arithmetic is mostly in int. The analyzer follows one thread alone, so to it
# shared memory is never written.
CUDA_CHECKS = (
    "-bugprone-implicit-widening-of-multiplication-result,-bugprone-narrowing-conversions,-modernize-use-auto,"
    "-clang-analyzer-*,-clang-diagnostic-undefined-internal"
)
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


def cuda_as_cpp(build: Path, files: list[Path]) -> Path:
    """An overlay in which each launch is a plain call. Lines keep their numbers."""
    folder = build / "tidy"
    folder.mkdir(exist_ok=True)
    roots = []
    for number, path in enumerate(files):
        copy = folder / f"{number}{path.suffix}"
        copy.write_text(LAUNCH.sub(r"static_cast<void>(spmdcheck::emulator::Grid(\2)), \1", path.read_text()))
        roots.append({"type": "file", "name": str(path), "external-contents": str(copy)})
    overlay = folder / "overlay.json"
    overlay.write_text(json.dumps({"version": 0, "use-external-names": False, "roots": roots}))
    return overlay


def cuda_entry(build: Path, source: Path) -> dict[str, str]:
    flags = ["-x", "c++", "-std=gnu++20", "-isystem", str(ROOT / "kernels/emulator/include"), f"-I{build}/include"]
    flags += ["-include", "cuda_runtime.h", "-D__CUDACC__", "-D__global__=", "-D__shared__="]
    return {
        "file": str(source),
        "directory": str(build),
        "command": shlex.join(["c++", *flags, str(source), "-o", "-"]),
    }


def passes(build: Path, entry: dict[str, str], overlay: Path) -> bool:
    source = Path(entry["file"])
    settings = [folder / ".clang-tidy" for folder in source.parents if (folder / ".clang-tidy").exists()]
    inputs = settings + files_read(shlex.split(entry["command"]), entry["directory"])
    key = [tidy_version(), CUDA_CHECKS, entry["command"].replace(str(ROOT), ""), *map(digest, inputs)]
    stamp = PASSED / hashlib.sha256("\n".join(key).encode()).hexdigest()
    if stamp.exists():
        return True
    how = ["-p", str(build)]
    if source.suffix == ".cu":
        how = [f"--vfsoverlay={overlay}", f"--checks={CUDA_CHECKS}", "--", *shlex.split(entry["command"])[1:-3]]
    done = subprocess.run([TIDY, "--quiet", str(source), *how], capture_output=True, text=True)
    if done.returncode != 0:
        print(done.stdout or done.stderr, flush=True)
        return False
    stamp.touch()
    return True


def main(build: Path, files: list[Path]) -> int:
    entries = {
        Path(entry["file"]).resolve(): entry for entry in json.loads((build / "compile_commands.json").read_text())
    }
    sources = [path.resolve() for path in files if path.suffix in (".cpp", ".cu")]
    entries |= {source: cuda_entry(build, source) for source in sources if source.suffix == ".cu"}
    overlay = cuda_as_cpp(build, [path.resolve() for path in files if path.suffix in (".cu", ".cuh")])
    if unbuilt := [path for path in sources if path not in entries]:
        print("Not part of the build, so not checked:", *unbuilt)
        # The module for real GPUs is left out where there is no nvcc.
        if any(path.parent != ROOT / "kernels/cuda" for path in unbuilt):
            return 1
        sources = [path for path in sources if path in entries]
    PASSED.mkdir(parents=True, exist_ok=True)
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        results = list(pool.map(lambda source: passes(build, entries[source], overlay), sources))
    print(f"clang-tidy: {sum(results)} of {len(results)} sources are clean")
    return 0 if all(results) else 1


if __name__ == "__main__":
    sys.exit(main(Path(sys.argv[1]).resolve(), [Path(name) for name in sys.argv[2:]]))
