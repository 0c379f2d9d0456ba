"""Launches the fastest versions of "Attention": wgmma and TMA, on an H100 or H200."""

import numpy as np

from kernellab.gpus import H100
from kernellab.ops.attention.problem import Problem, is_vectorizable, strides_of, with_strides
from kernellab.ops.tensor_cores.matrices import LOAD_BOX_ROWS, STORE_BOX_ROWS
from kernellab.ops.versions import course_kernel, device_runs
from kernellab.runtime.arguments import Array
from kernellab.runtime.device import array_module, device
from kernellab.runtime.directives import ceil_div
from kernellab.runtime.kernel import Extents
from kernellab.runtime.tensor_map import can_map, panel_map

_SPECIALISED, _FORWARD = "attention/16_specialised.cu", "attention/17_flash3.cu"
_BACKWARD, _AROUND_BACKWARD = "attention/18_flash3_backward.cu", "attention/19_around_backward.cu"
_WIDE_BACKWARD = "attention/24_wide_backward.cu"
_TILE, _WARPGROUP = 128, 128
_MAXIMA_WORDS = _TILE + 2  # in the kernels' `Maxima`


def is_available() -> bool:
    return device_runs(_FORWARD)


def takes(p: Problem, *others: Array) -> bool:
    """Whether TMA can reach every array."""
    arrays = p.q, p.k, p.v, *others
    return is_available() and all(is_vectorizable(x) and can_map(x, strides_of(x)) for x in arrays)


def _maps(box_rows: int, *arrays: Array) -> list[object]:
    return [panel_map(each, each.shape, strides_of(each), box_rows) for each in arrays]


def _launch(
    file: str, name: str, template: tuple[object, ...], grid: Extents, threads: int, *arguments: object
) -> None:
    """A block has its SM to itself, and so may as well have all the shared memory."""
    kernel = course_kernel(file, name)[template]
    kernel.max_dynamic_shared_size_bytes = H100.shared_bytes_per_block
    kernel(grid, threads, arguments, H100.shared_bytes_per_block)


def _forward_arguments(p: Problem, out: Array, lse: Array) -> tuple[object, ...]:
    return lse, *_maps(STORE_BOX_ROWS, out), *_maps(LOAD_BOX_ROWS, p.q, p.k, p.v), p.sizes, p.scale, p.causal


def forward_without_overlap(p: Problem, out: Array, lse: Array) -> None:
    """The warp-specialised version, which does not overlap its softmax with its GEMMs."""
    grid, template = (ceil_div(p.queries, _TILE), p.q.shape[1], p.q.shape[0]), (p.cuda_type, p.padded_dim)
    _launch(_SPECIALISED, "flash_specialised", template, grid, 2 * _WARPGROUP + 32, *_forward_arguments(p, out, lse))


def forward(p: Problem, out: Array, lse: Array, ping_pong: bool = True) -> None:
    tiles = ceil_div(p.queries, _TILE)
    paired = p.causal and p.band.start == 1 - p.queries and p.all_heads * tiles > device().sms()
    work_tiles = p.all_heads * (ceil_div(tiles, 2) if paired else tiles)
    template = p.cuda_type, p.padded_dim, max(256 // p.padded_dim, 2), ping_pong, *p.shape_argument, *p.mask_types
    blocks = min(work_tiles, device().sms())
    _launch(
        _FORWARD,
        "flash3",
        template,
        blocks,
        3 * _WARPGROUP,
        *_forward_arguments(p, out, lse),
        paired,
        *p.mask_arguments(),
    )


def prepare_backward(p: Problem, dout: Array, out: Array, lse: Array) -> tuple[Array, Array, Array]:
    """dq's float32 accumulator, zeroed, and a `Statistics` and a `Maxima` for each tile of queries."""
    tiles = p.all_heads * ceil_div(p.queries, _TILE)
    shapes = (tiles, _TILE, p.padded_dim), (tiles, 2, _TILE), (tiles, _MAXIMA_WORDS)
    dq_accum, statistics, maxima = (array_module().empty(shape, np.float32) for shape in shapes)
    kernel = course_kernel(_AROUND_BACKWARD, "flash3_prepare")[
        (p.cuda_type, p.padded_dim, *p.shape_argument, *p.mask_types)
    ]
    inputs = lse, *with_strides(out, dout, p.q, p.k, p.v), p.sizes, p.scale, p.causal, *p.mask_arguments()
    kernel(tiles * _TILE // 16, 2 * p.padded_dim, (dq_accum, statistics, maxima, *inputs))
    return dq_accum, statistics, maxima


def backward(p: Problem, dq: Array, dk: Array, dv: Array, dout: Array, out: Array, lse: Array) -> None:
    """dk and dv have a head for each of q's."""
    template = p.cuda_type, p.padded_dim, *p.shape_argument, *p.mask_types
    dq_accum, statistics, maxima = prepare_backward(p, dout, out, lse)

    maps = *_maps(STORE_BOX_ROWS, dk, dv), *_maps(LOAD_BOX_ROWS, dout, p.q, p.k, p.v)
    arguments = dq_accum, statistics, maxima, *maps, p.sizes, p.scale, p.causal, *p.mask_arguments()
    is_wide = p.padded_dim > 128  # then a thread's registers hold only one of dK and dV
    file, name, keys = (_WIDE_BACKWARD, "wide_backward", 64) if is_wide else (_BACKWARD, "flash3_backward", _TILE)
    _launch(file, name, template, p.all_heads * ceil_div(p.keys, keys), 3 * _WARPGROUP, *arguments)

    finish = course_kernel(_AROUND_BACKWARD, "flash3_finish")[p.cuda_type, p.padded_dim]
    finish(dq_accum.size // 64**2, _WARPGROUP, (*_maps(STORE_BOX_ROWS, dq), dq_accum, p.sizes_as("Sizes"), p.scale))
