"""The C++ library. A tensor is (shape, dtype, flat values), a placement is its text, and a claim is its JSON."""

from collections.abc import Callable, Sequence
from typing import Any, Protocol, TypeAlias, TypeVar

_Shape: TypeAlias = tuple[int, ...]
_Type: TypeAlias = tuple[_Shape, str]
_Tensor: TypeAlias = tuple[_Shape, str, list[Any]]
_Filled: TypeAlias = tuple[_Tensor, tuple[_Tensor, ...]]
_Input: TypeAlias = tuple[str, str, str, bool]
_Subjects: TypeAlias = Sequence[tuple[str, str]]
_Reported: TypeAlias = tuple[str, list[str], str]
_Run: TypeAlias = Callable[[list[_Tensor | None], dict[str, Any]], list[_Tensor] | str]
_Ending: TypeAlias = tuple[str, str] | None
_Argument: TypeAlias = tuple[str, _Shape, str, int]
_Sketch: TypeAlias = tuple[Sequence[_Type | None], dict[str, Any]]

class _Shrinkable(Protocol):
    @property
    def cost(self) -> list[int]: ...
    @property
    def key(self) -> str: ...

class _Subject(Protocol):
    def fails(self, number: int, /) -> bool: ...
    def learn(self) -> bool: ...

_T = TypeVar("_T")
_S = TypeVar("_S", bound=_Shrinkable)

version: str

class InputError(ValueError): ...
class OpError(ValueError): ...

class Options:
    def __init__(self, seed: int, cases: int, seconds: float, jobs: int, split: str, fix: bool, /) -> None: ...

class Placement:
    is_shard: bool
    is_partial: bool
    dim: int
    factor: int
    turn: int
    reduction: str
    norm_order: float
    def __init__(self, text: str, /) -> None: ...
    def wrapped(self, ndim: int, /) -> str:
        """With its dim counted from the start."""

class Choices:
    def section(self, number: int, /) -> None:
        """Numbers must rise. How much one section draws does not move the next."""
    def rarely(self) -> bool: ...
    def option(self, count: int, /) -> int: ...
    def integer(self, least: int, most: int, /) -> int: ...
    def count(self, most: int, /) -> int: ...
    def size(self, least: int, /) -> int: ...
    def shape(self, least_dims: int, most_dims: int, /) -> _Shape: ...
    def dim_of(self, shape: Sequence[int], /) -> int: ...
    def sketch(self, op: str, /) -> _Sketch: ...
    def placements(self, type: _Type, axes: int, lead: Sequence[str], /) -> tuple[str, ...]:
        """Often those of `lead`, if it has any."""

class Tape:
    def read(self, draw: Callable[[Choices], _T], seed: int | None = None) -> tuple[Tape, _T]:
        """What the tape lacks comes from `seed`, or is the simplest."""
    def with_values(self, values: Sequence[int], /) -> Tape: ...
    def placed(self, section: int, placement: str, /) -> Tape: ...
    def shrink(self, draw: Callable[[Choices], _S | None], fails: Callable[[_S], bool | None], /) -> Tape:
        """`fails` gives None to stop."""

class ProgressLine:
    def __init__(self, quiet_seconds: int, /) -> None: ...
    def show(self, status: str, /) -> None: ...
    def clear(self) -> None: ...

class PtxBuffer:
    def __init__(
        self, name: str, size: int, element: int, address: int, may_hold_garbage: bool, pattern: bytes, /
    ) -> None: ...

class PtxLaunch:
    def __init__(self, *fields: Any) -> None:
        """As kernels/backend/ptx_kernel.h has them."""

class Emulator:
    def load(self, ptx: str, library: str, /) -> int: ...
    def address_of(self, buffer: int, /) -> int: ...
    def run(self, module: int, launch: PtxLaunch, /) -> tuple[_Ending, int, list[str], bool, str]:
        """Also its steps, its races, whether one is between blocks, and its first read of garbage."""

