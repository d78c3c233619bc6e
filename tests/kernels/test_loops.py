"""A loop that never ends is a hang at any size, and one that is only long is not."""

import json

import pytest

pytestmark = pytest.mark.slow

FLOATS = ["--op", "clone", "--if", "input.ndim == 1 and input.dtype == 'float32'"]

FRAME = """#include <spmdcheck/kernel.h>
__device__ int flag;
__global__ void kernel(const float* x, volatile long* sink, long n) {{
  const int t = threadIdx.x;
  {device}
}}
extern "C" void launch(const spmdcheck::Call& call) {{
  const float* x = call.input(0).data<float>();
  const long n = call.input(0).numel();
  long* sink;
  cudaMalloc(&sink, 8 * (n + 256)), cudaMemset(sink, 0, 8 * (n + 256));
  cudaMemcpy(call.output(0).data<float>(), x, 4 * n, cudaMemcpyDeviceToDevice);
  {host}
}}
"""
ONE, MANY = "if (n > 300) kernel<<<1, 1>>>(x, sink, n);", "if (n > 300) kernel<<<1, 256>>>(x, sink, n);"
RELAUNCH = "for (long done = n <= 300; !done; cudaMemcpy(&done, sink, 8, cudaMemcpyDeviceToHost)) "

ENDLESS = {
    "counts_up": ("for (long i = 0; i >= 0; ++i) *sink = i;", ONE),
    "steps_over_its_end": ("for (int i = 0; i != (n | 1); i += 2) *sink = i;", ONE),
    "wraps_below_zero": ("for (unsigned left = n | 1; left != 0; left -= 256) *sink = left;", ONE),
    "narrow_counter": ("for (unsigned char i = 0; i < n; ++i) *sink = *sink + 1 + (x[i] > 0);", ONE),
    "far_bound": ("for (long i = 0; i < n << 50; ++i) *sink = i;", ONE),
    "probes_a_full_table": ("for (long i = 0; sink[1 + i % n] == 0; ++i) *sink = i;", ONE),
    "counts_atomically": ("while (atomicAdd(&flag, 1) >= 0) {}", MANY),
    "around_a_barrier": (
        "for (long at = 0; at != (n | 1); at += 256) { for (int j = 0; j < 9; ++j) sink[t] = at; __syncthreads(); }",
        MANY,
    ),
    "in_a_late_block": ("if (blockIdx.x == 7) for (long i = 0; i >= 0; ++i) sink[t] = i;", MANY.replace("1,", "9,")),
    "never_repeats": ("for (unsigned long h = n; h != 0; h = (h * 6364136223846793005 + 1) | 1) *sink = h;", ONE),
    "on_the_host": ("", "if (n > 300) for (volatile long i = 0; i >= 0; i = i + 1) {}"),
    "launches_for_ever": ("if (t < n) sink[1 + blockIdx.x * 32 + t] = t;", RELAUNCH + "kernel<<<4, 32>>>(x, sink, n);"),
}

SLOW = {
    "cubic": ("for (int i = 0; i < n; ++i) for (int j = 0; j < i; ++j) for (int k = 0; k < n; ++k) *sink = k;", ONE),
    "cubic_in_one_loop": ("for (long i = 0; i < n * n * n; ++i) *sink = i;", ONE),
    "quadratic_in_each_thread": (
        "for (int i = 0; i < n; ++i) for (int j = 0; j < n; ++j) sink[t] = x[j] > x[i];",
        MANY,
    ),
    "waits_for_a_slow_thread": (
        "if (t == 9) { for (long i = 0; i < n * n * n; ++i) sink[1] = i; *sink = 1; } else while (*sink == 0) {}",
        MANY,
    ),
    "many_launches": ("sink[t] = t;", "if (n > 300) for (long i = 0; i < n * n; ++i) kernel<<<1, 32>>>(x, sink, n);"),
    "cubic_on_the_host": ("", "if (n > 300) for (volatile long i = 0; i < n * n * n; i = i + 1) {}"),
}

BUBBLES = """for (int i = 0; i < n; ++i) sink[i] = n - i;
  for (bool swapped = true; swapped;) {
    swapped = false;
    for (int i = 0; i + 1 < n; ++i) {
      const long a = sink[i], b = sink[i + 1];
      if (a > b) sink[i] = b, sink[i + 1] = a, swapped = true;
    }
  }"""


WANDERS = "for (unsigned long h = n; h != 0; h = (h * 6364136223846793005 + 1) | 1) sink[(h >> 33) % n] = h;"
LOOPS = [*ENDLESS.values(), *SLOW.values(), (BUBBLES, ONE), (WANDERS, ONE)]
TEXTS = [FRAME.format(device=device, host=host) for device, host in LOOPS]


def check(kernels, device, host, *flags):
    return kernels.one_of("loops", TEXTS, FRAME.format(device=device, host=host), *flags)


def run_once(kernels, device, host, size):
    claim = {"op": "clone", "mesh": [1], "outputs": [{"placements": ["R"]}]}
    claim["inputs"] = [{"shape": [size], "dtype": "float32", "placements": ["R"]}]
    path = kernels.program.write("claim.json", json.dumps(claim))
    return check(kernels, device, host, "--replay", path, "--cases", 1)


@pytest.mark.parametrize("name", ENDLESS)
def test_an_endless_loop_is_a_hang_on_a_large_case(kernels, name):
    result = run_once(kernels, *ENDLESS[name], 3000)
    assert result.get("failure") == "hang", result
    assert "mine.cu:" in result["message"]


@pytest.mark.parametrize("name", SLOW)
def test_a_long_loop_is_given_up_and_not_accused(kernels, name):
    result = run_once(kernels, *SLOW[name], 3000)
    assert (result["verdict"], "is still running" in result["notes"][0]) == ("vacuous", True), result


def test_the_search_finds_an_endless_loop_and_shrinks_it(kernels):
    result = check(kernels, *ENDLESS["steps_over_its_end"], *FLOATS)
    assert (result["failure"], result["counterexample"]["inputs"][0]["shape"]) == ("hang", [301])


@pytest.mark.parametrize("loop", [SLOW["cubic"], (BUBBLES, ONE)], ids=["counted", "until_sorted"])
def test_a_slow_kernel_holds(kernels, loop):
    result = check(kernels, *loop, *FLOATS)
    assert result["verdict"] == "holds", result
    assert any("gave up" in note for note in result["notes"])


def test_a_loop_that_cannot_be_told_does_not_hold(kernels):
    result = check(kernels, WANDERS, ONE, *FLOATS, "--cases", 200)
    assert (result["verdict"], "it may never end" in result["notes"][0]) == ("vacuous", True), result
