"""Tensor maps and cooperative launches, as Python makes them."""

import gc

import numpy as np
import pytest

import kernellab as kl
from kernellab import cp
from kernellab.errors import ArgumentTypeError, ArgumentValueError, LaunchError, StreamRaceError
from kernellab.sim import KernelAssertionError

# It has no `// needs:` line, as a pasted kernel would not.
COPY_BOX = """#include <cuda.h>
extern "C" __global__ void k(const __grid_constant__ CUtensorMap to, const __grid_constant__ CUtensorMap from,
                             int row) {
    __shared__ alignas(128) float tile[2][4];
    __shared__ alignas(8) unsigned long long full;
    const unsigned at = __cvta_generic_to_shared(tile), barrier = __cvta_generic_to_shared(&full);
    asm volatile("{ .reg .pred p; mbarrier.init.shared.b64 [%3], 1; fence.proxy.async;"
                 "mbarrier.arrive.expect_tx.shared.b64 _, [%3], 32;"
                 "cp.async.bulk.tensor.2d.shared::cluster.global.mbarrier::complete_tx::bytes "
                 "[%2], [%1, {4, %4}], [%3];"
                 "W: mbarrier.try_wait.parity.shared.b64 p, [%3], 0; @!p bra W;"
                 "cp.async.bulk.tensor.2d.global.shared::cta.bulk_group [%0, {0, 0}], [%2];"
                 "cp.async.bulk.commit_group; cp.async.bulk.wait_group 0; }"
                 :: "l"(&to), "l"(&from), "r"(at), "r"(barrier), "r"(row) : "memory");
}"""
GRID_SYNC = """#include <cooperative_groups.h>
extern "C" __global__ void k(int* x, int* y) {
    x[blockIdx.x] = blockIdx.x;
    cooperative_groups::this_grid().sync();
    y[blockIdx.x] = x[gridDim.x - 1 - blockIdx.x];
}"""


def test_a_map_of_a_view_keeps_its_array_and_its_edges(on_hopper, cuda):
    values, out = np.arange(96, dtype=np.float32).reshape(6, 16), cp.ones((2, 4), np.float32)
    source = kl.tensor_map(cp.asarray(values)[1::2, 4:11], (2, 4))
    gc.collect()
    for launch in (kernel := cuda(COPY_BOX), lambda *given: kl.profile(kernel, *given)):
        out[...] = 1
        launch(1, 1, (kl.tensor_map(out, (2, 4)), source, 2))
        assert out.tolist() == [[88, 89, 90, 0], [0, 0, 0, 0]]


def test_a_raw_kernel_takes_a_map(on_hopper):
    x, out = cp.arange(16, dtype=np.float32).reshape(2, 8), cp.zeros((2, 4), np.float32)
    source = COPY_BOX.replace("#include <cuda.h>", "struct alignas(64) CUtensorMap { char opaque[128]; };")
    maps = (kl.tensor_map(each, (2, 4)) for each in (out, x))
    cp.RawKernel(source, "k")((1,), (1,), (*maps, np.int32(0)))
    assert out.tolist() == x[:, 4:].tolist()


@pytest.mark.no_gpu
def test_a_store_through_a_map_races_with_another_stream(cuda):
    x, out = cp.ones((2, 8), np.float32), cp.zeros((2, 4), np.float32)
    cp.cuda.Device().synchronize()
    with cp.cuda.Stream(non_blocking=True):
        cuda(COPY_BOX)(1, 1, (kl.tensor_map(out, (2, 4)), kl.tensor_map(x, (2, 4)), 0))
    with pytest.raises(StreamRaceError):
        out.get()
    cp.cuda.Device().synchronize()


