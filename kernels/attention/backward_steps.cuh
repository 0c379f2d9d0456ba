// The steps of FlashAttention-3's backward pass that do not depend on how the two
// consumer warpgroups share its GEMMs.
#pragma once
#include "mask_array.cuh"
#include "online_softmax.cuh"
#include "padded_statistics.cuh"
#include "ring.cuh"
#include "tile_order.cuh"
#include "warpgroup_gemms.cuh"

constexpr int CONSUMER_WARPS = 8, PRODUCER_WARP = 8, HEADS_IN_GROUP = 4;

// One tile of one head's keys, and the tiles of queries that attend to it.
struct WorkTile {
    int head, kv_head, sequence, first_key, first_query, q_tiles;
    size_t padded_start;  // of the head, among all the heads' padded queries
};

// This block's. In each group of heads the early keys go first, since under the causal
// mask the most queries attend to them.
template <int KEYS, int QUERIES, typename Shape>
__device__ inline WorkTile work_tile(const Shape& n, bool causal) {
    const auto place = tile_at<HEADS_IN_GROUP>(blockIdx.x, n.batch * n.heads,
                                               (n.keys + KEYS - 1) / KEYS);
    WorkTile work;
    work.head = place.row % n.heads;
    work.kv_head = n.kv_head(work.head);
    work.sequence = place.row / n.heads;
    work.first_key = place.col * KEYS;
    work.first_query = n.first_query_of(work.first_key, causal);
    if constexpr (Shape::IS_BANDED) work.first_query -= work.first_query % QUERIES;
    const int query_end = n.last_query_of(work.first_key + KEYS - 1) + 1;
    work.q_tiles = max(query_end - work.first_query + QUERIES - 1, 0) / QUERIES;
    work.padded_start =
        size_t(place.row) * ((n.queries + PADDED - 1) / PADDED * PADDED);
    return work;
}

// TMA's copy of plain bytes, which needs no map.
__device__ inline void tma_load_bytes(void* to, const void* from, int bytes,
                                      Barrier& barrier) {
    asm volatile(
        "cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes [%0], [%1], "
        "%2, [%3];"
        :
        : "r"(shared_address(to)), "l"(from), "r"(bytes), "r"(shared_address(&barrier))
        : "memory");
}

__device__ inline void add_atomically(DqBlock& to, const Accumulator<64>& acc) {
#pragma unroll
    for (int j = 0; j < 8; ++j) {
        asm volatile("red.global.add.v4.f32 [%0], {%1, %2, %3, %4};"
                     :
                     : "l"(&to.fragments[j][threadIdx.x % 32]), "f"(acc[j][0]),
                       "f"(acc[j][1]), "f"(acc[j][2]), "f"(acc[j][3])
                     : "memory");
    }
}

// One thread loads K and V once, and then each tile of Q and dO with its statistics.
template <int QUERIES, typename Storage>
__device__ inline void producer(Storage& smem, const WorkTile& work, const TensorMap& q,
                                const TensorMap& k, const TensorMap& v,
                                const TensorMap& dout, const Statistics* statistics) {
    const Coord keys{work.first_key, 0, work.kv_head, work.sequence};
    Barrier& kv_full = smem.resident.reserve(0);
    tma_load_tile(smem.resident[0].K, k, keys, kv_full);
    tma_load_tile(smem.resident[0].V, v, keys, kv_full);
#pragma unroll 1
    for (int i = 0; i < work.q_tiles; ++i) {
        const Coord queries{work.first_query + i * QUERIES, 0, work.head,
                            work.sequence};
        Barrier& full = smem.ring.reserve(i);
        tma_load_tile(smem.ring[i].Q, q, queries, full);
        tma_load_tile(smem.ring[i].dO, dout, queries, full);
        tma_load_bytes(&smem.ring[i].statistics,
                       statistics + (work.padded_start + queries.row) / PADDED,
                       sizeof(Statistics), full);
    }
}

// Whether any of a head's queries has its maximum kept apart from its log-sum-exp.
struct LargeScores {
    const Maxima* maxima;
    bool exist = false;

    __device__ LargeScores(const Maxima* maxima, int queries) : maxima(maxima) {
        for (int i = threadIdx.x % 32; i * PADDED < queries; i += 32) {
            exist |= maxima[i].are_any_large();
        }
        exist = __any_sync(ALL_LANES, exist);
    }
};

// P^T = exp(S^T - L), in place, for a warp's 16 keys.
template <int ACROSS, typename Shape, typename Mask>
__device__ inline void to_probabilities(float (&St)[ACROSS][4], const WorkTile& work,
                                        int query, int key, const float* lse,
                                        const LargeScores& large, const Shape& n,
                                        bool causal, const Mask& mask_array) {
    mask_array.apply_transposed(St, work.sequence * n.heads + work.head, query, key);
    if (large.exist || any_hidden<8 * ACROSS, 16>(n, query, key, causal)) {
        if (large.exist) {
            const float* m = large.maxima[query / PADDED].of_query + query % PADDED;
            for_each(St, [&](float& s, int, int col) { s -= m[col]; });
        }
        for_each(St, [&](float& s, int half, int col) {
            if (key + row_of(half) >= n.visible(query + col, causal)) s = -INFINITY;
            if constexpr (Shape::IS_BANDED) {
                if (key + row_of(half) < n.first_visible(query + col)) s = -INFINITY;
            }
        });
    }
    for_each(St, [&](float& s, int, int col) {
        s = fast_exp2(fmaf(s, in_base_2(mask_array.softmax_scale()), -lse[col]));
    });
}

// Starts 64 x 64 of dQ = dS @ K, at (row, col) of the tile. wgmma transposes dSt.
template <typename TileS, typename TileK>
__device__ inline void start_dq_gemm(Accumulator<64>& dQ, const TileS& dSt,
                                     const TileK& K, int row, int col) {
    wgmma_fence();
#pragma unroll
    for (int j = 0; j < TileK::rows; j += 16) {
        wgmma(dQ, describe<false>(dSt, row, j), describe<false>(K, col, j), j > 0);
    }
    wgmma_commit();
}
