"""Serving a load, from Python, with random weights of Llama-3.2-1B's shape. The time is for all of it."""

import importlib
import importlib.util
from collections.abc import Callable, Iterator
from functools import partial

import numpy as np

from kernellab.bench.greedy import require_greedy
from kernellab.bench.runner import has_peers
from kernellab.bench.work import Contender, Trial, WrongResultError
from kernellab.models.llama import Llama
from kernellab.models.llama.config import LLAMA_3_2_1B
from kernellab.models.serving import Engine
from kernellab.ops.operands import DTYPES
from kernellab.topics.serving.bench.load import PAGE_SIZE, STEP_TOKENS, Load

BATCHES = {f"kernellab/batch{size}": size for size in (8, 16, 32, 64, 128)} | {"kernellab": 256}
_TOLERANCE = 0.25  # of a logit in bfloat16. Those of random weights have a standard deviation of about 0.9

Serve = Callable[[], list[list[int]]]


def _ours(model: Llama, load: Load, max_batch: int) -> Serve:
    engine = Engine(model, load.pages, PAGE_SIZE, max_batch=max_batch, step_tokens=STEP_TOKENS)

    def serve() -> list[list[int]]:
        engine.scheduler.allocator.forget_prefixes()  # or a second run would have no prefill
        return engine.generate(load.prompts, load.counts)

    return serve


def verify(impl: str, outputs: list[list[int]], load: Load, exact: Llama) -> None:
    """In three of the requests, each token must be the likeliest in float32, or within rounding of it."""
    if list(map(len, outputs)) != load.counts:
        raise WrongResultError(f"{impl} wrote other numbers of tokens than were asked for. Nothing was saved.")
    for i in (0, len(outputs) // 2, -1):
        require_greedy(impl, load.prompts[i], outputs[i], load.counts[i], exact, _TOLERANCE)


def _ways(model: Llama, load: Load) -> Iterator[tuple[str, Serve]]:
    yield from ((impl, _ours(model, load, size)) for impl, size in BATCHES.items())
    if has_peers() and importlib.util.find_spec("transformers"):
        yield from importlib.import_module("kernellab.topics.serving.bench.peer").ways(model, load, "cuda")


def contenders(make_load: Callable[[], Load], device: str = "cuda") -> Iterator[Contender]:
    load = make_load()
    model = Llama(load.config, None, device, DTYPES["bf16"])
    exact = model.converted(np.float32)
    for impl, serve in _ways(model, load):
        if impl in BATCHES:
            serve()  # a size of step that comes only once is captured in the second run
        verify(impl, serve(), load, exact)
        yield Contender(impl, serve, on_host_clock=True)


full_load = partial(Load.random, LLAMA_3_2_1B)
WORK = Trial(
    "serve/1b_256_requests/bf16",
    (*BATCHES, "torch/transformers_static", "torch/transformers_continuous"),
    partial(contenders, full_load),
)
