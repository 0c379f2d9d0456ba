"""The fused GEMMs, for a few tokens on Hopper."""

import numpy as np
import pytest
from ml_dtypes import bfloat16

import kernellab as kl
from kernellab import cp
from kernellab.models.language.cache import KVCache
from kernellab.models.llama.config import LINEAR_LAYERS
from kernellab.ops import llama
from kernellab.ops.llama import few_tokens
from kernellab.runtime.kernel import Kernel

FUSED = {"gemm_qkv", "gemm_swiglu", "gemm_residual"}


@pytest.fixture(autouse=True)
def hopper():
    with kl.simulated_arch(90):
        if kl.device().arch != 90:
            pytest.skip("needs Hopper")
        yield


@pytest.mark.parametrize(
    ("batch", "length", "cols", "splits"), [(1, 2, 8, 1), (32, 2, 328, 1), (7, 3, 904, 3), (5, 1, 384, 6)]
)
def test_each_kernel_is_right_and_the_sanitizer_finds_nothing(rng, monkeypatch, batch, length, cols, splits):
    def normal(*shape, scale=1.0):
        on_host = (scale * rng.standard_normal(shape)).astype(bfloat16)
        return cp.asarray(on_host), on_host.astype(np.float64)

    def check(got, expected):
        np.testing.assert_allclose(got.get().astype(np.float64), expected, 2**-8, 1e-5)

    def sanitized(kernel, geometry, values, _):
        assert not kernel.sanitize_bound(geometry, values)
        launch(kernel, geometry, values)

    launch = Kernel.launch_bound
    monkeypatch.setattr(few_tokens, "splits_and_ring", lambda *_: (splits, 100 * 1024))
    monkeypatch.setattr(Kernel, "launch_bound", sanitized)
    (x, x64), (norm, norm64), (bias, bias64) = normal(batch, length, cols), normal(cols), normal(144)
    (weight, weight64), (stream, stream64) = normal(144, cols, scale=cols**-0.5), normal(batch, length, 144)
    gained = (x64 * norm64).astype(bfloat16).astype(np.float64)  # the one rounding on the way
    sums = gained @ weight64.T / np.sqrt((x64**2).mean(-1, keepdims=True) + 0.1)

    logits, swiglu, residual, qkv = (
        getattr(few_tokens, f"gemm_{job}").__wrapped__ for job in ("logits", "swiglu", "residual", "qkv")
    )
    check(logits(x, norm, weight[1:], 0.1), sums.reshape(-1, 144)[:, 1:])
    check(swiglu(x, norm, weight, bias, 0.1), llama.swiglu_reference(sums + bias64))
    check(residual(x, weight, bias, stream), stream64 + x64 @ weight64.T + bias64)

    frequencies, positions = np.float32(0.5) ** np.arange(8, dtype=np.float32), rng.integers(9000, size=(batch, length))
    slots = np.array([rng.permutation(6)[:length] - 1 for _ in range(batch)])  # -1 and 4 are outside the cache
    heads = (sums + bias64).reshape(batch, length, 9, 16)
    turned = llama.rope_reference(heads, positions, frequencies.astype(np.float64))
    cache, expected = cp.zeros((2, batch, 2, 4, 16), bfloat16), np.zeros((2, batch, 2, 6, 16))
    at, places = (cp.asarray(each.astype(np.int32)) for each in (positions, slots))
    check(qkv(x, norm, weight, bias, 0.1, at, cp.asarray(frequencies), *cache, places), turned[:, :, :5])
    for own, new in zip(expected, (turned[:, :, 5:7], heads[:, :, 7:]), strict=True):
        own[np.arange(batch)[:, None], :, slots] = new
    check(cache, expected[:, :, :, :4])


@kl.no_grad()
def read(model, ids, chunks):
    """The logits after each chunk of this many tokens, and the operations that gave them."""
    cache, start, logits = KVCache(model.config, model.device, model.dtype, len(ids)), 0, []
    with kl.authors() as table:
        for tokens in chunks:
            cache.seek(start, tokens)
            logits.append(model.next_logits(kl.Tensor(ids[:, start : start + tokens], model.device), cache).numpy())
            start += tokens
    return np.array(logits, np.float64), {name for name, *_ in table.rows()}


@pytest.mark.parametrize("changes", [{}, {"tied": False, "biases": LINEAR_LAYERS}])
def test_a_batch_gets_the_logits_of_float64(small, rng, changes):
    ids = rng.integers(23, size=(3, 6))
    got, operations = read(small("cuda", bfloat16, **changes), ids, (4, 1, 1))
    np.testing.assert_allclose(got, read(small(dtype=np.float64, **changes), ids, (4, 1, 1))[0], atol=0.15)
    assert operations >= FUSED | {"gemm_logits"}
    assert not operations & {"rope", "swiglu", "append_kv"}


def test_the_engine_uses_them(small):
    texts, model = [[3, 22, 3], [0, 7]], small("cuda", bfloat16)
    with kl.authors() as table:
        written = kl.models.Engine(model, pages=4, page_size=4).generate(texts, 3, temperature=0)
    assert written == [small().generate(text, 3) for text in texts]
    assert {name for name, *_ in table.rows()} >= FUSED


@pytest.mark.parametrize(
    ("dtype", "batch", "changes"),
    [(np.float16, 2, {}), (bfloat16, 65, {}), (bfloat16, 2, {"head_dim": 6}), (bfloat16, 2, {"mlp_channels": 20})],
)
def test_the_separate_kernels_take_the_rest(small, dtype, batch, changes):
    operations = read(small("cuda", dtype, layers=1, **changes), np.ones((batch, 1), int), (1,))[1]
    assert "swiglu" in operations
    assert not operations & FUSED
