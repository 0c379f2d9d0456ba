"""Textures give what the CUDA Programming Guide's formulas do. The expected values were worked out from those."""

import pytest

from kernellab.errors import CompileError
from kernellab.program.building import build
from kernellab.program.options import parse
from kernellab.program.toolchains import Nvcc
from kernellab.runtime import clang

OBJECTS = r"""#include <cstdio>
#include <string>
__global__ void line(cudaTextureObject_t t, float first, float step) {
    printf("%g ", tex1D<float>(t, first + step * threadIdx.x));
}
__global__ void fetch(cudaTextureObject_t t) { printf("%d ", tex1Dfetch<short>(t, int(threadIdx.x) - 1)); }
__global__ void plane(cudaTextureObject_t t) { printf("%g %g ", tex2D<float>(t, 1.5, 1.5), tex2D<float>(t, 0.75, 1)); }
__global__ void volume(cudaTextureObject_t t) {
    printf("%g %g ", tex3D<float>(t, 0.5, 0.5, 1.5), tex3D<float>(t, 1, 1, 1));
}
__global__ void colour(cudaTextureObject_t t) {
    const float4 c = tex1Dfetch<float4>(t, 0);
    printf("%g %g %g %g ", c.x, c.y, c.z, c.w);
}
__global__ void shift(cudaTextureObject_t t, short* x) { x[threadIdx.x] = tex1Dfetch<short>(t, threadIdx.x + 1); }

int main(int, char** argv) {
    const std::string how = argv[1];
    float values[] = {10, 20, 30, 40, 50, 60, 70, 80};
    const cudaChannelFormatDesc floats = cudaCreateChannelDesc<float>();
    cudaArray_t array = nullptr;
    char* memory;
    cudaMalloc(&memory, 1024);
    cudaResourceDesc resource = {};
    cudaTextureDesc settings = {};
    auto made = [&](cudaTextureObject_t texture = 0) {
        if (array) resource.res.array.array = array;
        cudaCreateTextureObject(&texture, &resource, &settings, nullptr);
        return texture;
    };
    if (how == "wrap" || how == "clamp" || how == "mirror" || how == "border" || how == "linear" || how == "freed") {
        cudaMallocArray(&array, &floats, 4);
        cudaMemcpy2DToArray(array, 0, 0, values, 16, 16, 1, cudaMemcpyHostToDevice);
        if (how == "clamp") settings.addressMode[0] = cudaAddressModeClamp;
        if (how == "mirror") settings.addressMode[0] = cudaAddressModeMirror;
        if (how == "border") settings.addressMode[0] = cudaAddressModeBorder, settings.borderColor[0] = 7;
        if (how == "linear") settings.filterMode = cudaFilterModeLinear, line<<<1, 4>>>(made(), 0.25, 0.5);
        if (how == "linear") line<<<1, 1>>>(made(), 0.5 + 1 / 3., 0);
        settings.normalizedCoords = 1;
        const cudaTextureObject_t texture = made();
        if (how == "freed") cudaFreeArray(array), array = nullptr;
        if (how != "linear") line<<<1, 8>>>(texture, -0.375, 0.25);
    }
    if (how == "fetch" || how == "race" || how == "destroyed" || how == "colour") {
        const short shorts[] = {-3, 4, 5, 6};
        const unsigned char bytes[] = {0, 51, 102, 255};
        cudaMemcpy(memory, shorts, 8, cudaMemcpyHostToDevice);
        resource.resType = cudaResourceTypeLinear, resource.res.linear = {memory, cudaCreateChannelDesc<short>(), 6};
        const cudaTextureObject_t texture = made();
        if (how == "destroyed") cudaDestroyTextureObject(texture);
        if (how == "race") shift<<<1, 2>>>(texture, (short*)memory);
        else if (how != "colour") fetch<<<1, 5>>>(texture);
        cudaMemcpy(memory, bytes, 4, cudaMemcpyHostToDevice);
        resource.res.linear.desc = cudaCreateChannelDesc<uchar4>(), settings.readMode = cudaReadModeNormalizedFloat;
        if (how == "colour") colour<<<1, 1>>>(made());
    }
    settings.filterMode = cudaFilterModeLinear;
    if (how == "pitched" || how == "integers") {
        cudaMemcpy2D(memory, 512, values, 16, 16, 2, cudaMemcpyHostToDevice);
        resource.resType = cudaResourceTypePitch2D, resource.res.pitch2D = {memory, floats, 4, 2, 512};
        if (how == "integers") resource.res.pitch2D.desc = cudaCreateChannelDesc<int>(), made();
        else plane<<<1, 1>>>(made());
    }
    if (how == "volume") {
        cudaMalloc3DArray(&array, &floats, {2, 2, 2});
        cudaMemcpy3DParms copy = {};
        copy.srcPtr = {values, 8, 2, 2}, copy.dstArray = array, copy.extent = {2, 2, 2}, copy.kind = cudaMemcpyDefault;
        cudaMemcpy3D(&copy);
        volume<<<1, 1>>>(made());
    }
    if (how == "part" || how == "too wide") {
        cudaMallocArray(&array, &floats, 4, 2);
        cudaMemcpyToArray(array, 0, 0, values, sizeof values, cudaMemcpyHostToDevice);
        cudaMemcpy2DFromArray(values, 8, array, how == "part" ? 4 : 12, 0, 8, 2, cudaMemcpyDeviceToHost);
        printf("%g %g %g %g ", values[0], values[1], values[2], values[3]);
    }
    if (how == "layered") cudaMalloc3DArray(&array, &floats, {2, 2, 2}, cudaArrayLayered);
    cudaFreeArray(array), cudaFree(memory);
}
"""
REFERENCES = r"""#include <cstdio>
texture<float> numbers;
static texture<uchar2, cudaTextureType2D, cudaReadModeNormalizedFloat> image;
__global__ void fetch() { printf("%g ", tex1Dfetch(numbers, threadIdx.x)); }
__global__ void sample(float x) { printf("%g ", tex2D(image, x, 0).y); }
int main() {
    float* x;
    cudaMallocManaged(&x, 12), x[0] = 1, x[1] = 2, x[2] = 3;
    cudaBindTexture(0, numbers, x), fetch<<<1, 2>>>();
    cudaBindTexture(0, numbers, x + 2, 4), fetch<<<1, 2>>>();
    const uchar2 texels[] = {{0, 51}, {0, 255}};
    const cudaChannelFormatDesc format = cudaCreateChannelDesc<uchar2>();
    cudaArray* array;
    cudaMallocArray(&array, &format, 2, 1);
    cudaMemcpyToArray(array, 0, 0, texels, 4, cudaMemcpyHostToDevice);
    image.normalized = true;
    cudaBindTextureToArray(image, array), sample<<<1, 1>>>(1.25);
    image.addressMode[0] = cudaAddressModeWrap;
    cudaBindTextureToArray(image, array, format), sample<<<1, 1>>>(1.25);
    image.filterMode = cudaFilterModeLinear;
    cudaBindTextureToArray(&image, array, &format), sample<<<1, 1>>>(0.5);
    cudaUnbindTexture(numbers), cudaUnbindTexture(&image), cudaFreeArray(array), cudaFree(x);
    return cudaGetLastError();
}
"""


