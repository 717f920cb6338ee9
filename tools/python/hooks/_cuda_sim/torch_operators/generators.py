"""Turns the state of a CUDA generator into a seed for the CPU's, so that seeds, saved states and offsets repeat results as on a GPU."""

from __future__ import annotations

import itertools

import torch  # type: ignore[import-not-found]

# An offset is a multiple of this.
_STEP = 4
_captured = itertools.count()


def draw(generator: torch.Generator | None, device: int, is_capturing: bool) -> int:
    """Advances a generator, or the device's default one, and returns a seed."""
    generator = generator or torch.cuda.default_generators[device]
    if generator.device.type != "cuda":
        raise RuntimeError(f"Expected a 'cuda' device type for generator but found '{generator.device.type}'")
    if is_capturing:
        # PyTorch keeps the offset to itself during a capture.
        return mix(generator.initial_seed(), -next(_captured) - _STEP)
    offset = generator.get_offset()
    generator.set_offset(offset + _STEP)
    return mix(generator.initial_seed(), offset)


def mix(seed: int, count: int) -> int:
    """The CPU's generator uses only the low half of a seed."""
    mixed = hash((seed, count)) % 2**64
    return mixed ^ mixed >> 32
