// Flash-Decoding for a tile of 16 rows of queries, which share one reading of their
// keys and values. A block's warps, and those of the other blocks along blockIdx.y,
// take tiles of the keys in turn. The caller says where the keys are, and which are
// hidden.
#pragma once
#include "split_cluster.cuh"
#include "partial.cuh"
#include "read_once.cuh"
#include "tf32_gemms.cuh"

constexpr int ROWS = 16, KEYS = 16;  // a warp's tile of scores

template <typename Math, int D>
struct Stage {
    typename Math::template Tile<KEYS, D> K, V;
};

// What the cluster's blocks send to one of them, which finishes every CLUSTER-th row.
template <int D>
struct Inbox {
    static constexpr int OWN_ROWS = (ROWS + CLUSTER - 1) / CLUSTER;
    alignas(16) float O[OWN_ROWS][CLUSTER][D];
    float2 m_l[OWN_ROWS][CLUSTER];
};

template <typename Math, int D, int WARPS, int STAGES>
struct SharedStorage {
    typename Math::template Tile<ROWS, D> Q;
    union {
        Stage<Math, D> stages[WARPS][STAGES];
        struct {  // each warp's results, once the stages are finished with
            float O[WARPS][ROWS][D + 8];  // padded, so that rows start in other banks
            float2 m_l[ROWS][WARPS];
        } warps;
    };
    Inbox<D> inbox;  // the launch leaves it out if there is no cluster
};

// One warp's pipeline. It calls use(stage, key) on the tiles at `first`, `first + step`
// and so on, up to `end`. The whole block calls `prepare` while the first are on their
// way.
template <typename Math, int D, int STAGES, typename Cache, typename Prepare,
          typename Use>
__device__ inline void for_each_tile(Stage<Math, D> (&stages)[STAGES],
                                     const Cache& cache, int first, int step, int end,
                                     Prepare prepare, Use use) {
    const auto prefetch = [&](int stage, int key) {
        if (key < end) cache.start_copy(stages[stage], key);
        Math::commit();
    };
#pragma unroll 1
    for (int stage = 0; stage < STAGES; ++stage) prefetch(stage, first + stage * step);
    prepare();
    for (int key = first, stage = 0; key < end;
         key += step, stage = (stage + 1) % STAGES) {
        Math::template wait<STAGES - 1>();
        __syncwarp();
        use(stages[stage], key);
        __syncwarp();
        prefetch(stage, key + STAGES * step);
    }
}

// The block's threads share out the rows of Q. Spare rows repeat the last.
template <typename Math, int WARPS, typename Tile, typename QueryAt>
__device__ inline void load_queries(Tile& Q, int rows, int d_k, QueryAt query_at) {
    using T = typename Math::Element;
    constexpr int LANES = 32 * WARPS / ROWS, WIDTH = 16 / sizeof(T);
    const int thread = 32 * threadIdx.y + threadIdx.x;
    const int row = thread / LANES, lane = thread % LANES;
    const T* q = query_at(min(row, rows - 1));
    if (Math::IS_ASYNC && d_k == Tile::cols && reinterpret_cast<size_t>(q) % 16 == 0) {
        constexpr int STEP = LANES * WIDTH, COUNT = (Tile::cols + STEP - 1) / STEP;
        const int first = lane * WIDTH;
        if (first >= Tile::cols) return;
        uint4 vectors[COUNT];
#pragma unroll
        for (int i = 0; i < COUNT; ++i) {
            vectors[i] = *reinterpret_cast<const uint4*>(q + first + i * STEP);
        }
#pragma unroll
        for (int i = 0; i < COUNT; ++i) {
            *reinterpret_cast<uint4*>(Q.at(row, first + i * STEP)) = vectors[i];
        }
    } else {
#pragma unroll 8
        for (int col = lane; col < Tile::cols; col += LANES) {
            *Q.at(row, col) = col < d_k ? q[col] : T(0.0f);
        }
    }
}

