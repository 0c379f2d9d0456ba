"""Launches the kernels for a few queries against many keys, which split the keys among blocks."""

from typing import NamedTuple

import numpy as np

from kernellab.ops.attention.general import Math, math_for
from kernellab.ops.attention.problem import Problem, is_vectorizable, with_strides
from kernellab.ops.clusters import cluster_size, clustered_kernel, has_clusters
from kernellab.ops.operands import PACK_BYTES, divisors, power_of_two
from kernellab.ops.versions import course_kernel
from kernellab.runtime.arguments import Array
from kernellab.runtime.device import array_module, device
from kernellab.runtime.directives import ceil_div
from kernellab.sim import WARP_SIZE

_ONE_QUERY, _FEW_QUERIES = "attention/20_decode_split.cu", "attention/21_few_queries.cu"
_THREADS, _IN_FLIGHT, _BLOCKS_EACH = 128, 4, 8  # for one query. The last is for each SM
TILE, _MOST_PARTS = 16, 32  # for a few. A tile has that many rows and that many keys
_BYTES_WORTH_A_LAUNCH = 2**19  # that one block would read
_LONG_CACHE, _USUAL_ROWS = 256, 128  # keys; and the queries that the other kernels give an SM at a time


def is_one_query(p: Problem) -> bool:
    """Whether each key meets a single query, so that a tile's spare rows would be waste. In 16 bits they are free."""
    is_plain = p.shape_type == "Sizes" and not p.hides_keys and p.padded_dim <= _THREADS
    return p.queries == 1 and is_plain and math_for(p.q.dtype) is not Math.TENSOR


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
    """How a kernel on few_rows.cuh is launched."""

    math: Math
    head_dim: int
    warps: int
    stages: int
    cluster: int = 1  # blocks, which merge their results in shared memory
    parts: int = 1  # the clusters that share a tile's keys. A second kernel merges their results

    @property
    def shared_bytes(self) -> int:
        """The size of the kernel's `SharedStorage`."""
        tile = TILE * self.math.row_bytes(self.head_dim)
        results = self.warps * TILE * (4 * self.head_dim + 40)  # which take the stages' place
        either = 1024 * ceil_div(max(2 * self.stages * self.warps * tile, results), 1024)
        return tile + either + (TILE * (4 * self.head_dim + 8) + 8 if self.cluster > 1 else 0)

    def buffers(self, rows: int) -> list[Array | None]:
        """For each part's O, and its m and l."""
        shapes = ((rows, self.parts, size) for size in (self.head_dim, 2))
        return [array_module().empty(shape, np.float32) if self.parts > 1 else None for shape in shapes]

    def launch(
        self, file: str, name: str, types: tuple[str, ...], is_aligned: bool, tiles: int, *arguments: object
    ) -> None:
        """`types` are the element's, and then any of the mask's. `is_aligned` says that rows are whole vectors."""
        is_vectorized = is_aligned and self.math is not Math.PLAIN  # which has no asynchronous copies
        template = self.math.value.format(types[0]), self.head_dim, self.warps, self.stages, is_vectorized, *types
        kernel = clustered_kernel(file, name, self.cluster)[template]
        kernel.max_dynamic_shared_size_bytes = self.shared_bytes
        kernel((tiles, self.cluster * self.parts), (WARP_SIZE, self.warps), arguments, self.shared_bytes)


def few_rows_plan(math: Math, head_dim: int, tiles: int, keys: int) -> FewRowsPlan:
    """For a kernel on few_rows.cuh that has this many tiles of rows, each with at most this many keys."""
    spec, sms = device().spec, device().sms(if_simulated=4)
    row_bytes = math.row_bytes(head_dim)
    # A block that has an SM to itself needs more warps. Where there are several, one's start overlaps another's end.
    best = (8, 2) if tiles <= sms else (4, 3 if row_bytes > 128 else 2)
    plans = (FewRowsPlan(math, head_dim, *each, cluster_size(8)) for each in (best, (4, 2), (2, 2), (1, 2), (1, 1)))
    plan = next(each for each in plans if each.shared_bytes <= spec.shared_bytes_per_block)
    most_blocks = ceil_div(keys, plan.warps * TILE)  # that would each have some keys
    if not has_clusters():
        resident = min(2, spec.shared_bytes_per_sm // (plan.shared_bytes + 1024) or 1)
        return plan._replace(parts=max(1, min(resident * sms // tiles, most_blocks, _MOST_PARTS)))
    # All the clusters should run at once. Each lies within one GPC, so those of more than two leave some SMs over.
    cluster = cluster_size(min(max(min(sms // tiles, 2), 3 * sms // 4 // tiles), most_blocks))
    is_long = 2 * keys * row_bytes > cluster * _BYTES_WORTH_A_LAUNCH
    parts = min(sms // 2 // (tiles * cluster), _MOST_PARTS) if is_long else 1  # half of the SMs can keep DRAM busy
    return plan._replace(cluster=cluster, parts=max(parts, 1))


def few_queries(p: Problem, out: Array, lse: Array, lengths: Array | None = None) -> None:
    tiles, rows = _row_tiles(p), p.all_heads * p.queries
    keys = min(p.keys, p.band.stop - p.band.start + p.queries - 1)
    plan = few_rows_plan(math_for(p.q.dtype), p.padded_dim, tiles, keys)
    parts, results, sizes = plan.buffers(rows), (lse, *with_strides(out)), p.sizes_as("BandedSizes")
    by = divisors(ceil_div(p.group * p.queries, TILE), p.k.shape[1], p.queries)
    inputs = lengths, *with_strides(p.q, p.k, p.v), sizes, by, p.scale, *p.mask_arguments()
    types, is_aligned = (p.cuda_type, *p.mask_types), all(map(is_vectorizable, (p.q, p.k, p.v)))
    plan.launch(_FEW_QUERIES, "few_queries", types, is_aligned, tiles, *parts, *results, *inputs)
    if plan.parts > 1:
        merge = course_kernel(_FEW_QUERIES, "few_queries_merge")[p.cuda_type, power_of_two(plan.parts)]
        merge(rows, p.padded_dim, (*results, *parts, plan.parts, sizes, 1.0 if p.adds_mask else p.scale))
