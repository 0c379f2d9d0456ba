"""Attention over a paged KV cache. The engine has checked its arguments."""

from collections.abc import Iterator, Sequence

import numpy as np

from kernellab.errors import ArgumentValueError
from kernellab.ops.attention.decoding import TILE, few_rows_plan
from kernellab.ops.attention.general import math_for
from kernellab.ops.gpt2 import token_rows
from kernellab.ops.operands import CUDA_TYPES, PACK_BYTES, power_of_two
from kernellab.ops.versions import course_kernel
from kernellab.runtime.arguments import Array
from kernellab.runtime.device import array_module
from kernellab.runtime.directives import ceil_div
from kernellab.runtime.plans import planned

TILE_FIELDS = 5  # of the kernel's QueryTile
_PAGED, _HEAD_DIMS = "serving/04_paged_tensor_cores.cu", (64, 128, 256)


def query_tiles(sequences: Sequence[tuple[int, int, int]], group: int) -> np.ndarray:
    """Cuts each sequence's rows of queries into the kernel's tiles. A token has a row for each head of a `group`.

    A sequence is its new tokens, its length with them, and where its page table starts. A tile is its sequence's first
    token in the step, those three, and its own first row.
    """
    table = np.array(sequences)
    tokens = table[:, 0]
    counts = -(-tokens * group // TILE)
    first_rows = TILE * (np.arange(counts.sum()) - np.repeat(counts.cumsum() - counts, counts))
    return np.column_stack([np.repeat(np.column_stack([tokens.cumsum() - tokens, table]), counts, 0), first_rows])


def tiles_at_most(tokens: int, group: int) -> int:
    return tokens * ceil_div(group, TILE)


def sequences_in(page_tables: np.ndarray, tiles: np.ndarray, page_size: int) -> Iterator[tuple[slice, np.ndarray]]:
    """For each sequence that has keys: its new tokens among the step's, and the slots of all its tokens."""
    for first, tokens, length, table_start, first_row in tiles.tolist():
        if length and not first_row:
            page, offset = divmod(np.arange(length), page_size)
            yield slice(first, first + tokens), page_tables[table_start + page] * page_size + offset


@planned
def attention_paged(q: Array, keys: Array, values: Array, page_tables: Array, tiles: Array, page_size: int) -> Array:
    """Causal attention for q of (1, tokens, heads, d), on a contiguous cache of (1, heads of keys, slots, d)."""
    cp, (_, tokens, heads, d), (_, kv_heads, slots, _) = array_module(), q.shape, keys.shape
    if d > _HEAD_DIMS[-1]:
        raise ArgumentValueError(f"Attention takes a head dimension of at most {_HEAD_DIMS[-1]}, not {d}.")
    element, math, padded = CUDA_TYPES[q.dtype], math_for(q.dtype), next(x for x in _HEAD_DIMS if x >= d)
    all_tiles = len(tiles) * kv_heads
    plan = few_rows_plan(math, padded, all_tiles, slots)
    out, (q, q_stride) = cp.empty(q.shape, q.dtype), token_rows(q, 1)
    parts, scale = plan.buffers(tokens * heads), d**-0.5
    arrays, sizes = (out, q, keys, values, page_tables, tiles), (q_stride, heads, kv_heads, d, slots, page_size)
    offsets = d * q.itemsize, q_stride * q.itemsize, *(each.data.ptr for each in (q, keys, values))
    is_aligned = not any(each % PACK_BYTES for each in offsets)
    plan.launch(_PAGED, "paged_attention", (element,), is_aligned, all_tiles, *parts, *arrays, *sizes, scale)
    if plan.parts > 1:
        merge = course_kernel(_PAGED, "paged_merge")[element, power_of_two(plan.parts)]
        merge(tokens * heads, padded, (out, *parts, plan.parts, d, scale))
    return out
