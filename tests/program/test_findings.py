"""What `kernellab run` says about a program's bugs."""

import pytest

# One program, so that it is compiled once. Its argument chooses the bug.
BUGS = """#include <cstdio>
#include <string>
#include <cublas_v2.h>
#include "kernels.cuh"
int main(int, char** argv) {
    const std::string bug = argv[1];
    float *d_x, *h_x = (float*)malloc(64), *managed;
    cudaMalloc((void**)&d_x, 32 * sizeof(float));
    cudaMallocManaged(&managed, 4096);
    if (bug == "dereference") printf("%f", d_x[3]);
    if (bug == "long") cudaMemcpy(d_x, managed, 132, cudaMemcpyDefault);
    if (bug == "long on host") cudaMemcpy(h_x, d_x, 128, cudaMemcpyDeviceToHost);
    if (bug == "way") cudaMemcpy(d_x, h_x, 64, cudaMemcpyDeviceToHost);
    if (bug == "overrun") for (int i = 0; i < 3; ++i) scale<<<1, 33>>>(d_x);
    if (bug == "host pointer") scale<<<1, 4>>>(h_x);
    if (bug == "freed") { cudaFree(d_x); scale<<<1, 4>>>(d_x); d_x = nullptr; }
    if (bug == "twice") cudaFree(d_x);
    if (bug == "past managed") managed[1024 * 16] = 1;
    if (bug == "no ampersand") cudaMalloc((void**)nullptr, 8);
    if (bug == "launch") scale<<<1, 2000>>>(d_x);
    if (bug == "surface") cudaDestroySurfaceObject(0);
    if (bug == "leak") return 0;
    if (bug == "gemm") {
        cublasHandle_t handle; cublasCreate(&handle); float one = 1;
        cublasSgemm(handle, CUBLAS_OP_N, CUBLAS_OP_N, 8, 8, 8, &one, d_x, 8, managed, 8, &one, managed, 8);
    }
    if (bug == "abort") abort();
    if (bug == "repeat") {
        for (int i = 0; i < 5; ++i) {
            managed[0] = i / 4;
            slow<<<1, 1>>>(managed);
            cudaDeviceSynchronize();
            printf("%g ", managed[1]);
        }
    }
    cudaFree(d_x), cudaFree(managed);
    puts("the end");
}
"""
KERNELS = """// In a header.
__global__ void scale(float* x) { x[threadIdx.x] *= 2; }
__global__ void slow(float* x) {
    float sum = x[0];
    for (int i = 0; i < 4000; ++i) sum += x[2 + i % 512] + 1;
    x[1] = sum;
}
"""


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    made = tmp_path_factory.mktemp("with a space")
    (made / "main.cu").write_text(BUGS)
    (made / "kernels.cuh").write_text(KERNELS)
    return made


@pytest.mark.parametrize(
    ("bug", "status", "said"),
    [
        ("none", 0, []),
        (
            "dereference",
            139,
            ["main.cu:10: device-pointer", "d_x is 128 bytes of device memory, allocated at main.cu:8"],
        ),
        ("long", 1, ["main.cu:11: out-of-bounds: cudaMemcpy", "132 bytes of d_x", "allocated at main.cu:8"]),
        ("long on host", 1, ["main.cu:12: out-of-bounds", "128 bytes of host memory", "gave only 64"]),
        ("way", 1, ["main.cu:13: wrong-direction", "its source is host memory and its destination is device"]),
        (
            "overrun",
            1,
            ["kernels.cuh:2: out-of-bounds: thread 32 of block 0 reads d_x[32]", "main.cu:14", "1 finding."],
        ),
        ("host pointer", 1, ["kernels.cuh:2: out-of-bounds", "If that is host memory", "launched at main.cu:15"]),
        ("freed", 1, ["reads freed memory. d_x is", "allocated at main.cu:8, and freed at main.cu:16"]),
        ("twice", 1, ["main.cu:36: bad-free", "free already", "freed at main.cu:17"]),
        ("past managed", 139, ["main.cu:18: out-of-bounds: The host touches byte 65,536 of managed"]),
        ("no ampersand", 1, ["main.cu:19: bad-pointer", "Is an & missing?"]),
        ("launch", 0, ["main.cu:20: error: The launch returns cudaErrorInvalidValue", "not 2,000"]),
        ("surface", 2, ["main.cu:21: unsupported", "cudaDestroySurfaceObject"]),
        ("leak", 0, ["main.cu:8: leak: The program never frees d_x (128 bytes)", "main.cu:9: leak"]),
        ("gemm", 1, ["main.cu:25: out-of-bounds: cuBLAS", "256 bytes of d_x"]),
        ("abort", 134, ["SIGABRT"]),
    ],
)
def test_a_bug_is_named_with_its_file_and_line(run, folder, bug, status, said):
    done = run(None, "main.cu", "--", bug, cwd=folder)
    assert done.returncode == status, done.stderr
    assert ("the end" in done.stdout) == (status < 2 and bug != "leak")
    assert [each for each in said if each not in done.stderr] == [], done.stderr
    assert bool(done.stderr) == bool(said)


def test_a_repeated_launch_is_counted_and_sees_memory_that_has_changed(run, folder):
    done = run(None, "main.cu", "--profile", "--", "repeat", cwd=folder)
    assert done.stdout == "4000 4000 4000 4000 4001 the end\n"
    assert "slow: counted by the simulator, over 5 launches" in done.stderr
    assert (
        "kernels.cuh:5: for (int i = 0; i < 4000; ++i) sum += x[2 + i % 512] + 1;\n      20,000 global requests"
        in done.stderr
    )


def test_a_copy_that_takes_a_device_variable_for_a_pointer_is_told_which_call_to_use(run):
    done = run("__device__ int x[2]; int main() { int y[2] = {}; cudaMemcpy(x, y, 8, cudaMemcpyHostToDevice); }")
    assert "It names a __device__ variable, whose address the host lacks. Use cudaMemcpyToSymbol." in done.stderr
