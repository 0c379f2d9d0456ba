"""The implicit GEMM and the depthwise kernel. On the simulator every launch here runs under the sanitizer."""

import numpy as np
import pytest

import kernellab as kl
from kernellab import cp
from kernellab.ops.conv_bn import choice, implicit
from kernellab.ops.conv_bn.reference import conv2d_reference, conv_transpose2d_reference, prelu_reference
from kernellab.ops.conv_bn.tiling import Sizes
from kernellab.ops.operands import DTYPES


@pytest.fixture
def kernels(monkeypatch, launched):
    """Treats every convolution as large, and gives a function that names the kernels launched so far."""
    monkeypatch.setattr(choice, "SMALL", 0)
    monkeypatch.setattr(choice, "gemm_beats_halo", lambda *_: True)
    return launched


@pytest.fixture
def check(rng, assert_close):
    def run(dtype, x_shape, weight_shape, transposed=False, fused=True, **settings):
        def random(shape):
            return rng.standard_normal(shape, np.float32).astype(DTYPES[dtype]).astype(np.float64)

        def on_device(values):
            """Every other element of a larger array, half of the time."""
            values = values.astype(DTYPES[dtype])
            return cp.asarray(values.repeat(2, -1))[..., ::2] if rng.integers(2) else cp.asarray(values)

        x, weight = random(x_shape), random(weight_shape)
        expected = (conv_transpose2d_reference if transposed else conv2d_reference)(x, weight, **settings)
        if fused:
            (bias, slope), residual = random((2, expected.shape[1])), random(expected.shape)
            expected = prelu_reference(expected + bias[:, None, None] + residual, slope)
            arrays = {"bias": bias, "slope": slope, "residual": residual}
            settings |= {"activation": "prelu"} | {name: on_device(values) for name, values in arrays.items()}
        got = (kl.conv_transpose2d if transposed else kl.conv2d)(on_device(x), on_device(weight), **settings)
        assert_close(got, expected, DTYPES[dtype], atol=2e-6 * weight.size / expected.shape[1] + 2e-6)

    return run


