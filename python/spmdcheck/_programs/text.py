"""The parts of a failure's table and script that are alike for every framework."""

import math
import re
from pathlib import Path
from typing import Any

from .._audit.report import printable

_MOST_SHOWN = 12


def values_text(tensor: Any, digits: int = 4) -> str:
    def nested(values: Any) -> str:
        if isinstance(values, list):
            return f"[{' '.join(map(nested, values))}]"
        return f"{values:.{digits}g}" if isinstance(values, float) else str(values)

    if 0 < (count := math.prod(tensor.shape)) <= _MOST_SHOWN:
        return nested(tensor.tolist())
    return f"{nested(tensor.flatten()[:4].tolist())[:-1]} ...]" if count else ""


def table_text(rows: list[list[str]]) -> str:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    lines = ("  ".join(cell.ljust(width) for cell, width in zip(row, widths, strict=True) if width) for row in rows)
    return printable("".join(f"  {line.rstrip()}\n" for line in lines))


def library_text(folder: Path, names: tuple[str, ...]) -> str:
    """Those modules as one, and then the functions that the expressions of `Sources` call."""
    paths = [*(folder / f"{name}.py" for name in names), Path(__file__).with_name("loader.py.in")]
    return re.sub(r"^from \..*\n", "", "\n\n".join(path.read_text(encoding="utf-8") for path in paths), flags=re.M)
