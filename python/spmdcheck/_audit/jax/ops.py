"""The ops that are audited, under the names of their primitives."""

from functools import partial

from . import indexing, windows
from .draw import EXACT, FLOATS, INTEGERS, ROUNDED, Draw, Op
from .values import Domain


def _pointwise(g: Draw, call: str, domain: Domain) -> str:
    """`call` has {x}, and may have {y}, {z} and {mask}."""
    shape = g.shape()
    names = [name for name in ("x", "y", "z", "mask") if f"{{{name}}}" in call]
    return call.format_map({name: g.array(name, shape, "bool" if name == "mask" else domain) for name in names})


def _along(g: Draw, call: str, domain: Domain) -> str:
    """`call` has {x}, and {dim} or {dims}, and may have {flag}."""
    shape = g.shape()
    return call.format(x=g.array("x", shape, domain), dim=g.dim_of(shape), dims=g.some_dims(shape), flag=g.flag())


def _reshape(g: Draw) -> str:
    factors = [(g.among(g.between(1, 6), g.size(6)), g.flag(), g.flag()) for _ in g.dims(2, 4)]

    def joined(pairs: list[tuple[int, bool]]) -> list[int]:
        shape: list[int] = []
        for factor, joins in pairs:
            shape.append(factor * (shape.pop() if joins and shape else 1))
        return shape

    before = joined([(factor, joins) for factor, joins, _ in factors])
    after = joined([(factor, joins) for factor, _, joins in factors])[:: g.among(1, 1, -1)]
    return f"lax.reshape({g.array('x', before)}, {after})"


def _transpose(g: Draw) -> str:
    shape = g.shape(2, 3)
    left = list(range(len(shape)))
    return f"lax.transpose({g.array('x', shape)}, {[left.pop(-g.between(1, len(left))) for _ in shape]})"


def _broadcast(g: Draw) -> str:
    dims = [(g.size(), g.among("kept", "new", "stretched")) for _ in g.dims()]
    x = g.array("x", [size if role == "kept" else 1 for size, role in dims if role != "new"])
    kept = [dim for dim, (_, role) in enumerate(dims) if role != "new"]
    return f"lax.broadcast_in_dim({x}, {[size for size, _ in dims]}, {kept})"


def _squeeze(g: Draw) -> str:
    shape = g.shape(1, 2)
    dim = g.between(0, len(shape))
    return f"lax.squeeze({g.array('x', (*shape[:dim], 1, *shape[dim:]))}, [{dim}])"


def _split(g: Draw) -> str:
    shape = g.shape()
    dim = g.dim_of(shape)
    first = g.between(0, shape[dim])
    return f"lax.split({g.array('x', shape)}, {[first, shape[dim] - first]}, {dim})"


def _stack(g: Draw) -> str:
    shape = g.shape(1, 2)
    return f"jnp.stack([{g.array('x', shape)}, {g.array('y', shape)}], {g.between(0, len(shape))})"


def _tile(g: Draw) -> str:
    shape, times = zip(*((g.size(8), g.between(1, 3)) for _ in g.dims(1, 2)), strict=True)
    return f"jnp.tile({g.array('x', shape)}, {times})"


def _iota(g: Draw) -> str:
    shape = g.shape()
    return f"{g.array('x', shape)} + lax.broadcasted_iota(x.dtype, {shape}, {g.dim_of(shape)})"


def _dot(g: Draw) -> str:
    dims = [(g.size(8), g.among("contracted", "left", "right", "batch", "contracted")) for _ in g.dims(2, 4)]
    left = [dim for dim, (_, role) in enumerate(dims) if role != "right"]
    right = [dim for dim, (_, role) in enumerate(dims) if role != "left"][:: g.among(1, -1)]
    numbers = tuple(
        tuple([side.index(dim) for dim, (_, role) in enumerate(dims) if role == wanted] for side in (left, right))
        for wanted in ("contracted", "batch")
    )
    x, y = (g.array(name, [dims[dim][0] for dim in side]) for name, side in (("x", left), ("y", right)))
    return f"lax.dot_general({x}, {y}, {numbers})"


