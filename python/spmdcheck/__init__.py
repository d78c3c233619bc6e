"""Property-based verification of sharding rules. `spmdcheck.torch` has what needs PyTorch."""

from . import _core
from ._api import check, infer, load_plugin, plan, prove
from ._core import InputError
from ._results import FirstWrong, Inference, Plan, Report, Result

__version__: str = _core.version
__all__ = [
    "FirstWrong",
    "Inference",
    "InputError",
    "Plan",
    "Report",
    "Result",
    "check",
    "infer",
    "load_plugin",
    "plan",
    "prove",
]
