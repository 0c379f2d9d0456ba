"""Sums of a contiguous array along some of its axes, with no transposed copy."""

import itertools
import math
from collections.abc import Collection

import numpy as np

from kernellab.ops.clusters import cluster_size, clustered_kernel
from kernellab.ops.columns import THREADS, segments_for
from kernellab.ops.operands import CUDA_TYPES, packing, power_of_two, staged_rows
from kernellab.ops.versions import course_kernel
from kernellab.runtime.arguments import Array
from kernellab.runtime.device import array_module, device
from kernellab.runtime.directives import ceil_div

_FILE = "autograd/07_axis_sums.cu"
_AHEAD = 8  # the loads that a thread makes in one pass
_PASSES_WORTH_A_LAUNCH = 4
_ROW_THREADS, _COLUMN_THREADS = 128, 512  # a block's: at least, and at most
_COLUMN_BLOCKS_PER_SM = 3
_LINE_BYTES = 128
_FLOAT = np.dtype(np.float32)


def sum_axes(x: Array, axes: Collection[int]) -> Array:
    """The flattened result. Each run of neighbouring axes is summed in turn, with float32 in between."""
    sized = [(axis in axes, size) for axis, size in enumerate(x.shape) if size > 1]
    runs = [(summed, math.prod(size for _, size in run)) for summed, run in itertools.groupby(sized, lambda s: s[0])]
    sizes, dtype = [size for _, size in runs], x.dtype
    # The longest goes first, which leaves the least to write.
    order = sorted((i for i, (summed, _) in enumerate(runs) if summed), key=lambda i: -sizes[i])
    if not order:
        return _sum_middle(x.reshape(1, 1, -1), dtype).reshape(-1)
    if len(sizes) == 3 and len(order) == 2 and sizes[1] >= device().sms() and sizes[0] * sizes[2] < 2**31:
        return _sum_outer(x.reshape(sizes))
    for i in order:
        x = x.reshape(math.prod(sizes[:i]), sizes[i], math.prod(sizes[i + 1 :]))
        summed = _sum_last if x.shape[2] == 1 else _sum_middle
        x, sizes[i] = summed(x, dtype if i == order[-1] else _FLOAT), 1
    return x.reshape(-1)


def _sum_outer(x: Array) -> Array:
    """The first and last of three axes at once, where the middle one has enough places to give every SM a block."""
    repeats, rows, cols = x.shape
    out, threads = array_module().empty(rows, x.dtype), THREADS if rows >= 2 * device().sms() else 2 * THREADS
    kernel = course_kernel(_FILE, "outer_axes_sums")[*packing(cols, x.dtype)[1], threads, _AHEAD]
    kernel(rows, threads, (out, x, repeats, cols))
    return out


def _sum_last(x: Array, dtype: np.dtype) -> Array:
    """(rows, cols, 1) to (rows, 1, 1)."""
    rows, cols, _ = x.shape
    if count := staged_rows(cols, x.dtype):
        out = array_module().empty((rows, 1, 1), dtype)
        kernel = course_kernel(_FILE, "short_row_sums")[CUDA_TYPES[dtype], CUDA_TYPES[x.dtype], cols, count]
        kernel(ceil_div(rows, count), count, (out, x, rows))
        return out
    size, types = packing(cols, x.dtype)
    length = cols // size
    team = min(power_of_two(ceil_div(length, 3 if size > 1 else _AHEAD)), THREADS)
    teams, ahead = max(_ROW_THREADS // team, 1), min(ceil_div(length, team), _AHEAD)
    blocks, passes = ceil_div(rows, teams), ceil_div(length, team * ahead)
    segments = segments_for(blocks, passes) if passes > _PASSES_WORTH_A_LAUNCH else 1
    out = array_module().empty((rows, segments, 1), dtype if segments == 1 else _FLOAT)
    kernel = course_kernel(_FILE, "last_axis_sums")[CUDA_TYPES[out.dtype], *types, team, ahead]
    kernel((blocks, segments), (team, teams), (out, x, rows, cols, ceil_div(length, segments)))
    return out if segments == 1 else _sum_last(out, dtype)


def _sum_middle(x: Array, dtype: np.dtype) -> Array:
    """(outer, length, inner) to (outer, 1, inner)."""
    (outer, length, inner), sms = x.shape, device().sms()
    size, types = packing(inner, x.dtype)
    lanes = min(power_of_two(inner // size), _LINE_BYTES // (size * x.itemsize))
    team = min(power_of_two(ceil_div(length, _AHEAD)), _COLUMN_THREADS // lanes)
    lanes = max(lanes, THREADS // team)
    blocks, passes = ceil_div(outer * inner // size, lanes), ceil_div(length, team * _AHEAD)
    cluster, segments = cluster_size(min(_COLUMN_BLOCKS_PER_SM * sms // blocks, passes)), 1
    if blocks * cluster < 2 * sms and passes > cluster * _PASSES_WORTH_A_LAUNCH:  # clusters would not fill the GPU
        cluster, segments = 1, segments_for(blocks, passes)
    out = array_module().empty((outer, segments, inner), dtype if segments == 1 else _FLOAT)
    kernel = clustered_kernel(_FILE, "middle_axis_sums", cluster)[CUDA_TYPES[out.dtype], *types, lanes, team, _AHEAD]
    kernel((blocks, cluster * segments), (lanes, team), (out, x, *x.shape))
    return out if segments == 1 else _sum_middle(out, dtype)
