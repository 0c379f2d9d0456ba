import ml_dtypes
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import kernellab as kl
from kernellab import cp
from kernellab.errors import ArgumentTypeError, ArgumentValueError
from kernellab.ops import scan
from kernellab.runtime.kernel import Kernel
from kernellab.topics.scan import bench

F32, F16, BF16, I32 = DTYPES = (np.float32, np.float16, ml_dtypes.bfloat16, np.int32)
each_dtype = pytest.mark.parametrize("dtype", DTYPES)
SMALL_TILE = 512


@pytest.fixture
def small_tiles(monkeypatch):
    """Tiles of 512 floats and a window of 64, so that a small array has many of both."""
    monkeypatch.setattr(scan, "_ROW_THREADS", 64)
    monkeypatch.setattr(scan, "_SUM_BYTES_A_THREAD", 32)
    kl.device().plans.clear()
    yield
    kl.device().plans.clear()


def whole_numbers(rng, shape, dtype=F32):
    """None is zero, and float32 adds them exactly, so a single element lost or counted twice shows."""
    return np.asarray(rng.choice([-3, -2, -1, 1, 2, 3], shape)).astype(dtype)


def assert_scans(x, axis=-1):
    out, dtype = kl.cumsum(x, axis), np.int64 if x.dtype == I32 else x.dtype
    assert (out.shape, out.dtype, out.flags.c_contiguous) == (x.shape, dtype, True)
    expected = x.get().astype(float).cumsum(axis).astype(dtype).reshape(x.shape)
    np.testing.assert_array_equal(out.get().astype(float), expected.astype(float))


@each_dtype
@pytest.mark.parametrize(("shape", "axis"), [((40_003,), 0), ((3, 20_001), 1), ((150, 40), 0), ((150, 41), 0)])
def test_each_kernel_at_its_real_size(rng, shape, axis, dtype):
    assert_scans(cp.asarray(whole_numbers(rng, shape, dtype)), axis)


