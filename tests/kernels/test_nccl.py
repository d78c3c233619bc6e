"""The emulator's NCCL: what each call computes, and the rules that it enforces."""

import re

import pytest

pytestmark = pytest.mark.slow

RULE = "argsort(R) -> R if ranks == 4 and input.ndim == 1 and input.shape[0] == 1 and input.dtype == 'float32'"

FRAME = """#include <spmdcheck/kernel.h>
#include <vector>
using Ints = std::vector<int>;
extern "C" void launch(const spmdcheck::Call& call) {{
  const int r = call.rank();
  ncclComm_t comm = call.comm();
  int *a, *b;
  cudaMalloc(&a, 16), cudaMalloc(&b, 16), cudaMemset(call.output(0).data<int64_t>(), 0, 8);
  const Ints own = {{r, 10 + r, 20 + r, 30 + r}};
  cudaMemcpy(a, own.data(), 16, cudaMemcpyHostToDevice);
  const auto got = [&](int n) {{ Ints v(n); cudaMemcpy(v.data(), b, 4 * n, cudaMemcpyDeviceToHost); return v; }};
  {body}
}}
"""
LINE = "mine.cu:12"

EVERY_CALL = """
  ncclAllReduce(a, b, 2, ncclInt, ncclSum, comm, 0);      assert(got(2) == Ints({6, 46}));
  ncclReduceScatter(a, b, 1, ncclInt, ncclMax, comm, 0);  assert(got(1)[0] == 10 * r + 3);
  ncclReduce(a + 1, b, 1, ncclInt, ncclMin, 2, comm, 0);  assert(got(1)[0] == (r == 2 ? 10 : 10 * r + 3));
  ncclBroadcast(a, b, 2, ncclInt, 1, comm, 0);            assert(got(2) == Ints({1, 11}));
  ncclAlltoAll(a, b, 1, ncclInt, comm, 0);                assert(got(2) == Ints({10 * r, 10 * r + 1}));
  ncclScatter(a, b, 1, ncclInt, 3, comm, 0);              assert(got(1)[0] == 10 * r + 3);
  ncclAllGather(a, b, 1, ncclInt, comm, 0);               assert(got(4) == Ints({0, 1, 2, 3}));
  ncclAllGather(b + r, b, 1, ncclInt, comm, 0);           assert(got(4) == Ints({0, 1, 2, 3}));
  ncclGather(a + 1, b, 1, ncclInt, 0, comm, 0);           assert(got(4)[3] == (r == 0 ? 13 : 3));
  ncclGroupStart();
  ncclSend(a, 1, ncclInt, (r + 1) % 4, comm, 0), ncclSend(a + 1, 1, ncclInt, (r + 1) % 4, comm, 0);
  ncclRecv(b, 1, ncclInt, (r + 3) % 4, comm, 0), ncclRecv(b + 1, 1, ncclInt, (r + 3) % 4, comm, 0);
  ncclGroupEnd();                                         assert(got(2) == Ints({(r + 3) % 4, (r + 3) % 4 + 10}));
  if (r == 0) ncclAllReduce(a, b, 0, ncclInt, ncclSum, comm, 0);
  if (r < 2) r == 0 ? ncclSend(nullptr, 0, ncclInt, 1, comm, 0) : ncclRecv(nullptr, 0, ncclInt, 0, comm, 0);
  ncclComm_t half;
  ncclCommSplit(comm, r % 2, -r, &half, nullptr);
  ncclAllGather(a, b, 1, ncclInt, half, 0);               assert(got(2) == Ints({r % 2 + 2, r % 2}));
  ncclCommDestroy(half);
"""

