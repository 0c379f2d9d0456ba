// Paged attention. A sequence's keys and values lie in pages all over the cache, and
// its page table lists them. The sequences of a step may have any number of new tokens,
// so one launch serves decoding, chunks of prompts, and guesses to be verified.
#include "few_rows.cuh"

// One head of one sequence. Only this knows that the cache is paged.
template <typename Math, bool VECTORIZED, typename T = typename Math::Element>
struct PagedCache {
    const T *keys, *values;
    const int* page_table;
    Divisor page_size;
    int length, d;

    template <int D>
    __device__ void start_copy(Stage<Math, D>& stage, int first) const {
        // Lane i looks up key i. Those past the end become zeros: what follows the last
        // in its page is stale, and a probability of 0 times a stale NaN would be NaN.
        const auto [page, offset] =
            page_size.divide(min(first + int(threadIdx.x) % KEYS, length - 1));
        const int own_slot = page_table[page] * page_size.value + offset;
#pragma unroll
        for (int i = 0; i < KEYS; i += 4) {
            const int row = i + threadIdx.x / 8, size = first + row < length ? d : 0;
            const size_t at = size_t(__shfl_sync(ALL_LANES, own_slot, row)) * d;
            copy_row<VECTORIZED>(stage.K, row, keys + at, size);
            copy_row<VECTORIZED>(stage.V, row, values + at, size);
        }
    }
};

// A block's share of a sequence's rows. Each new token has a row for each head of a
// group. A tile that the step does not need is all zeros.
struct QueryTile {
    int first_token, tokens;  // its sequence's new ones, among all the step's
    int length;               // of the sequence, with them
    int page_table;           // where that starts
    int first_row;
};

// q and out are (tokens, heads, d), and the cache is (kv_heads, slots, d). The grid is
// (tiles * kv_heads, splits), whatever the lengths, so that a graph can replay it.
template <typename Math, int D, int WARPS, int STAGES, bool VECTORIZED,
          typename T = typename Math::Element>
__global__ void IN_CLUSTERS __launch_bounds__(32 * WARPS)
    paged_attention(float* split_O, float2* split_m_l, T* out, const T* q,
                    const T* keys, const T* values, const int* page_tables,
                    const int* tiles, size_t q_stride, int heads, int kv_heads, int d,
                    size_t slots, int page_size, float scale) {
    const QueryTile tile =
        reinterpret_cast<const QueryTile*>(tiles)[blockIdx.x / kv_heads];
    const int kv_head = blockIdx.x % kv_heads, group = heads / kv_heads;
    const int rows = min(tile.tokens * group - tile.first_row, ROWS);
    if (rows <= 0) return;

    const auto token_of = [&](int row) { return (tile.first_row + row) / group; };
    const auto head_of = [&](int row) {
        return kv_head * group + (tile.first_row + row) % group;
    };
    const auto visible_to = [&](int row) {  // the causal mask
        return tile.length - tile.tokens + token_of(min(row, rows - 1)) + 1;
    };
    const int end = visible_to(rows - 1);
    const int visible[2] = {visible_to(row_of(0)), visible_to(row_of(1))};
    const size_t start = kv_head * slots * d;
    const PagedCache<Math, VECTORIZED> cache{keys + start,
                                             values + start,
                                             page_tables + tile.page_table,
                                             unsigned(page_size),
                                             end,
                                             d};

    const auto query_at = [&](int row) {
        return q + (tile.first_token + token_of(row)) * q_stride + head_of(row) * d;
    };
    const auto masked = [&](float s, int half, int key) {
        return key < visible[half] ? s : -INFINITY;
    };
    const auto finish = [&](int own_row, int col, const Partial<4>& sum) {
        const size_t row =
            size_t(tile.first_token + token_of(own_row)) * heads + head_of(own_row);
        if (gridDim.y == CLUSTER) {
            sum.store_normalised(out + row * d, col, d);
        } else {
            store_part<D>(split_O, split_m_l, row, col, sum);
        }
    };
    attend_rows<Math, D, WARPS, STAGES, VECTORIZED>(cache, {0, end}, rows, d, scale,
                                                    query_at, masked, finish);
}

// A block for each head of each token, and a thread for each of its D elements.
template <typename T, int MOST_PARTS>
__global__ void paged_merge(T* out, const float* split_O, const float2* split_m_l,
                            int parts, int d, float scale) {
    merged_parts<MOST_PARTS>(split_O, split_m_l, parts, scale)
        .store_normalised(out + size_t(blockIdx.x) * d, threadIdx.x, d);
}