@pytest.mark.parametrize("cols", [1, 2, 3, 5, 127, 128, 129, 255, 256, 511, 512, 513, 1023, 1024, 1025, 1536, 2500])
def test_rows_may_start_anywhere_in_a_tile(rng, small_tiles, cols):
    assert_scans(cp.asarray(whole_numbers(rng, (6000 // cols + 1, cols))))


@pytest.mark.parametrize("shape", [(150 * SMALL_TILE + 1,), (2, 70 * SMALL_TILE + 3)])
def test_rows_longer_than_the_window_of_a_look_back(rng, small_tiles, shape):
    assert_scans(cp.asarray(whole_numbers(rng, shape)))


@pytest.mark.parametrize(
    "shape", [(1, 1, 5), (700, 3, 3), (2, 9, 2052), (3, 70, 100), (1, 9000, 4), (2, 5001, 3), (1, 600, 68)]
)
@pytest.mark.parametrize("dtype", [F32, I32])
def test_columns_in_one_chunk_and_in_many(rng, shape, dtype):
    assert_scans(cp.asarray(whole_numbers(rng, shape, dtype)), axis=1)


@settings(max_examples=40, deadline=None, derandomize=True, database=None)
@given(st.data())
def test_any_view_and_any_axis(data):
    shape = data.draw(st.lists(st.sampled_from([1, 3, 4, 8]), min_size=1, max_size=3))
    index = tuple(data.draw(st.just(slice(None)) | st.slices(size)) for size in shape)
    x = cp.asarray(whole_numbers(np.random.default_rng(0), shape))[index]
    x = x.transpose(data.draw(st.permutations(range(len(shape)))))
    assert_scans(x, data.draw(st.integers(-len(shape), len(shape) - 1)))


@pytest.mark.parametrize("axis", [0, 1])
@pytest.mark.parametrize(
    "view",
    [lambda x: x.T, lambda x: x[::-1, 1:], lambda x: x[:, 4:36], lambda x: cp.broadcast_to(x[0], (30, 40))],
    ids=["transposed", "reversed", "sliced", "broadcast"],
)
def test_a_view_is_not_copied_and_gives_the_bits_of_its_copy(rng, small_tiles, view, axis):
    x = view(cp.asarray(rng.standard_normal((50, 40), F32)))
    with kl.ledger.timeline(estimates=False) as timeline:
        out = kl.cumsum(x, axis)
    assert kl.device().is_gpu or sum("cumsum" in entry.detail for entry in timeline if entry.kind == "launch") == 1
    assert timeline.allocated_bytes < 1.5 * out.nbytes
    np.testing.assert_allclose(out.get(), x.get().astype(float).cumsum(axis), atol=2e-5)
    assert axis == 0 or out.get().tobytes() == kl.cumsum(cp.ascontiguousarray(x)).get().tobytes()


@pytest.mark.skipif(kl.device().is_gpu, reason="only the simulator lets us choose the order of blocks")
def test_the_bits_are_the_same_in_any_order_of_blocks(rng, small_tiles, monkeypatch):
    # The large tiles cancel, so that even sums in double would show where the brackets fell.
    x = rng.standard_normal((40, SMALL_TILE), F32)
    x[1::4, 0] = large = 2.0 ** rng.integers(35, 45, 10)
    x[3::4, 0] = -large
    x, results = cp.asarray(x.ravel()), set()
    for at_once in (1, 3, 7, 40):

        def launch(kernel, geometry, values, _=False, at_once=at_once):
            kernel.simulate(geometry, values, blocks=rng.permutation(geometry.blocks).tolist(), blocks_at_once=at_once)

        monkeypatch.setattr(Kernel, "launch_bound", launch)
        results.add(scan.cumsum.__wrapped__(x).get().tobytes())
    assert len(results) == 1


def test_rounding_does_not_pile_up_from_tile_to_tile(small_tiles):
    x = np.full(200 * SMALL_TILE, 0.1, F32)
    np.testing.assert_allclose(kl.cumsum(cp.asarray(x)).get(), x.cumsum(dtype=float), rtol=3e-7)


@pytest.mark.parametrize("axis", [0, 1])
def test_nan_and_infinity_reach_only_what_follows_them(rng, small_tiles, axis):
    x = whole_numbers(rng, (9, 700))
    x[1, 300], x[4, 699], x[6, 5], x[6, 600] = np.nan, np.inf, np.inf, -np.inf
    with np.errstate(invalid="ignore"):
        assert_scans(cp.asarray(x), axis)


def test_integers_do_not_overflow():
    assert_scans(cp.asarray(np.repeat(I32([2**31 - 1, -(2**31)]), [9000, 20_000])))


@pytest.mark.parametrize("shape", [(), (0,), (3, 0), (0, 3)])
def test_arrays_with_no_dimensions_or_no_elements(shape):
    assert_scans(cp.ones(shape, F32), 0)


def test_a_graph_can_be_replayed(rng, small_tiles):
    x, stream = cp.asarray(whole_numbers(rng, 3000)), cp.cuda.Stream(non_blocking=True)
    kl.cumsum(x)
    cp.cuda.Device().synchronize()
    with stream:
        stream.begin_capture()
        out = kl.cumsum(x)
        graph = stream.end_capture()
        for _ in range(2):
            x *= 2
            graph.launch(stream)
        stream.synchronize()
    np.testing.assert_array_equal(out.get(), x.get().cumsum())


@pytest.mark.parametrize(
    ("make", "axis", "error", "says"),
    [
        (lambda: np.ones(3, F32), 0, ArgumentTypeError, r"cp\.asarray"),
        (lambda: cp.ones(3), 0, ArgumentTypeError, r"float64.*np\.float32"),
        (lambda: cp.ones(3, bool), 0, ArgumentTypeError, r"bool.*np\.int32"),
        (lambda: cp.ones(3, F32), None, ArgumentTypeError, "reshape"),
        (lambda: cp.ones(3, F32), 0.0, ArgumentTypeError, "whole number"),
        (lambda: cp.ones((3, 2), F32), -3, ArgumentValueError, r"axis=-3.*\(3, 2\)"),
    ],
)
def test_bad_arguments_are_explained(make, axis, error, says):
    with pytest.raises(error, match=says):
        kl.cumsum(make(), axis)


@pytest.mark.parametrize("version", scan.ROW_VERSIONS, ids=lambda version: version.name)
@pytest.mark.parametrize("cols", [1, 131, 256])
def test_the_chapters_row_kernels(rng, check_example, version, cols):
    x = whole_numbers(rng, (3, cols))
    check_example(version.file, version.kernel_name, x.cumsum(-1), x, 3, cols)


@pytest.mark.parametrize("work", list(bench.works()), ids=lambda work: work.name)
def test_each_benchmark_is_right_at_a_small_size(rng, work):
    shape = (3001,) if len(work.shapes[0]) == 1 else (12, 20)
    (x,) = work.prepare(cp.asarray(rng.standard_normal(shape).astype(work.dtype)))
    for implementation in work.ours.values():
        np.testing.assert_array_equal(implementation(x).get().astype(float), work.reference(x.get().astype(float)))


@pytest.mark.gpu
def test_the_bits_are_the_same_on_every_run():
    x = cp.random.default_rng(0).standard_normal(2**26, dtype=F32)
    first = kl.cumsum(x)
    assert float(abs(first - x.astype(float).cumsum()).max()) < 0.01
    assert all(bool((kl.cumsum(x) == first).all()) for _ in range(50))


@pytest.mark.gpu
@pytest.mark.parametrize(("shape", "axis"), [((2**31 + 9,), 0), ((2**21 + 1, 1031), 1), ((2**21 + 1, 1032), 0)])
def test_past_two_to_the_31_elements(shape, axis):
    if cp.cuda.Device().mem_info[1] < 40 * 2**30:
        pytest.skip("needs 40 GiB")
    out = kl.cumsum(cp.ones(shape, I32), axis).swapaxes(axis, -1)
    assert bool((out[..., -3:] == cp.arange(shape[axis] - 2, shape[axis] + 1)).all())
    del out
    cp.get_default_memory_pool().free_all_blocks()


@pytest.mark.gpu
@pytest.mark.parametrize("seed", range(24))
def test_random_views_against_pytorch(seed):
    torch, rng = pytest.importorskip("torch"), np.random.default_rng(seed)
    shape = rng.permutation([rng.integers(1, 2**bits) for bits in (3, 7, 14)][seed % 3 :])
    dtype, axis = (torch.float32, torch.float16, torch.bfloat16, torch.int32)[seed % 4], int(rng.integers(len(shape)))
    x = torch.from_numpy(whole_numbers(rng, shape)).cuda().to(dtype)[..., :: rng.integers(1, 3)]
    x = x.permute(*rng.permutation(len(shape)).tolist())
    out = kl.cumsum(x, axis)
    assert torch.equal(out, x.double().cumsum(axis).to(out.dtype))