def _sort(g: Draw) -> str:
    """Only a stable sort has ties."""
    shape = g.shape()
    dim, is_stable = g.dim_of(shape), g.flag()
    arrays = [g.array("x", shape, "tied" if is_stable else "distinct")]
    arrays += [g.array("y", shape)] if g.flag() else []
    return f"lax.sort([{', '.join(arrays)}], {dim}, is_stable={is_stable})"


def _top_k(g: Draw) -> str:
    shape = (*g.shape(0, 2), g.size(24))
    return f"lax.top_k({g.array('x', shape, 'distinct')}, {min(g.among(1, 2, 3, g.size()), shape[-1])})"


def _fft(g: Draw) -> str:
    shape = g.shape()
    name, axes = g.among("fftn", "ifftn", "rfftn", "irfftn"), tuple(range(-g.between(1, len(shape)), 0))
    g.note(real="r" in name)
    spectrum = f"jnp.fft.{name}({g.array('x', shape)}, axes={axes})"
    return f"(lambda z: z.real + 2 * z.imag)({spectrum})"


def _triangular_solve(g: Draw) -> str:
    *batch, size, columns = (min(each, 6) for each in g.shape(2, 3))
    a, b = g.array("a", (*batch, size, size), "fractions"), g.array("b", (*batch, size, columns))
    return f"lax.linalg.triangular_solve({a}, {b}, left_side=True, lower={g.flag()}, unit_diagonal=True)"


def _cholesky(g: Draw) -> str:
    *batch, size = (min(each, 6) for each in g.shape(1, 2))
    return f"lax.linalg.cholesky({g.array('x', (*batch, size, size), 'fractions')} + {size} * np.eye({size}))"


def _scan(g: Draw) -> str:
    shape = g.shape()
    start, x = g.array("first", shape[1:]), g.array("x", shape)
    return f"lax.scan(lambda total, row: (total + row, total - row), {start}, {x}, reverse={g.flag()})[1]"


def _random_bits(g: Draw) -> str:
    return f"{g.array('x', shape := g.shape())} + (jax.random.bits(jax.random.key(0), {shape}) % 64).astype(x.dtype)"


def _pointwise_ops() -> dict[str, Op]:
    """XLA partitions these alike, so each gets few cases."""
    rows: list[tuple[str, str, Domain, tuple[str, ...]]] = [
        ("neg abs sign square", "{x}", "small", EXACT),
        ("add sub mul max min eq ne lt le gt ge", "{x}, {y}", "small", EXACT),
        ("exp log log1p expm1 sin cos tanh logistic sqrt rsqrt erf floor ceil", "{x}", "fractions", ROUNDED),
        ("div pow atan2", "{x}, {y}", "fractions", ROUNDED),
        ("rem shift_left shift_right_logical", "{x}, {y}", "bits", INTEGERS),
        ("population_count clz", "{x}", "bits", INTEGERS),
        ("integer_pow", "{x}, 3", "small", EXACT),
        ("clamp", "{x}, {y}, {z}", "small", EXACT),
        ("select_n", "{mask}, {x}, {y}", "small", EXACT),
        ("convert_element_type", "{x}, np.int8", "small", EXACT),
        ("bitcast_convert_type", "{x}, np.uint8", "small", EXACT),
    ]
    calls = {
        name: (f"lax.{name}({words})", domain, dtypes)
        for names, words, domain, dtypes in rows
        for name in names.split()
    }
    calls |= {name: (f"lax.bitwise_{name}({{x}}, {{y}})", "bits", INTEGERS) for name in ("and", "or", "xor")}
    calls["cond"] = ("lax.cond({x}.sum() > 0, lambda: x + {y}, lambda: x - y)", "small", EXACT)
    calls["while"] = ("lax.while_loop(lambda x: x.max() < 12, lambda x: x + abs({y}), {x})", "small", INTEGERS)
    return {
        name: Op(partial(_pointwise, call=call, domain=domain), 0.02, dtypes)
        for name, (call, domain, dtypes) in calls.items()
    }


