"""The timed launches. The versions of a job do the same work on the same arguments, so they can be ranked."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path
from typing import Any

import numpy as np
from ml_dtypes import bfloat16

import kernellab as kl
from kernellab.ops.attention import general, hopper
from kernellab.ops.attention.problem import Problem
from kernellab.ops.matmul import matmul_by
from kernellab.ops.tensor_cores import hopper as persistent
from kernellab.ops.versions import course_kernel
from kernellab.paths import KERNELS
from kernellab.runtime import cpp
from kernellab.runtime.arguments import Array
from kernellab.runtime.device import array_module, device
from kernellab.runtime.kernel import Kernel, Source
from kernellab.runtime.tensor_map import panel_map

Version = Callable[..., object]
MI = 2**20


@dataclass(frozen=True)
class Job:
    name: str
    arguments: Callable[[], Sequence[Any]]
    versions: Sequence[Version]


def floats(*shape: int, dtype: Any = np.float32) -> Array:
    """Random, since a GPU's speed depends on its power. On the simulator a large one is zeros, which take no memory."""
    cp = array_module()
    if not device().is_gpu:
        if math.prod(shape) > 8 * MI:
            return cp.zeros(shape, dtype)
        return cp.asarray(np.resize(np.random.default_rng(0).standard_normal(MI + 1, np.float32).astype(dtype), shape))
    return cp.random.default_rng(0).standard_normal(shape, dtype=np.float32).astype(dtype, copy=False)


def ids(count: int, below: int) -> Array:
    return array_module().asarray(np.random.RandomState(0).randint(0, below, count, np.int32))


def zeros(count: int, dtype: Any) -> Array:
    return array_module().zeros(count, dtype)


halves, brains = partial(floats, dtype=np.float16), partial(floats, dtype=bfloat16)


@cache
def _kernels() -> dict[str, Callable[[], Kernel]]:
    found: dict[str, Callable[[], Kernel]] = {}
    for path in sorted(KERNELS.glob("*/*.cu")):
        for name in cpp.kernel_names(path.read_text(encoding="utf-8")):
            found.setdefault(name, partial(course_kernel, f"{path.parent.name}/{path.name}", name))
    for path in Path(__file__).with_name("kernels").glob("*.cu"):
        source = Source(path.read_text(encoding="utf-8"), caches_ptx=True)
        found |= {name: cache(partial(Kernel, source, name)) for name in cpp.kernel_names(source.text)}
    return found


def _run(name: str, *arguments: Any) -> None:
    base, _, template = name.removesuffix(">").partition("<")
    kernel = _kernels()[base]()
    (kernel[template] if template else kernel).run(*arguments)


def _each(name: str, sizes: Sequence[Any], arguments: Callable[..., Sequence[Any]], *versions: Any) -> Iterator[Job]:
    """A job for each size. A version is a function, or a string of kernels' names."""
    listed = [
        each
        for version in versions
        for each in ([partial(_run, one) for one in version.split()] if isinstance(version, str) else [version])
    ]
    for size in (each if isinstance(each, tuple) else (each,) for each in sizes):
        yield Job(f"{name}/{'x'.join(map(str, size))}", partial(arguments, *size), listed)