FINDINGS = {
    "count": (
        "ncclAllReduce(a, b, r == 2 ? 2 : 1, ncclInt, ncclSum, comm, 0);",
        "mismatched_collective",
        rf"rank 0 calls ncclAllReduce\(1 x int32, sum\) at {LINE}\nrank 2 calls ncclAllReduce\(2 x",
    ),
    "type": (
        "ncclAllGather(a, b, 1, r ? ncclInt : ncclFloat, comm, 0);",
        "mismatched_collective",
        "float32.*\n.*int32",
    ),
    "root": ("ncclBcast(a, 1, ncclInt, r, comm, 0);", "mismatched_collective", "root 0.*\n.*root 1"),
    "collective": (
        "r == 3 ? ncclBcast(a, 1, ncclInt, 0, comm, 0) : ncclAllGather(a, b, 1, ncclInt, comm, 0);",
        "mismatched_collective",
        "rank 3 calls ncclBroadcast",
    ),
    "send_and_receive": (
        "if (r == 0) ncclSend(a, 2, ncclInt, 1, comm, 0); if (r == 1) ncclRecv(b, 1, ncclInt, 0, comm, 0);",
        "mismatched_collective",
        "ncclSend.*\n.*ncclRecv",
    ),
    "absent_rank": ("if (r != 1) ncclAllGather(a, b, 1, ncclInt, comm, 0);", "hang", f"{LINE}\nrank 1 has returned"),
    "empty_send_alone": ("if (r == 0) ncclSend(a, 0, ncclInt, 1, comm, 0);", "hang", r"rank 0 waits in ncclSend\(0 x"),
    "empty_send_takes_a_turn": (
        "if (r == 0) ncclSend(a, 0, ncclInt, 1, comm, 0), ncclSend(a, 1, ncclInt, 1, comm, 0);"
        "if (r == 1) ncclRecv(b, 1, ncclInt, 0, comm, 0);",
        "mismatched_collective",
        r"ncclSend\(0 x.*\n.*ncclRecv\(1 x",
    ),
    "no_group": (
        "ncclSend(a, 1, ncclInt, r ^ 1, comm, 0); ncclRecv(b, 1, ncclInt, r ^ 1, comm, 0);",
        "hang",
        "rank 0 waits in ncclSend.*\nrank 1 waits in ncclSend",
    ),
    "used_inside_group": (
        "ncclGroupStart(); ncclAllGather(a, b, 1, ncclInt, comm, 0); assert(got(1)[0] == 0); ncclGroupEnd();",
        "crash",
        LINE,
    ),
    "used_on_another_stream": (
        "cudaStream_t s; cudaStreamCreateWithFlags(&s, cudaStreamNonBlocking); "
        "ncclAllGather(a, b, 1, ncclInt, comm, s); got(1);",
        "data_race",
        f"ncclAllGather at {LINE}, on the stream made at",
    ),
    "open_group": ("ncclGroupStart();", "bad_call", f"{LINE} is never ended"),
    "no_such_peer": ("ncclSend(a, 1, ncclInt, 4, comm, 0);", "bad_call", "names a rank outside"),
    "short_buffer": ("ncclAllGather(a, b, 2, ncclInt, comm, 0);", "bad_access", "32 bytes from"),
    "host_buffer": ("ncclAllGather(own.data(), b, 1, ncclInt, comm, 0);", "bad_access", "not the device's"),
    "almost_in_place": ("ncclAllGather(a, a, 1, ncclInt, comm, 0);", "bad_call", "on rank 1, .* overlap"),
    "one_rank_crashes": ("if (r == 2) throw 1; ncclAllGather(a, b, 1, ncclInt, comm, 0);", "crash", "on rank 2"),
}


def check(kernels, body):
    texts = [FRAME.format(body=each) for each in (EVERY_CALL, AVERAGES, *(body for body, *_ in FINDINGS.values()))]
    return kernels.one_of("collectives", texts, FRAME.format(body=body), "--rule", RULE, "--cases", 32)


def test_every_call(kernels):
    result = check(kernels, EVERY_CALL)
    assert (result["verdict"], result["comm"]) == ("holds", "nccl"), result


@pytest.mark.parametrize("name", FINDINGS)
def test_finding(kernels, name):
    body, failure, pattern = FINDINGS[name]
    result = check(kernels, body)
    assert result.get("failure") == failure, result
    assert re.search(pattern, result["message"]), result["message"]


AVERAGES = """
  const auto average = [&](int own, ncclDataType_t type) {
    cudaMemcpy(a, &own, 4, cudaMemcpyHostToDevice), cudaMemset(b, 0, 4);
    ncclAllReduce(a, b, 1, type, ncclAvg, comm, 0);
    return got(1)[0];
  };
  assert(average(0x7bff, ncclHalf) == 0x7bff);  // The greatest float16 does not overflow,
  assert(average(1, ncclHalf) == 0);            // and a quarter of the least is nothing.
  assert(average(r == 0 ? -7 : 0, ncclInt) == -1);
  assert(average(100, ncclInt8) == (-112 / 4 & 0xff));
"""


def test_an_average_scales_floats_first_and_divides_integers_last(kernels):
    result = check(kernels, AVERAGES)
    assert result["verdict"] == "holds", result


@pytest.mark.parametrize("seed", range(2))
def test_an_empty_piece_must_still_be_sent(kernels, seed):
    path = "tests/data/kernels/all_gather.cu"
    flags = ["--rule", "clone(S(0)) -> R", "--if", "input.ndim == 1", "--seed", seed, "--cases", 200]
    assert kernels.source(kernels.root / path, *flags)["verdict"] == "holds"
    skips = kernels.edited(path, "    ncclSend(", "    if (input.numel() > 0) ncclSend(")
    assert kernels.source(skips, *flags)["failure"] == "hang"


def test_replicas_must_break_ties_alike(kernels):
    path = kernels.edited(
        "examples/kernels/sharded_topk.cu",
        "return a.index < b.index;",
        "return flip == 0 ? a.index < b.index : a.index > b.index;",
    )
    text = (kernels.program.folder / path).read_text()
    text = text.replace("struct Candidate {", "__device__ int flip;\nstruct Candidate {")
    text = text.replace(
        "  pick_winners<<<", "  const int r = call.rank();\n  cudaMemcpyToSymbol(flip, &r, 4);\n  pick_winners<<<"
    )
    kernels.program.write(path, text)
    result = kernels.source(path, "--rule", "topk(S(dim)) -> R, R", "--if", "input.ndim == 1")
    assert "should be replicas" in result["message"]
