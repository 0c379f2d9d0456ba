// Split-K's reduction inside a thread block cluster, through distributed shared memory.
#pragma once
#include "cluster.cuh"

// Each of SLICES blocks has WARPS warps of accumulators, for its own range of k. Warp w
// of block w % SLICES gathers those of every warp w.
template <int SLICES, int WARPS, int ACROSS>
struct ClusterSum {
    // Fragments keep their layout, so a warp's float4s are contiguous.
    float4 inbox[(WARPS + SLICES - 1) / SLICES][SLICES - 1][ACROSS][32];

    // Every thread of the cluster calls this, once it has no other use for the memory.
    // True in the warps whose `acc` is now the total. The terms are added in a fixed
    // order, so every run gives the same bits.
    __device__ bool gather(int warp, float (&acc)[ACROSS][4]) {
        const int lane = threadIdx.x % 32, owner = warp % SLICES;
        const int distance = (cluster_rank() + SLICES - owner) % SLICES;
        cluster_sync();
        if (warp < WARPS && distance > 0) {
            float4* to = in_block(&inbox[warp / SLICES][distance - 1][0][lane], owner);
#pragma unroll
            for (int j = 0; j < ACROSS; ++j) {
                to[32 * j] = {acc[j][0], acc[j][1], acc[j][2], acc[j][3]};
            }
        }
        cluster_sync();
        if (warp >= WARPS || distance > 0) return false;
#pragma unroll 1
        for (const auto& slice : inbox[warp / SLICES]) {
#pragma unroll
            for (int j = 0; j < ACROSS; ++j) {
                const float4 part = slice[j][lane];
                acc[j][0] += part.x, acc[j][1] += part.y;
                acc[j][2] += part.z, acc[j][3] += part.w;
            }
        }
        return true;
    }
};
