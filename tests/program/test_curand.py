"""cuRAND's generators for the host, against those for kernels and against their distributions."""

import platform
import sys

import pytest

pytestmark = pytest.mark.skipif(
    (sys.platform, platform.machine()) != ("linux", "x86_64"), reason="NVIDIA's library is for Linux on x86-64"
)

SOURCE = r"""#include <cmath>
#include <cstdio>
#include <curand.h>
#include <curand_kernel.h>
constexpr int N = 100000;
__global__ void first_of_each_subsequence(unsigned* x) {
    curandState state;
    curand_init(77, threadIdx.x, 0, &state);
    x[threadIdx.x] = curand(&state);
}
template <typename T> void describe(const T* x) {
    cudaDeviceSynchronize();
    double sum = 0, squares = 0;
    for (int i = 0; i < N; ++i) sum += x[i], squares += double(x[i]) * x[i];
    printf("%.1f %.1f\n", sum / N, sqrt(squares / N - sum * sum / N / N));
}
int main() {
    unsigned *x, *in_kernel, *small, on_host[4];
    cudaMallocManaged(&x, 8 * N), cudaMallocManaged(&in_kernel, 16), cudaMalloc(&small, 16);
    curandGenerator_t g, h;
    curandCreateGenerator(&g, CURAND_RNG_PSEUDO_DEFAULT), curandSetPseudoRandomGeneratorSeed(g, 77);
    curandCreateGeneratorHost(&h, CURAND_RNG_PSEUDO_DEFAULT), curandSetPseudoRandomGeneratorSeed(h, 77);
    curandGenerate(g, x, 4), curandGenerate(h, on_host, 4);
    first_of_each_subsequence<<<1, 4>>>(in_kernel), cudaDeviceSynchronize();
    for (int i = 0; i < 4; ++i) printf("%d", x[i] == in_kernel[i] && x[i] == on_host[i]);
    puts("");
    curandGenerateUniform(g, (float*)x, N), describe((float*)x);
    curandGenerateNormal(g, (float*)x, N, 3, 0.5f), describe((float*)x);
    curandGenerateNormalDouble(g, (double*)x, N, -2, 1.5), describe((double*)x);
    curandGenerateLogNormal(g, (float*)x, N, 1, 0.1f), describe((float*)x);
    curandGeneratePoisson(g, x, N, 4), describe(x);
    printf("%d ", curandGenerateNormal(g, (float*)x, 3, 0, 1));
    printf("%d ", curandGenerate(g, small, 5));
    printf("%d ", curandGenerate(g, on_host, 4));
    printf("%d ", curandGenerate(h, small, 4));
    curandDestroyGenerator(g);
    printf("%d", curandGenerate(g, x, 4));
}
"""


def test_generators_give_curands_sequences_and_mistakes_are_named(run):
    done = run(SOURCE)
    distributions = ["0.5 0.3", "3.0 0.5", "-2.0 1.5", "2.7 0.3", "4.0 2.0"]
    assert done.stdout.split("\n") == ["1111", *distributions, "105 201 201 201 101"], done.stderr
    for said in (
        "main.cu:32: error: curandGenerateNormal returns the status 105. The count must be even",
        "main.cu:33: out-of-bounds: curandGenerate returns the status 201. It writes 20 bytes of small",
        "main.cu:34: bad-pointer",
        "main.cu:35: bad-pointer",
        "main.cu:37: error: curandGenerate returns the status 101",
    ):
        assert said in done.stderr
