"""What a framework needs beyond the earlier chapters: the gradient of broadcasting, and the optimisers' update."""

import math
import struct
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache, cached_property
from typing import Any

import numpy as np

from kernellab.ops import reduction
from kernellab.ops.axis_sums import sum_axes
from kernellab.ops.elementwise import STRIDED, map_strided, packable
from kernellab.ops.operands import CUDA_TYPES, PACK_BYTES, packing
from kernellab.ops.versions import Version, course_kernel, course_source
from kernellab.runtime.arguments import Array
from kernellab.runtime.device import array_module
from kernellab.runtime.directives import ceil_div
from kernellab.runtime.kernel import Kernel, Source
from kernellab.runtime.plans import planned
from kernellab.sim import WARP_SIZE

COLUMN_SUMS = Version("block", "A block for 32 columns", "autograd/03_column_sums.cu", "column_sums")
ADAM = Version("per_parameter", "A launch a parameter", "autograd/04_adam.cu", "adam")
VERSIONS = (COLUMN_SUMS, ADAM)

STRIP_BLOCK = (WARP_SIZE, 8)
_STRIP_ROWS, _MOST_STRIPS = 128, 256
_UPDATE_THREADS, _UPDATE_EACH = 256, 4
_MOST_SLOTS = 256  # a kernel's arguments may take up 32,764 bytes
_SLOT = struct.Struct("=6QIifI")  # the kernel's Slot


@dataclass(frozen=True)
class Rule:
    name: str  # "sgd" or "adam"
    beta1: float  # SGD's momentum
    beta2: float = 0.0
    eps: float = 0.0
    decoupled: bool = False  # whether weight decay shrinks the weight itself, as in AdamW

    @property
    def moments(self) -> int:
        return 2 if self.name == "adam" else int(self.beta1 > 0)


class Slot:
    """One parameter's arrays, all contiguous. `master` is `weight` itself unless that has 16 bits.

    An optimiser keeps it from step to step, and sets the last three.
    """

    def __init__(self, weight: Array, master: Array, moments: Sequence[Array]) -> None:
        self.weight, self.master, self.moments = weight, master, moments
        self.dtype, self.size = weight.dtype, weight.size
        self.gradient: Array = None
        self.decay = 0.0
        self.skipped = 0  # steps in which it had no gradient

    @cached_property
    def fixed_fields(self) -> tuple[int, int, int, int, int, bool]:
        """The addresses of the weight, the master and two moments, its blocks, and whether all are aligned."""
        weight, master, m, v = (*(each.data.ptr for each in (self.weight, self.master, *self.moments)), 0, 0)[:4]
        blocks = ceil_div(self.size, _UPDATE_THREADS * _UPDATE_EACH)
        return weight, master, m, v, blocks, not (weight | master | m | v) % PACK_BYTES


class Schedule:
    """The learning rate, and the step's number from 1. Kernels read them from memory, so a graph sees them change."""

    def __init__(self, on_device: bool) -> None:
        self.rate, self.step = 0.0, 0
        self._words = array_module().empty(2, np.int32) if on_device else None
        self.on_device = () if self._words is None else (self._words[:1].view(np.float32), self._words[1:])

    def set(self, rate: float, step: int) -> None:
        self.rate, self.step = float(rate), step
        if self._words is not None:
            self._words.set(np.array([np.float32(rate).view(np.int32), step], np.int32))


def update(slots: Sequence[Slot], schedule: Schedule, rule: Rule) -> None:
    """Runs the multi-tensor kernel, with one launch for each dtype and each 256 parameters."""
    name = ("Sgd", "Momentum", f"Adam<{int(rule.decoupled)}>")[rule.moments]
    by_dtype = defaultdict[np.dtype, list[Slot]](list)
    for slot in slots:
        if slot.size:
            by_dtype[slot.dtype].append(slot)
    for dtype, alike in by_dtype.items():
        for start in range(0, len(alike), _MOST_SLOTS):
            rows, blocks = _table(alike[start : start + _MOST_SLOTS])
            kernel = course_kernel("autograd/05_update_all.cu", "update_all")[name, CUDA_TYPES[dtype], len(rows)]
            table = np.frombuffer(bytearray().join(rows), [("slots", np.uint8, len(rows) * _SLOT.size)])
            kernel(blocks, _UPDATE_THREADS, (table, *schedule.on_device, rule.beta1, rule.beta2, rule.eps))


def _table(slots: Sequence[Slot]) -> tuple[list[bytes], int]:
    """The kernel's slots, padded to a power of two so that few sizes are compiled, and the blocks of all."""
    rows, first_block = [], 0
    for slot in slots:
        (weight, master, m, v, blocks, aligned), gradient = slot.fixed_fields, slot.gradient.data.ptr
        aligned = aligned and not gradient % PACK_BYTES
        rows.append(
            _SLOT.pack(weight, gradient, master, m, v, slot.size, first_block, slot.skipped, slot.decay, aligned)
        )
        first_block += blocks
    spare = (1 << (len(rows) - 1).bit_length()) - len(rows)
    return rows + [_SLOT.pack(0, 0, 0, 0, 0, 0, first_block, 0, 0, 0)] * spare, first_block


def summed_axes(whole: Sequence[int], part: Sequence[int]) -> tuple[int, ...]:
    """The axes along which the shape `part` is repeated when it is broadcast to `whole`."""
    padded = (1,) * (len(whole) - len(part)) + tuple(part)
    return tuple(axis for axis, size in enumerate(whole) if size != padded[axis])


@planned
def sum_to(x: Array, shape: tuple[int, ...]) -> Array:
    """Undoes a broadcast from `shape`, by adding up the copies."""
    cp, axes, cols = array_module(), summed_axes(x.shape, shape), math.prod(shape)
    if not x.size:
        return cp.zeros(shape, x.dtype)
    if cols == 1:
        return reduction.sum(x).reshape(shape)
    return sum_axes(packable(x), axes).reshape(shape)


def strips(rows: int) -> int:
    return min(ceil_div(rows, _STRIP_ROWS), _MOST_STRIPS)


def sum_strips(out: Array, matrix: Array) -> Array:
    """Splits the matrix's rows into as many ranges, or strips, as `out` has rows, and sums each down its columns."""
    rows, cols = matrix.shape
    size, types = packing(cols, matrix.dtype)
    kernel = course_kernel("autograd/06_strip_sums.cu", "strip_sums")[CUDA_TYPES[out.dtype], *types]
    kernel((ceil_div(cols // size, WARP_SIZE), len(out)), STRIP_BLOCK, (out, matrix, rows, cols))
    return out


def pointwise(op: str, a: Array, dtype: Any = None, b: Any = None) -> Array:
    """An operation of operators.cuh or slopes.cuh. `b`, if it takes one, is a number or has a's shape."""
    if isinstance(b, float):
        b = array_module().full((), b, np.float32)
    return _pointwise(op, a, a if b is None else b, np.dtype(a.dtype if dtype is None else dtype))


@planned
def _pointwise(op: str, a: Array, b: Array, dtype: np.dtype) -> Array:
    cp = array_module()
    map_strided(op, out := cp.empty(a.shape, dtype), a, cp.broadcast_to(b, a.shape), _with_slopes())
    return out


@cache
def _with_slopes() -> Kernel:
    return Kernel(Source(course_source(STRIDED).text, ["-include=slopes.cuh"], caches_ptx=True), "map_strided")
