import math

import ml_dtypes
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import kernellab as kl
from kernellab import cp
from kernellab.ops.elementwise import gelu_reference, sigmoid_reference
from kernellab.ops.rungs import course_kernel
from kernellab.ops.softmax import cross_entropy_reference, plan, softmax_reference
from kernellab.sim import Geometry

DTYPES = [np.float32, np.float16, ml_dtypes.bfloat16]
UNARY = {
    "relu": (kl.relu, lambda x: np.maximum(x, 0)),
    "sqrt": (kl.sqrt, np.sqrt),
    "sigmoid": (kl.sigmoid, sigmoid_reference),
    "gelu": (kl.gelu, lambda x: 0.5 * x * np.vectorize(math.erfc)(-x / math.sqrt(2))),
    "gelu_tanh": (lambda x: kl.gelu(x, approximate="tanh"), gelu_reference),
}


def assert_close(got, expected, dtype, atol=1e-6):
    """Within float32's working error and one rounding to `dtype`."""
    info = ml_dtypes.finfo(dtype)
    assert (got.dtype, got.shape, got.flags.c_contiguous) == (dtype, np.shape(expected), True)
    np.testing.assert_allclose(
        got.get().astype(float), expected, 5e-6 + float(info.eps) / 2, atol + float(info.smallest_subnormal)
    )


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("name", UNARY)
def test_unary(rng, name, dtype):
    function, reference = UNARY[name]
    x = np.concatenate([3 * rng.standard_normal(4099), [0, 20, -20, 100, -100, 6e4, -6e4, np.nan]]).astype(dtype)
    with np.errstate(all="ignore"):
        assert_close(function(cp.asarray(x)), reference(x.astype(float)), dtype)


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize(
    ("function", "reference"), [(kl.add, np.add), (kl.sub, np.subtract), (kl.mul, np.multiply), (kl.div, np.divide)]
)
def test_binary_with_an_equal_shape_a_broadcast_and_a_number(rng, function, reference, dtype):
    a, b = (rng.uniform(0.5, 2, (2, 7, 11)) * rng.choice([-1, 1], (2, 7, 11))).astype(dtype)
    for left, right in ((a, b), (a[:, :1], b[0]), (0.1, b)):
        got = function(*(cp.asarray(side) if np.ndim(side) else side for side in (left, right)))
        assert_close(got, reference(np.float64(left), np.float64(right)), dtype)


@settings(max_examples=25, deadline=None, derandomize=True, database=None)
@given(st.data())
def test_any_view_gives_the_values_of_its_copy(data):
    shape = data.draw(st.lists(st.integers(1, 6), min_size=1, max_size=4))
    index = tuple(data.draw(st.slices(size)) for size in shape)
    order = data.draw(st.permutations(range(len(shape))))
    axis = data.draw(st.integers(-len(shape), len(shape) - 1))
    x = np.random.default_rng(0).standard_normal(shape, np.float32)
    view, exact = cp.asarray(x)[index].transpose(order), x[index].transpose(order).astype(float)
    assert_close(kl.sub(view, kl.relu(view)), np.minimum(exact, 0), np.float32)
    assert_close(kl.softmax(view, axis), softmax_reference(exact, axis) if exact.size else exact, np.float32)


@pytest.mark.parametrize("function", [kl.gelu, kl.softmax, lambda x: kl.add(x, x)])
@pytest.mark.parametrize(
    "make", [lambda xp: xp.arange(9, dtype="f4")[1:], lambda xp: xp.arange(11, dtype="f4")[1:].reshape(2, 5)]
)
def test_an_unaligned_view_gives_the_values_of_an_aligned_copy(function, make):
    np.testing.assert_array_equal(function(make(cp)).get(), function(cp.asarray(make(np).copy())).get())


@pytest.mark.parametrize("function", [kl.relu, kl.softmax, lambda x: kl.mul(x, 2)])
@pytest.mark.parametrize("shape", [(0,), (3, 0), (0, 3)])
def test_empty_arrays(function, shape):
    assert function(cp.empty(shape, np.float32)).shape == shape


