"""The fused GEMMs, which do the fused GEMVs' jobs for up to 64 tokens in bfloat16 on Hopper.

As there, a weight is (outputs, inputs), and must not have been written by the launch just before.
"""

from collections.abc import Iterable
from typing import Any

import numpy as np

from kernellab.ops.elementwise import is_packable, packable
from kernellab.ops.operands import DTYPES, PACK_BYTES
from kernellab.ops.tensor_cores.matrices import LOAD_BOX_ROWS, TILE_K
from kernellab.ops.versions import course_kernel, device_runs
from kernellab.runtime.arguments import Array
from kernellab.runtime.device import array_module, device
from kernellab.runtime.directives import ceil_div
from kernellab.runtime.plans import planned
from kernellab.runtime.tensor_map import panel_map

FILE = "llama/23_fused_gemm.cu"
MOST_TOKENS = 64
_OUTPUTS, _GAIN_ROWS, _THREADS = 128, 8, 288
_MOST_SPLITS, _LEAST_K_TILES = 8, 8  # the second is for each split
_LONE_RING, _PAIRED_RING = 144 * 1024, 100 * 1024  # the bytes with which one block fits on an SM, and two


def fits(tokens: int, widths: Iterable[int], head_dim: int, dtype: np.dtype) -> bool:
    """float16 is left out, since x times the norm's gain could overflow before the norm's factor shrinks it."""
    has_aligned_rows = all(cols * dtype.itemsize % PACK_BYTES == 0 for cols in widths)
    is_in_tiles = tokens <= MOST_TOKENS and _OUTPUTS % head_dim == 0
    return dtype == DTYPES["bf16"] and has_aligned_rows and is_in_tiles and device_runs(FILE)


def splits_and_ring(tiles: int, cols: int) -> tuple[int, int]:
    """A cluster's blocks, and the most bytes in each one's ring.

    Blocks that start early take whatever room there is, and would crowd onto a few SMs. So a small layer's are made too
    large to share an SM. They are for only three SMs in four, since a cluster needs its SMs to be neighbours.
    """
    sms, most = device().sms(), min(cols // (_LEAST_K_TILES * TILE_K), _MOST_SPLITS)
    lone = 3 * sms // 4 // tiles
    splits, ring = (lone, _LONE_RING) if lone > 1 else (2 * sms // tiles, _PAIRED_RING)
    return max(min(splits, most), 1), ring


def _launch(name: str, outputs: tuple[Array, ...], x: Array, norm: Array | None, weight: Array, *rest: Any) -> None:
    rows, cols = weight.shape
    tiles = ceil_div(rows, _OUTPUTS)
    splits, ring_bytes = splits_and_ring(tiles, cols)
    stage_bytes = 2 * TILE_K * (MOST_TOKENS + _OUTPUTS + (0 if norm is None else _GAIN_ROWS))
    stages = ring_bytes // stage_bytes
    kernel = course_kernel(FILE, name)[splits, stages]
    kernel.max_dynamic_shared_size_bytes = shared_bytes = stages * stage_bytes + 1024  # and the barriers
    kernel.starts_early = all(is_packable(each) for each in (norm, weight) if each is not None)  # if neither is copied
    maps = [
        panel_map(packable(each), (each.size // cols, cols), (cols,), box_rows)
        for each, box_rows in ((x, MOST_TOKENS), (norm, _GAIN_ROWS), (weight, LOAD_BOX_ROWS))
        if each is not None
    ]
    kernel(tiles * splits, _THREADS, (*outputs, *maps, *rest), shared_bytes)


def _tokens_and_cols(x: Array) -> tuple[int, int]:
    return x.size // x.shape[-1], x.shape[-1]


def _contiguous(array: Array | None) -> Array | None:
    return array if array is None or array.flags.c_contiguous else array.copy()


@planned
def gemm_qkv(
    x: Array,
    norm: Array,
    weight: Array,
    bias: Array | None,
    eps: float,
    positions: Array,
    frequencies: Array,
    keys: Array,
    values: Array,
    slots: Array,
) -> Array:
    """The turned queries. Keys and values go to their `slots` in caches of (batch, kv_heads, capacity, head_dim)."""
    (batch, length, _), (_, kv_heads, capacity, head_dim) = x.shape, keys.shape
    heads = len(weight) // head_dim - 2 * kv_heads
    q = array_module().empty((batch, length, heads, head_dim), x.dtype)
    inputs = map(_contiguous, (bias, positions, slots, frequencies))
    sizes = *_tokens_and_cols(x), length, heads, kv_heads, head_dim // 2, capacity
    _launch("gemm_qkv", (q, keys, values), x, norm, weight, *inputs, float(eps), *sizes)
    return q


@planned
def gemm_swiglu(x: Array, norm: Array, weight: Array, bias: Array | None, eps: float) -> Array:
    """swiglu(linear(rms_norm(x)))."""
    out = array_module().empty((*x.shape[:-1], width := len(weight) // 2), x.dtype)
    _launch("gemm_swiglu", (out,), x, norm, weight, _contiguous(bias), float(eps), *_tokens_and_cols(x), width)
    return out


@planned
def gemm_residual(x: Array, weight: Array, bias: Array | None, residual: Array) -> Array:
    """residual + linear(x)."""
    out, sizes = array_module().empty(residual.shape, x.dtype), (*_tokens_and_cols(x), len(weight))
    _launch("gemm_residual", (out,), x, None, weight, _contiguous(bias), packable(residual), *sizes)
    return out


@planned
def gemm_logits(x: Array, norm: Array, weight: Array, eps: float) -> Array:
    """linear(rms_norm(x)), with a row for each token."""
    tokens, cols = _tokens_and_cols(x)
    out = array_module().empty((tokens, len(weight)), x.dtype)
    _launch("gemm_logits", (out,), x, norm, weight, float(eps), tokens, cols, len(weight))
    return out
