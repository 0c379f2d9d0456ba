"""Chooses between Hopper's two GEMMs, and their tiles, by a rough model of their times."""

from collections.abc import Iterator
from functools import lru_cache

from kernellab.ops.operands import power_of_two
from kernellab.ops.product import Product
from kernellab.ops.tensor_cores import hopper, one_tile
from kernellab.ops.tensor_cores.matrices import TILE_K
from kernellab.runtime.device import device
from kernellab.runtime.directives import ceil_div

Plan = hopper.Plan | one_tile.Plan

_PERSISTENT_WIDTHS = 256, 224, 192, 128, 64
_ONE_TILE_SHAPES = (64, 64), (64, 128), (128, 64), (128, 128), (192, 128), (192, 192), (128, 256)
_FEW_ROWS, _MOST_IN_CLUSTER = 64, 8

# Fitted to an H100's times. Each pair is a constant, and a cost for each 128 x 256 of the block tile.
_STEP_US, _END_US, _CLUSTER_SUM_US = (0.07, 0.54), (0.0, 3.3), (1.4, 1.1)
_SHORTEST_STEP_US, _L2_BYTES_PER_US = 0.19, 10.7e6
_NEXT_TILE_US, _MULTICAST_US = 0.8, 0.1
_SUM_SLICES_US, _SUM_SLICES_BYTES_PER_US = 9, 1.5e6  # for the second kernel, and the partial sums that it reads


def run(p: Product) -> None:
    """Launches a GEMM whose operands TMA can load."""
    sms = device().sms()
    streams_b = p.m <= _FEW_ROWS and p.batch == 1 and not p.transpose_a and not p.has_long_sum
    chosen = few_rows_plan(p.m, p.n, p.k, p.transpose_b, sms) if streams_b else plan(p.m, p.n, p.k, p.batch, sms)
    if isinstance(chosen, hopper.Plan):
        hopper.run(p, chosen)
    else:
        one_tile.run(p, chosen)


def few_rows_plan(m: int, n: int, k: int, transpose_b: bool, sms: int) -> one_tile.Plan:
    """Reading b takes all the time, so k is split until most SMs have a block to keep loads in flight."""
    width = 64 if transpose_b or m > 32 else 128  # a wider tile reads longer pieces of b's rows
    slices = min(sms // ceil_div(n, width), k // (4 * TILE_K), _MOST_IN_CLUSTER)
    return one_tile.Plan(width, max(8, power_of_two(m)), max(slices, 1), transposed=True)


@lru_cache(maxsize=1024)
def plan(m: int, n: int, k: int, batch: int, sms: int) -> Plan:
    """The plan that should finish first. Large tiles are efficient, but there may be too few."""

    def microseconds(candidate: Plan) -> float:
        def cost(pair: tuple[float, float]) -> float:
            return pair[0] + pair[1] * candidate.tile_m * candidate.tile_n / (128 * 256)

        tiles = candidate.work_tiles(m, n, batch)
        waves = ceil_div(tiles, sms)
        b_bytes = candidate.stage_bytes - (a_bytes := 2 * candidate.tile_m * TILE_K)
        loading = tiles / waves * (a_bytes + b_bytes / candidate.blocks) / _L2_BYTES_PER_US
        step = (max(cost(_STEP_US), _SHORTEST_STEP_US) ** 4 + loading**4) ** 0.25  # they overlap, but not perfectly
        total = waves * ceil_div(k, TILE_K * candidate.slices) * step + cost(_END_US)
        total += _MULTICAST_US * (candidate.blocks > 1)
        if isinstance(candidate, one_tile.Plan):
            return total + cost(_CLUSTER_SUM_US) * (candidate.slices > 1)
        summing = _SUM_SLICES_US + 4 * batch * candidate.slices * m * n / _SUM_SLICES_BYTES_PER_US
        return total + waves * _NEXT_TILE_US + summing * (candidate.slices > 1)

    return min(_candidates(m, n, k, batch, sms), key=microseconds)


def _candidates(m: int, n: int, k: int, batch: int, sms: int) -> Iterator[Plan]:
    for width in _PERSISTENT_WIDTHS:
        yield from (hopper.Plan(width, blocks=blocks) for blocks in (1, 2))
        if (slices := min(ceil_div(k, TILE_K), sms // hopper.Plan(width).work_tiles(m, n, batch))) > 1:
            yield hopper.Plan(width, slices)
    for shape in _ONE_TILE_SHAPES:
        for slices, blocks in ((1, 1), (1, 2), (2, 1), (3, 1), (4, 1), (_MOST_IN_CLUSTER, 1)):
            # A cluster must lie within one GPC, so those of more than two blocks cannot use every SM.
            room = sms if slices <= 2 else sms * 7 // 8
            if (candidate := one_tile.Plan(*shape, slices, blocks)).work_tiles(m, n, batch) <= room:
                yield candidate
