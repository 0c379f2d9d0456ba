import re

import ml_dtypes
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import kernellab as kl
from kernellab import cp
from kernellab.ops.layernorm import (
    layer_norm_backward_reference,
    layer_norm_reference,
    rms_norm_backward,
    rms_norm_backward_reference,
    rms_norm_reference,
    statistics_reference,
)
from kernellab.ops.layernorm.plans import backward_cluster, backward_groups, forward_groups

F32, F16, BF16 = DTYPES = (np.float32, np.float16, ml_dtypes.bfloat16)
STEPS = [-1.34164, -0.44721, 0.44721, 1.34164]  # any four equally spaced values, normalised


def assert_close(got, expected, dtype, atol=1e-5):
    """Within float32's working error and one rounding to `dtype`."""
    assert (got.dtype, got.shape) == (dtype, np.shape(expected))
    np.testing.assert_allclose(exact(got), expected, 1e-5 + float(ml_dtypes.finfo(dtype).eps) / 2, atol)


def exact(array):
    return array.get().astype(float)


def random_arrays(rng, dtype, *shapes):
    return [cp.asarray((1 + 2 * rng.standard_normal(shape)).astype(dtype)) for shape in shapes]


def assert_both_passes_agree_with_float64(x, dy, weight, bias):
    out, mean, rstd = kl.layer_norm_forward(x, weight, bias)
    assert_close(out, layer_norm_reference(exact(x), exact(weight), exact(bias)), x.dtype, 5e-5)
    for got, expected in zip((mean, rstd), statistics_reference(exact(x)), strict=True):
        assert_close(got, expected, F32)
    inputs = (dy, x, weight, mean, rstd)
    atols = (1e-5 * max(float(rstd.max()), 1), *[1e-5 * mean.size**0.5] * 2)
    expectations = layer_norm_backward_reference(*map(exact, inputs))
    for got, expected, atol in zip(kl.layer_norm_backward(*inputs), expectations, atols, strict=True):
        assert_close(got, expected, x.dtype, atol)


def assert_other_forms_agree_with_float64(x, residual, weight, bias):
    out, total, mean, rstd = kl.residual_layer_norm(x, residual, weight, bias)
    np.testing.assert_array_equal(exact(total), (x.get().astype(F32) + residual.get().astype(F32)).astype(x.dtype))
    assert_close(out, layer_norm_reference(exact(total), exact(weight), exact(bias)), x.dtype, 5e-5)
    for got, expected in zip((mean, rstd), statistics_reference(exact(total)), strict=True):
        assert_close(got, expected, F32)
    assert_close(kl.rms_norm(x, weight), rms_norm_reference(exact(x), exact(weight)), x.dtype)
    rstd = cp.asarray((np.square(exact(x)).mean(-1) + 1e-5) ** -0.5, F32)
    inputs = (residual, x, weight, rstd)
    atols = 1e-5 * max(float(rstd.max()), 1), 1e-5 * rstd.size**0.5
    expectations = rms_norm_backward_reference(*map(exact, inputs))
    for got, expected, atol in zip(rms_norm_backward(*inputs), expectations, atols, strict=True):
        assert_close(got, expected, x.dtype, atol)


# Between them: part of a warp, a warp, several warps and streaming, each with vectorized loads and without.
SHAPES = [
    ((2, 35, 24), F16),
    ((133, 7), F32),
    ((150, 19), BF16),  # through shared memory, as is the one before
    ((70, 320), F16),  # five vectors a thread
    ((37, 768), BF16),
    ((5, 331), F16),
    ((19, 772), F32),
    ((5, 4104), BF16),
    ((3, 2053), BF16),
    ((3, 32772), F32),
    ((2, 32771), F16),
]


@pytest.mark.parametrize("agree", [assert_both_passes_agree_with_float64, assert_other_forms_agree_with_float64])
@pytest.mark.parametrize(("shape", "dtype"), SHAPES)
def test_every_size_of_thread_group(rng, agree, shape, dtype):
    agree(*random_arrays(rng, dtype, shape, shape, shape[-1:], shape[-1:]))


@pytest.mark.parametrize(
    ("shape", "dtype", "blocks"),
    [((7, 8204), F32, "2"), ((4, 24584), BF16, "4"), ((1, 6661), F16, "2"), ((3, 16388), F32, "4")],
)
def test_a_wide_backward_pass_takes_a_cluster(on_hopper, launched, rng, shape, dtype, blocks):
    arrays = random_arrays(rng, dtype, shape, shape, shape[-1:], shape[-1:])
    assert_both_passes_agree_with_float64(*arrays)
    assert_other_forms_agree_with_float64(*arrays)
    assert re.findall(r"backward_cluster<.*?(\d), (true|false)>", launched()) == [(blocks, "false"), (blocks, "true")]


