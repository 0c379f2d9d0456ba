"""The kernels that Llama needs beyond GPT-2's. The framework has checked their arguments."""

from typing import Any

import numpy as np

from kernellab.ops.elementwise import is_packable, packable
from kernellab.ops.gpt2 import token_rows
from kernellab.ops.operands import packing
from kernellab.ops.versions import course_kernel
from kernellab.runtime.arguments import Array
from kernellab.runtime.device import array_module, device
from kernellab.runtime.directives import ceil_div
from kernellab.runtime.kernel import Kernel
from kernellab.runtime.plans import planned
from kernellab.sim import WARP_SIZE

_SWIGLU = "llama/21_swiglu.cu"
_GEMV_PACKS, _MOST_GEMV_THREADS = 4, 1024  # the first is a thread's vectors of each row


def silu_reference(x: np.ndarray) -> np.ndarray:
    return x / (1 + np.exp(-x))


def silu_backward_reference(dout: np.ndarray, x: np.ndarray) -> np.ndarray:
    s = 1 / (1 + np.exp(-x))
    return dout * s * (1 + x * (1 - s))


def swiglu_reference(x: np.ndarray) -> np.ndarray:
    gate, up = np.split(x, 2, -1)
    return silu_reference(gate) * up


def swiglu_backward_reference(dout: np.ndarray, x: np.ndarray) -> np.ndarray:
    gate, up = np.split(x, 2, -1)
    return np.concatenate([silu_backward_reference(dout, gate) * up, dout * silu_reference(gate)], -1)


def rope_reference(x: np.ndarray, positions: Any, frequencies: np.ndarray, direction: int = 1) -> np.ndarray:
    """x is (batch, tokens, heads, head dimension), and `positions` (batch, tokens)."""
    angles = positions[..., None, None].astype(frequencies.dtype) * frequencies
    (a, b), cos, sin = np.split(x, 2, -1), np.cos(angles), direction * np.sin(angles)
    return np.concatenate([a * cos - b * sin, b * cos + a * sin], -1)


@planned
def rope(x: Array, positions: Array, frequencies: Array, direction: int = 1) -> Array:
    out, (batch, tokens, heads, head_dim) = array_module().empty(x.shape, x.dtype), x.shape
    if out.size:
        size, types = packing(head_dim // 2, x.dtype)
        start, stride = token_rows(x, size)
        sizes = batch * tokens, heads, head_dim // 2, stride
        kernel = course_kernel("llama/20_rope.cu", "rope_heads")[types]
        kernel.run(out, start, positions, packable(frequencies), float(direction), *sizes)
    return out


@planned
def swiglu(x: Array) -> Array:
    out = array_module().empty((*x.shape[:-1], cols := x.shape[-1] // 2), x.dtype)
    if out.size:
        size, types = packing(cols, x.dtype)
        course_kernel(_SWIGLU, "swiglu_rows")[types].run(out, packable(x), out.size // cols, cols // size)
    return out


@planned
def swiglu_backward(dout: Array, x: Array) -> Array:
    dx, cols = array_module().empty(x.shape, x.dtype), dout.shape[-1]
    if dx.size:
        size, types = packing(cols, x.dtype)
        kernel = course_kernel(_SWIGLU, "swiglu_rows_backward")[types]
        kernel.run(dx, packable(dout), packable(x), dout.size // cols, cols // size)
    return dx


def fits_fused_gemv(cols: int, dtype: np.dtype) -> bool:
    """Whether one block's registers can hold rows of this length."""
    return cols // packing(cols, dtype)[0] <= _GEMV_PACKS * _MOST_GEMV_THREADS


def fused_gemv(name: str, cols: int, dtype: np.dtype) -> tuple[Kernel, int]:
    """The kernel for rows of this length, and its block's threads."""
    size, types = packing(cols, dtype)
    threads = WARP_SIZE * ceil_div(vectors := cols // size, WARP_SIZE * _GEMV_PACKS)
    return course_kernel("llama/22_fused_gemv.cu", name)[*types, threads, ceil_div(vectors, threads)], threads


def blocks_for(pairs: int) -> int:
    """A block takes up to four pairs of rows, which share the work on its input, if every SM still has eight."""
    return ceil_div(pairs, min(max(pairs // (8 * device().sms(if_simulated=1)), 1), 4))


def _gemv_for(name: str, weight: Array) -> tuple[Kernel, int]:
    """It reads its weights before the previous launch has ended, so that launch must not be the one to write them."""
    kernel, threads = fused_gemv(name, weight.shape[1], weight.dtype)
    kernel.starts_early = is_packable(weight)  # or they are about to be copied
    return kernel, threads


def _packed(*arrays: Array | None) -> list[Array | None]:
    return [None if each is None else packable(each) for each in arrays]


@planned
def gemv_qkv(
    x: Array,
    norm: Array,
    weight: Array,
    bias: Array | None,
    eps: float,
    position: Array,
    frequencies: Array,
    keys: Array,
    values: Array,
    slot: Array,
) -> Array:
    """One token's turned queries. Its keys and values go to `slot` in caches of (1, kv_heads, capacity, head_dim)."""
    (_, kv_heads, capacity, head_dim), (rows, cols) = keys.shape, weight.shape
    heads = rows // head_dim - 2 * kv_heads
    q, (kernel, threads) = array_module().empty((1, 1, heads, head_dim), x.dtype), _gemv_for("gemv_qkv", weight)
    inputs = *_packed(x, norm, weight, bias), position, slot, packable(frequencies), float(eps)
    kernel((head_dim // 2, rows // head_dim), threads, (q, keys, values, *inputs, cols, heads, kv_heads, capacity))
    return q


@planned
def gemv_swiglu(x: Array, norm: Array, weight: Array, bias: Array | None, eps: float) -> Array:
    """swiglu(linear(rms_norm(x))) for one token. As in the others, `weight` is (outputs, inputs)."""
    out, cols = array_module().empty((*x.shape[:-1], len(weight) // 2), x.dtype), x.size
    kernel, threads = _gemv_for("gemv_swiglu", weight)
    kernel(blocks_for(out.size), threads, (out, *_packed(x, norm, weight, bias), float(eps), out.size, cols))
    return out


@planned
def gemv_residual(x: Array, weight: Array, bias: Array | None, residual: Array) -> Array:
    """residual + linear(x) for one token."""
    out, (kernel, threads) = array_module().empty(residual.shape, x.dtype), _gemv_for("gemv_residual", weight)
    kernel(ceil_div(out.size, 2), threads, (out, *_packed(x, weight, bias, residual), *weight.shape))
    return out


@planned
def gemv_logits(x: Array, norm: Array, weight: Array, eps: float) -> Array:
    """linear(rms_norm(x)) for one token, as a row."""
    out = array_module().empty((1, len(weight)), x.dtype)
    kernel, threads = _gemv_for("gemv_logits", weight)
    kernel(blocks_for(ceil_div(out.size, 2)), threads, (out, *_packed(x, norm, weight), float(eps), *weight.shape))
    return out
