// needs: sm_90a
//
// FlashAttention-3's backward pass: all three gradients in one kernel, with five GEMMs
// an iteration. A block keeps 128 rows of K and V in shared memory, and their dK and dV
// in registers, and loops over the tiles of Q and dO.
//
// A warp has 16 keys, so it computes S, P, dP and dS transposed: St is S^T, and so on.
// dQ sums over the keys of all the warps, so dS goes through shared memory. It also
// sums over all the blocks, so it is added to global memory atomically. With
// grouped heads, dk and dv have a head for each of Q's, and sum_groups adds them up.
#include "backward_steps.cuh"

constexpr int KEYS = 128, STAGES = 3;
constexpr int CONSUMERS_BARRIER = 1;  // a named barrier for the two consumer warpgroups

// Queries in an iteration, chosen so that each warpgroup has 64 x 64 of the tile of dQ.
template <int D>
constexpr int QUERIES = 64 * 128 / D;

template <typename T, int D>
struct SharedStorage {
    struct Resident {
        SwizzledTile<T, KEYS, D> K, V;
    };
    struct Stage {
        SwizzledTile<T, QUERIES<D>, D> Q, dO;
        Statistics statistics;
    };
    Ring<Resident, 1> resident;
    Ring<Stage, STAGES> ring;
    SwizzledTile<T, KEYS, QUERIES<D>> dSt[2];
};

// A warp has 16 keys, and their rows of dK and dV.
template <typename T, int D, typename Shape, typename Mask>
__device__ inline void consumer(const WorkTile& work, int warp, int warpgroup,
                                DqBlock* dq_accum, const TensorMap& dk,
                                const TensorMap& dv, const Maxima* maxima,
                                const Shape& n, float scale, bool causal,
                                const Mask& mask_array) {
    extern __shared__ __align__(1024) char memory[];
    auto& smem = *reinterpret_cast<SharedStorage<T, D>*>(memory);
    auto& ring = smem.ring;
    auto& kv = smem.resident[0];
    const int key = work.first_key + 16 * warp, row = 64 * warpgroup;
    // The warpgroups divide the tile of dQ along whichever side is 128 long.
    const int dq_row = QUERIES<D> > 64 ? row : 0, dq_col = D > 64 ? row : 0;
    dq_accum +=
        ((work.padded_start + work.first_query + dq_row) / 16 + warp % 4) * (D / 64) +
        dq_col / 64;
    const LargeScores large(maxima + work.padded_start / PADDED, n.queries);
    Accumulator<D> dK = {}, dV = {};
    smem.resident.wait(0);

#pragma unroll 1
    for (int i = 0; i < work.q_tiles; ++i) {
        const int query = work.first_query + i * QUERIES<D>;
        const auto& stage = ring.wait(i);
        const float* lse = stage.statistics.lse + query % PADDED;
        const float* delta = stage.statistics.delta + query % PADDED;

        Accumulator<QUERIES<D>> St, dPt;
        start_gemm_ABt(St, kv.K, row, stage.Q);    // S^T = K @ Q^T
        start_gemm_ABt(dPt, kv.V, row, stage.dO);  // dP^T = V @ dO^T
        wait_for<1>(St);
        to_probabilities(St, work, query, key, lse, large, n, causal, mask_array);
        wait_for<0>(dPt);
        for_each(dPt, [&](float& dp, int, int col) { dp -= delta[col]; });
        multiply_by(dPt, St);  // dS = P * (dP - delta), in place

        unsigned Pt[QUERIES<D> / 4], dSt[QUERIES<D> / 4];  // in 16 bits
        to_a_fragments<T>(Pt, St);
        to_a_fragments<T>(dSt, dPt);
        start_gemm_AB(dV, Pt, stage.dO);  // dV += P^T @ dO
        store_to_shared(smem.dSt[i % 2], 16 * warp, dSt);
        named_barrier_sync(CONSUMERS_BARRIER);

        Accumulator<64> dQ;
        start_dq_gemm(dQ, smem.dSt[i % 2], kv.K, dq_row, dq_col);  // dQ = dS @ K
        start_gemm_AB(dK, dSt, stage.Q);                           // dK += dS^T @ Q
        wait_for<1>(dQ);  // its atomics overlap the GEMM for dK
        add_atomically(dq_accum[i * (QUERIES<D> / 16) * (D / 64)], dQ);
        wait_for<0>(dK);
        ring.empty[i % STAGES].arrive();
    }
    fence_accumulator(dV);
    // Once both warpgroups have finished with K and V, dK and dV are staged in them.
    named_barrier_sync(CONSUMERS_BARRIER);
    scale_rows(dK, {scale, scale});
    store_by_tma(dv, {key, 0, work.head, work.sequence}, dV, kv.V, 16 * warp);
    store_by_tma(dk, {key, 0, work.head, work.sequence}, dK, kv.K, 16 * warp);
    tma_wait_for_stores<0>();
}

// D is the head dimension. There is a block for each tile of keys of each head.
template <typename T, int D, typename Shape = Sizes, typename... MaskArguments>
__global__ void __launch_bounds__(3 * WARPGROUP, 1)
    flash3_backward(DqBlock* dq_accum, const Statistics* statistics,
                    const Maxima* maxima, const __grid_constant__ TensorMap dk,
                    const __grid_constant__ TensorMap dv,
                    const __grid_constant__ TensorMap dout,
                    const __grid_constant__ TensorMap q,
                    const __grid_constant__ TensorMap k,
                    const __grid_constant__ TensorMap v, Shape n, float scale,
                    bool causal, MaskArguments... mask_arguments) {
    extern __shared__ __align__(1024) char memory[];
    auto& smem = *reinterpret_cast<SharedStorage<T, D>*>(memory);
    smem.resident.init(CONSUMER_WARPS);
    // Every thread reads a stage's statistics, so every thread has to release it.
    smem.ring.init(2 * WARPGROUP);

    const WorkTile work = work_tile<KEYS, QUERIES<D>>(n, causal);
    const int warp = warp_index(), warpgroup = warp / 4;
    if (warp >= CONSUMER_WARPS) {
        shrink_registers<24>();
        if (warp > PRODUCER_WARP || !elect_one()) return;
        producer<QUERIES<D>>(smem, work, q, k, v, dout, statistics);
    } else {
        grow_registers<240>();
        consumer<T, D>(work, warp, warpgroup, dq_accum, dk, dv, maxima, n, scale,
                       causal, mask_of(n, scale, mask_arguments...));
    }
}
