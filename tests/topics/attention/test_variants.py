"""Grouped heads, bands, masks, large heads and a few queries, against float64."""

import dataclasses

import ml_dtypes
import numpy as np
import pytest
from ml_dtypes import bfloat16

import kernellab as kl
from kernellab import cp
from kernellab.errors import ArgumentTypeError, ArgumentValueError
from kernellab.ops import clusters
from kernellab.ops.attention import decoding, general, short

F = kl.functional
ON_GPU = kl.device().is_gpu


@pytest.fixture
def as_if_long(monkeypatch):
    monkeypatch.setattr(short, "takes", lambda *_: False)


@pytest.fixture(params=["short", "long"])
def either_backward(request):
    if request.param == "long":
        request.getfixturevalue("as_if_long")


def arrays(rng, dtype, batch, heads, kv_heads, queries, keys, d_k, d_v=None, spread=1):
    """dout, q, k and v, on the host."""
    d_v = d_v or d_k
    shapes = (heads, queries, d_v), (heads, queries, d_k), (kv_heads, keys, d_k), (kv_heads, keys, d_v)
    spreads = 1, spread, spread, 1
    return [(by * rng.standard_normal((batch, *each))).astype(dtype) for each, by in zip(shapes, spreads, strict=True)]


def by_formula(dout, q, k, v, causal=False, mask=None, window=None):
    """out, dq, dk, dv and the scores' gradient. It shares no code with the library."""
    dout, q, k, v = (each.astype(np.float64) for each in (dout, q, k, v))
    (batch, kv_heads, keys, d), queries = k.shape, q.shape[2]
    k, v = (each[:, np.arange(q.shape[1]) // (q.shape[1] // kv_heads)] for each in (k, v))
    behind = np.arange(queries)[:, None] + (keys - queries if causal == "lower_right" else 0) - np.arange(keys)
    scores = q @ k.swapaxes(2, 3) / np.sqrt(d)
    if mask is not None:
        scores = np.where(mask, scores, -np.inf) if mask.dtype == bool else scores + mask.astype(np.float64)
    scores = np.where(((behind >= 0) | (not causal)) & (abs(behind) < (window or np.inf)), scores, -np.inf)
    p = np.exp(scores - scores.max(-1, keepdims=True, initial=-1e300))
    p /= p.sum(-1, keepdims=True).clip(1e-300)
    dp = dout @ v.swapaxes(2, 3)
    ds = p * (dp - (p * dp).sum(-1, keepdims=True))
    parts = ds.swapaxes(2, 3) @ q / np.sqrt(d), p.swapaxes(2, 3) @ dout
    dk, dv = (each.reshape(batch, kv_heads, -1, *each.shape[2:]).sum(2) for each in parts)
    return p @ v, ds @ k / np.sqrt(d), dk, dv, ds


def assert_close(got, expected, dtype=None):
    """Within a few roundings of the array's largest element."""
    dtype = dtype or got.dtype
    tolerance = (16 if dtype == np.float32 else 2) * float(ml_dtypes.finfo(dtype).eps) * max(abs(expected).max(), 1)
    assert got.shape == expected.shape
    np.testing.assert_allclose(cp.asnumpy(got).astype(np.float64), expected, rtol=0, atol=tolerance, equal_nan=False)


def check(inputs, causal=False, mask=None, window=None, mask_gradient=True):
    """Both passes. Gives the names of the kernels that ran, which only the simulator lists."""
    dout, q, k, v = map(cp.asarray, inputs)
    options = {"mask": None if mask is None else cp.asarray(mask), "window": window}
    is_added = mask_gradient and mask is not None and mask.dtype != bool
    with kl.ledger.timeline(estimates=False) as timeline:
        out, lse = kl.attention_forward(q, k, v, causal, **options)
        gradients = kl.attention_backward(dout, q, k, v, out, lse, causal, **options, mask_gradient=is_added)
    assert len(gradients) == 3 + is_added
    for got, expected in zip((out, *gradients), by_formula(*inputs, causal, mask, window), strict=False):
        assert_close(got, expected, q.dtype)
    return [entry.detail.partition("<")[0] for entry in timeline if entry.kind == "launch"]


@pytest.mark.parametrize(
    ("dtype", "sizes", "causal"),
    [(bfloat16, (2, 6, 2, 70, 70, 64), True), (np.float32, (2, 3, 1, 9, 40, 7, 5), False)],
)
def test_grouped_heads_are_read_where_they_lie(as_if_long, rng, dtype, sizes, causal):
    launched = check(arrays(rng, dtype, *sizes), causal)
    assert all(name.startswith("flash") for name in launched[:-2])
    assert ON_GPU or launched[-2:] == ["sum_groups"] * 2


@pytest.mark.parametrize(
    ("queries", "keys", "causal", "window"),
    [
        (200, 200, True, 37),
        (90, 150, False, 20),
        (150, 30, True, 5),  # the late queries have left every key behind
        (40, 170, "lower_right", None),
        (40, 170, "lower_right", 1),
        (150, 20, "lower_right", None),  # the early queries come before every key
    ],
)
def test_bands(rng, queries, keys, causal, window):
    check(arrays(rng, bfloat16, 1, 2, 1, queries, keys, 16), causal, window=window)


@pytest.mark.no_gpu
def test_a_window_never_reads_the_tiles_that_it_hides(rng):
    inputs = arrays(rng, bfloat16, 1, 1, 1, 70, 400, 16)
    expected = by_formula(*inputs, "lower_right", window=8)[0]
    for each in inputs[2:]:
        each[:, :, :320] = np.nan
    assert_close(kl.attention(*map(cp.asarray, inputs[1:]), "lower_right", window=8), expected)


@pytest.mark.parametrize("shape", [(2, 1, 1, 70), (21, 70), (1, 2, 21, 1), (2, 2, 21, 70), ()])
def test_a_boolean_mask_broadcasts(as_if_long, rng, shape):
    check(arrays(rng, bfloat16, 2, 2, 1, 21, 70, 16), mask=np.asarray(rng.random(shape) < 0.6))


@pytest.mark.parametrize(("dtype", "mask_dtype"), [(np.float32, np.float32), (bfloat16, bfloat16)])
@pytest.mark.parametrize("keys", [45, 300])
def test_an_additive_mask_with_rows_that_are_wholly_hidden(rng, dtype, mask_dtype, keys):
    mask = (3 * rng.standard_normal((2, 19, keys))).astype(mask_dtype)
    mask[0, 3] = mask[1, :, :33] = -np.inf
    mask[1, 17] = ml_dtypes.finfo(mask_dtype).min  # as Hugging Face hides a row. Its scores are lost, so all are equal
    check(arrays(rng, dtype, 1, 2, 1, 19, keys, 16), "lower_right", mask)


def test_a_mask_may_be_any_view(rng):
    inputs, mask = arrays(rng, bfloat16, 1, 1, 1, 9, 12, 16), rng.random((24, 9)) < 0.5
    got = kl.attention(*map(cp.asarray, inputs[1:]), mask=cp.asarray(mask)[::-2].T)
    assert_close(got, by_formula(*inputs, mask=mask[::-2].T)[0])


def test_large_scores_beside_rows_that_see_nothing(either_backward, rng):
    check(arrays(rng, bfloat16, 1, 2, 1, 40, 21, 16, spread=1e6), "lower_right", window=9)


@pytest.mark.parametrize(("dtype", "d_k", "d_v"), [(bfloat16, 256, 256), (np.float32, 192, 130)])
def test_large_heads(rng, dtype, d_k, d_v):
    check(arrays(rng, dtype, 1, 1, 1, 35, 40, d_k, d_v), True)


@pytest.mark.parametrize(
    ("dtype", "sizes", "window"),
    [(bfloat16, (1, 8, 2, 5, 300, 64), None), (np.float32, (1, 2, 2, 3, 270, 24, 9), 200)],
)
def test_a_few_queries_split_the_keys(rng, dtype, sizes, window):
    launched = check(arrays(rng, dtype, *sizes), "lower_right", window=window)
    assert ON_GPU or launched[0] == "few_queries"
    assert ON_GPU or (launched[1] == "few_queries_merge") == (kl.device().arch < 90)


@pytest.mark.parametrize(
    ("dtype", "sizes", "lengths", "launches"),
    [
        (bfloat16, (2, 14, 2, 1, 1100, 64), [1100, 3], 1),
        (np.float16, (1, 20, 1, 1, 300, 72, 13), [289], 1),
        (np.float32, (1, 2, 1, 1, 400, 128), [400], 1),
        (bfloat16, (1, 3, 1, 1, 4200, 256), [4190], 2),
    ],
)
def test_a_cluster_merges_its_splits(on_hopper, monkeypatch, launched, rng, dtype, sizes, lengths, launches):
    monkeypatch.setattr(kl.device(), "sms", lambda if_simulated=0: 48)
    dout, q, k, v = arrays(rng, dtype, *sizes)
    got = kl.attention_decode(*map(cp.asarray, (q, k, v)), cp.asarray(lengths, np.int32))
    for i, length in enumerate(lengths):
        seen = dout[i, None], q[i, None], k[i, None, :, :length], v[i, None, :, :length]
        assert_close(got[i, None], by_formula(*seen)[0])
    assert launched().count("few_queries") == launches
    assert any("-DCLUSTER_BLOCKS" in str(options) for _, options, _ in kl.device().launched)


def test_float32_takes_larger_tiles_where_there_are_blocks_to_spare(monkeypatch, launched, rng):
    monkeypatch.setattr(kl.device(), "sms", lambda if_simulated=0: 1)
    check(arrays(rng, np.float32, 1, 2, 2, 150, 150, 40), causal=True)
    assert "flash_general<Tf32Math, 64, 8" in launched()


@pytest.mark.parametrize(
    ("dtype", "heads", "kv_heads", "d", "window"),
    [(bfloat16, 8, 2, 64, None), (bfloat16, 20, 1, 64, 50), (np.float32, 2, 1, 20, None), (bfloat16, 1, 1, 256, 7)],
)
def test_decoding_with_lengths_on_the_device(rng, dtype, heads, kv_heads, d, window):
    dout, q, k, v = arrays(rng, dtype, 2, heads, kv_heads, 1, 200, d)
    for lengths in ([200, 1], [131, 0], [201, -1]):
        caches = [
            np.where(np.arange(200)[:, None] < np.reshape(lengths, (2, 1, 1, 1)), x, dtype("nan")) for x in (k, v)
        ]
        got = kl.attention_decode(*map(cp.asarray, (q, *caches)), cp.asarray(lengths, np.int32), window=window)
        for i, length in enumerate(lengths):
            if not 0 < length <= 200:
                np.testing.assert_array_equal(got[i].get().astype(float), np.nan if length else 0)
                continue
            seen = dout[i, None], q[i, None], k[i, None, :, :length], v[i, None, :, :length]
            assert_close(got[i, None], by_formula(*seen, "lower_right", window=window)[0])


@pytest.mark.parametrize(("queries", "keys"), [(40, 40), (3, 300)])
def test_float32_keeps_its_infinities_and_nans(rng, queries, keys):
    dout, q, k, v = arrays(rng, np.float32, 1, 1, 1, queries, keys, 64)
    q[..., 0] = abs(q[..., 0])
    q[..., 1, :] = np.round(q[..., 1, :]) + 1  # whose low parts are 0
    k[..., 5, 0] = -np.inf  # which hides that key
    expected = by_formula(dout, q, np.delete(k, 5, 2), np.delete(v, 5, 2))[0]
    v[..., 7, :3] = np.inf, -np.inf, np.uint32(0x7FFFFFFF).view(np.float32)  # the NaN that a GPU makes
    got = kl.attention(*map(cp.asarray, (q, k, v)))
    np.testing.assert_array_equal(got.get()[0, 0, :, :3], [[np.inf, -np.inf, np.nan]] * queries)
    assert_close(got[..., 3:], expected[..., 3:])


def test_a_graph_of_a_decode_step_follows_the_length(rng):
    inputs = arrays(rng, bfloat16, 9, 4, 1, 1, 100, 64)
    (_, q, k, v), lengths = map(cp.asarray, inputs), cp.ones(9, np.int32)
    kl.attention_decode(q, k, v, lengths)
    cp.cuda.Device().synchronize()
    with cp.cuda.Stream(non_blocking=True) as stream:
        stream.begin_capture()
        out = kl.attention_decode(q, k, v, lengths)
        graph = stream.end_capture()
        lengths.fill(77)
        graph.launch(stream)
        stream.synchronize()
    assert_close(out, by_formula(*inputs[:2], *(each[:, :, :77] for each in inputs[2:]))[0])


@pytest.mark.no_gpu
@pytest.mark.parametrize(
    ("sizes", "causal", "window", "spread"),
    [
        ((2, 4, 2, 130, 130, 64), True, None, 1),
        ((1, 1, 1, 400, 400, 64), True, 200, 1),
        ((1, 2, 1, 300, 140, 64), "lower_right", None, 1e6),
        ((1, 1, 1, 140, 420, 64), False, 70, 1),
    ],
)
def test_groups_and_bands_run_on_the_hopper_kernels(on_hopper, rng, sizes, causal, window, spread):
    launched = check(arrays(rng, bfloat16, *sizes, spread=spread), causal, window=window)
    assert launched[:4] == ["flash3", "flash3_prepare", "flash3_backward", "flash3_finish"]


@pytest.mark.no_gpu
@pytest.mark.parametrize("is_added", [False, True])
def test_masks_run_on_the_hopper_kernels(on_hopper, rng, is_added):
    inputs, mask = arrays(rng, bfloat16, 2, 1, 1, 130, 150, 16), rng.random((2, 1, 130 if is_added else 1, 150)) < 0.5
    if is_added:
        mask = np.where(mask, rng.standard_normal(mask.shape), -np.inf).astype(bfloat16)
        mask[0, 0, 5], mask[1, 0, 6], mask[1, 0, 7] = -np.inf, -np.inf, ml_dtypes.finfo(bfloat16).min
    assert check(inputs, mask=mask, mask_gradient=False)[:3] == ["flash3", "flash3_prepare", "flash3_backward"]


@pytest.mark.parametrize(
    ("sizes", "causal", "spread"),
    [((2, 2, 2, 50, 50, 64), False, 1), ((1, 2, 1, 128, 77, 40, 24), True, 1), ((1, 1, 1, 24, 24, 96), True, 1e17)],
)
def test_a_short_sequence_has_a_backward_pass_of_one_kernel(rng, sizes, causal, spread):
    launched = check(arrays(rng, bfloat16, *sizes, spread=spread), causal)
    assert ON_GPU or [name for name in launched[1:] if name != "sum_groups"] == ["short_backward"]


def test_the_variants_on_the_tiles_that_a_t4_would_use(on_hopper, rng, monkeypatch):
    for module in (general, decoding):
        monkeypatch.setattr(module, "math_for", lambda _: general.Math.PLAIN)
    for module in (clusters, decoding):
        monkeypatch.setattr(module, "has_clusters", lambda: False)
    monkeypatch.setattr(kl.device(), "spec", dataclasses.replace(kl.device().spec, shared_bytes_per_block=64 * 1024))
    inputs = arrays(rng, np.float32, 1, 2, 1, 1, 40, 256)
    dout, q, k, v = map(cp.asarray, inputs)
    out, lse = kl.attention_forward(q, k, v)
    assert_close(out, by_formula(*inputs)[0])
    with pytest.raises(ArgumentValueError, match=r"shared memory for head dimensions over 128.*65,536"):
        kl.attention_backward(dout, q, k, v, out, lse)


def test_with_a_single_key_the_scores_gradient_cancels_to_within_rounding(rng):
    """dP and delta are the same sum, rounded differently. What is left is measured against dP's own share."""
    inputs = arrays(rng, np.float32, 1, 6, 2, 44, 1, 80)
    dout, q, k, v = map(cp.asarray, inputs)
    out, lse = kl.attention_forward(q, k, v)
    dq, dk, dv = kl.attention_backward(dout, q, k, v, out, lse)
    assert_close(out, by_formula(*inputs)[0])
    assert_close(dv, by_formula(*inputs)[3])
    dout, q, k, v = (each.astype(np.float64).reshape(2, -1, 80) for each in inputs)
    dp = dout @ v.mT / 80**0.5
    for got, term in ((dq, dp @ k), (dk, dp.mT @ q)):
        assert abs(got.get()).max() < 16 * np.finfo(np.float32).eps * abs(term).max()


@pytest.mark.gpu
@pytest.mark.parametrize("seed", range(60))
def test_random_shapes_and_options(seed):
    rng = np.random.default_rng(seed)
    dtype, causal = (np.float32, np.float16, bfloat16)[seed % 3], (False, True, "lower_right")[rng.integers(3)]
    (batch, kv_heads, group), d = rng.integers(1, 5, 3), int(rng.choice([20, 64, 80, 128, 256]))
    queries, keys = (int(2 ** rng.uniform(0, 9.5)) for _ in range(2))
    if keys == 1 and dtype == np.float32:
        pytest.skip("dq and dk are 0, and so give no scale for their errors: see the test of a single key")
    shape = np.where(rng.random(4) < 0.5, 1, (batch, kv_heads * group, queries, keys))
    mask = (None, None, rng.random(shape) < 0.8, rng.standard_normal(shape).astype(dtype))[rng.integers(4)]
    window = int(rng.integers(1, keys + 1)) if rng.random() < 0.4 else None
    inputs = arrays(rng, dtype, batch, kv_heads * group, kv_heads, queries, keys, d)
    check(inputs, causal, mask, window, mask_gradient=seed % 2 == 0)


@pytest.mark.gpu
def test_a_cache_of_more_than_two_billion_elements(rng):
    inputs = arrays(rng, bfloat16, 1, 4, 1, 1, 300, 128)
    q, k, v = (
        cp.zeros((65, each.shape[1], rows, 128), bfloat16)
        for each, rows in zip(inputs[1:], (1, 2**18, 2**18), strict=True)
    )
    for whole, last in zip((q, k, v), inputs[1:], strict=True):
        whole[-1:, :, : last.shape[2]] = cp.asarray(last)
    assert_close(kl.attention_decode(q, k, v, cp.full(65, 300, np.int32))[-1:], by_formula(*inputs)[0])


@pytest.mark.no_gpu
@pytest.mark.parametrize(
    ("sizes", "causal", "window", "spread"),
    [
        ((1, 3, 1, 260, 260, 256), True, None, 1),
        ((2, 1, 1, 20, 70, 192, 136), False, None, 1),
        ((1, 1, 1, 140, 250, 160), False, 40, 1e6),
    ],
)
def test_the_hopper_kernels_take_large_heads(on_hopper, rng, sizes, causal, window, spread):
    launched = check(arrays(rng, bfloat16, *sizes, spread=spread), causal, window=window)
    assert launched[:4] == ["flash3", "flash3_prepare", "wide_backward", "flash3_finish"]


@pytest.mark.parametrize("device", ["cpu", "cuda"])
@pytest.mark.parametrize(("is_added", "causal", "window"), [(True, False, None), (False, "lower_right", 4)])
def test_the_framework(rng, device, is_added, causal, window):
    dout, *inputs = arrays(rng, np.float32, 2, 4, 2, 6, 9, 8)
    mask = rng.standard_normal((4, 1, 9)).astype(np.float32) if is_added else rng.random((6, 9)) < 0.3
    tensors = [kl.Tensor(each, device, requires_grad=each.dtype != bool) for each in (*inputs, mask)]
    out = F.attention(*tensors[:3], causal, mask=tensors[3], window=window)
    out.backward(kl.Tensor(dout, device))
    *expected, ds = by_formula(dout, *inputs, causal, mask, window)
    for got, wanted in zip((out.detach(), *(each.grad for each in tensors[:3])), expected, strict=True):
        assert_close(got.numpy(), wanted)
    if is_added:
        assert_close(tensors[3].grad.numpy(), ds.sum((0, 2))[:, None])


@pytest.mark.parametrize(
    ("options", "error", "words"),
    [
        (lambda make: {"window": 0}, ArgumentValueError, "window of at least 1"),
        (lambda make: {"window": (4, 0)}, ArgumentTypeError, "whole number or None as window"),
        (lambda make: {"window": True}, ArgumentTypeError, "whole number or None as window"),
        (lambda make: {"causal": "bottom"}, ArgumentValueError, '"lower_right"'),
        (lambda make: {"causal": make(np.ones((3, 3), bool))}, ArgumentTypeError, "as mask="),
        (lambda make: {"mask": make(np.ones((2, 3), bool))}, ArgumentValueError, r"\(2, 4, 3, 3\).*mask\[:, None"),
        (lambda make: {"mask": make(np.ones((3, 3), np.float16))}, ArgumentTypeError, "bool.*This one is float16"),
        (lambda make: {"mask": np.ones((3, 3), bool)}, ArgumentTypeError, "as mask"),
        (lambda make: dict.fromkeys("kv", make(np.ones((2, 3, 3, 8), np.float32))), ArgumentValueError, "divides q's"),
    ],
)
@pytest.mark.parametrize(("function", "make"), [(kl.attention, cp.asarray), (F.attention, kl.Tensor)])
def test_a_bad_option_is_named(function, make, options, error, words):
    with pytest.raises(error, match=words):
        function(**dict.fromkeys("qkv", make(np.ones((2, 4, 3, 8), np.float32))) | options(make))
