// needs: sm_90a
//
// The fused GEMVs' four jobs, for up to 64 tokens in bfloat16. The grid is SPLITS
// blocks for each tile of 128 outputs. The cost is one read of the weights.
#include "silu.cuh"
#include "token_tile.cuh"

#define MAP const __grid_constant__ TensorMap

__device__ inline float bias_of(const bf16* bias, int row, int rows) {
    return bias && row < rows ? float(bias[row]) : 0.0f;
}

// RMSNorm, the QKV layer, RoPE and the append. A tile holds whole heads of 2 * half.
// The caches are (sequences, kv_heads, capacity, 2 * half), and each sequence has
// `length` of the tokens. A slot outside the cache is skipped.
template <int SPLITS, int STAGES>
__global__ void __cluster_dims__(SPLITS) __launch_bounds__(THREADS, 2)
    gemm_qkv(bf16* q, bf16* keys, bf16* values, MAP x, MAP norm, MAP weight,
             const bf16* bias, const int* positions, const int* slots,
             const float* frequencies, float eps, int tokens, int cols, int length,
             int heads, int kv_heads, int half, int capacity) {
    const int top = blockIdx.x / SPLITS * OUTPUTS;
    TokenTile<true, SPLITS, STAGES> tile({x, norm, weight, tokens, cols}, top,
                                         top + BOX_ROWS);
    const int i = tile.pair() % half, col = tile.pair() / half * 2 * half + i;
    const int head = (top + col) / (2 * half), rows = (heads + 2 * kv_heads) * 2 * half;
    const bool is_query = head < heads, is_value = head >= heads + kv_heads;
    const int kv_head = head - heads - (is_value ? kv_heads : 0);

    // Loaded now, so that their latency passes while x arrives.
    const float2 biases = {bias_of(bias, top + col, rows),
                           bias_of(bias, top + col + half, rows)};
    const float frequency = is_value ? 0.0f : frequencies[i];
    int position[tile.ITEMS], slot[tile.ITEMS];
#pragma unroll
    for (int item = 0; item < tile.ITEMS; ++item) {
        const int token = min(tile.token(item), tokens - 1);
        position[item] = positions[token], slot[item] = slots[token];
    }

    tile.multiply(col, col + half, eps, [&](int item, float2 y) {
        if (top + col >= rows) return;
        const size_t token = tile.token(item);
        bf16* to = q + token * heads * 2 * half + top + col;
        if (!is_query) {
            if (slot[item] < 0 || slot[item] >= capacity) return;
            const size_t plane = size_t(tile.token(item) / length) * kv_heads + kv_head;
            to = (is_value ? values : keys) +
                 (plane * capacity + slot[item]) * 2 * half + i;
        }
        float sine, cosine;
        sincosf(position[item] * frequency, &sine, &cosine);
        const float a = y.x + biases.x, b = y.y + biases.y;
        to[0] = bf16(a * cosine - b * sine);
        to[half] = bf16(b * cosine + a * sine);
    });
}

// RMSNorm, the gate and up layers, and SwiGLU. One box has gates, and the other their
// ups. `out` has `width` columns.
template <int SPLITS, int STAGES>
__global__ void __cluster_dims__(SPLITS) __launch_bounds__(THREADS, 2)
    gemm_swiglu(bf16* out, MAP x, MAP norm, MAP weight, const bf16* bias, float eps,
                int tokens, int cols, int width) {
    const int top = blockIdx.x / SPLITS * BOX_ROWS;
    TokenTile<true, SPLITS, STAGES> tile({x, norm, weight, tokens, cols}, top,
                                         top + width);
    const int gate = top + tile.pair();
    const float2 biases = {bias_of(bias, gate, width),
                           bias_of(bias, gate + width, 2 * width)};
    tile.template multiply<2>(
        tile.pair(), tile.pair() + BOX_ROWS, eps, [&](int item, float2 y) {
            const float result = Silu{}(y.x + biases.x) * (y.y + biases.y);
            if (gate < width)
                out[size_t(tile.token(item)) * width + gate] = bf16(result);
        });
}

// A linear layer of `rows` outputs, added to the residual stream. `rows` is even.
template <int SPLITS, int STAGES>
__global__ void __cluster_dims__(SPLITS) __launch_bounds__(THREADS, 2)
    gemm_residual(bf16* out, MAP x, MAP weight, const bf16* bias, const bf16* residual,
                  int tokens, int cols, int rows) {
    const int top = blockIdx.x / SPLITS * OUTPUTS;
    TokenTile<false, SPLITS, STAGES> tile({x, x, weight, tokens, cols}, top,
                                          top + BOX_ROWS);
    const int col = 2 * tile.pair(), row = top + col;
    const auto place = [&](int item) { return size_t(tile.token(item)) * rows + row; };
    const float2 biases = {bias_of(bias, row, rows), bias_of(bias, row + 1, rows)};
    __nv_bfloat162 before[tile.ITEMS] = {};
#pragma unroll
    for (int item = 0; item < tile.ITEMS; ++item) {
        if (!tile.has(item) || row >= rows) continue;
        before[item] = *reinterpret_cast<const __nv_bfloat162*>(residual + place(item));
    }
    tile.multiply(col, col + 1, 0.0f, [&](int item, float2 y) {
        if (row >= rows) return;
        const float2 stream = __bfloat1622float2(before[item]);
        *reinterpret_cast<unsigned*>(out + place(item)) = round_and_pack<bf16>(
            stream.x + (y.x + biases.x), stream.y + (y.y + biases.y));
    });
}

// The last RMSNorm and the output layer.
template <int SPLITS, int STAGES>
__global__ void __cluster_dims__(SPLITS) __launch_bounds__(THREADS, 2)
    gemm_logits(bf16* out, MAP x, MAP norm, MAP weight, float eps, int tokens, int cols,
                int rows) {
    const int top = blockIdx.x / SPLITS * OUTPUTS;
    TokenTile<true, SPLITS, STAGES> tile({x, norm, weight, tokens, cols}, top,
                                         top + BOX_ROWS);
    const int row = top + tile.pair();
    tile.template multiply<2>(
        tile.pair(), tile.pair() + BOX_ROWS, eps, [&](int item, float2 y) {
            bf16* to = out + size_t(tile.token(item)) * rows + row;
            if (row < rows) to[0] = bf16(y.x);
            if (row + BOX_ROWS < rows) to[BOX_ROWS] = bf16(y.y);
        });
}