@pytest.fixture(scope="module")
def objects(tmp_path_factory):
    (file := tmp_path_factory.mktemp("textures") / "main.cu").write_text(OBJECTS)
    return str(file)


@pytest.mark.parametrize(
    ("how", "printed"),
    [
        ("wrap", "30 40 10 20 30 40 10 20"),
        ("clamp", "10 10 10 20 30 40 40 40"),
        ("mirror", "20 10 10 20 30 40 40 30"),
        ("border", "7 7 10 20 30 40 7 7"),
        ("linear", f"10 12.5 17.5 22.5 {10 + 10 * 85 / 256:g}"),  # a weight has 8 bits
        ("fetch", "0 -3 4 5 0"),
        ("colour", "0 0.2 0.4 1"),
        ("pitched", "60 32.5"),
        ("volume", "50 45"),
        ("part", "20 30 60 70"),
    ],
)
def test_a_texture_is_addressed_and_filtered(run, objects, how, printed):
    done = run(None, objects, "--", how)
    assert (done.stdout.strip(), done.returncode) == (printed, 0), done.stderr


@pytest.mark.parametrize(
    ("how", "status", "said"),
    [
        ("race", 1, "race: thread 1 of block 0 writes memory[1], which thread 0 of block 0 reads"),
        ("destroyed", 1, "reads a texture that was never created or bound, or has been destroyed"),
        ("freed", 1, "reads freed memory"),
        ("too wide", 1, "up to byte 20 of each row, and the array's rows have 16"),
        ("integers", 0, "returns cudaErrorInvalidFilterSetting"),
        ("layered", 2, "does not support layered arrays"),
    ],
)
def test_a_misuse_is_named(run, objects, how, status, said):
    done = run(None, objects, "--", how)
    assert said in done.stderr
    assert done.returncode == status


def test_texture_references_run_with_a_warning(run):
    done = run(REFERENCES)
    assert (done.stdout, done.returncode) == ("1 2 3 0 1 0.2 0.6 ", 0), done.stderr
    assert "CUDA 12 removed texture references" in done.stderr
    assert "__device__ variable" not in done.stderr


@pytest.mark.skipif(clang.is_chosen(), reason="clang builds only for the simulator")
def test_for_a_gpu_they_get_advice(tmp_path):
    (file := tmp_path / "main.cu").write_text(REFERENCES)
    with pytest.raises(CompileError, match="Pass the kernel a cudaTextureObject_t"):
        build(parse([str(file)]), Nvcc(90))
