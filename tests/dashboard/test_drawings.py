"""Which rank each cell is given to, and which cells are marked."""

import json
import shlex

import pytest

WRONG, DIFFERS, WANTED = 1, 2, 3
SHARDED_TOPK = ["--rule", "topk(S(dim)) -> R, R", "--if", "dim == input.ndim - 1"]


def cells(grid, part=0):
    """The text, the rank or the mark of each."""
    return [cell[part] for row in grid["rows"] for cell in row]


def only_refutation(dashboard):
    [subject] = dashboard.data()["subjects"]
    [refutation] = subject["refutations"]
    return refutation, {each["name"]: each for each in refutation["drawing"]["figures"]}


def write_claim(dashboard, op, mesh, inputs, outputs, **attrs):
    operands = [{"shape": shape, "values": values, "placements": placed} for shape, values, placed in inputs]
    claim = {
        "op": op,
        "attrs": attrs,
        "mesh": mesh,
        "inputs": operands,
        "outputs": [{"placements": p} for p in outputs],
    }
    return dashboard.program.write("claim.json", json.dumps(claim)), claim


def refute_as_given(dashboard, *args, **attrs):
    """A report of the claim as it is written, and not as it shrinks."""
    path, claim = write_claim(dashboard, *args, **attrs)
    report = dashboard.save("check.json", "check", "--no-fix", path)
    report["results"][0] |= {"counterexample": claim, "element": None, "rank": None}
    dashboard.program.write(".spmdcheck/check.json", json.dumps(report))
    return only_refutation(dashboard)


def test_cells_have_their_ranks_and_only_the_wrong_ones_are_marked(dashboard):
    _, figures = refute_as_given(dashboard, "cumsum", [2], [([3], [1, 2, 4], ["S(0)"])], [["S(0)"]], dim=0)
    output = figures["output"]
    assert cells(figures["input"]["whole"], 1) == [0, 0, 1]
    assert (cells(output["whole"]), cells(output["whole"], 2)) == (["1", "3", "4"], [0, 0, WRONG])
    assert (cells(output["expected"]), cells(output["expected"], 2)) == (["1", "3", "7"], [0, 0, WANTED])
    assert [cells(piece, 2) for piece in output["pieces"]] == [[0, 0], [WRONG]]


def test_two_axes_and_more_ranks_than_are_drawn(dashboard):
    placed = ["S(0)", "S(1)"]
    refutation, figures = refute_as_given(dashboard, "cumsum", [2, 5], [([2, 5], [1] * 10, placed)], [placed], dim=0)
    assert cells(figures["input"]["whole"], 1) == list(range(10))
    assert cells(figures["output"]["whole"], 2) == [0] * 5 + [WRONG] * 5
    assert refutation["drawing"]["ranks"][-1] == {"rank": 7, "at": "[1, 2]"}


def test_a_large_tensor_is_cut_around_its_wrong_cell(dashboard):
    _, figures = refute_as_given(dashboard, "cumsum", [2], [([400], [1] * 400, ["S(0)"])], [["S(0)"]], dim=0)
    whole = figures["output"]["whole"]
    assert (whole["from"], whole["to"], cells(whole, 2)) == ("[194]", "[205]", [0] * 6 + [WRONG] * 6)


def test_a_wrong_shape_and_a_rank_that_fails(dashboard):
    _, figures = refute_as_given(dashboard, "neg", [2], [([2], [1, 2], ["R"])], [["S(0)"]])
    assert [piece["shouldBe"] for piece in figures["output"]["pieces"]] == ["[1]", "[1]"]
    _, figures = refute_as_given(dashboard, "amax", [2], [([1], [1], ["S(0)"])], [["P(max)"]], dim=0)
    assert figures["output"]["pieces"][1] == {"fails": True}


