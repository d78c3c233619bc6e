"""From an oracle's call to a Paddle rule's arguments, and to the kernel that each rank would run.

A kernel is Python source, since a reproducer states it. It is made here from names and numbers alone.
"""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any

from ..operand import Input, Operand, Shape, Sketch


@dataclass(frozen=True)
class Call:
    rule: str
    arguments: list[Any]
    kernel: str
    """It gives the rule's outputs, or the first few. `shape` is a rank's piece of the output's."""
    is_gradient: bool = False
    shapes: dict[str, Shape] = field(default_factory=dict)
    """Of the inputs that the oracle lacks, which take any values."""
    unsharded: tuple[str, int] | None = None
    """A dim for which Paddle swaps in another kernel, so that the rule says nothing of this one."""

    @property
    def takes_shape(self) -> bool:
        return self.rule == "reshape"


class Given:
    """A sketch's inputs and attributes, by name. An absent input raises AttributeError."""

    def __init__(self, sketch: Sketch) -> None:
        self.sketch = sketch
        self.operands: dict[str, Operand] = {each.name: each for each in sketch.inputs if each}

    def __getattr__(self, name: str) -> Any:
        if name in self.operands:
            return Input(name)
        if name not in self.sketch.attrs:
            raise AttributeError(name)
        return self.sketch.attrs[name]

    def shape_of(self, name: str) -> Shape:
        return self.operands[name].shape

    @property
    def ndim(self) -> int:
        return len(self.shape_of("input"))

    @property
    def dims(self) -> list[int]:
        dim = self.dim
        return list(range(self.ndim)) if dim in (None, []) else dim if isinstance(dim, list) else [dim]

    @property
    def out(self) -> Shape:
        return self.sketch.output_shapes()[0]


def _op(rule: str, *arguments: Any, kernel: str = "") -> Call:
    """Most rules take just what their kernel does."""
    return Call(rule, list(arguments), kernel or f"ops.{rule}({', '.join(map(repr, arguments))})")


def _gradient(rule: str, *arguments: Any, kernel: str = "", **shapes: Shape) -> Call:
    call = _op(f"{rule}_grad", *arguments, kernel=kernel)
    return Call(rule, call.arguments, call.kernel, True, shapes)


_GRAD = Input("grad")
Entry = tuple[str, Callable[[Given], Call | None]]
"""An oracle that draws calls, and how to make Paddle's of one."""


def _put_along_axis(oracle: str, reduce: Callable[[Given], str]) -> list[Entry]:
    def attrs(g: Given) -> list[Any]:
        return [g.dim, reduce(g), g.sketch.attrs.get("include_self", True)]

    def gradient(g: Given) -> Call | None:
        # The other reductions read the forward result, which is not drawn.
        if reduce(g) not in ("add", "assign") or g.shape_of("index") != g.shape_of("src"):
            return None
        tensors = [g.input, g.index, g.src, Input("out"), _GRAD]
        return _gradient("put_along_axis", *tensors, *attrs(g), out=g.out, grad=g.out)

    return [(oracle, lambda g: _op("put_along_axis", g.input, g.index, g.src, *attrs(g))), (oracle, gradient)]


def _instance_norm(g: Given) -> Call:
    # The rule takes the statistics for [N, C], and the kernel keeps them flat.
    outputs = f"paddle._legacy_C_ops.instance_norm(input, weight, bias, 'epsilon', {g.eps})"
    kernel = f"[y.reshape(input.shape[:2]) if i else y for i, y in enumerate({outputs})]"
    return _op("instance_norm", g.input, g.weight, g.bias, float(g.eps), kernel=kernel)


def _instance_norm_of_images(g: Given) -> Call:
    """On fewer dims the rule often aborts, and then decides nothing."""
    return replace(
        _instance_norm(g), shapes={"input": (*g.shape_of("input"), 1, 1)[:4] if g.ndim < 4 else g.shape_of("input")}
    )


def _instance_norm_gradient(g: Given) -> Call:
    kernel = "ops.instance_norm_grad(input, weight, bias, mean.flatten(), rstd.flatten(), grad, 1e-5)"
    tensors = [g.input, g.weight, Input("bias"), g.mean, g.rstd, g.grad]
    return _gradient("instance_norm", *tensors, 1e-5, kernel=kernel, bias=g.shape_of("weight"))


