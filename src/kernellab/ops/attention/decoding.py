"""Launches the kernels for a few queries against many keys, which split the keys among blocks."""

from typing import NamedTuple

import numpy as np

from kernellab.ops.attention.general import Math, math_for
from kernellab.ops.attention.problem import Problem, is_vectorizable, with_strides
from kernellab.ops.clusters import clustered_kernel
from kernellab.ops.operands import PACK_BYTES, divisors, power_of_two
from kernellab.ops.versions import course_kernel
from kernellab.runtime.arguments import Array
from kernellab.runtime.device import array_module, device
from kernellab.runtime.directives import ceil_div
from kernellab.sim import WARP_SIZE

_ONE_QUERY, _FEW_QUERIES = "attention/20_decode_split.cu", "attention/21_few_queries.cu"
_THREADS, _IN_FLIGHT, _BLOCKS_EACH = 128, 4, 8  # for one query. The last is for each SM
TILE, _MOST_SPLITS = 16, 32  # for a few. A tile has that many rows and that many keys
_LONG_CACHE, _USUAL_ROWS = 256, 128  # keys; and the queries that the other kernels give an SM at a time


def is_one_query(p: Problem) -> bool:
    """Whether each key meets a single query, so that there is no GEMM for the tensor cores."""
    return p.queries == 1 and p.shape_type == "Sizes" and not p.hides_keys and p.padded_dim <= _THREADS


def has_few_queries(p: Problem) -> bool:
    """Each tile of 16 rows reads all its keys. An SM's worth of those costs about as much as a wave of larger tiles."""
    sms = device().sms()
    waves = ceil_div(p.all_heads * ceil_div(p.queries, _USUAL_ROWS), sms)
    return p.queries == 1 or (p.keys >= max(_LONG_CACHE, 8 * p.queries) and _row_tiles(p) <= sms * waves)


def _row_tiles(p: Problem) -> int:
    return p.all_heads // p.group * ceil_div(p.group * p.queries, TILE)


def one_query(p: Problem, out: Array, lengths: Array | None) -> None:
    """For a contiguous `out`."""
    keys_a_step = _IN_FLIGHT * _THREADS * PACK_BYTES // (p.padded_dim * p.q.itemsize)
    room = _BLOCKS_EACH * device().sms(if_simulated=2) // p.all_heads
    parts = max(1, min(room, ceil_div(p.keys, keys_a_step), _THREADS))
    d_v = out.shape[-1]
    part_out = array_module().empty((p.all_heads, parts, d_v), np.float32)
    part_max_sum = array_module().empty((p.all_heads, parts, 2), np.float32)
    kernel = course_kernel(_ONE_QUERY, "decode_parts")[
        p.cuda_type, p.padded_dim, all(map(is_vectorizable, (p.q, p.k, p.v)))
    ]
    arguments = part_out, part_max_sum, lengths, *with_strides(p.q, p.k, p.v), p.sizes, p.scale
    kernel((p.all_heads, parts), _THREADS, arguments)
    merge = course_kernel(_ONE_QUERY, "decode_merge")[p.cuda_type]
    merge(p.all_heads, _THREADS, (out, part_out, part_max_sum, parts, d_v, p.scale))


class FewRowsPlan(NamedTuple):
    math: Math
    head_dim: int
    warps: int
    stages: int
    cluster: int  # blocks, which merge their results in shared memory
    parts: int  # the clusters that share a tile's keys. A second kernel merges their results

    @property
    def shared_bytes(self) -> int:
        row = self.math.row_bytes(self.head_dim)
        results = self.warps * TILE * (4 * self.head_dim + 40)  # which take the stages' place
        inbox = ceil_div(TILE, self.cluster) * self.cluster * (4 * self.head_dim + 8) + 8 if self.cluster > 1 else 0
        return row * TILE + 1024 * ceil_div(max(2 * self.stages * self.warps * row * TILE, results), 1024) + inbox

    def buffers(self, rows: int) -> list[Array | None]:
        """For each part's O, and its m and l."""
        shapes = ((rows, self.parts, size) for size in (self.head_dim, 2))
        return [array_module().empty(shape, np.float32) if self.parts > 1 else None for shape in shapes]

    def launch(self, file: str, name: str, types: tuple[str, ...], is_aligned: bool, tiles: int, *arguments: object) -> None:
        """`types` are the element's, and then any of the mask's."""
        template = self.math.value.format(types[0]), self.head_dim, self.warps, self.stages, is_aligned and self.math is not Math.PLAIN, *types
        kernel = clustered_kernel(file, name, self.cluster)[template]
        kernel.max_dynamic_shared_size_bytes = self.shared_bytes
        kernel((tiles, self.cluster * self.parts), (WARP_SIZE, self.warps), arguments, self.shared_bytes)


def few_rows_plan(math: Math, head_dim: int, tiles: int, keys: int) -> FewRowsPlan:
    """For a kernel on few_rows.cuh that has this many tiles of rows, each with at most this many keys."""
    spec = device().spec
    plans = (FewRowsPlan(math, head_dim, *each, 1, 1) for each in ((4, 2), (2, 2), (1, 2), (1, 1)))
    plan = next(each for each in plans if each.shared_bytes <= spec.shared_bytes_per_block)
    # One wave of blocks, with at most four to an SM, has enough loads in flight. More would only lengthen the merge.
    room = min(4, spec.shared_bytes_per_sm // (plan.shared_bytes + 1024) or 1) * device().sms(if_simulated=2)
    return plan._replace(parts=max(1, min(room // tiles, ceil_div(keys, plan.warps * TILE), _MOST_SPLITS)))


def few_queries(p: Problem, out: Array, lse: Array, lengths: Array | None = None) -> None:
    tiles, rows = _row_tiles(p), p.all_heads * p.queries
    keys = min(p.keys, p.band.stop - p.band.start + p.queries - 1)
    plan = few_rows_plan(math_for(p.q.dtype), p.padded_dim, tiles, keys)
    parts, results, sizes = plan.buffers(rows), (lse, *with_strides(out)), p.sizes_as("BandedSizes")
    inputs = lengths, *with_strides(p.q, p.k, p.v), sizes, divisors(tiles // (p.all_heads // p.group), p.k.shape[1], p.queries), p.scale, *p.mask_arguments()
    plan.launch(_FEW_QUERIES, "few_queries", (p.cuda_type, *p.mask_types), all(map(is_vectorizable, (p.q, p.k, p.v))), tiles, *parts, *results, *inputs)
    if plan.parts > 1:
        merge = course_kernel(_FEW_QUERIES, "few_queries_merge")[p.cuda_type, power_of_two(plan.parts)]
        merge(rows, p.padded_dim, (*results, *parts, plan.parts, sizes, 1.0 if p.adds_mask else p.scale))
