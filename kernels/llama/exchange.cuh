// Each of a cluster's BLOCKS sends a piece of its shared memory to each other one,
// once, by TMA. Thread b deals with block b. It uses mbarriers, since the cluster's own
// barrier orders global memory too, and so takes as long as a trip to L2.
#pragma once
#include "mbarrier.cuh"

template <int BLOCKS>
struct Exchange {
    Barrier all_open, delivered, all_served;

    // Every thread of the cluster calls this first.
    __device__ void init() {
        if (threadIdx.x == 0) {
            all_open.init(BLOCKS), delivered.init(1), all_served.init(BLOCKS);
            fence_async_path();
            asm volatile("fence.mbarrier_init.release.cluster;" ::: "memory");
        }
        __syncthreads();
        __cluster_barrier_arrive_relaxed();
        __cluster_barrier_wait();
    }

    // Says that this block has room for a piece of this size from each other block.
    __device__ void open(unsigned bytes) {
        if (threadIdx.x == 0) delivered.arrive_expecting((BLOCKS - 1) * bytes);
        if (threadIdx.x < BLOCKS) all_open.arrive_in_block(threadIdx.x);
    }

    // Sends the thread's piece to the place `to` in its block, and waits for the pieces
    // that come here. Whoever wrote a piece must have called fence_async_path.
    __device__ void swap(void* to, const void* piece, unsigned bytes) {
        if (threadIdx.x < BLOCKS) all_open.wait(0);
        if (threadIdx.x < BLOCKS && threadIdx.x != blockIdx.x % BLOCKS && bytes) {
            asm volatile(
                "{ .reg .b32 to, barrier;"
                "mapa.shared::cluster.u32 to, %0, %4;"
                "mapa.shared::cluster.u32 barrier, %3, %4;"
                "cp.async.bulk.shared::cluster.shared::cta.mbarrier::complete_tx::bytes"
                " [to], [%1], %2, [barrier]; }"
                :
                : "r"(shared_address(to)), "r"(shared_address(piece)), "r"(bytes),
                  "r"(shared_address(&delivered)), "r"(threadIdx.x)
                : "memory");
        }
        __syncwarp();
        delivered.wait(0);
        if (threadIdx.x < BLOCKS) all_served.arrive_in_block(threadIdx.x);
    }

    // A block must not leave while its pieces are still being read.
    __device__ void close() {
        if (threadIdx.x < BLOCKS) all_served.wait(0);
    }
};
