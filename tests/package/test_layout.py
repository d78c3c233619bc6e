"""Includes go one way between the top-level folders, and reach a subfolder through its one header."""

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


# These are collections of small, unrelated headers.
TOOLBOXES = {"core/support", "kernels/backend"}


@pytest.mark.parametrize("folder", MAY_INCLUDE)
def test_a_subfolder_is_used_through_the_header_of_its_name(folder):
    for path in sources(folder):
        user = path.relative_to(ROOT)
        for header in map(Path, re.findall(r'#include ["<]spmdcheck/(\w+/\w+/[\w/]+\.h)', path.read_text())):
            is_open = header.parent in user.parents or str(header.parent) in TOOLBOXES
            assert is_open or header.stem == header.parent.name, f"{user} includes {header}"
