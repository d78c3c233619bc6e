"""No flag of `spmdcheck audit` costs the user a file."""

import xml.etree.ElementTree as ET

import pytest

FILES = {"known.txt": "gather\n", "empty": "", "a.rules": "exp(R) -> R\n", "new.py": "", "page.xml": "<html/>"}
QUICK = ["torch", "--ops", "exp", "--cases", 2]


@pytest.mark.parametrize(
    ("flags", "part"),
    [
        (["--known", "known.txt", "--junit", "./known.txt"], "which is an input"),
        (["--known", "empty", "--junit", "link"], "which is an input"),
        (["--junit", "a.rules"], "not a JUnit report"),
        (["--junit", "new.py"], "not a JUnit report"),
        (["--junit", "page.xml"], "not a JUnit report"),
        (["--junit", "-", "--json"], "cannot both have standard output"),
        (["--failures", "-"], "expected a folder"),
        (["--failures", "a.rules"], "expected a folder"),
    ],
)
def test_it_is_refused_before_the_run(python, flags, part):
    for name, text in FILES.items():
        (python.folder / name).write_text(text)
    (python.folder / "link").symlink_to("empty")
    done = python.audit(*QUICK, *flags)
    assert (done.returncode, done.stdout, part in done.stderr) == (2, "", True), done.stderr
    assert {name: (python.folder / name).read_text() for name in FILES} == FILES


@pytest.mark.slow
def test_a_report_goes_to_standard_output_or_replaces_an_earlier_one(python):
    pytest.importorskip("torch")
    done = python.audit(*QUICK, "--junit", "-")
    assert ET.fromstring(done.stdout).tag == "testsuites"
    assert "1 op" in done.stderr
    assert not (python.folder / "-").exists()
    (python.folder / "audit.xml").write_text(done.stdout.replace("exp", "earlier"))
    assert python.audit(*QUICK, "--junit", "audit.xml").returncode == done.returncode
    assert "earlier" not in (python.folder / "audit.xml").read_text()


def test_a_known_id_of_format_1_still_matches(api):
    from spmdcheck._audit.findings import Audit, Finding
    from spmdcheck._audit.known import mark_known

    findings = [Finding("topk", "wrong_value", cause, "", "", "", []) for cause in ("after-other-k shape", "shape")]
    mark_known(Audit("torch", "", 0, [], findings, [], {}), {("topk", "wrong_value", "after-other-k"): 1})
    assert [each.known for each in findings] == [True, False]
