"""Loops and sizes that are right on small tensors, and on those past 2^31 elements only if they have 64 bits."""

import pytest

pytestmark = pytest.mark.slow

FRAME = """#include <spmdcheck/kernel.h>
__global__ void negate(float* out, const float* in, long n, long rows, long cols) {{
  const long first = blockIdx.x * 1L * blockDim.x + threadIdx.x, step = gridDim.x * 1L * blockDim.x;
  {device}
}}
extern "C" void launch(const spmdcheck::Call& call) {{
  const auto in = call.input(0);
  const {size} n = in.numel();
  if (n > 0) negate<<<{grid}, 64>>>(call.output(0).data<float>(), in.data<float>(), n, in.size(0), in.size(1));
}}
"""
ROWS = "for (int r = blockIdx.x; r < rows; r += gridDim.x) { T start = r * T(cols); %s }"
ALONG = "for (int c = threadIdx.x; c < cols; c += blockDim.x) out[start + c] = %s * in[start + c];"
SHARED = "__shared__ float sign; if (threadIdx.x == 0) sign = -1; __syncthreads(); %s __syncthreads();"

# Each is right if T has 64 bits.
LOOPS = {
    "grid_stride": "for (T i = first; i < n; i += unsigned(step)) out[i] = -in[i];",
    "rows": ROWS % ALONG % -1,
    "rows_with_barriers": ROWS % SHARED % ALONG % "sign",
    "divided": "for (long i = first; i < n; i += step) { T r = i / cols, c = i % cols; "
    "out[i] = -in[r * T(cols) + c]; }",
}
# Their registers change steadily for a while, and then do not.
RIGHT = {
    "carried_column": "long r = first / cols, c = first % cols; for (long i = first; i < n; i += step) { "
    "out[i] = -in[r * cols + c]; r += (c + step) / cols; c = (c + step) % cols; }",
    "carry_by_comparison": "for (long r = blockIdx.x, c = threadIdx.x; r < rows && c < cols;) { "
    "out[r * cols + c] = -in[r * cols + c]; c += 64; if (c >= cols) c = threadIdx.x, r += gridDim.x; }",
    "backwards": "for (long i = n - 1 - first; i >= 0; i -= step) out[i] = -in[i];",
    "pointers": "const float* p = in + first; for (float* q = out + first; q < out + n; q += step, p += step) "
    "*q = -*p;",
    "hash_that_wraps": "unsigned h = first; for (long i = first; i < n; i += step) { h += 1000003; "
    "*(volatile const float*)(in + h % n); out[i] = -in[i]; }",
    "leaves_by_remainder": "for (long i = first, k = 1;; i += step, ++k) { if (i < n) out[i] = -in[i]; "
    "if (k % (n / step + 1) == 0) break; }",
    "one_block_in_four": "if (blockIdx.x % 4 == 1) for (long i = blockIdx.x / 4 * 64 + threadIdx.x; i < n; "
    "i += step / 4) out[i] = -in[i];",
}
ONE_EACH = {"device": "if (first < n) out[first] = -in[first];", "grid": "(n + 63L) / 64"}


def text(device, kind="long", size="long", grid="24"):
    return FRAME.format(device=f"using T = {kind}; {device}", size=size, grid=grid)


TALL = text(
    "const long at = blockIdx.y * 8192L; for (long i = at + first; i < min(n, at + 8192); i += 64) out[i] = -in[i];",
    grid="dim3(1, (n + 8191) / 8192)",
)
TEXTS = [
    *(text(loop, kind) for loop in LOOPS.values() for kind in ("long", "int", "unsigned")),
    *map(text, RIGHT.values()),
    *(text(size=size, **ONE_EACH) for size in ("long", "int", "unsigned")),
    TALL,
    TALL.replace("in.size(1));", "in.size(1)); if (cudaGetLastError()) throw 0;"),
    text(LOOPS["grid_stride"], size="unsigned"),
]


def check(kernels, text):
    return kernels.one_of("huge", TEXTS, text, "--op", "neg", "--if", "input.ndim == 2", "--cases", 30)


@pytest.mark.parametrize("name", LOOPS)
def test_an_overflow_late_in_a_loop(kernels, name):
    result = check(kernels, text(LOOPS[name]))
    assert result["verdict"] == "holds", result
    for kind in ("int", "unsigned"):
        result = check(kernels, text(LOOPS[name], kind))
        assert result.get("failure") == "bad_access", result
        assert "wrapped at 32 bits" in result["message"] or (name, kind) == ("divided", "int")
        assert "mine.cu:4" in result["message"]


@pytest.mark.parametrize("name", RIGHT)
def test_no_false_alarm(kernels, name):
    result = check(kernels, text(RIGHT[name]))
    assert result["verdict"] == "holds", result


def test_a_launch_that_fails_is_a_fault_unless_it_is_noticed(kernels):
    assert "nothing checks for the error" in check(kernels, TALL)["message"]
    assert check(kernels, TEXTS[-2])["verdict"] == "holds"


def test_a_size_cut_short_on_the_host(kernels):
    assert check(kernels, text(**ONE_EACH))["verdict"] == "holds"
    for wrong in (text(size="int", **ONE_EACH), text(size="unsigned", **ONE_EACH), TEXTS[-1]):
        result = check(kernels, wrong)
        assert result.get("failure") == "unwritten_output", result
        assert "cut to 32 bits" in result["message"]
