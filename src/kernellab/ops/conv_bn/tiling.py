"""Chooses the kernel and the tile for a convolution, and launches it."""

import math
from collections.abc import Iterator
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from kernellab.ops.operands import CUDA_TYPES, power_of_two
from kernellab.ops.versions import course_kernel
from kernellab.runtime.arguments import Array
from kernellab.runtime.directives import ceil_div
from kernellab.sim import WARP_SIZE

_TILE_WIDTH = 4  # pixels side by side in a thread tile
_GENERAL_THREADS = 128
# Each has a thread tile's rows and channels, the thread tiles along the block tile's channels, and a block's threads if
# it is to use sliced-K. They run from those that reuse the most to those that make the most blocks.
_DESIGNS = ((2, 8, 4, 0), (1, 8, 4, 0), (1, 8, 4, 256), (1, 8, 1, 128), (1, 8, 1, 256), (1, 4, 2, 256), (1, 4, 1, 256))
_WIDEST_FILTER = 16  # its row is unrolled
_MOST_OFFSETS = 24  # that a thread keeps for the pixels it copies; each takes a register
_MOST_COPIES = 64  # for a thread and a stage; they are unrolled too
_SHARED_BYTES_A_MULTIPROCESSOR = 220_000


class Sizes(NamedTuple):
    """`ConvSizes` of conv_sizes.cuh, field for field. The channels are those of one group."""

    images: int
    groups: int
    in_channels: int
    out_channels: int
    height: int
    width: int
    out_height: int
    out_width: int
    filter_height: int
    filter_width: int
    stride_y: int
    stride_x: int
    pad_y: int
    pad_x: int
    dilation_y: int
    dilation_x: int

    @property
    def out_shape(self) -> tuple[int, int, int, int]:
        return self.images, self.groups * self.out_channels, self.out_height, self.out_width

    @property
    def taps(self) -> int:
        return self.filter_height * self.filter_width

    def as_struct(self) -> np.ndarray:
        return np.array([(tuple(self),)], [("fields", np.int32, len(self))])


class Epilogue(NamedTuple):
    """What follows the sum: activation(sum + bias + residual)."""

    bias: Array | None = None
    residual: Array | None = None
    activation: str | None = None
    slope: Array | None = None

    @property
    def kind(self) -> str:
        return f"Activation::{self.activation or 'none'}"

    @property
    def slope_arguments(self) -> tuple[Array | None, int]:
        """The slopes, and the step from one channel's to the next, which is 0 if they share one."""
        return self.slope, int(self.slope is not None and self.slope.size > 1)

    @property
    def arguments(self) -> tuple[Array | int | None, ...]:
        return self.bias, self.residual, *self.slope_arguments


