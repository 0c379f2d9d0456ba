"""Launches the GEMM whose a has a few rows, or one, and which is bound by reading b."""

from dataclasses import replace
from typing import NamedTuple

from kernellab.ops.operands import CUDA_TYPES, PACK_BYTES, power_of_two
from kernellab.ops.product import Product
from kernellab.ops.tensor_cores import hopper
from kernellab.ops.versions import course_kernel, device_runs
from kernellab.runtime.device import device
from kernellab.runtime.directives import ceil_div
from kernellab.sim import WARP_SIZE

SHORTEST_SUM = 128  # with less, most of a block's warps would have no share
_SMALL_MATRIX = 6_000_000  # elements


class Plan(NamedTuple):
    """The last of `few_rows_gemm`'s template arguments."""

    rows: int
    cols: int  # that a lane has. A block has 8 times as many
    warps: int
    ahead: int


def multiply(product: Product) -> bool:
    """Launches the kernel if it can take this GEMM, and should be the fastest. False if not."""
    p = _with_vector_first(product)
    if not (_fits(p) and _is_faster(p)):
        return False
    run(p, plan(p))
    return True


def _with_vector_first(p: Product) -> Product:
    """A matrix times a vector is that vector times the transposed matrix."""
    if p.n > 1 or p.ldc > 1 or p.bias is not None or (p.ldb > 1 and not p.transpose_b):
        return p
    turned = replace(p, a=p.b, b=p.a, m=1, n=p.m, lda=p.k, ldb=p.lda, ldc=p.m)
    return replace(turned, transpose_a=False, transpose_b=not p.transpose_a)


def _has_tensor_cores(p: Product) -> bool:
    return p.a.itemsize == 2 and device().arch >= 80


def _fits(p: Product) -> bool:
    lengths = p.k, p.lda, p.ldb, p.k if p.transpose_b else p.n
    is_aligned = not any(
        each % PACK_BYTES for each in (p.a.data.ptr, p.b.data.ptr, *(length * p.a.itemsize for length in lengths))
    )
    return is_aligned and p.batch == 1 and not p.transpose_a and p.m <= (32 if _has_tensor_cores(p) else 16)


def _is_faster(p: Product) -> bool:
    if p.k < SHORTEST_SUM or p.has_long_sum:
        return False
    if not _has_tensor_cores(p):
        return p.m <= 8 or p.k <= p.n  # with more rows the arithmetic counts, and needs every SM
    if not device_runs(hopper.FILE):
        return True
    return p.m <= 16 and p.n * p.k <= _SMALL_MATRIX  # TMA is slower to start, but then reads faster


def plan(p: Product) -> Plan:
    """Wide blocks read a less often, but there must be enough. Where they are few, each gets more warps."""
    sms, on_tensor_cores = device().sms(), _has_tensor_cores(p)
    rows = max(power_of_two(p.m), 8 if on_tensor_cores else 1)
    cols = 4 if ceil_div(p.n, 32) >= 2 * sms // 3 else 2
    warps = 16 if ceil_div(p.n, 8 * cols) <= sms and rows <= 16 else 8
    has_many_sums = rows >= (32 if on_tensor_cores else 8)  # which leave fewer registers for loads
    return Plan(rows, cols, warps, (4 if has_many_sums else 8) // cols)


def run(p: Product, chosen: Plan) -> None:
    sums = "OnTensorCores" if _has_tensor_cores(p) else "OnCudaCores"
    kernel = course_kernel("tensor_cores/15_few_rows.cu", "few_rows_gemm")[
        CUDA_TYPES[p.a.dtype], sums, p.transpose_b, p.epilogue, *chosen
    ]
    arguments = p.out, p.a, p.b, p.bias, p.m, p.n, p.k, p.lda, p.ldb, p.ldc
    kernel(ceil_div(p.n, 8 * chosen.cols), (WARP_SIZE, chosen.warps), arguments)