@pytest.mark.slow
def test_every_wrong_rule_is_drawn_with_its_fault_and_replays(dashboard, spmdcheck, data):
    report = dashboard.save(
        "check.json", "check", "--no-fix", data / "public_unsound.rules", data / "ops_unsound.rules"
    )
    subjects = dashboard.data()["subjects"]
    assert len(subjects) == len(report["results"])
    for subject in subjects:
        [refutation] = subject["refutations"]
        outputs = [each for each in refutation["drawing"]["figures"] if "expected" in each]
        grids = [grid for each in outputs for grid in (each.get("whole", {}), *each["pieces"])]
        is_shown = any("fails" in g or "shouldBe" in g or ("rows" in g and WRONG in cells(g, 2)) for g in grids)
        assert is_shown or "to shard" in refutation["message"] or "dtype" in refutation["message"], subject["rule"]
    assert spmdcheck.run(*shlex.split(refutation["replay"])[1:], "--no-fix").returncode == 1


def edited_kernel(spmdcheck, root, name, old, new):
    text = (root / "examples/kernels" / name).read_text()
    assert old in text
    return spmdcheck.write("my kernel.cu", text.replace(old, new))


@pytest.mark.slow
def test_a_kernel_is_drawn_with_what_it_gave(dashboard, spmdcheck, root):
    path = edited_kernel(spmdcheck, root, "sharded_topk.cu", "= all[thread].value;", "= all[thread].value + 1;")
    for k in (1, 12):
        values = [i + 0.125 for i in range(12)]
        name, claim = write_claim(dashboard, "topk", [2], [([12], values, ["S(0)"])], [["R"], ["R"]], k=k, dim=0)
        claim["inputs"][0]["dtype"] = "float32"
        spmdcheck.write(name, json.dumps(claim))
        dashboard.save("kernels.json", "kernels", "--source", path, "--comm", "nccl", "--replay", name)
        refutation, figures = only_refutation(dashboard)
        for grid in (figures["values"]["whole"], *figures["values"]["pieces"]):
            assert list(map(float, cells(grid))) == [value + 1 for value in values[::-1][:k]]
            assert cells(grid, 2) == [WRONG] * k
        assert cells(figures["indices"]["whole"], 2) == [0] * k
    assert spmdcheck.run(*shlex.split(refutation["replay"])[1:]).returncode == 1


@pytest.mark.slow
def test_a_kernels_large_output_and_the_element_that_races(dashboard, spmdcheck, root):
    inputs = [([40], [0] * 40, ["R"]), ([2], [30, 30], ["R"]), ([2], [1, 1], ["R"])]
    name, claim = write_claim(dashboard, "scatter_add", [1], inputs, [["R"]], dim=0)
    claim["inputs"][0]["dtype"] = claim["inputs"][2]["dtype"] = "float32"
    spmdcheck.write(name, json.dumps(claim))
    for statement, got in (("atomicAdd(&out[index[i]], 3.0f)", ["6"]), ("out[index[i]] += src[i]", None)):
        path = edited_kernel(spmdcheck, root, "scatter_add.cu", "atomicAdd(&out[index[i]], src[i])", statement)
        dashboard.save("kernels.json", "kernels", "--source", path, "--replay", name)
        output = only_refutation(dashboard)[1]["output"]
        assert (output["expected"]["from"], output["expected"]["rows"][0][6]) == ("[24]", ["2", -1, WANTED])
        marked = "whole" in output and [text for text, _, mark in output["whole"]["rows"][0] if mark == WRONG]
        assert (marked or None) == got


def test_an_audits_finding_is_drawn_and_an_older_one_still_opens(dashboard, spmdcheck, data):
    audit = json.loads((data / "audit_torch.json").read_text())
    spmdcheck.write(".spmdcheck/audit.json", json.dumps(audit))
    finding = dashboard.data()["audits"][0]["findings"][0]
    _, index, output = finding["drawing"]["figures"]
    assert cells(index["whole"], 1) == [0, 1]
    assert (cells(output["whole"]), cells(output["whole"], 2)) == (["0", "2"], [0, WRONG])

    del audit["findings"][0]["tensors"]
    audit["findings"][0]["reproducer"] = "-it's; here.py"
    spmdcheck.write(".spmdcheck/audit.json", json.dumps(audit))
    finding = dashboard.data()["audits"][0]["findings"][0]
    assert "drawing" not in finding
    assert shlex.split(finding["replay"]) == ["python", "./-it's; here.py"]
