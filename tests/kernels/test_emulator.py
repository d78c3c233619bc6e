"""What the emulator runs, and what it reports. Each kernel stands in for argsort on one element."""

import re
import shutil
import subprocess

import pytest

pytestmark = pytest.mark.slow

ONE_ELEMENT = "input.ndim == 1 and input.shape[0] == 1 and input.dtype == 'float32'"

FRAME = """#include <spmdcheck/kernel.h>
__device__ int flag = 0;
__global__ void kernel(const float* input, int* scratch) {{
  __shared__ int tile[64];
  __shared__ int next[64];
  const int t = threadIdx.x;
  {device}
}}
extern "C" void launch(const spmdcheck::Call& call) {{
  int* scratch;
  cudaMalloc(&scratch, 256 * sizeof(int));
  cudaMemset(scratch, 0, 128 * sizeof(int));
  cudaMemset(call.output(0).data<int64_t>(), 0, 8);
  kernel<<<2, 64>>>(call.input(0).data<float>(), scratch);
  {host}
}}
"""
# One thread of a block writes. Thread 0 counts the block as finished, and the last block reads the other's value.
LAST_BLOCK = (
    "if (t == {writer}) scratch[blockIdx.x] = 1; {between} "
    "if (t == 0) {{ __threadfence(); tile[0] = atomicAdd(scratch + 3, 1); __threadfence(); }} __syncthreads(); "
    "if (t == 0 && tile[0]) scratch[2] = scratch[1 - blockIdx.x];"
)
# Makes the writer run first, but orders no memory unless a fence comes before it.
HANDOFF = (
    "if (t == 40) atomicExch(scratch + 8 + blockIdx.x, 1); "
    "if (t == 0) while (!atomicAdd(scratch + 8 + blockIdx.x, 0)) {}"
)
DEVICE, HOST = "mine.cu:7", "mine.cu:15"

