"""A run reports each distinct finding, says what its verdict covers, and keeps to `finite`."""

import json
import os

import pytest

pytestmark = pytest.mark.slow

ROW_MAX = "tests/data/kernels/row_max.cu"
AMAX = ["--op", "amax", "--if"]


def failures(result):
    return [finding["failure"] for finding in (result, *result.get("other_findings", []))]


def test_a_race_comes_before_the_nan_that_was_found_first(kernels):
    mine = kernels.edited(ROW_MAX, "__syncthreads();", "if (n <= 3000) __syncthreads();")
    result = kernels.source(mine, *AMAX, "input.ndim == 1")
    assert failures(result) == ["data_race", "wrong_values"]
    [other] = result["other_findings"]
    assert other["checks"] < result["checks"]
    assert other["notes"][-1].endswith("add to its guard: finite(input)")
    assert kernels.source(mine, "--replay", other["saved"])["message"] == other["message"]
    page = kernels.program.run("report", kernels.program.write("r.json", wrapped(result)), "-o", "-").stdout
    assert result["saved"] in page
    assert other["saved"] in page


def wrapped(result):
    return json.dumps({"format": 1, "seed": 0, "seconds": 1, "results": [result]})


def test_wrong_values_on_finite_inputs_are_a_finding_of_their_own(kernels):
    mine = kernels.edited(ROW_MAX, "i < 64; ++i", "i < 63; ++i")
    result = kernels.source(mine, *AMAX, "input.ndim == 1")
    assert failures(result) == ["wrong_values", "wrong_values"]
    assert result["counterexample"]["inputs"][0]["shape"] == [64]
    assert "nan" in result["other_findings"][0]["message"]


def test_the_verdict_names_its_dtypes(kernels, root):
    done = kernels.program.run("kernels", "--source", root / ROW_MAX, *AMAX, "input.ndim == 1 and finite(input)")
    assert done.returncode == 0
    assert done.stdout.splitlines()[0].endswith("(emulator), in float32")


def test_finite_covers_only_its_own_side_of_an_or(kernels, root):
    result = kernels.source(root / ROW_MAX, *AMAX, "input.ndim == 1 and (finite(input) or input.numel == 3)")
    assert result["counterexample"]["inputs"][0]["shape"] == [3]


@pytest.mark.parametrize(
    ("guard", "cause"),
    [
        ("input.dtype == 'int32'", "input.dtype is one of bfloat16, float16, float32, float64"),
        ("input.dtype == 'float16'", "not its dtype; it was offered float16"),
        ("input.numel > 5_000_000", "sizes are tried up to 1048576"),
        ("input.numel == 0", "the outputs are empty"),
    ],
)
def test_a_vacuous_verdict_names_its_cause(kernels, root, guard, cause):
    result = kernels.source(root / "tests/data/kernels/masked_tile.cu", "--op", "softmax", "--if", guard, "--cases", 50)
    assert result["verdict"] == "vacuous"
    assert cause in result["notes"][0]


def test_a_large_counterexample_is_saved_as_its_seed(kernels):
    mine = kernels.edited(ROW_MAX, "__syncthreads();", "")
    result = kernels.source(mine, *AMAX, "input.shape == (50_000,) and finite(input)", "--cases", 4)
    assert os.path.getsize(kernels.program.folder / result["saved"]) < 1000
    again = kernels.source(mine, "--replay", result["saved"])
    assert (again["checks"], again["message"]) == (1, result["message"])


def test_a_sharded_kernel_is_tried_on_wide_axes(kernels):
    mine = kernels.edited("tests/data/kernels/all_gather.cu", "peer < call.ranks()", "peer < min(call.ranks(), 64)")
    flags = ["--rule", "clone(S(0)) -> R", "--if"]
    assert kernels.source(mine, *flags, "input.ndim == 1")["counterexample"]["mesh"] == [65]
    assert kernels.source(mine, *flags, "input.ndim == 1 and ranks <= 64", "--cases", 200)["verdict"] == "holds"


@pytest.mark.parametrize(
    ("name", "op", "guard"),
    [
        ("layer_norm_two_pass", "layer_norm", "weight.ndim == 1 and input.ndim == 2 and input.numel > 0"),
        (
            "finite_scores",
            "topk",
            "input.ndim == 2 and dim == 1 and largest and input.shape[1] <= 64 and finite(input)",
        ),
    ],
)
def test_right_kernels_hold(kernels, data, name, op, guard):
    assert kernels.source(data / f"kernels/{name}.cu", "--op", op, "--if", guard)["verdict"] == "holds"


def test_a_softmax_is_tried_on_rows_masked_with_a_huge_number(kernels):
    mine = kernels.edited("tests/data/kernels/masked_tile.cu", "top = -INFINITY", "top = -1e30f")
    result = kernels.source(mine, "--op", "softmax", "--if", "dim == input.ndim - 1 and finite(input)")
    assert result["verdict"] == "refuted"


@pytest.mark.parametrize(("skipped", "verdict"), [(-1, "holds"), (1024, "refuted")])
def test_one_lost_update_shows_in_bfloat16(kernels, skipped, verdict):
    source = f"""#include <cuda_bf16.h>
#include <spmdcheck/kernel.h>
using T = __nv_bfloat16;
__global__ void add(T* out, const int64_t* index, const T* source, int64_t n) {{
  for (int64_t i = 0; i < n; ++i) if (i != {skipped}) out[index[i]] += source[i];
}}
extern "C" void launch(const spmdcheck::Call& c) {{
  cudaMemcpy(c.output(0).data<T>(), c.input(0).data<T>(), 2 * c.input(0).numel(), cudaMemcpyDeviceToDevice);
  add<<<1, 1>>>(c.output(0).data<T>(), c.input(1).data<int64_t>(), c.input(2).data<T>(), c.input(1).numel());
}}"""
    mine = kernels.program.write("mine.cu", source)
    assert kernels.source(mine, "--op", "index_add", "--if", "input.ndim == 1")["verdict"] == verdict
