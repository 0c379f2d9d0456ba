"""Decoding's matmuls on int4 weights, and a large one in fp8."""

import importlib
from collections.abc import Callable, Iterator, Mapping
from functools import partial
from typing import Any

import numpy as np
from ml_dtypes import bfloat16

from kernellab.bench.runner import has_peers
from kernellab.bench.work import Contender, Trial, WrongResultError
from kernellab.ops.matmul import matmul
from kernellab.ops.quantization import VERSIONS, launches, quantize
from kernellab.ops.quantization.matrix import QuantizedMatrix
from kernellab.ops.quantization.reference import FP8_MAX, INT4_BIAS
from kernellab.ops.versions import device_runs
from kernellab.runtime.arguments import Array
from kernellab.runtime.device import array_module, device
from kernellab.topics.quantization.inputs import GROUP

Launches = Mapping[str, Callable[[], Any]]

_EAGER = ("torch/eager", "torch/eager+graph")
# Of the result's root mean square. A peer rounds each weight to bfloat16, or may break a tie in x the other way.
_TYPICAL_ERROR, _LARGEST_ERROR = 0.01, 0.15


def _operands(m: int, n: int, k: int, format: str) -> tuple[Array, QuantizedMatrix]:
    cp = array_module()
    rng = (cp if device().is_gpu else np).random.default_rng(0)  # NumPy takes seconds over matrices of this size
    x, w = (cp.asarray(rng.standard_normal(shape, dtype=np.float32)).astype(bfloat16) for shape in ((m, k), (n, k)))
    return x, quantize(w.T, format)


def _peers() -> Any:
    return importlib.import_module("kernellab.bench.peers")


def _verified(ours: Launches, theirs: Launches, expected: Array) -> Iterator[Contender]:
    size = float((expected * expected).mean()) ** 0.5
    for impl, launch in {**ours, **theirs}.items():
        got = launch() if impl in ours else _peers().as_arrays(launch())[0]
        errors = abs(got.astype(np.float32).reshape(expected.shape) - expected) / size
        typical, largest = float((errors * errors).mean()) ** 0.5, float(errors.max())
        if not (typical <= _TYPICAL_ERROR and largest <= _LARGEST_ERROR):
            raise WrongResultError(f"{impl} is off by {typical:.2%}, and at most by {largest:.2%}. Nothing was saved.")
        yield Contender(impl, launch)


def _gemvs(x: Array, q: QuantizedMatrix, nibbles: Array) -> Launches:
    cp, (k, n) = array_module(), q.shape
    signed = nibbles ^ INT4_BIAS  # the lab's are in two's complement
    weights = cp.ascontiguousarray(signed[:, ::2] | signed[:, 1::2] << 4), q.scales.astype(np.float32).T.copy()

    def run(kernel: Any) -> Array:
        out = cp.empty(n, np.float32)
        kernel.run(out, x, *weights, n, k)
        return out

    return {f"kernellab/{version.name}": partial(run, version.kernel()) for version in VERSIONS}


def _int4_peers(x: Array, q: QuantizedMatrix, nibbles: Array) -> Launches:
    """PyTorch's int4 kernel on the same codes and scales, and cuBLAS on those weights in bfloat16."""
    torch, peers = importlib.import_module("torch"), _peers()
    pairs = array_module().ascontiguousarray(nibbles[:, ::2] << 4 | nibbles[:, 1::2])
    packed = torch._convert_weight_to_int4pack(torch.from_dlpack(pairs), 8)
    scales = peers.as_tensor(q.scales)
    scales_and_zeros = torch.stack([scales, torch.zeros_like(scales)], -1)
    dense = peers.as_tensor(q.dequantize(bfloat16).T)

    def in_int4(torch: Any, x: Any) -> Any:
        return torch._weight_int4pack_mm(x, packed, GROUP, scales_and_zeros)

    in_bfloat16 = peers.prepared("cublas", lambda: partial(torch.matmul, peers.as_tensor(x), dense.T))
    return dict([*peers.variants(in_int4, [x], compiled=False), *in_bfloat16])


