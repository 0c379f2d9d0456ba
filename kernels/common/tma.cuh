// The Tensor Memory Accelerator, from sm_90 on. One thread asks for a box of an array,
// and the hardware works out the addresses, swizzles, and deals with the array's edges:
// outside them a load gives zeros, and a store writes nothing.
#pragma once
#include "mbarrier.cuh"
#include "swizzled_tile.cuh"

// An array's address, shape and strides, and the shape of a box. The host makes it with
// runtime/tensor_map.py, and a kernel takes it as a `const __grid_constant__`
// parameter.
struct alignas(64) TensorMap {
    char opaque[128];
};

// The coordinates of a box's first element. `matrix` and `stack` are the third and
// fourth axes, such as attention's head and sequence.
struct Coord {
    int row, col, matrix = 0, stack = 0;
};

// Where a GEMM's operand has row `index` of a, or column `index` of b, and term `k`.
template <bool K_MAJOR>
__device__ inline Coord coord_of(int index, int k, int matrix) {
    return K_MAJOR ? Coord{index, k, matrix} : Coord{k, index, matrix};
}

// True in one lane of the warp, always the same one. Unlike a test of threadIdx, it
// tells the compiler that the lane is alone, which TMA's instructions need.
__device__ inline bool elect_one() {
    unsigned elected;
    asm volatile("{ .reg .pred p; elect.sync _|p, 0xffffffff; selp.b32 %0, 1, 0, p; }"
                 : "=r"(elected));
    return elected;
}

// Brings a map into TMA's cache, so that the first copy need not wait for it.
__device__ inline void prefetch_map(const TensorMap& map) {
    asm volatile("prefetch.tensormap [%0];" ::"l"(&map));
}

// Starts a copy into shared memory, whose bytes are counted off at the barrier.
__device__ inline void tma_load(void* to, const TensorMap& from, Coord at,
                                Barrier& barrier) {
    asm volatile(
        "cp.async.bulk.tensor.4d.shared::cluster.global.mbarrier::complete_tx::bytes"
        " [%0], [%1, {%2, %3, %4, %5}], [%6];"
        :
        : "r"(shared_address(to)), "l"(&from), "r"(at.col), "r"(at.row), "r"(at.matrix),
          "r"(at.stack), "r"(shared_address(&barrier))
        : "memory");
}

// The same, read once and delivered to that place and barrier in all a cluster's
// BLOCKS.
template <int BLOCKS>
__device__ inline void tma_multicast(void* to, const TensorMap& from, Coord at,
                                     Barrier& barrier) {
    asm volatile(
        "cp.async.bulk.tensor.4d.shared::cluster.global.mbarrier::complete_tx::bytes"
        ".multicast::cluster [%0], [%1, {%2, %3, %4, %5}], [%6], %7;"
        :
        : "r"(shared_address(to)), "l"(&from), "r"(at.col), "r"(at.row), "r"(at.matrix),
          "r"(at.stack), "r"(shared_address(&barrier)), "h"(uint16_t((1 << BLOCKS) - 1))
        : "memory");
}

constexpr int BOX_ROWS = 64;

// Loads a tile through a map whose boxes are BOX_ROWS by PANEL. If a cluster's BLOCKS
// all want the same tile, each fetches its share of the boxes for all of them.
template <int BLOCKS = 1, typename T, int ROWS, int COLS>
__device__ inline void tma_load_tile(SwizzledTile<T, ROWS, COLS>& tile,
                                     const TensorMap& from, Coord at,
                                     Barrier& barrier) {
    constexpr int DOWN = ROWS / BOX_ROWS;
#pragma unroll
    for (int box = 0; box < DOWN * COLS / PANEL; ++box) {
        const int row = box % DOWN * BOX_ROWS, col = box / DOWN * PANEL;
        const Coord coord{at.row + row, at.col + col, at.matrix, at.stack};
        if constexpr (BLOCKS == 1) {
            tma_load(tile.at(row, col), from, coord, barrier);
        } else if (box % BLOCKS == blockIdx.x % BLOCKS) {
            tma_multicast<BLOCKS>(tile.at(row, col), from, coord, barrier);
        }
    }
}

// Starts a copy out of shared memory, as a group of its own.
__device__ inline void tma_store(const TensorMap& to, Coord at, const void* from) {
    asm volatile(
        "cp.async.bulk.tensor.4d.global.shared::cta.bulk_group"
        " [%0, {%1, %2, %3, %4}], [%5];"
        "cp.async.bulk.commit_group;"
        :
        : "l"(&to), "r"(at.col), "r"(at.row), "r"(at.matrix), "r"(at.stack),
          "r"(shared_address(from))
        : "memory");
}

// Waits until this thread's stores, but for the newest PENDING, have read their boxes.
template <int PENDING>
__device__ inline void tma_wait_for_stores() {
    asm volatile("cp.async.bulk.wait_group.read %0;" ::"n"(PENDING) : "memory");
}
