"""For each op, a function that draws a call, and the op in real PyTorch. Each module here lists its own."""

import importlib
import pkgutil

TWINS = {
    op: twin
    for module in pkgutil.iter_modules(__path__)
    for op, twin in importlib.import_module(f"{__name__}.{module.name}").TWINS.items()
}