def int4_matmuls(m: int, n: int, k: int) -> Iterator[Contender]:
    """k is a multiple of the group."""
    x, q = _operands(m, n, k, "int4")
    w, scales = q.dequantize(), q.scales.astype(np.float32).T
    nibbles = (w.T.reshape(n, -1, GROUP) / scales[..., None] + (INT4_BIAS + 0.5)).astype(np.uint8).reshape(n, k)
    ours: Launches = {"kernellab": partial(matmul, x, q), **(_gemvs(x, q, nibbles) if m == 1 else {})}
    theirs = _int4_peers(x, q, nibbles) if has_peers() else {}
    yield from _verified(ours, theirs, x.astype(np.float64) @ w.astype(np.float64))


def _fp8_peers(x: Array, q: QuantizedMatrix, rounded: tuple[Array, Array] | None) -> Launches:
    """A scale for each row and each column, and the accumulation that promotes its sums, as ours has."""
    torch, peers = importlib.import_module("torch"), _peers()
    w, w_scales = torch.from_dlpack(q.codes).view(torch.float8_e4m3fn).T, peers.as_tensor(q.scales).float()

    def multiply(codes: Any, scales: Any) -> Any:
        return torch._scaled_mm(codes, w, scales, w_scales, out_dtype=torch.bfloat16, use_fast_accum=False)

    def round_and_multiply(torch: Any, x: Any) -> Any:
        exact = x.abs().amax(1, keepdim=True).float() / FP8_MAX
        scales = (exact.view(torch.int32) & -(2**16)).view(torch.float32)  # cut to bfloat16, as ours are
        return multiply((x.float() * (1 / scales)).clamp(-FP8_MAX, FP8_MAX).to(torch.float8_e4m3fn), scales)

    if rounded is None:
        return dict(peers.variants(round_and_multiply, [x]))
    tensors = [torch.from_dlpack(rounded[0]).view(torch.float8_e4m3fn), peers.as_tensor(rounded[1]).float()[:, None]]
    return dict(peers.prepared("torch/eager", lambda: partial(multiply, *tensors)))


def fp8_matmuls(m: int, n: int, k: int, rounds_x: bool) -> Iterator[Contender]:
    """Without `rounds_x`, x is in fp8 already, and the GEMM is timed alone. Only Hopper has our kernel."""
    if not device_runs(launches.FP8_HOPPER):
        return
    cp, (x, q) = array_module(), _operands(m, n, k, "fp8")
    rounded = launches.rows_to_fp8(x)

    def gemm_alone() -> Array:
        out = cp.empty((m, n), bfloat16)
        launches.run_fp8_gemm(out, *rounded, q.codes, q.scales)
        return out

    seen = quantize(x.T, "fp8").dequantize().T.astype(np.float64)  # by another kernel than the one that is timed
    ours: Launches = {"kernellab": partial(matmul, x, q.with_fp8_activations()) if rounds_x else gemm_alone}
    theirs = _fp8_peers(x, q, None if rounds_x else rounded) if has_peers() else {}
    yield from _verified(ours, theirs, seen @ q.dequantize().astype(np.float64))


def works() -> Iterator[Trial]:
    for m, n, k in ((1, 28672, 8192), (16, 28672, 8192), (1, 8192, 28672), (1, 4096, 4096)):
        versions = [f"kernellab/{version.name}" for version in VERSIONS if m == 1]
        impls = ("kernellab", *versions, *_EAGER, "cublas")
        size = n * k // 2 + 2 * (n * k // GROUP + m * k + m * n)
        yield Trial(f"matmul_int4/{m}x{n}x{k}/bf16", impls, partial(int4_matmuls, m, n, k), size)
    side = 8192
    for name, rounds_x, peers in (("matmul_fp8", True, ["torch/compile+graph"]), ("matmul_fp8_gemm", False, [])):
        contenders = partial(fp8_matmuls, side, side, side, rounds_x)
        yield Trial(f"{name}/{side}x{side}x{side}/bf16", ("kernellab", *_EAGER, *peers), contenders, flops=2 * side**3)
