"""From an oracle's call to PyTorch's, by matching names with each overload's schema."""

import functools
import pickle
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import torch

from ... import _core
from ..operand import Input, Operand, Sketch
from .arguments import Parameter, one_of, parameters_of, with_extras
from .case import Call, Case, Constant
from .tensors import dtype_name, outputs_in

Given = dict[str, Any]


def _loss(given: Given) -> Given:
    return {"reduction": ("none", "mean", "sum").index(given["reduction"])}


def _pad(given: Given) -> Given:
    ndim = len(given["input"].shape)
    later = ndim - 1 - given.pop("dim") % ndim
    return {"pad": [0, 0] * later + [given.pop("before"), given.pop("after")]}


def _pair(given: Given) -> Given:
    return {"tensors": [given.pop("input"), given.pop("other")]}


def _normalized_shape(given: Given) -> list[int]:
    return list(given["weight"].shape if given["weight"] else given["input"].shape[-1:])


def _grad_output(given: Given) -> Given:
    return {"grad_output": given.pop("grad")}


def _as_lists(given: Given) -> Given:
    lists: dict[str, list[Operand]] = {}
    for name in [name for name, value in given.items() if isinstance(value, Operand)]:
        lists.setdefault(name.removesuffix("_1"), []).append(given.pop(name))
    scalar = {"scalar": given.pop("other")} if "other" in given else {}
    return {"tensors1" if name == "end" else name: each for name, each in lists.items()} | scalar


def _fused_attention(takes_groups: bool, **fixed: bool) -> Callable[[Given], Given]:
    """These kernels take 4 dims, one width, and a mask only as a bias of full size."""

    def spell(given: Given) -> Given:
        query, key, value, mask = given["query"], given["key"], given["value"], given.pop("attn_mask")
        fits = len(query.shape) == 4 and key.shape == value.shape and query.numel and key.numel
        fits = fits and (takes_groups or query.shape[1] == key.shape[1])
        fits = fits and not (mask and (mask.dtype == "bool" or mask.shape != (*query.shape[:3], key.shape[2])))
        del given["enable_gqa"]
        return {"attn_bias": mask, **fixed} if fits else {"query": _UNFIT}

    return spell


_NO_RUNNING_STATISTICS = {"running_mean": None, "running_var": None, "momentum": 0.1}

# Where PyTorch's name or arguments are not the oracle's. Each function takes out what it renames.
_SPELLINGS: dict[str, tuple[str, Callable[[Given], Given]]] = {
    "add_scalar": ("add", lambda _: {}),
    "mul_scalar": ("mul", lambda _: {}),
    "div_scalar": ("div", lambda _: {}),
    "item": ("_local_scalar_dense", lambda _: {}),
    **{f"{op}_backward": (f"{op}_backward", _grad_output) for op in ("silu", "gelu", "slice")},
    "vector_norm": ("linalg_vector_norm", lambda _: {}),
    "to": ("to", lambda given: {"dtype": Constant(given["dtype"])}),
    "logsumexp": ("logsumexp", lambda g: {"dim": list(range(len(g["input"].shape)))} if g["dim"] is None else {}),
    "flip": ("flip", lambda given: {"dims": given.pop("dim")}),
    "roll": ("roll", lambda given: {"dims": given.pop("dim"), "shifts": given.pop("shift")}),
    "pad": ("constant_pad_nd", _pad),
    "cat": ("cat", _pair),
    "stack": ("stack", _pair),
    "mm": ("mm", lambda given: {"mat2": given.pop("other")}),
    "bmm": ("bmm", lambda given: {"mat2": given.pop("other")}),
    "index_put": ("index_put", lambda given: {"indices": [given.pop("index")]}),
    "nll_loss": ("nll_loss_nd", _loss),
    "cross_entropy": ("cross_entropy_loss", _loss),
    "batch_norm": ("native_batch_norm", lambda _: _NO_RUNNING_STATISTICS | {"training": True}),
    "instance_norm": (
        "instance_norm",
        lambda _: _NO_RUNNING_STATISTICS | {"use_input_stats": True, "cudnn_enabled": False},
    ),
    "softmax_backward": (
        "_softmax_backward_data",
        lambda given: {"input_dtype": Constant(given["grad"].dtype), "grad_output": given.pop("grad")},
    ),
    "log_softmax_backward": (
        "_log_softmax_backward_data",
        lambda given: {"input_dtype": Constant(given["grad"].dtype)} | _grad_output(given),
    ),
    "nll_loss_backward": (
        "nll_loss_backward",
        lambda given: _grad_output(given) | _loss(given) | {"ignore_index": -100},
    ),
    "rms_norm_backward": (
        "_fused_rms_norm_backward",
        lambda given: {"grad_out": given.pop("grad"), "output_mask": [True, bool(given["weight"])]},
    ),
    "embedding_backward": (
        "embedding_dense_backward",
        lambda given: {
            "grad_output": given.pop("grad"),
            "num_weights": given.pop("weight").shape[0],
            "padding_idx": -1,
            "scale_grad_by_freq": False,
        },
    ),
    "layer_norm_backward": (
        "native_layer_norm_backward",
        lambda given: {
            "grad_out": given.pop("grad"),
            "bias": given["weight"],
            "output_mask": [True] * 3,
        },
    ),
}
_FUSED_ATTENTION = {
    "_scaled_dot_product_flash_attention": _fused_attention(takes_groups=True),
    "_scaled_dot_product_efficient_attention": _fused_attention(takes_groups=False, compute_log_sumexp=True),
    "_scaled_dot_product_cudnn_attention": _fused_attention(takes_groups=True, compute_log_sumexp=True),
}
_TYPES: dict[str, Any] = {
    "Tensor": Operand,
    "ScalarType": Constant,
    "int": int,
    "bool": bool,
    "str": str,
    "float": (int, float),
    "number": (int, float),
}
_UNFIT = object()


