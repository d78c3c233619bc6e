"""Right kernels hold, and each with one edit is refuted by a small case, all at default settings."""

import math

import pytest

pytestmark = pytest.mark.slow

VECTOR = "input.ndim == 1"
RIGHT = {
    "scatter_add": ("examples/kernels/scatter_add.cu", "--op", "scatter_add", "--if", VECTOR),
    "gather": ("tests/data/kernels/gather.cu", "--op", "gather", "--if", VECTOR),
    "norm": ("tests/data/kernels/instance_norm.cu", "--op", "instance_norm"),
    "max": ("tests/data/kernels/scatter_max.cu", "--op", "scatter_reduce", "--if", f"{VECTOR} and reduce == 'amax'"),
    "sort": ("tests/data/kernels/sort.cu", "--op", "sort", "--if", VECTOR),
    "topk": ("tests/data/kernels/topk.cu", "--op", "topk", "--if", f"{VECTOR} and largest"),
    "softmax": ("tests/data/kernels/masked_tile.cu", "--op", "softmax", "--if", "dim == input.ndim - 1"),
    "amax": ("tests/data/kernels/row_max.cu", "--op", "amax", "--if", f"{VECTOR} and finite(input)"),
    "all_reduce": ("tests/data/kernels/all_reduce.cu", "--rule", "clone(P(sum)) -> R"),
    "sharded": ("examples/kernels/sharded_topk.cu", "--rule", "topk(S(dim)) -> R, R", "--if", "dim == input.ndim - 1"),
}

TWO_PASSES = """(float(x[i]) - mean) * (float(x[i]) - mean);
  const float variance = block_sum(squares) / n;"""
ONE_PASS = """float(x[i]) * float(x[i]);
  const float variance = fmaxf(block_sum(squares) / n - mean * mean, 0) + 0 * mean;"""

# The right kernel, the edit, how it fails, and the most elements that an input may be left with.
FAULTS = {
    "plain_add": ("scatter_add", "atomicAdd(&out[index[i]], src[i])", "out[index[i]] += src[i]", "data_race", 2),
    "missing_barrier": ("gather", "  __syncthreads();\n", "", "data_race", 1),
    "missing_barrier_in_tree": ("norm", "+ step];\n    __syncthreads();", "+ step];", "data_race", 1),
    "missing_last_barrier": ("norm", "sums[0];\n  __syncthreads();", "sums[0];", "data_race", 2),
    "missing_warp_barrier": ("topk", "__syncwarp();", "", "data_race", 2),
    "dropped_last_block": ("scatter_add", "(n + 63) / 64", "n < 64 ? 1 : n / 64", "wrong_values", 65),
    "no_blocks": ("scatter_add", "(n + 63) / 64", "n / 64 > 0 ? (n + 63) / 64 : 0", "refused_launch", 1),
    "a_thread_for_each": ("scatter_add", "(n + 63) / 64, 64", "1, n", "refused_launch", 1025),
    "capped_grid": ("scatter_add", "(n + 63) / 64", "min((n + 63) / 64, 128L)", "wrong_values", 8200),
    "one_power_of_two": (
        "scatter_add",
        "if (i < n)",
        "if (__popcll(n) == 1 && n * n / 10000000 == 6) out[-1] = 0;\n  if (i < n)",
        "bad_access",
        8200,
    ),
    "drops_tiny_updates": ("scatter_add", "if (i < n)", "if (i < n && !(fabsf(src[i]) < 1e-6f))", "wrong_values", 1),
    "long_rows_cut": (
        "norm",
        "i < n; i += blockDim.x)\n    out[",
        "i < min(n, 2048L); i += blockDim.x)\n    out[",
        "unwritten_output",
        2100,
    ),
    "unwritten_output": ("norm", "rstds[blockIdx.x] = rstd;", "", "unwritten_output", 1),
    "output_not_cleared": (
        "scatter_add",
        "input.numel() * sizeof",
        "index.numel() / (index.numel() + 1) * sizeof",
        None,
        1,
    ),
    "uninitialised_local": ("norm", "float sum = 0;", "float sum;", "wrong_values", 1),
    "one_pass_variance": ("norm", TWO_PASSES, ONE_PASS, "wrong_values", 2),
    "unbiased_variance": ("norm", "block_sum(squares) / n", "block_sum(squares) / max(n - 1, 1L)", "wrong_values", 2),
    "max_drops_nan": ("max", "b > a || isnan(b) ? b : a", "fmaxf(a, b)", "wrong_values", 1),
    "max_starts_finite": ("max", "-INFINITY", "-3.4028235e38f", "wrong_values", 1),
    "no_retry": ("max", "while (seen != expected)", "while (false)", "wrong_values", 2),
    "include_self_ignored": ("max", '!call.attr<bool>("include_self")', "false", "wrong_values", 1),
    "negative_nan_first": ("sort", "if (isnan(value)) bits = 0x7fffffff;", "", "wrong_values", 2),
    "zeros_differ": ("sort", "if (value == 0) bits = 0;", "", "wrong_values", 2),
    "zero_loses_sign": ("sort", "values[before] = x[i];", "values[before] = x[i] + 0.0f;", "wrong_values", 1),
    "unstable_sort": ("sort", "stable ? j < i : j > i", "j > i", "wrong_values", 2),
    "minus_infinity": ("topk", "!taken[i] && beats", "!taken[i] && x[i] != -INFINITY && beats", "wrong_values", 1),
    "masked_tile": ("softmax", "    if (here == -INFINITY) continue;\n", "", "wrong_values", 1025),
    "finite_for_infinity": ("amax", "own = -INFINITY", "own = -1e30f", "wrong_values", 1),
    "past_launch_bounds": ("amax", "void greatest", "void __launch_bounds__(32) greatest", "refused_launch", 1),
    "integers_as_doubles": ("all_reduce", "out[i] = in[i];", "out[i] = double(in[i]);", "wrong_values", 1),
    "local_index": (
        "sharded",
        "own[thread / size * k + place] = mine;",
        "own[thread / size * k + place] = {mine.value, thread % size};",
        "wrong_values",
        2,
    ),
}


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