def _layer_norm(g: Given) -> Call | None:
    kernel = f"paddle.nn.functional.layer_norm(input, input.shape[-1:], weight, bias, {g.eps})"
    arguments = [g.input, g.weight, g.bias, float(g.eps), g.ndim - 1]
    return _op("layer_norm", *arguments, kernel=kernel) if len(g.shape_of("weight")) == 1 else None


def _batch_norm(g: Given) -> Call:
    kernel = f"paddle.nn.functional.batch_norm(input, mean, mean * mean, weight, bias, True, 0.9, {g.eps})"
    arguments = [g.input, Input("mean"), Input("variance"), g.weight, g.bias]
    return Call("batch_norm", arguments, kernel, shapes=dict.fromkeys(("mean", "variance"), g.shape_of("weight")))


def _cross_entropy(g: Given) -> Call | None:
    if g.ndim != 2:
        return None
    attrs = [False, True, True, -100, -1]
    kernel = f"ops.cross_entropy_with_softmax(input, target.reshape([-1, 1]), *{attrs})"
    return Call("cross_entropy_with_softmax", [g.input, g.target, *attrs], kernel, unsharded=("input", 1))


def _swapped(g: Given) -> list[int]:
    order = list(range(g.ndim))
    order[g.dim0], order[g.dim1] = order[g.dim1], order[g.dim0]
    return order


def _paddings(g: Given) -> list[int]:
    return [amount * (dim == g.dim % g.ndim) for dim in range(g.ndim) for amount in (abs(g.before), abs(g.after))]


def _slice(g: Given) -> list[list[int]]:
    start, end, step = slice(g.start, g.end, g.step).indices(g.shape_of("input")[g.dim])
    return [[g.dim % g.ndim], [start], [end], [step]]


def _squeeze(g: Given) -> Call | None:
    ones = [dim for dim, size in enumerate(g.shape_of("input")) if size == 1]
    return _op("squeeze", g.input, ones) if ones else None


def _reduction(rule: str, oracle: str) -> list[Entry]:
    def call(g: Given) -> Call:
        operand = "input.astype('bool')" if rule in ("all", "any") else "input"
        kernel = f"paddle.{rule}({operand}, axis={g.dims}, keepdim={g.keepdim})"
        return _op(rule, g.input, g.dims, g.keepdim, *[False] * (rule == "logsumexp"), kernel=kernel)

    return [(oracle, call)]


def _arg_extreme(rule: str) -> list[Entry]:
    def call(g: Given) -> Call:
        kernel = f"paddle.{rule}(input, axis={g.dim}, keepdim={g.keepdim})"
        return _op(rule, g.input, g.dim or 0, g.keepdim, g.dim is None, kernel=kernel)

    return [(rule, call)]


def _p_norm(g: Given) -> Call | None:
    attrs = [float(g.ord), g.dims[0], 1e-12, g.keepdim, False]
    return _op("p_norm", g.input, *attrs) if len(g.dims) == 1 and g.ord in (1, 2, 3) else None


def _plain(rule: str, oracle: str = "") -> list[Entry]:
    return [(oracle or rule, lambda g: _op(rule, *map(Input, g.operands)))]


def _along(rule: str, oracle: str = "") -> list[Entry]:
    return [(oracle or rule, lambda g: _op(rule, *map(Input, g.operands), g.dim))]


_REDUCTIONS = {"sum": "add", "prod": "mul"}

