"""The 16-bit kernels against float64. Each matrix lies among NaNs, which must be neither used nor changed."""

import itertools
import math
from types import SimpleNamespace

import ml_dtypes
import numpy as np
import pytest

import kernellab as kl
from kernellab import cp
from kernellab.ops import tensor_cores
from kernellab.ops.operands import DTYPES
from kernellab.ops.product import Product
from kernellab.ops.tensor_cores import hopper, matrices, one_tile, planning
from kernellab.ops.tensor_cores.hopper import Plan
from kernellab.runtime.tensor_map import panel_map

F16, BF16 = DTYPES["f16"], DTYPES["bf16"]
LAYOUTS = list(itertools.product((False, True), repeat=2))
EPILOGUES = (
    {},
    {"bias": True, "activation": "gelu_tanh"},
    {"accumulate": True},
    {"bias": True, "activation": "gelu", "accumulate": True},
)
ACTIVATIONS = {
    None: lambda x: x,
    "gelu_tanh": lambda x: 0.5 * x * (1 + np.tanh(math.sqrt(2 / math.pi) * (x + 0.044715 * x**3))),
    "gelu": lambda x: 0.5 * x * (1 + np.vectorize(math.erf)(x / math.sqrt(2))),
}
on_hopper = pytest.mark.usefixtures("on_hopper")
ON_GPU = kl.device().is_gpu  # the simulator takes smaller sizes
on_ampere_or_later = pytest.mark.skipif(kl.device().arch < 80, reason="needs sm_80")


class Embedded:
    """Random matrices with gaps after each row and each matrix. If `aligned`, every row starts on 16 bytes."""

    def __init__(self, rng, dtype, count, rows, cols, aligned):
        self.start = 8 if aligned else 3
        self.ld = cols + (-cols % 8 + 8 if aligned else 1)
        self.stride = (rows + 1) * self.ld
        self.memory = np.full(self.start + count * self.stride, np.nan, dtype)
        self.shape = count, rows, cols
        self.within(self.memory)[:] = rng.standard_normal(self.shape)
        self.values = self.within(self.memory).astype(np.float64)
        self.on_device = cp.asarray(self.memory)
        self.first = self.on_device[self.start :]

    def within(self, memory):
        count, rows, cols = self.shape
        return memory[self.start :].reshape(count, rows + 1, self.ld)[:, :rows, :cols]


def verify(
    launch,
    rng,
    sizes,
    dtype=BF16,
    layout=(False, False),
    counts=(1, 1),
    aligned=(True, True),
    bias=False,
    activation=None,
    accumulate=False,
):
    """`counts` is how many matrices a and b have, and `aligned` is for the operands and for the output."""
    (m, n, k), batch = sizes, max(counts)
    a = Embedded(rng, dtype, counts[0], *((k, m) if layout[0] else (m, k)), aligned[0])
    b = Embedded(rng, dtype, counts[1], *((n, k) if layout[1] else (k, n)), aligned[0])
    out, shift = Embedded(rng, dtype, batch, m, n, aligned[1]), Embedded(rng, dtype, 1, 1, n, aligned=False)
    strides = [each.stride if each.shape[0] > 1 else 0 for each in (a, b, out)]
    arrays = out.first, a.first, b.first, shift.first if bias else None
    launch(Product(*arrays, m, n, k, batch, *layout, a.ld, b.ld, out.ld, *strides, activation, accumulate))

    left, right = (each.values.mT if flipped else each.values for each, flipped in zip((a, b), layout, strict=True))
    expected = ACTIVATIONS[activation](left @ right + bias * shift.values) + accumulate * out.values
    memory = out.on_device.get()
    one_rounding = float(ml_dtypes.finfo(dtype).eps) / 2
    np.testing.assert_allclose(out.within(memory).astype(np.float64), expected, one_rounding, 1e-6 * (k + 10))
    out.within(memory)[:] = np.nan
    assert np.isnan(memory.astype(np.float32)).all(), "it wrote outside the output"


def awkward_sizes(rng, most):
    return tuple(int(size) for size in rng.integers(1, most, 3))


@on_ampere_or_later
@pytest.mark.parametrize("case", range(4))
def test_the_mma_kernel_takes_every_layout_type_alignment_and_epilogue(rng, case):
    options = {"dtype": (BF16, F16)[case % 2], "layout": LAYOUTS[case], **EPILOGUES[case]}
    verify(tensor_cores.run_general, rng, (130, 141, 270), **options)
    verify(tensor_cores.run_general, rng, (33, 31, 67), counts=(2, 1), aligned=(False, False), **options)
    verify(tensor_cores.run_general, rng, (1, 1, 1), counts=(1, 3), **options)