def _fitted(value: Any, parameter: Parameter) -> Any:
    if value is None:
        return None if parameter.is_optional else _UNFIT
    items = value if isinstance(value, list) else [value]
    if not all(isinstance(item, _TYPES.get(parameter.type, ())) for item in items):
        return _UNFIT
    items = [Input(item.name) if isinstance(item, Operand) else item for item in items]
    return items if parameter.is_list else _UNFIT if isinstance(value, list) else items[0]


def _operands_in(value: Any) -> list[Operand]:
    return [item for item in (value if isinstance(value, list) else [value]) if isinstance(item, Operand)]


def _bind(op: str, given: Given, sketch: Sketch, defaults: Given) -> Case | None:
    """An overload may leave out attributes, or take a number in place of the last tensor."""
    arguments, left, extras = {}, dict(given), set()
    operands: dict[str, Operand] = {}
    for parameter in parameters_of(op):
        name = "input" if parameter.name == "self" and "input" in given else parameter.name
        value = _normalized_shape(given) if name == "normalized_shape" else left.pop(name, _UNFIT)
        if parameter.is_out:
            extras.add("out")
        elif value is _UNFIT or (value is None and not parameter.is_required):
            if parameter.is_required and not parameter.options:
                return None
            extras |= {name} if parameter.is_required else set()
        elif (fitted := _fitted(value, parameter)) is _UNFIT:
            return None
        elif parameter.is_required or fitted != parameter.default:
            arguments[parameter.name] = fitted
            operands |= {operand.name: operand for operand in _operands_in(value)}
    dropped = [name for name, value in left.items() if value is not None and value != defaults.get(name)]
    if sum(len(_operands_in(left[name])) for name in dropped) > len(extras - {"out"}):
        return None
    call = Call(op, arguments)
    extras |= {"in-place"} if call.writes and "out" not in extras else set()
    return Case(call, tuple(operands.values()), sketch, not dropped and not extras, frozenset(extras))


@functools.cache
def _overloads(packet: str) -> list[str]:
    """Those of the packet and of its in-place form. TorchScript's own are left out."""
    namespace, name = packet.split(".")
    found = []
    for each in (name, name + "_"):
        holder = getattr(getattr(torch.ops, namespace), each, None)
        for overload in sorted(holder.overloads()) if holder else ():
            if torch._C._dispatch_has_kernel(getattr(holder, overload).name()):
                found.append(f"{namespace}.{each}.{overload}")
    return found