# Device code, host code, the kind of failure, and a pattern for its message.
FINDINGS = {
    "two_writers": ("scratch[0] = t;", "", "data_race", rf"thread \d+ of block . writes it at {DEVICE}\n.*writes it"),
    "across_blocks": ("scratch[t] += 1;", "", "data_race", r"of block (0.*\n.*block 1|1.*\n.*block 0)"),
    "within_a_warp": ("tile[t] = t; scratch[blockIdx.x * 64 + t] = tile[t ^ 1];", "", "data_race", "shared tile"),
    "warp_barrier_for_block": ("tile[t] = t; __syncwarp(); next[t] = tile[t ^ 32];", "", "data_race", "shared tile"),
    "half_a_warp": ("tile[t] = t; __syncwarp(0xffffu << (t & 16)); next[t] = tile[t ^ 16];", "", "data_race", "tile"),
    "reading_a_count": ("atomicAdd(scratch, 1); tile[t] = scratch[0];", "", "data_race", "atomically updates"),
    "no_fence": (
        "if (t == 0) { scratch[blockIdx.x] = 1; if (atomicAdd(&flag, 1)) scratch[2] = scratch[0] + scratch[1]; }",
        "",
        "data_race",
        "memory allocated at mine.cu:11",
    ),
    "block_fence_for_the_grid": (
        "if (t == 0) { scratch[blockIdx.x] = 1; __threadfence_block(); "
        "if (atomicAdd(scratch + 3, 1)) { __threadfence(); scratch[2] = scratch[0] + scratch[1]; } }",
        "",
        "data_race",
        r"of block (0.*\n.*block 1|1.*\n.*block 0)",
    ),
    "block_fence_in_a_lock_of_the_grid": (
        "while (atomicCAS(&flag, 0, 1)) {} __threadfence_block(); ++*scratch; __threadfence_block(); "
        "atomicExch(&flag, 0);",
        "",
        "data_race",
        r"of block (0.*\n.*block 1|1.*\n.*block 0)",
    ),
    "fence_for_another_thread": (LAST_BLOCK.format(writer=40, between=HANDOFF), "", "data_race", "thread 40 of block"),
    "fences_without_a_barrier": (
        LAST_BLOCK.format(writer=40, between="__threadfence();"),
        "",
        "data_race",
        "thread 40 of block",
    ),
    "fence_for_another_warp": (
        LAST_BLOCK.format(writer=40, between="__syncwarp();" + HANDOFF),
        "",
        "data_race",
        "thread 40 of block",
    ),
    "racing_memcpy": ("memcpy(scratch + t, scratch + t + 1, t % 3 + 4);", "", "data_race", DEVICE),
    "past_the_input": ("tile[t] = input[t == 5];", "", "bad_access", f"thread 5 .* element 1 of input, .* {DEVICE}"),
    "far_past": ("if (t == 1) scratch[1 << 24] = 1;", "", "bad_access", f"thread 1 .* {DEVICE}"),
    "before_the_start": ("if (t == 0) scratch[-1] = 1;", "", "bad_access", "byte -4 of"),
    "past_shared": ("int* p = tile; next[t] = 0; p[t + 1] = 0;", "", "bad_access", "thread 63 .* shared tile"),
    "past_local": ("int a[4] = {}; a[t % 5] = 1; tile[t] = a[t % 4];", "", "bad_access", f"index 4.*{DEVICE}"),
    "no_dynamic_shared": ("extern __shared__ int more[]; more[t] = 0;", "", "bad_access", "dynamic shared"),
    "misaligned": ("tile[t] = ((float4*)(scratch + 1))->x;", "", "bad_access", "aligned to 16"),
    "writes_input": ("if (t == 0) *(float*)input = 1;", "", "bad_access", "which is an input"),
    "host_pointer": ("tile[t] = *scratch;", "int x = 0; kernel<<<1, 1>>>(0, &x);", "bad_access", "not the device's"),
    "host_reads_device": ("", "if (*scratch) return;\ncudaFree(scratch);", "bad_access", f"host code reads .* {HOST}"),
    "after_free": ("tile[t] = *scratch;", "cudaFree(scratch); kernel<<<1, 1>>>(0, scratch);", "bad_access", "freed"),
    "long_memset": ("", "cudaMemset(scratch, 0, 1025);", "bad_access", f"memset at {HOST}"),
    "double_free": ("", "cudaFree(scratch); cudaFree(scratch);", "bad_call", HOST),
    "too_many_threads": ("", "kernel<<<1, dim3(64, 32)>>>(0, 0);", "refused_launch", f"{HOST} .* at most 1024"),
    "no_threads": ("", "kernel<<<1, 0>>>(0, 0);", "refused_launch", "no threads"),
    "tall_grid": ("", "kernel<<<dim3(1, 65536), 1>>>(0, 0); cudaGetLastError();", "refused_launch", "65535"),
    "too_much_shared": ("", "kernel<<<1, 1, 49153>>>(0, 0);", "refused_launch", "49153 bytes .* may have 49152"),
    "beside_static": ("tile[t] = 0;", "kernel<<<1, 1, 49152>>>(0, 0);", "refused_launch", "48896 beside its 256"),
    "large_static": ("__shared__ int big[12289]; big[t] = 0;", "", "refused_launch", "49156 bytes of static"),
    "fresh_global": ("tile[t] = scratch[128];", "", "uninitialised_read", f"byte 512 .* {DEVICE}"),
    "fresh_shared": ("next[t] = tile[t];", "", "uninitialised_read", "shared tile"),
    "other_blocks_shared": ("if (blockIdx.x == 0) tile[t] = 1; else next[t] = tile[t];", "", "uninitialised_read", ""),
    "skipped_barrier": ("if (t < 16) __syncthreads();", "", "divergent_barrier", f"threads 0 to 15: .* {DEVICE}"),
    "two_barriers": ("if (t < 32) __syncthreads(); else __syncthreads();", "", "divergent_barrier", "same barrier"),
    "uneven_loop": ("for (int i = t; i < 100; i += 64) __syncthreads();", "", "divergent_barrier", "threads 36 to 63"),
    "stranded_shuffle": ("if (t < 16) __shfl_sync(~0u, t, 0); __syncthreads();", "", "divergent_barrier", "0 to 15"),
    "not_in_mask": ("__shfl_sync(0xffff, t, 0);", "", "bad_call", "leaves its own lane out"),
    "waits_for_a_block": (
        "if (t == 0) atomicAdd(&flag, 1); while (atomicAdd(&flag, 0) < 2) {}",
        "",
        "hang",
        f"threads 0 to 63: in a loop .* {DEVICE}",
    ),
    "endless_loop": ("if (t == 3) for (int i = 1; i < 9; i *= scratch[0] + 1) {}", "", "hang", f"thread 3: .*{DEVICE}"),
    "endless_stores": ("while (scratch[0] == 0) tile[t] = 1;", "", "hang", "in a loop that changes nothing"),
    "endless_retries": (
        "int a = -1, b; do b = a, a = atomicCAS(scratch, b, b) - 1; while (__int_as_float(a) != __int_as_float(b));",
        "",
        "hang",
        "in a loop that changes nothing",
    ),
    "endless_host": ("", "for (volatile long i = 0; i >= 0; i = i + 1) {}", "hang", f"host code .* {HOST}"),
    "divides_by_zero": ("tile[t] = t / scratch[0];", "", "crash", f"division by zero.* of block . at {DEVICE}"),
    "asserts": ("assert(t != 9);", "", "crash", f"thread 9 of block . at {DEVICE}"),
    "traps": ("if (t == 2) __trap();", "", "crash", f"thread 2 .* {DEVICE}"),
    "null_on_host": ("", "*(volatile int*)0 = 1;", "crash", f"Segmentation fault, in host code at {HOST}"),
    "throws": ("", "call.input(7);", "crash", "no input 7"),
    "state_left_behind": (
        "if (t + blockIdx.x == 0 && flag++) __trap();",
        "",
        "crash",
        "traps",
    ),
}