def test_arrays_of_no_dimensions():
    x = cp.full((), -3, np.float32)
    assert [(out.shape, float(out)) for out in (kl.relu(x), kl.softmax(x), kl.div(6, x))] == [
        ((), 0),
        ((), 1),
        ((), -2),
    ]


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize(
    "shape", [(2, 5), (9, 1), (6, 31), (5, 1025), (3, 4099), (3, 50257), (3, 70001), (2, 140_001), (2, 600_001)]
)
def test_softmax_on_every_rung(rng, shape, dtype):
    x = (2 * rng.standard_normal(shape)).astype(dtype)
    x[-1, : shape[1] // 2] = -np.inf
    assert_close(kl.softmax(cp.asarray(x)), softmax_reference(x.astype(float)), dtype, atol=0)


def test_softmax_of_special_values_is_pytorchs():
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
    np.testing.assert_array_equal(kl.softmax(cp.asarray(x, np.float32)).get(), expected)


@given(st.integers(1, 2**21), st.booleans())
@settings(derandomize=True, database=None)
def test_a_plans_team_has_room_for_the_row(row_bytes, has_clusters):
    chosen = plan(4, row_bytes, has_clusters)
    assert chosen.threads <= 1024
    assert has_clusters or chosen.kernel != "softmax_cluster"
    if chosen.kernel != "softmax_streaming":
        assert chosen.blocks * chosen.threads // 4 * chosen.sizes[0] >= row_bytes // 16


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda: kl.gelu(cp.ones(3)), TypeError, "x is float64"),
        (lambda: kl.softmax(cp.ones(3, np.int32)), TypeError, "x is int32"),
        (lambda: kl.relu(np.ones(3, np.float32)), TypeError, r"NumPy float32 array.*cp\.asarray"),
        (lambda: kl.add(1, 2), TypeError, "device array as a"),
        (lambda: kl.add(cp.ones(3, "f4"), cp.ones(3, "f2")), TypeError, "a is float32 and b is float16"),
        (lambda: kl.mul(cp.ones((2, 3), "f4"), cp.ones(2, "f4")), ValueError, r"\(2, 3\) and \(2,\)"),
        (lambda: kl.softmax(cp.ones((2, 3), "f4"), axis=2), ValueError, r"axis=2.*\(2, 3\)"),
        (lambda: kl.gelu(cp.ones(3, "f4"), approximate=True), ValueError, "not True"),
    ],
)
def test_bad_input_is_named(call, error, message):
    with pytest.raises(error, match=message):
        call()


@pytest.mark.no_gpu
@pytest.mark.parametrize("name", ["map", "strided", "softmax"])
def test_the_last_blocks_reach_past_two_to_the_32_elements(name):
    """Only the end of the grid runs, so the untouched zeros take no memory."""
    rows, cols = 2**22 + 4, 1024
    n = rows * cols
    x, out = cp.zeros(n, np.float16), cp.zeros(n, np.float16)
    x[-cols:] = 1
    layout = np.array([([n, 1, 1],)], [("fields", "i8", 3)])
    file, kernel, blocks, threads, arguments, expected = {
        "map": ("elementwise/10_map.cu", "map_unary<Relu, __half>", n // 4096, 512, (out, x, n), 1),
        "strided": (
            "elementwise/11_strided.cu",
            "map_strided<Add, __half, __half, __half, 1>",
            n // 1024,
            256,
            (out, x, x, layout, n),
            2,
        ),
        "softmax": (
            "softmax/09_registers.cu",
            "softmax_warp_registers<__half, 4>",
            rows // 4,
            128,
            (out, x, rows, cols),
            1 / cols,
        ),
    }[name]
    kernel = course_kernel(file, kernel)
    kernel.simulate(Geometry.of(blocks, threads), kernel.bind(arguments), blocks=range(blocks - 1, blocks))
    assert (out[-cols:].get() == expected).all()


@pytest.mark.gpu
@pytest.mark.parametrize("cols", [1024, 8192, 100_000, 2**31 + 8])
def test_arrays_past_two_to_the_31_elements(cols):
    if cp.cuda.Device().mem_info[1] < 40 * 2**30:
        pytest.skip("needs 40 GiB")
    x = cp.full((2**31 // cols + 1, cols), -np.inf, np.float16)
    x[:, -2:] = 3
    for function, expected in ((kl.softmax, 0.5), (kl.relu, 3), (lambda x: kl.mul(x, 2), 6)):
        assert bool((function(x)[:, -2:] == expected).all())
    del x
    cp.get_default_memory_pool().free_all_blocks()


def test_the_reference_loss_survives_a_huge_maximum():
    losses, _ = cross_entropy_reference(np.full((1, 2), 1e30), np.array([0]), 1)
    np.testing.assert_allclose(losses, np.log(2))
