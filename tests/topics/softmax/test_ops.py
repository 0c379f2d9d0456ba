import ml_dtypes
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import kernellab as kl
from kernellab import cp
from kernellab.ops.softmax import cross_entropy_reference, plan, softmax_reference
from kernellab.ops.versions import course_kernel
from kernellab.sim import Geometry

DTYPES = [np.float32, np.float16, ml_dtypes.bfloat16]


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize(
    "shape", [(2, 5), (9, 1), (6, 31), (5, 1025), (3, 4099), (3, 50257), (3, 70001), (2, 140_001), (2, 600_001)]
)
def test_softmax_on_every_version(assert_close, rng, shape, dtype):
    x = (2 * rng.standard_normal(shape)).astype(dtype)
    x[-1, : shape[1] // 2] = -np.inf
    assert_close(kl.softmax(cp.asarray(x)), softmax_reference(x.astype(float)), dtype, atol=0)


@pytest.mark.parametrize(("cols", "dtype"), [(70_001, np.float32), (140_001, ml_dtypes.bfloat16)])
def test_a_wide_row_takes_a_cluster_on_hopper(on_hopper, assert_close, rng, cols, dtype):
    x = (2 * rng.standard_normal((3, cols))).astype(dtype)
    x[-1, : cols // 2] = -np.inf
    with kl.ledger.recording() as entries:
        out = kl.softmax(cp.asarray(x))
    assert kl.device().is_gpu or entries[0].detail.startswith("softmax_cluster")
    assert_close(out, softmax_reference(x.astype(float)), dtype, atol=0)


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("cols", [2, 8, 19, 24, 64])
def test_short_rows_share_a_warp(assert_close, launched, rng, cols, dtype):
    x = (2 * rng.standard_normal((3, 47, cols))).astype(dtype)
    x[-1, :, : cols // 2] = -np.inf
    assert_close(kl.softmax(cp.asarray(x)), softmax_reference(x.astype(float)), dtype, atol=0)
    assert launched().startswith("softmax_short_rows")


@pytest.mark.parametrize(
    ("shape", "axis", "dtype", "kernel"),
    [
        ((91, 3, 3), 1, np.float32, "softmax_columns"),
        ((3, 21, 5, 8), -3, np.float16, "softmax_columns"),
        ((1, 12), 0, np.float32, "softmax_columns"),
        ((2, 1000, 40), 1, ml_dtypes.bfloat16, "softmax_columns"),
        ((130, 37), 0, ml_dtypes.bfloat16, "softmax_columns"),
        ((2, 1100, 20), 1, np.float32, "softmax_segments"),
        ((2200, 33), 0, np.float16, "softmax_segments"),  # with more passes than segments
        ((5, 77, 1), 1, np.float16, "softmax_short_rows"),
        ((2, 300, 1, 1), 1, np.float32, "softmax_warp_registers"),
    ],
)
def test_any_axis_with_no_copy(assert_close, launched, rng, shape, axis, dtype, kernel):
    x = (2 * rng.standard_normal(shape)).astype(dtype)
    np.moveaxis(x, axis, 0)[: shape[axis] // 2, -1] = -np.inf
    assert_close(kl.softmax(cp.asarray(x), axis), softmax_reference(x.astype(float), axis), dtype, atol=0)
    assert kernel in launched()
    assert "map_strided" not in launched()


def test_another_axis_of_a_view(assert_close, rng):
    x = rng.standard_normal((6, 5, 9), np.float32)
    got = kl.softmax(cp.asarray(x).transpose(2, 0, 1)[1::2], 1)
    assert_close(got, softmax_reference(x.astype(float).transpose(2, 0, 1)[1::2], 1), np.float32, atol=0)


@pytest.mark.gpu
@pytest.mark.parametrize(("shape", "axis"), [((2**25 + 3, 64), 1), ((2**15 + 3, 16, 4096), 1), ((2049, 2**20), 0)])
def test_short_rows_and_columns_past_two_to_the_31_elements(shape, axis):
    x = cp.zeros(shape, np.float16)
    x[(-1,) * len(shape)] = 100
    got = kl.softmax(x, axis).reshape(-1)
    assert got[-1] == 1
    assert got[0] == np.float16(1 / shape[axis])


@pytest.mark.parametrize("axis", [0, 1])
def test_softmax_of_special_values_is_pytorchs(axis):
    inf, nan = np.inf, np.nan
    x = [
        [-inf, -inf, 0, 0],
        [3e38, 3e38, -3e38, 0],
        [-3e38, -inf, -3e38, -inf],
        [-inf] * 4,
        [inf, 0, 0, 0],
        [0, nan, 0, 0],
    ]
    expected = [[0, 0, 0.5, 0.5], [0.5, 0.5, 0, 0], [0.5, 0, 0.5, 0], [nan] * 4, [nan] * 4, [nan] * 4]
    x, expected = (np.moveaxis(np.float32(each), 1, axis).copy() for each in (x, expected))
    np.testing.assert_array_equal(kl.softmax(cp.asarray(x), axis).get(), expected)


@given(st.integers(1, 2**21), st.booleans())
@settings(derandomize=True, database=None)
def test_a_plans_threads_have_room_for_the_row(row_bytes, has_clusters):
    chosen = plan(4, row_bytes, has_clusters)
    assert chosen.threads <= 1024
    assert has_clusters or chosen.kernel != "softmax_cluster"
    if chosen.kernel != "softmax_streaming":
        assert chosen.blocks * chosen.threads // 4 * chosen.sizes[0] >= row_bytes // 16


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda: kl.softmax(cp.ones(3, np.int32)), TypeError, "x is int32"),
        (lambda: kl.softmax(cp.ones((2, 3), "f4"), axis=2), ValueError, r"axis=2.*\(2, 3\)"),
    ],
)
def test_bad_input_is_named(call, error, message):
    with pytest.raises(error, match=message):
        call()


@pytest.mark.no_gpu
def test_the_last_block_reaches_past_two_to_the_32_elements():
    """Only the end of the grid runs, so the untouched zeros take no memory."""
    rows, cols = 2**22 + 4, 1024
    x, out = cp.zeros(rows * cols, np.float16), cp.zeros(rows * cols, np.float16)
    x[-cols:] = 1
    kernel, blocks = course_kernel("softmax/09_registers.cu", "softmax_warp_registers<__half, 4>"), rows // 4
    kernel.simulate(Geometry.of(blocks, 128), kernel.bind((out, x, rows, cols)), blocks=range(blocks - 1, blocks))
    assert (out[-cols:].get() == 1 / cols).all()


def test_the_reference_loss_survives_a_huge_maximum():
    losses, _ = cross_entropy_reference(np.full((1, 2), 1e30), np.array([0]), 1)
    np.testing.assert_allclose(losses, np.log(2))


def test_the_framework_takes_any_axis_with_no_copy(launched, rng):
    x = kl.Tensor(rng.standard_normal((3, 21, 8), np.float32), "cuda", requires_grad=True)
    x.softmax(1).backward(np.ones(x.shape, np.float32))
    assert "softmax_columns" in launched()
    assert "Identity" not in launched()
