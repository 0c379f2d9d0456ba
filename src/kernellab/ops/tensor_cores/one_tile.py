"""Launches Hopper's GEMM whose blocks take one tile each."""

from dataclasses import dataclass

from kernellab.gpus import H100
from kernellab.ops.operands import CUDA_TYPES
from kernellab.ops.product import Product
from kernellab.ops.tensor_cores import matrices
from kernellab.ops.tensor_cores.matrices import LOAD_BOX_ROWS, STORE_BOX_ROWS, TILE_K
from kernellab.ops.versions import course_kernel
from kernellab.runtime.directives import ceil_div
from kernellab.runtime.tensor_map import NO_MAP
from kernellab.sim import WARP_SIZE

FILE = "tensor_cores/16_one_tile.cu"
_BARRIER_BYTES = 1024
_STREAMING_BYTES = 110 * 1024  # of stages. Two such blocks fit on an SM, and more loads in flight gain nothing


@dataclass(frozen=True)
class Plan:
    tile_m: int
    tile_n: int
    slices: int = 1  # blocks of a cluster that split k
    blocks: int = 1  # or else that share their tiles of b
    transposed: bool = False  # computes b.T @ a.T, so that tile_n is for a's rows, and holds them all

    @property
    def stage_bytes(self) -> int:
        return 2 * (self.tile_m + self.tile_n) * TILE_K

    @property
    def stages(self) -> int:
        room = _STREAMING_BYTES if self.transposed else H100.shared_bytes_per_block - _BARRIER_BYTES
        return room // self.stage_bytes

    def work_tiles(self, m: int, n: int, batch: int) -> int:
        """How many tiles, or slices of tiles, there are. Each has a block."""
        return self.blocks * ceil_div(m, self.tile_m * self.blocks) * ceil_div(n, self.tile_n) * self.slices * batch


def run(p: Product, chosen: Plan) -> None:
    (a, b), out = (operand.readable() for operand in matrices.operands(p)), matrices.result(p)
    m, n, layout = p.m, p.n, (p.transpose_a, p.transpose_b)
    store = "BY_TMA" if matrices.can_store(p, out) else "FROM_REGISTERS"
    if chosen.transposed:
        a, b, m, n, layout, store = b, a, n, m, (not p.transpose_b, not p.transpose_a), "TRANSPOSED"
    sizes = chosen.tile_m, chosen.tile_n, chosen.stages, chosen.slices, chosen.blocks
    kernel = course_kernel(FILE, "matmul_one_tile")[CUDA_TYPES[p.a.dtype], *layout, p.epilogue, store, *sizes]
    kernel.max_dynamic_shared_size_bytes = shared = chosen.stages * chosen.stage_bytes + _BARRIER_BYTES
    out_map = out.map(STORE_BOX_ROWS) if store == "BY_TMA" else NO_MAP
    maps = out_map, a.map(LOAD_BOX_ROWS), b.map(min(LOAD_BOX_ROWS, chosen.tile_n))
    arguments = *maps, p.out, p.bias, m, n, p.k, a.is_batched, b.is_batched, p.ldc, p.stride_out
    kernel((chosen.work_tiles(m, n, 1), p.batch), 2 * chosen.tile_m + WARP_SIZE, arguments, shared)