@on_ampere_or_later
def test_an_empty_sum_leaves_only_the_epilogue(rng):
    verify(tensor_cores.multiply, rng, (5, 8, 0), **EPILOGUES[0])
    verify(tensor_cores.multiply, rng, (5, 8, 0), dtype=F16, layout=LAYOUTS[1], **EPILOGUES[1])


@pytest.mark.gpu
@on_ampere_or_later
@pytest.mark.parametrize("case", range(4))
def test_multiply_on_random_awkward_shapes(rng, case):
    options = {"dtype": (BF16, F16)[case % 2], "layout": LAYOUTS[case], **EPILOGUES[case]}
    rng = np.random.default_rng(case)
    for aligned, counts in itertools.product(LAYOUTS, ((1, 1), (3, 1), (2, 2))):
        verify(tensor_cores.multiply, rng, awkward_sizes(rng, 400), counts=counts, aligned=aligned, **options)


@on_hopper
@pytest.mark.parametrize("case", range(4))
@pytest.mark.parametrize(
    "plan", [Plan(256, 1, 2), Plan(224, 1, 2), Plan(192, 1, 2), Plan(128), Plan(64), Plan(192, 3, 2)], ids=str
)
def test_every_plan_on_ragged_shapes(rng, plan, case):
    options = {"dtype": (F16, BF16)[case % 2], "layout": LAYOUTS[case], **EPILOGUES[(case + plan.tile_n // 64) % 4]}
    if not ON_GPU and case != (plan.tile_n // 64 + plan.slices) % 4:
        pytest.skip("the simulator takes one case of each plan")
    large = [((391, 520, 777), (1, 2)), ((129, 72, 131), (150, 150))] if ON_GPU else [((135, 264, 321), (1, 2))]
    for sizes, counts in (((1, 8, 129), (1, 1)), *large):
        verify(lambda product: hopper.run(product, plan), rng, sizes, counts=counts, **options)


@on_hopper
@pytest.mark.parametrize("case", range(4))
def test_the_last_panel_of_a_tile_may_overlap_the_one_before(rng, case):
    verify(lambda product: hopper.run(product, Plan(224)), rng, (20, 456, 72), **EPILOGUES[case])


@on_hopper
@pytest.mark.parametrize(
    ("case", "sizes"),
    list(enumerate([(64, 64, 8), (64, 128, 1, 2), (128, 64, 3), (128, 128), (192, 128, 4), (192, 192, 2), (128, 256)])),
    ids=str,
)
def test_blocks_of_one_tile_on_ragged_shapes(rng, case, sizes):
    def launch(product):
        one_tile.run(product, one_tile.Plan(*sizes))

    options = {"dtype": (F16, BF16)[case % 2], "layout": LAYOUTS[case % 4], **EPILOGUES[(case + case // 4) % 4]}
    verify(launch, rng, (391, 520, 2777) if ON_GPU else (sizes[0] + 7, 136, 713), counts=(1, 2), **options)
    verify(launch, rng, (70, 13, 65), counts=(2, 1), aligned=(True, False), **options)


@on_hopper
@pytest.mark.parametrize(("case", "m"), list(enumerate([1, 13, 32, 59])))
def test_a_few_rows_take_the_narrow_side_of_wgmma(rng, launched, case, m):
    options = {"dtype": (F16, BF16)[case // 2], "layout": (False, case % 2 == 0), **EPILOGUES[case]}
    for sizes in ((m, 70, 1801), (m, 9001 if ON_GPU else 300, 70)):
        verify(planning.run, rng, sizes, aligned=(True, False), **options)
    assert all("TRANSPOSED" in name for name in launched().split("matmul_one_tile")[1:])
    assert launched().startswith("matmul_one_tile")


@on_hopper
@pytest.mark.parametrize(("layout", "counts"), [((False, True), (2, 1)), ((True, False), (3, 3))])
def test_large_operands_that_tma_cannot_read_are_padded(rng, layout, counts):
    def launch(product):
        assert matrices.can_load(product)
        planning.run(product)

    verify(launch, rng, (257, 301, 203), layout=layout, counts=counts, aligned=(False, False))


def test_padding_keeps_the_rows_and_fills_them_out_with_zeros(rng):
    x, out = Embedded(rng, F16, 2, 37, 61, aligned=False), cp.empty((2, 37, 64), F16)
    kl.course_kernel("tensor_cores/14_pad_rows.cu", "pad_rows").run(out, x.first, *x.shape, 8, x.ld, x.stride)
    np.testing.assert_array_equal(out.get(), np.pad(x.values, ((0, 0), (0, 0), (0, 3))))


@pytest.mark.parametrize(
    ("sizes", "expected"),
    [
        ((4096, 4096, 4096), Plan(256, blocks=2)),
        ((8192, 768, 3072), Plan(192, blocks=2)),  # 192 tiles of 256 would leave the second wave half empty
        ((4096, 3584, 4608), Plan(224, blocks=2)),
        ((6000, 768, 3072), one_tile.Plan(192, 192, blocks=2)),  # 128 tiles, which are one wave
        ((768, 3072, 8192), one_tile.Plan(192, 192, slices=2)),
        ((128, 256, 65536), Plan(64, slices=33)),
        ((1, 1, 1), one_tile.Plan(64, 64)),
    ],
)
def test_the_plan_fills_the_gpu(sizes, expected):
    assert planning.plan(*sizes, 1, 132) == expected


def test_a_grid_is_whole_clusters_that_fit_at_once_and_all_have_work(rng):
    for _ in range(200):
        (m, n, k), batch, multiprocessors = (
            awkward_sizes(rng, 9000),
            int(rng.integers(1, 4)),
            int(rng.integers(60, 140)),
        )
        plan = planning.plan(m, n, k, batch, multiprocessors)
        grid = plan.grid(m, n, batch, multiprocessors) if isinstance(plan, Plan) else plan.work_tiles(m, n, batch)
        assert grid % plan.blocks == 0 and 0 < grid <= min(multiprocessors, plan.work_tiles(m, n, batch))


@on_hopper
def test_a_tile_of_one_step_ends_before_the_last_one_is_stored(rng):
    verify(lambda product: hopper.run(product, Plan(256, 1, 2)), rng, (2500, 4104, 40) if ON_GPU else (300, 776, 40))


@on_hopper
@pytest.mark.parametrize(
    "version", [tensor_cores.WGMMA_VERSION, *tensor_cores.TMA_VERSIONS], ids=lambda version: version.name
)
@pytest.mark.parametrize("sizes", [(128, 256, 64), (2176, 2304, 448) if ON_GPU else (256, 256, 448)])
def test_the_hopper_versions_before_the_fastest(rng, version, sizes):
    m, n, k = sizes
    a, b = (rng.integers(-2, 3, shape).astype(np.float32) for shape in ((m, k), (k, n)))
    operands = arrays = [cp.asarray(each.astype(BF16)) for each in (a, b)]
    if version in tensor_cores.TMA_VERSIONS:
        operands = [panel_map(each, each.shape, each.shape[1:], matrices.LOAD_BOX_ROWS) for each in arrays]
    out = cp.asarray(np.full((m, n), np.nan, BF16))
    version.kernel().run(out, *operands, m, n, k)
    np.testing.assert_array_equal(out.get().astype(np.float32), (a @ b).astype(BF16).astype(np.float32))


@on_hopper
def test_wgmma_takes_a_from_registers_and_tma_takes_four_axes(rng, cuda):
    kernel = cuda("""// needs: sm_90a
    #include "store_sums.cuh"
    #include "tma.cuh"
    #include "warp_product.cuh"
    #include "wgmma.cuh"
    extern "C" __global__ void k(float* out, const __grid_constant__ TensorMap map) {
        __shared__ SwizzledTile<bf16, 64, 128> a, b;
        __shared__ Barrier full;
        if (threadIdx.x == 0) {
            full.init(1);
            fence_async_path();
            full.arrive_expecting(sizeof(a) + sizeof(b));
            tma_load_tile(a, map, {0, 0, 2, 0}, full);
            tma_load_tile(b, map, {0, 0, 1, 1}, full);
        }
        __syncthreads();
        full.wait(0);
        unsigned fragments[8][4];
        for (int i = 0; i < 8; ++i) load_a_fragment<true>(fragments[i], a, 16 * warp_index(), 16 * i);
        float sums[1][8][4];
        wgmma_fence();
        for (int i = 0; i < 8; ++i) wgmma(sums[0], fragments[i], describe<true>(b, 0, 16 * i), i > 0);
        wgmma_commit();
        wgmma_wait_for(sums[0]);
        store_sums(out, 64, 16 * warp_index(), 0, sums);
    }""")
    x = rng.integers(-3, 4, (2, 64, 3, 128)).astype(np.float32)  # batch, token, head, channel
    on_device, out = cp.asarray(x.astype(BF16)), cp.empty((64, 64), np.float32)
    kernel(1, 128, (out, panel_map(on_device, (2, 3, 64, 128), (64 * 384, 128, 384), 64)))
    np.testing.assert_array_equal(out.get(), x[0, :, 2] @ x[1, :, 1].T)


def test_multiply_declines_float32_and_a_t4(monkeypatch):
    def of(dtype):
        out, a = cp.empty(1, dtype), cp.empty(1, dtype)
        return Product(out, a, a, None, 1, 1, 1, 1, False, False, 1, 1, 1, 0, 0, 0)

    assert not tensor_cores.multiply(of(np.float32))
    monkeypatch.setattr(tensor_cores, "device", lambda: SimpleNamespace(is_gpu=True, name="Tesla T4", arch=75))
    assert not tensor_cores.multiply(of(F16))
