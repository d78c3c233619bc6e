"""No output loses a file, and no run passes while it skips work."""

import json
from xml.etree import ElementTree

import pytest

RIGHT = "sort(S(d)) -> S(d), S(d) if d != dim"
WRONG = "sort(S(d)) -> S(d), S(d)"
QUICK = ["--cases", 20, "--no-fix"]
GATE = ["gate", *QUICK, "--bound", 1]


@pytest.mark.parametrize(
    "args",
    [
        ["gate", "--junit", "a.rules", "b.rules"],
        ["check", "--junit", "empty.rules", "b.rules"],
        ["check", "--junit", "link.xml", "b.rules"],
        ["gate", "--markdown", "README.md", "b.rules"],
        ["gate", "--known", "known.txt", "--markdown", "known.txt", "b.rules"],
        ["fuzz", "--junit", "pom.xml", "b.rules"],
        ["kernels", "--junit", "mine.cu", "--source", "mine.cu", "--op", "gather"],
        ["merge", "--junit", "result.json", "result.json"],
        ["report", "result.json", "--output", "index.html"],
        ["report", "result.json", "--output", "a.rules"],
    ],
)
def test_no_output_overwrites_an_input_or_a_file_of_another_kind(spmdcheck, args):
    files = {"a.rules": RIGHT, "b.rules": RIGHT, "empty.rules": "", "known.txt": "", "README.md": "# Mine"}
    files |= {"pom.xml": "<?xml?><project/>", "mine.cu": "// mine", "index.html": "<!doctype html><p>Mine"}
    files["result.json"] = spmdcheck.run("check", "--rule", RIGHT, "--json", *QUICK).stdout
    for name, text in files.items():
        spmdcheck.write(name, text)
    (spmdcheck.folder / "link.xml").symlink_to("a.rules")
    assert "would overwrite" in spmdcheck.errors(*args)
    assert {name: (spmdcheck.folder / name).read_text() for name in files} == files


def test_an_output_replaces_its_own_kind_or_an_empty_file(spmdcheck):
    spmdcheck.write("summary", "")
    for rule, word in [(WRONG, "failed"), (RIGHT, "passed")]:
        done = spmdcheck.run(*GATE, "--rule", rule, "--junit", "out.xml", "--markdown", "summary", "--json")
        assert (spmdcheck.folder / "summary").read_text().startswith(f"### spmdcheck: {word}")
        assert ElementTree.parse(spmdcheck.folder / "out.xml").getroot().get("failures") == str(done.returncode)
        assert spmdcheck.run("report", spmdcheck.write("r.json", done.stdout)).returncode == 0


def test_a_dash_is_standard_output(spmdcheck):
    junit = spmdcheck.run(*GATE, "--rule", RIGHT, "--junit", "-", "--github")
    assert ElementTree.fromstring(junit.stdout).get("tests") == "1"
    assert "1 holds" in junit.stderr
    assert spmdcheck.run(*GATE, "--rule", RIGHT, "--markdown", "-").stdout.startswith("### spmdcheck: passed")
    result = spmdcheck.write("r.json", spmdcheck.run("check", "--rule", RIGHT, "--json", *QUICK).stdout)
    assert spmdcheck.run("report", result, "-o", "-").stdout.startswith("<!doctype html>")
    assert not (spmdcheck.folder / "-").exists()


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--junit", "-", "--json"], "cannot both have standard output"),
        (["--junit", "-", "--markdown", "-"], "cannot both write"),
        (["--junit", "out", "--markdown", "./out"], "cannot both write"),
        (["--failures", "-"], "expected a folder"),
    ],
)
def test_outputs_may_not_collide(spmdcheck, flags, message):
    assert message in spmdcheck.errors("gate", "--rule", RIGHT, *flags)


def test_links_are_followed_once(spmdcheck):
    spmdcheck.write("rules/right.rules", RIGHT)
    spmdcheck.write("elsewhere/wrong.rules", WRONG)
    (spmdcheck.folder / "rules/linked").symlink_to("../elsewhere")
    (spmdcheck.folder / "elsewhere/loop").symlink_to("../rules")
    files = [(result["file"], result["verdict"]) for result in spmdcheck.check("rules", "--cases", 20)]
    assert files == [("rules/linked/wrong.rules", "refuted"), ("rules/right.rules", "holds")]
    (spmdcheck.folder / "rules/gone").symlink_to("../nowhere")
    assert "rules/gone: cannot read it" in spmdcheck.errors("check", "rules")


@pytest.mark.parametrize("text", ['{"op": "sort", "mes', "", "\0\0\0", '{"op": "srot"}', "<<<<<<< HEAD\n{}"])
def test_a_damaged_saved_case_fails_the_gate(spmdcheck, text):
    name = spmdcheck.write(".spmdcheck/failures/sort-0123456789.json", text)
    assert name in spmdcheck.errors(*GATE, "--rule", RIGHT)


def test_a_saved_case_for_a_plugin_that_is_not_loaded_does_not(spmdcheck, build):
    plugin = ["--plugin", build / "tests/test_ops.so"]
    assert spmdcheck.check(*plugin, "--rule", "total(S(0)) -> R")[0]["verdict"] == "refuted"
    spmdcheck.write(".spmdcheck/failures/.gitkeep", "")
    assert spmdcheck.run(*GATE, "--rule", RIGHT).returncode == 0


def test_every_report_says_how_many_saved_cases_were_replayed(spmdcheck):
    spmdcheck.run(*GATE, "--rule", WRONG, "--rule", "neg(P(max)) -> P(max)", "--failures", "ci/failures")
    args = [*GATE, "--rule", "sort(R) -> R, R", "--failures", "ci/failures"]
    said = "1 saved case replayed from ci/failures; no rule applies to 1 more"
    for flags in [[], ["--junit", "-"], ["--markdown", "-"]]:
        assert said in spmdcheck.run(*args, *flags).stdout
    shards = [spmdcheck.write(f"{i}.json", spmdcheck.run(*args, "--json", "--shard", f"{i}/2").stdout) for i in (1, 2)]
    saved = {"folder": "ci/failures", "exists": True, "found": 2, "replayed": 1}
    assert spmdcheck.report(*args)["saved_cases"] == spmdcheck.report("merge", *shards)["saved_cases"] == saved


def test_a_mistyped_folder_of_saved_cases_fails_and_a_new_one_is_named(spmdcheck):
    spmdcheck.run(*GATE, "--rule", WRONG, "--failures", "checks/failures1")
    for slip in ["checks/failrues1", "chekcs/failures1"]:
        assert "did you mean 'checks/failures1'?" in spmdcheck.errors(*GATE, "--rule", RIGHT, "--failures", slip)
    done = spmdcheck.run(*GATE, "--rule", RIGHT, "--failures", "checks/failures2")
    assert done.returncode == 0
    assert "0 saved cases replayed from checks/failures2, which does not exist" in done.stdout


def test_a_claims_label_is_in_junit_and_markdown(spmdcheck, data):
    claim = json.loads((data / "claims_unsound.jsonl").read_text().splitlines()[0]) | {"label": "<b> & `layer 7`"}
    name = spmdcheck.write("claim.json", json.dumps(claim))
    junit = ElementTree.fromstring(spmdcheck.run(*GATE, name, "--junit", "-").stdout)
    assert junit.find(".//testcase").get("name").endswith("(<b> & `layer 7`)")
    assert "labelled `` <b> & `layer 7` ``" in spmdcheck.run(*GATE, name, "--markdown", "-").stdout
