"""The kernels that only language models use, on both devices."""

from typing import Any

import numpy as np

from kernellab.ops import attention, autograd, gpt2, layernorm, llama, serving, sorting
from kernellab.ops.llama import few_tokens
from kernellab.runtime.arguments import Array
from kernellab.tensor.kernels.cpu import in_float32, kernel
from kernellab.tensor.registry import register, run

_CUDA: dict[str, Any] = {
    "silu": lambda x: autograd.pointwise("OfFirst<Silu>", x),
    "silu_backward": lambda dout, x: autograd.pointwise("SiluBackward", dout, b=x),
    "swiglu": llama.swiglu,
    "swiglu_backward": llama.swiglu_backward,
    "rope": llama.rope,
    "residual_rms_norm": layernorm.residual_rms_norm,
    "gemv_qkv": llama.gemv_qkv,
    "gemv_swiglu": llama.gemv_swiglu,
    "gemv_residual": llama.gemv_residual,
    "gemv_logits": llama.gemv_logits,
    "gemm_qkv": few_tokens.gemm_qkv,
    "gemm_swiglu": few_tokens.gemm_swiglu,
    "gemm_residual": few_tokens.gemm_residual,
    "gemm_logits": few_tokens.gemm_logits,
    "rms_norm": layernorm.rms_norm,
    "append_kv": gpt2.append_kv,
    "append_paged": gpt2.append_kv,  # a paged cache is one long sequence, whose positions are the slots
    "attention_decode": attention.attention_decode,
    "attention_paged": serving.attention_paged,
    "sample": sorting.sample,
}
for _name, _kernel in _CUDA.items():
    register("cuda", _name)(_kernel)
for _name in ("silu", "silu_backward", "swiglu", "swiglu_backward", "rope"):
    kernel(_name)(getattr(llama, f"{_name}_reference"))
register("cpu", "sample")(sorting.sample_reference)


@register("cuda", "argmax")
def argmax(rows: Array) -> Array:
    return sorting.topk(rows, 1)[1][:, 0].astype(np.int32)


@register("cpu", "argmax")
def argmax_in_numpy(rows: np.ndarray) -> np.ndarray:
    return (rows.astype(np.float32) if rows.dtype.kind == "V" else rows).argmax(-1)


@register("cpu", "residual_rms_norm")
def residual_rms_norm(x: np.ndarray, residual: np.ndarray, weight: np.ndarray, eps: float) -> tuple[np.ndarray, ...]:
    out, rstd = _rms_norm(total := run("cpu", "add", x, residual), weight, eps)
    return out, total, rstd


def _rms_norm_wide(x: np.ndarray, weight: np.ndarray, eps: float) -> tuple[np.ndarray, ...]:
    rstd = (1 / np.sqrt(np.square(x, dtype=np.float64).sum(-1) / x.shape[-1] + eps)).astype(x.dtype)
    return x * rstd[..., None] * weight, rstd


_rms_norm = in_float32(_rms_norm_wide, stays_wide=(1,))


@register("cpu", "append_paged")
@register("cpu", "append_kv")
def append_kv(keys: np.ndarray, values: np.ndarray, k: np.ndarray, v: np.ndarray, positions: np.ndarray) -> tuple[()]:
    places = np.arange(len(keys))[:, None], slice(None), positions
    keys[places], values[places] = k, v
    return ()


@register("cpu", "attention_decode")
def attention_decode(q: np.ndarray, keys: np.ndarray, values: np.ndarray, lengths: np.ndarray) -> np.ndarray:
    """A group's queries become the rows of one problem, so that its keys are not repeated."""
    groups, scale = q.reshape(*keys.shape[:2], -1, q.shape[-1]), q.shape[-1] ** -0.5
    sequences = zip(groups, keys, values, lengths, strict=True)
    out = [run("cpu", "attention", group, k[:, :n], v[:, :n], False, scale)[0] for group, k, v, n in sequences]
    return np.stack(out).reshape(q.shape)


@register("cpu", "attention_paged")
def attention_paged(q: Array, keys: Array, values: Array, page_tables: Array, tiles: Array, page_size: int) -> Array:
    """It gathers each sequence's keys and values, which is the copy that the kernel avoids."""
    out = np.zeros(q.shape, q.dtype)
    for tokens, slots in serving.sequences_in(page_tables, tiles, page_size):
        gathered = keys[0].take(slots, 1), values[0].take(slots, 1)
        own = run("cpu", "attention", q[0, tokens].swapaxes(0, 1), *gathered, "lower_right", q.shape[-1] ** -0.5)[0]
        out[0, tokens] = own.swapaxes(0, 1)
    return out
