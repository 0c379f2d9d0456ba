"""Launches the attention kernels that run on every GPU and on the simulator."""

from dataclasses import dataclass, replace
from enum import Enum

import numpy as np

from kernellab.errors import ArgumentValueError
from kernellab.ops.attention.problem import Problem, is_vectorizable, with_strides
from kernellab.ops.operands import PACK_BYTES
from kernellab.ops.versions import course_kernel
from kernellab.runtime.arguments import Array
from kernellab.runtime.device import array_module, device
from kernellab.runtime.directives import ceil_div
from kernellab.sim import WARP_SIZE

_FORWARD, _BACKWARD = "attention/14_general.cu", "attention/15_general_backward.cu"
_SUM_GROUPS = "attention/22_sum_groups.cu"
_WARP_ROWS, _SUM_THREADS = 16, 256
_STATISTICS_BYTES = 2048  # room for two stages of them, in the backward pass


class Math(Enum):
    """How a kernel does its GEMMs."""

    TENSOR, TF32, PLAIN = "TensorMath<{}>", "Tf32Math", "PlainMath<{}>"

    def cuda_type(self, p: Problem) -> str:
        return self.value.format(p.cuda_type)

    def row_bytes(self, head_dim: int) -> int:
        return 2 * head_dim if self is Math.TENSOR else 4 * (head_dim + 4)


def math_for(dtype: np.dtype) -> Math:
    if device().arch < 80:
        return Math.PLAIN
    return Math.TENSOR if dtype.itemsize == 2 else Math.TF32


@dataclass(frozen=True)
class Tiling:
    math: Math
    head_dim: int
    warps: int
    step: int  # the rows of a tile that the main loop takes in one iteration
    kept_tiles: int  # those that stay in shared memory throughout

    @property
    def shared_bytes(self) -> int:
        statistics = _STATISTICS_BYTES if self.kept_tiles > 1 else 0
        rows = self.kept_tiles * _WARP_ROWS * self.warps + 4 * self.step
        return self.math.row_bytes(self.head_dim) * rows + statistics


def tiling(head_dim: int, math: Math, backward: bool, most_shared: int) -> Tiling:
    """As many warps as shared memory has room for, and as long a step as the registers have."""
    if math is Math.TENSOR:
        step = 32 if head_dim > (64 if backward else 128) else 64
    else:
        step = max(2048 // max(head_dim, 64), 16 if math is Math.TF32 else 8)
    for warps in (4, 2, 1):
        if (chosen := Tiling(math, head_dim, warps, step, 2 if backward else 1)).shared_bytes <= most_shared:
            return chosen
    if math is Math.TF32:
        return tiling(head_dim, Math.PLAIN, backward, most_shared)
    raise ArgumentValueError(
        f"Attention's backward pass needs {chosen.shared_bytes:,} bytes of shared memory for head dimensions over "
        f"{head_dim // 2}, and a block of this GPU has {most_shared:,}."
    )


def _tiling_for(p: Problem, backward: bool) -> Tiling:
    math = math_for(p.q.dtype)
    is_narrow = math is Math.TF32 and max(p.k.shape[3], p.v.shape[3]) <= 32  # the others' panels are 64 wide
    return tiling(32 if is_narrow else p.padded_dim, math, backward, device().spec.shared_bytes_per_block)


def _launch(
    file: str,
    name: str,
    p: Problem,
    chosen: Tiling,
    rows: int,
    *arguments: object,
    passes: int = 1,
    dmask: Array = None,
) -> None:
    template = chosen.math.cuda_type(p), chosen.head_dim, chosen.warps, chosen.step, *p.shape_argument
    kernel = course_kernel(file, name)[template if p.mask is None else (*template, p.cuda_type, *p.mask_types)]
    kernel.max_dynamic_shared_size_bytes = chosen.shared_bytes
    blocks = p.all_heads * ceil_div(rows, _WARP_ROWS * chosen.warps)
    arguments += (*with_strides(p.q, p.k, p.v), p.sizes, p.scale, p.causal, *p.mask_arguments(dmask))
    kernel((blocks, passes), WARP_SIZE * chosen.warps, arguments, chosen.shared_bytes)


def forward(p: Problem, out: Array, lse: Array) -> None:
    chosen = _tiling_for(p, backward=False)
    if (chosen.math, chosen.head_dim) == (Math.TF32, 64) and p.all_heads * (p.queries // 128) >= 2 * device().sms():
        chosen = replace(chosen, warps=8)  # which halves the copies of K and V, where there are blocks to spare
    _launch(_FORWARD, "flash_general", p, chosen, p.queries, lse, *with_strides(out))


def backward(
    p: Problem, dq: Array, dk: Array, dv: Array, dout: Array, out: Array, lse: Array, *, dmask: Array | None = None
) -> None:
    """dk and dv have a head for each of q's."""
    chosen, delta = _tiling_for(p, backward=True), array_module().empty(lse.shape, np.float32)
    normalizers = array_module().empty((*lse.shape, 2), np.float32)
    of_queries = delta, normalizers, lse, *with_strides(dq, out, dout)
    _launch(_BACKWARD, "flash_general_dq", p, chosen, p.queries, *of_queries, dmask=dmask)
    of_keys = delta, normalizers, *with_strides(dk, dv, dout)
    _launch(_BACKWARD, "flash_general_dkdv", p, chosen, p.keys, *of_keys, passes=ceil_div(p.padded_dim, 128))


def sum_groups(p: Problem, gradient: Array, parts: Array) -> None:
    """The gradient of k or v, from the contiguous parts that each head of q found."""
    batch, kv_heads, keys, d = gradient.shape
    width = PACK_BYTES // gradient.itemsize if is_vectorizable(gradient) else 1
    kernel = course_kernel(_SUM_GROUPS, "sum_groups")[p.cuda_type, width]
    blocks = batch * kv_heads * ceil_div(keys * d, width * _SUM_THREADS)
    kernel(blocks, _SUM_THREADS, (*with_strides(gradient), parts, p.sizes_as("GroupedSizes"), d))
