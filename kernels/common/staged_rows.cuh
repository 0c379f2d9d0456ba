// Short rows that do not start on multiples of 16 bytes cannot be read as vectors one
// by one. But a block's rows together can, if ROWS is a multiple of 8. So they pass
// through shared memory, where a thread then has a whole row to itself. A block has
// ROWS threads.
#pragma once
#include "read_once.cuh"

template <typename T, int ROWS, int COLS>
struct StagedRows {
    static constexpr int WIDTH = 16 / sizeof(T), VECTORS = ROWS * COLS / WIDTH;
    static constexpr int EACH = (VECTORS + ROWS - 1) / ROWS;
    alignas(16) T rows[ROWS][COLS];

    // Calls visit(j, i) for this thread's vector number j, which is the block's number
    // i.
    template <typename Visit>
    __device__ static void for_my_vectors(Visit visit) {
#pragma unroll
        for (int j = 0; j < EACH; ++j) {
            const int i = j * ROWS + threadIdx.x;
            if (j < VECTORS / ROWS || i < VECTORS) visit(j, i);
        }
    }

    // The whole block calls these two. Only the last block has fewer than ROWS rows.
    __device__ void load(const T* from, int count) {
        if (count == ROWS) {
            uint4 vectors[EACH];
            for_my_vectors([&](int j, int i) {
                vectors[j] = read_once(reinterpret_cast<const uint4*>(from) + i);
            });
            for_my_vectors(
                [&](int j, int i) { reinterpret_cast<uint4*>(rows)[i] = vectors[j]; });
        } else {
            copy_elements(reinterpret_cast<T*>(rows), from, count);
        }
        __syncthreads();
    }

    __device__ void store(T* to, int count) const {
        __syncthreads();
        if (count == ROWS) {
            for_my_vectors([&](int, int i) {
                reinterpret_cast<uint4*>(to)[i] =
                    reinterpret_cast<const uint4*>(rows)[i];
            });
        } else {
            copy_elements(to, reinterpret_cast<const T*>(rows), count);
        }
    }

    __device__ static void copy_elements(T* __restrict__ to, const T* __restrict__ from,
                                         int count) {
#pragma unroll 8
        for (int i = threadIdx.x; i < count * COLS; i += ROWS) to[i] = from[i];
    }
};
