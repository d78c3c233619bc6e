"""Files as people save them, and input that is wrong."""

import json
import re

import pytest
from samples import CLAIM

RULES = 'gather(S(d), S(d)) -> S(d) if d != dim\ngather(P(max), R) -> P(max)  # "why"\ngather(P(sum), R) -> P(sum)\n'
CLAIMS = [CLAIM, CLAIM | {"attrs": {"dim": 0}, "label": 'a "}] label'}]
LINES = "".join(json.dumps(claim) + "\n" for claim in CLAIMS)


def essence(results):
    return [(r["verdict"], r["checks"], r.get("message"), r.get("coverage")) for r in results]


def places(errors):
    return re.findall(r"^(\S+:\d+:\d+): ", errors, re.MULTILINE)


@pytest.mark.parametrize(
    "text",
    [
        "\ufeff" + RULES,
        RULES.replace("\n", "\r\n"),
        RULES.replace("\n", "\r"),
        RULES.replace(" ", "\t"),
        RULES.replace(" ", "\u00a0"),
        RULES.replace("(", " ( ").replace(", ", ",").replace(" -> ", "->").rstrip(),
        RULES.replace("S(d)", "Shard(dim=d)")
        .replace("R)", "Replicate())")
        .replace("P(sum)", "Partial()")
        .replace("P(max)", "Partial('max')"),
        b"# caf\xe9\n" + RULES.encode(),
    ],
)
def test_rule_files_in_any_dress(spmdcheck, text):
    clean, dressed = spmdcheck.write("clean.rules", RULES), spmdcheck.write("dressed.rules", text)
    assert essence(spmdcheck.check(dressed, "--cases", 200)) == essence(spmdcheck.check(clean, "--cases", 200))


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("a.jsonl", "\ufeff\r\n" + LINES.replace("\n", "\r\n\r\n")),
        ("a.jsonl", LINES.replace("S(0)", " Shard( dim = 0 )").rstrip()),
        ("A.JSON", "\ufeff" + json.dumps(CLAIMS, indent="\t")),
        ("a.json", LINES),
        ("a.txt", json.dumps(CLAIMS)),
    ],
)
def test_claim_files_in_any_dress(spmdcheck, name, text):
    clean = essence(spmdcheck.check(spmdcheck.write("clean.jsonl", LINES)))
    assert [verdict for verdict, *_ in clean] == ["holds", "refuted"]
    assert essence(spmdcheck.check(spmdcheck.write(name, text))) == clean


def test_pipes_and_folders(spmdcheck):
    assert len(spmdcheck.check("-", "--cases", 50, stdin=RULES)) == 3
    assert len(spmdcheck.check("/dev/stdin", stdin=LINES)) == 2
    for name, text in [("b/c.jsonl", LINES), ("a.rules", RULES), ("notes.txt", "?"), (".hidden/d.rules", "?")]:
        spmdcheck.write(name, text)
    assert [r["file"] for r in spmdcheck.check(".", "--cases", 50)] == ["./a.rules"] * 3 + ["./b/c.jsonl"] * 2


def test_every_error_is_listed_before_anything_runs(spmdcheck):
    rules = spmdcheck.write("a.rules", RULES + "gahter(R, R) -> R\r\n\tsort(R) -> R if foo or bar\n")
    too_many = CLAIM | {"op": "topk", "attrs": {"k": 3}, "outputs": CLAIM["outputs"] * 2}
    claims = spmdcheck.write(
        "b.jsonl", '{"op": \n' + LINES + json.dumps(too_many) + "\n" + json.dumps({"mush": 1} | CLAIM)
    )
    errors = spmdcheck.errors("check", rules, claims, "missing.rules")
    assert places(errors) == [
        "a.rules:4:1",
        "a.rules:5:13",
        "a.rules:5:18",
        "a.rules:5:25",
        "b.jsonl:1:8",
        "b.jsonl:4:39",
        "b.jsonl:5:2",
    ]
    for cause in [
        "did you mean 'gather'?",
        "k = 3 is out of range",
        "did you mean 'mesh'?",
        "missing.rules: cannot read it",
    ]:
        assert cause in errors
    assert not (spmdcheck.folder / ".spmdcheck").exists()


def test_positions_inside_an_indented_array(spmdcheck):
    text = json.dumps([CLAIM, CLAIM | {"mesh": [2, 0]}], indent=1)
    line = text.splitlines().index("   0") + 1
    assert places(spmdcheck.errors("check", spmdcheck.write("a.json", text))) == [f"a.json:{line}:4"]


def past_any_memory():
    listed = {"shape": [2**22], "placements": ["R"], "values": [0] * 2**22}
    return json.dumps(CLAIM | {"mesh": [1024], "inputs": [listed]})


@pytest.mark.parametrize(
    ("name", "make", "cause"),
    [
        ("a.rules", lambda: "", "no rules"),
        ("a.rules", lambda: "# only a comment\n", "no rules"),
        ("a.rules", lambda: RULES.encode("utf-16"), "UTF-16"),
        ("a.rules", lambda: b"\x7fELF\0\0", "not UTF-8 text"),
        ("a.rules", lambda: RULES + "#" * 2**26, "limit of 64 MiB"),
        ("a.jsonl", lambda: "\n", "no claims"),
        ("a.jsonl", lambda: "[1]", "a claim must be an object"),
        ("a.jsonl", past_any_memory, "GiB of memory"),
        ("a.json", lambda: "[]", "no claims"),
        ("a.json", lambda: "[" * 10**6, "limit of 64"),
        ("a.json", lambda: json.dumps(CLAIMS)[:-1], "expected ',' or ']'"),
        ("a.json", lambda: json.dumps(CLAIMS)[:-1] + ",]", "expected a claim"),
        ("a.json", lambda: json.dumps(CLAIMS) + "[]", "more text follows"),
        ("a.json", lambda: json.dumps(CLAIM)[:40], "not valid JSON"),
        ("a.json", lambda: json.dumps(CLAIM | {"outputs": [{"dims_mapping": [0]}]}), "each dim of shape [2, 2]"),
    ],
)
def test_bad_files(spmdcheck, name, make, cause):
    errors = spmdcheck.errors("check", spmdcheck.write(name, make()))
    assert cause in errors
    assert places(errors)[0].startswith(f"{name}:1:")


@pytest.mark.parametrize(
    ("args", "cause"),
    [
        ([], "Usage"),
        (["chek"], "did you mean 'check'?"),
        (["check", "--bogus"], "--bogus"),
        (["check", "--cases", "0"], "--cases: expected a whole number"),
        (["check", "--seed", "-1"], "--seed"),
        (["check", "--jobs", "2x"], "--jobs"),
        (["check", "--time", "soon"], "30s, 10m or 8h"),
        (["check", "--split", "balance"], "did you mean 'balanced'?"),
        (["check", "--rule", ""], "no rules"),
        (["check", "."], "no rules or claims here"),
        (["check", "--junit", ""], "expected a file's name"),
        (["eval"], "FILE is required"),
        (["ops", "top_k"], "did you mean 'topk'?"),
        (["ops", "--junit", "x"], "only check"),
    ],
)
def test_bad_usage(spmdcheck, args, cause):
    assert cause in spmdcheck.errors(*args)
