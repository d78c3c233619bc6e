"""Ops that move elements along a dim, for which devices must exchange the edges of their pieces."""

from .draw import Draw
from .values import Domain, Starts

_EDGES = (0, 0, 0, 1, 2, -1, -2, 3, -3, 5, 1, -5)


def _padding(g: Draw, edges: tuple[int, ...] = _EDGES) -> tuple[int, int]:
    low, high = g.among(*edges), g.among(*edges)
    g.note(padding=max(low, high) > 0, negative_padding=min(low, high) < 0)
    return low, high


def _step(g: Draw, trait: str, steps: tuple[int, ...] = (1, 1, 1, 2, 2, 3, 4)) -> int:
    step = g.among(*steps)
    g.note(**{trait: step > 1})
    return step


def pad(g: Draw) -> str:
    dims = [(g.size(), (*_padding(g), _step(g, "interior_padding") - 1)) for _ in g.dims()]
    x = g.array("x", [size for size, _ in dims])
    value = g.array("value", ()) if g.among(False, False, True) else g.number(g.among(0, 99))
    return f"lax.pad({x}, {value}, {[config for _, config in dims]})"


def _range(g: Draw, size: int) -> tuple[int, int]:
    start = g.between(0, size - 1) * g.among(0, 1, 1)
    return start, g.among(size, *[g.between(start + 1, size)] * 2, start + 1)


def slice_(g: Draw) -> str:
    dims = [(size := g.size(16), *_range(g, size), _step(g, "stride")) for _ in g.dims()]
    shape, starts, limits, strides = zip(*dims, strict=True)
    return f"lax.slice({g.array('x', shape)}, {starts}, {limits}, {strides})"


def _dynamic_dims(g: Draw) -> tuple[list[int], list[int], str]:
    """The shape, the window's, and the starts: some constant and some not."""
    shape, window, starts = [], [], []
    for dim in g.dims():
        shape.append(size := g.size())
        window.append(g.among(1, *[g.between(1, size)] * 2, size))
        start, most = g.among(0, *[g.between(0, size + 1)] * 3, -1, -size - 1), size - window[-1]
        if g.flag():
            starts.append(g.array(f"start{dim}", (), Starts((most,), margin=3)))
        else:
            starts.append(str(start))
            g.note(out_of_bounds=not 0 <= start <= most)
    return shape, window, f"[{', '.join(starts)}]"


def dynamic_slice(g: Draw) -> str:
    shape, window, starts = _dynamic_dims(g)
    return f"lax.dynamic_slice({g.array('x', shape)}, {starts}, {window})"


def dynamic_update_slice(g: Draw) -> str:
    shape, window, starts = _dynamic_dims(g)
    return f"lax.dynamic_update_slice({g.array('x', shape)}, {g.array('update', window)}, {starts})"


def concatenate(g: Draw) -> str:
    shape = g.shape()
    dim = g.dim_of(shape)
    parts = [g.array("x", shape)]
    for name in "yz"[: g.between(1, 2)]:
        parts.append(g.array(name, (*shape[:dim], g.size(), *shape[dim + 1 :])))
    return f"lax.concatenate([{', '.join(parts)}], {dim})"


def slices_joined(g: Draw) -> str:
    """XLA has cases of its own for rotations and for padding that wraps or mirrors."""
    shape = g.shape()
    x, dim = g.array("x", shape), g.dim_of(shape)
    mode, low, high = g.among("roll", "roll", "wrap", "wrap", "reflect", "edge"), g.between(0, 6), g.between(0, 6)
    g.note(**{mode: True})
    if mode == "roll":
        return f"jnp.roll({x}, {low - high}, {dim})"
    return f"jnp.pad({x}, {[(low, high) if each == dim else (0, 0) for each in range(len(shape))]}, {mode!r})"


def _window(g: Draw, size: int) -> tuple[int, int, tuple[int, int], int, int]:
    """Along one dim: its size, stride and padding, and the dilations of the input and of the window."""
    window = g.among(1, 2, 2, 3, 3, 4, 5, size)
    stride, padding = _step(g, "stride"), _padding(g, (0, 0, 0, 0, 1, 1, 2, 3, -1, -2, 4))
    dilations = (1, 1, 1, 1, 2, 3)
    base, spread = _step(g, "base_dilation", dilations), _step(g, "window_dilation", dilations)
    fitting = ((size - 1) * base + sum(padding)) // spread + 1
    return max(1, min(window, fitting)), stride, padding, base, spread


def reduce_window(g: Draw, start: str, combine: str, domain: Domain) -> str:
    dims = [(size := g.size(), *_window(g, size)) for _ in g.dims(1, 2)]
    shape, *arguments = zip(*dims, strict=True)
    return f"lax.reduce_window({g.array('x', shape, domain)}, {start}, {combine}, {', '.join(map(str, arguments))})"


def select_and_gather_add(g: Draw) -> str:
    pooled = reduce_window(g, "-np.inf", "lax.max", "distinct")
    return f"jax.jvp(lambda x: {pooled}, [x], [{g.array('tangent', g.arrays[0].shape)}])[1]"


def convolution(g: Draw) -> str:
    dims = [(size := g.size(10), *_window(g, size)) for _ in g.dims(1, 2)]
    sizes, window, *arguments = zip(*dims, strict=True)
    batch, features, outputs = (g.among(1, g.between(1, 4)) for _ in range(3))
    feature_groups, batch_groups = g.among(*[(1, 1)] * 5, (2, 1), (3, 1), (4, 1), (1, 2), (1, 3))
    g.note(feature_groups=feature_groups > 1, batch_groups=batch_groups > 1)
    batch, outputs = batch * batch_groups, outputs * feature_groups * batch_groups
    # With the spatial dims first, they are the ones that are sharded most.
    space = "HW"[: len(sizes)]
    x, kernel = (*sizes, batch, features * feature_groups), (*window, features, outputs)
    layouts = (f"{space}NC", f"{space}IO", f"{space}NC")
    if g.among(False, False, True):
        x, kernel = (*x[-2:], *sizes), (outputs, features, *window)
        layouts = (f"NC{space}", f"OI{space}", f"NC{space}")
    words = [g.array("x", x), g.array("kernel", kernel), *arguments, layouts, feature_groups, batch_groups]
    return f"lax.conv_general_dilated({', '.join(map(str, words))})"
