"""Chooses the sizes for the warp-tiled kernel, which takes any GEMM on any GPU, and launches it."""

from dataclasses import astuple, dataclass, replace
from functools import lru_cache

import numpy as np

from kernellab.ops.operands import CUDA_TYPES
from kernellab.ops.product import Product
from kernellab.ops.versions import course_kernel
from kernellab.runtime.device import array_module, device
from kernellab.runtime.directives import ceil_div

_VECTOR_WIDTH = 4  # elements in a vectorized load
_SPLIT_MULTIPLE = 32  # a split's length is a multiple of this: whole K-tiles, and aligned loads
_MOST_SPLITS, _MOST_PARTIAL_SUMS = 16, 2**25

# A rough model of an H100. It has only to rank the plans.
_MULTIPLY_ADDS_PER_NS = 190  # on one SM
_BYTES_PER_NS, _LAUNCH_NS = 2500, 4000
_BUSY_THREADS = 160  # with fewer on an SM, a block is no quicker for being alone
_START_AND_END_STEPS = 32  # a tile's first loads and last stores take about as long as this much of k


@dataclass(frozen=True)
class Tiling:
    """The sizes that the kernel is compiled for, in the order of its template's parameters."""

    tile: int
    depth: int
    thread_rows: int
    thread_cols: int
    blocks_per_sm: int

    @property
    def threads(self) -> int:
        return self.tile**2 // (self.thread_rows * self.thread_cols)

    def tiles(self, m: int, n: int) -> int:
        return ceil_div(m, self.tile) * ceil_div(n, self.tile)


LARGE, MEDIUM, SMALL = Tiling(128, 16, 16, 8, 2), Tiling(64, 16, 8, 4, 4), Tiling(32, 32, 4, 4, 8)
_SLOWNESS = {LARGE: 1.0, MEDIUM: 1.28, SMALL: 1.85}  # a smaller thread tile spends more of its time on reading


@dataclass(frozen=True)
class Plan:
    tiling: Tiling
    splits: int = 1  # into which k is split, at most


@lru_cache(maxsize=1024)
def plan(m: int, n: int, k: int, batch: int, may_split: bool, sms: int) -> Plan:
    """The plan whose busiest SM finishes first. Large tiles are efficient, but there may be too few."""

    def nanoseconds(candidate: Plan) -> float:
        tiling, splits = candidate.tiling, candidate.splits
        blocks = _blocks_on_busiest(tiling, batch * splits * tiling.tiles(m, n), sms)
        multiply_adds = blocks * tiling.tile**2 * (_split_length(k, splits) + _START_AND_END_STEPS)
        adding_up = _LAUNCH_NS + 2 * splits * m * n * 4 / _BYTES_PER_NS if splits > 1 else 0
        return multiply_adds * _SLOWNESS[tiling] / _MULTIPLY_ADDS_PER_NS + adding_up

    most = max(min(_MOST_SPLITS, _MOST_PARTIAL_SUMS // (m * n)), 1) if may_split else 1
    return min((Plan(tiling, splits) for tiling in _SLOWNESS for splits in range(1, most + 1)), key=nanoseconds)


def _blocks_on_busiest(tiling: Tiling, blocks: int, sms: int) -> float:
    """An estimate of how many blocks the busiest SM runs.

    The first wave is spread evenly. A later block takes the first free place, so a short last wave may be uneven.
    """
    if_even = ceil_div(blocks, sms)
    if if_even <= tiling.blocks_per_sm:
        return max(if_even, _BUSY_THREADS / tiling.threads)
    return (if_even + ceil_div(if_even, tiling.blocks_per_sm) * tiling.blocks_per_sm) / 2


def run_warp_tiled(p: Product, chosen: Plan | None = None) -> None:
    may_split = p.batch == 1 and p.out.dtype == np.float32  # partial sums must not be rounded to 16 bits
    chosen = chosen or plan(p.m, p.n, p.k, p.batch, may_split, device().sms())
    if chosen.splits == 1:
        _launch(p, chosen.tiling, _load_width(p))
    else:
        _run_split_k(p, chosen)


def _run_split_k(p: Product, chosen: Plan) -> None:
    length = _split_length(p.k, chosen.splits)
    splits = ceil_div(p.k, length)
    partial = array_module().empty((splits, p.m, p.n), np.float32)
    batch = replace(
        p,
        out=partial,
        k=length,
        batch=splits,
        ldc=p.n,
        stride_a=length * (p.lda if p.transpose_a else 1),
        stride_b=length * (1 if p.transpose_b else p.ldb),
        stride_out=p.m * p.n,
        bias=None,
        activation=None,
        accumulate=False,
    )
    _launch(batch, chosen.tiling, _load_width(p), last_k=p.k - (splits - 1) * length)
    add_up = course_kernel("matmul/11_split_sum.cu", "add_up_pieces")[p.epilogue]
    add_up.run(p.out, partial, p.bias, p.m, p.n, p.ldc, splits)


def _launch(p: Product, tiling: Tiling, width: int, last_k: int = 0) -> None:
    kernel = course_kernel("matmul/10_warp_tiled.cu", "matmul_warp_tiled")[
        CUDA_TYPES[p.out.dtype], *astuple(tiling), p.transpose_a, p.transpose_b, width, p.epilogue, last_k > 0
    ]
    sizes = (p.m, p.n, p.k, p.lda, p.ldb, p.ldc, p.stride_a, p.stride_b, p.stride_out, last_k)
    kernel((tiling.tiles(p.m, p.n), p.batch), tiling.threads, (p.out, p.a, p.b, p.bias, *sizes))


def _split_length(k: int, splits: int) -> int:
    return ceil_div(k, splits * _SPLIT_MULTIPLE) * _SPLIT_MULTIPLE


def _load_width(p: Product) -> int:
    """Vectorized loads need every stored row of a and b to start and end on a multiple of four elements."""
    starts = (each.data.ptr // each.itemsize for each in (p.a, p.b))
    row_lengths = (p.m if p.transpose_a else p.k, p.k if p.transpose_b else p.n)
    return (
        1
        if any(each % _VECTOR_WIDTH for each in (*starts, *row_lengths, p.lda, p.ldb, p.stride_a, p.stride_b))
        else _VECTOR_WIDTH
    )
