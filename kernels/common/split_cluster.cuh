// For a kernel whose blocks along y may form thread block clusters, on sm_90 and later.
// The host asks for that with -DCLUSTER_BLOCKS. Without it a block is its own cluster,
// and the same source runs on any GPU.
#pragma once

#ifdef CLUSTER_BLOCKS
constexpr int CLUSTER = CLUSTER_BLOCKS;
#define IN_CLUSTERS __cluster_dims__(1, CLUSTER_BLOCKS)

// A block's shared memory exists only once the block has started. So every thread
// announces its start, and waits for the others' before it writes to another block.
__device__ inline void announce_start() { __cluster_barrier_arrive_relaxed(); }
__device__ inline void wait_for_starts() { __cluster_barrier_wait(); }

// The same shared variable in the cluster's block number `rank`.
template <typename T>
__device__ inline T& in_block(int rank, T& variable) {
    return *static_cast<T*>(__cluster_map_shared_rank(&variable, rank));
}

__device__ inline void sync_cluster() {
    __cluster_barrier_arrive();
    __cluster_barrier_wait();
}
#else
constexpr int CLUSTER = 1;
#define IN_CLUSTERS

__device__ inline void announce_start() {}
__device__ inline void wait_for_starts() {}

template <typename T>
__device__ inline T& in_block(int, T& variable) {
    return variable;
}

__device__ inline void sync_cluster() { __syncthreads(); }
#endif
