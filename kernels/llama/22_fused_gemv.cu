// A decode step of one sequence, as GEMVs that do the small operations on the way.
// RoPE and SwiGLU each combine two outputs, so a block takes two rows of the weights.
// Its threads hold both in registers, and ask for all of them before they use any.
// The cost is one read of the weights. Every block reads x too, but from the caches.
#include "overlap.cuh"
#include "row_share.cuh"
#include "silu.cuh"

// Two rows of a linear layer's weights. They depend on no other kernel, so a block
// loads them first, and only then waits for the kernel that makes its input.
template <typename T, typename Vec, int THREADS, int PACKS>
struct TwoRows {
    using Share = RowShare<Vec, THREADS, PACKS>;  // it has zeros past the row's end
    const size_t first, second;
    const int cols, vectors = cols / Vec::size;
    const Share a, b;

    __device__ TwoRows(const T* weight, size_t first, size_t second, int cols)
        : first(first),
          second(second),
          cols(cols),
          a(weight + first * cols, vectors),
          b(weight + second * cols, vectors) {
        let_next_kernel_start();
        wait_for_previous_kernel();
    }

    // Their two outputs, for every thread. With NORM, the input is RMSNorm of x. The
    // norm's factor is one number for the whole row, so it can wait until the sums are
    // complete. `bias` may be null.
    template <bool NORM>
    __device__ __forceinline__ float2 outputs(const T* x, const T* norm, const T* bias,
                                              float eps) const {
        const Share input(x, vectors), gain(NORM ? norm : x, vectors);
        float sums[NORM ? 3 : 2] = {};  // the two dot products, and the squares
#pragma unroll
        for (int p = 0; p < PACKS; ++p) {
#pragma unroll
            for (int k = 0; k < Vec::size; ++k) {
                float value = input.packs[p][k];
                if constexpr (NORM) {
                    sums[2] += value * value;
                    value *= gain.packs[p][k];
                }
                sums[0] += a.packs[p][k] * value;
                sums[1] += b.packs[p][k] * value;
            }
        }
        team_sums<THREADS>(sums, 0);

        float rstd = 1.0f;
        if constexpr (NORM) rstd = rsqrtf(sums[2] / cols + eps);
        return {sums[0] * rstd + (bias ? float(bias[first]) : 0.0f),
                sums[1] * rstd + (bias ? float(bias[second]) : 0.0f)};
    }
};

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
    const size_t row = size_t(head) * 2 * half + i;
    const TwoRows<T, Vec, THREADS, PACKS> weights(weight, row, row + half, cols);
    // Loaded now, so that their latency passes while x arrives.
    const float angle = *position * frequencies[i];
    const int place = *slot;
    const float2 y = weights.template outputs<true>(x, norm, bias, eps);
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

// RMSNorm, the gate and up layers, and SwiGLU. A block makes one element of out.
template <typename T, typename Vec, int THREADS, int PACKS>
__global__ void __launch_bounds__(THREADS)
    gemv_swiglu(T* out, const T* x, const T* norm, const T* weight, const T* bias,
                float eps, int cols) {
    const size_t gate = blockIdx.x, up = gate + gridDim.x;
    const TwoRows<T, Vec, THREADS, PACKS> weights(weight, gate, up, cols);
    const float2 y = weights.template outputs<true>(x, norm, bias, eps);
    if (threadIdx.x == 0) out[gate] = T(Silu{}(y.x) * y.y);
}

// A linear layer, added to the residual stream. A block makes two elements of out, or
// the last one twice.
template <typename T, typename Vec, int THREADS, int PACKS>
__global__ void __launch_bounds__(THREADS)
    gemv_residual(T* out, const T* x, const T* weight, const T* bias, const T* residual,
                  int rows, int cols) {
    const int first = 2 * blockIdx.x, second = min(first + 1, rows - 1);
    const TwoRows<T, Vec, THREADS, PACKS> weights(weight, first, second, cols);
    const float2 before = {float(residual[first]), float(residual[second])};
    const float2 y = weights.template outputs<false>(x, nullptr, bias, 0.0f);
    if (threadIdx.x != 0) return;
    out[first] = T(before.x + y.x);
    out[second] = T(before.y + y.y);
}

// The last RMSNorm and the output layer. Its blocks are as gemv_residual's.
template <typename T, typename Vec, int THREADS, int PACKS>
__global__ void __launch_bounds__(THREADS)
    gemv_logits(T* out, const T* x, const T* norm, const T* weight, float eps, int rows,
                int cols) {
    const int first = 2 * blockIdx.x, second = min(first + 1, rows - 1);
    const TwoRows<T, Vec, THREADS, PACKS> weights(weight, first, second, cols);
    const float2 y = weights.template outputs<true>(x, norm, nullptr, eps);
    if (threadIdx.x != 0) return;
    out[first] = T(y.x);
    out[second] = T(y.y);
}
