"""A short, seeded audit of real Paddle."""

from pathlib import Path

import pytest

pytestmark = pytest.mark.slow

REPLICATING = """def ask(*specs):
    attrs = [core.TensorDistAttr() for _ in specs]
    for attr, each in zip(attrs, specs):
        attr.dims_mapping = [-1] * len(each.shape)
    return attrs, attrs[:1]
"""


def test_the_five_rules(python):
    report = python.report(
        "paddle", "--ops", "argsort,topk,instance_norm,take_along_axis,put_along_axis", "--cases", 120
    )
    assert all(each["claims"] > 10 for each in report["ops"])
    findings = {each["id"]: each for each in report["findings"]}
    assert {each["op"] for each in findings.values()} == {"instance_norm", "take_along_axis"}
    assert "SIGABRT" in findings["instance_norm exception instance_norm crashes"]["message"]
    # Paddle's rule aborts at random on under four dims, so with one seed shrinking may still stop on two mesh axes.
    example = findings["instance_norm exception instance_norm fails on a rank's pieces"]["example"]
    decisions = ("(S(1), R, R)", "(R S(1), R R, R R)", "(S(1) R, R R, R R)")
    assert any(f"it decides {each}" in example for each in decisions)

    gradient = next(each for each in report["findings"] if each["op"] == "take_along_axis")
    assert (gradient["kind"], "infer_backward" in gradient["example"]) == ("wrong_value", True)
    script = Path(python.folder, gradient["reproducer"])
    done = python.run(script)
    assert (done.returncode, "fault reproduced" in done.stdout) == (1, True)
    # A rule that replicates everything is right.
    script.write_text(script.read_text().replace("def ask(", REPLICATING + "def unused("))
    assert python.run(script).returncode == 0