def random_case(seed, most_side, most_channels):
    rng = np.random.default_rng(seed)

    def two(least, most):
        return tuple(rng.integers(least, most + 1, 2).tolist())

    kind = ("forward", "transposed", "depthwise")[seed % 3]
    taps, stride, dilation = two(1, 4), two(1, 3), (1, 1) if kind == "depthwise" else two(1, 2)
    groups, ins, outs = int(rng.integers(1, 3)), int(most_channels ** rng.random()), two(16, most_channels)[0]
    if kind == "depthwise":
        groups, ins, outs = outs, 1, 1
    settings = {"stride": stride, "padding": two(0, 2), "dilation": dilation, "groups": groups}
    weight = (groups * outs, ins, *taps)
    if kind == "transposed":
        weight = (groups * ins, outs, *taps)
        settings |= {"transposed": True, "output_padding": tuple(rng.integers(stride).tolist())}
    x = (two(1, 3)[0], groups * ins, *two(7, most_side))
    return (list(DTYPES)[seed // 3 % 3], x, weight), settings | {"fused": bool(seed % 2)}


@pytest.mark.parametrize("seed", range(1, 10))
def test_random_convolutions(check, kernels, seed):
    arguments, settings = random_case(seed, 9, 24)
    check(*arguments, **settings)
    assert ("conv_depthwise" if seed % 3 == 2 else "conv_implicit") in kernels()


@pytest.mark.no_gpu
@pytest.mark.parametrize(
    ("dtype", "images", "ins", "outs", "side", "taps", "is_gemm"),
    [
        ("bf16", 32, 128, 128, 28, 3, True),
        ("f16", 32, 16, 96, 112, 1, True),
        ("f32", 32, 512, 128, 28, 1, True),
        ("f32", 32, 128, 128, 28, 3, False),  # no tensor cores to gain
        ("bf16", 64, 16, 32, 64, 3, False),  # too few weights to repay the repacking
        ("f16", 1, 512, 512, 7, 3, False),  # too few tiles
        ("f32", 1, 1024, 256, 14, 1, False),
        ("f16", 2, 320, 4, 64, 3, False),  # too few filters
    ],
)
def test_the_halo_keeps_what_it_does_well(dtype, images, ins, outs, side, taps, is_gemm):
    sizes = Sizes(images, 1, ins, outs, *[side] * 4, taps, taps, 1, 1, taps // 2, taps // 2, 1, 1)
    with kl.simulated_arch(90):
        assert choice.gemm_beats_halo(sizes, DTYPES[dtype]) == is_gemm


@pytest.mark.gpu
@pytest.mark.parametrize("seed", range(45))
def test_large_random_convolutions(check, seed):
    arguments, settings = random_case(seed, 64, 300)
    check(*arguments, **settings)


@pytest.mark.parametrize("tile", [*implicit.TENSOR_CORE_TILES, implicit.HOPPER_TILE], ids=str)
def test_each_tile_on_hopper_with_ragged_edges(on_hopper, check, kernels, monkeypatch, tile):
    monkeypatch.setattr(implicit, "tile_for", lambda *_: tile)
    check("f16", (2, 35, 10, 10), (tile.filters + 3, 35, 3, 3), padding=1)
    assert "Form::forward" in kernels()


@pytest.mark.parametrize(
    ("arch", "dtype", "tile"),
    [
        (90, "bf16", implicit.TENSOR_CORE_TILES[1]),
        (80, "f16", implicit.TENSOR_CORE_TILES[1]),
        (80, "bf16", implicit.TENSOR_CORE_TILES[0]),
        (75, "f32", implicit.FLOAT_TILES[0]),
    ],
)
@pytest.mark.no_gpu
def test_a_pointwise_convolution_is_read_in_place(check, kernels, monkeypatch, arch, dtype, tile):
    monkeypatch.setattr(implicit, "tile_for", lambda *_: tile)
    with kl.simulated_arch(arch):
        check(dtype, (7, 2 * 72, 4, 6), (2 * 19, 72, 1, 1), groups=2)
    assert "Form::pointwise" in kernels()
    assert "conv_repack" not in kernels()


@pytest.mark.no_gpu
def test_without_tensor_cores_sixteen_bits_are_repacked_as_floats(check, kernels):
    with kl.simulated_arch(75):
        check("f16", (2, 9, 5, 6), (9, 17, 4, 4), transposed=True, stride=2, padding=1)
    assert "conv_implicit<__half, float" in kernels()


def test_a_stem_and_a_shortcut_are_gathered_as_they_are_repacked(on_hopper, check, kernels):
    check("bf16", (2, 3, 13, 17), (16, 3, 7, 7), stride=2, padding=3, dilation=(1, 2))
    check("bf16", (2, 70, 13, 17), (16, 70, 1, 1), stride=(2, 3), padding=1)
    assert "conv_repack<__nv_bfloat16, __nv_bfloat16, 7>" in kernels()


def test_a_phase_with_no_taps_still_gets_its_epilogue(check, kernels):
    check("f32", (1, 5, 4, 3), (5, 16, 1, 3), transposed=True, stride=(3, 4), dilation=2, output_padding=(2, 1))
    assert "Form::transposed" in kernels()


@pytest.mark.parametrize(("width", "side", "stride"), [(16, 3, 2), (6, 5, 1)])
def test_depthwise_with_vectors(check, kernels, width, side, stride):
    check("f16", (2, 3, 11, width), (3, 1, side, side), stride=stride, padding=side // 2, groups=3)
    assert "conv_depthwise" in kernels()


def test_a_batch_too_large_to_index_is_cut_up(on_hopper, check, kernels, monkeypatch):
    monkeypatch.setattr(implicit, "MOST_ELEMENTS", 1000)
    check("bf16", (5, 8, 5, 5), (16, 8, 1, 3), padding=(0, 1))
    assert "conv_implicit" in kernels()


@pytest.mark.parametrize(("transposed", "channels"), [(False, 3), (False, 9), (True, 9)])
def test_a_nan_reaches_only_its_own_windows(on_hopper, kernels, transposed, channels):
    x = np.zeros((2, channels, 6, 7), np.float16)
    x[0, 0, 0, 0] = x[1, -1, 3, 6] = np.nan
    weight = np.ones((channels, 16, 3, 3) if transposed else (16, channels, 3, 3), np.float16)
    got = (kl.conv_transpose2d if transposed else kl.conv2d)(cp.asarray(x), cp.asarray(weight), None, 2, 1)
    expected = (conv_transpose2d_reference if transposed else conv2d_reference)(x, weight, None, 2, 1)
    np.testing.assert_array_equal(got.get(), expected)
    assert "conv_implicit" in kernels()


@pytest.mark.gpu
@pytest.mark.parametrize(("side", "groups"), [(3, 1), (1, 1), (3, 32)])
def test_past_two_to_the_31_elements(assert_close, rng, side, groups):
    image = rng.standard_normal((1, 32, 128, 128)).astype(np.float16)
    weight = rng.standard_normal((32, 32 // groups, side, side)).astype(np.float16)
    x = cp.zeros((2**12 + 3, *image.shape[1:]), np.float16)
    x[-1:] = cp.asarray(image)
    got = kl.conv2d(x, cp.asarray(weight), padding=side // 2, groups=groups)
    expected = conv2d_reference(image.astype(float), weight.astype(float), padding=side // 2, groups=groups)
    assert_close(got[-1:], expected, np.float16, atol=1e-3)
    assert not got[:3].get().any()


@pytest.mark.parametrize(("arch", "dtype", "side", "taps"), [(80, "f32", 7, 1), (80, "f32", 4, 3), (75, "f16", 5, 1)])
@pytest.mark.no_gpu
def test_a_long_sum_with_few_tiles_is_split(check, kernels, arch, dtype, side, taps):
    with kl.simulated_arch(arch):
        check(dtype, (2, 2 * (ins := 4 * (100 // taps**2)), side, side), (2 * 19, ins, taps, taps), groups=2)
    assert "conv_sum_splits" in kernels()


@pytest.mark.parametrize("tile", implicit.FLOAT_TILES, ids=str)
def test_float32_planes_of_any_area_are_read_in_place(check, kernels, monkeypatch, tile):
    monkeypatch.setattr(implicit, "tile_for", lambda *_: tile)
    check("f32", (3, 2 * 36, 7, 7), (2 * 19, 36, 1, 1), groups=2)
    assert "Form::ragged_pointwise" in kernels()
    assert "conv_repack" not in kernels()


@pytest.mark.no_gpu
@pytest.mark.parametrize(("ins", "outs", "side", "is_split"), [(2048, 512, 7, True), (1024, 256, 14, False)])
def test_it_splits_only_where_the_sms_would_be_uneven(ins, outs, side, is_split):
    sizes, dtype = Sizes(32, 1, ins, outs, *[side] * 4, 1, 1, 1, 1, 0, 0, 1, 1), DTYPES["f32"]
    assert (implicit.splits_for(sizes, False, dtype) > 1) == is_split