INNOCENT = {
    "fence_of_the_writer": LAST_BLOCK.format(writer=0, between=""),
    "fence_after_a_fenced_handoff": LAST_BLOCK.format(writer=40, between="__threadfence_block();" + HANDOFF),
    "fence_after_a_barrier": LAST_BLOCK.format(writer=40, between="__syncthreads();"),
    "fence_after_a_warp_barrier": LAST_BLOCK.format(writer=5, between="__syncwarp();"),
    "block_fence_in_a_lock_of_the_block": (
        "if (t == 0) tile[0] = tile[1] = 0; __syncthreads(); while (atomicCAS(tile, 0, 1)) {} __threadfence_block(); "
        "++tile[1]; ++scratch[blockIdx.x]; __threadfence_block(); atomicExch(tile, 0);"
    ),
    "block_fence_passes_on_what_the_grid_told": (
        "if (t == 0) tile[0] = 0; __syncthreads(); "
        "if (t == 0) { scratch[blockIdx.x] = 1; __threadfence(); int last = atomicAdd(scratch + 3, 1); "
        "__threadfence(); atomicExch(tile, 1 + last); } "
        "if (t == 1 && atomicAdd(tile, 0) == 2) { __threadfence_block(); atomicExch(scratch + 8 + blockIdx.x, 1); } "
        "if (t == 40 && atomicAdd(scratch + 8 + blockIdx.x, 0)) { __threadfence_block(); "
        "scratch[2] = scratch[0] + scratch[1]; }"
    ),
    "same_value": "scratch[0] = 7; tile[0] = 1;",
    "early_return": "if (t >= 10) return; tile[t] = t; __syncthreads(); next[t] = tile[9 - t];",
    "warp_barrier": "tile[t] = t; __syncwarp(); next[t] = tile[t ^ 1];",
    "half_a_warp": "tile[t] = t; __syncwarp(0xffffu << (t & 16)); next[t] = tile[t ^ 8];",
    "looks_before_max": "if (t > scratch[0]) atomicMax(scratch, t);",
    "neighbouring_bytes": "((char*)scratch)[blockIdx.x * 64 + t] = t;",
    "waits_for_a_thread": "volatile int* f = scratch + blockIdx.x; if (t == 63) *f = 1; else while (*f == 0) {}",
    "long_loop": "int sum = 0; for (int i = 0; i < 20000; ++i) sum += scratch[i % 64] + 1; tile[t] = sum;",
    "prints": 'printf("{ not json\\n");',
}


def check(kernels, device, host=""):
    path = kernels.program.write("mine.cu", FRAME.format(device=device, host=host))
    return kernels.source(path, "--op", "argsort", "--if", ONE_ELEMENT, "--cases", 64)


@pytest.mark.parametrize("name", FINDINGS)
def test_finding(kernels, name):
    device, host, failure, pattern = FINDINGS[name]
    result = check(kernels, device, host)
    assert result.get("failure") == failure, result
    assert re.search(pattern, result["message"]), result["message"]


@pytest.mark.parametrize("name", INNOCENT)
def test_no_false_alarm(kernels, name):
    result = check(kernels, INNOCENT[name])
    assert result["verdict"] == "holds", result


def test_launches_that_are_no_fault(kernels):
    host = "kernel<<<0, 64>>>(0, 0); assert(cudaGetLastError() == cudaErrorInvalidConfiguration);"
    host += "cudaFuncSetAttribute(kernel, cudaFuncAttributeMaxDynamicSharedMemorySize, 49153);"
    host += "kernel<<<1, 1024, 49153>>>(0, 0);"
    assert check(kernels, "", host)["verdict"] == "holds"


def test_garbage_stays_garbage_through_a_copy(kernels):
    host = "cudaMemcpy(scratch + 200, scratch + 128, 4, cudaMemcpyDeviceToDevice); kernel<<<1, 1>>>(0, scratch + 200);"
    assert check(kernels, "tile[t] = scratch[0];", host)["failure"] == "uninitialised_read"


def test_features(kernels, data):
    result = kernels.source(data / "kernels/features.cu", "--op", "argsort", "--if", ONE_ELEMENT, "--cases", 200)
    assert result["verdict"] == "holds", result


@pytest.mark.skipif(not shutil.which("nvcc"), reason="there is no nvcc")
def test_nvcc_takes_the_same_files(root, build, tmp_path):
    files = [*root.glob("examples/kernels/*.cu"), root / "tests/data/kernels/features.cu"]
    command = ["nvcc", "-std=c++20", "-arch=sm_80", "-I", build / "include", "-c", *files]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
