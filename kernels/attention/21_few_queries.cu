// Flash-Decoding for a few rows of queries. The rows are all the queries of all the
// heads in a group, so the group shares one reading of its keys and values, and the
// GEMVs are small GEMMs again. A block takes 16 rows. It is memory-bound.
#include "few_rows.cuh"
#include "mask_array.cuh"

// One head of a cache whose tokens are evenly spaced. Only this knows where a key is.
template <typename Math>
struct ContiguousCache {
    Head<Math, 32> keys, values;

    // Whether each row is D elements, in aligned vectors.
    template <int D>
    __device__ static bool has_whole_rows(const Head<Math, 32>& head) {
        const size_t row_bytes = head.stride * sizeof(*head.first);
        return head.head_dim == D && (size_t(head.first) | row_bytes) % 16 == 0;
    }

    template <int D>
    __device__ void start_copy(Stage<Math, D>& stage, int key) const {
        if constexpr (Math::IS_ASYNC) {
            if (key + KEYS <= keys.length && has_whole_rows<D>(keys) &&
                has_whole_rows<D>(values)) {
                constexpr int WIDTH = 16 / sizeof(*keys.first);
                const auto *k = keys.first + key * keys.stride,
                           *v = values.first + key * values.stride;
#pragma unroll
                for (int i = 0; i < KEYS * D; i += 32 * WIDTH) {
                    const int row = (i + threadIdx.x * WIDTH) / D,
                              col = (i + threadIdx.x * WIDTH) % D;
                    copy_once_async(stage.K.at(row, col), k + row * keys.stride + col);
                    copy_once_async(stage.V.at(row, col), v + row * values.stride + col);
                }
                return;
            }
        }
        keys.start_copy(stage.K, key);
        values.start_copy(stage.V, key);
    }
};

// `row` counts all the queries of all the heads.
template <typename T, int WIDTH>
__device__ inline void store_result(T* out, Strides strides, float* lse, unsigned row,
                                    int col, const Partial<WIDTH>& sum, const Sizes& n,
                                    float scale) {
    const int head = row / n.queries, query = row % n.queries;
    sum.store_normalised(out + strides.start_of(head, n) + query * strides.row, col, n.d_v);
    if (col == 0) lse[row] = fmaf(sum.m, scale, __logf(sum.l));
}

// The block is (32, WARPS). A cluster that has all the keys writes the output, and
// otherwise its part for few_queries_merge. `lengths` may be null. If it is not, a sequence has only that
// many keys, and its band moves back with their end. The scale must be positive.
template <typename Math, int D, int WARPS, int STAGES,
          typename T = typename Math::Element, typename... MaskArguments>
__global__ void IN_CLUSTERS __launch_bounds__(32 * WARPS)
    few_queries(float* split_O, float2* split_m_l, float* lse, T* out,
                Strides out_strides, const int* lengths, const T* q, Strides q_strides,
                const T* k, Strides k_strides, const T* v, Strides v_strides,
                BandedSizes n, float scale, MaskArguments... mask_arguments) {
    const int group_rows = n.group * n.queries, tiles = (group_rows + ROWS - 1) / ROWS;
    const int first_head = blockIdx.x / tiles * n.group,
              first_row = blockIdx.x % tiles * ROWS;
    const int rows = min(group_rows - first_row, ROWS);
    // The tile's spare rows repeat its last.
    const auto head_of = [&](int row) {
        return first_head + (first_row + min(row, rows - 1)) / n.queries;
    };
    const auto query_of = [&](int row) {
        return (first_row + min(row, rows - 1)) % n.queries;
    };
    const auto mask_array = mask_of(n, scale, mask_arguments...);

    // Only the device knows the length, so one that is out of range gives NaN.
    const int length = lengths ? lengths[first_head / n.heads] : n.keys;
    const bool is_valid = 0 <= length && length <= n.keys;
    const int unfilled = is_valid ? n.keys - length : n.keys;
    n.keys -= unfilled, n.from -= unfilled, n.to -= unfilled;
    const int end = n.visible(n.queries - 1, true);
    const ContiguousCache<Math> cache{
        {k + k_strides.kv_start_of(first_head, n), k_strides.row, end, n.d_k},
        {v + v_strides.kv_start_of(first_head, n), v_strides.row, end, n.d_v}};

    const int heads[2] = {head_of(row_of(0)), head_of(row_of(1))};
    const int queries[2] = {query_of(row_of(0)), query_of(row_of(1))};
    const auto query_at = [&](int row) {
        return q + q_strides.start_of(head_of(row), n) + query_of(row) * q_strides.row;
    };
    const auto masked = [&](float s, int half, int key) {
        s = mask_array.applied(s, heads[half], queries[half], key);
        const bool is_hidden = key < n.first_visible(queries[half]) ||
                               key >= n.visible(queries[half], true);
        return is_hidden ? -INFINITY : s;
    };
    scale = mask_array.softmax_scale();
    const auto finish = [&](int own_row, int col, Partial<4> sum) {
        if (!is_valid) sum.l = NAN;
        const size_t row = size_t(first_head) * n.queries + first_row + own_row;
        if (gridDim.y == CLUSTER) {
            store_result(out, out_strides, lse, row, col, sum, n, scale);
        } else {
            store_part<D>(split_O, split_m_l, (row * gridDim.y + blockIdx.y) / CLUSTER, col, sum);
        }
    };
    attend_rows<Math, D, WARPS, STAGES>(cache, {n.first_visible(0), end}, rows, n.d_k,
                                        scale, query_at, masked, finish);
}

// A block for each row, and a thread for each of its D elements. The scale is that of
// the softmax.
template <typename T, int MOST_PARTS>
__global__ void few_queries_merge(float* lse, T* out, Strides out_strides,
                                  const float* split_O, const float2* split_m_l,
                                  int parts, BandedSizes n, float scale) {
    store_result(out, out_strides, lse, blockIdx.x, threadIdx.x,
                 merged_parts<MOST_PARTS>(split_O, split_m_l, parts, scale), n, scale);
}