RULES: dict[str, list[Entry]] = {
    "argsort": [
        ("sort", lambda g: _op("argsort", g.input, g.dim, g.descending, True)),
        (
            "sort_backward",
            lambda g: _gradient("argsort", g.indices, Input("input"), g.grad, g.dim, False, True, input=g.out),
        ),
    ],
    "topk": [
        ("topk", lambda g: _op("topk", g.input, g.k, g.dim, g.largest, True)),
        (
            "topk_backward",
            lambda g: _gradient("topk", g.input, g.indices, g.grad, g.shape_of("grad")[g.dim], g.dim, True, True),
        ),
    ],
    "instance_norm": [
        ("instance_norm", _instance_norm),
        ("instance_norm", _instance_norm_of_images),
        ("instance_norm_backward", _instance_norm_gradient),
    ],
    "take_along_axis": [
        *_along("take_along_axis", "gather"),
        ("gather_backward", lambda g: _gradient("take_along_axis", g.input, g.index, g.grad, g.dim)),
    ],
    "put_along_axis": [
        *_put_along_axis("scatter", lambda _: "assign"),
        *_put_along_axis("scatter_reduce", lambda g: _REDUCTIONS.get(g.reduce, g.reduce)),
    ],
    "index_select": [
        *_along("index_select"),
        ("index_select", lambda g: _gradient("index_select", g.input, g.index, _GRAD, g.dim, grad=g.out)),
    ],
    "gather": _along("gather", "index_select"),
    "index_put": [
        ("index_put", lambda g: _op("index_put", g.input, [g.index], g.values, True)),
        ("index_put", lambda g: _gradient("index_put", g.input, [g.index], g.values, _GRAD, True, grad=g.out)),
    ],
    "embedding": [
        (
            "embedding",
            lambda g: Call(
                "embedding",
                [g.indices, g.weight, -1, False],
                "ops.embedding(indices, weight, -1, False)",
                unsharded=("weight", 0),
            ),
        )
    ],
    "matmul": [("matmul", lambda g: _op("matmul", g.input, g.other, False, False))],
    "bmm": [*_plain("bmm"), ("bmm", lambda g: _gradient("bmm", g.input, g.other, _GRAD, grad=g.out))],
    "layer_norm": [("layer_norm", _layer_norm)],
    "batch_norm": [("batch_norm", _batch_norm)],
    "group_norm": [
        (
            "group_norm",
            lambda g: _op(
                "group_norm",
                g.input,
                g.weight,
                g.bias,
                kernel=f"ops.group_norm(input, weight, bias, {float(g.eps)}, {g.num_groups}, 'NCHW')",
            ),
        )
    ],
    "cross_entropy_with_softmax": [("cross_entropy", _cross_entropy)],
    "softmax": _along("softmax"),
    "log_softmax": _along("log_softmax"),
    "cumsum": [("cumsum", lambda g: _op("cumsum", g.input, g.dim, False, False, False))],
    **{rule: _reduction(rule, rule) for rule in ("sum", "prod", "amax", "amin", "all", "any", "logsumexp")},
    "max": _reduction("max", "amax"),
    "min": _reduction("min", "amin"),
    "argmax": _arg_extreme("argmax"),
    "argmin": _arg_extreme("argmin"),
    "p_norm": [("vector_norm", _p_norm)],
    "roll": [
        ("roll", lambda g: _op("roll", g.input, [g.shift], [g.dim])),
        ("roll", lambda g: _gradient("roll", g.input, _GRAD, [g.shift], [g.dim], grad=g.out)),
    ],
    "transpose": [("transpose", lambda g: _op("transpose", g.input, _swapped(g)) if g.ndim else None)],
    "reshape": [
        ("reshape", lambda g: _op("reshape", g.input, list(g.out), kernel="input.reshape(shape)") if g.out else None)
    ],
    "squeeze": [("squeeze", _squeeze)],
    "concat": [("cat", lambda g: _op("concat", [g.input, g.other], g.dim))],
    "stack": [("stack", lambda g: _op("stack", [g.input, g.other], g.dim))],
    "slice": [
        (
            "slice",
            lambda g: _op("slice", g.input, *_slice(g)[:3], [1], [], kernel=f"paddle.slice(input, *{_slice(g)[:3]})"),
        )
    ],
    "strided_slice": [
        ("slice", lambda g: _op("strided_slice", g.input, *_slice(g))),
        ("slice", lambda g: _gradient("strided_slice", g.input, _GRAD, *_slice(g), grad=g.out)),
    ],
    "pad": [("pad", lambda g: _op("pad", g.input, _paddings(g), 1))],
    "triu": [("tril", lambda g: _op("triu", g.input, g.diagonal))],
    "tril_triu": [
        ("tril", lambda g: _op("tril_triu", g.input, g.diagonal, True, kernel=f"ops.tril(input, {g.diagonal})"))
    ],
    "where": _plain("where"),
    **{rule: _plain(rule) for rule in ("add", "maximum", "minimum", "abs", "relu", "exp")},
    "subtract": _plain("subtract", "sub"),
    "multiply": _plain("multiply", "mul"),
    "divide": _plain("divide", "div"),
    "assign": _plain("assign", "clone"),
    "scale": [("mul_scalar", lambda g: _op("scale", g.input, kernel=f"paddle.scale(input, {float(g.other)}, 1.0)"))],
    "clip": [("clamp", lambda g: _op("clip", g.input, kernel=f"paddle.clip(input, {g.min}, {g.max})"))],
}
