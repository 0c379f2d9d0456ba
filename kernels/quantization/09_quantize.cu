// Between a float matrix of any strides and the library's formats.
#include "block.cuh"
#include "epilogue.cuh"
#include "formats.cuh"

// Towards zero, so that no code times its scale can overflow.
__device__ inline float cut_to_bf16(float scale) {
    return __uint_as_float(__float_as_uint(scale) & 0xffff0000);
}

// A warp for each group. It finds the scale, and then reads the group again from the
// cache to round it. A block's warps take neighbouring outputs, which share sectors if
// w is row-major.
// launch: grid = ceil_div(groups * n, 8), block = 256
template <typename Format, typename T>
__global__ void quantize_groups(uint8_t* codes, bf16* scales, int* not_finite,
                                const T* w, int k, int n, int group, int groups,
                                int64_t stride_k, int64_t stride_n) {
    const size_t index = size_t(blockIdx.x) * 8 + threadIdx.x / WARP_SIZE;
    if (index >= size_t(groups) * n) return;
    const int lane = threadIdx.x % WARP_SIZE, output = index % n;
    const int first = index / n * group, end = min(first + group, padded(k));
    const auto weight = [&](int i) {
        return i < k ? float(w[i * stride_k + output * stride_n]) : 0.0f;
    };

    float low = 0, high = 0;
    for (int i = first + lane; i < end; i += WARP_SIZE) {
        const float value = weight(i);
        if (!(fabsf(value) <= FLT_MAX)) atomicOr(not_finite, 1);
        low = fminf(low, value), high = fmaxf(high, value);
    }
    const float exact = Format::scale_for(-warp_max(-low), warp_max(high));
    const float scale = cut_to_bf16(exact);
    if (lane == 0) scales[index] = bf16(scale);

    for (int i = first + OCTET * lane; i < end; i += OCTET * WARP_SIZE) {
        float ratios[OCTET];
#pragma unroll
        for (int j = 0; j < OCTET; ++j) {
            ratios[j] = weight(i + j) / (scale == 0 ? 1 : scale);
        }
        auto* words = reinterpret_cast<unsigned*>(codes);
        Format::pack(words + word_of<Format>(output, i / OCTET, k), ratios);
    }
}

// A thread for each octet. `out` is (n, k), the transpose of the matrix.
// launch: grid = n * ceil_div(k, 2048), block = 256
template <typename Format, typename T>
__global__ void dequantize_groups(T* out, const uint8_t* codes, const bf16* scales,
                                  int k, int n, int group) {
    const int blocks_an_output = (k + 2047) / 2048,
              output = blockIdx.x / blocks_an_output;
    const int first = (blockIdx.x % blocks_an_output * 256 + threadIdx.x) * OCTET;
    if (first >= k) return;
    float values[OCTET];
    load_codes<Format>(values, codes, word_of<Format>(output, first / OCTET, k));
    const float scale = float(scales[size_t(first / group) * n + output]);
#pragma unroll
    for (int i = 0; i < OCTET; ++i) values[i] *= scale;
#pragma unroll
    for (int i = 0; i < OCTET; i += Packed128<T>::size) {
        finish<0, Packed128<T>::size, T>(out + size_t(output) * k, first + i, k,
                                         values + i, nullptr);
    }
}

// Dynamic quantization of the activations, a block for each row. Its second pass reads
// from the cache. k is a multiple of 8. A row that is not finite gets an infinite
// scale, so that none of its results is finite either.
// launch: grid = m, block = 256
template <typename T>
__global__ void rows_to_fp8(uint8_t* codes, bf16* scales, const T* x, int m, int k) {
    x += size_t(blockIdx.x) * k;
    float values[OCTET], largest = 0;
#pragma unroll 4
    for (int first = OCTET * threadIdx.x; first < k; first += OCTET * 256) {
        load_inputs(values, x + first);
#pragma unroll
        for (int i = 0; i < OCTET; ++i) {
            largest = fmaxf(largest, fminf(fabsf(values[i]), INFINITY));  // NaN too
        }
    }
    const float exact = fmaxf(Fp8::scale_for(0, block_max(largest)), FLT_MIN);
    const float scale = cut_to_bf16(exact), inverse = 1 / scale;
    if (threadIdx.x == 0) scales[blockIdx.x] = bf16(scale);

    auto* octets = reinterpret_cast<uint2*>(codes + size_t(blockIdx.x) * padded(k));
#pragma unroll 4
    for (int first = OCTET * threadIdx.x; first < padded(k); first += OCTET * 256) {
        unsigned words[2] = {};
        if (first < k) {
            load_inputs(values, x + first);
#pragma unroll
            for (int i = 0; i < OCTET; ++i) values[i] *= inverse;
            Fp8::pack(words, values);
        }
        octets[first / OCTET] = {words[0], words[1]};
    }
}
