"""A decode step and a prefill of Llama-3.2-1B's shape, beside transformers. Each ends at the logits."""

import importlib
import importlib.util
import math
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from functools import lru_cache, partial
from typing import Any

import numpy as np

from kernellab.answers import using_answers
from kernellab.bench.runner import has_peers
from kernellab.bench.work import Contender, Trial, WrongResultError
from kernellab.course import catalog
from kernellab.models.language.cache import KVCache
from kernellab.models.llama import Config, Llama
from kernellab.models.llama.config import LLAMA_3_2_1B
from kernellab.ops.operands import DTYPES
from kernellab.runtime.device import device
from kernellab.runtime.graphs import GraphArena
from kernellab.tensor.recording import no_grad
from kernellab.tensor.tensor import Tensor

_PEERS = ("torch/eager+graph", "torch/compile+graph")
_TOLERANCE = 0.05  # of the logits' relative error, where there is no transformers to show what bfloat16 costs


@lru_cache(maxsize=1)
def random_model(config: Config) -> Llama:
    return Llama(config, None, "cuda", DTYPES["bf16"])


@no_grad()
def _last_pass(model: Llama, ids: np.ndarray, cached: int) -> Callable[[], Tensor]:
    """Puts the first `cached` tokens in a cache. Each call of the result reads the rest, into the same slots."""
    cache = KVCache(model.config, "cuda", model.dtype, len(ids))
    cache.reserve(ids.shape[1])
    if cached:
        cache.seek(0, cached)
        model.next_logits(Tensor(ids[:, :cached], "cuda"), cache)
    cache.seek(cached, ids.shape[1] - cached)
    return partial(no_grad(model.next_logits), Tensor(ids[:, cached:], "cuda"), cache)


def _as_graph(step: Callable[[], Tensor]) -> Callable[[], Tensor]:
    arena, results = GraphArena(), []
    with arena.entered():
        step()
    graph = arena.capture(lambda: results.append(step()))
    results[0].array.fill(np.nan)  # its memory may hold the warm-up's result

    def replay(_: Any = (arena, step)) -> Tensor:  # the graph needs the arena's memory, and the cache
        graph.launch()
        return results[0]

    return replay


@contextmanager
def _without_overlap() -> Iterator[None]:
    """Each launch waits for the one before. A plan keeps the kind of launch that it was made with, so none is kept."""
    backend = device()
    usual = backend.overlaps_launches, backend.plans
    backend.overlaps_launches, backend.plans = False, {}
    try:
        with using_answers({}):
            yield
    finally:
        backend.overlaps_launches, backend.plans = usual


def relative_error(got: np.ndarray, expected: np.ndarray) -> float:
    """That of the worst sequence."""
    return float((np.linalg.norm(got.astype(np.float64) - expected, axis=1) / np.linalg.norm(expected, axis=1)).max())


def peer_of(model: Llama) -> Any:
    if has_peers() and importlib.util.find_spec("transformers"):
        return importlib.import_module("kernellab.topics.llama.bench.peer").Peer(model, "cuda")
    return None


def contenders(config: Config, batch: int, cached: int, tokens: int) -> Iterator[Contender]:
    """Each must be as near to transformers in float32 as transformers in bfloat16 is, within a factor of two."""
    model, ids = (
        random_model(config),
        np.random.default_rng(0).integers(config.vocabulary, size=(batch, cached + tokens)),
    )
    if peer := peer_of(model):
        expected = peer.exact_logits(ids)
        tolerance = 2 * relative_error(peer.on_host(peer.last_pass(ids, cached)()), expected)
    else:
        with using_answers({}):
            expected, tolerance = _last_pass(model.converted(np.float32), ids, 0)().numpy(), _TOLERANCE

    def verified(impl: str, launch: Callable[[], Any], on_host: Callable[[Any], np.ndarray]) -> Contender:
        launch()  # so that a pass which spoils the next one is seen
        if not (error := relative_error(on_host(launch()), expected)) <= tolerance:
            raise WrongResultError(f"{impl}'s logits are out by {error:.3g}, over {tolerance:.3g}. Nothing was saved.")
        return Contender(impl, launch)

    ways: dict[str, AbstractContextManager] = {"kernellab": using_answers({})}
    if tokens == 1:  # the fused step gives way to the lab's block
        ways["kernellab/unfused"] = using_answers({"llama.block": catalog.find("llama.block").solution})
        ways["kernellab/fused"] = _without_overlap()
    for impl, way in ways.items():
        with way:
            replay = _as_graph(_last_pass(model, ids, cached))
        yield verified(impl, replay, Tensor.numpy)
    if peer:
        yield from (verified(impl, launch, peer.on_host) for impl, launch in peer.variants(ids, cached))


def decode_bytes(config: Config, batch: int, cached: int) -> int:
    """Every weight of a tied model, and every key and value, once in 16 bits."""
    weights = sum(map(math.prod, config.shapes().values()))
    return 2 * (weights + batch * (cached + 1) * config.layers * 2 * config.kv_heads * config.head_dim)


def prefill_flops(config: Config, tokens: int) -> int:
    """The blocks' GEMMs, causal attention, and the output layer for the last token."""
    linear = sum(math.prod(shape) for name, shape in config.shapes().items() if name.startswith("layers."))
    attention = config.layers * tokens * config.heads * config.head_dim
    return 2 * tokens * (linear + attention) + 2 * config.vocabulary * config.channels


def works() -> Iterator[Trial]:
    config = LLAMA_3_2_1B
    ours = "kernellab", "kernellab/unfused", "kernellab/fused"
    for batch in (1, 64):
        decode = partial(contenders, config, batch, 512, 1)
        yield Trial(f"llama_decode/1b_b{batch}_t512/bf16", (*ours, *_PEERS), decode, decode_bytes(config, batch, 512))
    prefill = partial(contenders, config, 1, 0, 4096)
    yield Trial("llama_prefill/1b_b1_t4096/bf16", ("kernellab", *_PEERS), prefill, flops=prefill_flops(config, 4096))