// Merges the warps' results, and then those of the cluster's blocks, and calls
// finish(row, col, partial) on every four elements.
template <int D, int WARPS, typename Storage, typename Finish>
__device__ inline void merge_rows(Storage& smem, int rows, float scale, Finish finish) {
    using Four = Partial<4>;
    const int thread = 32 * threadIdx.y + threadIdx.x, rank = blockIdx.y % CLUSTER;
    wait_for_starts();
#pragma unroll 1
    for (int i = 4 * thread; i < rows * D; i += 4 * 32 * WARPS) {
        const int row = i / D, col = i % D;
        const Four sum = Four::merged<WARPS>(WARPS, scale, [&](int warp) {
            return Four::at(&smem.warps.O[warp][row][col], smem.warps.m_l[row][warp]);
        });
        if constexpr (CLUSTER == 1) {
            finish(row, col, sum);
        } else {
            Inbox<D>& inbox = in_block(row % CLUSTER, smem.inbox);
            store_part<D>(inbox.O[row / CLUSTER][0], inbox.m_l[row / CLUSTER], rank, col,
                          sum);
        }
    }
    if constexpr (CLUSTER > 1) {
        sync_cluster();
#pragma unroll 1
        for (int i = 4 * thread; i / D * CLUSTER + rank < rows; i += 4 * 32 * WARPS) {
            const int own = i / D, col = i % D;
            const Four sum = Four::merged<CLUSTER>(CLUSTER, scale, [&](int block) {
                return Four::at(&smem.inbox.O[own][block][col], smem.inbox.m_l[own][block]);
            });
            finish(own * CLUSTER + rank, col, sum);
        }
    }
}

// Attends to the keys of `range`, with a block of (32, WARPS). query_at(row) is where a
// row of Q is. masked(score, half, key) gives a score, or -inf, in this lane's upper or
// lower row. finish(row, col, partial) gets four elements of this cluster's O.
template <typename Math, int D, int WARPS, int STAGES, typename Cache, typename QueryAt,
          typename Masked, typename Finish>
__device__ inline void attend_rows(const Cache& cache, KeyRange range, int rows,
                                   int d_k, float scale, QueryAt query_at,
                                   Masked masked, Finish finish) {
    using T = typename Math::Element;
    extern __shared__ __align__(1024) char memory[];
    auto& smem = *reinterpret_cast<SharedStorage<Math, D, WARPS, STAGES>*>(memory);
    const int warp = threadIdx.y;
    announce_start();

    const auto prepare = [&] {
        load_queries<Math, WARPS>(smem.Q, rows, d_k, query_at);
        __syncthreads();
    };
    Accumulator<D> O = {};
    OnlineSoftmax<T> softmax;
    const auto attend = [&](Stage<Math, D>& stage, int key) {
        Accumulator<KEYS> S = {};
        Math::gemm_ABt(S, smem.Q, 0, stage.K);  // S = Q @ K^T
        for_each(S,
                 [&](float& s, int half, int col) { s = masked(s, half, key + col); });
        scale_rows(O, softmax.update(S, in_base_2(scale)));  // S is now P
        Math::gemm_AB(O, S, stage.V);                        // O += P @ V
    };
    for_each_tile(smem.stages[warp], cache,
                  range.begin + (blockIdx.y * WARPS + warp) * KEYS,
                  gridDim.y * WARPS * KEYS, range.end, prepare, attend);

    __syncthreads();
    for_each(O, [&](float x, int half, int col) {
        if (row_of(half) < rows) smem.warps.O[warp][row_of(half)][col] = x;
    });
#pragma unroll
    for (int half = 0; half < 2; ++half) {
        const float2 m_l = softmax.max_and_sum(half);
        if (threadIdx.x % 4 == 0) smem.warps.m_l[row_of(half)][warp] = m_l;
    }
    __syncthreads();
    merge_rows<D, WARPS>(smem, rows, scale, finish);
}
