import json

import pytest


@pytest.fixture
def endings(root, monkeypatch):
    monkeypatch.syspath_prepend(root / "bench")
    from aims import aims

    def of(backend, times):
        rows = {
            name: {"workload": "/".join(name.split("/")[:2]), "real_time": time, "bytes_communicated": time}
            | {"copy_fraction": 0.7, "scratch_bytes": 5, "input_bytes": 2}
            for name, time in times.items()
        }
        return {aim.what: aim.ending for aim in aims(rows, backend)}

    return of


TIMES = {
    "topk/vocab/base": 1,
    "topk/vocab/torch/base": 1.5,
    "small:topk/vocab/base": 1,
    "large:topk/vocab/base": 14,
    "topk/vocab/ranks:4": 1,
    "topk/vocab/gather_first/ranks:4": 200,
    "instance_norm/image/base": 1,
}


def test_a_gpus_aims_are_met_missed_or_unmeasured(endings):
    assert endings("cuda", TIMES) == {
        "topk/vocab, times PyTorch's speed": "MISSED",
        "instance_norm/image, times PyTorch's speed": "unmeasured",
        "topk/vocab on 4 ranks, bytes sent over gathering's": "met",
        "instance_norm/image, over the copy rate": "MISSED",
    }


def test_a_processors_aims_are_its_own(endings):
    found = endings("cpu", TIMES | {"instance_norm/image/torch/base": 3})
    assert [what for what, ending in found.items() if ending == "MISSED"] == [
        "most scratch memory, over the inputs",
        "topk/vocab, time for ten times the elements",
    ]
    assert found["geometric mean, times PyTorch's speed"] == "met"
    assert endings("cpu", TIMES)["geometric mean, times PyTorch's speed"] == "unmeasured"


def test_growth_is_tenfold_and_leaves_an_indexed_tensor_alone(root, monkeypatch):
    monkeypatch.syspath_prepend(root / "bench")
    from aims import growing

    shapes = {each["name"]: each["shapes"] for each in growing(json.loads((root / "bench/workloads.json").read_text()))}
    assert shapes["small:gather/rows"] == [[32000, 512], [8192, 512]]
    assert shapes["large:gather/rows"] == [[32000, 512], [81920, 512]]
    assert shapes["large:gather/dense"] == [[16380, 4096]] * 2
    assert shapes["small:instance_norm/image"] == [[6, 64, 128, 128], [64], [64]]
