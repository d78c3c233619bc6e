"""The parts of a program's entry in the JSON report that are alike for every framework."""

from collections import Counter
from collections.abc import Sequence
from typing import Any

from .loop import Tally
from .places import place_of, short_path, unwrapped
from .rule import NamedMesh
from .saved import Failures


def title_of(name: str, rule: str) -> str:
    return name + ": " * (not rule.strip().startswith("(")) + rule.strip()


def failures_of(function: Any, name: str, title: str, folder: str) -> Failures:
    identity = f"{short_path(place_of(function).file)} {getattr(unwrapped(function), '__qualname__', '')} {title}"
    return Failures(folder, name, identity)


def heading_of(function: Any, name: str, title: str, backend: str, tally: Tally, has_failed: bool) -> dict[str, Any]:
    place = place_of(function)
    return {
        "file": short_path(place.file),
        "line": place.line,
        "rule": title,
        "op": name,
        "backend": backend,
        "program": True,
        "checks": tally.passed + has_failed,
        "replayed": len(tally.replayed),
        "replayed_files": tally.replayed,
    }


def unjudged_notes(tally: Tally) -> list[str]:
    notes = []
    for is_refusal, verb in ((True, "refused"), (False, "could not be judged")):
        own = Counter({each.reason: count for each, count in tally.unjudged.items() if each.is_refusal == is_refusal})
        for reason, _ in own.most_common(1):
            count = f"{own.total()} case{'s' * (own.total() > 1)}"
            notes.append(f"it refused {count}, as with {reason}" if is_refusal else f"{count} {verb}; in one, {reason}")
    return notes


def untried_notes(tally: Tally, meshes: Sequence[NamedMesh]) -> list[str]:
    untried = [str(list(each.shape)) for each in meshes if each not in tally.meshes]
    return [f"no case was judged on mesh {', '.join(untried)}"] * bool(untried)


def also_wrong_notes(subjects: Sequence[str]) -> list[str]:
    others = list(dict.fromkeys(subjects))
    return [f"also wrong: {', '.join(others[:4])}{f' and {len(others) - 4} more' * (len(others) > 4)}"] * bool(others)


def coverage_of(tally: Tally) -> dict[str, Any]:
    shapes: Counter[str] = Counter()
    for mesh, count in tally.meshes.items():
        shapes[str(list(mesh.shape))] += count
    kinds = {kind: tally.kinds[kind] for kind in ("uneven", "empty", "colliding", "tied")}
    return kinds | {"meshes": shapes, "patterns": tally.patterns}
