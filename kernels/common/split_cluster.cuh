// For a kernel that splits a reduction among its blocks along y. On sm_90 and later
// they may form a thread block cluster, and send each other their results through
// distributed shared memory. The host asks for that with -DCLUSTER_BLOCKS. Without it a
// block is a cluster of one, and the same source runs on any GPU.
#pragma once
#include "mbarrier.cuh"

#ifdef CLUSTER_BLOCKS
constexpr int CLUSTER = CLUSTER_BLOCKS;
#define IN_CLUSTERS __cluster_dims__(1, CLUSTER_BLOCKS)
#else
constexpr int CLUSTER = 1;
#define IN_CLUSTERS
#endif

// Counts the bytes that have arrived in a block's shared memory. The cluster's own
// barrier would do, but it first waits for all of a thread's writes to reach the L2
// cache.
struct Deliveries {
#ifdef CLUSTER_BLOCKS
    Barrier barrier;

    // Every thread calls this as the kernel starts, and wait_for_receivers much later.
    __device__ void expect(unsigned bytes) {
        if (threadIdx.x == 0 && threadIdx.y == 0) {
            barrier.init(1);
            barrier.arrive_expecting(bytes);
            asm volatile("fence.mbarrier_init.release.cluster;" ::: "memory");
        }
        __syncwarp();
        __cluster_barrier_arrive_relaxed();
    }

    __device__ void wait_for_receivers() { __cluster_barrier_wait(); }

    // Writes to the copy of `place` that the cluster's block number `rank` has.
    template <int COUNT>
    __device__ void send(int rank, void* place, const float (&x)[COUNT]) {
        static_assert(COUNT == 1 || COUNT == 2 || COUNT == 4);
        const unsigned to = in_block(rank, place), count = in_block(rank, &barrier);
#define ST_ASYNC(TYPE, VALUES, ...)                                            \
    asm volatile("st.async.shared::cluster.mbarrier::complete_tx::bytes." TYPE \
                 " [%0], " VALUES ", [%1];" ::"r"(to),                         \
                 "r"(count), __VA_ARGS__                                       \
                 : "memory")
        if constexpr (COUNT == 1) ST_ASYNC("f32", "%2", "f"(x[0]));
        if constexpr (COUNT == 2) ST_ASYNC("v2.f32", "{%2, %3}", "f"(x[0]), "f"(x[1]));
        if constexpr (COUNT == 4) {
            ST_ASYNC("v4.f32", "{%2, %3, %4, %5}", "f"(x[0]), "f"(x[1]), "f"(x[2]),
                     "f"(x[3]));
        }
#undef ST_ASYNC
    }

    __device__ void wait() { barrier.wait(0); }

    __device__ static unsigned in_block(int rank, const void* place) {
        unsigned remote;
        asm("mapa.shared::cluster.u32 %0, %1, %2;"
            : "=r"(remote)
            : "r"(shared_address(place)), "r"(rank));
        return remote;
    }
#else
    __device__ void expect(unsigned) {}
    __device__ void wait_for_receivers() {}
    template <int COUNT>
    __device__ void send(int, void*, const float (&)[COUNT]) {}
    __device__ void wait() {}
#endif
};