def _general_kernels() -> Iterator[Job]:
    f = floats
    yield from _each(
        "read strided", [(8 * MI, s) for s in (1, 2, 8, 32)], lambda n, s: (f(n), f(n * s), n, s), "copy_strided"
    )
    yield from _each(
        "write strided", [(8 * MI, s) for s in (2, 8, 32)], lambda n, s: (f(n * s), f(n), n, s), "write_strided"
    )
    copies = "copy_one_in_flight copy_four_in_flight copy_packs_in_flight"
    yield from _each("copy", [(32 * MI, b) for b in (16, 128, 512, 2048)], lambda n, b: (f(n), f(n), n, b), copies)
    yield from _each("add", [4096, MI, 64 * MI], lambda n: (f(n), f(n), f(n), n), "add_tiny_blocks add_large_blocks")
    yield from _each("options", [16 * MI], lambda n: (f(n), f(n), f(n), n), "black_scholes")
    tables = [(8 * MI, t) for t in (4096, MI, 128 * MI)]
    yield from _each("gather", tables, lambda n, t: (f(n), f(t), ids(n, t), n), "gather")
    yield from _each("scatter", tables[1:], lambda n, t: (f(t), f(n), ids(n, t), n), "scatter")
    yield from _each("rows", [(32768, 768)], lambda n, w: (f(n, w), f(50257, w), ids(n, 50257), n, w), "gather_rows")
    yield from _each("particles", [8 * MI], lambda n: (f(8 * n), n), "move_structs move_arrays")
    yield from _each("stencil", [1024, 8192], lambda n: (f(n, n), f(n, n), n), "stencil_2d stencil_2d_by_columns")
    yield from _each("volume", [128, 384], lambda n: (f(n**3), f(n**3), n), "stencil_3d stencil_3d_marching")
    yield from _each("blur", [(4096, 1), (2048, 7)], lambda n, r: (f(n, n), f(n, n), n, r), "blur blur_tiled")
    sparse = [(MI, 8), (65536, 256)]
    yield from _each("spmv", sparse, lambda n, e: (f(n), f(n * e), ids(n * e, n), f(n), n, e), "spmv_thread spmv_warp")
    ordered = partial(array_module().arange, dtype=np.float32)
    yield from _each("search", [(MI, MI)], lambda n, t: (ids(n, 1), ordered(t), ids(n, t), n, t), "binary_search")
    yield from _each("rope", [(8192, 4096)], lambda t, w: (halves(t, w), f(64), t, w), "rope")
    sums = "sum_modulo sum_conflicted sum_sequential sum_by_warps sum_coarsened sum_atomic sum_tree sum_array"
    yield from _each("sum", [MI, 32 * MI], lambda n: (f(n // 256), f(n), n), sums)
    bins = [(16 * MI, b) for b in (4, 256, 8192)]
    yield from _each("count", bins, lambda n, b: (ids(b, 1), ids(n, b), n, b), "histogram_global histogram_private")
    yield from _each("weigh", bins, lambda n, b: (f(b), f(n), ids(n, b), n, b), "weigh_global weigh_private")
    yield from _each("scan", [32 * MI], lambda n: (f(n), f(n), n), "scan_doubling scan_shuffling")
    yield from _each("sort", [8 * MI], lambda n: (f(n), f(n), n), "bitonic_block")
    layers = [(4096, 4096), (28672, 8192)]
    yield from _each("gemv", layers, lambda r, c: (f(r), f(r, c), f(r), r, c), "gemv_thread gemv_warp gemv_columns")

    def quantized(rows: int, cols: int) -> Sequence[Any]:
        return f(rows), zeros(rows * cols // 2, np.uint8), halves(rows * cols // 128), halves(cols), rows, cols

    yield from _each("int4", layers, quantized, "int4_thread int4_bytes int4_words int4_packs")
    series = [(8192, 4096), (2 * MI, 240)]
    for names in ("horner horner_double", "sines_exact sines_fast", "continued_fraction", "xorshift", "remainders"):
        yield from _each(names.split()[0], series, lambda n, t: (f(n), f(n), n, t), names)
    for names in ("four_branches", "local_table", "sums_in_registers sums_spilled sums_spilled_a_little"):
        yield from _each(names.split()[0], [(MI, 1920)], lambda n, t: (f(n), f(n), n, t), names)
    yield from _each("banks", [(MI, s) for s in (1, 4, 32)], lambda n, s: (f(n), f(n), n, s), "shared_strided")
    yield from _each("mandelbrot", [(4096, 256)], lambda n, most: (zeros(n * n, np.int32), n, most), "mandelbrot")
    yield from _each("nbody", [4096, 65536], lambda n: (f(n), f(n, 4), n), "nbody_global nbody_tiled")
    pairs = [(64, 2048, 16384), (256, 256, 4096)]
    yield from _each(
        "pairs", pairs, lambda m, n, w: (f(m, n), f(m, w), f(n, w), m, n, w), "pairs_by_rows pairs_in_bands"
    )


def _fastest_persistent(_: Array, left: Array, right: Array, *__: int) -> None:
    """By a fixed plan, so that the recorded launch stays the same when `kl.matmul` chooses another."""
    plan = persistent.Plan(64) if len(left) <= 1024 else persistent.Plan(256, blocks=2)
    matmul_by(partial(persistent.run, chosen=plan), left, right)


def _with_maps(name: str, out: Array, a: Array, b: Array, *sizes: int) -> None:
    _run(name, out, *(panel_map(each, each.shape, each.shape[1:], 64) for each in (a, b)), *sizes)


def _attention(version: Callable[..., None], q: Array, k: Array, v: Array, causal: bool) -> None:
    version(Problem(q, k, v, causal, 0.1), array_module().empty_like(q), floats(*q.shape[:3]))


def _course_kernels() -> Iterator[Job]:
    f, b = floats, brains
    axpy = "axpy_many_blocks axpy_grid_stride axpy_four_each"
    yield from _each("axpy", [64 * MI], lambda n: (f(n), 2.0, f(n), f(n), n), axpy)
    yield from _each("axpy", [65536], lambda n: (f(n), 2.0, f(n), f(n), n), f"axpy_one_thread {axpy}")
    yield from _each("gelu", [64 * MI], lambda n: (f(n), f(n), n), "gelu_chunked gelu_coalesced gelu_packed")
    yield from _each("gelu16", [64 * MI], lambda n: (b(n), b(n), n), "gelu_bfloat16_single gelu_bfloat16")
    transposes = "transpose_naive transpose_tiled transpose_padded"
    yield from _each("transpose", [(8192, 8192), (1000, 3000)], lambda r, c: (f(c, r), f(r, c), r, c), transposes)
    softmaxes = "softmax_safe softmax_online softmax_warp softmax_block"
    rows = [(65536, 1024), (2048, 50257)]
    yield from _each("softmax", rows, lambda r, c: (f(r, c), f(r, c), r, c), softmaxes, lambda _, x, *__: kl.softmax(x))

    def normed(r: int, c: int) -> Sequence[Any]:
        return f(r, c), f(r), f(r), f(r, c), f(c), f(c), 1e-5, r, c

    norms = "layernorm_two_pass layernorm_warp layernorm_block layernorm_welford layernorm_packed<float>"
    yield from _each("layernorm", [(65536, 768), (8192, 4096)], normed, norms, lambda *x: kl.layer_norm(*x[3:6]))
    gradients = "atomic_gradients parameter_gradients"
    yield from _each(
        "gradients", [(16384, 768)], lambda r, c: (f(c), f(c), f(r, c), f(r, c), f(r), f(r), r, c), gradients
    )

    def product(make: Callable[..., Array], out: Callable[..., Array]) -> Callable[..., Sequence[Any]]:
        return lambda m, n, k: (out(m, n), make(m, k), make(k, n), m, n, k)

    def library(_: Array, left: Array, right: Array, *__: int) -> None:
        kl.matmul(left, right)

    plain = "matmul_naive matmul_coalesced matmul_shared gemm_tiles_of_16 gemm_columns_of_8"
    tiled = "matmul_registers matmul_vector matmul_double_buffered"
    shapes = [(512, 512, 512), (2048, 2048, 2048), (16384, 128, 1024)]
    yield from _each("sgemm", shapes, product(f, f), plain, tiled, library)
    mma = "matmul_wmma<__nv_bfloat16> matmul_mma matmul_ldmatrix matmul_swizzle matmul_pipeline"
    cubes = [(1024, 1024, 1024), (4096, 4096, 4096)]
    yield from _each("mma", cubes, product(b, f), mma)
    by_tma = (partial(_with_maps, f"matmul_{name}") for name in ("tma", "specialised", "persistent"))
    yield from _each("wgmma", [*cubes, (8192, 3072, 768)], product(b, b), "matmul_wgmma", *by_tma, _fastest_persistent)
    flashes = (partial(_attention, each) for each in (general.forward, hopper.forward_without_overlap, hopper.forward))
    heads = [(8, 12, 1024, 64, True), (4, 16, 4096, 128, False)]
    yield from _each("attention", heads, lambda *size: (*(b(*size[:4]) for _ in range(3)), size[4]), *flashes)

    def image(n: int, channels: int, side: int) -> Sequence[Any]:
        maps, filters = (n, channels, side, side), (channels, channels, 3, 3)
        return f(*maps), f(*maps), f(*filters), f(channels), f(channels), n, channels, channels, side, side

    yield from _each("conv", [(16, 16, 128), (8, 64, 56)], image, "conv_fused conv_halo conv_sliding")


def jobs() -> list[Job]:
    return [*_general_kernels(), *_course_kernels()]
