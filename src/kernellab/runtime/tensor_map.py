"""Describes an array to Hopper's Tensor Memory Accelerator. A kernel takes the result as a CUtensorMap, by value.

On a GPU the driver fills in the 128 bytes. CuPy does not wrap that call, so we reach it by ctypes.
"""

import ctypes
import operator
from collections.abc import Sequence
from functools import lru_cache
from typing import Any

import numpy as np

from kernellab.errors import ArgumentTypeError, ArgumentValueError
from kernellab.runtime import driver
from kernellab.runtime.arguments import Array, TensorMap, describe, is_device_array
from kernellab.runtime.device import device
from kernellab.runtime.exchange import for_any_array
from kernellab.runtime.placeholders import FromAddress, Placeholder
from kernellab.sim.tensor_map import DRIVER_TYPES, FIELDS, PIECE, STRIDE_LIMIT, SWIZZLES, TensorLayout

PANEL_BYTES = 128  # that the widest swizzle spans

_MAP = np.dtype([("opaque", np.uint8, FIELDS.itemsize)])
_MAP_ALIGNMENT = 64
NO_MAP = np.zeros(1, _MAP)  # for a parameter that the kernel will not use
_KINDS = {"float16": "f16", "bfloat16": "bf16", "float32": "f32", "float64": "f64", "int32": "s32", "int64": "s64"}
_NO_INTERLEAVE, _L2_PROMOTION_256B = 0, 3


@for_any_array
def tensor_map(
    array: Array, box: Sequence[int], swizzle: int = 0, *, fill: str = "zero", steps: Sequence[int] | None = None
) -> Any:
    """A kernel's argument with which TMA copies boxes of this shape between `array` and shared memory.

    `box` and `steps` list the axes as NumPy does, and a kernel gives its coordinates the other way round, innermost
    first. `swizzle` is 0, 32, 64 or 128 bytes. Outside the array a load gives `fill`, which is "zero" or "nan".
    """
    if not is_device_array(array):
        raise ArgumentTypeError(f"tensor_map takes a device array, but got {describe(array)}.")
    if array.itemsize > 8 or array.dtype.kind in "cO":
        raise ArgumentTypeError(f"TMA cannot copy elements of {array.dtype}.")
    if fill not in ("zero", "nan"):
        raise ArgumentValueError(f'fill must be "zero" or "nan", not {fill!r}.')
    if array.ndim and array.shape[-1] > 1 and array.strides[-1] != array.itemsize:
        raise ArgumentValueError(
            f"TMA needs the last axis to be contiguous, and this view's strides are {array.strides}. For a transpose, "
            "map the array as it is stored, and have wgmma transpose the tile."
        )
    # The stride of an axis of one element is never used, but the driver still checks it.
    strides = [stride if size > 1 else PIECE for size, stride in zip(array.shape[:-1], array.strides, strict=False)]
    kind = _KINDS.get(array.dtype.name, f"u{8 * array.itemsize}")
    sides, steps = _sizes("box", box), _sizes("steps", [1] * array.ndim if steps is None else steps)
    return _map_of(
        array, TensorLayout(kind, array.shape[::-1], (*strides[::-1],), sides, steps, swizzle, fill == "nan")
    )


def can_map(array: Array, strides: Sequence[int]) -> bool:
    """Whether TMA can reach 16-bit matrices that start at `array`, with these distances in elements between rows and
    between matrices.
    """
    in_bytes = [stride * array.itemsize for stride in strides]
    aligned = all(each % PIECE == 0 for each in (array.data.ptr, *in_bytes))
    return array.itemsize == 2 and aligned and all(0 < each < STRIDE_LIMIT for each in in_bytes)


def panel_map(array: Array, shape: Sequence[int], strides: Sequence[int], box_rows: int) -> Any:
    """The map that kernels/common/tma.cuh takes: four axes, and boxes of `box_rows` by 64 for a swizzled tile.

    `shape` has two to four axes, outermost first. `strides` counts elements, and leaves out the last axis.
    """
    padding = 4 - len(shape)
    in_bytes = tuple(array.itemsize * stride for stride in (*strides[::-1], *[strides[0]] * padding))
    box = PANEL_BYTES // array.itemsize, box_rows, 1, 1
    sizes = *shape[::-1], *[1] * padding
    return _map_of(array, TensorLayout(f"u{8 * array.itemsize}", sizes, in_bytes, box, (1,) * 4, PANEL_BYTES))


def strided_map(
    array: Array, shape: Sequence[int], strides: Sequence[int], box: Sequence[int], swizzle: int, fills_with_nan: bool
) -> Any:
    """The map of a tensor that starts at `array`. Axes are outermost first, and `strides` counts elements."""
    kind = _KINDS.get(array.dtype.name, f"u{8 * array.itemsize}")
    in_bytes = tuple(array.itemsize * stride for stride in strides[-2::-1])
    sizes, sides = _sizes("shape", shape), _sizes("box", box)
    return _map_of(array, TensorLayout(kind, sizes, in_bytes, sides, (1,) * len(sizes), swizzle, fills_with_nan))


def _sizes(name: str, values: Any) -> tuple[int, ...]:
    try:
        return tuple(map(operator.index, values if np.iterable(values) else [values]))[::-1]
    except TypeError:
        raise ArgumentTypeError(f"{name} must be whole numbers, one for each axis, not {values!r}.") from None


def _map_of(array: Array, layout: TensorLayout) -> Any:
    if fault := layout.fault(array.data.ptr):
        raise ArgumentValueError(
            f"Cannot make a tensor map of this {array.dtype} array of shape {array.shape}. {fault}"
        )

    def make(owner: Array, offset: int) -> TensorMap:
        made = _encode(layout, owner.data.ptr + offset).view(TensorMap)
        made.array, made.offset, made.layout = owner, offset, layout
        return made

    return FromAddress(array, make) if isinstance(array, Placeholder) else make(array, 0)


@lru_cache(maxsize=4096)  # a training step meets the same addresses again and again
def _encode(layout: TensorLayout, address: int) -> np.ndarray:
    if not device().is_gpu or device().arch < 90:  # on an older GPU, the simulator runs such kernels
        return np.frombuffer(layout.encode(address), _MAP)
    runtime = device().cp.cuda.runtime
    runtime.setDevice(runtime.getDevice())  # makes sure that this thread has a CUDA context
    room = np.zeros(_MAP.itemsize + _MAP_ALIGNMENT, np.uint8)
    encoded = room[-room.ctypes.data % _MAP_ALIGNMENT :][: _MAP.itemsize].view(_MAP)
    rank = len(layout.sizes)
    status = driver.library().cuTensorMapEncodeTiled(
        ctypes.c_void_p(encoded.ctypes.data),
        DRIVER_TYPES.index(layout.kind),
        rank,
        ctypes.c_void_p(address),
        *((ctypes.c_uint64 * rank)(*each) for each in (layout.sizes, layout.strides)),
        *((ctypes.c_uint32 * rank)(*each) for each in (layout.box, layout.steps)),
        _NO_INTERLEAVE,
        SWIZZLES.index(layout.swizzle),
        _L2_PROMOTION_256B,
        int(layout.fills_with_nan),
    )
    if status:
        raise ArgumentValueError(f"The driver refused a tensor map (error {status}), of {layout}.")
    return encoded
