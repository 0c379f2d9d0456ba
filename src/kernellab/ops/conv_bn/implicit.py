"""A convolution or its transpose as an implicit GEMM: a launch that moves the channels last, and then the GEMM."""

import math
from typing import NamedTuple

import numpy as np

from kernellab.ops.conv_bn.tiling import Epilogue, Sizes
from kernellab.ops.operands import CUDA_TYPES, PACK_BYTES
from kernellab.ops.versions import course_kernel
from kernellab.runtime.arguments import Array
from kernellab.runtime.device import array_module, device
from kernellab.runtime.directives import ceil_div

MOST_ELEMENTS = 2**31 - 2**16  # of an array in one launch, so that 32 bits can index it and a tile past its end
_FEW_CHANNELS = 4  # which would leave half of a chunk or more empty
_REPACK_THREADS, _REPACK_SPAN_BYTES = 128, 128
# Storing a tile's part and adding it up takes as long as this many terms of its sum, and a launch as this many.
_PART_TERMS, _LAUNCH_TERMS, _MOST_SPLITS = 48, 100, 8


class Tile(NamedTuple):
    """The last of `conv_implicit`'s template arguments."""

    filters: int
    pixels: int
    stages: int
    blocks_per_sm: int

    def shared_bytes(self, terms: int, operand: np.dtype) -> int:
        """For the stages that a sum of this many terms fills, and afterwards for the accumulators."""
        depth, row_bytes = (32, 144) if operand == np.float32 else (64, 128)
        stages = min(self.stages, ceil_div(terms, depth))
        return max(stages * (self.filters + self.pixels) * row_bytes, 4 * self.filters * (self.pixels + 8))


FLOAT_TILES = Tile(64, 128, 2, 3), Tile(64, 64, 3, 4)
TENSOR_CORE_TILES = Tile(128, 128, 3, 2), Tile(64, 128, 3, 3), Tile(64, 64, 4, 3)
HOPPER_TILE = Tile(128, 192, 4, 1)


def operand_type(dtype: np.dtype) -> np.dtype:
    """What the GEMM multiplies. Before sm_80 it has no tensor cores to use."""
    return dtype if device().arch >= 80 else np.dtype(np.float32)


