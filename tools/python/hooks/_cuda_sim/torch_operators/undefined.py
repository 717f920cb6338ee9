"""Follows undefined bytes through an operator, as the checks do through an instruction: by running it with other values in their place."""

from __future__ import annotations

import ctypes
import warnings
from collections.abc import Callable

import torch  # type: ignore[import-not-found]

from . import simulator
from .operands import CPU, Operand

# These are 0 and a NaN, or 0 and -1.
_FILLS = (0x00, 0xFF)

Outputs = list[torch.Tensor]


def _filled(operand: Operand, fill: int) -> torch.Tensor:
    """Returns a copy of an operand, with each undefined byte replaced."""
    if not operand.address:
        return operand.blank(CPU)
    copy = torch.empty(operand.span(), dtype=torch.uint8, device=CPU)
    ctypes.memmove(copy.data_ptr(), operand.host.data_ptr(), copy.numel())
    if operand.is_undefined:
        copy.masked_fill_(simulator.find_undefined(operand.address, copy.numel()), fill)
    return operand.laid_over(copy.untyped_storage(), 0)


def try_fills(run: Callable[[Callable[[Operand], torch.Tensor]], Outputs]) -> list[Outputs | None]:
    """Gives the outputs for each fill, or None where the operator fails. `run` takes a function that gives each operand's value."""

    def attempt(fill: int) -> Outputs | None:
        try:
            with warnings.catch_warnings():
                warnings.simplefilter("ignore")
                return run(lambda operand: _filled(operand, fill))
        except (RuntimeError, IndexError, ValueError):
            return None

    return [attempt(fill) for fill in _FILLS]


def _bytes_of(tensor: torch.Tensor) -> torch.Tensor:
    flat = torch.empty(tensor.numel(), dtype=tensor.dtype, device=CPU)
    flat.view(tensor.shape).copy_(tensor)
    return flat.view(torch.uint8).view(*tensor.shape, tensor.element_size())


def mark(outputs: list[Operand], trials: list[Outputs | None]) -> None:
    """Makes undefined the elements of the outputs that are not the same in all the trials."""
    for index, output in enumerate(outputs):
        if not output.address:
            continue
        actual, size = _bytes_of(output.host), output.dtype.itemsize
        differs = torch.zeros(output.shape, dtype=torch.bool, device=CPU)
        for trial in trials:
            is_comparable = trial is not None and len(trial) == len(outputs) and trial[index].shape == output.shape
            differs |= (_bytes_of(trial[index]) != actual).any(-1) if trial and is_comparable else True
        if differs.any():
            flags = torch.zeros(output.span(), dtype=torch.bool, device=CPU)
            flags.as_strided((*output.shape, size), (*(stride * size for stride in output.strides), 1)).copy_(
                differs.unsqueeze(-1)
            )
            simulator.undefine(output.address, flags)
