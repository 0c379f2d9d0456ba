// needs: sm_90a
//
// FlashAttention-3's backward pass for head dimensions over 128, where a thread has no
// room for both dK and dV. So the two consumer warpgroups have the same 64 keys, and
// different GEMMs. One finds P and keeps dV, and the other finds dS and keeps dK. They
// pass P and dS through shared memory, and each finds half of dQ.
#include "backward_steps.cuh"

constexpr int KEYS = 64, QUERIES = 64, STAGES = 2;
constexpr int P_IS_READY = 1, DS_IS_READY = 2, FINISHED = 3;  // named barriers

// Each barrier also tells a warpgroup that the other has finished with what it was last
// given, so one Pt and one dSt are enough.
template <typename T, int D>
struct SharedStorage {
    struct Resident {
        SwizzledTile<T, KEYS, D> K, V;
    };
    struct Stage {
        SwizzledTile<T, QUERIES, D> Q, dO;
        Statistics statistics;
    };
    Ring<Resident, 1> resident;
    Ring<Stage, STAGES> ring;
    SwizzledTile<T, KEYS, QUERIES> dSt;
    float4 Pt[QUERIES / 8][WARPGROUP];  // each thread's accumulator, as it is
};

// Adds two panels of dQ = dS @ K to global memory, from column `col` on. `meanwhile`
// starts LATER more wgmma groups, which the atomics overlap.
template <int LATER, typename Storage, typename Meanwhile>
__device__ inline void add_to_dq(DqBlock* row, int col, Storage& smem,
                                 Meanwhile meanwhile) {
    Accumulator<PANEL> left, right;
    start_dq_gemm(left, smem.dSt, smem.resident[0].K, 0, col);
    start_dq_gemm(right, smem.dSt, smem.resident[0].K, 0, col + PANEL);
    meanwhile();
    wait_for<LATER + 1>(left);
    add_atomically(row[col / PANEL], left);
    wait_for<LATER>(right);
    add_atomically(row[col / PANEL + 1], right);
}

// `dq_rows` is this warp's part of dQ's accumulator in the first iteration.
template <typename T, int D, typename Mask>
__device__ inline void values_consumer(SharedStorage<T, D>& smem, const WorkTile& work,
                                       int key, DqBlock* dq_rows, Accumulator<D>& dV,
                                       const Maxima* maxima, const BandedSizes& n,
                                       const Mask& mask_array) {
    const LargeScores large(maxima + work.padded_start / PADDED, n.queries);
#pragma unroll 1
    for (int i = 0; i < work.q_tiles; ++i, dq_rows += QUERIES / 16 * (D / PANEL)) {
        const int query = work.first_query + i * QUERIES;
        const auto& stage = smem.ring.wait(i);
        Accumulator<QUERIES> St;
        start_gemm_ABt(St, smem.resident[0].K, 0, stage.Q);  // S^T = K @ Q^T
        wait_for<0>(St);
        const float* lse = stage.statistics.lse + query % PADDED;
        to_probabilities(St, work, query, key, lse, large, n, true, mask_array);
#pragma unroll
        for (int j = 0; j < QUERIES / 8; ++j) {
            smem.Pt[j][threadIdx.x] = {St[j][0], St[j][1], St[j][2], St[j][3]};
        }
        named_barrier_arrive(P_IS_READY);

        unsigned Pt[QUERIES / 4];  // in 16 bits
        to_a_fragments<T>(Pt, St);
        start_gemm_AB(dV, Pt, stage.dO);  // dV += P^T @ dO
        named_barrier_sync(DS_IS_READY);
        add_to_dq<0>(dq_rows, 0, smem, [] {});
        wait_for<0>(dV);
        smem.ring.empty[i % STAGES].arrive();
    }
}

