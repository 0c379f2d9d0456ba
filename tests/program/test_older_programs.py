"""What books and posts use, and a toolkit of today or NVIDIA's compiler packages lack."""

import pytest

from kernellab.program.building import build
from kernellab.program.options import parse
from kernellab.program.toolchains import Nvcc
from kernellab.runtime import clang

SOURCE = r"""#include <cstdio>
#include <cuda_profiler_api.h>
#include <nvToolsExt.h>
#include <nvToolsExtCudaRt.h>
__device__ double __shfl_down(double x, unsigned by, int width = 32) {
    return __hiloint2double(__shfl_down(__double2hiint(x), by, width), __shfl_down(__double2loint(x), by, width));
}
__global__ void warp(float* x) {
    const int lane = threadIdx.x, other = __shfl_xor(lane, 5), below = __shfl_up(lane, 1, 4), last = __shfl(lane, 31);
    double sum = lane;
    for (int by = 16; by; by /= 2) sum += __shfl_down(sum, by);
    const unsigned odd = __ballot(lane & 1), any = __any(lane == 3), all = __all(lane);
    if (!lane) printf("%d %d %d %g %x %d %d %g\n", other, below, last, sum, odd, any, all, x[0] * x[1] - 1);
}
int main() {
    nvtxEventAttributes_t range = {0};
    range.version = NVTX_VERSION, range.size = NVTX_EVENT_ATTRIB_STRUCT_SIZE, range.colorType = NVTX_COLOR_ARGB;
    range.messageType = NVTX_MESSAGE_TYPE_ASCII, range.message.ascii = "all";
    nvtxRangePushEx(&range), nvtxNameCudaStreamA(0, "default"), cudaProfilerStart();
    cudaDeviceProp device;
    cudaGetDeviceProperties(&device, 0);
    float* x;
    cudaMallocManaged(&x, 8);
    x[0] = 1 + 0x1p-13f, x[1] = 1 - 0x1p-13f;
    cudaMemAdvise(x, 8, cudaMemAdviseSetPreferredLocation, cudaCpuDeviceId), cudaMemPrefetchAsync(x, 8, 0);
    warp<<<1, 32>>>(x);
    cudaThreadSynchronize();
    printf("%d %d %d\n", device.clockRate > 0, device.warpSize, cudaGetLastError());
}
"""


def test_warp_functions_without_a_mask_run_with_a_warning_and_fmad_is_obeyed(run):
    done = run(SOURCE, "--fmad=false")
    assert (done.stdout, done.returncode) == ("5 0 31 496 aaaaaaaa 1 0 0\n1 32 0\n", 0), done.stderr
    assert "GPUs have lacked __shfl_down since sm_70" in done.stderr


@pytest.mark.skipif(clang.is_chosen(), reason="clang builds only for the simulator")
def test_it_builds_for_a_gpu_too_with_a_launch_from_a_kernel(tmp_path):
    (file := tmp_path / "main.cu").write_text(SOURCE + "__global__ void parent(float* x) { warp<<<1, 32>>>(x); }")
    built = build(parse([str(file), "-maxrregcount=40", "--default-stream", "per-thread"]), Nvcc(90))
    assert b"cudaLaunchKernel_ptsz" in built.executable.read_bytes()


def test_thrust_has_the_names_that_its_older_headers_brought_with_them(run):
    done = run("""#include <thrust/device_vector.h>
    #define N 5
    int main() {
        thrust::device_vector<int> x(N);
        thrust::sequence(x.begin(), x.end());
        thrust::host_vector<int> y = x;
        return y[N - 1];
    }""")
    assert done.returncode == 4, done.stderr
    assert "without including the header" in done.stderr


@pytest.mark.parametrize("name", ["other.cu", "other.cpp"])
def test_standard_headers_that_another_compiler_includes_by_itself_are_added(run, tmp_path, name):
    (tmp_path / name).write_text("int seven() { uint8_t x[] = {3, 4}; return std::accumulate(x, x + 2, 0); }")
    done = run("int seven(); int main() { return seven(); }", name)
    assert done.returncode == 7, done.stderr
    assert "without including the header" in done.stderr


def test_gettimeofday_needs_no_header(run):
    done = run("#include <stdlib.h>\nint main() { timeval now; return gettimeofday(&now, nullptr) + 5; }")
    assert done.returncode == 5, done.stderr


def test_a_name_that_no_header_has_is_still_an_error(run):
    done = run("#include <vector>\nint main() { return std::acumulate(0); }")
    assert done.returncode == 2
    assert "acumulate" in done.stderr and "without including" not in done.stderr
