"""The simulator's private table for this package, which `cuda-shim/src/runtime/simulator.rs` defines."""

import ctypes
import os


class Library(ctypes.Structure):
    """Neither function initialises CUDA."""

    _fields_ = (
        ("size", ctypes.c_size_t),
        # Waits for all the work of this process. Gives the error of a context that has faulted, or 0.
        ("settle", ctypes.CFUNCTYPE(ctypes.c_uint32)),
        ("launches_ended", ctypes.CFUNCTYPE(ctypes.c_uint64)),
    )


def loaded() -> Library | None:
    """The simulator, if it is this process's driver."""
    try:
        driver = ctypes.CDLL("libcuda.so.1", mode=os.RTLD_NOLOAD)
    except OSError:
        return None
    table = ctypes.POINTER(Library)()
    status = driver.cuGetExportTable(ctypes.byref(table), b"cuda-sim testing")
    return table.contents if status == 0 else None
