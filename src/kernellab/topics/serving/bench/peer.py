"""The same load in transformers: as one padded batch, and by its own continuous batching."""

import tempfile
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import torch
import transformers

from kernellab.bench import peers
from kernellab.models.llama import Llama
from kernellab.topics.serving.bench.load import Load

_PATIENCE = 300  # seconds, for the next result


def _static(model: Any, load: Load) -> list[list[int]]:
    longest = max(map(len, load.prompts))
    ids = torch.tensor([[-1] * (longest - len(prompt)) + prompt for prompt in load.prompts], device=model.device)
    out = model.generate(ids.clamp(min=0), attention_mask=(ids >= 0).long(), max_new_tokens=max(load.counts))
    return [row[:n] for row, n in zip(out[:, longest:].tolist(), load.counts, strict=True)]


def _continuous(manager: Any, load: Load) -> list[list[int]]:
    asked = zip(load.prompts, load.counts, strict=True)
    names = [manager.add_request(prompt, max_new_tokens=n, eos_token_id=-1) for prompt, n in asked]
    results = [manager.get_result(timeout=_PATIENCE) for _ in names]
    written = {each.request_id: each.generated_tokens for each in results if each}
    return [written.get(name, []) for name in names]


def ways(ours: Llama, load: Load, device: str) -> Iterator[tuple[str, Callable[[], list[list[int]]]]]:
    peers.at_their_best()
    torch.backends.cuda.enable_cudnn_sdp(False)  # it would build a plan for every new length of the cache
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        ours.save_pretrained(folder)
        model: Any = transformers.AutoModelForCausalLM.from_pretrained(folder, dtype=torch.bfloat16)
    model.to(device).requires_grad_(False)
    model.generation_config = transformers.GenerationConfig(do_sample=False, pad_token_id=0)
    yield "torch/transformers_static", partial(_static, model, load)

    # With shared blocks, a second run would have no prefill.
    settings = transformers.ContinuousBatchingConfig(allow_block_sharing=False, max_memory_percent=0.25)
    with model.continuous_batching_context_manager(continuous_batching_config=settings) as manager:
        yield "torch/transformers_continuous", partial(_continuous, manager, load)
