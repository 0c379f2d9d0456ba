"""The CUDA driver, by ctypes, for what CuPy does not wrap."""

import ctypes
import sys
from collections.abc import Sequence
from functools import cache
from typing import Any

import numpy as np

from kernellab.sim import Geometry

EARLY_LAUNCH_ARCH, EARLY_LAUNCH_DRIVER = 90, 12030  # an older driver cannot capture such a launch in a graph
_PROGRAMMATIC_STREAM_SERIALIZATION = 6


class _LaunchAttribute(ctypes.Structure):
    _fields_ = (("id", ctypes.c_int), ("padding", ctypes.c_int), ("value", ctypes.c_int * 16))


class _LaunchConfig(ctypes.Structure):
    _fields_ = (
        ("grid", ctypes.c_uint * 3),
        ("block", ctypes.c_uint * 3),
        ("shared_bytes", ctypes.c_uint),
        ("stream", ctypes.c_void_p),
        ("attributes", ctypes.POINTER(_LaunchAttribute)),
        ("attribute_count", ctypes.c_uint),
    )


_MAY_START_EARLY = ctypes.pointer(_LaunchAttribute(_PROGRAMMATIC_STREAM_SERIALIZATION, 0, (1,)))


@cache
def library() -> Any:
    return ctypes.CDLL("nvcuda.dll" if sys.platform == "win32" else "libcuda.so.1")


def launch_early(function: int, geometry: Geometry, stream: int, values: Sequence[Any]) -> int:
    """A programmatic dependent launch, of arguments as `bind` gives them. It returns the driver's status."""
    config = _LaunchConfig(geometry.grid, geometry.block, geometry.shared_bytes, stream, _MAY_START_EARLY, 1)
    arguments = [
        each.tobytes() if isinstance(each, (np.ndarray, np.generic)) else each.data.ptr.to_bytes(8, sys.byteorder)
        for each in values
    ]
    addresses = (ctypes.c_char_p * len(arguments))(*arguments)
    return library().cuLaunchKernelEx(ctypes.byref(config), ctypes.c_void_p(function), addresses, None)
