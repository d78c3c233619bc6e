import json

import pytest


def mutate(spmdcheck, *args, status=0):
    done = spmdcheck.run("mutate", "--json", *args)
    assert done.returncode == status, done.stderr
    return json.loads(done.stdout)


def fates(report, change):
    return {each["mutant"]: each["fate"] for each in report["mutants"] if each["change"] == change}


@pytest.mark.slow
def test_a_guard_that_is_too_strict_is_named(spmdcheck):
    head = "sort(S(d)) -> S(d), S(d) if "
    rules = spmdcheck.write("my.rules", f"  {head}(d != dim) and not (ranks == 3 or stable)  # cautious\n")
    report = mutate(spmdcheck, rules, "--cases", 500, "--recheck", 1)
    assert fates(report, "dropped_clause") == {
        f"{head}not (ranks == 3 or stable)": "caught",
        f"{head}(d != dim)": "survived",
        f"{head}(d != dim) and not (stable)": "survived",
        f"{head}(d != dim) and not (ranks == 3)": "survived",
    }
    assert set(fates(report, "changed_placement").values()) == set(fates(report, "shifted_dim").values()) == {"caught"}
    assert (report["catch_rate"], report["survived"]) == (1, 3)
    text = spmdcheck.run("mutate", rules, "--cases", 500, "--recheck", 0).stdout
    assert f"+ {head}(d != dim)\n" in text.split("stricter than they need to be")[1]


@pytest.mark.slow
def test_what_a_weak_search_misses_is_counted(spmdcheck):
    rule = "gather(S(d), S(d)) -> S(d) if d != dim and input.shape[d] == index.shape[d]"
    report = mutate(spmdcheck, "--rule", rule, "--cases", 1, status=1)
    assert report["missed"] > 0
    assert report["catch_rate"] == report["caught"] / (report["caught"] + report["missed"])


def test_what_does_not_hold_is_not_altered(spmdcheck, data):
    report = mutate(spmdcheck, "--rule", "sort(S(d)) -> S(d), S(d)", status=1)
    assert (report["mutants"], report["catch_rate"], report["unsound"][0]["verdict"]) == ([], None, "refuted")
    assert "these are claims" in spmdcheck.errors("mutate", data / "claims_sound.jsonl")


@pytest.mark.slow
def test_a_users_kernel(spmdcheck, root):
    source = root / "examples/kernels/scatter_add.cu"
    report = mutate(spmdcheck, "--source", source, "--op", "scatter_add", "--if", "input.ndim == 1", "--cases", 200)
    failures = {each["change"]: each["failure"] for each in report["mutants"]}
    assert (failures["dropped_atomic"], failures["moved_bound"]) == ("data_race", "bad_access")
    assert report["caught"] == len(report["mutants"]) >= 3


@pytest.mark.slow
@pytest.mark.nightly
def test_a_built_in_kernel(spmdcheck):
    report = mutate(spmdcheck, "--kernels", "sort_backward", "--cases", 60, "--recheck", 0)
    bounds = [each for each in report["mutants"] if "i <= picks.count" in each["mutant"]]
    assert [(each["file"], each["fate"]) for each in bounds] == [("kernels/cuda/gather.cu", "caught")]
