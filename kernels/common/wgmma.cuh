// wgmma, on sm_90a only. A warpgroup is four warps, the first a multiple of four. It
// multiplies 64 x 16 of a by 16 x N of b, in the background. Warp w holds rows 16 w to
// 16 w + 15 of the accumulator, as N / 8 of mma's fragments side by side.
#pragma once
#include "mma.cuh"
#include "swizzled_tile.cuh"

constexpr int WARPGROUP = 128;  // threads

// A matrix descriptor: tells wgmma where an operand is in shared memory, and how it is
// laid out.
template <typename T, bool K_MAJOR>
struct Descriptor {
    uint64_t bits;
};

// For the part of a tile that starts at row `index` of a, or column `index` of b, and
// at term `k`. `index` must be a multiple of 64, and `k` of 16.
template <bool K_MAJOR, typename T, int ROWS, int COLS>
__device__ inline Descriptor<T, K_MAJOR> describe(
    const SwizzledTile<T, ROWS, COLS>& tile, unsigned index, unsigned k) {
    const unsigned row = K_MAJOR ? index : k, col = K_MAJOR ? k : index;
    const unsigned offset = (col / PANEL * ROWS + row) * PANEL + col % PANEL;
    // The address and the distances count 16-byte chunks.
    const unsigned start = (shared_address(&tile) & 0x3ffff) / 16 + offset / 8;
    constexpr uint64_t NEXT_PANEL = ROWS * 8, NEXT_8_ROWS = 8 * 8, SWIZZLE_128 = 1;
    return {start | NEXT_PANEL << 16 | NEXT_8_ROWS << 32 | SWIZZLE_128 << 62};
}

