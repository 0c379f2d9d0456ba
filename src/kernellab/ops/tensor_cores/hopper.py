"""Launches Hopper's persistent GEMM."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from kernellab.gpus import H100
from kernellab.ops.operands import CUDA_TYPES
from kernellab.ops.product import Product
from kernellab.ops.tensor_cores import matrices
from kernellab.ops.tensor_cores.matrices import LOAD_BOX_ROWS, STORE_BOX_ROWS, TILE_K, Matrices
from kernellab.ops.versions import course_kernel
from kernellab.runtime.arguments import Array
from kernellab.runtime.device import array_module, device
from kernellab.runtime.directives import ceil_div
from kernellab.runtime.tensor_map import NO_MAP

FILE, _SUM_SLICES = "tensor_cores/12_hopper.cu", "tensor_cores/13_sum_slices.cu"
_THREADS = 384
_BESIDE_THE_STAGES = 33 * 1024  # the warps' boxes for results, and the barriers


@dataclass(frozen=True)
class Plan:
    tile_m: ClassVar[int] = 128
    tile_n: int
    slices: int = 1  # into which split-K cuts k
    blocks: int = 1  # in a cluster

    @property
    def stage_bytes(self) -> int:
        return 2 * (self.tile_m + LOAD_BOX_ROWS * ceil_div(self.tile_n, LOAD_BOX_ROWS)) * TILE_K

    @property
    def stages(self) -> int:
        return (H100.shared_bytes_per_block - _BESIDE_THE_STAGES) // self.stage_bytes

    def work_tiles(self, m: int, n: int, batch: int) -> int:
        """How many tiles, or slices of tiles, there are for blocks to take."""
        return self.blocks * ceil_div(m, self.tile_m * self.blocks) * ceil_div(n, self.tile_n) * self.slices * batch

    def grid(self, m: int, n: int, batch: int, sms: int) -> int:
        """The fewest blocks that need no extra wave. They all get about as many tiles, and so keep in step."""
        tiles = self.work_tiles(m, n, batch) // self.blocks
        return self.blocks * ceil_div(tiles, ceil_div(tiles, sms // self.blocks))


def run(p: Product, chosen: Plan) -> None:
    if chosen.slices == 1:
        _launch(p, chosen, matrices.result(p), p.epilogue, p.bias)
        return
    width = 4 * ceil_div(p.n, 4)
    parts = array_module().empty((p.batch * chosen.slices, p.m, width), np.float32)
    _launch(p, chosen, Matrices(parts, len(parts), p.m, p.n, width, p.m * width), 0, None)
    kernel = course_kernel(_SUM_SLICES, "sum_slices")[CUDA_TYPES[p.out.dtype], p.epilogue]
    kernel.run(p.out, parts, p.bias, p.m, p.n, width, p.batch, chosen.slices, p.ldc, p.stride_out)


def _launch(p: Product, chosen: Plan, out: Matrices, epilogue: int, bias: Array | None) -> None:
    a, b = (operand.readable() for operand in matrices.operands(p))
    a_map, b_map = a.map(LOAD_BOX_ROWS), b.map(LOAD_BOX_ROWS)
    by_tma = matrices.can_store(p, out)
    types = CUDA_TYPES[p.a.dtype], CUDA_TYPES[out.array.dtype]
    kernel = course_kernel(FILE, "matmul_hopper")[
        *types, p.transpose_a, p.transpose_b, epilogue, chosen.tile_n, chosen.stages, chosen.blocks, by_tma
    ]
    kernel.max_dynamic_shared_size_bytes = shared = chosen.stages * chosen.stage_bytes + _BESIDE_THE_STAGES
    grid = chosen.grid(p.m, p.n, p.batch, device().sms())
    maps = out.map(STORE_BOX_ROWS) if by_tma else NO_MAP, a_map, b_map
    sizes = p.m, p.n, p.k, p.batch, chosen.slices
    kernel(grid, _THREADS, (*maps, out.array, bias, *sizes, a.is_batched, b.is_batched, out.ld, out.stride), shared)