class CudaFile:
    code: bytes
    line: int
    numbers: list[int]
    def __init__(self, path: str, on_gpu: bool, /) -> None: ...
    def run(
        self,
        inputs: Sequence[_Argument | None],
        outputs: Sequence[_Argument],
        attrs: dict[str, Any],
        schedule: int,
        most_steps: int,
        is_sampled: bool,
        /,
    ) -> tuple[_Ending, int]: ...

def search(subject: _Subject, cases: int | None, seconds: float, /) -> None:
    """Runs numbered cases, at least one, and calls `learn` after each that fails. That says whether to go on."""

def load_plugin(path: str, /) -> None: ...
def write_file(path: str, text: str, /) -> None:
    """Atomically."""

def write_junit(path: str, suite: str, classname: str, seconds: float, cases: Sequence[tuple[str, ...]], /) -> None:
    """Each case is a name, and the tag, message and text of what happened to it, if anything did."""

def read_lines(path: str, /) -> list[tuple[int, bytes]]: ...
def require_replaceable(flag: str, path: str, kind: str, marker: str, inputs: Sequence[str], /) -> None: ...
def printable(text: str, /) -> str: ...
def die_with_parent() -> None: ...
def check(subjects: _Subjects, options: Options, missing: bool, proves: bool, /) -> _Reported:
    """A subject is "path", "rules" or "claims", and a text. Gives the JSON, each result's text, and the summary."""

def check_function(op: str, function: _Run, guard: str, options: Options, /) -> _Reported:
    """It forks, so the caller must have one thread."""

def report(results: Sequence[str], seed: int, seconds: float, /) -> _Reported:
    """Of results as JSON."""

def write_report_junit(path: str, report: str, /) -> None: ...
def infer(op: str, options: Options, /) -> tuple[str, list[str], int, list[str]]:
    """The signature, the rules, the number of checks, and the rules that are proved."""

def plan(claims: _Subjects, rules: _Subjects, cheapest: bool, options: Options, /) -> list[tuple[str, str]]:
    """Each plan's JSON and explanation."""

def own_name(name: str, /) -> str | None:
    """Of the op that one of PyTorch's names stands for."""

def op_names() -> list[str]: ...
def describe(op: str, /) -> tuple[list[_Input], dict[str, Any], list[str]]:
    """Each input's name, domain, the input that it indexes and whether it is optional; defaults; outputs."""

def define_op(
    name: str,
    inputs: Sequence[_Input],
    attrs: Sequence[tuple[str, str]],
    outputs: Sequence[str],
    run: _Run,
    draw: Callable[[Choices], _Sketch],
    /,
) -> None: ...
def catalog(op: str, /) -> list[str]: ...
def rule_uses(rule: str, count: int, seed: int, /) -> list[str]:
    """Claims on two ranks, with no empty piece."""

def fill(claim: str, seed: int, /) -> list[_Filled | None]:
    """For a claim with no outputs: each input's whole, and each rank's piece."""

def refute(claim: str, seed: int, cases: int, /) -> tuple[int, str, str] | None:
    """The seed for `fill`, the kind of failure and its message. A silent failure is preferred."""

def output_types(claim: str, /) -> tuple[_Type, ...]: ...
def split(whole: _Tensor, mesh: Sequence[int], placements: Sequence[str], seed: int, /) -> tuple[_Tensor, ...]: ...
def difference(name: str, got: _Tensor, wanted: _Tensor, tolerance: float, scale: float, /) -> str | None:
    """Floats may differ by `tolerance` times the greatest of 1, `scale` and the wanted values."""

def simplify(
    mesh: Sequence[int],
    operands: list[tuple[Sequence[str], _Tensor, Sequence[_Tensor], bool]],
    fails: Callable[[list[_Filled]], bool],
    /,
) -> list[_Filled]:
    """An operand is its placements, whole and pieces, and whether its values may change."""

def show(tensor: _Tensor, /) -> str: ...
