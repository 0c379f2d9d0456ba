"""Kernels that launch kernels."""

import pytest


@pytest.fixture
def run(run):
    def unless_clang_is_old(source):
        if "Only nvcc and the newest versions of clang" in (done := run(source)).stderr:
            pytest.skip("this clang does not compile a launch from a kernel")
        return done

    return unless_clang_is_old


FAMILY = r"""#include <cstdio>
struct Step { char digit; double scale; };
__global__ void append(long long* x, char unused, Step step) { *x = *x * (long long)step.scale + step.digit; }
template <int DIGIT> __global__ void by_way_of(long long* x) { append<<<1, 1>>>(x, 0, Step{DIGIT, 10}); }
__global__ void in_order(long long* x) {
    *x = 1;
    append<<<1, 1, 0, cudaStreamTailLaunch>>>(x, 0, Step{4, 10});
    by_way_of<2><<<1, 1>>>(x);
    append<<<1, 1>>>(x, 0, Step{3, 10});
}
__global__ void split(int* leaves, int depth) {
    if (!depth) { atomicAdd(leaves, 1); return; }
    cudaStream_t stream;
    cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking);
    split<<<1, threadIdx.x + 1, 0, stream>>>(leaves, depth - 1);
    cudaStreamDestroy(stream);
}
__global__ void too_wide(int* leaves) {
    split<<<1, 2000>>>(leaves, 0);
    cudaError_t error = cudaGetLastError();
    printf("%s, then %d\n", cudaGetErrorString(error), cudaGetLastError());
}
int main() {
    long long* x; int* leaves;
    cudaMallocManaged(&x, 8), cudaMallocManaged(&leaves, 4);
    *leaves = 0;
    in_order<<<1, 1>>>(x);
    for (int i = 0; i < 3; ++i) split<<<1, 3>>>(leaves, 2);
    too_wide<<<1, 1>>>(leaves);
    cudaDeviceSynchronize();
    printf("%lld %d\n", *x, *leaves);
}
"""


def test_children_run_in_their_streams_order_and_a_tail_launch_last(run):
    done = run(FAMILY)
    assert (done.stdout, done.returncode) == ("invalid configuration argument, then 0\n1234 30\n", 0), done.stderr
    assert "main.cu:19: error: The launch returns cudaErrorInvalidConfiguration" in done.stderr


@pytest.mark.parametrize(
    ("body", "status", "said"),
    [
        (
            "child<<<1, 2>>>(x);",
            1,
            "child, launched at main.cu:2 by a kernel, which goes back to the launch at main.cu:3",
        ),
        ("child<<<1, 1>>>(x); cudaDeviceSynchronize();", 0, "launch that into the stream cudaStreamTailLaunch"),
        ("parent<<<1, 1>>>(x); cudaDeviceSynchronize();", 2, "Over 24 kernels wait for their children"),
        (
            "cudaMalloc((void**)&x, 4); *x = 1; cudaFree(x);\n cudaFree(x);",
            1,
            "main.cu:3: out-of-bounds: thread 0 of block 0 frees a pointer that no kernel's cudaMalloc gave",
        ),
        ("cudaGetDeviceCount(x);", 2, "does not support cudaGetDeviceCount in a kernel"),
    ],
)
def test_what_goes_wrong_is_named(run, body, status, said):
    done = run(f"""__global__ void child(int* x) {{ x[threadIdx.x] = 1; }}
    __global__ void parent(int* x) {{ {body} }}
    int main() {{ int* x; cudaMalloc(&x, 4); parent<<<1, 1>>>(x); cudaFree(x); }}""")
    assert done.returncode == status, done.stderr
    assert said in done.stderr


def test_a_kernel_from_before_cuda_12_waits_for_its_children_and_theirs(run):
    done = run(r"""#include <cstdio>
    __global__ void append(int* x, int digit) { *x = *x * 10 + digit; }
    __global__ void by_way_of(int* x, int digit) { append<<<1, 1>>>(x, digit); }
    __global__ void parent(int* x) {
        if (threadIdx.x == 0) {
            *x = 1;
            append<<<1, 1, 0, cudaStreamTailLaunch>>>(x, 4);
            by_way_of<<<1, 1>>>(x, 2);
            printf("%d ", cudaDeviceSynchronize());
        }
        __syncthreads();
        if (threadIdx.x == 40) *x = *x * 10 + 3;
    }
    int main() {
        static int registered;
        int *managed, *mapped;
        cudaMallocManaged(&managed, 4);
        cudaHostRegister(&registered, 4, 0), cudaHostGetDevicePointer(&mapped, &registered, 0);
        parent<<<1, 64>>>(managed), parent<<<1, 64>>>(mapped);
        cudaDeviceSynchronize();
        printf("%d %d", *managed, registered);
    }""")
    assert (done.stdout, done.returncode) == ("0 0 1234 1234", 0), done.stderr
    assert "will not compile for a GPU" in done.stderr
