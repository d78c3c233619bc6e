"""A small claim that holds, for tests to vary."""

CLAIM = {
    "op": "argsort",
    "mesh": [2],
    "inputs": [{"shape": [2, 2], "placements": ["S(0)"]}],
    "outputs": [{"placements": ["S(0)"]}],
}
