"""What a message says is in the JSON as data too."""

import json

import pytest


@pytest.mark.parametrize(
    "command",
    [
        ["check", "--rule", "abs(R) -> R", "--cases", 5],
        ["gate", "--rule", "abs(P(sum)) -> P(sum)", "--no-fix"],
        ["mutate", "--rule", "abs(R) -> R", "--cases", 5, "--recheck", 0],
        ["kernels", "gather_backward", "--cases", 2],
        ["ops", "abs"],
    ],
    ids=lambda command: command[0],
)
def test_a_report_names_its_command(spmdcheck, command):
    assert json.loads(spmdcheck.run(*command, "--json").stdout)["kind"] == command[0]


def test_the_wrong_element_is_named(spmdcheck):
    operand = {"shape": [2, 2], "values": [0, 5, 0, 1], "placements": ["S(0)"]}
    claim = {"op": "cumsum", "attrs": {"dim": 0}, "mesh": [2], "inputs": [operand]}
    [result] = spmdcheck.check(spmdcheck.write("c.json", json.dumps(claim | {"outputs": [{"placements": ["S(0)"]}]})))
    assert result["element"] == {"tensor": "output", "offset": 3}


def test_a_race_has_its_element_and_its_line(spmdcheck):
    source = """#include <spmdcheck/kernel.h>
__device__ inline void store(float* out, int value) {
  out[0] = value;
}
__global__ void race(float* out) { store(out, threadIdx.x); }
extern "C" void launch(const spmdcheck::Call& call) { race<<<1, 2>>>(call.output(0).data<float>()); }
"""
    flags = ["--source", spmdcheck.write("race.cu", source), "--op", "abs", "--if", "input.numel == 1"]
    [result] = json.loads(spmdcheck.run("kernels", *flags, "--json").stdout)["results"]
    assert (result["failure"], result["element"]) == ("data_race", {"tensor": "output", "offset": 0})
    assert [line.rpartition("/")[2] for line in result["lines"]] == ["race.cu:3"]
    assert result["counterexample"]["refutes_kernel"]
