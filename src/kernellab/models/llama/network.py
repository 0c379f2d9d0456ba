"""Llama's forward pass."""

from functools import cached_property, partial
from pathlib import Path
from typing import Any

import numpy as np

from kernellab.models.language.cache import Cache, KVCache
from kernellab.models.language.model import LanguageModel
from kernellab.models.llama import fused, pretrained
from kernellab.models.llama.block import block
from kernellab.models.llama.config import Config
from kernellab.ops.quantization.formats import format_named
from kernellab.tensor import arrays, authorship
from kernellab.tensor import functional as F
from kernellab.tensor.tensor import Tensor, dispatch, zeros

SMOLLM2 = "HuggingFaceTB/SmolLM2-135M-Instruct"


class Llama(LanguageModel[Config]):
    """A transformer with RMSNorm, RoPE, SwiGLU and grouped-query attention. With no `weights` it has random ones."""

    BLOCK_PREFIX = "layers.{}."

    @classmethod
    def from_pretrained(
        cls,
        name_or_folder: Path | str = SMOLLM2,
        device: str = "cpu",
        dtype: Any = np.float32,
        quantize: str | None = None,
    ) -> "Llama":
        """From a folder, or by its name on Hugging Face. The first call for SmolLM2-135M downloads 269 MB.

        `quantize` is "int8", "int4" or "fp8", for the blocks' linear layers. They are rounded one at a time.
        """
        device, dtype = arrays.checked_device(device), arrays.checked_dtype(dtype)
        if quantize is not None:
            format_named(quantize)
        config = pretrained.read_config(name_or_folder)
        return cls(config, pretrained.read_weights(name_or_folder, config, quantize, device), device, dtype)

    def save_pretrained(self, folder: Path | str) -> None:
        pretrained.write(folder, self.config, self.weights)

    @property
    def head(self) -> Tensor:
        return self.weights["embedding.weight" if self.config.tied else "head.weight"]

    @cached_property
    def frequencies(self) -> Tensor:
        return Tensor(self.config.frequencies(), self.device)

    def next_logits(self, inputs: Tensor, cache: KVCache) -> Tensor:
        if inputs.shape[1] > 1 or not fused.suits(self, inputs):
            return super().next_logits(inputs, cache)
        x = self._through_fused_blocks(inputs, cache.positions, cache)
        return fused.logits(x, self.weights["norm.weight"], self.head, self.config.eps)

    def hidden_states(self, inputs: Tensor, positions: Tensor, cache: Cache | None = None) -> Tensor:
        if cache and fused.suits(self, inputs):
            x = self._through_fused_blocks(inputs, positions, cache)
            return dispatch("rms_norm", x, self.weights["norm.weight"], self.config.eps)
        rotate = partial(F.rope, positions=positions, frequencies=self.frequencies)
        x = F.embedding(inputs, self.weights["embedding.weight"])
        update = zeros(x.shape, x.dtype, x.device)
        for layer in range(self.config.layers):
            attend = partial(cache.attend, layer) if cache else causal_attention
            run = authorship.definition("block", "llama.block", block)
            x, update = run(F, x, update, self.block_weights(layer), self.config, rotate, attend)
        return F.residual_rms_norm(x, update, self.weights["norm.weight"], self.config.eps)[0]

    def _through_fused_blocks(self, inputs: Tensor, positions: Tensor, cache: Cache) -> Tensor:
        x = F.embedding(inputs, self.weights["embedding.weight"])
        for layer in range(self.config.layers):
            x = fused.block(x, self.block_weights(layer), self.config, positions, self.frequencies, cache, layer)
        return x


def causal_attention(q: Tensor, k: Tensor, v: Tensor) -> Tensor:
    """From (batch, tokens, heads, head dimension), to each token's heads side by side."""
    out = F.attention(q.transpose(1, 2), k.transpose(1, 2), v.transpose(1, 2), causal=True)
    return out.transpose(1, 2).flatten(2)