def images_a_launch(sizes: Sizes, transposed: bool) -> int:
    """How many images the kernels can index. It is 0 if one image, or the weight, is too large."""
    for_x, for_weight, _ = _repackings(sizes._replace(images=1), transposed, PACK_BYTES // 2)
    x_elements = sizes.groups * sizes.in_channels * sizes.height * sizes.width
    phases, pixels = _phases_and_pixels(sizes._replace(images=1), transposed)
    outputs = sizes.groups * sizes.out_channels * phases * pixels
    reach = sizes.filter_height * sizes.dilation_y + sizes.filter_width * sizes.dilation_x
    if max(math.prod(for_weight.out_shape), 2 * reach) > MOST_ELEMENTS or sizes.groups >= 2**16:
        return 0
    return MOST_ELEMENTS // max(math.prod(for_x.out_shape), x_elements, outputs)


def is_pointwise(sizes: Sizes, dtype: np.dtype) -> bool:
    """Whether the GEMM of a forward convolution can read x and the weight as they are."""
    chunk = PACK_BYTES // dtype.itemsize
    keeps_pixels = (sizes.taps, sizes.stride_y, sizes.stride_x, sizes.pad_y, sizes.pad_x) == (1, 1, 1, 0, 0)
    is_aligned = sizes.in_channels % chunk == 0 and (dtype == np.float32 or sizes.height * sizes.width % chunk == 0)
    return keeps_pixels and is_aligned and operand_type(dtype) == dtype


def tile_for(sizes: Sizes, transposed: bool, operand: np.dtype) -> Tile:
    """The tile that gives the busiest SM the least to do."""
    tiles = [*FLOAT_TILES] if operand == np.float32 else [*TENSOR_CORE_TILES]
    # One block has an SM to itself, so nothing hides its start and its epilogue, and only a long sum repays them.
    if operand != np.float32 and device().arch == 90 and sizes.taps * sizes.in_channels >= 1024:
        tiles.append(HOPPER_TILE)

    def cost(tile: Tile) -> int:
        # Tensor cores wait for the copies, which go by a tile's sides. The CUDA cores' time goes mostly by its area.
        sides, area = tile.filters + tile.pixels, tile.filters * tile.pixels
        blocks = ceil_div(_blocks(sizes, transposed, tile) * sizes.groups, device().sms())
        return blocks * (area + 16 * sides if operand == np.float32 else sides)

    return min(tiles, key=cost)


def splits_for(sizes: Sizes, transposed: bool, operand: np.dtype) -> int:
    """Split-K, where even the smallest tiles are too few. Only the CUDA cores are slow enough to repay its launch."""
    if operand != np.float32 or transposed:
        return 1
    tiles, terms = _blocks(sizes, transposed, FLOAT_TILES[-1]) * sizes.groups, sizes.taps * sizes.in_channels

    def cost(splits: int) -> float:
        """The busiest SM's time, in terms of a tile's sum."""
        blocks = ceil_div(tiles * splits, device().sms())
        return blocks * terms if splits == 1 else blocks * (terms / splits + _PART_TERMS) + _LAUNCH_TERMS

    return min(range(1, _MOST_SPLITS + 1), key=cost)


def run_implicit(transposed: bool, sizes: Sizes, out: Array, x: Array, weight: Array, epilogue: Epilogue) -> None:
    """For a convolution of which `images_a_launch` is not 0."""
    most = images_a_launch(sizes, transposed)
    if sizes.images > most:
        for first in range(0, sizes.images, most):
            part = slice(first, first + most)
            own = epilogue if epilogue.residual is None else epilogue._replace(residual=epilogue.residual[part])
            run_implicit(transposed, sizes._replace(images=len(x[part])), out[part], x[part], weight, own)
        return
    if not transposed and is_pointwise(sizes, x.dtype):
        form = "ragged_pointwise" if sizes.height * sizes.width * x.itemsize % PACK_BYTES else "pointwise"
    else:
        form = "transposed" if transposed else "forward"
        x, weight, sizes = _repack(sizes, transposed, x, weight)
    splits = splits_for(sizes, transposed, x.dtype)
    if splits == 1:
        _multiply(form, tile_for(sizes, transposed, x.dtype), 1, sizes, out, x, weight, epilogue)
        return
    parts = array_module().empty((splits, *out.shape), np.float32)
    _multiply(form, FLOAT_TILES[-1], splits, sizes, parts, x, weight, Epilogue())
    area = sizes.out_height * sizes.out_width
    width = 1 if area % 4 else 4
    kernel = course_kernel("conv_bn/15_sum_splits.cu", "conv_sum_splits")[
        CUDA_TYPES[out.dtype], epilogue.kind, epilogue.residual is not None, width, splits
    ]
    kernel.run(out, parts, *epilogue.arguments, out.size // width, area, sizes.groups * sizes.out_channels)


def _multiply(
    form: str, tile: Tile, splits: int, sizes: Sizes, out: Array, x: Array, weight: Array, epilogue: Epilogue
) -> None:
    transposed = form == "transposed"
    is_in_runs = not transposed or sizes.stride_y == sizes.stride_x == 1
    width = 4 if is_in_runs and sizes.out_height * sizes.out_width % 4 == 0 else 1
    types = CUDA_TYPES[out.dtype], CUDA_TYPES[x.dtype]
    kernel = course_kernel("conv_bn/13_implicit.cu", "conv_implicit")[
        *types, f"Form::{form}", epilogue.kind, epilogue.residual is not None, width, splits, *tile
    ]
    kernel.max_dynamic_shared_size_bytes = tile.shared_bytes(MOST_ELEMENTS, x.dtype)
    kernel(
        (_blocks(sizes, transposed, tile), sizes.groups, splits),
        2 * tile.filters,
        (out, x, weight, *epilogue.arguments, sizes.as_struct()),
        tile.shared_bytes(sizes.taps * sizes.in_channels, x.dtype),
    )


def _phases_and_pixels(sizes: Sizes, transposed: bool) -> tuple[int, int]:
    """How many GEMMs a group needs, and the columns of each."""
    down, across = (sizes.stride_y, sizes.stride_x) if transposed else (1, 1)
    return down * across, sizes.images * ceil_div(sizes.out_height, down) * ceil_div(sizes.out_width, across)


def _blocks(sizes: Sizes, transposed: bool, tile: Tile) -> int:
    phases, pixels = _phases_and_pixels(sizes, transposed)
    return phases * ceil_div(sizes.out_channels, tile.filters) * ceil_div(pixels, tile.pixels)


def _repackings(sizes: Sizes, transposed: bool, chunk: int) -> tuple[Sizes, Sizes, Sizes]:
    """What `conv_repack` does to x and to the weight, and the convolution that is then left for the GEMM.

    A filter with one tap along an axis has its stride applied in the copying, which skips the pixels that it never
    reads. With few channels a whole row of taps is, so that the chunks are not mostly padding.
    """
    takes_rows = not transposed and sizes.filter_height == 1
    takes_cols = not transposed and (sizes.filter_width == 1 or sizes.in_channels <= _FEW_CHANNELS)
    taps = sizes.filter_width if takes_cols else 1
    channels = chunk * ceil_div(sizes.in_channels * taps, chunk)

    def transpose(images: int, height: int, width: int) -> Sizes:
        return Sizes(images, 1, sizes.in_channels, channels, height, width, height, width, 1, taps, 1, 1, 0, 0, 1, 1)

    for_x = transpose(sizes.images * sizes.groups, sizes.height, sizes.width)
    if transposed:
        for_weight = transpose(sizes.groups, sizes.out_channels, sizes.taps)
    else:
        for_weight = transpose(sizes.groups * sizes.out_channels, sizes.filter_height, sizes.filter_width)
    left = sizes._replace(in_channels=channels)
    if takes_rows:
        for_x = for_x._replace(out_height=sizes.out_height, stride_y=sizes.stride_y, pad_y=sizes.pad_y)
        left = left._replace(height=sizes.out_height, stride_y=1, pad_y=0)
    if takes_cols:
        for_x = for_x._replace(
            out_width=sizes.out_width, stride_x=sizes.stride_x, pad_x=sizes.pad_x, dilation_x=sizes.dilation_x
        )
        for_weight = for_weight._replace(out_width=1)
        left = left._replace(width=sizes.out_width, filter_width=1, stride_x=1, pad_x=0)
    return for_x, for_weight, left


def _repack(sizes: Sizes, transposed: bool, x: Array, weight: Array) -> tuple[Array, Array, Sizes]:
    operand = operand_type(x.dtype)
    *jobs, left = _repackings(sizes, transposed, PACK_BYTES // operand.itemsize)
    packed_x, packed_weight = (array_module().empty(math.prod(job.out_shape), operand) for job in jobs)
    blocks = [
        ceil_div(job.images * job.out_height * job.out_width, _REPACK_THREADS // 2)
        * ceil_div(job.out_channels * operand.itemsize, _REPACK_SPAN_BYTES)
        for job in jobs
    ]
    types = CUDA_TYPES[x.dtype], CUDA_TYPES[operand]
    kernel = course_kernel("conv_bn/12_repack.cu", "conv_repack")[*types, jobs[0].filter_width]
    arguments = packed_x, packed_weight, x, weight, *(job.as_struct() for job in jobs), blocks[0]
    kernel(sum(blocks), _REPACK_THREADS, arguments)
    return packed_x, packed_weight, left
