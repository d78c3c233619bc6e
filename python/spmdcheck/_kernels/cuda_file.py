"""A CUDA file with a `launch`, as a function on tensors."""

from typing import Any

import torch

from .. import _core
from .launches import Current, Stopped
from .values import leaves_of

_PATTERN_BYTES = 64


def _argument(name: str, tensor: Any, data: Any) -> tuple[str, tuple[int, ...], str, int]:
    """To `launch`, every type of one byte is a bool."""
    dtype = "bool" if tensor.itemsize == 1 else str(tensor.dtype).removeprefix("torch.")
    return name, tuple(tensor.shape), dtype, data.data_ptr()


class CudaKernel:
    def __init__(self, path: str, on_gpu: bool) -> None:
        self._file = _core.CudaFile(path, on_gpu)
        self._code = self._file.code.decode("latin-1")
        self.line, self.numbers = self._file.line, self._file.numbers

    def __call__(self, arguments: dict[str, Any], types: list[tuple[Any, Any]]) -> list[Any]:
        """Tensors and None are its inputs, and the rest its attributes. `types` has each output's shape and dtype."""
        state, given = Current.launches, dict(leaves_of(arguments, torch.Tensor | None))
        is_sampled = any(each is not None and each.is_meta for each in given.values())
        data = {name: self._data_of(each) for name, each in given.items() if each is not None}
        inputs = [None if each is None else _argument(name, each, data[name]) for name, each in given.items()]
        outputs = [torch.zeros(shape, dtype=dtype, device="meta" if is_sampled else "cpu") for shape, dtype in types]
        names = ["output"] if len(outputs) == 1 else [f"output[{at}]" for at in range(len(outputs))]
        attrs = dict(leaves_of(arguments, int | float | str))
        written = [_argument(name, each, each) for name, each in zip(names, outputs, strict=True)]
        ending, state.steps = self._file.run(inputs, written, attrs, state.schedule, state.most_steps, is_sampled)
        state.count += 1
        state.codes.add(self._code)
        if ending:
            raise Stopped(*ending)
        return outputs

    @staticmethod
    def _data_of(tensor: Any) -> Any:
        if not tensor.is_meta:
            return tensor.contiguous()
        one = bytes(torch.ones(1).to(tensor.dtype).view(torch.uint8).tolist())
        pattern = Current.launches.patterns.get(tensor.untyped_storage()._cdata, one)
        return torch.tensor(list(pattern * _PATTERN_BYTES), dtype=torch.uint8)
