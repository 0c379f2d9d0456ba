"""What the public functions ask of their arrays."""

from typing import Any

import numpy as np
from ml_dtypes import bfloat16

from kernellab.errors import ArgumentTypeError
from kernellab.runtime.arguments import Array, describe, is_device_array

PACK_BYTES = 16
DTYPES = {"f32": np.dtype(np.float32), "f16": np.dtype(np.float16), "bf16": np.dtype(bfloat16)}
CUDA_TYPES = {DTYPES["f32"]: "float", DTYPES["f16"]: "__half", DTYPES["bf16"]: "__nv_bfloat16"}


def require_floats(function: str, name: str, value: Any) -> None:
    if not is_device_array(value):
        advice = f" Copy it over with cp.asarray({name})." if isinstance(value, np.ndarray | list) else ""
        raise ArgumentTypeError(f"{function} takes a device array as {name}, but got {describe(value)}.{advice}")
    if value.dtype not in CUDA_TYPES:
        raise ArgumentTypeError(
            f"{function} takes float32, float16 or bfloat16, but {name} is {value.dtype}. "
            f"Convert it with {name}.astype(np.float32)."
        )


def require_one_dtype(function: str, **arrays: Any) -> None:
    first, like = next(iter(arrays.items()))
    for name, array in arrays.items():
        require_floats(function, name, array)
        if array.dtype != like.dtype:
            raise ArgumentTypeError(
                f"{function} takes arrays of one dtype, but {first} is {like.dtype} and {name} is {array.dtype}."
            )


def is_packable(array: Array) -> bool:
    """Whether 128-bit loads can walk through it from its start."""
    return array.flags.c_contiguous and array.data.ptr % PACK_BYTES == 0


def packing(cols: int, dtype: np.dtype) -> tuple[int, tuple[str, str]]:
    """The elements in a pack, and the types of an element and a pack. Packs need every row to start on 16 bytes."""
    element, size = CUDA_TYPES[dtype], PACK_BYTES // dtype.itemsize
    return (1, (element, f"PackOfOne<{element}>")) if cols % size else (size, (element, f"FloatPack<{element}>"))


def staged_rows(cols: int, dtype: np.dtype) -> int:
    """The rows in a block of a kernel built on staged_rows.cuh, or 0 if such rows are long or are whole vectors."""
    row_bytes = cols * dtype.itemsize
    if cols > 64 or row_bytes % PACK_BYTES == 0:
        return 0
    return 64 if row_bytes > 32 else 256


def power_of_two(least: int) -> int:
    """The smallest that is at least `least`, which is 1 or more."""
    return 1 << (least - 1).bit_length()


def divisor_fields(*values: int) -> list[int]:
    """The 32-bit fields of a kernel's `Divisor` for each value, which are the value and its reciprocal."""
    return [field for value in values for field in (value, (2**32 - 1) // value)]


def divisors(*values: int) -> np.ndarray:
    """A struct of those, as a kernel's argument."""
    return np.array([(divisor_fields(*values),)], [("fields", np.uint32, 2 * len(values))])
