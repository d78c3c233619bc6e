"""Includes go one way between the top-level folders."""

import re
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
LIBRARY = {"core", "oracles", "kernels", "rules", "props"}
MAY_INCLUDE = {
    "core": set(),
    # So an oracle shares no arithmetic with a kernel.
    "oracles": {"core"},
    "kernels": {"core"},
    "rules": {"core", "oracles"},
    "props": LIBRARY,
    "fuzz": LIBRARY,
    "bench": LIBRARY,
    "python": LIBRARY,
    "cli": LIBRARY | {"fuzz", "bench"},
}


def sources(folder):
    return [path for path in (ROOT / folder).rglob("*") if path.suffix in (".h", ".cpp", ".cu", ".cuh")]


@pytest.mark.parametrize("folder", MAY_INCLUDE)
def test_a_folder_includes_only_those_below_it(folder):
    assert sources(folder)
    for path in sources(folder):
        included = set(re.findall(r'#include ["<]spmdcheck/(\w+)/', path.read_text()))
        assert included <= MAY_INCLUDE[folder] | {folder}, path
