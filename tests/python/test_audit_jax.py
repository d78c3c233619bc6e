"""Short, seeded audits of real JAX, and of JAX with a fault planted."""

import json
import subprocess
import sys
from pathlib import Path

import pytest

pytestmark = [pytest.mark.slow, pytest.mark.skipif(sys.version_info < (3, 12), reason="JAX 0.12 needs Python 3.12")]

PLANTED = """
import os, jax
from jax import lax

def plant(name, fault):
    right = getattr(lax, name)
    setattr(lax, name, lambda *args: right(*args) if jax.sharding.get_abstract_mesh().empty else fault(right(*args)))

def fail(result):
    raise KeyError("planted")

def refuse(result):
    raise NotImplementedError("planted")

plant("clz", lambda result: result + 1)
plant("neg", lambda result: os.abort())
plant("abs", fail)
plant("sign", fail)
plant("square", refuse)
"""

DRAWN = """
import json, random, jax, jax.extend
from spmdcheck import _core
from spmdcheck._audit.jax.case import draw_case
from spmdcheck._audit.jax.ops import OPS
from spmdcheck._audit.jax.worker import _function, arrays_of

def primitives(jaxpr):
    inner = {name for each in jax.extend.core.subjaxprs(jaxpr) for name in primitives(each)}
    return inner | {each.primitive.name.replace("-", "_") for each in jaxpr.eqns}

def called(case):
    jax.config.update("jax_enable_x64", case.is_64_bit)
    call = _function(f"def call({', '.join(each.name for each in case.operands)}): return {case.call}", "call")
    try:
        return primitives(jax.make_jaxpr(call)(*arrays_of(case)).jaxpr)
    except ValueError:
        return set()

lacking = []
for name, op in OPS.items():
    cases = filter(None, (_core.Tape().read(lambda c: draw_case(op, c), seed)[1] for seed in range(20)))
    lacking += [name] * (not any(name in called(case.filled(random.Random(0))) for case in cases))
print(json.dumps([len(OPS), lacking]))
"""


def run_alone(python, finding):
    """With no spmdcheck on the path, and no fault planted."""
    return subprocess.run(
        [sys.executable, "-I", Path(python.folder, finding["reproducer"])], capture_output=True, text=True
    )


def test_a_clamped_start(python):
    (python.folder / "known.txt").write_text("dynamic_update_slice wrong_value out-of-bounds sharded\n")
    report = python.report("jax", "--ops", "dynamic_update_slice", "--cases", 12, "--known", "known.txt")
    [finding] = report["findings"]
    assert (finding["kind"], finding["known"], report["unconfirmed"]) == ("wrong_value", True, [])
    [x] = (each for each in finding["tensors"]["inputs"] if each["name"] == "x")
    assert (finding["tensors"]["mesh"], x["values"], x["placements"]) == ([2], [1, 2], ["S(0)"])
    done = run_alone(python, finding)
    assert (done.returncode, "fault reproduced" in done.stdout) == (1, True)

    (python.folder / "audit.json").write_text(json.dumps(report))
    assert python.run("-m", "spmdcheck", "report", "audit.json", "-o", "page.html").returncode == 0
    assert finding["message"] in (python.folder / "page.html").read_text()


def test_planted_faults(python):
    report = python.report("jax", "--ops", "clz,neg,abs,sign,square", "--cases", 2, "--jobs", 1, before=PLANTED)
    wrong, *raised = report["findings"]
    assert (wrong["id"], wrong["tensors"]["mesh"]) == ("clz wrong_value sharded", [2])
    assert run_alone(python, wrong).returncode == 0
    by_cause = {each["id"].split(" exception ")[1]: each for each in raised}
    assert set(by_cause) == {"crashes with SIGABRT", "KeyError planted"}
    # The case after an abort is still run.
    assert by_cause["crashes with SIGABRT"]["cases"] == 2
    shared = by_cause["KeyError planted"]
    assert ({shared["op"], *shared["other_ops"]}, shared["cases"]) == ({"abs", "sign"}, 4)
    assert (shared["tensors"]["mesh"], len(shared["tensors"]["inputs"][0]["values"])) == ([2], 1)
    assert report["skipped"] == [{"op": "square", "reason": "every call is refused"}]


def test_rounding_ties_and_collisions_are_no_faults(python):
    report = python.report("jax", "--ops", "cumlogsumexp,reduce_prod,argmax,sort,scatter,scatter_sub", "--cases", 5)
    assert (report["findings"], report["unconfirmed"], report["skipped"]) == ([], [], [])
    assert sum(each["cases"] for each in report["ops"]) >= 20


def test_an_op_calls_the_primitive_of_its_name(python):
    done = python.run("-c", DRAWN)
    assert done.returncode == 0, done.stderr
    count, lacking = json.loads(done.stdout)
    # This one's calls are nothing but the shardings.
    assert (count >= 90, lacking) == (True, ["sharding_constraint"])


def test_it_says_how_to_install_jax(python):
    done = python.audit("jax", before="import sys; sys.modules['jax'] = None")
    assert (done.returncode, "`pip install jax`" in done.stderr) == (3, True), done.stderr


@pytest.mark.nightly
def test_the_faults_of_strides_and_padding(python):
    report = python.report("jax", "--ops", "slice,pad,reduce_window_sum")
    silent = {each["op"] for each in report["findings"] if each["kind"] == "wrong_value"}
    assert silent == {"slice", "pad", "reduce_window_sum"}
    assert any("aborts in spmd_partitioner.cc" in each["id"] for each in report["findings"])
    assert all(run_alone(python, each).returncode == 1 for each in report["findings"])