@given(st.integers(1, 2**14), st.sampled_from([1, 4, 8]))
@settings(derandomize=True, database=None)
def test_only_the_last_pack_of_a_clusters_thread_can_overhang(length, pack_size):
    if not backward_groups(length * pack_size, pack_size) and (
        found := backward_cluster(length * pack_size, pack_size)
    ):
        blocks, groups = found
        longest = -(-length // blocks)
        assert groups.size * (groups.packs - 1) <= length - (blocks - 1) * longest
        assert longest <= groups.size * groups.packs
        assert groups.size <= 512


@pytest.mark.gpu
@pytest.mark.parametrize("seed", range(36))
def test_random_awkward_shapes(seed):
    rng = np.random.default_rng(seed)
    cols = int(2 ** rng.uniform(1, 14)) * (8 if seed % 2 else 1) + (0 if seed % 2 else 1)
    shape = (min(int(rng.integers(1, 2**21 // cols + 2)), 20011), cols)  # so that dbias fits in float16
    arrays = random_arrays(rng, DTYPES[seed % 3], shape, shape, (cols,), (cols,))
    assert_both_passes_agree_with_float64(*arrays)
    assert_other_forms_agree_with_float64(*arrays)


@pytest.mark.gpu
def test_more_elements_than_an_int_can_count(rng):
    rows, cols = 2**21 + 3, 1024
    (row,), x = random_arrays(rng, F16, (cols,)), cp.zeros((rows, cols), F16)
    x[-1] = row
    out, mean, rstd = kl.layer_norm_forward(x)
    assert_close(out[-1], layer_norm_reference(exact(row), 1, 0), F16)
    del out
    assert_close(kl.layer_norm_backward(x, x, None, mean, rstd)[2], exact(row), F16)


@settings(max_examples=200, deadline=None, derandomize=True, database=None)
@given(st.integers(1, 40_000), st.sampled_from([1, 4, 8]), st.sampled_from([forward_groups, backward_groups]))
def test_only_the_last_vector_of_a_thread_can_be_past_the_end(length, pack_size, choose):
    if groups := choose(length * pack_size, pack_size):
        assert groups.size * (groups.packs - 1) < length <= groups.size * groups.packs
        assert groups.size * groups.count in range(32, 1025, 32)


def test_the_backward_reference_is_the_slope_of_the_forward_one(rng):
    dy, x, weight, bias = (rng.standard_normal(shape) for shape in ((3, 5), (3, 5), 5, 5))
    gradients = layer_norm_backward_reference(dy, x, weight, *statistics_reference(x))
    steps = [1e-6 * rng.standard_normal(each.shape) for each in gradients]
    up, down = (
        layer_norm_reference(*(each + sign * step for each, step in zip((x, weight, bias), steps, strict=True)))
        for sign in (1, -1)
    )
    assert (dy * (up - down)).sum() / 2 == pytest.approx(sum(map(np.vdot, gradients, steps)), rel=1e-6)


def test_views_give_the_values_of_their_copies(rng):
    wide, flat, parameters = random_arrays(rng, F32, (24, 10), (121,), (24, 2))
    x, other = wide.T[::2], flat[1:].reshape(5, 24)
    assert_both_passes_agree_with_float64(x, other, parameters[:, 0], parameters[::-1, 1])
    assert_other_forms_agree_with_float64(other, x, flat[1:25], parameters[:, 1])


def test_a_weight_of_two_axes_normalises_both(rng):
    x, dy, weight = random_arrays(rng, F32, (5, 4, 6), (5, 4, 6), (4, 6))
    out, mean, rstd = kl.layer_norm_forward(x, weight)
    flat_dy, flat_x, flat_weight = exact(dy).reshape(5, 24), exact(x).reshape(5, 24), exact(weight).ravel()
    assert_close(out, layer_norm_reference(flat_x, flat_weight, 0).reshape(x.shape), F32)
    expected = layer_norm_backward_reference(flat_dy, flat_x, flat_weight, exact(mean), exact(rstd))[1]
    assert_close(kl.layer_norm_backward(dy, x, weight, mean, rstd)[1], expected.reshape(4, 6), F32)


def test_a_large_mean_does_not_cancel():
    x = cp.asarray([40000, 40001, 40002, 40003], F32)
    assert_close(kl.layer_norm(x, cp.ones(4, F32), cp.zeros(4, F32)), STEPS, F32)


@pytest.mark.parametrize(("cols", "dtype"), [(1, F32), (1, BF16), (7, F32), (772, F32), (331, F16), (32772, F32)])
def test_a_constant_row_gives_exactly_the_bias(rng, cols, dtype):
    weight, bias = random_arrays(rng, dtype, (cols,), (cols,))
    x = cp.asarray(np.repeat([[0], [0.1], [-54321.1]], cols, 1).astype(dtype))
    np.testing.assert_array_equal(exact(kl.layer_norm(x, weight, bias)), np.tile(exact(bias), (3, 1)))


@pytest.mark.parametrize(
    ("dtype", "row", "expected"),
    [  # as PyTorch 2.11 gives on an H100, for the row repeated to a width of 768
        (F16, [65504, -65504, 65504, -65504], [1, -1, 1, -1]),
        (F16, [60000, 60032, 60064, 60096], [-1.3418, -0.44727, 0.44727, 1.3418]),
        (F16, [6e-8, 1.2e-7, 1.8e-7, 2.4e-7], [-2.82526e-5, -9.41753e-6, 9.41753e-6, 2.82526e-5]),
        (F16, [np.inf, 1, 2, 3], [np.nan] * 4),
        (F16, [1, np.nan, 2, 3], [np.nan] * 4),
        (BF16, [1e15, 2e15, 3e15, 4e15], [-1.34375, -0.44922, 0.45508, 1.33594]),
        (BF16, [1e-30, 2e-30, 3e-30, 4e-30], [-4.73317e-28, -1.57772e-28, 1.57772e-28, 4.73317e-28]),
        (BF16, [1e30, 2e30, 3e30, 4e30], [0] * 4),  # the variance overflows float32
        (BF16, [3e38] * 4, [0] * 4),
        (BF16, [3e38, -3e38, 3e38, -3e38], [np.nan] * 4),
    ],
)
def test_the_extremes_of_the_16_bit_types(dtype, row, expected):
    x = cp.asarray(np.tile(row, 192).astype(dtype))
    assert_close(kl.layer_norm(x), np.tile(expected, 192), dtype, atol=0)


def test_rms_norm_does_not_square_in_float16():
    assert_close(kl.rms_norm(cp.asarray([65504, -65504], F16)), [1, -1], F16)


def test_the_backward_pass_gives_the_same_bits_every_time(rng):
    x, dy = random_arrays(rng, F32, (1009, 24), (1009, 24))
    inputs = (dy, x, None, *kl.layer_norm_forward(x)[1:])
    for first, second in zip(kl.layer_norm_backward(*inputs), kl.layer_norm_backward(*inputs), strict=True):
        np.testing.assert_array_equal(exact(first), exact(second))


def test_a_width_of_one_has_no_gradient_but_the_bias(rng):
    x, dy, weight = random_arrays(rng, F32, (9, 1), (9, 1), (1,))
    dx, dweight, dbias = kl.layer_norm_backward(dy, x, weight, *kl.layer_norm_forward(x, weight)[1:])
    assert not exact(dx).any()
    assert not exact(dweight).any()
    assert_close(dbias, exact(dy).sum(0), F32)


@pytest.mark.parametrize(("shape", "weight_shape"), [((0, 5), (5,)), ((3, 0), (0,))])
def test_empty_arrays(shape, weight_shape):
    x = cp.zeros(shape, F32)
    out, mean, rstd = kl.layer_norm_forward(x)
    dx, dweight, _ = kl.layer_norm_backward(x, x, None, mean, rstd)
    assert (out.shape, dx.shape, mean.shape) == (shape, shape, shape[:1])
    assert_close(dweight, np.zeros(weight_shape), F32)


def test_eps_is_inside_the_root():
    assert_close(kl.layer_norm(cp.asarray([-3, 3], F32), eps=16), [-0.6, 0.6], F32)
    assert_close(kl.rms_norm(cp.asarray([3, 3], F32), eps=16), [0.6, 0.6], F32)


def ones(*shape, dtype=F32):
    return cp.ones(shape, dtype)


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda: kl.layer_norm(ones(2, 4), ones(5)), ValueError, r"x has shape \(2, 4\) and weight has shape \(5,\)"),
        (lambda: kl.layer_norm(ones(2, 4), None, ones(2)), ValueError, r"\(2, 4\) and bias has shape \(2,\)"),
        (lambda: kl.layer_norm(ones(2, 4), ones(4), ones(2, 4)), ValueError, r"\(4,\) and bias has shape \(2, 4\)"),
        (lambda: kl.layer_norm(ones(4), ones(4, dtype=F16)), TypeError, "x is float32 and weight is float16"),
        (lambda: kl.layer_norm(ones(4, dtype=float)), TypeError, "x is float64"),
        (lambda: kl.layer_norm(ones(4), np.ones(4, F32)), TypeError, r"cp.asarray\(weight\)"),
        (lambda: kl.layer_norm(ones()), ValueError, "needs an axis"),
        (lambda: kl.rms_norm(ones(4), ones()), ValueError, r"weight has shape \(\)"),
        (lambda: kl.rms_norm(ones(4), eps=-1), ValueError, "as eps, but got -1"),
        (lambda: kl.residual_layer_norm(ones(2, 4), ones(4)), ValueError, r"\(2, 4\) and residual has shape \(4,\)"),
        (lambda: kl.residual_layer_norm(ones(4), None), TypeError, "as residual, but got None"),
        (lambda: kl.layer_norm_backward(ones(4), ones(2, 4), None, ones(2), ones(2)), ValueError, r"dy has shape \(4,"),
        (lambda: kl.layer_norm_backward(ones(2, 4), ones(2, 4), None, ones(4), ones(2)), ValueError, r"\(2,\), but"),
        (lambda: kl.layer_norm_backward(ones(4), ones(4), None, ones(), ones(dtype=F16)), TypeError, "rstd in float32"),
    ],
)
def test_bad_arguments_are_named(call, error, message):
    with pytest.raises(error, match=message):
        call()