@pytest.mark.parametrize(
    ("view", "box", "options", "message"),
    [
        (np.s_[:, 1:], (8, 8), {}, "starts 4 past one"),
        (np.s_[:, ::2], (8, 8), {}, "last axis to be contiguous"),
        (np.s_[::-1], (8, 8), {}, "from 0 to 2⁴⁰"),
        (np.s_[:0], (8, 8), {}, "from 1 to 2³² elements"),
        (np.s_[:], (8,), {}, "a box needs 2 sizes"),
        (np.s_[:], (300, 8), {}, r"from 1 to 256, and they are \(300, 8\)"),
        (np.s_[:], (8, 6), {}, "multiple of 16 bytes, and it has 24"),
        (np.s_[:], (256, 256), {}, "262,144 bytes"),
        (np.s_[:], (8, 64), {"swizzle": 128}, "at most 128 bytes, and this has 256"),
        (np.s_[:], (8, 8), {"swizzle": 3}, "swizzle must be one of"),
        (np.s_[:], (8, 8), {"fill": 0}, 'fill must be "zero" or "nan"'),
        (np.s_[:], (8, 8), {"steps": (9, 1)}, "from 1 to 8"),
    ],
)
def test_what_tma_cannot_take_is_named(view, box, options, message):
    with pytest.raises(ArgumentValueError, match=message):
        kl.tensor_map(cp.zeros((8, 64), np.float32)[view], box, **options)


def test_other_slips_with_a_map_are_named(cuda):
    x = cp.zeros((8, 6), np.int32)
    with pytest.raises(ArgumentValueError, match=r"they are \(24,\). Pad the rows"):
        kl.tensor_map(x, (8, 4))
    with pytest.raises(ArgumentValueError, match="Only a floating-point array"):
        kl.tensor_map(x.ravel(), 4, fill="nan")
    with pytest.raises(ArgumentTypeError, match="whole numbers"):
        kl.tensor_map(x.ravel(), 8 / 2)
    with pytest.raises(ArgumentTypeError, match="but got a NumPy"):
        kl.tensor_map(x.get(), (8, 4))
    with pytest.raises(ArgumentTypeError, match=r"Make a tensor map with kl.tensor_map"):
        cuda(f"// needs: sm_90\n{COPY_BOX}")(1, 1, (x, x, 0))


def test_a_cooperative_launch_runs_a_whole_gpus_blocks_at_once(cuda):
    blocks = 4 * kl.device().spec.sms
    x, y = cp.zeros(blocks, np.int32), cp.zeros(blocks, np.int32)
    cuda(GRID_SYNC)(blocks, 256, (x, y), enable_cooperative_groups=True)
    assert y.tolist() == list(range(blocks))[::-1]
    cp.RawKernel(GRID_SYNC, "k", enable_cooperative_groups=True)((3,), (32,), (x, y))
    assert y.tolist()[:3] == [2, 1, 0]


@pytest.mark.no_gpu
def test_grid_sync_says_what_launch_it_needs(cuda):
    kernel, arguments = cuda(GRID_SYNC), (cp.zeros(2000, np.int32), cp.zeros(2000, np.int32))
    with pytest.raises(KernelAssertionError, match=r"Line 4: .* grid.sync\(\) .*enable_cooperative_groups=True"):
        kernel(2, 32, arguments)
    with pytest.raises(LaunchError, match="An H100 holds 264 of these, and the grid has 265"):
        kernel(265, 1024, arguments, enable_cooperative_groups=True)


@pytest.mark.no_gpu
def test_the_simulated_architecture_chooses_the_librarys_kernels():
    x, names = cp.ones((8, 8), np.float16), []
    for arch in (90, 75, 80):
        with kl.simulated_arch(arch), kl.ledger.recording() as entries:
            assert (kl.matmul(x, x).get() == 8).all()
        names.append(entries[0].detail.partition("<")[0])
    assert names[0] == "matmul_one_tile" and len(set(names)) == 3
    with pytest.raises(ArgumentValueError, match="not 'sm_90'"), kl.simulated_arch("sm_90"):
        pass
