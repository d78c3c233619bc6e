"""Runs clang-tidy on each source that has not yet passed with the same content, includes, flags and settings.

Usage: tidy.py BUILD_FOLDER FILE...
Headers are checked through the sources that include them. CUDA is checked against the headers of nvcc.

Most of the time goes on the standard headers, so sources are checked several at a time, as one file. If that fails,
they are checked in parts; only a source that fails alone counts.
"""

import functools
import hashlib
import json
import os
import re
import shlex
import shutil
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

TIDY = "clang-tidy-19"
ROOT = Path(__file__).resolve().parents[1]
# CUDA's indices are unsigned, and its arithmetic is mostly in int. The analyzer follows one thread alone, so to it
# shared memory is never written.
CUDA_CHECKS = (
    "-bugprone-implicit-widening-of-multiplication-result,-bugprone-narrowing-conversions,-modernize-use-auto,"
    "-clang-analyzer-*,-clang-diagnostic-undefined-internal"
)
# The names that a file declares outside any function or class, which would clash with another file's.
DECLARED = re.compile(
    r"^(?!namespace|TEST|RC_|#|//)[\w\[][^(={;\n]*?(?<![:\w])(\w+) *(?:final )?(?:[(={;]|: )", re.MULTILINE
)
# Every file for `spmdcheck kernels` defines this, so each is put in a namespace of its own.
ENTRY_POINT = 'extern "C" void launch('
MOST_TOGETHER = 24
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


def cuda_entry(build: Path, source: Path, toolkit: Path) -> dict[str, str]:
    # Clang 19 includes two headers that not every toolkit has.
    (build / "tidy").mkdir(exist_ok=True)
    for name in ("texture_fetch_functions.h", "curand_mtgp32_kernel.h"):
        (build / "tidy" / name).touch()
    flags = ["-x", "cuda", "--cuda-host-only", f"--cuda-path={toolkit}", "--no-cuda-version-check", "-nocudalib"]
    flags += ["-std=gnu++20", "-w", f"-I{build}/include", "-isystem", str(ROOT / "kernels/runtime/include")]
    flags += ["-isystem", f"{build}/tidy", "-isystem", f"{toolkit}/include/cccl"]
    return {
        "file": str(source),
        "directory": str(build),
        "command": shlex.join(["clang++-19", *flags, str(source), "-o", "-"]),
    }


@dataclass(frozen=True)
class Unit:
    source: Path
    flags: tuple[str, ...]
    settings: tuple[Path, ...]
    stamp: Path


def unit_of(entry: dict[str, str]) -> Unit:
    source, command = Path(entry["file"]), shlex.split(entry["command"])
    settings = [folder / ".clang-tidy" for folder in source.parents if (folder / ".clang-tidy").exists()]
    inputs = settings + files_read(command, entry["directory"])
    key = [tidy_version(), CUDA_CHECKS, entry["command"].replace(str(ROOT), ""), *map(digest, inputs)]
    output = command.index("-o")
    flags = tuple(word for word in command[1:output] if word != entry["file"])
    return Unit(source, flags, tuple(settings), PASSED / hashlib.sha256("\n".join(key).encode()).hexdigest())


def batches(units: list[Unit]) -> list[list[Unit]]:
    groups: list[tuple[list[Unit], set[str]]] = []
    for unit in units:
        text = unit.source.read_text()
        # Highway includes a source again for each instruction set, and only one can do so.
        kinds = {"highway"} if "HWY_TARGET_INCLUDE" in text else set()
        names = set() if ENTRY_POINT in text else set(DECLARED.findall(text)) | kinds
        for members, taken in groups:
            is_alike = (members[0].flags, members[0].settings) == (unit.flags, unit.settings)
            if is_alike and len(members) < MOST_TOGETHER and not names & taken:
                members.append(unit)
                taken |= names
                break
        else:
            groups.append(([unit], names))
    return sorted((members for members, _ in groups), key=len, reverse=True)


def joined(units: list[Unit]) -> str:
    first, rest = [], []
    for number, unit in enumerate(units):
        text, line = unit.source.read_text(), f'#include "{unit.source}"  // NOLINT'
        if ENTRY_POINT in text:
            first += re.findall(r"^#include <.*", text, re.MULTILINE)
            line = f"namespace n{number} {{\n#define launch launch_{number}\n{line}\n#undef launch\n}}"
        rest.append(line)
    return "\n".join([*dict.fromkeys(first), *rest, ""])


def run_tidy(units: list[Unit]) -> subprocess.CompletedProcess[str]:
    first = units[0]
    with tempfile.TemporaryDirectory() as folder:
        source = first.source
        how = [f"--checks={CUDA_CHECKS}"] if source.suffix == ".cu" else []
        if len(units) > 1:
            # The analyzer looks into included sources only under this name. The folder decides the settings.
            source = source.with_name("UnifiedSource.cpp")
            Path(folder, "all").write_text(joined(units))
            roots = [{"type": "file", "name": str(source), "external-contents": f"{folder}/all"}]
            Path(folder, "overlay").write_text(json.dumps({"version": 0, "use-external-names": False, "roots": roots}))
            how.append(f"--vfsoverlay={folder}/overlay")
        return subprocess.run([TIDY, "--quiet", str(source), *how, "--", *first.flags], capture_output=True, text=True)


def failures(units: list[Unit]) -> int:
    done = run_tidy(units)
    if done.returncode == 0:
        for unit in units:
            unit.stamp.touch()
        return 0
    if len(units) == 1:
        print(done.stdout or done.stderr, flush=True)
        return 1
    # Those that the complaints name are the likeliest to be at fault.
    named = [unit for unit in units if re.search(rf"^{re.escape(str(unit.source))}:.* error:", done.stdout, re.M)]
    rest = [unit for unit in units if unit not in named]
    parts = [*([unit] for unit in named), rest] if named else [units[::2], units[1::2]]
    return sum(failures(part) for part in parts if part)


def main(build: Path, files: list[Path]) -> int:
    entries = {}
    for entry in json.loads((build / "compile_commands.json").read_text()):
        file = entry["file"]
        for name in re.findall(r'#include "(.*)"', Path(file).read_text()) if "/Unity/" in file else [file]:
            entries[Path(name).resolve()] = entry | {"file": name, "command": entry["command"].replace(file, name)}
    sources = [path.resolve() for path in files if path.suffix in (".cpp", ".cu")]
    if nvcc := shutil.which("nvcc"):
        toolkit = Path(nvcc).resolve().parents[1]
        entries |= {source: cuda_entry(build, source, toolkit) for source in sources if source.suffix == ".cu"}
    if unbuilt := [path for path in sources if path not in entries]:
        print("Not part of the build, so not checked:", *unbuilt)
        # The modules for real GPUs are left out where there is no nvcc.
        folders = (ROOT / "kernels/cuda", ROOT / "tests/kernels/mock")
        if any(
            path.parent not in folders and path.name != "gpu_clock.cpp" and path.suffix != ".cu" for path in unbuilt
        ):
            return 1
        sources = [path for path in sources if path in entries]
    PASSED.mkdir(parents=True, exist_ok=True)
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        units = [unit for unit in pool.map(unit_of, map(entries.__getitem__, sources)) if not unit.stamp.exists()]
        failed = sum(pool.map(failures, batches(units)))
    print(f"clang-tidy: {len(sources) - failed} of {len(sources)} sources are clean")
    return 1 if failed else 0


if __name__ == "__main__":
    sys.exit(main(Path(sys.argv[1]).resolve(), [Path(name) for name in sys.argv[2:]]))