def _with_out(case: Case) -> Case | None:
    """Adds the tensors that an out= overload writes to, typed as its results would be."""
    names = [parameter.name for parameter in parameters_of(case.call.op) if parameter.is_out]
    packet = getattr(torch.ops.aten, case.call.op.split(".")[1])
    tensors = {each.name: torch.zeros(each.shape, dtype=getattr(torch, each.dtype)) for each in case.operands}
    try:
        outputs = outputs_in(case.call.run(tensors, packet))
    except Exception:
        return None
    if len(outputs) != len(names):
        return None
    outs = [
        Operand(f"{name}_", tuple(output.shape), dtype_name(output.dtype), [0] * output.numel(), is_free=False)
        for name, output in zip(names, outputs, strict=True)
    ]
    arguments = case.call.arguments | {name: Input(f"{name}_") for name in names}
    return replace(case, call=Call(case.call.op, arguments), operands=(*case.operands, *outs))


@dataclass(frozen=True)
class OracleSource:
    """Calls drawn by an oracle's generator."""

    oracle: str
    overloads: tuple[str, ...]
    spell: Callable[[Given], Given] = lambda _: {}

    def bindings(self, sketch: Sketch) -> list[Case]:
        """The plainest comes first."""
        inputs, defaults, _ = _core.describe(self.oracle)
        given: Given = {row[0]: each for row, each in zip(inputs, sketch.inputs, strict=True)} | sketch.attrs
        if given.get("dim") == []:
            given["dim"] = None
        given.update(self.spell(given))
        cases = [case for op in self.overloads if (case := _bind(op, given, sketch, defaults))]
        return sorted(cases, key=lambda case: (not case.is_plain, len(case.extras), len(case.call.arguments)))

    def draw(self, choices: _core.Choices) -> Case | None:
        choices.section(1)
        types, attrs = choices.sketch(self.oracle)
        cases = _bindings(self, pickle.dumps((types, attrs)))
        choices.section(2)
        if not cases:
            return None
        case = with_extras(choices, one_of(choices, cases[:1] * (len(cases) + 1) + cases[1:]))
        return _with_out(case) if "out" in case.extras else case


@functools.lru_cache(256)
def _bindings(source: OracleSource, sketch: bytes) -> list[Case]:
    """One call is drawn many times over, as its placements are varied or shrunk."""
    return source.bindings(Sketch.of(source.oracle, *pickle.loads(sketch)))


def packet_of(oracle: str) -> str:
    return _SPELLINGS[oracle][0] if oracle in _SPELLINGS else oracle


def builtin_sources() -> dict[str, list[OracleSource]]:
    """By forward op. A backward oracle has a source only if DTensor sees it as one op."""
    sources: dict[str, list[OracleSource]] = {}
    for oracle in sorted(_core.op_names(), key=lambda name: name.endswith("_backward")):
        if oracle in _SPELLINGS or not oracle.endswith("_backward"):
            overloads = tuple(_overloads(f"aten.{packet_of(oracle)}"))
            source = OracleSource(oracle, overloads, *_SPELLINGS.get(oracle, ())[1:])
            sources.setdefault(oracle.removesuffix("_backward"), []).append(source)
    for packet, spell in _FUSED_ATTENTION.items():
        sources[packet] = [OracleSource("scaled_dot_product_attention", (f"aten.{packet}.default",), spell)]
    if overloads := tuple(_overloads("aten._fused_rms_norm")):
        sources["_fused_rms_norm"] = [OracleSource("rms_norm", overloads)]
    for stem in [*sources, "norm"]:
        if listed := _core.own_name(f"_foreach_{stem}"):
            overloads = tuple(
                each for each in _overloads(f"aten.{listed.removesuffix('_scalar')}") if "out" not in each
            )
            # Those of reductions have strategies of their own, and the others share one.
            op = listed if stem in ("norm", "max") else "_foreach"
            sources.setdefault(op, []).append(OracleSource(listed, overloads, _as_lists))
    return sources
