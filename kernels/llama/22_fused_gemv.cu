// A decode step of one sequence, as GEMVs that do the small operations on the way.
// RoPE and SwiGLU each combine two outputs, so a block takes two rows of the weights.
// Its threads hold both in registers, and ask for all of them before they use any.
// The cost is one read of the weights. Every block reads x too, but from the caches.
#include "overlap.cuh"
#include "row_share.cuh"
#include "silu.cuh"

// Two rows of a linear layer's weights, with zeros past their ends.
template <typename Vec, int THREADS, int PACKS>
struct TwoRows {
    int first, second;
    Vec a[PACKS] = {}, b[PACKS] = {};

    __device__ TwoRows(const void* weight, int first, int second, int cols)
        : first(first), second(second) {
        const int vectors = cols / Vec::size;
        const Vec* from = static_cast<const Vec*>(weight) + threadIdx.x;
#pragma unroll
        for (int p = 0; p < PACKS; ++p) {
            if (p == PACKS - 1 && threadIdx.x + p * THREADS >= vectors) break;
            a[p] = from[size_t(first) * vectors + p * THREADS];
            b[p] = from[size_t(second) * vectors + p * THREADS];
        }
    }
};

// A thread's part of the layer's input. With NORM, that is RMSNorm of x. The norm's
// factor is one number for the whole row, so it can wait until the sums are complete.
template <typename Vec, int THREADS, int PACKS, bool NORM>
struct Input {
    using Rows = TwoRows<Vec, THREADS, PACKS>;
    float values[PACKS][Vec::size], squares = 0.0f;
    const float eps;
    const int cols;

    // The previous kernel makes x. The weights depend on nothing, so a block asks for
    // its first rows before this.
    __device__ Input(const void* x, const void* norm, float eps, int cols)
        : eps(eps), cols(cols) {
        let_next_kernel_start();
        wait_for_previous_kernel();
        using Share = RowShare<Vec, THREADS, PACKS>;
        const Share raw(x, cols / Vec::size), gain(NORM ? norm : x, cols / Vec::size);
#pragma unroll
        for (int i = 0; i < PACKS * Vec::size; ++i) {
            const int p = i / Vec::size, k = i % Vec::size;
            const float value = raw.packs[p][k];
            if constexpr (NORM) squares += value * value;
            values[p][k] = NORM ? value * gain.packs[p][k] : value;
        }
    }

    // The two outputs, for every thread. `bias` may be null. `call` counts the calls.
    template <typename T>
    __device__ __forceinline__ float2 times(const Rows& rows, const T* bias,
                                            int call = 0) const {
        float sums[NORM ? 3 : 2] = {};  // the two dot products, and the squares
        if constexpr (NORM) sums[2] = squares;
#pragma unroll
        for (int i = 0; i < PACKS * Vec::size; ++i) {
            const int p = i / Vec::size, k = i % Vec::size;
            sums[0] += rows.a[p][k] * values[p][k];
            sums[1] += rows.b[p][k] * values[p][k];
        }
        team_sums<THREADS>(sums, call % 2);

        float rstd = 1.0f;
        if constexpr (NORM) rstd = rsqrtf(sums[2] / cols + eps);
        return {sums[0] * rstd + (bias ? float(bias[rows.first]) : 0.0f),
                sums[1] * rstd + (bias ? float(bias[rows.second]) : 0.0f)};
    }
};

// For a large layer after a norm. A block takes every gridDim.x-th of `pairs`, so it
// prepares its input once, and loads each pair while it multiplies the one before.
template <typename Vec, int THREADS, int PACKS, typename T, typename Load,
          typename Write>
__device__ __forceinline__ void for_pairs(int pairs, const T* x, const T* norm,
                                          const T* bias, float eps, int cols, Load load,
                                          Write write) {
    TwoRows<Vec, THREADS, PACKS> next = load(blockIdx.x);
    const Input<Vec, THREADS, PACKS, true> input(x, norm, eps, cols);
#pragma unroll 1
    for (int pair = blockIdx.x, call = 0; pair < pairs; pair += gridDim.x, ++call) {
        const auto rows = next;
        if (pair + gridDim.x < pairs) next = load(pair + gridDim.x);
        const float2 y = input.times(rows, bias, call);
        if (threadIdx.x == 0) write(rows.first, rows.second, y);
    }
}

