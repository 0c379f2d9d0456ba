import json

import ml_dtypes
import numpy as np
import pytest
from safetensors import safe_open
from safetensors.numpy import load_file, save_file

import kernellab as kl
from kernellab import cp
from kernellab.errors import ArgumentTypeError, ArgumentValueError, FormatError
from kernellab.ops.matmul import matmul_reference
from kernellab.ops.quantization import launches
from kernellab.ops.quantization.formats import Layout
from kernellab.ops.quantization.reference import dequantize_reference, quantize_reference, to_fp8

F32, F16, BF16 = DTYPES = (np.float32, np.float16, ml_dtypes.bfloat16)
FORMATS = ("int8", "int4", "fp8")
each_format = pytest.mark.parametrize("format", FORMATS)


def normal(rng, *shape, dtype=F32):
    return cp.asarray(rng.standard_normal(shape).astype(dtype))


def weights(rng, k, n, dtype=F32):
    """Every column and every 8 rows have a size of their own, so a wrong scale shows."""
    sizes = rng.uniform(0.2, 2, (k // 8 + 1, n)).repeat(8, 0)[:k]
    return cp.asarray((rng.standard_normal((k, n)) * sizes).astype(dtype))


def exact(array):
    return None if array is None else array.get().astype(float)


def rounded(q):
    return dequantize_reference(*q.downloaded()).astype(float)


def in_fp8(x):
    """Each row rounded, with a scale that is cut to bfloat16."""
    values = x.get().astype(F32)
    scales = np.maximum(abs(values).max(-1, keepdims=True) / F32(448), np.finfo(F32).tiny)
    scales = (scales.view(np.uint32) & 0xFFFF0000).view(F32)
    return to_fp8(values * (1 / scales)).astype(float) * scales


def assert_close(got, expected, terms):
    """To the result's own rounding, and float32's in the sum of `terms`."""
    eps = float(ml_dtypes.finfo(got.dtype).eps)
    assert got.shape == expected.shape
    assert (abs(exact(got) - expected) <= 0.51 * eps * abs(expected) + 1e-6 * terms + 1e-6).all()


def assert_multiplies(x, q, bias=None, activation=None, as_dense=False):
    w = rounded(q).astype(x.dtype).astype(float) if as_dense else rounded(q)
    got = kl.matmul(x, q, bias, activation)
    assert got.dtype == x.dtype
    assert_close(got, matmul_reference(exact(x), w, exact(bias), activation), abs(exact(x)) @ abs(w))


@each_format
@pytest.mark.parametrize(("dtype", "group"), [(F32, None), (F16, 32), (BF16, 24)])
def test_the_kernels_and_numpy_agree_bit_for_bit(rng, format, dtype, group):
    w = weights(rng, 300, 11, dtype)
    w[:, 3], w[:128, 4], w[:, 5] = 0, 0, abs(w[:, 5].astype(F32)).astype(dtype)
    for view in (w, w.T.copy().T, w[::-2, ::-1]):
        q = kl.quantize(view, format, group)
        codes, scales = quantize_reference(view.get(), q.layout)
        np.testing.assert_array_equal(q.codes.get(), codes)
        np.testing.assert_array_equal(exact(q.scales), scales.astype(float))
        np.testing.assert_array_equal(exact(q.dequantize()), rounded(q))
    np.testing.assert_array_equal(exact(q.dequantize(dtype)), rounded(q).astype(dtype).astype(float))


@pytest.mark.parametrize(("format", "share", "bits"), [("int8", 0.009, 8), ("int4", 0.11, 4), ("fp8", 0.028, 8)])
def test_the_error_and_the_size_are_the_formats(rng, format, share, bits):
    w = normal(rng, 512, 16)
    q = kl.quantize(w, format)
    assert 0.6 * share < (exact(q.dequantize()) - exact(w)).std() < share
    assert q.nbytes == w.size * bits // 8 + 2 * 16 * (4 if format == "int4" else 1)
    assert (q.shape, q.format, q.group) == ((512, 16), format, 128 if format == "int4" else 512)


def test_int4_uses_all_sixteen_codes():
    codes = np.arange(-8, 8, dtype=F32)
    w = np.stack([codes, -0.5 * codes], 1)
    np.testing.assert_array_equal(kl.quantize(cp.asarray(w), "int4").dequantize().get(), w)


def test_every_fp8_code_is_unpacked_exactly():
    w = np.arange(256, dtype=np.uint8).view(ml_dtypes.float8_e4m3fn).astype(F32)
    w = np.diag(np.nan_to_num(w))[:, :255] + 0
    w[127] = 448  # so that every scale is 1
    q = kl.quantize(cp.asarray(w), "fp8")
    np.testing.assert_array_equal(q.dequantize().get(), w)
    for dtype in (F16, BF16):
        x = (np.arange(256) != 127).astype(dtype)
        np.testing.assert_array_equal(exact(kl.matmul(cp.asarray(x), q)), x.astype(float) @ w)


@each_format
@pytest.mark.parametrize("dtype", DTYPES)
def test_the_largest_and_smallest_weights_stay_finite(format, dtype):
    info = ml_dtypes.finfo(dtype)
    w = np.array([[info.max, info.smallest_subnormal], [info.min, 0]], dtype)
    back = exact(kl.quantize(cp.asarray(w), format).dequantize(dtype))
    np.testing.assert_allclose(back, w.astype(float), rtol=0.13, atol=float(info.smallest_subnormal))


@each_format
@pytest.mark.parametrize(
    ("m", "k", "n", "dtype", "group"),
    [(1, 300, 19, BF16, None), (13, 2200, 17, F16, 64), (20, 131, 5, BF16, 40), (3, 300, 9, F32, None)],
)
def test_few_rows(rng, format, m, k, n, dtype, group):
    q = kl.quantize(weights(rng, k, n), format, group)
    assert_multiplies(normal(rng, m, k, dtype=dtype), q, as_dense=m > 16)


@pytest.mark.parametrize(("tiles", "format", "m"), [(2, "int4", 19), (2, "int8", 2)])
def test_wide_blocks_go_round_their_stages(rng, monkeypatch, tiles, format, m):
    monkeypatch.setattr(launches, "tiles_a_block", lambda m, n: tiles)
    q = kl.quantize(weights(rng, 4200, 70), format)
    assert_multiplies(normal(rng, m, 4200, dtype=BF16), q, normal(rng, 70, dtype=BF16), "gelu")


def test_many_rows_take_a_dense_gemm(rng):
    q = kl.quantize(weights(rng, 72, 24), "int4", 32)
    assert_multiplies(normal(rng, 2, 70, 72, dtype=BF16), q, normal(rng, 24, dtype=BF16), "gelu_tanh", as_dense=True)


@pytest.mark.parametrize(("m", "k", "n", "sms", "dtype"), [(70, 131, 37, 132, F16), (260, 640, 264, 2, BF16)])
def test_hopper_multiplies_many_rows_in_fp8(rng, monkeypatch, m, k, n, sms, dtype):
    with kl.simulated_arch(90):
        if kl.device().arch != 90:
            pytest.skip("needs Hopper")
        monkeypatch.setattr(type(kl.device()), "sms", lambda _: sms)
        q, bias = kl.quantize(weights(rng, k, n), "fp8"), normal(rng, n, dtype=dtype)
        x = weights(rng, k, m, dtype).T
        x[1] = 0
        seen = in_fp8(x)
        terms = abs(seen) @ abs(rounded(q)) * (250 if kl.device().is_gpu else 1)  # its wgmma keeps about 14 bits
        assert_close(kl.matmul(x, q.with_fp8_activations(), bias), seen @ rounded(q) + exact(bias), terms)


@pytest.mark.parametrize("rows", [64, 65])
def test_activations_are_not_rounded_unasked(rng, rows):
    with kl.simulated_arch(90):
        assert_multiplies(
            normal(rng, rows, 128, dtype=BF16), kl.quantize(weights(rng, 128, 8), "fp8"), as_dense=rows > 64
        )


@pytest.mark.parametrize(
    ("shape", "dtype", "group"), [((3, 131), BF16, None), ((2, 2, 72), F32, 24), ((72,), F16, None)]
)
def test_asked_for_they_are_rounded_whatever_the_kernel(rng, shape, dtype, group):
    x, q = normal(rng, *shape, dtype=dtype), kl.quantize(weights(rng, shape[-1], 5), "fp8", group)
    seen = in_fp8(x).astype(dtype).astype(float)
    assert_close(kl.matmul(x, q.with_fp8_activations()), seen @ rounded(q), abs(seen) @ abs(rounded(q)))


@pytest.mark.parametrize("rows", [3, 70])
def test_a_row_that_is_not_finite_is_not_rounded_to_one_that_is(rng, rows):
    with kl.simulated_arch(90):
        x, q = normal(rng, rows, 128, dtype=BF16), kl.quantize(weights(rng, 128, 8), "fp8").with_fp8_activations()
        x[0, 5], x[1, 9] = np.nan, np.inf
        finite = np.isfinite(exact(kl.matmul(x, q)))
    assert not finite[:2].any()
    assert finite[2:].all()


def test_fp8_activations_need_fp8_weights(rng):
    with pytest.raises(ArgumentValueError, match="these are int8"):
        kl.quantize(weights(rng, 8, 8), "int8").with_fp8_activations()


@pytest.mark.parametrize("dtype", [F32, BF16])
def test_vectors_batches_and_views(rng, dtype):
    q, x = kl.quantize(weights(rng, 40, 6), "int4"), normal(rng, 2, 3, 81, dtype=dtype)
    for view in (x[0, 0, 1:41], x[..., 1::2], x[:, ::-1, :40], x[:0, :, :40]):
        assert_multiplies(view, q, normal(rng, 12, dtype=dtype)[::2])


def test_out_may_be_strided_be_added_to_or_be_the_input(rng):
    q, x = kl.quantize(weights(rng, 16, 16), "int8"), normal(rng, 3, 16)
    product, terms = exact(x) @ rounded(q), abs(exact(x)) @ abs(rounded(q))
    for out in (cp.ones((3, 16), F32), cp.ones((16, 3), F32).T):
        assert kl.matmul(x, q, out=out, accumulate=True) is out
        assert_close(out, product + 1, terms)
    assert_close(kl.matmul(x, q, out=x), product, terms)


@pytest.mark.parametrize(("k", "n"), [(0, 3), (5, 0), (1, 1)])
def test_empty_and_tiny_matrices(rng, k, n):
    q = kl.quantize(normal(rng, k, n), "int4")
    assert q.dequantize().shape == (k, n)
    assert_multiplies(normal(rng, 2, k, dtype=BF16), q, normal(rng, n, dtype=BF16))


@each_format
def test_a_gpu_with_no_mma_has_a_kernel(rng, format):
    with kl.simulated_arch(75):
        assert_multiplies(normal(rng, 5, 200, dtype=BF16), kl.quantize(weights(rng, 200, 7, BF16), format))


def test_weights_more_than_2_to_the_32_elements_apart(rng):
    if kl.device().is_gpu:
        pytest.skip("only the simulator's zeros take no memory")
    far, near = cp.zeros((9, 2**29 + 8), BF16)[:, :: 2**28], weights(rng, 9, 3, BF16)
    far[...] = near
    for spread, packed in ((far, near), (far.T, near.T)):
        np.testing.assert_array_equal(rounded(kl.quantize(spread, "int4")), rounded(kl.quantize(packed, "int4")))


@pytest.mark.parametrize("bad", [np.nan, np.inf, -np.inf])
def test_weights_that_are_not_finite_are_refused(bad):
    w = np.ones((130, 3), F32)
    w[129, 2] = bad
    with pytest.raises(ArgumentValueError, match="finite"):
        kl.quantize(cp.asarray(w), "int4")
    with pytest.raises(ArgumentValueError, match="finite"):
        quantize_reference(w, Layout.of(w.shape, "int4"))


def test_bad_arguments_are_refused(rng):
    w = normal(rng, 64, 4)
    q = kl.quantize(w, "int8")
    for call, error, words in (
        (lambda: kl.quantize(w, "int3"), ArgumentValueError, "int3"),
        (lambda: kl.quantize(w[0], "int4"), ArgumentValueError, "inputs, outputs"),
        (lambda: kl.quantize(w.get(), "int4"), ArgumentTypeError, "cp.asarray"),
        (lambda: kl.quantize(w, "int4", 0), ArgumentValueError, "multiple of 8"),
        (lambda: kl.quantize(w, "int4", 12), ArgumentValueError, "multiple of 8"),
        (lambda: kl.quantize(w, "int4", 32.0), ArgumentTypeError, "whole number"),
        (lambda: kl.quantize(q, "int4"), ArgumentTypeError, "device array"),
        (lambda: q.dequantize(np.int8), ArgumentTypeError, "int8"),
        (lambda: kl.matmul(w, q), ArgumentValueError, "length 4"),
        (lambda: kl.matmul(q, w), ArgumentTypeError, "device array as a"),
        (lambda: kl.matmul(w.T, q, w[:3, 0]), ArgumentValueError, "bias"),
        (lambda: kl.matmul(w.T, q, w[0].astype(F16)), ArgumentTypeError, "one dtype"),
        (lambda: kl.matmul(w.T, q, activation="relu"), ArgumentValueError, "relu"),
    ):
        with pytest.raises(error, match=words):
            call()


@each_format
def test_a_matrix_is_saved_and_loaded(rng, tmp_path, format):
    q = kl.quantize(weights(rng, 200, 5), format, 64)
    q.save(tmp_path / "q.safetensors")
    loaded = kl.load_quantized(str(tmp_path / "q.safetensors"))
    assert loaded.layout == q.layout
    np.testing.assert_array_equal(loaded.dequantize().get(), q.dequantize().get())


@pytest.mark.parametrize(
    ("damage", "words"),
    [
        (lambda header, tensors: header.update(format=2), "format 2.*Upgrade"),
        (lambda header, tensors: header.pop("matrices"), "does not list"),
        (lambda header, tensors: header["matrices"].clear(), "0 matrices"),
        (lambda header, tensors: header["matrices"]["weight"].update(type="int3"), "describes weight"),
        (lambda header, tensors: header["matrices"]["weight"].update(shape=[-1, 5]), "describes weight"),
        (lambda header, tensors: header["matrices"]["weight"].update(group=32), "shape of weight.scales"),
        (lambda header, tensors: tensors.pop("weight.codes"), "damaged"),
        (lambda header, tensors: tensors["weight.scales"].fill(np.inf), "infinity"),
        (lambda header, tensors: tensors["weight.codes"].fill(255), "NaN"),
    ],
)
def test_a_damaged_or_newer_file_is_refused(rng, tmp_path, damage, words):
    kl.quantize(weights(rng, 200, 5), "fp8").save(path := tmp_path / "q.safetensors")
    with safe_open(path, "numpy") as file:
        header, tensors = json.loads(file.metadata()["kernellab.quantized"]), load_file(path)
    damage(header, tensors)
    save_file(tensors, path, {"kernellab.quantized": json.dumps(header)})
    with pytest.raises(FormatError, match=words):
        kl.load_quantized(path)


def test_other_files_are_refused(tmp_path):
    save_file({"x": np.ones(3)}, tmp_path / "floats")
    (tmp_path / "short").write_bytes((tmp_path / "floats").read_bytes()[:-1])
    for name, words in (("floats", "not quantized"), ("short", "damaged"), ("missing", "no file")):
        with pytest.raises(FormatError, match=words):
            kl.load_quantized(tmp_path / name)


@pytest.mark.gpu
@pytest.mark.parametrize("seed", range(30))
def test_random_shapes(seed):
    rng = np.random.default_rng(seed)
    m, k, n = rng.integers(1, 17), rng.integers(1, 5000), rng.integers(1, 15_000 if seed % 2 else 300)
    q = kl.quantize(weights(rng, k, n), FORMATS[seed % 3], (None, 32, 64, 256)[rng.integers(4)])
    assert_multiplies(normal(rng, m, k, dtype=DTYPES[rng.integers(3)]), q)


@pytest.mark.gpu
@pytest.mark.parametrize(("format", "m"), [("int4", 1), ("int8", 16), ("int8", 200), ("fp8", 200)])
def test_a_matrix_of_more_than_2_to_the_32_weights(rng, format, m):
    last = weights(rng, 8192, 8, BF16)
    w = cp.zeros((530_000, 8192), BF16).T
    w[:, -8:] = last
    x = normal(rng, m, 8192, dtype=BF16)
    got, expected = kl.matmul(x, kl.quantize(w, format)), kl.matmul(x, kl.quantize(last, format))
    np.testing.assert_allclose(exact(got[:, -8:]), exact(expected), rtol=2**-7, atol=0.01)
    assert not exact(got[:, :8]).any()