def _dim_ops() -> dict[str, Op]:
    """JAX promises the first of equal extremes."""
    rows: list[tuple[str, str, Domain, tuple[str, ...]]] = [
        ("reduce_sum rev", "{dims}", "small", EXACT),
        ("reduce_max reduce_min", "{dims}", "distinct", EXACT),
        ("reduce_prod", "{dims}", "factors", ROUNDED),
        ("reduce_and reduce_or reduce_xor", "{dims}", "bool", INTEGERS),
        ("argmax argmin", "{dim}, np.int32", "tied", EXACT),
        ("cumsum", "{dim}, reverse={flag}", "small", EXACT),
        ("cummax cummin", "{dim}, reverse={flag}", "distinct", EXACT),
        ("cumprod", "{dim}, reverse={flag}", "factors", ROUNDED),
        ("cumlogsumexp", "{dim}, reverse={flag}", "fractions", ROUNDED),
    ]
    return {
        name: Op(
            partial(_along, call=f"lax.{name}({{x}}, {words})", domain=domain),
            0.3 if name == "rev" else 0.07,
            dtypes,
            # The others' gradients take seconds to compile, and are made of ops that are audited.
            has_gradient=name in ("rev", "reduce_sum", "reduce_max", "reduce_min", "cumsum"),
        )
        for names, words, domain, dtypes in rows
        for name in names.split()
    }


def _pooling(start: str, combine: str, domain: Domain, effort: float, has_gradient: bool = True) -> Op:
    draw = partial(windows.reduce_window, start=start, combine=combine, domain=domain)
    return Op(draw, effort, FLOATS, has_gradient)


def _scatter(name: str, domain: Domain, effort: float, dtypes: tuple[str, ...] = EXACT) -> Op:
    draw = partial(indexing.scatter, name=name, domain=domain)
    return Op(draw, effort, dtypes, has_gradient=name in ("scatter", "scatter_add"), takes_out_sharding=True)


_OPS = {
    **_pointwise_ops(),
    **_dim_ops(),
    "sharding_constraint": Op(lambda g: g.array("x", g.shape()), 0.4, gathers_uneven=False),
    "transpose": Op(_transpose, 0.15),
    "broadcast_in_dim": Op(_broadcast, 0.15, takes_out_sharding=True),
    "squeeze": Op(_squeeze, 0.07),
    "split": Op(_split, 0.15),
    "stack": Op(_stack, 0.07),
    "tile": Op(_tile, 0.15),
    "iota": Op(_iota, 0.07),
    "scan": Op(_scan, 0.07),
    "random_bits": Op(_random_bits, 0.02, has_gradient=False),
    "cholesky": Op(_cholesky, 0.04, ROUNDED, has_gradient=False),
    "triangular_solve": Op(_triangular_solve, 0.04, ROUNDED),
    "fft": Op(_fft, 0.15, ROUNDED),
    "sort": Op(_sort, 0.25),
    "top_k": Op(_top_k, 0.25),
    "dot_general": Op(_dot, 0.4, takes_out_sharding=True),
    "reshape": Op(_reshape, 0.6, takes_out_sharding=True),
    "concatenate": Op(lambda g: g.among(windows.concatenate, windows.slices_joined)(g), 0.6),
    "gather": Op(indexing.gather, 0.6, takes_out_sharding=True),
    "scatter": _scatter("scatter", "small", 0.3),
    "scatter_add": _scatter("scatter_add", "small", 0.5),
    "scatter_sub": _scatter("scatter_sub", "small", 0.15),
    "scatter_mul": _scatter("scatter_mul", "factors", 0.15, ROUNDED),
    "scatter_min": _scatter("scatter_min", "distinct", 0.15),
    "scatter_max": _scatter("scatter_max", "distinct", 0.15),
    "reduce_window": _pooling("0.0", "lambda a, b: a + b", "small", 0.15, has_gradient=False),
    "reduce_window_min": _pooling("np.inf", "lax.min", "distinct", 0.15),
    "reduce_window_max": _pooling("-np.inf", "lax.max", "distinct", 0.6),
    "reduce_window_sum": _pooling("0.0", "lax.add", "small", 1),
    "select_and_gather_add": Op(windows.select_and_gather_add, 0.15, FLOATS, has_gradient=False),
    "slice": Op(windows.slice_, 1),
    "dynamic_slice": Op(windows.dynamic_slice, 0.6),
    "dynamic_update_slice": Op(windows.dynamic_update_slice, 1),
    "pad": Op(windows.pad, 1),
    "conv_general_dilated": Op(windows.convolution, 1, FLOATS, takes_out_sharding=True),
}
OPS = dict(sorted(_OPS.items(), key=lambda entry: entry[1].effort))
"""The simple ones first, so that the time that they leave goes to the others."""