// RMSNorm, the QKV layer, RoPE and the append. A block takes one pair of one head. The
// queries go to q, and the keys and values to their slot in a cache of (kv_heads,
// capacity, 2 * half). A slot outside the cache is skipped.
// The grid is (half, heads + 2 * kv_heads).
template <typename T, typename Vec, int THREADS, int PACKS>
__global__ void __launch_bounds__(THREADS)
    gemv_qkv(T* q, T* keys, T* values, const T* x, const T* norm, const T* weight,
             const T* bias, const int* position, const int* slot,
             const float* frequencies, float eps, int cols, int heads, int kv_heads,
             int capacity) {
    const int i = blockIdx.x, half = gridDim.x, head = blockIdx.y;
    const bool is_query = head < heads, is_value = head >= heads + kv_heads;
    const int row = head * 2 * half + i;
    const TwoRows<Vec, THREADS, PACKS> rows(weight, row, row + half, cols);
    const Input<Vec, THREADS, PACKS, true> input(x, norm, eps, cols);
    // Loaded now, so that their latency passes while x arrives.
    const float angle = *position * frequencies[i];
    const int place = *slot;
    const float2 y = input.times(rows, bias);
    if (threadIdx.x != 0) return;

    T* to = q + row;
    if (!is_query) {
        if (place < 0 || place >= capacity) return;
        const size_t kv_head = head - heads - (is_value ? kv_heads : 0);
        to = (is_value ? values : keys) + (kv_head * capacity + place) * 2 * half + i;
    }
    float sine = 0.0f, cosine = 1.0f;
    if (!is_value) sincosf(angle, &sine, &cosine);
    to[0] = T(y.x * cosine - y.y * sine);
    to[half] = T(y.y * cosine + y.x * sine);
}

// RMSNorm, the gate and up layers, and SwiGLU. A pair makes one of the `width` elements
// of out.
template <typename T, typename Vec, int THREADS, int PACKS>
__global__ void __launch_bounds__(THREADS)
    gemv_swiglu(T* out, const T* x, const T* norm, const T* weight, const T* bias,
                float eps, int width, int cols) {
    const auto load = [&](int gate) {
        return TwoRows<Vec, THREADS, PACKS>(weight, gate, gate + width, cols);
    };
    const auto write = [&](int gate, int, float2 y) {
        out[gate] = T(Silu{}(y.x) * y.y);
    };
    for_pairs<Vec, THREADS, PACKS>(width, x, norm, bias, eps, cols, load, write);
}

// A linear layer, added to the residual stream. A block makes two elements of out, or
// the last one twice.
template <typename T, typename Vec, int THREADS, int PACKS>
__global__ void __launch_bounds__(THREADS)
    gemv_residual(T* out, const T* x, const T* weight, const T* bias, const T* residual,
                  int outputs, int cols) {
    const int first = 2 * blockIdx.x, second = min(first + 1, outputs - 1);
    const TwoRows<Vec, THREADS, PACKS> rows(weight, first, second, cols);
    const Input<Vec, THREADS, PACKS, false> input(x, nullptr, 0.0f, cols);
    const float2 before = {float(residual[first]), float(residual[second])};
    const float2 y = input.times(rows, bias);
    if (threadIdx.x != 0) return;
    out[first] = T(before.x + y.x);
    out[second] = T(before.y + y.y);
}

// The last RMSNorm and the output layer. Its pairs are as gemv_residual's.
template <typename T, typename Vec, int THREADS, int PACKS>
__global__ void __launch_bounds__(THREADS)
    gemv_logits(T* out, const T* x, const T* norm, const T* weight, float eps,
                int outputs, int cols) {
    const auto load = [&](int pair) {
        return TwoRows<Vec, THREADS, PACKS>(weight, 2 * pair,
                                            min(2 * pair + 1, outputs - 1), cols);
    };
    const auto write = [&](int first, int second, float2 y) {
        out[first] = T(y.x), out[second] = T(y.y);
    };
    for_pairs<Vec, THREADS, PACKS, T>((outputs + 1) / 2, x, norm, nullptr, eps, cols,
                                      load, write);
}
