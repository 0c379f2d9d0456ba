"""The fused decode step, and when it gives way."""

from contextlib import nullcontext
from dataclasses import replace

import ml_dtypes
import numpy as np
import pytest

import kernellab as kl
from kernellab import cp
from kernellab.course import catalog
from kernellab.models.language.cache import KVCache
from kernellab.models.llama import Llama
from kernellab.models.llama.config import LINEAR_LAYERS
from kernellab.ops import llama
from kernellab.ops.layernorm import rms_norm_reference
from kernellab.tensor import registry

TEXT = [3, 22, 3, 0, 7]
DTYPES = [np.float32, np.float16, ml_dtypes.bfloat16]


def operations_in_a_step(model, mode=kl.no_grad, batch=1):
    cache = KVCache(model.config, "cuda", model.dtype, batch)
    cache.seek(0, 1)
    with mode(), kl.authors() as table:
        model.next_logits(kl.Tensor([[1]] * batch, "cuda"), cache)
    return {name for name, *_ in table.rows()}


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("cols", [1, 131, 576, 2056])
def test_each_kernel_is_right_to_one_rounding(rng, dtype, cols):
    def normal(*shape, scale=1.0):
        on_host = (scale * rng.standard_normal(shape)).astype(dtype)
        return cp.asarray(on_host), on_host.astype(np.float64)

    def check(got, expected):
        np.testing.assert_allclose(got.get().astype(np.float64), expected, ml_dtypes.finfo(dtype).eps / 2, 1e-5)

    (x, x64), (norm, norm64), (bias, bias64) = normal(1, 1, cols), normal(cols), normal(42)
    (weight, weight64), frequencies = normal(42, cols, scale=cols**-0.5), np.float32([1, 0.5, 0.125])
    sums = rms_norm_reference(x64, norm64, 0.1) @ weight64.T
    check(llama.gemv_logits(x, norm, weight[1:], 0.1), sums[0, :, 1:])
    check(llama.gemv_swiglu(x, norm, weight, bias, 0.1), llama.swiglu_reference(sums + bias64))
    by_columns = cp.ascontiguousarray(weight[::2].T).T
    check(llama.gemv_residual(x, by_columns, None, bias[::2]), bias64[::2] + weight64[::2] @ x64[0, 0])

    heads = (sums + bias64).reshape(1, 1, 7, 6)
    turned = llama.rope_reference(heads, np.array([[9000]]), frequencies.astype(np.float64))
    for slot in (2, 4, -1):  # the last two are outside the cache
        cache, expected = cp.zeros((2, 1, 2, 4, 6), dtype), np.zeros((2, 1, 2, 4, 6))
        position, place = (cp.asarray(np.int32([each])) for each in (9000, slot))
        check(
            llama.gemv_qkv(x, norm, weight, bias, 0.1, position, cp.asarray(frequencies), *cache, place),
            turned[:, :, :3],
        )
        if slot == 2:
            expected[:, 0, :, 2] = turned[0, 0, 3:5], heads[0, 0, 5:]
        check(cache, expected)


@pytest.mark.parametrize("cols", [131, 2056])
def test_the_sanitizer_finds_nothing(cols):
    kernel, threads = llama.fused_gemv("gemv_logits", cols, np.dtype(np.float32))
    x, weight = cp.ones(cols, np.float32), cp.ones((11, cols), np.float32)
    assert not kl.sanitize(kernel, 2, threads, (cp.empty(11, np.float32), x, x, weight, 0.1, 11, cols))


@pytest.mark.parametrize(("dtype", "tolerance"), list(zip(DTYPES, (1e-4, 0.02, 0.15), strict=True)))
@pytest.mark.parametrize("changes", [{}, {"tied": False, "biases": LINEAR_LAYERS, "channels": 15, "head_dim": 6}])
def test_token_by_token_it_gives_the_logits_of_the_whole_text(small, dtype, tolerance, changes):
    expected, read = (
        small(dtype=np.float64, **changes).logits([TEXT]).numpy()[0],
        small("cuda", dtype, **changes).reader(),
    )
    with kl.authors() as table:
        got = [read([each]) for each in TEXT]
    np.testing.assert_allclose(got, expected, atol=tolerance)
    fused = {"gemv_qkv", "gemv_swiglu", "gemv_residual", "gemv_logits"}
    assert {name for name, device, *_ in table.rows() if device} == fused | {"embedding", "attention_decode"}


def test_it_runs_on_a_paged_cache_too(small):
    with kl.authors() as table:
        written = kl.models.Engine(small("cuda"), pages=4, page_size=4).generate([TEXT], 4, temperature=0)
    assert written == [small().generate(TEXT, 4)]
    assert "gemv_qkv" in {name for name, *_ in table.rows()}


def test_it_gives_way(small, tmp_path, monkeypatch):
    model, short = small("cuda", layers=1), small("cuda", ml_dtypes.bfloat16, layers=1)
    model.save_pretrained(tmp_path)
    steps = [operations_in_a_step(model, nullcontext), operations_in_a_step(model, batch=2)]
    steps.append(operations_in_a_step(Llama.from_pretrained(tmp_path, "cuda", quantize="int8")))
    steps.append(operations_in_a_step(Llama(replace(model.config, channels=2, mlp_channels=4097), device="cuda")))
    for exercise, each in (("llama.swiglu", model), ("llama.block", short)):
        with kl.using_answers({exercise: catalog.find(exercise).solution}):
            steps.append(operations_in_a_step(each))
    with kl.using_answers({"llama.swiglu": catalog.find("llama.swiglu").solution}):
        assert "gemv_qkv" in operations_in_a_step(short)  # no lab's kernel takes bfloat16
    monkeypatch.setattr(registry, "_replaced", {("cuda", "rope")})
    steps.append(operations_in_a_step(model))
    assert all("swiglu" in each and "gemv_qkv" not in each for each in steps)
