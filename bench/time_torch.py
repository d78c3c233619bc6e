"""Times PyTorch for `spmdcheck bench --vs torch`, which carries this file inside it.

Each request on standard input is a line of JSON: a call, followed by its inputs' bytes, or a number of
times to make it. Each answer is a line of JSON.
"""

import io
import json
import os
import sys
import time
from collections.abc import Callable
from typing import Any

import torch

Call = Callable[[], Any]


def norm_call(op: str, inputs: list[Any], eps: float, outs: list[Any]) -> Call:
    """As instance_norm itself does it, as a batch norm of one sample: only that takes outputs."""
    batch, channels = inputs[0].shape[:2]

    def flat(tensor: Any) -> Any:
        return tensor.view(1, batch * channels, -1)

    def repeated(tensor: Any) -> Any:
        return None if tensor is None else tensor.repeat(batch)

    if op == "instance_norm":
        forward = (flat(inputs[0]), repeated(inputs[1]), repeated(inputs[2]), None, None, True, 0.0, eps)
        # On a GPU, PyTorch keeps the statistics in float32.
        statistics = [(each.float() if each.is_cuda else each).view(-1) for each in outs[1:]]
        out = (flat(outs[0]), *statistics)
        return lambda: torch.native_batch_norm(*forward, out=out)

    grad, x, weight, mean, rstd = inputs
    mean, rstd = ((each.float() if each.is_cuda else each).view(-1) for each in (mean, rstd))
    weight = repeated(torch.ones_like(outs[1]) if weight is None else weight)
    backward = (flat(grad), flat(x), weight, None, None, mean, rstd, True, eps, [True] * 3)

    def call() -> Any:
        first, *rest = torch.ops.aten.native_batch_norm_backward(*backward)
        return (first, *(each.view(batch, channels).sum(0) for each in rest))

    return call


def call_of(op: str, inputs: list[Any], attrs: dict[str, Any], outs: list[Any]) -> Call:
    """The call returns the op's outputs, in `outs` wherever PyTorch can be given them."""
    if op.startswith("instance_norm"):
        return norm_call(op, inputs, attrs.get("eps", 1e-5), outs)
    x, dim, out = inputs[0], attrs["dim"], outs[0]
    flags = {name: bool(value) for name, value in attrs.items() if name not in ("dim", "k", "reduce")}
    if op == "argsort":
        pair = (torch.empty_like(x), out)
        return lambda: torch.sort(x, dim=dim, out=pair, **flags)[1]
    calls: dict[str, Call] = {
        "gather": lambda: torch.gather(x, dim, inputs[1], out=out),
        "gather_backward": lambda: out.zero_().scatter_add_(dim, inputs[2], x),
        "scatter_add": lambda: torch.scatter_add(x, dim, *inputs[1:], out=out),
        "scatter_reduce": lambda: torch.scatter_reduce(x, dim, *inputs[1:], attrs["reduce"], out=out, **flags),
        "sort": lambda: torch.sort(x, dim=dim, out=tuple(outs), **flags),
        "sort_backward": lambda: out.zero_().scatter_(dim, inputs[1], x),
        "topk": lambda: torch.topk(x, attrs["k"], dim, out=tuple(outs), **flags),
        "topk_backward": lambda: out.zero_().scatter_(dim, inputs[1], x),
    }
    if op not in calls:
        raise ValueError(f"there is no PyTorch call here for {op}")
    return calls[op]


def read_inputs(specs: list[Any], stream: io.BufferedReader) -> list[Any]:
    tensors: list[Any] = []
    for spec in specs:
        if spec is None:
            tensors.append(None)
            continue
        data = bytearray(spec["bytes"])
        stream.readinto(data)
        # A copy, so that it is aligned as PyTorch aligns its own.
        tensors.append(torch.frombuffer(data, dtype=getattr(torch, spec["dtype"])).view(spec["shape"]).clone())
    return tensors


def prepared(request: dict[str, Any], inputs: list[Any], device: str, timed: Callable[[Call, int], float]) -> Call:
    if torch.are_deterministic_algorithms_enabled() != request["deterministic"]:
        torch.use_deterministic_algorithms(request["deterministic"])
    outs = [
        torch.zeros(spec["shape"], dtype=getattr(torch, spec["dtype"]), device=device) for spec in request["outputs"]
    ]
    placed = [None if each is None else each.to(device) for each in inputs]
    call = call_of(request["op"], placed, request["attrs"], outs)
    if request["op"] != "instance_norm" or device != "cuda":
        return call

    def usual() -> Any:
        """This one may go to cuDNN. Its outputs come from the caching allocator."""
        return torch.nn.functional.instance_norm(placed[0], None, None, *placed[1:], eps=request["attrs"]["eps"])

    return min(call, usual, key=lambda each: min(timed(each, 5) for _ in range(3)))


def time_on_cpu(call: Call, count: int) -> float:
    start = time.perf_counter()
    for _ in range(count):
        call()
    return time.perf_counter() - start


def gpu_timer() -> Callable[[Call, int], float]:
    """The same as for our own kernels: events, and an L2 cache that is emptied before each call."""
    filler = torch.empty(8 * torch.cuda.get_device_properties(0).L2_cache_size, dtype=torch.uint8, device="cuda")
    start, stop = (torch.cuda.Event(enable_timing=True) for _ in range(2))

    def timed(call: Call, count: int) -> float:
        milliseconds = 0.0
        for _ in range(count):
            filler.zero_()
            start.record()
            call()
            stop.record()
            stop.synchronize()
            milliseconds += start.elapsed_time(stop)
        return milliseconds / 1e3

    return timed


def serve(device: str, threads: int) -> None:
    requests = open(0, "rb")  # noqa: SIM115
    answers = os.fdopen(3, "w")
    if device == "cuda" and not torch.cuda.is_available():
        sys.exit(f"PyTorch {torch.__version__} cannot use a GPU")
    if threads > 0:
        torch.set_num_threads(threads)
    timed = gpu_timer() if device == "cuda" else time_on_cpu
    print(json.dumps({"version": torch.__version__}), file=answers, flush=True)
    for line in requests:
        request = json.loads(line)
        inputs = read_inputs(request.get("inputs", []), requests)
        answer: dict[str, Any] = {}
        try:
            if "op" in request:
                call = prepared(request, inputs, device, timed)
            else:
                answer["seconds"] = timed(call, request["count"])
        except Exception as error:
            answer["error"] = str(error).partition("\n")[0] or type(error).__name__
        print(json.dumps(answer), file=answers, flush=True)


if __name__ == "__main__":
    serve(sys.argv[1], int(sys.argv[2]))