template <typename T, int D>
__device__ inline void keys_consumer(SharedStorage<T, D>& smem, const WorkTile& work,
                                     int warp, DqBlock* dq_rows, Accumulator<D>& dK) {
#pragma unroll 1
    for (int i = 0; i < work.q_tiles; ++i, dq_rows += QUERIES / 16 * (D / PANEL)) {
        const int query = work.first_query + i * QUERIES;
        const auto& stage = smem.ring.wait(i);
        Accumulator<QUERIES> dPt;
        start_gemm_ABt(dPt, smem.resident[0].V, 0, stage.dO);  // dP^T = V @ dO^T
        wait_for<0>(dPt);
        const float* delta = stage.statistics.delta + query % PADDED;
        for_each(dPt, [&](float& dp, int, int col) { dp -= delta[col]; });
        named_barrier_sync(P_IS_READY);
#pragma unroll
        for (int j = 0; j < QUERIES / 8; ++j) {  // dS = P * (dP - delta), in place
            const float4 p = smem.Pt[j][threadIdx.x - WARPGROUP];
            dPt[j][0] *= p.x, dPt[j][1] *= p.y, dPt[j][2] *= p.z, dPt[j][3] *= p.w;
        }

        unsigned dSt[QUERIES / 4];  // in 16 bits
        to_a_fragments<T>(dSt, dPt);
        store_to_shared(smem.dSt, 16 * warp, dSt);
        named_barrier_sync(DS_IS_READY);
        add_to_dq<1>(dq_rows, D / 2, smem,
                     [&] { start_gemm_AB(dK, dSt, stage.Q); });  // dK += dS^T @ Q
        wait_for<0>(dK);
        smem.ring.empty[i % STAGES].arrive();
    }
}

// The arguments are those of flash3_backward.
template <typename T, int D, typename Shape, typename... MaskArguments>
__global__ void __launch_bounds__(3 * WARPGROUP, 1)
    wide_backward(DqBlock* dq_accum, const Statistics* statistics, const Maxima* maxima,
                  const __grid_constant__ TensorMap dk,
                  const __grid_constant__ TensorMap dv,
                  const __grid_constant__ TensorMap dout,
                  const __grid_constant__ TensorMap q,
                  const __grid_constant__ TensorMap k,
                  const __grid_constant__ TensorMap v, Shape n, float scale,
                  bool causal, MaskArguments... mask_arguments) {
    static_assert(D == 4 * PANEL);
    extern __shared__ __align__(1024) char memory[];
    auto& smem = *reinterpret_cast<SharedStorage<T, D>*>(memory);
    smem.resident.init(CONSUMER_WARPS);
    smem.ring.init(2 * WARPGROUP);
    const WorkTile work = work_tile<KEYS, QUERIES>(n, causal);

    if (warp_index() >= CONSUMER_WARPS) {
        shrink_registers<24>();
        if (warp_index() > PRODUCER_WARP || !elect_one()) return;
        producer<QUERIES>(smem, work, q, k, v, dout, statistics);
    } else {
        grow_registers<240>();
        const int warp = warp_index() % 4, key = work.first_key + 16 * warp;
        const Coord at{key, 0, work.head, work.sequence};
        dq_accum += ((work.padded_start + work.first_query) / 16 + warp) * (D / PANEL);
        auto& kv = smem.resident.wait(0);
        // Once both warpgroups have finished with K and V, dK and dV are staged in
        // them.
        if (warp_index() < 4) {
            Accumulator<D> dV = {};
            values_consumer(smem, work, key, dq_accum, dV, maxima, n,
                            mask_of(n, scale, mask_arguments...));
            named_barrier_sync(FINISHED);
            store_by_tma(dv, at, dV, kv.V, 16 * warp);
        } else {
            Accumulator<D> dK = {};
            keys_consumer(smem, work, warp, dq_accum, dK);
            named_barrier_sync(FINISHED);
            scale_rows(dK, {scale, scale});
            store_by_tma(dk, at, dK, kv.K, 16 * warp);
        }
        tma_wait_for_stores<0>();
    }
}
