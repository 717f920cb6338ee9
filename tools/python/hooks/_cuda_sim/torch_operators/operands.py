"""Makes tensors on the CPU that alias those on the device, with the same strides and the same overlaps."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import torch  # type: ignore[import-not-found]

from . import simulator

CPU = torch.device("cpu")


class Operand:
    """Where a tensor on the device is. It does not keep the memory allocated, and neither does a kernel in a graph."""

    __slots__ = (
        "address",
        "dtype",
        "host",
        "is_conj",
        "is_neg",
        "is_undefined",
        "offset",
        "shape",
        "storage_bytes",
        "strides",
        "usage",
    )

    def __init__(self, tensor: torch.Tensor, usage: int) -> None:
        self.address: int = tensor.data_ptr() if tensor.numel() else 0
        self.dtype, self.shape, self.strides = tensor.dtype, tensor.shape, tensor.stride()
        self.offset, self.storage_bytes = tensor.storage_offset(), tensor.untyped_storage().nbytes()
        self.is_conj, self.is_neg = tensor.is_conj(), tensor.is_neg()
        self.usage, self.is_undefined = usage, False
        self.host: torch.Tensor = None

    def span(self) -> int:
        """Returns the number of bytes from its first element to the end of its last."""
        return int(
            (1 + sum((size - 1) * stride for size, stride in zip(self.shape, self.strides))) * self.dtype.itemsize
        )

    def laid_over(self, storage: torch.UntypedStorage, offset: int) -> torch.Tensor:
        tensor = torch.empty(0, dtype=self.dtype, device=storage.device).set_(storage, offset, self.shape, self.strides)
        if self.is_conj or self.is_neg:
            torch._C._set_conj(tensor, self.is_conj)
            torch._C._set_neg(tensor, self.is_neg)
        return tensor

    def blank(self, device: torch.device) -> torch.Tensor:
        return torch.empty_strided(self.shape, self.strides, dtype=self.dtype, device=device)


def alias(queue: tuple[int, int], operands: Sequence[Operand]) -> None:
    """Waits for the stream, tells the checks of the accesses, and gives each operand its tensor on the host."""
    words: list[int] = []
    for each in operands:
        if each.address:
            words += (each.address, each.usage, each.dtype.itemsize, len(each.shape), *each.shape, *each.strides)
    answer, position = simulator.access(queue, words), 0
    storages: dict[int, torch.UntypedStorage] = {}
    for each in operands:
        if not each.address:
            each.host = each.blank(CPU)
            continue
        start, each.is_undefined = answer[position] - each.offset * each.dtype.itemsize, bool(answer[position + 1])
        if start not in storages:
            storages[start] = torch._C._construct_storage_from_data_pointer(start, CPU, each.storage_bytes)
        each.host = each.laid_over(storages[start], each.offset)
        position += 4 + 2 * len(each.shape)


def replace(value: Any, kind: type, function: Callable[[Any], Any]) -> Any:
    """Applies a function to each object of a kind in an argument, a result, or a list or a dictionary of those."""
    if isinstance(value, kind):
        return function(value)
    if type(value) in (list, tuple):
        return type(value)([replace(each, kind, function) for each in value])
    if type(value) is dict:
        return {name: replace(each, kind, function) for name, each in value.items()}
    return value


def tensors_in(value: Any) -> list[torch.Tensor]:
    found: list[torch.Tensor] = []
    replace(value, torch.Tensor, found.append)
    return found
