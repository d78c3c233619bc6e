"""Right kernels hold, and each with one edit is refuted by a small case, all at default settings."""

import json
import math
from pathlib import Path

import pytest

pytestmark = pytest.mark.slow

PLANTED = json.loads((Path(__file__).parents[1] / "data/kernels/planted.json").read_text())
# The file and its flags.
RIGHT = PLANTED["right"]
# The right kernel, the edit, how it fails, and the most elements that an input may be left with.
FAULTS = PLANTED["faults"]


@pytest.mark.parametrize("name", RIGHT)
def test_right_kernel_holds(kernels, root, name):
    path, *flags = RIGHT[name]
    result = kernels.source(root / path, *flags)
    assert result["verdict"] == "holds", result
    assert result["checks"] >= 100
    assert result["backend"] == "emulator"


def first_of_its_failure(name):
    return name == next(other for other in FAULTS if FAULTS[other][3] == FAULTS[name][3])


@pytest.mark.parametrize(
    "name", [name if first_of_its_failure(name) else pytest.param(name, marks=pytest.mark.nightly) for name in FAULTS]
)
def test_planted_fault_is_caught_shrunk_and_replayed(kernels, name):
    right, old, new, failure, most_elements = FAULTS[name]
    path, *flags = RIGHT[right]
    result = kernels.source(kernels.edited(path, old, new), *flags)
    assert result["verdict"] == "refuted"
    findings = [result, *result.get("other_findings", [])]
    assert failure in (None, *(finding["failure"] for finding in findings)), result["message"]
    result = next(finding for finding in findings if failure in (None, finding["failure"]))
    inputs = [tensor for tensor in result["counterexample"]["inputs"] if tensor]
    assert max(math.prod(tensor["shape"]) for tensor in inputs) <= most_elements
    again = kernels.source("mine.cu", "--replay", result["saved"])
    assert (again["checks"], again["message"]) == (1, result["message"])


def test_a_missing_retry_is_caught_between_blocks(kernels):
    path, *flags = RIGHT["max"]
    mine = kernels.program.folder / kernels.edited(path, "take_max<<<(n + 63) / 64, 64>>>", "take_max<<<n, 1>>>")
    assert kernels.source(mine, *flags)["verdict"] == "holds"
    mine.write_text(mine.read_text().replace("while (seen != expected)", "while (false)"))
    assert kernels.source(mine, *flags)["verdict"] == "refuted"
