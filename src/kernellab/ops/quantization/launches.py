"""Chooses and launches the kernels of a quantized matrix. They take plain arrays and settings, so as to be planned."""

import math
from collections.abc import Callable

import numpy as np

from kernellab.ops.elementwise import packable
from kernellab.ops.matmul import matmul
from kernellab.ops.operands import CUDA_TYPES, DTYPES
from kernellab.ops.product import epilogue_bits
from kernellab.ops.quantization.formats import FORMATS, K_TILE, OCTET, Layout, padded
from kernellab.ops.versions import course_kernel, device_runs
from kernellab.runtime.arguments import Array
from kernellab.runtime.device import array_module, device
from kernellab.runtime.directives import ceil_div
from kernellab.runtime.placeholders import may_overlap
from kernellab.runtime.plans import planned
from kernellab.runtime.tensor_map import panel_map

_QUANTIZE, _GENERAL = "quantization/09_quantize.cu", "quantization/10_general.cu"
FEW_ROWS, FP8_HOPPER = "quantization/11_few_rows.cu", "quantization/12_fp8_hopper.cu"

# To dequantize and then multiply moves 4 bytes more for each weight. That costs as much as reading the codes again for
# each 16 of this many rows, by the code's bits.
_MOST_ROWS = {4: 128, 8: 64}
_MOST_GENERAL_ROWS = 16
_RING_BYTES, _BOX_ROWS = 192 * 1024, 64