// An asm statement must name each of up to 128 accumulators. These macros spell them
// out.
// clang-format off
#define NAMES_10(t) "%" #t "0,%" #t "1,%" #t "2,%" #t "3,%" #t "4,%" #t "5,%" #t "6,%" #t "7,%" #t "8,%" #t "9,"
#define NAMES_30 NAMES_10() NAMES_10(1) NAMES_10(2)
#define NAMES_60 NAMES_30 NAMES_10(3) NAMES_10(4) NAMES_10(5)
#define NAMES_90 NAMES_60 NAMES_10(6) NAMES_10(7) NAMES_10(8)
#define NAMES_120 NAMES_90 NAMES_10(9) NAMES_10(10) NAMES_10(11)
#define NAMES_N8 "{%0,%1,%2,%3},"
#define NAMES_N16 "{%0,%1,%2,%3,%4,%5,%6,%7},"
#define NAMES_N32 "{" NAMES_10() "%10,%11,%12,%13,%14,%15},"
#define NAMES_N64 "{" NAMES_30 "%30,%31},"
#define NAMES_N128 "{" NAMES_60 "%60,%61,%62,%63},"
#define NAMES_N192 "{" NAMES_90 "%90,%91,%92,%93,%94,%95},"
#define NAMES_N224 "{" NAMES_90 NAMES_10(9) NAMES_10(10) "%110,%111},"
#define NAMES_N256 "{" NAMES_120 "%120,%121,%122,%123,%124,%125,%126,%127},"
#define SUMS_4(j) "+f"(sums[j][0]), "+f"(sums[j][1]), "+f"(sums[j][2]), "+f"(sums[j][3])
#define SUMS_16(j) SUMS_4(j), SUMS_4(j + 1), SUMS_4(j + 2), SUMS_4(j + 3)
#define SUMS_N8 SUMS_4(0)
#define SUMS_N16 SUMS_N8, SUMS_4(1)
#define SUMS_N32 SUMS_16(0)
#define SUMS_N64 SUMS_N32, SUMS_16(4)
#define SUMS_N128 SUMS_N64, SUMS_16(8), SUMS_16(12)
#define SUMS_N192 SUMS_N128, SUMS_16(16), SUMS_16(20)
#define SUMS_N224 SUMS_N192, SUMS_16(24)
#define SUMS_N256 SUMS_N224, SUMS_16(28)
#define WGMMA_OF(TYPE, N, ADD, REST, ...)                                              \
    asm volatile("{ .reg .pred add; setp.ne.b32 add, " ADD ", 0;"                      \
                 "wgmma.mma_async.sync.aligned.m64n" #N "k16.f32." TYPE "." TYPE " "   \
                 NAMES_N##N REST "; }" : SUMS_N##N : "r"(int(add)), __VA_ARGS__ : "memory")
#define WGMMA(N, ...)                                                                  \
    if constexpr (8 * ACROSS == N && IS_BF16<T>) WGMMA_OF("bf16", N, __VA_ARGS__);     \
    if constexpr (8 * ACROSS == N && !IS_BF16<T>) WGMMA_OF("f16", N, __VA_ARGS__)
// clang-format on

// Starts sums += a @ b, or sums = a @ b if `add` is false.
template <int ACROSS, typename T, bool A_K_MAJOR, bool B_K_MAJOR>
__device__ inline void wgmma(float (&sums)[ACROSS][4], Descriptor<T, A_K_MAJOR> a,
                             Descriptor<T, B_K_MAJOR> b, bool add = true) {
    static_assert(
        ACROSS <= 2 || ACROSS == 4 || ACROSS == 28 || (ACROSS % 8 == 0 && ACROSS <= 32),
        "N is 8, 16, 32, 64, 128, 192, 224 or 256");
#define INPUTS "l"(a.bits), "l"(b.bits), "n"(int(!A_K_MAJOR)), "n"(int(!B_K_MAJOR))
    WGMMA(8, "%4", "%5, %6, add, 1, 1, %7, %8", INPUTS);
    WGMMA(16, "%8", "%9, %10, add, 1, 1, %11, %12", INPUTS);
    WGMMA(32, "%16", "%17, %18, add, 1, 1, %19, %20", INPUTS);
    WGMMA(64, "%32", "%33, %34, add, 1, 1, %35, %36", INPUTS);
    WGMMA(128, "%64", "%65, %66, add, 1, 1, %67, %68", INPUTS);
    WGMMA(192, "%96", "%97, %98, add, 1, 1, %99, %100", INPUTS);
    WGMMA(224, "%112", "%113, %114, add, 1, 1, %115, %116", INPUTS);
    WGMMA(256, "%128", "%129, %130, add, 1, 1, %131, %132", INPUTS);
#undef INPUTS
}

// The same with a in registers, where each warp holds its 16 rows as a fragment of
// mma's.
template <int ACROSS, typename T, bool B_K_MAJOR>
__device__ inline void wgmma(float (&sums)[ACROSS][4], const unsigned* a,
                             Descriptor<T, B_K_MAJOR> b, bool add = true) {
    static_assert(ACROSS % 8 == 0 && ACROSS <= 32, "N is 64, 128, 192 or 256");
#define INPUTS \
    "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "l"(b.bits), "n"(int(!B_K_MAJOR))
    WGMMA(64, "%32", "{%33, %34, %35, %36}, %37, add, 1, 1, %38", INPUTS);
    WGMMA(128, "%64", "{%65, %66, %67, %68}, %69, add, 1, 1, %70", INPUTS);
    WGMMA(192, "%96", "{%97, %98, %99, %100}, %101, add, 1, 1, %102", INPUTS);
    WGMMA(256, "%128", "{%129, %130, %131, %132}, %133, add, 1, 1, %134", INPUTS);
#undef INPUTS
}

// Comes before a run of wgmmas, so that they see what this thread put in its registers.
__device__ inline void wgmma_fence() {
    asm volatile("wgmma.fence.sync.aligned;" ::: "memory");
}

// Makes a group of the wgmmas started since the last commit.
__device__ inline void wgmma_commit() {
    asm volatile("wgmma.commit_group.sync.aligned;" ::: "memory");
}

// Waits until all the groups have finished, but for the newest PENDING.
template <int PENDING>
__device__ inline void wgmma_wait() {
    asm volatile("wgmma.wait_group.sync.aligned %0;" ::"n"(PENDING) : "memory");
}

// Waits for every group. The empty statements keep the compiler, which does not know
// that the sums change in the background, from using one before the wait.
template <int ACROSS>
__device__ inline void wgmma_wait_for(float (&sums)[ACROSS][4]) {
    wgmma_wait<0>();
#pragma unroll
    for (int j = 0; j < ACROSS; ++j) asm volatile("" : SUMS_4(j) : : "memory");
}

// Starts, as one group, the wgmmas for 64 rows of a tile of a times a whole tile of b.
template <bool A_K_MAJOR = true, bool B_K_MAJOR = false, int ACROSS, typename TileA,
          typename TileB>
__device__ inline void warpgroup_multiply(float (&sums)[ACROSS][4], const TileA& a,
                                          const TileB& b, int row, bool add = true) {
    wgmma_fence();
#pragma unroll
    for (int k = 0; k < (A_K_MAJOR ? TileA::cols : TileA::rows); k += 16) {
        wgmma(sums, describe<A_K_MAJOR>(a, row, k), describe<B_K_MAJOR>(b, 0, k),
              add || k > 0);
    }
    wgmma_commit();
}

// A warpgroup gives up registers, or waits to be given more, until each of its threads
// has COUNT, a multiple of 8. The kernel needs __launch_bounds__(threads, 1).
template <int COUNT>
__device__ inline void shrink_registers() {
    asm volatile("setmaxnreg.dec.sync.aligned.u32 %0;" ::"n"(COUNT));
}

template <int COUNT>
__device__ inline void grow_registers() {
    asm volatile("setmaxnreg.inc.sync.aligned.u32 %0;" ::"n"(COUNT));
}

// The warp's number in its block. The shuffle shows the compiler that all the lanes
// agree, so that it keeps descriptors in uniform registers, which the lanes share.
__device__ inline int warp_index() { return __shfl_sync(~0u, threadIdx.x / 32, 0); }
