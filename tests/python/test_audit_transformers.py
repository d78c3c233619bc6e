"""A few of transformers' models: right ones, and ones with faults that it ships."""

import importlib.metadata
import importlib.util

import pytest

pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(
        not all(map(importlib.util.find_spec, ("torch", "transformers")))
        or importlib.metadata.version("transformers") != "5.27.1",
        reason="these are the faults of one release",
    ),
]


def test_right_models_hold_and_the_faults_that_ship_are_found(python):
    report = python.report("transformers", "--models", "llama,mixtral,qwen3", "--cases", 3)
    assert {each["op"] for each in report["ops"] if each["cases"] >= 2} == {"llama", "mixtral", "qwen3"}
    [finding] = report["findings"]
    assert (finding["op"], finding["kind"]) == ("qwen3", "wrong_value")
    assert "_norm.weight.grad" in finding["message"]
    assert "second backward" in finding["message"]
    assert "import spmdcheck" not in (python.folder / finding["reproducer"]).read_text()


def test_an_unknown_model_is_named(python):
    done = python.audit("transformers", "--models", "lama")
    assert (done.returncode, "there is no model 'lama'" in done.stderr, "'llama'" in done.stderr) == (2, True, True)