def quantize_groups(w: Array, layout: Layout) -> tuple[Array, Array, Array]:
    """The codes, the scales, and a flag that is raised if a weight is not finite."""
    cp = array_module()
    codes, scales = cp.empty(layout.codes_shape, np.uint8), cp.empty(layout.scales_shape, DTYPES["bf16"])
    not_finite, strides = cp.zeros(1, np.int32), [each // w.itemsize for each in w.strides]
    if layout.outputs:
        kernel = course_kernel(_QUANTIZE, "quantize_groups")[layout.format.cuda, CUDA_TYPES[w.dtype]]
        kernel.run(codes, scales, not_finite, w[:1, :1], *w.shape, layout.group, len(scales), *strides)
    return codes, scales, not_finite


@planned
def dequantize(codes: Array, scales: Array, format: str, inputs: int, group: int, dtype: np.dtype) -> Array:
    out = array_module().empty((len(codes), inputs), dtype)
    if out.size:
        kernel = course_kernel(_QUANTIZE, "dequantize_groups")[FORMATS[format].cuda, CUDA_TYPES[dtype]]
        kernel.run(out, codes, scales, inputs, len(codes), group)
    return out.T


@planned
def multiply(
    x: Array,
    codes: Array,
    scales: Array,
    format: str,
    group: int,
    bias: Array | None,
    activation: str | None,
    out: Array | None,
    accumulate: bool,
    rounds_x: bool,
) -> Array:
    """`kl.matmul`, once that has checked its arguments. With `rounds_x`, x is first rounded to fp8."""
    m, n, k = math.prod(x.shape[:-1]), len(codes), x.shape[-1]
    layout = Layout(FORMATS[format], k, n, group)
    launch = _kernel_for(layout, x, m, rounds_x) if m and n and k else None
    if rounds_x and x.size and launch is not _run_in_fp8:  # the same numbers, with no fp8 arithmetic
        x_codes, x_scales = rows_to_fp8(_rows_of_octets(x, m))
        x = dequantize(x_codes, x_scales, "fp8", k, padded(k), x.dtype).T.reshape(x.shape)
    if launch is None:
        return matmul(x, dequantize(codes, scales, format, k, group, x.dtype), bias, activation, out, accumulate)

    out = array_module().empty((*x.shape[:-1], n), x.dtype) if out is None else out
    overlaps = any(may_overlap(out, each) for each in (x, bias) if each is not None)
    written = out if out.flags.c_contiguous and not overlaps else out.copy()
    bias = bias if bias is None or bias.flags.c_contiguous else packable(bias)
    epilogue = epilogue_bits(bias is not None, activation, accumulate)
    launch(written, _rows_of_octets(x, m), codes, scales, bias, layout, epilogue)
    if written is not out:
        out[...] = written
    return out


def _kernel_for(layout: Layout, x: Array, rows: int, rounds_x: bool) -> Callable[..., None] | None:
    """None if it is quicker to dequantize the matrix, and use a dense GEMM."""
    bits = layout.format.bits
    if x.itemsize == 2 and device_runs(FEW_ROWS) and layout.group % (32 if bits == 4 else 64) == 0:
        if rows <= _MOST_ROWS[bits]:
            return run_few_rows
        if rounds_x and layout.scales_shape[0] == 1 and device_runs(FP8_HOPPER):
            return _run_in_fp8
    return run_general if rows <= _MOST_GENERAL_ROWS else None


def _rows_of_octets(x: Array, m: int) -> Array:
    """x as a matrix whose rows start on 16 bytes, and have a multiple of 8 elements."""
    if (k := x.shape[-1]) % OCTET == 0:
        return packable(x).reshape(m, k)
    rows = array_module().zeros((*x.shape[:-1], OCTET * ceil_div(k, OCTET)), x.dtype)
    rows[..., :k] = x
    return rows.reshape(m, -1)


def run_general(
    out: Array, x: Array, codes: Array, scales: Array, bias: Array | None, layout: Layout, epilogue: int
) -> None:
    (m, k), n, rows = x.shape, layout.outputs, 1 if len(x) == 1 else 4
    kernel = course_kernel(_GENERAL, "matmul_quantized_general")[
        layout.format.cuda, CUDA_TYPES[x.dtype], rows, epilogue
    ]
    kernel((ceil_div(n, 4), ceil_div(m, rows)), 128, (out, x, codes, scales, bias, m, n, k, layout.group))


def tiles_a_block(m: int, n: int) -> int:
    """Of 16 outputs each. Two of them share each load of x, but there must be blocks for every SM."""
    return 2 if ceil_div(m, 16) * ceil_div(n, 32) >= 1.5 * device().sms() else 1


def run_few_rows(
    out: Array, x: Array, codes: Array, scales: Array, bias: Array | None, layout: Layout, epilogue: int
) -> None:
    (m, k), n = x.shape, layout.outputs
    across, spans = 1 if m <= 8 else 2, 4 if layout.format.bits == 4 and layout.group % K_TILE else 1
    tiles = tiles_a_block(m, n)
    kernel = course_kernel(FEW_ROWS, "matmul_few_rows")[
        layout.format.cuda, CUDA_TYPES[x.dtype], tiles, across, spans, epilogue
    ]
    grid = ceil_div(m, 8 * across) * ceil_div(n, 16 * tiles)
    kernel(grid, 256, (out, x, codes, scales, bias, m, n, k, layout.group))


def _run_in_fp8(
    out: Array, x: Array, codes: Array, scales: Array, bias: Array | None, _: Layout, epilogue: int
) -> None:
    run_fp8_gemm(out, *rows_to_fp8(x), codes, scales, bias, epilogue)


def rows_to_fp8(x: Array) -> tuple[Array, Array]:
    cp, (m, k) = array_module(), x.shape
    codes, scales = cp.empty((m, padded(k)), np.uint8), cp.empty(m, DTYPES["bf16"])
    course_kernel(_QUANTIZE, "rows_to_fp8")[CUDA_TYPES[x.dtype]].run(codes, scales, x, m, k)
    return codes, scales


def run_fp8_gemm(
    out: Array, x: Array, x_scales: Array, w: Array, w_scales: Array, bias: Array | None = None, epilogue: int = 0
) -> None:
    (m, k), n, clusters = x.shape, len(w), device().sms() // 2
    down = ceil_div(m, 256)
    halves = 2 if down * ceil_div(n, 128) > clusters else 1  # narrow tiles, if they all fit in one wave
    stages, tiles = _RING_BYTES // ((1 + halves) * 128 * K_TILE), down * ceil_div(n, 128 * halves)
    kernel = course_kernel(FP8_HOPPER, "matmul_fp8_hopper")[CUDA_TYPES[out.dtype], halves, stages, epilogue]
    kernel.max_dynamic_shared_size_bytes = shared = _RING_BYTES + 1024  # and the barriers
    maps = (panel_map(each, each.shape, (k,), _BOX_ROWS) for each in (x, w))
    kernel(2 * min(tiles, clusters), 384, (out, *maps, x_scales, w_scales, bias, m, n, k // K_TILE), shared)
