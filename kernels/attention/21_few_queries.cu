// Flash-Decoding for a few rows of queries. The rows are all the queries of all the
// heads in a group, so the group shares one reading of its keys and values, and the
// GEMVs are small GEMMs again. A block takes 16 rows. It is memory-bound.
#include "few_rows.cuh"
#include "mask_array.cuh"

// One head of a cache whose tokens are evenly spaced. Only this knows where a key is.
template <typename Math, bool VECTORIZED>
struct ContiguousCache {
    Head<Math, 32> keys, values;

    template <int D>
    __device__ void start_copy(Stage<Math, D>& stage, int first) const {
#pragma unroll
        for (int i = 0; i < KEYS; i += 4) {
            const unsigned row = i + threadIdx.x / 8, key = first + row;
            const bool exists = key < keys.length;
            copy_row<VECTORIZED>(stage.K, row, keys.first + key * keys.stride,
                                 exists ? keys.head_dim : 0);
            copy_row<VECTORIZED>(stage.V, row, values.first + key * values.stride,
                                 exists ? values.head_dim : 0);
        }
    }
};

// No load can start until a block knows its head, so the host prepares the divisions.
struct Divisors {
    Divisor tiles, kv_heads, queries;  // `tiles` are those of one group
};

template <typename T, int WIDTH>
__device__ inline void store_result(T* out_row, float& lse, int col, int d_v,
                                    const Partial<WIDTH>& sum, float scale) {
    sum.store_normalised(out_row, col, d_v);
    if (col == 0) lse = fmaf(sum.m, scale, __logf(sum.l));
}

// The block is (32, WARPS). A cluster that has all the keys writes the output, and
// otherwise its part for few_queries_merge. `lengths` may be null. If it is not, a
// sequence has only that many keys, and its band moves back with their end. The scale
// must be positive.
template <typename Math, int D, int WARPS, int STAGES, bool VECTORIZED,
          typename T = typename Math::Element, typename... MaskArguments>
__global__ void IN_CLUSTERS __launch_bounds__(32 * WARPS)
    few_queries(float* split_O, float2* split_m_l, float* lse, T* out,
                Strides out_strides, const int* lengths, const T* q, Strides q_strides,
                const T* k, Strides k_strides, const T* v, Strides v_strides,
                BandedSizes n, Divisors by, float scale,
                MaskArguments... mask_arguments) {
    const unsigned group = by.tiles.divide(blockIdx.x).quotient;
    const unsigned sequence = by.kv_heads.divide(group).quotient;
    const unsigned kv_head = group - sequence * by.kv_heads.value;
    const int first_row = (blockIdx.x - group * by.tiles.value) * ROWS;
    const int rows = min(n.group * n.queries - first_row, ROWS);
    // A row's head within the group, and its query. Spare rows repeat the last.
    const auto place_of = [&](int row) {
        return by.queries.divide(first_row + min(row, rows - 1));
    };
    const auto offset_of = [&](int row, const Strides& strides) {
        const auto [head, query] = place_of(row);
        return sequence * strides.sequence + (kv_head * n.group + head) * strides.head +
               query * strides.row;
    };
    const auto mask_array = mask_of(n, scale, mask_arguments...);

    // Only the device knows the length, so one that is out of range gives NaN.
    const int length = lengths ? lengths[sequence] : n.keys;
    const bool is_valid = 0 <= length && length <= n.keys;
    const int unfilled = is_valid ? n.keys - length : n.keys;
    n.keys -= unfilled, n.from -= unfilled, n.to -= unfilled;
    const int end = n.visible(n.queries - 1, true);
    k += sequence * k_strides.sequence + kv_head * k_strides.head;
    v += sequence * v_strides.sequence + kv_head * v_strides.head;
    const ContiguousCache<Math, VECTORIZED> cache{{k, k_strides.row, end, n.d_k},
                                                  {v, v_strides.row, end, n.d_v}};

    const Divisor::Result places[2] = {place_of(row_of(0)), place_of(row_of(1))};
    const auto query_at = [&](int row) { return q + offset_of(row, q_strides); };
    const auto masked = [&](float s, int half, int key) {
        const auto [head, query] = places[half];
        s = mask_array.applied(s, group * n.group + head, query, key);
        const bool is_hidden =
            key < n.first_visible(query) || key >= n.visible(query, true);
        return is_hidden ? -INFINITY : s;
    };
    scale = mask_array.softmax_scale();
    const auto finish = [&](int own_row, int col, Partial<4> sum) {
        if (!is_valid) sum.l = NAN;
        const size_t row = size_t(group) * n.group * n.queries + first_row + own_row;
        if (gridDim.y == CLUSTER) {
            store_result(out + offset_of(own_row, out_strides), lse[row], col, n.d_v,
                         sum, scale);
        } else {
            store_part<D>(split_O, split_m_l, row, col, sum);
        }
    };
    attend_rows<Math, D, WARPS, STAGES, VECTORIZED>(
        cache, {n.first_visible(0), end}, rows, n.d_k, scale, query_at, masked, finish);
}

// A block for each row, and a thread for each of its D elements. The scale is that of
// the softmax.
template <typename T, int MOST_PARTS>
__global__ void few_queries_merge(float* lse, T* out, Strides out_strides,
                                  const float* split_O, const float2* split_m_l,
                                  int parts, BandedSizes n, float scale) {
    const auto sum = merged_parts<MOST_PARTS>(split_O, split_m_l, parts, scale);
    const int head = blockIdx.x / n.queries, query = blockIdx.x % n.queries;
    out += out_strides.start_of(head, n) + query * out_strides.row;
    store_result(out, lse[blockIdx.x], threadIdx.x, n.d_v, sum, scale);
}
