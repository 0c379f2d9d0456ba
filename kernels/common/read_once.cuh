// Loads of data that a kernel reads once. They ask the L2 cache to evict their lines
// first, so that a long read does not push out everything else.
#pragma once
#include "async_copy.cuh"

template <typename Pack>
__device__ inline Pack read_once(const Pack* from) {
    if constexpr (sizeof(Pack) == 16) {
        const uint4 bits = __ldcs(reinterpret_cast<const uint4*>(from));
        return reinterpret_cast<const Pack&>(bits);
    } else {
        return *from;
    }
}

// As copy_async. If the source does not exist, it writes zeros and reads nothing.
__device__ inline void copy_once_async(void* to_shared, const void* from_global,
                                       bool exists) {
    uint64_t policy;
    asm("createpolicy.fractional.L2::evict_first.b64 %0;" : "=l"(policy));
    asm volatile(
        "{ .reg .pred ignore; setp.eq.b32 ignore, %2, 0;"
        "cp.async.cg.shared.global.L2::cache_hint [%0], [%1], 16, ignore, %3; }"
        :
        : "r"(shared_address(to_shared)), "l"(__cvta_generic_to_global(from_global)),
          "r"(int(exists)), "l"(policy)
        : "memory");
}