class Tiling(NamedTuple):
    """The last of `conv_tiled`'s template arguments, which its file explains."""

    rows: int
    channels: int
    down: int
    across: int
    channel_tiles: int
    slices: int
    depth: int
    blocks_per_sm: int

    @property
    def slice_threads(self) -> int:
        return self.down * self.across * self.channel_tiles

    def grid(self, sizes: Sizes) -> tuple[int, int, int]:
        tiles = ceil_div(sizes.out_height, self.down * self.rows) * ceil_div(sizes.out_width, self.across * _TILE_WIDTH)
        return sizes.images * tiles, ceil_div(sizes.out_channels, self.channel_tiles * self.channels), sizes.groups

    def plane(self, sizes: Sizes) -> int:
        """The floats of one input channel that a tile needs, with its halo."""
        rows = _span(self.down * self.rows, sizes.filter_height, sizes.stride_y, sizes.dilation_y)
        cols = _span(self.across * _TILE_WIDTH, sizes.filter_width, sizes.stride_x, sizes.dilation_x)
        return _round_up(rows * _round_up(cols, 4), self.slice_threads)

    def shared_bytes(self, sizes: Sizes) -> int:
        """The shared memory for every slice's `HaloStage`s, which the epilogue may then reuse for the sums."""
        filters = self.channel_tiles * self.channels
        weights = _round_up(self.depth * sizes.taps, max(self.slice_threads // filters, 8))
        stage = _round_up(self.depth * self.plane(sizes) + weights * (filters if filters < 8 else filters + 4), 4)
        stages = 1 if sizes.in_channels <= self.slices * self.depth else 2
        sums = (
            self.slice_threads * self.rows * self.channels * _TILE_WIDTH
            if self.slices > 1 or sizes.out_width % _TILE_WIDTH
            else 0
        )
        return 4 * self.slices * max(stages * stage, sums)

    def copies(self, sizes: Sizes) -> int:
        """How many floats each thread copies to fill one stage."""
        return ceil_div(
            self.depth * (self.plane(sizes) + sizes.taps * self.channel_tiles * self.channels), self.slice_threads
        )

    def clocks(self, sizes: Sizes, multiprocessors: int) -> float:
        """A rough time: a thread's instructions, times the warps that share the busiest scheduler."""
        outputs = self.rows * self.channels * _TILE_WIDTH
        pixel_reads = (self.rows + sizes.filter_height - 1) * (sizes.stride_x + 1)
        reads = pixel_reads + sizes.taps * ceil_div(self.channels, 4)
        stage = self.depth * (sizes.taps * outputs + 4 * reads) + 12 * self.copies(sizes) + 50
        if outputs >= 64:  # so many accumulators leave few registers in which to read ahead
            stage += stage // 16
        thread = ceil_div(sizes.in_channels, self.slices * self.depth) * stage + 10 * outputs + 400
        warps = ceil_div(math.prod(self.grid(sizes)), multiprocessors) * self.slice_threads * self.slices / WARP_SIZE
        return thread * max(warps / 4, 1.3)  # a lone warp cannot issue in every clock


@lru_cache(maxsize=1024)
def tiling_for(sizes: Sizes, multiprocessors: int, shared_bytes: int) -> Tiling | None:
    """The tiling that should be fastest within `shared_bytes` a block, or None if the filter is too large for any."""
    if sizes.filter_width > _WIDEST_FILTER:
        return None
    candidates = (next(_fitted(sizes, shared_bytes, *design), None) for design in _DESIGNS)
    return min(filter(None, candidates), key=lambda tiling: tiling.clocks(sizes, multiprocessors), default=None)


def _fitted(
    sizes: Sizes, shared_bytes: int, rows: int, channels: int, channel_tiles: int, threads: int
) -> Iterator[Tiling]:
    """A design, cut down to the output's shape, at each depth that there is room for. The deepest comes first."""
    channels = min(channels, power_of_two(sizes.out_channels))
    thread_tiles = (
        WARP_SIZE * channel_tiles // min(channel_tiles, power_of_two(sizes.out_channels) // channels)
    )  # in one plane
    channel_tiles = WARP_SIZE * channel_tiles // thread_tiles
    most_across = power_of_two(ceil_div(sizes.out_width, _TILE_WIDTH))
    most_down = power_of_two(ceil_div(sizes.out_height, rows))
    across = min(most_across, max(8, thread_tiles // most_down))
    down = max(min(most_down, thread_tiles // across), 8 // across, 1)
    slice_threads = down * across * channel_tiles
    slices = min(max(threads // slice_threads, 1), power_of_two(sizes.in_channels + 1) // 2)
    blocks = min(512 // (slice_threads * slices), 16) if channels == 8 else 1  # which leaves a thread 128 registers
    room = min(shared_bytes, _SHARED_BYTES_A_MULTIPROCESSOR // blocks)
    # Without sliced-K, the main loop gets four iterations or more, so that most copies overlap the arithmetic.
    deepest = max(sizes.in_channels // (slices if slices > 1 else 4), 1)
    for depth in (16, 8, 4, 2, 1):
        tiling = Tiling(rows, channels, down, across, channel_tiles, slices, depth, blocks)
        fits = tiling.plane(sizes) <= _MOST_OFFSETS * slice_threads and tiling.shared_bytes(sizes) <= room
        is_short = depth == 1 or (depth <= deepest and tiling.copies(sizes) <= _MOST_COPIES)
        if fits and is_short and max(tiling.grid(sizes)[1:]) < 2**16:
            yield tiling


def _round_up(size: int, grain: int) -> int:
    return ceil_div(size, grain) * grain


def _span(outputs: int, taps: int, stride: int, dilation: int) -> int:
    return (outputs - 1) * (stride if taps > 1 else 1) + (taps - 1) * dilation + 1


def run_tiled(tiling: Tiling, sizes: Sizes, out: Array, x: Array, weight: Array, epilogue: Epilogue) -> None:
    kernel = course_kernel("conv_bn/08_tiled.cu", "conv_tiled")[
        CUDA_TYPES[x.dtype],
        f"Window<{sizes.filter_height}, {sizes.stride_y}, {sizes.dilation_y}>",
        f"Window<{sizes.filter_width}, {sizes.stride_x}, {sizes.dilation_x}>",
        epilogue.kind,
        epilogue.residual is not None,
        1 if sizes.out_width % _TILE_WIDTH else _TILE_WIDTH,
        *tiling,
    ]
    kernel.max_dynamic_shared_size_bytes = shared_bytes = tiling.shared_bytes(sizes)
    kernel(
        tiling.grid(sizes),
        tiling.slice_threads * tiling.slices,
        (out, x, weight, *epilogue.arguments, sizes.as_struct()),
        shared_bytes,
    )


def run_general(transposed: bool, sizes: Sizes, out: Array, x: Array, weight: Array, epilogue: Epilogue) -> None:
    most = 8 if out.size >= 2**20 else 2  # a small output needs threads more than it needs reuse
    channels = math.gcd(sizes.out_channels, most)
    kernel = course_kernel("conv_bn/09_general.cu", "conv_general")[
        CUDA_TYPES[x.dtype], epilogue.kind, transposed, channels
    ]
    blocks = ceil_div(out.size // channels, _GENERAL_THREADS)
    kernel(blocks, _GENERAL_THREADS, (out, x, weight, *epilogue.arguments, sizes.as_struct()))
