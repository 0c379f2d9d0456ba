"""A block for a few tokens, as attention and four fused kernels: GEMVs for one token, and otherwise GEMMs."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from kernellab import answers
from kernellab.models.language.cache import Cache
from kernellab.models.language.model import LanguageModel
from kernellab.models.llama.config import Config
from kernellab.ops.llama import few_tokens, fits_fused_gemv
from kernellab.tensor.recording import is_recording
from kernellab.tensor.registry import is_replaced
from kernellab.tensor.tensor import Tensor, dispatch

_ABSORBED = ("residual_rms_norm", "matmul", "rope", "append_kv", "append_paged", "swiglu")


def suits(model: LanguageModel[Config], inputs: Tensor) -> bool:
    """For a few tokens on cuda, with float weights and no gradients, unless it would pass over someone else's code."""
    if model.device != "cuda" or model.quantization or is_recording():
        return False
    passed, config, dtype = answers.in_use(), model.config, model.dtype
    has_answers = "llama.block" in passed or (passed and dtype == np.float32)  # the labs' kernels take only float32
    if has_answers or any(is_replaced("cuda", name) for name in _ABSORBED):
        return False
    widths = config.channels, config.heads * config.head_dim, config.mlp_channels
    if inputs.numel() == 1:
        return all(fits_fused_gemv(cols, dtype) for cols in widths)
    return few_tokens.fits(inputs.numel(), widths, config.head_dim, dtype)


def _run(job: str, x: Tensor, *arguments: Any) -> Tensor:
    return dispatch(f"{'gemv' if x.numel() == x.shape[-1] else 'gemm'}_{job}", x, *arguments)


def block(
    x: Tensor, p: Mapping[str, Tensor], config: Config, positions: Tensor, frequencies: Tensor, cache: Cache, layer: int
) -> Tensor:
    """From the residual stream to the residual stream. No update is left over for the next block to add."""

    def linear(name: str) -> tuple[Tensor, Tensor | None]:
        return p[f"{name}.weight"], p.get(f"{name}.bias")

    inputs = x, p["attention_norm.weight"], *linear("qkv"), config.eps, positions, frequencies
    attended = cache.attend_stored(layer, _run("qkv", *inputs, *cache.destination(layer)))
    x = _run("residual", attended, *linear("o"), x)
    hidden = _run("swiglu", x, p["mlp_norm.weight"], *linear("gate_up"), config.eps)
    return _run("residual", hidden, *linear("down"), x)


def logits(x: Tensor, norm: Tensor, head: Tensor, eps: float) -> Tensor:
    """From the residual stream, with a row for each of its tokens."""
    return _run("logits", x, norm, head, eps)
