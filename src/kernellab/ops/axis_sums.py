"""Sums of a contiguous array along some of its axes, with no transposed copy."""

import itertools
import math
from collections.abc import Collection

import numpy as np

from kernellab.ops.columns import THREADS, ColumnBlock, segments_for
from kernellab.ops.operands import CUDA_TYPES, packing, power_of_two
from kernellab.ops.versions import course_kernel
from kernellab.runtime.arguments import Array
from kernellab.runtime.device import array_module
from kernellab.runtime.directives import ceil_div

_FILE = "autograd/07_axis_sums.cu"
_AHEAD = 8  # the loads that a thread has in flight
_PASSES_WORTH_A_LAUNCH = 4  # each is one wait for memory


def sum_axes(x: Array, axes: Collection[int]) -> Array:
    """The flattened result. Each run of neighbouring axes is summed in turn, with float32 in between."""
    sized = [(axis in axes, size) for axis, size in enumerate(x.shape) if size > 1]
    runs = [(summed, math.prod(size for _, size in run)) for summed, run in itertools.groupby(sized, lambda s: s[0])]
    sizes, dtype = [size for _, size in runs], x.dtype
    # The longest goes first, which leaves the least to write.
    order = sorted((i for i, (summed, _) in enumerate(runs) if summed), key=lambda i: -sizes[i])
    for i in order:
        x = x.reshape(math.prod(sizes[:i]), sizes[i], math.prod(sizes[i + 1 :]))
        x, sizes[i] = _sum_middle(x, dtype if i == order[-1] else np.dtype(np.float32)), 1
    return x.reshape(-1)


def _sum_middle(x: Array, dtype: np.dtype) -> Array:
    outer, length, inner = x.shape
    size, types = packing(length if inner == 1 else inner, x.dtype)
    constants: tuple[int, ...]
    if inner == 1:
        team = min(power_of_two(ceil_div(length // size, _AHEAD)), THREADS)
        name, constants, block, sizes = "last_axis_sums", (team, _AHEAD), (team, THREADS // team), x.shape[:2]
        blocks, passes = ceil_div(outer, THREADS // team), ceil_div(length // size, team * _AHEAD)
    else:
        shared = ColumnBlock.of(length, inner // size, size * x.itemsize, _AHEAD)
        name, constants, block, sizes = "middle_axis_sums", (*shared.shape, _AHEAD), shared.shape, x.shape
        blocks, passes = ceil_div(outer * inner // size, shared.lanes), ceil_div(length, shared.team * _AHEAD)
    segments = segments_for(blocks, passes) if passes > _PASSES_WORTH_A_LAUNCH else 1
    if inner == 1:
        sizes = (*sizes, ceil_div(length // size, segments))
    out = array_module().empty((outer, segments, inner), dtype if segments == 1 else np.float32)
    course_kernel(_FILE, name)[CUDA_TYPES[out.dtype], *types, *constants]((blocks, segments), block, (out, x, *sizes))
    return out if segments == 1 else _sum_middle(out, dtype)
