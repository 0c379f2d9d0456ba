// Flash-Decoding for a tile of 16 rows of queries, which share one reading of their
// keys and values. A block's warps, and those of the other blocks along blockIdx.y,
// take tiles of the keys in turn. The caller says where the keys are, and which are
// hidden.
#pragma once
#include "divisor.cuh"
#include "partial.cuh"
#include "read_once.cuh"
#include "split_cluster.cuh"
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
    Deliveries deliveries;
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

// Eight lanes copy a row of `size` elements into a tile, and pad it with zeros.
// VECTORIZED says that rows are whole, aligned 128-bit vectors of the tile's type.
template <bool VECTORIZED, typename Tile, typename T>
__device__ inline void copy_row(Tile& tile, int row, const T* from, int size) {
    const int lane = threadIdx.x % 8;
    if constexpr (VECTORIZED) {
        constexpr int WIDTH = 16 / sizeof(T);
#pragma unroll
        for (int i = 0; i < Tile::cols; i += 8 * WIDTH) {
            copy_once_async(
                tile.at(row, lane * WIDTH) + (tile.at(0, i) - tile.at(0, 0)),
                from + lane * WIDTH + i, lane * WIDTH < size - i);
        }
    } else {
#pragma unroll 8
        for (int col = lane; col < Tile::cols; col += 8) {
            *tile.at(row, col) = col < size ? from[col] : T(0.0f);
        }
    }
}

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

// Merges the warps' results, and then those of the cluster's blocks, and calls
// finish(row, col, partial) on every four elements.
template <int D, int WARPS, typename Storage, typename Finish>
__device__ inline void merge_rows(Storage& smem, int rows, float scale, Finish finish) {
    using Four = Partial<4>;
    const int thread = 32 * threadIdx.y + threadIdx.x;
    [[maybe_unused]] const int rank = blockIdx.y % CLUSTER;
    Inbox<D>& inbox = smem.inbox;
    inbox.deliveries.wait_for_receivers();
#pragma unroll 1
    for (int i = 4 * thread; i < rows * D; i += 4 * 32 * WARPS) {
        const int row = i / D, col = i % D;
        const Four sum = Four::merged<WARPS>(WARPS, scale, [&](int warp) {
            return Four::at(&smem.warps.O[warp][row][col], smem.warps.m_l[row][warp]);
        });
        if constexpr (CLUSTER == 1) {
            finish(row, col, sum);
        } else {
            const int owner = row % CLUSTER, own = row / CLUSTER;
            const float m_l[] = {sum.m, sum.l};
            inbox.deliveries.send(owner, &inbox.O[own][rank][col], sum.O.of);
            if (col == 0) inbox.deliveries.send(owner, &inbox.m_l[own][rank], m_l);
        }
    }
    if constexpr (CLUSTER > 1) {
        inbox.deliveries.wait();
#pragma unroll 1
        for (int i = 4 * thread; i / D * CLUSTER + rank < rows; i += 4 * 32 * WARPS) {
            const int own = i / D, col = i % D;
            const Four sum = Four::merged<CLUSTER>(CLUSTER, scale, [&](int block) {
                return Four::at(&inbox.O[own][block][col], inbox.m_l[own][block]);
            });
            finish(own * CLUSTER + rank, col, sum);
        }
    }
}

// Attends to the keys of `range`, with a block of (32, WARPS). query_at(row) is where a
// row of Q is. masked(score, half, key) gives a score, or -inf, in this lane's upper or
// lower row. finish(row, col, partial) gets four elements of this cluster's O.
template <typename Math, int D, int WARPS, int STAGES, bool VECTORIZED, typename Cache,
          typename QueryAt, typename Masked, typename Finish>
__device__ inline void attend_rows(const Cache& cache, KeyRange range, int rows,
                                   int d_k, float scale, QueryAt query_at,
                                   Masked masked, Finish finish) {
    using T = typename Math::Element;
    extern __shared__ __align__(1024) char memory[];
    auto& smem = *reinterpret_cast<SharedStorage<Math, D, WARPS, STAGES>*>(memory);
    const int warp = threadIdx.y;
#pragma unroll 1
    for (int row = 4 * warp + threadIdx.x / 8; row < ROWS; row += 4 * WARPS) {
        copy_row<VECTORIZED>(smem.Q, row, query_at(row), row < rows ? d_k : 0);
    }
    Math::commit();
    const auto prepare = [&] {
        const int own_rows = (rows + CLUSTER - 1 - blockIdx.y % CLUSTER) / CLUSTER;
        smem.inbox.deliveries.expect(own_rows * CLUSTER * (4 * D + sizeof(float2)));
        Math::template wait<STAGES>();  // for Q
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
