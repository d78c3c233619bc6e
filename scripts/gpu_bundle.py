"""Packs a built program, the libraries that it needs and the GPU scripts, for a machine that can install nothing."""

import argparse
import io
import re
import subprocess
import sys
import tarfile
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
NAME = "spmdcheck-gpu"
MOST_BYTES = 50_000_000

GPU_MODULES = ["kernels/libspmdcheck_cuda.so", "kernels/libspmdcheck_nccl.so", "bench/libspmdcheck_gpu_clock.so"]
FILES = [
    "scripts/gpu_test.py",
    "bench/aims.py",
    "bench/workloads.json",
    "docs/gpu.md",
    "examples/kernels/scatter_add.cu",
    "examples/kernels/sharded_topk.cu",
    *(str(path.relative_to(ROOT)) for path in sorted(ROOT.glob("tests/data/kernels/*"))),
]
# The other machine's own. Its libstdc++ must be the one that its g++ compiles a user's kernel for.
LEFT_OUT = re.compile(r"lib(c|m|dl|rt|pthread|gcc_s|stdc\+\+|nccl|spmdcheck_\w+)\.so")
COMMANDS = {
    "gpu-test": 'exec python3 "$here/scripts/gpu_test.py" "$here/spmdcheck" "$@"',
    "gpu-bench": 'exec python3 "$here/bench/aims.py" "$here/spmdcheck" --backend cuda "$@"',
}


def libraries_of(binary: Path) -> dict[str, Path]:
    listing = subprocess.check_output(["ldd", binary], text=True)
    found = re.findall(r"^\s*(\S+) => (/.*) \(0x", listing, re.MULTILINE)
    return {name: Path(path) for name, path in found if not LEFT_OUT.match(name)}


def pack(build: Path, archive: tarfile.TarFile) -> None:
    def add(name: str, content: bytes, mode: int = 0o644) -> None:
        entry = tarfile.TarInfo(f"{NAME}/{name}")
        entry.size, entry.mode, entry.mtime = len(content), mode, int(program.stat().st_mtime)
        archive.addfile(entry, io.BytesIO(content))

    program = build / "spmdcheck"
    # MPI's library is of use only with its own mpirun.
    modules = [
        each for part in ("kernels", "bench") for each in (build / part).glob("*.so") if "_mpi." not in each.name
    ]
    libraries = {name: path for binary in (program, *modules) for name, path in libraries_of(binary).items()}
    add("spmdcheck", program.read_bytes(), 0o755)
    for name, path in sorted(libraries.items()):
        add(f"bundled/{name}", path.read_bytes())
    for name in FILES:
        add(name, (ROOT / name).read_bytes())
    for name, command in COMMANDS.items():
        add(name, f'#!/bin/sh\nhere=$(dirname "$0")\n{command}\n'.encode(), 0o755)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("build", type=Path, help="the build folder")
    parser.add_argument("folder", type=Path, help=f"where {NAME}.tar.gz goes")
    options = parser.parse_args()
    if not all((options.build / name).exists() for name in ("spmdcheck", *GPU_MODULES)):
        sys.exit(f"{options.build} has no program for a GPU. The build needs nvcc, NCCL and Google Benchmark.")
    packed = io.BytesIO()
    with tarfile.open(fileobj=packed, mode="w:gz", compresslevel=6) as archive:
        pack(options.build, archive)
    if packed.tell() >= MOST_BYTES:
        sys.exit(f"The bundle would have {packed.tell() / 1e6:.0f} MB, and must stay under {MOST_BYTES / 1e6:.0f}.")
    path = options.folder / f"{NAME}.tar.gz"
    path.write_bytes(packed.getvalue())
    print(f"{path}: {packed.tell() / 1e6:.1f} MB")


if __name__ == "__main__":
    main()
