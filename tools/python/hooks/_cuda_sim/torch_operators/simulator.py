"""Calls the simulator's table for operators, which `cuda-shim/src/runtime/operators.rs` defines."""

from __future__ import annotations

import contextlib
import ctypes
import os
from array import array
from collections.abc import Iterator
from ctypes import CFUNCTYPE, c_char_p, c_int, c_size_t, c_uint32, c_uint64, c_void_p
from typing import NoReturn

import torch  # type: ignore[import-not-found]

# How an operator uses an operand.
UNUSED, READ, WRITTEN = range(3)
# The device and the stream of a graph's host node, which has waited for its turn already.
IN_HOST_NODE = (-1, 0)

IS_TRACED = bool(os.environ.get("CUDA_SIM_TRACE"))

HostFunction = CFUNCTYPE(None, c_void_p)


class _Table(ctypes.Structure):
    _fields_ = (
        ("size", c_size_t),
        ("access", CFUNCTYPE(c_uint32, c_int, c_void_p, c_void_p, c_size_t)),
        ("find_undefined", CFUNCTYPE(c_uint32, c_uint64, c_uint64, c_void_p)),
        ("undefine", CFUNCTYPE(c_uint32, c_uint64, c_uint64, c_void_p)),
        ("refuse", CFUNCTYPE(None, c_char_p)),
        ("push_range", CFUNCTYPE(None, c_char_p)),
        ("pop_range", CFUNCTYPE(None)),
    )


_driver = ctypes.CDLL("libcuda.so.1")
_table = ctypes.POINTER(_Table)()
_driver.cuGetExportTable(ctypes.byref(_table), b"cuda-sim pytorch")


def is_loaded() -> bool:
    return bool(_table)


def _check(status: int) -> None:
    if status:
        # Most such errors are sticky, and PyTorch has the usual words and type for those.
        torch.cuda.synchronize()
        raise RuntimeError(f"CUDA error: an operator's tensor is not in device memory that it can use ({status})")


def access(queue: tuple[int, int], words: list[int]) -> array[int]:
    """Waits for a device's stream, and gives the words with each operand's host address and whether it has undefined bytes."""
    buffer = array("Q", words)
    _check(_table[0].access(*queue, *buffer.buffer_info()))
    return buffer


def find_undefined(address: int, length: int) -> torch.Tensor:
    flags = torch.zeros(length, dtype=torch.bool, device="cpu")
    _check(_table[0].find_undefined(address, length, flags.data_ptr()))
    return flags


def undefine(address: int, flags: torch.Tensor) -> None:
    _check(_table[0].undefine(address, flags.numel(), flags.data_ptr()))


def add_host_node(stream: int, function: object) -> None:
    _check(_driver.cuLaunchHostFunc(c_void_p(stream), function, None))


@contextlib.contextmanager
def named_range(name: str) -> Iterator[None]:
    _table[0].push_range(name.encode())
    try:
        yield
    finally:
        _table[0].pop_range()


def fail_run(message: str) -> None:
    _table[0].refuse(message.encode())


def refuse(name: str, reason: str) -> NoReturn:
    """Raises an error, and fails the run even if the program catches that."""
    message = f"PyTorch's operator {name} cannot run on the host: {reason}"
    fail_run(message)
    raise NotImplementedError(f"cuda-sim: {message}")
