"""Vectorized broadcasts, and the sums that undo them. On the simulator every launch runs under the sanitizer."""

import numpy as np
import pytest

import kernellab as kl
from kernellab import cp
from kernellab.ops import elementwise
from kernellab.ops.autograd import sum_to, summed_axes
from kernellab.ops.operands import DTYPES


@pytest.fixture
def at_any_size(monkeypatch):
    monkeypatch.setattr(elementwise, "VECTOR_BROADCASTS", range(1, 2**31))


def random(rng, shape, dtype):
    return np.asarray(rng.standard_normal(shape)).astype(DTYPES[dtype])


@pytest.mark.parametrize(
    ("a_shape", "b_shape", "dtype", "read"),
    [
        ((37, 72), (72,), "bf16", "vector, 2"),
        ((3, 9, 4, 12), (3, 1, 1, 12), "f32", "vector, 3"),
        ((13, 7, 4, 6), (1, 7, 1, 1), "f16", "repeated, 3"),
        ((15, 1, 16), (9, 1), "bf16", "repeated, 3"),
        ((131, 19), (131, 1), "f16", "straddled, 2"),
        ((13, 9, 3, 5), (9, 1, 1), "f32", "straddled, 3"),
        ((331, 7), (331, 1), "f16", "gathered, 2"),
        ((33, 1, 7), (33, 5, 7), "f32", "gathered, 3"),
        ((3,), (), "bf16", "repeated, 1"),
    ],
)
def test_each_way_of_reading(at_any_size, assert_close, launched, rng, a_shape, b_shape, dtype, read):
    a, b = random(rng, a_shape, dtype), random(rng, b_shape, dtype)
    assert_close(kl.sub(cp.asarray(a), cp.asarray(b)), a.astype(float) - b.astype(float), DTYPES[dtype])
    assert f"Read::{read}" in launched()


def test_a_number_keeps_its_precision(at_any_size, assert_close, launched, rng):
    x = random(rng, (35, 67), "f16")
    assert_close(kl.mul(1e-6, kl.mul(cp.asarray(x), 1.0)), x.astype(float) * 1e-6, np.float16, atol=0)
    assert "map_strided" not in launched()


def test_a_view_with_gaps_is_left_to_the_strided_kernel(at_any_size, assert_close, launched, rng):
    a, b = random(rng, (6, 17), "f32"), random(rng, 16, "f32")
    assert_close(kl.add(cp.asarray(a)[:, 1:], cp.asarray(b)), a[:, 1:].astype(float) + b, np.float32)
    assert "map_broadcast" not in launched()


@pytest.mark.parametrize(
    ("whole", "part", "dtype"),
    [
        ((301, 19), (301, 1), "bf16"),
        ((301, 3), (301, 1), "f32"),
        ((7, 77), (7, 1), "f16"),
        ((3, 140, 2, 4), (140, 1, 1), "f16"),  # in one launch, as is the next
        ((2, 270, 5), (270, 1), "f32"),
        ((3, 8), (3, 8), "f32"),
        ((9, 600), (9, 1), "f16"),
        ((2, 9001), (2, 1), "f32"),  # in segments
        ((3, 5, 7, 12), (3, 1, 1, 12), "f32"),
        ((2, 2100, 40), (2, 1, 40), "bf16"),  # in segments
        ((5, 6, 4, 6), (1, 6, 1, 1), "f16"),
        ((4, 3, 1, 5, 2, 7), (3, 1, 1, 2, 1), "bf16"),
        ((2500, 3), (3,), "f32"),
    ],
)
def test_sums_along_any_axes_with_no_copy(assert_close, launched, rng, whole, part, dtype):
    x = random(rng, whole, dtype)
    expected = x.astype(float).sum(summed_axes(whole, part)).reshape(part)
    assert_close(sum_to(cp.asarray(x), part), expected, DTYPES[dtype], atol=1e-6 * (x.size / expected.size) ** 0.5)
    assert "_sums<" in launched()
    assert "map_strided" not in launched()


@pytest.mark.parametrize(
    ("whole", "part", "dtype"),
    [((4200, 72), (72,), "bf16"), ((2, 1100, 12), (2, 1, 12), "f32"), ((300, 45), (45,), "f16")],
)
def test_a_cluster_sums_columns_in_one_launch(on_hopper, assert_close, launched, rng, whole, part, dtype):
    x = random(rng, whole, dtype)
    got = sum_to(cp.asarray(x), part)
    assert_close(got, x.astype(float).sum(-2).reshape(part), DTYPES[dtype], atol=1e-6 * whole[-2] ** 0.5)
    assert launched().count("_sums<") == 1
    assert any("-DCLUSTER_BLOCKS" in str(options) for _, options, _ in kl.device().launched)


def test_partial_sums_are_not_rounded_to_sixteen_bits():
    x = np.full((2, 3, 8), 60000, np.float16)
    x[1] *= -1
    np.testing.assert_array_equal(sum_to(cp.asarray(x), (3, 1)).get(), np.zeros((3, 1)))


@pytest.mark.gpu
@pytest.mark.parametrize("rows", [2**15 - 1, 2**15 + 1])
def test_on_either_side_of_two_to_the_31_elements(rows):
    x, column = cp.zeros((rows, 2**8, 2**8), np.float16), cp.zeros((rows, 1, 1), np.float16)
    column[-1] = 2**-8
    total = kl.add(x, column)
    for shape, expected in (((rows, 1, 1), 2**8), ((rows, 1, 2**8), 1)):
        sums = sum_to(total, shape).get()
        assert (sums[-1] == expected).all()
        assert not sums[:-1].any()
