"""The audit of the parallel plans of transformers' models. Every other module here imports transformers."""

import os

from ..findings import Framework
from ..installed import driving
from ..torch import require_torch


def load() -> Framework:
    os.environ.update(HF_HUB_OFFLINE="1", HF_HUB_DISABLE_PROGRESS_BARS="1", TRANSFORMERS_VERBOSITY="error")
    require_torch()
    with driving("transformers", "transformers", "transformers accelerate"):
        from .search import Transformers

        return Transformers()
